"""`backscroll migrate` and `backscroll reindex`."""

from contextlib import AsyncExitStack

from backscroll.cli.commands.import_exports import confirm_embedding_cost
from backscroll.cli.output import print_notice, print_text, show_progress_bar
from backscroll.cli.wiring import create_embedder, open_database, resolve_embedding_model
from backscroll.core.errors import BackscrollError, ProviderError
from backscroll.core.models.records import OPERATOR, Chat
from backscroll.core.settings import Settings, load_settings
from backscroll.ingestion.indexing.embedding import embed_all_pending, estimate_token_count
from backscroll.ingestion.indexing.reindexing import migrate_embedding_model, rebuild_chat
from backscroll.ingestion.subjects.assignment import update_subjects
from backscroll.providers.protocols import Embedder, is_hosted
from backscroll.storage.chats.chats import list_chats
from backscroll.storage.db.database import Database
from backscroll.storage.index import model_migration
from backscroll.storage.index.subjects import delete_subjects


async def run_migrate() -> None:
    """Create or upgrade the database schema."""
    async with open_database(load_settings(), migrate=True):
        print_text("The database is up to date.")


async def run_reindex(*, wait: bool, consented: bool) -> None:
    """Rebuild every chat's passages and start any change of embedding model; embed them if `wait` is set."""
    settings = load_settings()
    async with open_database(settings) as database, AsyncExitStack() as stack:
        embedder = create_embedder(settings, model := await _select_embedding_model(settings, database), stack)
        # Fail before changing anything if the model does not work.
        await embedder.embed_queries(["test"])
        async with database.transaction() as tx:
            chats = await list_chats(tx, OPERATOR)
            _, unembedded_size = await model_migration.measure_unembedded(tx, model)
        if is_hosted(model):
            confirm_embedding_cost(
                model,
                estimate_token_count(unembedded_size),
                consented=consented,
                content_description="messages and documents that lack a vector",
            )
        for chat in chats:
            with show_progress_bar(f"Rebuilding {chat.title}") as set_progress:
                await rebuild_chat(database, chat.key, set_progress)
        async with database.transaction() as tx:
            if not (is_model_change := await model_migration.set_target_model(tx, model)):
                await model_migration.queue_unembedded(tx, model)
        async with database.transaction() as tx:
            await model_migration.delete_retired_models(tx)
            for chat in () if is_model_change else chats:
                await delete_subjects(tx, chat.key)
        if wait:
            await _embed_and_update_subjects(database, embedder, chats, is_model_change=is_model_change)
    done_message = f"The index is rebuilt, with {model}."
    print_text(done_message if wait else f"The passages are rebuilt. `backscroll run` embeds them with {model}.")


async def _select_embedding_model(settings: Settings, database: Database) -> str:
    """Return EMBEDDING_MODEL, else the target of a model change in progress, else the current model."""
    async with database.transaction() as tx:
        target_model_name = await model_migration.get_target_model(tx)
    return settings.embedding_model or target_model_name or await resolve_embedding_model(settings, database)


async def _embed_and_update_subjects(
    database: Database, embedder: Embedder, chats: list[Chat], *, is_model_change: bool
) -> None:
    """Complete any model change, embed the pending passages of `chats`, and update their subjects."""
    try:
        with show_progress_bar("Embedding") as set_progress:
            if is_model_change:
                print_notice("Answers use the old vectors until all the new ones are there. Ctrl-C loses nothing.")
                await migrate_embedding_model(database, embedder, set_progress)
            await embed_all_pending(
                database, embedder, [chat.key for chat in chats], (lambda _: None) if is_model_change else set_progress
            )
    except ProviderError as error:
        raise BackscrollError(f"{error} Nothing is lost: repeat the command to go on from here.") from None
    for chat in chats:
        await update_subjects(database, chat.key, None)
