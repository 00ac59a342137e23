"""Tells a user what the bot searched, when it found nothing."""

from backscroll.bot.context import BotContext
from backscroll.bot.ui.i18n import Translator
from backscroll.core.models.records import Audience
from backscroll.storage.chats.activity import get_indexed_date_range
from backscroll.storage.chats.chats import is_importing
from backscroll.storage.chats.groups import Group
from backscroll.storage.db.database import Transaction
from backscroll.usecases.context import ReadScope

_MAX_DESCRIBED_GROUPS = 3


async def describe_coverage(
    context: BotContext, scope: ReadScope, translate: Translator, *, show_group_names: bool
) -> str:
    """Return a line for each of the first groups in `scope` that says what was searched there."""
    lines = []
    async with context.database.transaction() as tx:
        for group in scope.groups[:_MAX_DESCRIBED_GROUPS]:
            description = await _describe_group(tx, scope.audience, group, translate)
            lines.append(f"{group.chat.title}: {description}" if show_group_names else description)
    if (remaining_count := len(scope.groups) - _MAX_DESCRIBED_GROUPS) > 0:
        lines.append(translate("more-groups", count=remaining_count))
    return "\n".join(lines)


async def _describe_group(tx: Transaction, audience: Audience, group: Group, translate: Translator) -> str:
    """Return the dates that `audience` can search in `group`, and any running import or privacy mode block."""
    chat_key = group.chat.key
    if not (dates := await get_indexed_date_range(tx, chat_key)):
        sentences = [translate("covers-nothing")]
    elif audience.can_read_message(chat_key, dates[0]):
        sentences = [translate("covers", dates=translate.format_date_range(*dates))]
    else:
        sentences = [translate("covers-since-joining", date=translate.format_date(audience.visible_since[chat_key]))]
    if await is_importing(tx, chat_key):
        sentences.append(translate("import-under-way"))
    if group.is_blocked_by_privacy_mode:
        sentences.append(translate("deaf"))
    return " ".join(sentences)
