"""Handlers for /remember, for /forget with a fact, and for their natural-language forms."""

import re
from collections.abc import Sequence
from dataclasses import replace

from aiogram.types import InlineKeyboardButton

from backscroll.bot.handlers.memory import prompt_delete_all_facts, show_group_notes, show_user_facts
from backscroll.bot.handlers.user_data import handle_forget_me
from backscroll.bot.permissions import Permission
from backscroll.bot.request import BotRequest
from backscroll.bot.ui.keyboards import ButtonAction, build_button
from backscroll.bot.ui.rendering import MAX_EXCERPT_LENGTH, join_lines, make_excerpt
from backscroll.bot.updates.authored_text import is_authored_by_sender
from backscroll.bot.updates.classification import is_reply_to_bot, parse_command
from backscroll.bot.updates.parsing import get_message_body, remove_message_spoilers
from backscroll.core.commands import CommandName
from backscroll.core.models.facts import Fact, FactOwner
from backscroll.core.text.message_text import build_message_text
from backscroll.memory.extraction.expiry import split_expiry
from backscroll.memory.extraction.explicit import is_about_speaker
from backscroll.memory.relevance import find_facts_to_forget, is_all_facts_reference, is_speaker_reference
from backscroll.memory.service import FactErrorCode, FactRejectedError
from backscroll.memory.store import MAX_SIMILAR_FACTS, UpsertResult
from backscroll.storage.exchanges import AskedQuestion, find_exchange_by_reply

_MAX_LABEL_LENGTH = 40


async def handle_remember(request: BotRequest) -> None:
    """Handle /remember: store a user fact or, in a group, an admin's note unless the text is about the sender."""
    if not request.arguments or not is_authored_by_sender(request.message):
        await request.send_notice(request.translate("remember-usage"))
        return
    corrected_exchange = await _find_replied_exchange(request)
    if request.current_group and not (
        request.user and is_about_speaker(request.arguments, strict=corrected_exchange is not None)
    ):
        if not await request.has_permission(Permission.ADMIN, request.current_group):
            await request.send_notice(request.translate("notes-only-admins"))
            return
        owner = FactOwner.for_group(request.current_group.chat.key)
    else:
        assert request.user_id
        owner = FactOwner.for_user(request.user_id)
    text = _get_typed_text(request)
    # A note is plain text, so its spoiler would be quoted in the clear.
    if owner.is_group and remove_message_spoilers(request.message, text) != text:
        await request.send_notice(request.translate("note-has-spoiler"))
        return
    try:
        result = await request.context.memory.add_fact(
            owner,
            text,
            author_id=request.user_id,
            stated_at=request.entry.received_at,
            question_message_id=corrected_exchange.asked_in if corrected_exchange else None,
        )
    except FactRejectedError as error:
        if error.code != FactErrorCode.ERASED:
            await request.send_notice(request.translate(f"not-remembered-{error.code.name.lower()}", limit=error.limit))
        return
    if corrected_exchange and owner.is_group:
        result = await _add_quoted_notes(request, result)
    await confirm_stored_facts(request, [result], expiry_suffix=split_expiry(text)[1])


async def confirm_stored_facts(
    request: BotRequest, results: Sequence[UpsertResult], *, expiry_suffix: str = ""
) -> None:
    """Tell the user what was stored, with undo buttons. Their earlier facts are quoted only in the private chat."""
    notice, keyboard = [], []
    for result in results:
        notice += _describe_change(request, result)
        if not result.owner.is_conversation:
            keyboard.append(_build_undo_row(request, result, is_only_result=len(results) == 1))
            keyboard += _build_expiry_rows(request, result, expiry_suffix) + _build_replace_rows(request, result)
    if not await request.send_private(join_lines(*notice), keyboard):
        has_superseded = any(result.fact.superseded and not result.owner.is_conversation for result in results)
        await request.send_notice(
            request.translate("remembered-quietly-instead" if has_superseded else "remembered-quietly")
        )


