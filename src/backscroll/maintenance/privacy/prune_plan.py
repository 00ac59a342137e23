"""Decides which of the stored messages that an export lacks were deleted.

An export does not say whether it is of the whole chat or of one forum topic, nor which topic a message is in. A stored
topic that came from an import was inferred from replies, which can cross topics or lead to a deleted message.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from backscroll.core.models.records import NO_TOPIC, MessageId
from backscroll.storage.chats.imports import ThreadPosition


@dataclass(frozen=True, slots=True)
class PrunePlan:
    """The messages that `import --prune` will erase."""

    deleted: dict[int, list[MessageId]]
    """The ids of the deleted messages, by topic."""
    unproven_count: int
    """Messages that the export lacks, but that may belong to a topic that it does not cover."""

    @property
    def ids(self) -> list[MessageId]:
        """The ids of the deleted messages of every topic."""
        return [message_id for topic_ids in self.deleted.values() for message_id in topic_ids]


def plan_prune(stored: Sequence[ThreadPosition], topics: Collection[int], numbers: set[int]) -> PrunePlan:
    """Return the messages that the export with the record `numbers` proves deleted.

    `stored` has the chat's messages in order of id, up to the export's last. `topics` are the chat's known topics.
    """
    first_number = min(numbers)
    exported = [message for message in stored if message.id in numbers]
    absent = [message for message in stored if message.id >= first_number and message.id not in numbers]
    if topics or any(message.topic for message in stored):
        confirmed_deleted = _select_in_forum(exported, absent, numbers.intersection(topics))
    else:
        confirmed_deleted = _select_without_topics(stored, exported, absent)
    deleted: dict[int, list[MessageId]] = {}
    for message in confirmed_deleted:
        deleted.setdefault(message.topic, []).append(message.id)
    return PrunePlan(deleted, len(absent) - len(confirmed_deleted))


def _get_known_topic(message: ThreadPosition) -> int | None:
    """Return the topic of `message`, or None if that was only inferred from a reply to another message."""
    return message.topic if message.live or message.reply_to in (None, message.topic) else None


def _find_covered_topics(exported: Iterable[int | None], absent: Iterable[int | None]) -> set[int]:
    """Return the topics that an export covers, given the topics of its messages and of those that it lacks."""
    exported_counts = Counter(exported)
    # A reply to a story or to another chat looks like a message in General, whatever its topic, so one is no proof.
    covers_general = exported_counts[NO_TOPIC] > Counter(absent)[NO_TOPIC]
    return {topic for topic in exported_counts if topic} | ({NO_TOPIC} if covers_general else set())


def _select_in_forum(
    exported: Sequence[ThreadPosition], absent: Sequence[ThreadPosition], created_topics: set[int]
) -> Sequence[ThreadPosition]:
    """Return all of `absent` if the export covers two topics besides General, else those of the covered topics."""
    covered = created_topics | _find_covered_topics(map(_get_known_topic, exported), map(_get_known_topic, absent))
    covers_whole_chat = len(covered - {NO_TOPIC}) > 1
    return [message for message in absent if covers_whole_chat or _get_known_topic(message) in covered]


def _select_without_topics(
    stored: Sequence[ThreadPosition], exported: Sequence[ThreadPosition], absent: Sequence[ThreadPosition]
) -> Sequence[ThreadPosition]:
    """Return all of `absent`, unless the chat may be a forum whose topics predate its first stored message.

    Then each reply chain that leads back beyond that message counts as a topic.
    """
    roots: dict[int, int | None] = {}
    for message in stored:
        if message.live or not message.reply_to:
            roots[message.id] = NO_TOPIC
        else:
            roots[message.id] = message.reply_to if message.reply_to < stored[0].id else roots.get(message.reply_to)
    if not any(roots.values()):
        return absent
    covered = _find_covered_topics(
        [roots[message.id] for message in exported], [roots[message.id] for message in absent]
    )
    return [message for message in absent if roots[message.id] in covered]
