"""Handlers for /import, and for the exports that admins upload in the private chat."""

import asyncio
import re
import tempfile
import time
from pathlib import Path

from aiogram.utils.formatting import Pre, Text
from aiohttp import ClientError

from backscroll.bot.handlers.learn import prompt_to_learn_file
from backscroll.bot.handlers.membership import list_owner_translators, send_to_first_reachable
from backscroll.bot.permissions import Permission, list_permitted_groups
from backscroll.bot.quotas import consume_request_quota
from backscroll.bot.request import BotRequest
from backscroll.bot.telegram.client import PERMANENT_ERRORS, MessageAddress
from backscroll.bot.telegram.models import TelegramFile, TelegramMessage
from backscroll.bot.ui.i18n import Translator
from backscroll.bot.ui.keyboards import ButtonAction, StaleButtonError, build_button, build_private_chat_button
from backscroll.bot.ui.rendering import join_lines, join_paragraphs
from backscroll.bot.updates.classification import TaskType
from backscroll.core.commands import CommandName
from backscroll.core.errors import BackscrollError, ExportError, ExportErrorCode
from backscroll.ingestion.documents.formats import get_format_by_extension
from backscroll.ingestion.exports.chats import ExportedChat, list_exported_chats
from backscroll.ingestion.exports.import_process import estimate_tokens_in_subprocess, import_in_subprocess
from backscroll.ingestion.exports.importer import ImportReport
from backscroll.ingestion.indexing.embedding import find_hosted_model
from backscroll.maintenance.retention import apply_retention_rules
from backscroll.storage.chats.groups import Group
from backscroll.storage.db.database import DatabaseUnavailableError
from backscroll.storage.queue import inbox
from backscroll.storage.queue.inbox import InboxEntry, InboxStage

MAX_DOWNLOAD_BYTES = 20 * 2**20
_PROGRESS_INTERVAL_SECONDS = 3
_CLI_COMMAND = "uv run backscroll import result.json"
_COMPOSE_COMMAND = 'docker compose run --rm -v "$PWD/result.json:/result.json:ro" bot import /result.json'


async def handle_import(request: BotRequest) -> None:
    """Handle /import: explain how to export a chat and upload it."""
    translate, current_group = request.translate, request.current_group
    private_chat_link = (
        [
            build_private_chat_button(
                translate("open-private"), request.context.bot_user, CommandName.IMPORT, current_group
            )
        ]
        if current_group
        else []
    )
    await request.edit_or_reply(translate("import-steps"), [private_chat_link])


async def handle_upload(request: BotRequest, entry: InboxEntry) -> None:
    """Download and import an uploaded export, or offer /learn for a file in another document format.

    The export identifies its group, so it cannot be imported into another.
    """
    file, translate = request.message.document, request.translate
    assert file and request.user
    if get_format_by_extension(file.file_name or "") not in (None, "json", "html"):
        await prompt_to_learn_file(request)
        return
    admin_groups = await list_permitted_groups(request.context, request.user.id, Permission.ADMIN)
    if not admin_groups:
        await request.send_notice(translate("no-groups-admin"))
    elif file.file_size > MAX_DOWNLOAD_BYTES:
        await request.reply_privately(_render_too_large_notice(translate))
    elif entry.task == TaskType.APPROVED_UPLOAD or await consume_request_quota(request):
        (progress_message,) = await request.context.telegram.send_message(
            MessageAddress.replying_to(request.message), translate("import-reading")
        )
        try:
            with tempfile.TemporaryDirectory() as directory:
                path = await _download_export(request, file, Path(directory))
                result_text = (
                    await _process_export(request, entry, path, progress_message)
                    if path
                    else translate("download-failed")
                )
        except DatabaseUnavailableError:
            raise
        except BackscrollError as error:
            may_be_document = get_format_by_extension(name := file.file_name or "") and not re.match(
                "result|messages", name
            )
            result_text = _format_import_error(translate, error) + f"\n{translate('learn-hint')}" * bool(
                may_be_document
            )
        await request.context.telegram.edit_message(progress_message, result_text)


async def handle_import_approval(request: BotRequest) -> None:
    """Enqueue the held upload that an owner has approved."""
    (held_entry_id,) = request.parse_int_arguments(1)
    async with request.context.database.transaction() as tx:
        if not (entry := await inbox.pop_held_task(tx, held_entry_id)):
            raise StaleButtonError
        await inbox.enqueue_task(tx, entry.telegram_chat_id, TaskType.APPROVED_UPLOAD, entry.raw)
    await request.edit_or_reply(request.translate("import-agreed", group=request.group.chat.title))


async def _download_export(request: BotRequest, file: TelegramFile, directory: Path) -> Path | None:
    """Download `file` into `directory` and return its path, or None if the download fails."""
    # Keep a sanitized form of the file name, because error messages cite it.
    path = directory / (re.sub(r"[^\w.-]", "_", file.file_name or "")[-50:].lstrip(".") or "export")
    try:
        await request.context.telegram.download_file(file.file_id, path)
    except (*PERMANENT_ERRORS, ClientError):
        return None
    return path