async def forget_fact(request: BotRequest, *, must_reply: bool = True, from_planner: bool = False) -> bool:
    """Delete the fact that the arguments name, asking first unless exactly one matches; return whether it replied.

    `from_planner` means that a language model took the message for a request to forget.
    """
    if not is_authored_by_sender(request.message):
        await request.send_notice(request.translate("forget-usage"))
    elif is_speaker_reference(request.arguments):
        await handle_forget_me(request)
    elif is_all_facts_reference(request.arguments):
        await prompt_delete_all_facts(request)
    elif not await _forget_matching_fact(request, from_planner=from_planner):
        if not must_reply:
            return False
        await request.send_notice(request.translate("no-such-fact"))
    return True


async def _forget_matching_fact(request: BotRequest, *, from_planner: bool) -> bool:
    """Delete the one fact that the words match, or list the matches with buttons. Return whether any matched."""
    current = {
        fact: owner
        for owner in await _get_editable_owners(request)
        for fact in await request.context.memory.list_facts(owner)
    }
    if not (matches := find_facts_to_forget(list(current), request.arguments)):
        return False
    listed = {fact: owner for fact, owner in current.items() if {fact, *fact.history}.intersection(matches)}
    has_notes = any(owner.is_group for owner in listed.values())
    # Without the command, the request is a guess: "forget password" may be a search.
    needs_confirmation = (has_notes and request.command != CommandName.FORGET) or (
        from_planner and matches[0].is_manual
    )
    if len(matches) == 1 and not needs_confirmation:
        await _delete_fact(request, next(iter(listed.values())), matches[0])
    elif has_notes and request.current_group:
        await show_group_notes(request.with_target_group(request.current_group), note_ids=[fact.id for fact in listed])
    else:
        await show_user_facts(request, fact_ids=[fact.id for fact in listed])
    return True


async def _delete_fact(request: BotRequest, owner: FactOwner, fact: Fact) -> None:
    """Delete `fact` and confirm it, quoting a user's fact only in the private chat."""
    await request.context.memory.delete_facts(owner, [fact.id])
    text = make_excerpt(fact.text, request.context.settings.longest_fact)
    if not (
        _may_show_stored_text(request, owner)
        and await request.send_private(request.translate("fact-forgotten-named", text=text))
    ):
        await request.send_notice(request.translate("fact-forgotten"))


async def _get_editable_owners(request: BotRequest) -> list[FactOwner]:
    """Return the owners whose facts the sender may delete: the user, the conversation, and an admin's group."""
    owners = (
        [FactOwner.for_user(request.conversation_turn.user_id), request.conversation_turn.conversation_owner]
        if request.user
        else []
    )
    if request.current_group and await request.has_permission(Permission.ADMIN, request.current_group):
        owners.append(FactOwner.for_group(request.current_group.chat.key))
    return owners


async def _find_replied_exchange(request: BotRequest) -> AskedQuestion | None:
    """Return the exchange of the bot's answer that this group message replies to, or None."""
    message = request.message
    if not (request.current_group and message.parent and is_reply_to_bot(message, request.context.identity)):
        return None
    async with request.context.database.transaction() as tx:
        answered = await find_exchange_by_reply(tx, message.chat.id, message.parent.message_id)
    return answered[1] if answered else None


def _get_typed_text(request: BotRequest) -> str:
    """Return `request.arguments` with what parsing dropped: mentions of the bot, and the URLs behind linked words."""
    message, bot = request.message, request.context.identity
    if parse_command(message, bot)[0] == CommandName.REMEMBER:
        typed_text = get_message_body(message).split(maxsplit=1)[-1].strip()
    else:
        separator = rf"(?:\s|(?i:@{bot.username})[,:]?)+"
        match = re.search(separator.join(map(re.escape, request.arguments.split())), get_message_body(message))
        typed_text = match[0] if match else request.arguments
    text, suffix, _ = split_expiry(typed_text)
    urls = [entity.url for entity in message.entities + message.caption_entities if entity.url]
    return f"{build_message_text(text, hidden_links=urls)} {suffix}".strip()


async def _add_quoted_notes(request: BotRequest, correction: UpsertResult) -> UpsertResult:
    """Return `correction` with the notes that the corrected answer quoted first among its similar facts."""
    assert request.message.parent
    answer = " ".join(get_message_body(request.message.parent).split())
    notes = await request.context.memory.list_facts(correction.owner)
    quoted = [note for note in notes if note.id != correction.fact.id and make_excerpt(note.text) in answer]
    similar = {note.id: note for note in (*quoted, *correction.similar)}
    return replace(correction, similar=tuple(similar.values())[:MAX_SIMILAR_FACTS])


