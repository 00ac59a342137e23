"""The dependencies and state shared by all components of the running bot."""

import asyncio
import contextvars
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from backscroll.answering.pipeline import Answerer
from backscroll.bot.sources.lookup import TelegramLookup
from backscroll.bot.telegram.client import TelegramClient
from backscroll.bot.telegram.models import BotUser
from backscroll.core.settings import Settings
from backscroll.ingestion.message_roles import BotIdentity
from backscroll.memory.service import MemoryStore
from backscroll.storage.chats.groups import Group, GroupRepository
from backscroll.storage.db.database import Database, Transaction
from backscroll.storage.ownership import load_owner_ids
from backscroll.usecases.context import UseCaseContext
lazy from backscroll.bot.tasks.cluster import ClusterMembership
lazy from backscroll.providers.llm.client import LanguageModel

_MAX_CONCURRENT_ANSWERS = 32
_MAX_CONCURRENT_DOCUMENTS = 3


@dataclass(slots=True)
class BotContext:
    """The services, wake-up events and concurrency limits of one bot process."""

    settings: Settings
    database: Database
    answerer: Answerer
    telegram: TelegramClient
    bot_user: BotUser
    groups: GroupRepository
    telegram_lookup: TelegramLookup
    extraction_model: LanguageModel | None
    cluster: ClusterMembership
    updates_available: asyncio.Event = field(default_factory=asyncio.Event)
    tasks_available: asyncio.Event = field(default_factory=asyncio.Event)
    document_semaphore: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MAX_CONCURRENT_DOCUMENTS))
    """Limits concurrent /learn commands, each of which starts a subprocess."""
    usecases: UseCaseContext = field(init=False)
    _background_tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def __post_init__(self) -> None:
        async def get_answerer() -> Answerer:
            return self.answerer

        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_ANSWERS)
        self.usecases = UseCaseContext(self.settings, self.database, get_answerer, self.telegram_lookup, semaphore)

    @property
    def identity(self) -> BotIdentity:
        return BotIdentity(self.bot_user.id, self.bot_user.username, self.bot_user.name)

    @property
    def memory(self) -> MemoryStore:
        return MemoryStore(self.database, self.settings)

    async def find_group_by_telegram_id(self, telegram_chat_id: int) -> Group | None:
        """Return the group with this Telegram chat id, or None."""
        async with self.database.transaction() as tx:
            return await self.groups.get_by_telegram_id(tx, telegram_chat_id)

    async def find_group_by_key(self, chat_key: int) -> Group | None:
        """Return the group with this chat key, or None."""
        async with self.database.transaction() as tx:
            return await self.groups.get_by_key(tx, chat_key)

    async def get_owner_ids(self, tx: Transaction) -> frozenset[int]:
        """Return the user ids of the bot's owners: OWNER_IDS if set, else the stored ones."""
        return self.settings.owner_ids or await load_owner_ids(tx)

    def run_in_background(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run `coroutine` as a fire-and-forget task, which is lost on restart.

        It gets empty context variables, so its messages are not recorded in the calling task's receipts.
        """
        task = asyncio.create_task(coroutine, context=contextvars.Context())
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)
