"""`backscroll doctor`. It creates, migrates and downloads nothing."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path

from backscroll.cli import wiring
from backscroll.cli.database import SCHEMA_OUTDATED_MESSAGE, connect_database
from backscroll.cli.output import print_text
from backscroll.core.directories import get_cache_directory, get_home_directory
from backscroll.core.errors import BackscrollError
from backscroll.core.models.records import OPERATOR
from backscroll.core.settings import Settings, load_settings
from backscroll.providers.local.download import get_model_directory
from backscroll.providers.protocols import is_hosted
from backscroll.storage.chats.chats import list_chats
from backscroll.storage.chats.groups import GroupRepository
from backscroll.storage.db import diagnostics, schema
from backscroll.storage.db.database import Database
from backscroll.storage.embedded.binaries import is_installed
from backscroll.storage.embedded.lifecycle import NoDatabaseError
lazy from backscroll.bot.app import connect_telegram

_CHECK_TIMEOUT_SECONDS = 60
_MIN_FREE_BYTES = 10**9
"""The first downloads need about this much, and so may Postgres's write-ahead log during an import."""
_TEST_TEXT = "Say OK."


class CheckWarning(Exception):
    """A check result that is reported as a note, not as a failure."""


class Doctor:
    """Runs the diagnostic checks. Each returns its finding, or raises CheckWarning or BackscrollError with the fix."""

    def __init__(self, settings: Settings, stack: AsyncExitStack) -> None:
        self._settings, self._stack = settings, stack
        self._database: Database | None = None
        self._is_schema_current = False
        self._is_privacy_mode_off: bool | None = None
        self.failed_checks: list[str] = []

    async def run_checks(self) -> None:
        """Run all checks in order, printing one line for each."""
        await self._run_check("Token", self._check_token())
        await self._run_check("Database", self._check_database())
        await self._run_check("Schema", self._check_schema())
        await self._run_check("Privacy mode", self._check_privacy_mode())
        await self._run_check("Embedding", self._check_embedder())
        await self._run_check("Reranking", self._check_reranker())
        await self._run_check("Language model", self._check_language_models())
        await self._run_check("Disk", self._check_disk())

    async def _run_check(self, name: str, check: Awaitable[str]) -> None:
        """Await `check` with a timeout, print its result, and record a failure in `failed_checks`."""
        try:
            status, text = "ok", await asyncio.wait_for(check, _CHECK_TIMEOUT_SECONDS)
        except CheckWarning as warning:
            status, text = "note", str(warning)
        except TimeoutError:
            status, text = "FAIL", f"No answer in {_CHECK_TIMEOUT_SECONDS} seconds: check the server and the way to it."
        except (BackscrollError, OSError) as error:
            status, text = "FAIL", str(error)
        if status == "FAIL":
            self.failed_checks.append(name.lower())
        print_text(f"{status:<6}{name:<16}{text}")

    async def _check_token(self) -> str:
        """Check that Telegram accepts BOT_TOKEN, and that PUBLIC_URL, if set, uses HTTPS."""
        if not self._settings.bot_token:
            raise BackscrollError("BOT_TOKEN is not set. Send /newbot to @BotFather, and put its token in .env.")
        if self._settings.public_url and not self._settings.public_url.startswith("https://"):
            raise BackscrollError("Telegram sends updates over HTTPS only: change PUBLIC_URL, or unset it.")
        token = self._settings.bot_token.get_secret_value()
        try:
            async with connect_telegram(token, self._settings.telegram_api_url) as (_, bot_user):
                self._is_privacy_mode_off = bot_user.can_read_all_group_messages
                return f"Telegram knows the bot as @{bot_user.username}."
        except BackscrollError as error:
            raise _append_fix(error, "BOT_TOKEN", "Check the network, HTTPS_PROXY and TELEGRAM_API_URL.") from None

    async def _check_database(self) -> str:
        """Check that the database is reachable and writable, and has pgvector."""
        is_embedded = not self._settings.database_url
        if is_embedded and not is_installed(get_cache_directory()):
            raise CheckWarning(
                "The embedded Postgres is not downloaded yet. The first command that needs it does that."
            )
        try:
            database = await self._stack.enter_async_context(connect_database(self._settings, create=False))
            async with database.transaction() as tx:
                postgres_version = await diagnostics.get_server_version(tx)
                pgvector_version = await schema.check_pgvector(tx)
                if await diagnostics.is_read_only(tx):
                    raise BackscrollError("It is read-only: point DATABASE_URL at the primary server.")
        except NoDatabaseError:
            raise CheckWarning(
                f"There is none in {get_home_directory(self._settings)} yet. The first command makes it."
            ) from None
        except BackscrollError as error:
            if is_embedded:
                raise
            raise _append_fix(error, "DATABASE_URL", "Check DATABASE_URL, and that the server is running.") from None
        self._database = database
        location = f"in {get_home_directory(self._settings)}" if is_embedded else "at DATABASE_URL"
        return f"Postgres {postgres_version} with pgvector {pgvector_version}, {location}."

    async def _check_schema(self) -> str:
        """Check that all migrations are applied."""
        if not self._database:
            raise CheckWarning("Not checked without a database.")
        self._is_schema_current = await schema.is_schema_current(self._database)
        if self._is_schema_current:
            return f"Up to date ({schema.list_schema_versions()[-1]})."
        if self._settings.database_url:
            raise BackscrollError(SCHEMA_OUTDATED_MESSAGE)
        raise CheckWarning("Out of date. The next command backs the database up and upgrades it.")

    async def _check_privacy_mode(self) -> str:
        """Check that privacy mode does not block the messages of any served group."""
        if self._is_privacy_mode_off is None:
            raise CheckWarning("Not checked without a token that works.")
        fix = "send /setprivacy to @BotFather, choose Disable, and then remove the bot from the group and add it again"
        if blocked_titles := await self._list_privacy_blocked_groups():
            raise BackscrollError(
                f"The bot sees no messages in {', '.join(blocked_titles)}. Make it an admin there, or {fix}."
            )
        if not self._is_privacy_mode_off:
            raise CheckWarning(f"On, so the bot reads only groups where it is an admin. For any other, {fix}.")
        return "Off, so the bot sees the messages of groups that it joins."

    async def _list_privacy_blocked_groups(self) -> list[str]:
        """Return the quoted titles of the served groups that are blocked by privacy mode."""
        if not (self._database and self._is_schema_current):
            return []
        async with self._database.transaction() as tx:
            repository = GroupRepository(self._settings.open_to_all)
            groups = [await repository.get_by_key(tx, chat.key) for chat in await list_chats(tx, OPERATOR)]
        return [
            repr(group.chat.title) for group in groups if group and group.is_served and group.is_blocked_by_privacy_mode
        ]

    async def _check_embedder(self) -> str:
        """Check that the embedding model embeds a test text."""
        if self._database and self._is_schema_current:
            name = await wiring.resolve_embedding_model(self._settings, self._database)
        else:
            name = wiring.get_default_embedding_model(self._settings)
        embedder = wiring.create_embedder(self._settings, name, self._stack)
        return await _probe_model(name, lambda: embedder.embed_queries([_TEST_TEXT]))

    async def _check_reranker(self) -> str:
        """Check that the reranker scores a test text."""
        reranker = wiring.create_reranker(self._settings, self._stack)
        return await _probe_model(reranker.name, lambda: reranker.score(_TEST_TEXT, [_TEST_TEXT]))

    async def _check_language_models(self) -> str:
        """Check that each configured language model completes a test prompt."""
        if not self._settings.has_language_model:
            raise CheckWarning("None, so answers are quotes. For written ones, set OPENAI_API_KEY or OPENAI_BASE_URL.")
        models = dict.fromkeys(wiring.create_language_models(self._settings, self._stack))
        for model in models:
            await _probe_server(model.complete(_TEST_TEXT, _TEST_TEXT, max_tokens=16))
        return " ".join(f"{model.name} works." for model in models)

    async def _check_disk(self) -> str:
        """Check that the cache and embedded database directories are writable and have enough free space."""
        directories = {"downloads": get_cache_directory()}
        if not self._settings.database_url:
            directories["the database"] = get_home_directory(self._settings)
        descriptions = [
            f"{_check_free_space(directory) / 1e9:,.1f} GB free for {purpose}"
            for purpose, directory in directories.items()
        ]
        return f"{', '.join(descriptions)}."


