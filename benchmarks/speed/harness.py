"""The harness of the benchmark commands: arguments, environment isolation and Postgres instances."""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import asyncpg

from backscroll.cli.wiring import Services, open_services
from backscroll.core.settings import Settings
from backscroll.storage.embedded.lifecycle import run_embedded_postgres
from benchmarks.speed.processes import ResourceUsage, measure_command
from benchmarks.speed.results import log_progress
from tests.bot.process import BACKSCROLL_EXECUTABLE

REPOSITORY_ROOT = Path(__file__).parents[2]
DEFAULT_WORK_DIRECTORY = Path(tempfile.gettempdir(), "backscroll-benchmarks")


def resolve_path(path: str) -> Path:
    """Return `path` as an absolute Path."""
    return Path(path).resolve()


def create_argument_parser(description: str, parts: Mapping[str, object]) -> argparse.ArgumentParser:
    """Return a parser with the common arguments: the data directory, --only (from `parts`) and --work."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=resolve_path, help="the directory with chats/, questions/ and million.py")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts), help="the parts to run")
    parser.add_argument(
        "--work", type=resolve_path, default=DEFAULT_WORK_DIRECTORY, help="for databases, exports and the results"
    )
    return parser


def enter_work_directory(work_directory: Path) -> None:
    """Change to `work_directory` and unset all settings, so that no API key is loaded and no service is called."""
    work_directory.mkdir(parents=True, exist_ok=True)
    os.chdir(work_directory)
    for name in [name for name in os.environ if name.lower() in Settings.model_fields]:
        del os.environ[name]
    os.environ["PYTHONPATH"] = str(REPOSITORY_ROOT)


def run_parts(parts: Mapping[str, Callable[[Any], None]], selected_names: list[str], run: object) -> list[str]:
    """Call each selected part with `run`, continuing after an exception; return the names of those that failed."""
    failed_parts = []
    for name in filter(selected_names.__contains__, parts):
        log_progress(f"== {name}")
        started_at = time.perf_counter()
        try:
            parts[name](run)
        except Exception:
            traceback.print_exc()
            failed_parts.append(name)
        log_progress(
            f"== {name} {'FAILED after' if name in failed_parts else 'took'} {time.perf_counter() - started_at:.0f} s"
        )
    return failed_parts


def exit_with_status(failed_parts: list[str]) -> None:
    """Exit with status 0, or with an error message that lists `failed_parts`."""
    sys.exit(f"These parts failed. Repeat them with: --only {' '.join(failed_parts)}" if failed_parts else 0)


def run_sql(url: str, statement: str, *parameters: object) -> list[Any]:
    """Run `statement` on a new connection to `url` and return the rows."""

    async def fetch_rows() -> list[Any]:
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetch(statement, *parameters)
        finally:
            await connection.close()

    return asyncio.run(fetch_rows())


def measure_disk_bytes(url: str) -> int:
    """Return the size of the tables and indexes, excluding the system catalogs and the WAL."""
    query = "SELECT coalesce(sum(pg_total_relation_size(relid)), 0) FROM pg_stat_user_tables"
    return int(run_sql(url, query)[0][0])


def vacuum_and_checkpoint(url: str) -> None:
    """Run VACUUM ANALYZE and CHECKPOINT now, so that Postgres does not run them during a measurement."""
    run_sql(url, "VACUUM ANALYZE")
    run_sql(url, "CHECKPOINT")


@dataclass(frozen=True, slots=True)
class BenchmarkHome:
    """A BACKSCROLL_HOME directory with its own embedded Postgres."""

    directory: Path

    def clear(self) -> BenchmarkHome:
        """Delete the directory and return self."""
        shutil.rmtree(self.directory, ignore_errors=True)
        return self

    @property
    def environment(self) -> dict[str, str]:
        """The process environment with BACKSCROLL_HOME set to the directory."""
        return os.environ | {"BACKSCROLL_HOME": str(self.directory)}

    def run_cli(self, *arguments: object, quiet: bool = True) -> ResourceUsage:
        """Run `backscroll` with `arguments` and return its resource usage, without Postgres inside `run_postgres`."""
        return measure_command(BACKSCROLL_EXECUTABLE, *arguments, environment=self.environment, quiet=quiet)

    @contextmanager
    def run_postgres(self, database: str = "backscroll") -> Iterator[str]:
        """Keep Postgres running and yield the URL of `database`."""
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            stack = AsyncExitStack()
            try:
                yield runner.run(stack.enter_async_context(run_embedded_postgres(self.directory, database)))
            finally:
                runner.run(stack.aclose())

    @asynccontextmanager
    async def connect_services(self, *, answering: bool = True) -> AsyncIterator[Services]:
        """Yield the product's services for this home, in the current process."""
        async with open_services(Settings(backscroll_home=self.directory), preload=answering) as services:
            yield services
