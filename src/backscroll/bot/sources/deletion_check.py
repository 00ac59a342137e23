"""Finds out whether messages still exist, since Telegram never reports a deletion to a bot.

The probe is `setMessageReaction` with no reaction. Telegram answers "not found" both for a deleted message and for
one that the bot cannot see, so that answer counts only if a control message from the same period is found.
"""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import partial

from aiogram.exceptions import TelegramBadRequest
from aiogram.methods import SetMessageReaction
from cachetools import TTLCache

from backscroll.bot.sources.lookup_limiter import LOOKUP_TIMEOUT_SECONDS, LookupRateLimiter
from backscroll.bot.telegram.client import API_ERRORS, PERMANENT_ERRORS, TelegramClient
from backscroll.bot.updates.parsing import get_live_numbering
from backscroll.core.models.message_state import MessageState
from backscroll.core.models.records import Chat, ChatKey, MessageId, get_message_number, get_numbering
from backscroll.maintenance.privacy.visibility import hide_deleted_messages
from backscroll.storage.chats.groups import Group
from backscroll.storage.db.database import Database
from backscroll.storage.privacy.deletion_marks import ProbeTarget, find_control_messages, load_probe_targets

_INVISIBLE_TTL_SECONDS = 300
_MAX_CACHED_CHATS = 10_000


class _ProbeResult(Enum):
    """What Telegram answered to one probe."""

    FOUND = auto()
    NOT_FOUND = auto()
    INVALID_ID = auto()
    """Deleted but still in the Bot API server's cache, which holds only messages that the bot could see."""
    NO_ACCESS = auto()
    FAILED = auto()


_RESULTS_BY_ERROR = {
    "message to react not found": _ProbeResult.NOT_FOUND,
    "MESSAGE_ID_INVALID": _ProbeResult.INVALID_ID,
    "chat not found": _ProbeResult.NO_ACCESS,
}


class DeletionChecker:
    """Probes messages, and hides those that were deleted."""

    def __init__(self, telegram: TelegramClient, database: Database, limiter: LookupRateLimiter) -> None:
        self._telegram, self._database, self._limiter = telegram, database, limiter
        # For each chat, the newest imported message found invisible. Older imported ones are not probed meanwhile.
        self._invisible_up_to: TTLCache[ChatKey, MessageId] = TTLCache(_MAX_CACHED_CHATS, _INVISIBLE_TTL_SECONDS)

    async def check_messages(self, group: Group, ids: Iterable[MessageId]) -> dict[MessageId, MessageState]:
        """Return the state of each of `ids`, and hide the deleted ones. What times out is UNKNOWN.

        An id that cannot be probed, such as one from a basic group's export, is INVISIBLE.
        """
        chat = group.chat
        states = dict.fromkeys(ids, MessageState.INVISIBLE)
        # An id from another numbering would name an unrelated message.
        if not (probeable_ids := [id for id in states if get_numbering(id) == get_live_numbering(chat.kind)]):
            return states
        async with self._database.transaction() as tx:
            stored = await load_probe_targets(tx, chat.key, probeable_ids)
        targets = [target for target in stored if not self._is_known_invisible(chat, target)]
        if not group.is_blocked_by_privacy_mode:
            states |= {target.id: MessageState.UNKNOWN for target in targets}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LOOKUP_TIMEOUT_SECONDS):
                await self._resolve_states(group, targets, states)
        if deleted_ids := [id for id, state in states.items() if state.is_deleted]:
            async with self._database.transaction() as tx:
                await hide_deleted_messages(tx, chat.key, deleted_ids)
        return states

    async def _resolve_states(
        self, group: Group, targets: Sequence[ProbeTarget], states: dict[MessageId, MessageState]
    ) -> None:
        """Write each target's state into `states` as soon as it is known, so that a timeout keeps the finished ones."""
        control_results: dict[MessageId, _ProbeResult] = {}
        # Controls are probed for one target at a time, newest first: its results often settle the older ones.
        control_lock = asyncio.Lock()

        async def resolve(target: ProbeTarget) -> None:
            match await self._probe_message(group.chat, target.id):
                case _ProbeResult.FOUND:
                    states[target.id] = MessageState.EXISTS
                case _ProbeResult.NO_ACCESS:
                    states[target.id] = MessageState.INVISIBLE
                case _ProbeResult.NOT_FOUND | _ProbeResult.INVALID_ID:
                    async with control_lock:
                        states[target.id] = await self._confirm_deletion(group, target, control_results)

        await asyncio.gather(*map(resolve, targets))

    async def _confirm_deletion(
        self, group: Group, target: ProbeTarget, control_results: dict[MessageId, _ProbeResult]
    ) -> MessageState:
        """Return the state of a target that one probe did not find, from its controls and a second probe."""
        chat = group.chat
        if self._is_known_invisible(chat, target):
            return MessageState.INVISIBLE
        state = await self._classify_by_controls(group, target, control_results)
        match await self._probe_message(chat, target.id):
            case _ProbeResult.FOUND:
                return MessageState.EXISTS
            case _ProbeResult.INVALID_ID:
                return state if state.is_deleted else MessageState.PROBABLY_DELETED
            case _ProbeResult.NOT_FOUND:
                if state == MessageState.INVISIBLE and not target.live:
                    self._invisible_up_to[chat.key] = target.id
                return state
        return MessageState.INVISIBLE if group.is_blocked_by_privacy_mode else MessageState.UNKNOWN

    async def _classify_by_controls(
        self, group: Group, target: ProbeTarget, control_results: dict[MessageId, _ProbeResult]
    ) -> MessageState:
        """Return what "not found" means for `target`, given which of its controls Telegram finds."""
        # In privacy mode a control may be found merely because the server still caches it.
        if group.is_blocked_by_privacy_mode:
            return MessageState.INVISIBLE
        async with self._database.transaction() as tx:
            controls = await find_control_messages(tx, group.chat.key, target)
        for control_id in controls.earlier + controls.later:
            if control_id not in control_results:
                control_results[control_id] = await self._probe_message(group.chat, control_id)
            match control_results[control_id]:
                case _ProbeResult.FOUND if control_id in controls.earlier:
                    return MessageState.DELETED
                case _ProbeResult.FOUND if not controls.earlier:
                    return MessageState.PROBABLY_DELETED
                case _ProbeResult.FOUND | _ProbeResult.FAILED:
                    return MessageState.UNKNOWN
        # The bot once saw a live message, so its whole period may have been deleted, as by an auto-delete timer.
        return MessageState.UNKNOWN if target.live else MessageState.INVISIBLE

    def _is_known_invisible(self, chat: Chat, target: ProbeTarget) -> bool:
        """Return whether `target` is imported, and no newer than an imported message that was just found invisible."""
        return not target.live and target.id <= self._invisible_up_to.get(chat.key, -1)

    async def _probe_message(self, chat: Chat, message_id: MessageId) -> _ProbeResult:
        """Ask Telegram once whether the message exists. Members see nothing of it."""
        method = SetMessageReaction(chat_id=chat.telegram_id, message_id=get_message_number(message_id), reaction=[])
        try:
            await self._limiter.call(chat.key, partial(self._telegram.call, method))
        except TelegramBadRequest as error:
            # Any other error, such as REACTION_EMPTY, is raised after the message has been looked up.
            return _RESULTS_BY_ERROR.get(error.message.removeprefix("Bad Request: "), _ProbeResult.FOUND)
        except PERMANENT_ERRORS:
            return _ProbeResult.NO_ACCESS
        except (*API_ERRORS, TimeoutError):
            return _ProbeResult.FAILED
        return _ProbeResult.FOUND