async def _probe_model(name: str, call: Callable[[], Awaitable[object]]) -> str:
    """Run `call` on model `name` and return the success text; raise CheckWarning if it is not downloaded."""
    if is_hosted(name):
        await _probe_server(call())
    elif get_model_directory(name.removeprefix("local:")).exists():
        await call()
    else:
        raise CheckWarning(f"{name} is not downloaded yet. The first command that needs it does that.")
    return f"{name} works."


async def _probe_server(request: Awaitable[object]) -> None:
    """Await `request`, adding a network hint to any BackscrollError."""
    try:
        await request
    except BackscrollError as error:
        raise _append_fix(error, "check", "Check the network and the server's URL, or try again later.") from None


def _check_free_space(directory: Path) -> int:
    """Return the free bytes for `directory`; raise BackscrollError if it is unwritable or below _MIN_FREE_BYTES."""
    existing_ancestor = next(path for path in (directory, *directory.parents) if os.access(path, os.F_OK))
    if not (existing_ancestor.is_dir() and os.access(existing_ancestor, os.W_OK | os.X_OK)):
        raise BackscrollError(f"Cannot write to {existing_ancestor}: make it a directory that this user owns.")
    if (free_bytes := shutil.disk_usage(existing_ancestor).free) < _MIN_FREE_BYTES:
        raise BackscrollError(f"Only {free_bytes / 1e6:,.0f} MB are free for {directory}: make room for at least 1 GB.")
    return free_bytes


def _append_fix(error: BackscrollError, fix_marker: str, fix: str) -> BackscrollError:
    """Return `error` with `fix` appended, unless its text already contains `fix_marker`."""
    return error if fix_marker in str(error) else BackscrollError(f"{str(error).rstrip('.')}. {fix}")


async def run_doctor() -> None:
    """Run all checks; raise BackscrollError naming those that failed."""
    async with AsyncExitStack() as stack:
        await (doctor := Doctor(load_settings(), stack)).run_checks()
    if doctor.failed_checks:
        raise BackscrollError(f"Failed: {', '.join(doctor.failed_checks)}.")
