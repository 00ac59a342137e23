"""Groups and channels: their admission status and their admins' settings."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any
from zoneinfo import ZoneInfo

from backscroll.core.models.records import Chat, ChatKey, ChatKind
from backscroll.storage.chats.chats import to_chat
from backscroll.storage.db.database import Transaction


class GroupStatus(StrEnum):
    """Whether the bot serves a group, or why it does not."""

    SERVED = "served"
    AWAITING_ADMIN = "awaiting-admin"
    AWAITING_OWNER = "awaiting-owner"
    REMOVED = "removed"


@dataclass(frozen=True, slots=True)
class Group:
    """A group with its status and settings. Fields after `approved` are column names of `groups`."""

    chat: Chat
    approved: bool
    """An owner approved or imported the group, or the bot is open to all."""
    present: bool | None = None
    """Whether the bot is a member. None for an imported group until the bot receives an update from it."""
    admin_agreed: bool = True
    owner_agreed: bool = False
    added_by: int | None = None
    adder_language: str | None = None
    bot_is_admin: bool = False
    reads_all: bool = True
    """Privacy mode was off when the bot joined."""
    language: str | None = None
    time_zone: str = "UTC"
    instruction: str = ""
    unindexed_topics: Sequence[int] = ()
    unanswered_topics: Sequence[int] = ()
    retention_days: int | None = None
    digest_days: int | None = None
    digest_due: datetime | None = None
    auto_answer: bool = False
    has_visible_history: bool | None = None
    """Whether new members see earlier messages, as Telegram last reported it; None if it never has."""
    shares_history: bool = False
    """An admin agreed that members may search what Telegram hides from them."""
    joins_recorded_since: datetime | None = None
    """The time from which the bot has been in the group with its present status."""

    @property
    def status(self) -> GroupStatus:
        if self.present is False:
            return GroupStatus.REMOVED
        if not self.admin_agreed:
            return GroupStatus.AWAITING_ADMIN
        return GroupStatus.SERVED if self.approved else GroupStatus.AWAITING_OWNER

    @property
    def is_served(self) -> bool:
        """Whether the bot has not been removed, an admin has agreed, and the group is approved."""
        return self.status == GroupStatus.SERVED

    @property
    def is_blocked_by_privacy_mode(self) -> bool:
        return not (self.bot_is_admin or self.reads_all)

    @property
    def restricts_history(self) -> bool:
        """Whether members may search only what was sent since they joined."""
        is_public = self.chat.username or self.chat.kind == ChatKind.CHANNEL
        return not (is_public or self.has_visible_history or self.shares_history)

    @property
    def zone_info(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    def should_store_message(self, topic: int, sent_at: datetime) -> bool:
        """Return whether a message is in an indexed topic and within the retention period."""
        expired = self.retention_days and sent_at < datetime.now(UTC) - timedelta(days=self.retention_days)
        return topic not in self.unindexed_topics and not expired


_STORED_FIELDS = [field.name for field in fields(Group)][2:]
# A chat that was only imported has no row in `groups`. One without a title was erased.
_SELECT_GROUPS_SQL = """
    SELECT c.*, g.*, (
        :open_to_all OR g.owner_agreed IS NOT FALSE OR EXISTS (SELECT FROM messages WHERE chat = c.key AND NOT live)
    ) AS approved
    FROM chats c LEFT JOIN groups g ON g.chat = c.key
    WHERE c.kind <> 'personal' AND (c.title <> '' OR g.chat IS NOT NULL)
