"""Handlers for /learn, with which an admin adds a file or a URL to the group's documents."""

from dataclasses import dataclass

from aiogram.utils.formatting import Code, Text

from backscroll.bot.permissions import Permission, list_permitted_groups
from backscroll.bot.quotas import consume_request_quota
from backscroll.bot.request import BotRequest
from backscroll.bot.tasks.document_jobs import download_file
from backscroll.bot.telegram.client import MessageAddress
from backscroll.bot.telegram.models import TelegramMessage
from backscroll.bot.ui.keyboards import MAX_CHOICES, ButtonAction, StaleButtonError, build_button
from backscroll.bot.ui.rendering import join_lines, make_excerpt
from backscroll.bot.updates.parsing import extract_message_text
from backscroll.core.errors import BackscrollError
from backscroll.core.models.documents import DEFAULT_MAX_PAGES, MAX_FILE_BYTES
from backscroll.ingestion.documents.crawler import crawl_site
from backscroll.ingestion.documents.fetcher import UrlFetcher
from backscroll.ingestion.documents.formats import RawFile, make_too_large_error
from backscroll.ingestion.documents.library import ParsedDocument
from backscroll.ingestion.documents.parser_process import SandboxedParser
from backscroll.ingestion.documents.sections import UnreadableDocumentError
from backscroll.ingestion.documents.urls import extract_links, parse_web_url
from backscroll.storage.db.database import DatabaseUnavailableError
from backscroll.usecases.documents import MAX_PAID_TOKENS, DocumentTooCostlyError, add_document

_MAX_NAME_LENGTH = 200


@dataclass(frozen=True, slots=True)
class _LearnSource:
    """A file or URL to add, and the message that contains it."""

    message: TelegramMessage
    name: str
    """The file name or the URL."""
    max_pages: int = DEFAULT_MAX_PAGES


async def handle_learn(request: BotRequest) -> None:
    """Handle /learn: add the file or URL in the message, or in the message that it replies to."""
    if request.current_group and not await request.has_permission(Permission.ADMIN, request.current_group):
        await request.send_notice(request.translate("only-admin"))
    elif not (source := _extract_source(request.message) or _extract_source(request.message.parent)):
        await request.send_notice(request.translate("learn-usage", pages=DEFAULT_MAX_PAGES))
    elif request.current_group:
        await _add_document(
            request.with_target_group(request.current_group), _apply_page_limit(source, request.arguments)
        )
    else:
        await _select_group_and_add(request, _apply_page_limit(source, request.arguments), always_prompt=False)


async def prompt_to_learn_file(request: BotRequest) -> None:
    """Ask which group a privately sent file is for. Always prompt, since the whole group will be able to read it."""
    if source := _extract_source(request.message):
        await _select_group_and_add(request, source, always_prompt=True)


async def handle_learn_selection(request: BotRequest) -> None:
    """Add the file or URL that the prompt replied to, to the selected group."""
    (max_pages,) = request.parse_int_arguments(1)
    if request.current_group or not (source := _extract_source(request.message.parent)):
        raise StaleButtonError
    await _add_document(request, _apply_page_limit(source, str(max_pages)))


def _extract_source(message: TelegramMessage | None) -> _LearnSource | None:
    """Return the attached file or the first URL of `message`, or None."""
    if message and message.document:
        return _LearnSource(message, (message.document.file_name or "file")[-_MAX_NAME_LENGTH:])
    links = extract_links(extract_message_text(message)) if message else []
    return _LearnSource(message, links[0]) if message and links else None


def _apply_page_limit(source: _LearnSource, arguments: str) -> _LearnSource:
    """Return `source` with the page limit from the last word of `arguments`, clamped to [1, the default]."""
    last_argument = arguments.split()[-1] if arguments else ""
    max_pages = int(last_argument) if last_argument.isdecimal() and len(last_argument) < 9 else DEFAULT_MAX_PAGES
    return _LearnSource(source.message, source.name, max(1, min(max_pages, DEFAULT_MAX_PAGES)))


