"""Builds the database, the providers and the answerer from the settings."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from urllib.parse import urlsplit

from backscroll.answering.pipeline import Answerer
from backscroll.cli.database import SCHEMA_OUTDATED_MESSAGE, connect_database
from backscroll.core.directories import get_home_directory
from backscroll.core.errors import BackscrollError, ProviderError
from backscroll.core.settings import Settings
from backscroll.ingestion.indexing.embedding import find_hosted_model
from backscroll.maintenance.backup.pre_migration import migrate_after_backup, run_backup_expiry_loop
from backscroll.maintenance.privacy.index_masking import mask_stored_chats
from backscroll.providers.embedders.local import DEFAULT_MODEL, LocalEmbedder
from backscroll.providers.protocols import Embedder, Reranker, is_hosted
from backscroll.providers.rerankers.local import LocalReranker
from backscroll.providers.stages import AnsweringModels
from backscroll.storage.db import schema
from backscroll.storage.db.database import Database
from backscroll.storage.index import vectors
from backscroll.storage.index.model_migration import get_target_model
from backscroll.usecases.context import UseCaseContext
lazy from backscroll.providers.embedders.openai import OpenAIEmbedder
lazy from backscroll.providers.llm.client import LanguageModel
lazy from backscroll.providers.rerankers.cohere import CohereReranker

log = logging.getLogger(__name__)

DEMO_DATABASE = "demo"
DEFAULT_OPENAI_EMBEDDER = "openai:text-embedding-3-small"


@dataclass(frozen=True, slots=True)
class Services:
    """The database, models and answerer that a command uses."""

    database: Database
    embedder: Embedder
    models: AnsweringModels
    answerer: Answerer
    notice: str
    """One line that says which models are in use, and which data leaves the machine."""
    load_embedder: Callable[[str], Awaitable[Embedder]]
    """Loads an embedder by name, for a process that keeps running through a model change."""


@asynccontextmanager
async def open_database(
    settings: Settings, name: str = "backscroll", *, migrate: bool = False
) -> AsyncIterator[Database]:
    """Yield the database with a current schema.

    The embedded one is migrated automatically. An external one is migrated only if `migrate` is set; otherwise an
    outdated schema raises BackscrollError.
    """
    async with AsyncExitStack() as stack:
        stack.callback(asyncio.create_task(run_backup_expiry_loop(get_home_directory(settings))).cancel)
        database = await stack.enter_async_context(connect_database(settings, name))
        if not settings.database_url and name != DEMO_DATABASE:
            await migrate_after_backup(database, get_home_directory(settings))
        elif migrate or not settings.database_url:
            await schema.migrate_database(database)
        elif not await schema.is_schema_current(database):
            raise BackscrollError(SCHEMA_OUTDATED_MESSAGE)
        await mask_stored_chats(database)
        yield database


@asynccontextmanager
async def open_services(
    settings: Settings, database: Database | None = None, *, preload: bool = True
) -> AsyncIterator[Services]:
    """Yield the Services, opening the database unless one is given. With `preload`, load the local models first."""
    async with AsyncExitStack() as stack:
        database = database or await stack.enter_async_context(open_database(settings))
        name = await resolve_embedding_model(settings, database)
        embedder = create_embedder(settings, name, stack)
        if settings.embedding_model and not await _has_embedding_model(database):
            # A misspelt name must fail before the database is bound to it.
            await embedder.embed_queries(["test"])
        async with database.transaction() as tx:
            if await vectors.ensure_active_model(tx, name) != name:
                raise BackscrollError("Another command has just chosen the embedding model: run this one again.")
        models = AnsweringModels(embedder, create_reranker(settings, stack), *create_language_models(settings, stack))
        if preload:
            await asyncio.gather(_load_or_warn(models.embedder), _load_or_warn(models.reranker))
        notice = _format_model_notice(settings, models, await find_hosted_model(database))
        load_embedder = _create_embedder_loader(settings, stack)
        yield Services(database, embedder, models, Answerer(database, models), notice, load_embedder)


def create_use_case_context(settings: Settings, services: Services) -> UseCaseContext:
    """Return the use cases' context for a process without Telegram. It follows a model change by `reindex`."""

    async def get_answerer() -> Answerer:
        async with services.database.transaction() as tx:
            name = await vectors.get_active_model(tx)
        if not name or name == services.embedder.name:
            return services.answerer
        return Answerer(services.database, replace(services.models, embedder=await services.load_embedder(name)))

    return UseCaseContext(settings, services.database, get_answerer)