def _may_show_stored_text(request: BotRequest, owner: FactOwner) -> bool:
    """Return whether facts that `owner` stored earlier may be shown in this chat."""
    return owner.is_group or not request.current_group


def _describe_change(request: BotRequest, result: UpsertResult) -> list[str]:
    """Return the notice's lines: the stored text, its expiry, and the superseded and the similar facts."""
    translate, fact, owner = request.translate, result.fact, result.owner
    kind = "note" if owner.is_group else "conversation" if owner.is_conversation else "fact"
    may_show = _may_show_stored_text(request, owner)
    text = make_excerpt(fact.text, 2 * MAX_EXCERPT_LENGTH)
    notice = [
        translate(f"remembered-{kind}", text=text) if result.is_new or may_show else translate("remembered-already")
    ]
    if fact.expires_at and not owner.is_conversation:
        notice.append(translate("remembered-until", date=translate.format_date(fact.expires_at)))
    if may_show:
        notice += [translate("remembered-instead", text=make_excerpt(old.text)) for old in fact.superseded]
        notice += [translate("remembered-similar", text=make_excerpt(other.text)) for other in result.similar]
    elif not owner.is_conversation:
        notice += [translate("remembered-instead-hidden")] if fact.superseded else []
        notice += [translate("remembered-similar-hidden")] if result.similar else []
    return notice


def _build_undo_row(request: BotRequest, result: UpsertResult, *, is_only_result: bool) -> list[InlineKeyboardButton]:
    """Return the buttons that revert the change: they restore the superseded facts, or else delete the new fact."""
    translate, fact = request.translate, result.fact
    # A renewed fact's text may be what the person said in private.
    is_named = not is_only_result and (result.is_new or _may_show_stored_text(request, result.owner))
    name = make_excerpt(fact.text, _MAX_LABEL_LENGTH)
    if fact.superseded:
        label = f"↩ {name}" if is_named else translate("undo-supersede")
        return [
            build_button(label, ButtonAction.RESTORE_SUPERSEDED, value=f"{fact.id} 0 0"),
            build_button(translate("keep-both"), ButtonAction.RESTORE_SUPERSEDED, value=f"{fact.id} 0 1"),
        ]
    action, group = (
        (ButtonAction.DELETE_NOTE, request.current_group) if result.owner.is_group else (ButtonAction.DELETE_FACT, None)
    )
    return [build_button(f"✕ {name}" if is_named else translate("forget-it"), action, group, f"{fact.id} 0")]


def _build_expiry_rows(request: BotRequest, result: UpsertResult, suffix: str) -> list[list[InlineKeyboardButton]]:
    """Return the buttons that remove the expiry that `suffix` has just set, and that store `suffix` as text."""
    if not suffix:
        return []
    action, group = (
        (ButtonAction.REMOVE_NOTE_EXPIRY, request.current_group)
        if result.owner.is_group
        else (ButtonAction.REMOVE_FACT_EXPIRY, None)
    )
    return [
        [build_button(request.translate("remove-expiry"), action, group, f"{result.fact.id} 0")],
        [
            build_button(
                request.translate("expiry-is-text", suffix=suffix), action, group, f"{result.fact.id} 0 {suffix}"
            )
        ],
    ]


def _build_replace_rows(request: BotRequest, result: UpsertResult) -> list[list[InlineKeyboardButton]]:
    """Return one button per similar fact, which deletes it in favour of the new fact."""
    action, group = (
        (ButtonAction.REPLACE_NOTE, request.current_group)
        if result.owner.is_group
        else (ButtonAction.REPLACE_FACT, None)
    )
    rows = []
    for old in result.similar if _may_show_stored_text(request, result.owner) else ():
        label = request.translate("replace-similar", text=make_excerpt(old.text, _MAX_LABEL_LENGTH))
        rows.append([build_button(label, action, group, f"{old.id} {result.fact.id}")])
    return rows
