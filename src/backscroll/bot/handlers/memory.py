"""Handlers for /memory and its buttons: a user's facts in their private chat, a group's notes in the group."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from aiogram.types import InlineKeyboardButton
from aiogram.utils.formatting import Bold, Italic, Text

from backscroll.bot.permissions import Permission
from backscroll.bot.request import BotRequest
from backscroll.bot.ui.keyboards import (
    ButtonAction,
    StaleButtonError,
    build_button,
    build_private_chat_button,
    get_page_links,
    split_into_rows,
)
from backscroll.bot.ui.rendering import join_lines, join_paragraphs, make_excerpt
from backscroll.core.commands import CommandName
from backscroll.core.models.facts import Fact, FactOwner
from backscroll.storage.chats.groups import Group

PAGE_SIZE = 8
_BUTTONS_PER_ROW = 4
_MAX_LINE_LENGTH = 300
_PREFERENCE_NAMES = ("extracts", "shares")

_Keyboard = list[list[InlineKeyboardButton]]


async def handle_memory(request: BotRequest) -> None:
    """Handle /memory: show the group's notes in a group, else the user's facts."""
    await (
        show_group_notes(request.with_target_group(request.current_group))
        if request.current_group
        else show_user_facts(request)
    )


async def show_user_facts(request: BotRequest, page: int = 1, fact_ids: Collection[int] | None = None) -> None:
    """Show a page of the user's facts with their memory preferences, or only the facts in `fact_ids`.

    In a group, link to the private chat instead.
    """
    translate, memory = request.translate, request.context.memory
    if request.current_group or not request.user_id:
        await _redirect_to_private_chat(request)
        return
    facts = [
        fact
        for fact in await memory.list_facts(FactOwner.for_user(request.user_id))
        if fact_ids is None or fact.id in fact_ids
    ]
    rendered_page, keyboard = _render_fact_page(request, facts, page, ButtonAction.DELETE_FACT, ButtonAction.FACTS_PAGE)
    conversation_facts = [
        fact.text
        for fact in await memory.list_facts(request.conversation_turn.conversation_owner)
        if fact_ids is None or fact.id in fact_ids
    ]
    if fact_ids is None:
        preferences = await memory.get_preferences(request.user_id)
        for index, name in enumerate(_PREFERENCE_NAMES):
            is_on = int(getattr(preferences, name))
            keyboard.append(
                [
                    build_button(
                        translate(f"memory-{name}", on=is_on), ButtonAction.MEMORY_CHOICE, value=f"{index} {1 - is_on}"
                    )
                ]
            )
    content = join_paragraphs(
        join_lines(Bold(translate("memory-heading")), rendered_page)
        if facts
        else None
        if conversation_facts
        else translate("memory-empty"),
        translate("memory-conversation", facts=make_excerpt("; ".join(conversation_facts), _MAX_LINE_LENGTH))
        if conversation_facts
        else None,
    )
    await request.edit_or_reply(content, keyboard)


async def show_group_notes(request: BotRequest, page: int = 1, note_ids: Collection[int] | None = None) -> None:
    """Show a page of the group's notes, limited to `note_ids` if given, with delete buttons for admins."""
    group, translate = request.group, request.translate
    notes = await request.context.memory.list_facts(FactOwner.for_group(group.chat.key))
    notes = [note for note in notes if note_ids is None or note.id in note_ids]
    delete_action = (
        ButtonAction.DELETE_NOTE if notes and await request.has_permission(Permission.ADMIN, group) else None
    )
    rendered_page, keyboard = _render_fact_page(request, notes, page, delete_action, ButtonAction.NOTES_PAGE, group)
    keyboard.append(
        [build_private_chat_button(translate("memory-own"), request.context.bot_user, CommandName.MEMORY, group)]
    )
    heading = Bold(translate("notes-heading", group=group.chat.title))
    await request.edit_or_reply(join_lines(heading, rendered_page) if notes else translate("notes-empty"), keyboard)


async def handle_facts_page(request: BotRequest) -> None:
    """Show the page of facts that the button names."""
    await show_user_facts(request, request.parse_int_arguments(1)[0])


async def handle_notes_page(request: BotRequest) -> None:
    """Show the page of notes that the button names."""
    await show_group_notes(request, request.parse_int_arguments(1)[0])


async def handle_delete_fact(request: BotRequest) -> str:
    """Delete one of the user's facts and return the toast text. Page 0 means that there is no list to refresh."""
    fact_id, page = request.parse_int_arguments(2)
    deleted = await request.context.memory.delete_facts(
        FactOwner.for_user(request.conversation_turn.user_id), [fact_id]
    )
    if page:
        await show_user_facts(request, page)
    return request.translate("fact-forgotten" if deleted else "fact-gone")


async def handle_delete_note(request: BotRequest) -> str:
    """Delete a group note and return the toast text. Page 0 means that there is no list to refresh."""
    note_id, page = request.parse_int_arguments(2)
    deleted = await request.context.memory.delete_facts(FactOwner.for_group(request.group.chat.key), [note_id])
    if page:
        await show_group_notes(request, page)
    return request.translate("fact-forgotten" if deleted else "fact-gone")