async def _select_group_and_add(request: BotRequest, source: _LearnSource, *, always_prompt: bool) -> None:
    """Add `source` to the user's only administered group; prompt if there are several or `always_prompt` is set."""
    groups = await list_permitted_groups(request.context, request.user.id, Permission.ADMIN) if request.user else []
    if not groups:
        await request.send_notice(request.translate("no-groups-admin"))
    elif len(groups) == 1 and not always_prompt:
        await _add_document(request.with_target_group(groups[0]), source)
    else:
        choices = [
            [build_button(group.chat.title, ButtonAction.LEARN, group, source.max_pages)]
            for group in groups[:MAX_CHOICES]
        ]
        cancel_row = [build_button(request.translate("cancel"), ButtonAction.CANCEL)]
        # Sent as a reply, so that the callback query includes the file or URL.
        await request.context.telegram.send_message(
            MessageAddress.replying_to(source.message), request.translate("learn-where"), [*choices, cancel_row]
        )


async def _add_document(request: BotRequest, source: _LearnSource) -> None:
    """Check the quota, parse and save `source`, and report the result to the user."""
    if not await consume_request_quota(request):
        return
    translate = request.translate
    progress_messages = await (request.edit_or_reply if request.callback_query else request.send_private)(
        translate("learn-reading")
    )
    try:
        async with request.context.document_semaphore:
            result_text = await _save_within_budget(request, *await _parse_source(request, source))
    except DatabaseUnavailableError:
        raise
    except UnreadableDocumentError as error:
        result_text = translate(f"unreadable-{error.code}", number=error.number)
    except BackscrollError:
        result_text = translate("not-served-removed")
    if progress_messages:
        await request.context.telegram.edit_message(
            progress_messages[0], join_lines(Code(make_excerpt(source.name, _MAX_NAME_LENGTH)), Text(result_text))
        )
    else:
        await request.send_notice(result_text)


async def _parse_source(request: BotRequest, source: _LearnSource) -> tuple[ParsedDocument, list[str]]:
    """Download and parse `source`; return the document and, for a site, notices about its page counts."""
    context, translate = request.context, request.translate
    async with UrlFetcher(context.settings.fetchable_networks) as fetcher, SandboxedParser() as reader:
        if file := source.message.document:
            if file.file_size > MAX_FILE_BYTES:
                raise make_too_large_error()
            parsed = await reader.parse(RawFile(source.name, await download_file(context.telegram, file.file_id)))
            return ParsedDocument(source.name, parsed.chunks), []
        site = await crawl_site(fetcher, reader, start_url := parse_web_url(source.name), source.max_pages)
    notices = [translate("learn-pages", count=len(site.pages))]
    if skipped_count := len(site.rejected) + site.unreachable_count + site.unvisited_count:
        notices.append(translate("learn-left-out", count=skipped_count))
    return site.to_document(start_url, source.max_pages), notices


async def _save_within_budget(request: BotRequest, document: ParsedDocument, notices: list[str]) -> str:
    """Save `document` unless it exceeds the token limits of a non-owner; return the text for the user."""
    context, chat, translate = request.context, request.group.chat, request.translate
    async with context.database.transaction() as tx:
        is_owner = request.user_id in await context.get_owner_ids(tx)
    try:
        changes = await add_document(context.usecases, chat.key, document, is_owner=is_owner)
    except DocumentTooCostlyError as error:
        key = "learn-too-costly" if error.token_count > MAX_PAID_TOKENS else "learn-over-budget"
        return translate(key, tokens=error.token_count)
    counts = {"added": len(changes.added), "dropped": len(changes.removed), "kept": changes.unchanged_count}
    key = "learned" if changes.is_new else "learned-again" if changes.added or changes.removed else "learned-already"
    return " ".join([translate(key, group=chat.title, **counts), *notices])
