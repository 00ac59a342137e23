"""Gives the Mini App the bot's permission checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from backscroll.bot.context import BotContext
from backscroll.bot.history_access import build_audience
from backscroll.bot.permissions import Permission, PermissionCheckError, has_permission, list_permitted_groups
from backscroll.bot.request import build_read_scope
from backscroll.bot.ui.i18n import Translator, select_language
from backscroll.core.errors import BackscrollError
from backscroll.core.models.records import Audience
from backscroll.storage.chats.groups import Group
from backscroll.usecases.context import ReadScope


@dataclass(frozen=True, slots=True)
class BotTelegramGateway:
    """Implements the web package's TelegramGateway with the running bot."""

    context: BotContext

    async def list_user_groups(self, user_id: int) -> list[Group]:
        """Return the served groups of which the user is a member."""
        with _convert_check_errors():
            return await list_permitted_groups(self.context, user_id, Permission.MEMBER)
        return []

    async def is_member(self, user_id: int, group: Group, *, as_admin: bool) -> bool:
        """Return whether the user is a member of `group`, or with `as_admin` an admin of it."""
        with _convert_check_errors():
            return await has_permission(
                self.context, user_id, Permission.ADMIN if as_admin else Permission.MEMBER, group
            )
        return False

    async def build_scope(self, user_id: int | None, group: Group, language: str | None) -> ReadScope:
        """Return what the member `user_id`, or else an API token, may read of `group`, with names in `language`."""
        audience = (
            await build_audience(self.context, user_id, [group]) if user_id else Audience.from_chats(group.chat.key)
        )
        return build_read_scope(audience, [group], Translator(select_language(language, group.language)))


@contextmanager
def _convert_check_errors() -> Iterator[None]:
    """Convert PermissionCheckError to ConnectionError, or to BackscrollError if the bot needs admin status."""
    try:
        yield
    except PermissionCheckError as error:
        if not error.needs_admin:
            raise ConnectionError from None
        # To a user who was never seen there, the group must look like one that does not exist.
        if error.group_title:
            raise BackscrollError(error.describe(Translator())) from None
