"""One user's command, question or button press, and the methods for replying to it."""

import asyncio
import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from aiogram.methods import DeleteMessage
from aiogram.types import EphemeralMessageParameters, ReplyParameters
from aiogram.utils.formatting import Text

from backscroll.bot.context import BotContext
from backscroll.bot.history_access import build_audience
from backscroll.bot.permissions import GroupChecks, Permission, check_groups, has_permission, list_permitted_groups
from backscroll.bot.telegram.client import PERMANENT_ERRORS, Keyboard, MessageAddress
from backscroll.bot.telegram.models import CallbackQuery, TelegramMessage, TelegramUser
from backscroll.bot.ui.i18n import Translator, select_language
from backscroll.bot.ui.keyboards import (
    MAX_CHOICES,
    ButtonAction,
    StaleButtonError,
    build_button,
    build_private_chat_button,
)
from backscroll.core.commands import CommandName
from backscroll.core.models.records import Audience
from backscroll.memory.service import ConversationTurn
from backscroll.storage.chats.groups import Group
from backscroll.storage.queue.inbox import InboxEntry
from backscroll.usecases.context import ReadScope

_TEMPORARY_NOTICE_SECONDS = 60


def get_group_translator(group: Group, asker: TelegramUser | None = None) -> Translator:
    """Return the translator for public messages: the group's language, else the asker's, else the adding user's."""
    asker_language = asker.language_code if asker else None
    return Translator(select_language(group.language, asker_language, group.adder_language), group.zone_info)


def build_read_scope(audience: Audience, groups: Sequence[Group], translate: Translator) -> ReadScope:
    """Return the scope in which `audience` reads `groups` in the language of `translate`."""
    return ReadScope(audience, groups, translate.language, translate("unnamed-member"))


