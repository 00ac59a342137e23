"""`backscroll import`."""

import asyncio
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.output import print_notice, print_text, prompt_confirmation, show_progress_bar
from backscroll.cli.wiring import Services, load_local_model, open_database, open_services, resolve_embedding_model
from backscroll.core.errors import BackscrollError, ProviderError
from backscroll.core.models.records import OPERATOR, Chat, ChatKey, ChatKind
from backscroll.core.settings import Settings, load_settings
from backscroll.ingestion.exports.chats import ExportedChat, list_all_chats, select_chats
from backscroll.ingestion.exports.import_process import is_large_export, tune_process_for_import
from backscroll.ingestion.exports.importer import ImportReport, estimate_export_tokens, import_chat
from backscroll.ingestion.indexing.embedding import embed_all_pending, find_hosted_model
from backscroll.ingestion.indexing.passages import load_splitter
from backscroll.ingestion.message_roles import BotIdentity, load_bot_identity, save_bot_identity
from backscroll.ingestion.subjects.assignment import update_subjects
from backscroll.maintenance.chat_upgrade import upgrade_to_supergroup
from backscroll.maintenance.privacy.prune_plan import PrunePlan
from backscroll.maintenance.privacy.pruning import (
    collect_message_numbers,
    erase_deleted_messages,
    find_deleted_messages,
)
from backscroll.maintenance.retention import apply_retention_rules
from backscroll.storage.chats.chats import list_topics
from backscroll.storage.chats.groups import GroupRepository
from backscroll.storage.chats.imports import add_alias
from backscroll.storage.chats.messages import get_messages
from backscroll.storage.db.database import Database, Transaction

_SAMPLE_LENGTH = 70


async def import_exports(
    paths: Sequence[Path], chat_names: Sequence[str], *, into: str | None, prune: bool, wait: bool, consented: bool
) -> None:
    """Import the exports at `paths`, optionally `into` an existing chat, and apply each group's rules.

    `prune` erases messages that an export no longer has, `wait` embeds before returning, and `consented` skips
    the prompts.
    """
    settings = load_settings()
    exports = select_chats(list_all_chats(paths), chat_names)
    if has_large_export := any(map(is_large_export, exports)):
        # The splitter is slow to import, so load it while Postgres starts.
        asyncio.get_running_loop().run_in_executor(None, load_splitter)
    async with open_database(settings) as database:
        # After the database starts, so that an embedded Postgres does not inherit the low priority.
        if has_large_export:
            tune_process_for_import()
        target = await resolve_chat(database, into) if into else None
        if target:
            for exported_chat in exports:
                await _validate_target(database, exported_chat, target)
        exported_id_sets = [
            await collect_message_numbers(exported_chat.bind_to_chat(target)) if prune else None
            for exported_chat in exports
        ]
        if paid_model_name := await find_hosted_model(database, await resolve_embedding_model(settings, database)):
            confirm_embedding_cost(
                paid_model_name,
                sum([await estimate_export_tokens(exported_chat) for exported_chat in exports]),
                consented=consented,
            )
        async with open_services(settings, database, preload=False) as services:
            print_notice(services.notice)
            await _store_bot_id(settings, database)
            chats = []
            for exported_chat, exported_ids in zip(exports, exported_id_sets, strict=True):
                chats.append(chat := await _import_with_progress(database, exported_chat, target))
                await apply_retention_rules(database, GroupRepository(settings.open_to_all), chat.key)
                if exported_ids is not None:
                    await _prune_deleted_messages(database, chat, exported_ids, confirmed=consented)
            if wait:
                await embed_with_progress(services, [chat.key for chat in chats])
                for chat in chats:
                    await update_subjects(database, chat.key, None)


def confirm_embedding_cost(model: str, tokens: int, *, consented: bool, content_description: str = "messages") -> None:
    """Show the token estimate and ask for confirmation unless `consented`; raise BackscrollError if declined."""
    estimate = (
        f"This sends the {content_description} to {model} to be embedded: about {tokens:,} tokens, "
        "which may cost money."
    )
    if consented:
        print_notice(estimate)
    elif not prompt_confirmation(f"{estimate} Go on?"):
        raise BackscrollError("Nothing was stored or sent. Answer yes, or pass --yes, to go on.")


async def embed_with_progress(services: Services, chat_keys: Sequence[ChatKey]) -> None:
    """Embed the pending passages of `chat_keys`, showing a progress bar."""
    try:
        await load_local_model(services.embedder)
        with show_progress_bar("Embedding") as set_progress:
            await embed_all_pending(services.database, services.embedder, chat_keys, set_progress)
    except ProviderError as error:
        raise BackscrollError(
            f"{error} Everything is stored and searchable by its words; repeat the command to embed the rest."
        ) from None


