"""Handlers for /docs, and for the setting that enables indexing of posted links and files."""

from aiogram.types import InlineKeyboardButton
from aiogram.utils.formatting import Bold, Code, Italic, Text

from backscroll.bot.request import BotRequest
from backscroll.bot.ui.keyboards import ButtonAction, StaleButtonError, build_button, get_page_links, split_into_rows
from backscroll.bot.ui.rendering import join_lines, join_paragraphs, make_excerpt
from backscroll.core.models.documents import DEFAULT_MAX_PAGES, Document
from backscroll.core.models.records import Audience
from backscroll.ingestion.documents.attachments import disable_link_reading, enable_link_reading
from backscroll.ingestion.documents.library import remove_document
from backscroll.storage.attachments import is_link_reading_enabled
from backscroll.storage.documents import list_documents

_PAGE_SIZE = 10
_BUTTONS_PER_ROW = 5
_MAX_NAME_LENGTH = 80


async def handle_docs(request: BotRequest) -> None:
    """Handle /docs: show the first page of the group's documents."""
    await _show_documents(request, 0)


async def handle_documents_page(request: BotRequest) -> None:
    """Show the page of documents that the button names."""
    await _show_documents(request, *request.parse_int_arguments(1))


async def handle_delete_document(request: BotRequest) -> str:
    """Delete the document that the button names and refresh the list; return the toast text."""
    document_id, page = request.parse_int_arguments(2)
    async with request.context.database.transaction() as tx:
        was_deleted = await remove_document(tx, request.group.chat.key, document_id)
    await _show_documents(request, page)
    return request.translate("docs-removed" if was_deleted else "expired")


async def build_link_indexing_button(request: BotRequest) -> InlineKeyboardButton:
    """Return the settings menu button that shows whether link indexing is on."""
    state = request.translate("links-on" if await _is_link_indexing_enabled(request) else "links-off")
    return build_button(f"{request.translate('setting-links')}: {state}", ButtonAction.LINKS, request.group)


async def handle_link_indexing(request: BotRequest) -> None:
    """Turn link indexing on or off if the button has a value, then show the setting."""
    group, translate = request.group, request.translate
    if request.arguments not in ("", "on", "off"):
        raise StaleButtonError
    if request.arguments:
        async with request.context.database.transaction() as tx:
            await (enable_link_reading if request.arguments == "on" else disable_link_reading)(tx, group.chat.key)
    current_state = "on" if await _is_link_indexing_enabled(request) else "off"
    choices = [
        build_button("✓ " * (state == current_state) + translate(f"links-{state}"), ButtonAction.LINKS, group, state)
        for state in ("off", "on")
    ]
    description = join_lines(Bold(translate("setting-links")), translate("about-links"))
    await request.edit_or_reply(description, [choices, [build_button(translate("back"), ButtonAction.MENU, group)]])


async def _is_link_indexing_enabled(request: BotRequest) -> bool:
    """Return whether the target group indexes posted links and files."""
    async with request.context.database.transaction() as tx:
        return await is_link_reading_enabled(tx, request.group.chat.key)


async def _show_documents(request: BotRequest, page: int) -> None:
    """Show the zero-based `page` of the group's documents, with delete and navigation buttons."""
    group, translate = request.group, request.translate
    async with request.context.database.transaction() as tx:
        documents = await list_documents(tx, Audience.from_chats(group.chat.key), group.chat.key)
    if not documents:
        await request.edit_or_reply(
            join_lines(
                translate("docs-none", group=group.chat.title), translate("learn-usage", pages=DEFAULT_MAX_PAGES)
            )
        )
        return
    last_page = (len(documents) - 1) // _PAGE_SIZE
    page = min(page, last_page)
    page_items = list(enumerate(documents, 1))[page * _PAGE_SIZE :][:_PAGE_SIZE]
    delete_buttons = [
        build_button(f"🗑 {number}", ButtonAction.DELETE_DOCUMENT, group, f"{item.id} {page}")
        for number, item in page_items
    ]
    await request.edit_or_reply(
        join_paragraphs(
            Bold(translate("docs-heading", group=group.chat.title)),
            join_lines(*(_render_document_entry(request, *item) for item in page_items)),
        ),
        [
            *split_into_rows(delete_buttons, _BUTTONS_PER_ROW),
            [
                build_button(label, ButtonAction.DOCUMENTS_PAGE, group, target_page)
                for label, target_page in get_page_links(translate, page, range(last_page + 1))
            ],
        ],
    )


def _render_document_entry(request: BotRequest, number: int, document: Document) -> Text:
    """Render one list line: the document's name, page count, fetch date and any refresh failure."""
    translate = request.translate
    details = [translate("docs-pages", count=document.page_count)] if document.page_count > 1 else []
    failure_note = Italic(f" · {translate('docs-failing')}") if document.failure else ""
    name = Code(make_excerpt(document.name, _MAX_NAME_LENGTH))
    return Text(
        f"{number}. ", name, " · ", " · ".join([*details, translate.format_date(document.read_at)]), failure_note
    )
