"""Buttons that replace a fact, restore a superseded one or remove an expiry. Each handler returns a toast.

Button data is forgeable, so the owner comes from the presser or from the group that routing authorized. Page 0 marks
a button under a notice; any other page is a list to refresh.
"""

from dataclasses import replace

from backscroll.bot.handlers.memory import show_group_notes, show_user_facts
from backscroll.bot.request import BotRequest
from backscroll.core.models.facts import FactOwner
from backscroll.memory.extraction.expiry import split_expiry
from backscroll.memory.service import FactRejectedError


async def handle_replace_fact(request: BotRequest) -> str:
    """Replace one of the presser's facts with another."""
    return await _replace_similar(request, FactOwner.for_user(request.conversation_turn.user_id))


async def handle_replace_note(request: BotRequest) -> str:
    """Replace one of the group's notes with another."""
    return await _replace_similar(request, FactOwner.for_group(request.group.chat.key))


async def handle_remove_fact_expiry(request: BotRequest) -> str:
    """Make one of the presser's facts permanent."""
    return await _remove_expiry(request, FactOwner.for_user(request.conversation_turn.user_id))


async def handle_remove_note_expiry(request: BotRequest) -> str:
    """Make one of the group's notes permanent."""
    return await _remove_expiry(request, FactOwner.for_group(request.group.chat.key))


async def handle_restore_superseded(request: BotRequest) -> str:
    """Restore what one of the presser's facts superseded. The data is `fact_id page keep_both`."""
    fact_id, page, keep_both = request.parse_int_arguments(3)
    owner = FactOwner.for_user(request.conversation_turn.user_id)
    restored = await request.context.memory.restore_superseded(owner, fact_id, keep_both=bool(keep_both))
    if page:
        await show_user_facts(request, page)
    if not restored:
        return request.translate("nothing-to-undo")
    return request.translate("fact-kept-both" if keep_both else "fact-restored")


async def _replace_similar(request: BotRequest, owner: FactOwner) -> str:
    """Delete a fact of `owner` in favour of another. The data is `old_id new_id`."""
    replaced = await request.context.memory.replace_fact(owner, *request.parse_int_arguments(2))
    return request.translate("fact-replaced" if replaced else "fact-not-replaced")


async def _remove_expiry(request: BotRequest, owner: FactOwner) -> str:
    """Make a fact of `owner` permanent. The data is `fact_id page`, then any expiry suffix to store as text."""
    numbers, suffix, _ = split_expiry(request.arguments)
    fact_id, page = replace(request, arguments=numbers).parse_int_arguments(2)
    try:
        fact = await request.context.memory.remove_expiry(owner, fact_id, suffix)
    except FactRejectedError as error:
        return request.translate(f"not-remembered-{error.code.name.lower()}", limit=error.limit)
    if page:
        await (show_group_notes if owner.is_group else show_user_facts)(request, page)
    return request.translate("expiry-removed" if fact else "fact-gone")