async def _process_export(request: BotRequest, entry: InboxEntry, path: Path, progress_message: TelegramMessage) -> str:
    """Check the user's permission for the export's group, then import it or request an owner's approval.

    Return the text for the user.
    """
    context = request.context
    exported_chat, *_ = await asyncio.to_thread(list_exported_chats, path)
    if exported_chat.is_from_account:
        return request.translate("import-whole-account")
    group = await (
        _find_group_by_title(request, exported_chat.title)
        if exported_chat.is_html
        else context.find_group_by_telegram_id(exported_chat.telegram_id)
    )
    if exported_chat.is_html and not group:
        return request.translate("import-html-unknown", group=exported_chat.title[:128])
    if not (group and group.is_served and await request.has_permission(Permission.ADMIN, group)):
        return request.translate("import-not-yours", group=exported_chat.title[:128])
    if entry.task != TaskType.APPROVED_UPLOAD and await find_hosted_model(context.database):
        return await _request_owner_approval(request.with_target_group(group), entry, exported_chat)
    return await _run_import(request.with_target_group(group), exported_chat, progress_message)


async def _find_group_by_title(request: BotRequest, title: str) -> Group | None:
    """Return the only group titled `title` that the user administers, or None.

    An HTML export has no chat id; the import later checks that its message ids and dates are consistent.
    """
    admin_groups = (
        await list_permitted_groups(request.context, request.user.id, Permission.ADMIN) if request.user else []
    )
    matches = [group for group in admin_groups if group.chat.title.split() == title.split()]
    return matches[0] if len(matches) == 1 else None


async def _request_owner_approval(request: BotRequest, entry: InboxEntry, exported_chat: ExportedChat) -> str:
    """Hold the upload and ask the owners to approve its embedding cost; return the text for the user.

    Nothing from the export is stored until one approves.
    """
    context, group = request.context, request.group
    tokens = await estimate_tokens_in_subprocess(exported_chat)
    async with context.database.transaction() as tx:
        held_entry_id = await inbox.enqueue_task(
            tx, entry.telegram_chat_id, TaskType.APPROVED_UPLOAD, entry.raw, InboxStage.HELD
        )
    is_delivered = False
    for owner_id, translate in await list_owner_translators(context):
        choices = [
            build_button(translate("import-yes"), ButtonAction.IMPORT, group, held_entry_id),
            build_button(translate("cancel"), ButtonAction.CANCEL),
        ]
        question = translate("import-ask-owner", group=group.chat.title, tokens=tokens)
        is_delivered |= await send_to_first_reachable(context, [MessageAddress(owner_id)], question, [choices])
    return request.translate("import-awaits-owner" if is_delivered else "import-owner-unreachable")


async def _run_import(request: BotRequest, exported_chat: ExportedChat, progress_message: TelegramMessage) -> str:
    """Import the export in a subprocess, showing progress, then apply the group's rules; return the result text."""
    context, chat, translate = request.context, request.group.chat, request.translate
    last_progress_at, added_count = 0.0, 0

    async def show_progress(report: ImportReport) -> None:
        nonlocal last_progress_at, added_count
        added_count, group = report.counts.new, await context.find_group_by_key(chat.key)
        if not (group and group.is_served):
            raise ExportError(translate("not-served-removed"), ExportErrorCode.CHAT_GONE)
        if time.monotonic() - last_progress_at > _PROGRESS_INTERVAL_SECONDS:
            percent = min(99, int(100 * report.fraction_read))
            await context.telegram.edit_message(
                progress_message, translate("import-progress", group=chat.title, percent=percent)
            )
            last_progress_at = time.monotonic()

    try:
        report = await import_in_subprocess(
            context.database, exported_chat, target_chat=chat, on_progress=show_progress
        )
        result_text = translate("import-done", group=chat.title, count=report.counts.new)
    except ExportError as error:
        result_text = _format_import_error(translate, error, added_count)
    await apply_retention_rules(context.database, context.groups, chat.key)
    return result_text


def _format_import_error(translate: Translator, error: BackscrollError, added_count: int = 0) -> str:
    """Return the failure text: in English the error's own, with file and line; else its code's translation."""
    if translate.language == "en":
        return translate("import-failed", cause=str(error))
    error_code = error.code if isinstance(error, ExportError) else ExportErrorCode.DAMAGED
    partial_import_note = (
        f" {translate('import-kept', count=added_count)}"
        if added_count and error_code != ExportErrorCode.CHAT_GONE
        else ""
    )
    return translate("import-failed", cause=translate(f"export-{error_code}") + partial_import_note)


def _render_too_large_notice(translate: Translator) -> Text:
    """Render the instructions for importing an oversized export with the CLI."""
    return join_paragraphs(
        join_lines(translate("import-too-large"), Pre(_CLI_COMMAND)),
        join_lines(translate("import-with-compose"), Pre(_COMPOSE_COMMAND)),
    )