async def _validate_target(database: Database, exported_chat: ExportedChat, target: Chat) -> None:
    """Raise BackscrollError unless `exported_chat` can be imported into `target`."""
    if exported_chat.is_html:
        if exported_chat.kind == ChatKind.PERSONAL != target.kind:
            raise BackscrollError(f"{exported_chat.title!r} is a personal chat, and cannot join {target.title!r}.")
        return
    async with database.transaction() as tx:
        stored_group = await GroupRepository(open_to_all=False).get_by_telegram_id(tx, exported_chat.telegram_id)
    if (stored_group and stored_group.chat.key == target.key) or exported_chat.is_export_of(target):
        return
    if (exported_chat.kind, target.kind) != (ChatKind.BASIC_GROUP, ChatKind.SUPERGROUP):
        raise BackscrollError(
            f"{exported_chat.title!r} is not {target.title!r}. Only HTML, "
            "or a basic group that became this supergroup, "
            "can join another chat."
        )
    if stored_group and stored_group.present:
        raise BackscrollError(
            f"The bot is still in {stored_group.chat.title!r}, so that group has not become {target.title!r}."
        )


async def _store_bot_id(settings: Settings, database: Database) -> None:
    """Store the bot's id from BOT_TOKEN if none is stored, so that an import recognizes its messages."""
    bot_id = settings.bot_token.get_secret_value().partition(":")[0] if settings.bot_token else ""
    async with database.transaction() as tx:
        if bot_id.isdecimal() and (await load_bot_identity(tx)).id is None:
            await save_bot_identity(tx, BotIdentity(int(bot_id)))


async def _import_with_progress(database: Database, exported_chat: ExportedChat, target: Chat | None) -> Chat:
    """Import `exported_chat`, into `target` if given, and print the report; return the chat."""
    if target and not exported_chat.is_html and not exported_chat.is_export_of(target):
        async with database.transaction() as tx:
            await upgrade_to_supergroup(tx, exported_chat.telegram_id, target.telegram_id)
            await add_alias(tx, target.key, exported_chat.telegram_id)
    with show_progress_bar(f"Importing {exported_chat.title}") as set_progress:

        async def on_progress(report: ImportReport) -> None:
            # The last records may have been read and not yet stored.
            set_progress(min(report.fraction_read, 0.99))

        report = await import_chat(database, exported_chat, target_chat=target, on_progress=on_progress)
    print_text(f"{report.chat.title}: {report}.")
    if exported_chat.is_html and not target:
        print_notice(
            "HTML has no chat id, so these messages get no t.me links, and the bot cannot tell which group they are "
            "of: only the operator can search them. For links, import them with --into and the group's title or id, "
            "or export the chat as JSON."
        )
    elif exported_chat.is_html and exported_chat.kind == ChatKind.BASIC_GROUP:
        print_notice("These messages are from a basic group, where messages have no t.me links.")
    return report.chat


async def _prune_deleted_messages(database: Database, chat: Chat, exported_ids: set[int], *, confirmed: bool) -> None:
    """Erase the stored messages in the export's range that `exported_ids` lacks, asking first unless `confirmed`."""
    async with database.transaction() as tx:
        plan = await find_deleted_messages(tx, chat.key, exported_ids)
        await _print_prune_plan(tx, chat, plan)
    count_text = _format_message_count(len(deleted := plan.ids))
    if not deleted:
        print_text(f"{chat.title}: nothing to prune.")
    elif confirmed or prompt_confirmation(
        f"Erase {count_text} of {chat.title!r} that the export no longer has? That is for good."
    ):
        await erase_deleted_messages(database, chat.key, deleted)
        print_text(f"{chat.title}: pruned {count_text}.")
    else:
        print_text(f"{chat.title}: kept {count_text} that the export no longer has.")


async def _print_prune_plan(tx: Transaction, chat: Chat, plan: PrunePlan) -> None:
    """Print each topic's count of deleted messages, with the first, the middle and the last of them."""
    titles = await list_topics(tx, OPERATOR, chat.key)
    is_forum = bool(titles) or any(plan.deleted)
    for topic, ids in plan.deleted.items():
        title = titles.get(topic) or (f"topic {topic}" if topic else "General")
        print_notice(f"Deleted from {title if is_forum else chat.title}: {_format_message_count(len(ids))}")
        samples = await get_messages(tx, chat.key, {ids[0], ids[len(ids) // 2], ids[-1]})
        for message in sorted(samples, key=attrgetter("id")):
            text = " ".join(message.text.split())
            ellipsis = "…" * (len(text) > _SAMPLE_LENGTH)
            print_notice(f"  {message.sent_at:%Y-%m-%d} {message.sender_name}: {text[:_SAMPLE_LENGTH]}{ellipsis}")
    if plan.unproven_count:
        print_notice(
            f"Keeping {_format_message_count(plan.unproven_count)} that may be in forum topics that this export "
            "does not cover. To prune every topic, export the whole chat."
        )


def _format_message_count(message_count: int) -> str:
    """Return "1 message" or "2 messages"."""
    return f"{message_count:,} message{'' if message_count == 1 else 's'}"