"""
# Tombstones count: opting out erases all other user data, and the user must still find the group to ask or opt in.
_USER_SEEN_SQL = """(
    EXISTS (SELECT FROM people WHERE chat = c.key AND id = :person)
    OR EXISTS (SELECT FROM visitors WHERE chat = c.key AND person = :person)
    OR EXISTS (SELECT FROM sender_tombstones WHERE chat = c.key AND sender_id = :person)
    OR g.added_by IS NOT DISTINCT FROM :person
)"""


def _to_group(row: Any) -> Group:
    """Convert a row of `_SELECT_GROUPS_SQL` to a Group, with default settings if `groups` has no row for it."""
    stored = {name: getattr(row, name) for name in _STORED_FIELDS} if row.chat else {}
    return Group(to_chat(row), row.approved, **stored)


@dataclass(frozen=True, slots=True)
class GroupRepository:
    """Queries groups. With `open_to_all`, every group counts as approved."""

    open_to_all: bool

    async def get_by_key(self, tx: Transaction, chat_key: int) -> Group | None:
        """Return the group with `chat_key`, or None."""
        return next(iter(await self._select_groups(tx, "c.key = CAST(:chat AS bigint)", chat=chat_key)), None)

    async def get_by_telegram_id(self, tx: Transaction, telegram_chat_id: int) -> Group | None:
        """Return the group that has or once had `telegram_chat_id`, or None."""
        condition = "c.key = (SELECT chat FROM chat_aliases WHERE telegram_id = :room)"
        return next(iter(await self._select_groups(tx, condition, room=telegram_chat_id)), None)

    async def get_by_username(self, tx: Transaction, username: str) -> Group | None:
        """Return the group with `username`, ignoring case and preferring one that the bot is in; or None."""
        condition = "lower(c.username) = lower(:username) ORDER BY g.present IS TRUE DESC"
        return next(iter(await self._select_groups(tx, condition, username=username)), None)

    async def list_candidates_for_user(self, tx: Transaction, user_id: int, max_unseen: int) -> list[Group]:
        """Return the groups where the user has been seen, and up to `max_unseen` that they may only read.

        The newest groups are chosen, because that is where the bot has seen the fewest of the members.
        """
        seen_groups = await self._select_groups(tx, f"{_USER_SEEN_SQL} ORDER BY c.key", person=user_id)
        condition = f"NOT {_USER_SEEN_SQL} AND g.present IS NOT FALSE ORDER BY approved DESC, c.key DESC LIMIT :limit"
        unseen_groups = await self._select_groups(tx, condition, person=user_id, limit=max_unseen)
        return seen_groups + sorted(unseen_groups, key=lambda group: group.chat.key)

    async def list_basic_groups_by_title(self, tx: Transaction, title: str) -> list[Group]:
        """Return the five newest basic groups with exactly this `title`."""
        condition = "c.kind = :kind AND c.title = :title ORDER BY c.key DESC LIMIT 5"
        return await self._select_groups(tx, condition, kind=ChatKind.BASIC_GROUP, title=title)

    async def list_pending_owner_decision(self, tx: Transaction) -> list[Group]:
        """Return the groups that await an owner's approval or that removed the bot, newest first."""
        groups = await self._select_groups(tx, "(NOT g.present OR NOT g.owner_agreed) ORDER BY c.key DESC")
        return [group for group in groups if group.status in (GroupStatus.AWAITING_OWNER, GroupStatus.REMOVED)]

    async def list_with_digest_due(self, tx: Transaction) -> list[Group]:
        """Return the groups whose scheduled digest is due."""
        return await self._select_groups(tx, "g.digest_due <= now()")

    async def list_with_retention_rules(self, tx: Transaction) -> list[Group]:
        """Return the groups that have a retention period or unindexed topics."""
        return await self._select_groups(tx, "(g.retention_days IS NOT NULL OR g.unindexed_topics <> '{}')")

    async def _select_groups(self, tx: Transaction, condition: str, **parameters: object) -> list[Group]:
        """Return the groups that match the SQL `condition`, which may end with ORDER BY and LIMIT."""
        rows = await tx.fetch_rows(f"{_SELECT_GROUPS_SQL} AND {condition}", open_to_all=self.open_to_all, **parameters)
        return [_to_group(row) for row in rows]


async def update_group(tx: Transaction, chat_key: ChatKey, **changes: object) -> None:
    """Upsert the chat's row in `groups`, setting the columns named in `changes`."""
    assert set(changes) <= set(_STORED_FIELDS)
    await tx.execute(
        f"""
        INSERT INTO groups (chat, {", ".join(changes)}) VALUES (:chat, {", ".join(f":{name}" for name in changes)})
        ON CONFLICT (chat) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in changes)}
        """,
        chat=chat_key,
        **changes,
    )


async def update_chat(tx: Transaction, chat: Chat) -> None:
    """Store the chat's Telegram id, title, kind and username. Its earlier ids remain as aliases."""
    await tx.execute(
        "UPDATE chats SET telegram_id = :id, title = :title, kind = :kind, username = :username WHERE key = :chat",
        chat=chat.key,
        id=chat.telegram_id,
        title=chat.title,
        kind=chat.kind,
        username=chat.username,
    )
    sql = "INSERT INTO chat_aliases VALUES (:id, :chat) ON CONFLICT DO NOTHING"
    await tx.execute(sql, id=chat.telegram_id, chat=chat.key)


async def record_seen_user(tx: Transaction, chat_key: ChatKey, user_id: int) -> None:
    """Record that the user was seen in the chat: a hint for membership checks, which grants no permission."""
    await tx.execute(
        "INSERT INTO visitors VALUES (:chat, :person) ON CONFLICT DO NOTHING", chat=chat_key, person=user_id
    )


async def is_known_in_group(tx: Transaction, chat_key: ChatKey, user_id: int) -> bool:
    """Return whether `user_id` has been seen in the group, and so already knows its title."""
    sql = f"SELECT {_USER_SEEN_SQL} FROM chats c LEFT JOIN groups g ON g.chat = c.key WHERE c.key = :chat"
    return bool(await tx.fetch_value(sql, chat=chat_key, person=user_id))


async def get_user_language(tx: Transaction, user_id: int) -> str | None:
    """Return the user's language as of when they last added the bot to a group, or None.

    Used for unsolicited messages to an owner.
    """
    sql = "SELECT adder_language FROM groups WHERE added_by = :person AND adder_language IS NOT NULL ORDER BY chat DESC"
    language: str | None = await tx.fetch_value(sql, person=user_id)
    return language