async def handle_memory_preference(request: BotRequest) -> str:
    """Set the memory preference that the button names and refresh the list; return the toast text."""
    index, is_on = request.parse_int_arguments(2)
    if index >= len(_PREFERENCE_NAMES) or request.current_group:
        raise StaleButtonError
    await request.context.memory.update_preferences(
        request.conversation_turn.user_id, **{_PREFERENCE_NAMES[index]: bool(is_on)}
    )
    await show_user_facts(request)
    return request.translate(f"chose-{_PREFERENCE_NAMES[index]}", on=int(bool(is_on)))


async def prompt_delete_all_facts(request: BotRequest) -> None:
    """Ask the user to confirm the deletion of all their facts."""
    if not request.user_id:
        await request.send_notice(request.translate("not-as-a-chat"))
    elif fact_count := len(await request.context.memory.list_facts(FactOwner.for_user(request.user_id))):
        confirm_button = build_button(
            request.translate("forget-all-yes"), ButtonAction.DELETE_ALL_FACTS, value=request.user_id
        )
        await request.edit_or_reply(
            request.translate("forget-all-ask", count=fact_count),
            [[confirm_button, build_button(request.translate("cancel"), ButtonAction.CANCEL)]],
        )
    else:
        await request.send_notice(request.translate("no-such-fact"))


async def handle_delete_all_facts(request: BotRequest) -> None:
    """Delete all the user's facts, including those of the current conversation."""
    if request.parse_int_arguments(1) != [request.user_id]:
        raise StaleButtonError
    for owner in (FactOwner.for_user(request.conversation_turn.user_id), request.conversation_turn.conversation_owner):
        await request.context.memory.delete_facts(owner)
    await request.edit_or_reply(request.translate("fact-forgotten"))


async def _redirect_to_private_chat(request: BotRequest) -> None:
    """Reply with a button that opens /memory in the private chat."""
    assert request.current_group
    private_chat_link = build_private_chat_button(
        request.translate("open-private"), request.context.bot_user, CommandName.MEMORY, request.current_group
    )
    await replace(request, command=CommandName.MEMORY).reply_privately(
        request.translate("continue-in-private"), [[private_chat_link]]
    )


def _render_fact_page(
    request: BotRequest,
    facts: Sequence[Fact],
    page: int,
    delete_action: ButtonAction | None,
    page_action: ButtonAction,
    group: Group | None = None,
) -> tuple[Text, _Keyboard]:
    """Return the text and keyboard for the one-based `page` of `facts`; delete buttons need `delete_action`."""
    translate, last_page = request.translate, max(1, -(-len(facts) // PAGE_SIZE))
    page = min(max(1, page), last_page)
    page_items = list(enumerate(facts, 1))[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    keyboard = _build_edit_buttons(request, page_items, page, delete_action, group) if delete_action else []
    keyboard.append(
        [
            build_button(label, page_action, group, target_page)
            for label, target_page in get_page_links(translate, page, range(1, last_page + 1))
        ]
    )
    return join_lines(*(_render_fact_entry(request, number, fact) for number, fact in page_items)), keyboard


def _build_edit_buttons(
    request: BotRequest,
    numbered: Sequence[tuple[int, Fact]],
    page: int,
    delete_action: ButtonAction,
    group: Group | None,
) -> _Keyboard:
    """Return the rows of buttons that delete the `numbered` facts, remove their expiry and undo their superseding."""
    deletions = [build_button(f"✕ {number}", delete_action, group, f"{fact.id} {page}") for number, fact in numbered]
    remove_expiry = ButtonAction.REMOVE_NOTE_EXPIRY if group else ButtonAction.REMOVE_FACT_EXPIRY
    other_buttons = []
    for number, fact in numbered:
        if fact.lifetime:
            other_buttons.append(
                build_button(
                    f"{number}: {request.translate('remove-expiry')}", remove_expiry, group, f"{fact.id} {page}"
                )
            )
        if fact.superseded:
            label = f"{number}: {request.translate('undo-supersede')}"
            other_buttons.append(build_button(label, ButtonAction.RESTORE_SUPERSEDED, value=f"{fact.id} {page} 0"))
    return split_into_rows(deletions, _BUTTONS_PER_ROW) + split_into_rows(other_buttons, 2)


def _render_fact_entry(request: BotRequest, number: int, fact: Fact) -> Text:
    """Render one list line: the fact, whether it was extracted automatically, and its expiry date."""
    translate = request.translate
    annotations = [] if fact.is_manual else [translate("memory-noticed")]
    annotations += [translate("memory-until", date=translate.format_date(fact.expires_at))] if fact.expires_at else []
    if fact.superseded:
        annotations.append(
            translate("memory-instead", text=make_excerpt("; ".join(old.text for old in fact.superseded), 100))
        )
    return Text(
        f"{number}. {make_excerpt(fact.text, _MAX_LINE_LENGTH)}",
        *(Italic(f" · {annotation}") for annotation in annotations),
    )