async def resolve_embedding_model(settings: Settings, database: Database) -> str:
    """Return the database's embedding model, or the default; raise BackscrollError if EMBEDDING_MODEL conflicts."""
    async with database.transaction() as tx:
        current_model_name, target_model_name = await vectors.get_active_model(tx), await get_target_model(tx)
    if current_model_name and settings.embedding_model not in (None, current_model_name, target_model_name):
        raise BackscrollError(
            f"The database was embedded with {current_model_name}: unset EMBEDDING_MODEL, "
            "or run `backscroll reindex` to change it."
        )
    return current_model_name or get_default_embedding_model(settings)


def get_default_embedding_model(settings: Settings) -> str:
    """Return EMBEDDING_MODEL, else OpenAI's model if its own API is configured, else the local default."""
    uses_openai_api = settings.openai_api_key and not settings.openai_base_url
    return settings.embedding_model or (DEFAULT_OPENAI_EMBEDDER if uses_openai_api else f"local:{DEFAULT_MODEL}")


async def _has_embedding_model(database: Database) -> bool:
    """Return whether the database is already bound to an embedding model."""
    async with database.transaction() as tx:
        return await vectors.get_active_model(tx) is not None


def create_embedder(settings: Settings, name: str, stack: AsyncExitStack) -> Embedder:
    """Return the embedder for `name`, which is local:NAME or openai:NAME; `stack` closes it."""
    provider, _, model = name.partition(":")
    if provider == "local" and model:
        return LocalEmbedder(model)
    if provider != "openai" or not model:
        raise BackscrollError(f"EMBEDDING_MODEL must be openai:NAME or local:NAME, not {name!r}.")
    embedder = OpenAIEmbedder(settings, model)
    stack.push_async_callback(embedder.close)
    return embedder


def _create_embedder_loader(settings: Settings, stack: AsyncExitStack) -> Callable[[str], Awaitable[Embedder]]:
    """Return a function that loads an embedder by name, caching the latest one."""
    create_cached = lru_cache(maxsize=1)(lambda name: create_embedder(settings, name, stack))

    async def load(name: str) -> Embedder:
        await load_local_model(embedder := create_cached(name))
        return embedder

    return load


def create_reranker(settings: Settings, stack: AsyncExitStack) -> Reranker:
    """Return the Cohere reranker if its API key is set, else the local one; `stack` closes it."""
    if not settings.cohere_api_key:
        return LocalReranker()
    reranker = CohereReranker(settings)
    stack.push_async_callback(reranker.close)
    return reranker


def create_language_models(settings: Settings, stack: AsyncExitStack) -> tuple[LanguageModel, ...]:
    """Return (writer, planner), or () if no language model is configured; `stack` closes them."""
    if not settings.has_language_model:
        return ()
    writer = LanguageModel(settings, settings.llm_model)
    planner = LanguageModel(settings, settings.fast_model) if settings.fast_model else writer
    for model in {writer, planner}:
        stack.push_async_callback(model.close)
    return writer, planner


async def load_local_model(model: Embedder | Reranker) -> None:
    """Load `model` now if it is local, so that no request's timeout has to cover its download."""
    if isinstance(model, LocalEmbedder | LocalReranker):
        await model.encoder.get_encoder()


async def _load_or_warn(model: Embedder | Reranker) -> None:
    """Load `model` if it is local, logging a ProviderError as a warning."""
    try:
        await load_local_model(model)
    except ProviderError as error:
        log.warning("%s", error)


def _format_model_notice(settings: Settings, models: AnsweringModels, paid_embedder: str | None) -> str:
    """Return one line that names the models in use, and the data that is sent to each provider."""
    openai_host = urlsplit(settings.openai_base_url or "").hostname or "OpenAI"
    cohere_host = urlsplit(settings.co_api_url or "").hostname or "Cohere"
    disclosures = []
    if paid_embedder:
        disclosures.append(f"every indexed message goes to {openai_host}")
    if models.writer:
        disclosures.append(f"questions and their best passages go to {openai_host}")
    if is_hosted(models.reranker.name):
        disclosures.append(f"questions and candidate passages go to {cohere_host}")
    embedder, reranker = (re.sub(":.*/", ":", model.name) for model in (models.embedder, models.reranker))
    writer = " and ".join(dict.fromkeys(model.name for model in (models.writer, models.planner) if model))
    return (
        f"Embedding: {embedder}; reranking: {reranker}; language model: {writer or 'none, so answers are quotes'}; "
        f"{'; '.join(disclosures) or 'no text leaves this machine for a model'}."
    )