@dataclass(frozen=True, slots=True)
class BotRequest:
    """A user's command, question or button press, with its chat and target group."""

    context: BotContext
    entry: InboxEntry
    message: TelegramMessage
    """The user's message, or the bot's message that has the pressed button."""
    user: TelegramUser | None
    """None if the message was sent on behalf of a chat."""
    current_group: Group | None
    """None in a private chat."""
    arguments: str = ""
    """The text after the command, or the button's value."""
    command: CommandName = CommandName.HELP
    callback_query: CallbackQuery | None = None
    target_group: Group | None = None

    @property
    def group(self) -> Group:
        """The target group. The router has already checked the user's permission in it."""
        assert self.target_group
        return self.target_group

    @property
    def user_id(self) -> int | None:
        return self.user.id if self.user else None

    @property
    def conversation_turn(self) -> ConversationTurn:
        """This request as a turn of the user's conversation, for memory."""
        assert self.user
        return ConversationTurn(
            self.user.id,
            self.entry.received_at,
            self.current_group.chat.key if self.current_group else None,
            self.message.topic,
        )

    @property
    def translate(self) -> Translator:
        """The translator for private replies, which prefers the user's language."""
        group, user_language = self.target_group or self.current_group, self.user.language_code if self.user else None
        if not group:
            return Translator(select_language(user_language))
        return Translator(select_language(user_language, group.language, group.adder_language), group.zone_info)

    def parse_int_arguments(self, count: int) -> list[int]:
        """Return `arguments` as exactly `count` non-negative integers, or raise StaleButtonError."""
        tokens = self.arguments.split()
        if len(tokens) != count or not all(re.fullmatch("[0-9]{1,18}", token) for token in tokens):
            raise StaleButtonError
        return list(map(int, tokens))

    def with_target_group(self, group: Group) -> BotRequest:
        """Return a copy of this request that targets `group`."""
        return replace(self, target_group=group)

    async def has_permission(self, permission: Permission, group: Group) -> bool:
        """Return whether the sender has `permission` in `group`. A message sent there proves membership."""
        is_sent_in_group = (
            not self.callback_query and self.current_group is not None and self.current_group.chat.key == group.chat.key
        )
        if is_sent_in_group and (
            permission in (Permission.AUTHOR, Permission.MEMBER)
            or (permission == Permission.ADMIN and self.message.is_from_anonymous_admin)
        ):
            return True
        return self.user is not None and await has_permission(self.context, self.user.id, permission, group)

    async def get_readable_groups(self) -> GroupChecks:
        """Return the current group or, in a private chat, the user's groups; notify the user if there are none."""
        if self.current_group or not self.user:
            return GroupChecks([self.current_group] if self.current_group else [], [])
        checks = await check_groups(self.context, self.user.id, Permission.MEMBER)
        if not checks.granted:
            await self.send_notice(checks.describe_failures(self.translate) or self.translate("no-groups-member"))
        return checks

    async def build_scope(self, groups: Sequence[Group], translate: Translator) -> ReadScope:
        """Return what the user may read of `groups`, whose membership has been checked, in `translate`'s language."""
        if not self.callback_query and self.message.is_from_anonymous_admin:
            audience = Audience.from_chats(*(group.chat.key for group in groups))
        else:
            audience = await build_audience(self.context, self.user_id, groups)
        return build_read_scope(audience, groups, translate)

    async def resolve_target_group(self, permission: Permission) -> Group | None:
        """Return the only group in which the user has `permission`.

        With several, send a selection prompt and return None; with none, send a notice and return None.
        """
        groups = await list_permitted_groups(self.context, self.user.id, permission) if self.user else []
        if len(groups) == 1:
            return groups[0]
        if not groups:
            await self.send_notice(
                self.translate("no-groups-admin" if permission == Permission.ADMIN else "no-groups-member")
            )
            return None
        choices = [
            [build_button(group.chat.title, ButtonAction.SELECT_GROUP, group, self.command)]
            for group in groups[:MAX_CHOICES]
        ]
        # Sent as a reply, so that the callback query includes the command's arguments.
        await self.context.telegram.send_message(
            MessageAddress.replying_to(self.message), self.translate("which-group"), choices
        )
        return None

    async def edit_or_reply(self, content: Text | str, keyboard: Keyboard = ()) -> list[TelegramMessage]:
        """Edit the pressed button's message if only the user sees it, else reply privately; return the messages."""
        if self.callback_query and (self.message.chat.is_private or self.message.is_ephemeral):
            await self.context.telegram.edit_message(self.message, content, keyboard)
            return [self.message]
        return await self.reply_privately(content, keyboard)

    async def reply_privately(self, content: Text | str, keyboard: Keyboard = ()) -> list[TelegramMessage]:
        """Send `content` privately and return the messages; on failure, post a link to the private chat instead."""
        if not (sent := await self.send_private(content, keyboard)) and self.current_group:
            private_chat_link = build_private_chat_button(
                self.translate("open-private"), self.context.bot_user, self.command, self.current_group
            )
            await self._send_temporary_notice(self.translate("continue-in-private"), [[private_chat_link]])
        return sent

    async def send_notice(self, text: str) -> None:
        """Send non-sensitive `text` privately, falling back to a temporary message in the group."""
        if not await self.send_private(text):
            await self._send_temporary_notice(text)

    async def send_private(self, content: Text | str, keyboard: Keyboard = ()) -> list[TelegramMessage]:
        """Send `content` so that only the user sees it; return the messages, or none if that is impossible."""
        for address in self._get_private_addresses():
            with contextlib.suppress(*PERMANENT_ERRORS):
                return await self.context.telegram.send_message(address, content, keyboard)
        return []

    def _get_private_addresses(self) -> list[MessageAddress]:
        """Return the addresses that only the user can read, in order of preference."""
        message = self.message
        if message.chat.is_private:
            return [MessageAddress(message.chat.id, message.topic)]
        if not self.user:
            return []
        ephemeral_address = MessageAddress(
            message.chat.id, message.topic, ephemeral=EphemeralMessageParameters(receiver_user_id=self.user.id)
        )
        addresses = []
        if self.callback_query:
            callback_parameters = EphemeralMessageParameters(
                receiver_user_id=self.user.id, callback_query_id=self.callback_query.id
            )
            addresses.append(replace(ephemeral_address, ephemeral=callback_parameters))
        elif message.is_ephemeral:
            addresses.append(
                replace(ephemeral_address, reply=ReplyParameters(ephemeral_message_id=message.ephemeral_message_id))
            )
        # The two addresses above expire after 15 seconds. An admin bot can send ephemeral messages at any time.
        if self.current_group and self.current_group.bot_is_admin:
            addresses.append(ephemeral_address)
        return [*addresses, MessageAddress(self.user.id)]

    async def _send_temporary_notice(self, text: str, keyboard: Keyboard = ()) -> None:
        """Reply in the group and delete the reply later, unless the bot is disabled in this topic."""
        if self.current_group and self.message.topic not in self.current_group.unanswered_topics:
            (sent,) = await self.context.telegram.send_message(MessageAddress.replying_to(self.message), text, keyboard)
            self.context.run_in_background(self._delete_after_delay(sent))

    async def _delete_after_delay(self, message: TelegramMessage) -> None:
        """Delete `message` after _TEMPORARY_NOTICE_SECONDS, best effort."""
        await asyncio.sleep(_TEMPORARY_NOTICE_SECONDS)
        await self.context.telegram.call_ignoring_errors(
            DeleteMessage(chat_id=message.chat.id, message_id=message.message_id)
        )
