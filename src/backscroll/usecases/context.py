"""The dependencies of the use cases, and the scope in which a caller runs them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from backscroll.answering.pipeline import Answerer
from backscroll.core.models.answers import Question, QuestionFilters
from backscroll.core.models.message_state import MessageState
from backscroll.core.models.records import Audience, Chat, MessageId
from backscroll.core.settings import Settings
from backscroll.storage.chats.groups import Group, GroupRepository
from backscroll.storage.db.database import Database

_MAX_CONCURRENT_ANSWERS = 8


class SourceLookup(Protocol):
    """The Telegram queries that source validation needs. Only the running bot can make them."""

    async def check_messages(self, group: Group, ids: Iterable[MessageId]) -> dict[MessageId, MessageState]:
        """Return the state of each of `ids`, and hide the deleted ones."""

    async def get_user_names(self, chat: Chat, user_ids: set[int]) -> dict[int, str]:
        """Return the users' Telegram names by id, omitting unknown users."""


@dataclass(frozen=True, slots=True)
class UseCaseContext:
    """The services that the use cases of one process share."""

    settings: Settings
    database: Database
    get_answerer: Callable[[], Awaitable[Answerer]]
    """Called for each question, because the embedding model may change."""
    source_lookup: SourceLookup | None = None
    answer_semaphore: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MAX_CONCURRENT_ANSWERS))
    """Limits concurrent answers, so that a backlog does not make every answer time out."""

    async def load_group(self, chat: Chat) -> Group:
        """Return the group of `chat` with its settings. A personal chat becomes a group that is served to nobody."""
        async with self.database.transaction() as tx:
            group = await GroupRepository(self.settings.open_to_all).get_by_key(tx, chat.key)
        return group or Group(chat, approved=False)


@dataclass(frozen=True, slots=True)
class ReadScope:
    """The groups that a request reads, and who sees the result. The interface has already checked the permission."""

    audience: Audience
    groups: Sequence[Group]
    language: str = "en"
    """The language in which a model writes a summary."""
    fallback_author: str = ""
    """Shown if Telegram returns no name. The name in an export may be the exporter's private contact name."""

    def build_question(self, text: str, filters: QuestionFilters | None = None) -> Question:
        """Return the Question for `text` over these groups, in the first group's time zone."""
        return Question(
            text,
            tuple(group.chat for group in self.groups),
            time_zone=self.groups[0].zone_info,
            filters=filters or QuestionFilters(),
            # One group's instruction must not affect an answer that uses another group.
            instruction=self.groups[0].instruction if len(self.groups) == 1 else "",
        )
