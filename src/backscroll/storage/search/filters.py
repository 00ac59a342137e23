"""The search filter, resolved to ids."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

lazy from backscroll.storage.search.queries import StoredPassage


@dataclass(frozen=True, slots=True)
class SearchFilter:
    """Restricts a search; None means unrestricted. The field names are SQL parameter names."""

    senders: Collection[int] | None = None
    since: datetime | None = None
    until: datetime | None = None
    topics: Collection[int] | None = None
    subjects: Collection[int] | None = None

    def matches_passage(self, passage: StoredPassage) -> bool:
        """Return whether `passage` satisfies every restriction."""
        return (
            (self.senders is None or passage.sender_id in self.senders)
            and (self.since is None or passage.sent_at >= self.since)
            and (self.until is None or passage.sent_at < self.until)
            and (self.topics is None or passage.topic in self.topics)
            and (self.subjects is None or passage.subject in self.subjects)
        )

    def to_sql(self) -> tuple[str, dict[str, object]]:
        """Return an SQL condition on the passage `p` of `:chat`, and its parameters."""
        parameters = {name: value for name in _CONDITIONS if (value := getattr(self, name)) is not None}
        return " AND ".join(_CONDITIONS[name] for name in parameters) or "true", parameters


NO_FILTER = SearchFilter()
_CONDITIONS = {
    "senders": "p.sender_id = ANY(:senders)",
    "since": "p.sent_at >= :since",
    "until": "p.sent_at < :until",
    "topics": "p.topic = ANY(:topics)",
    "subjects": "p.id IN (SELECT passage FROM passage_subjects WHERE chat = :chat AND subject = ANY(:subjects))",
}
