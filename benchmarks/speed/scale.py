"""Benchmarks up to a million messages: import, vector index, retrieval, multi-tenancy and every interface.

usage, from the repository's root: python -m benchmarks.speed.scale DATA_DIRECTORY [--only PART...]
"""

import asyncio
import re
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np

from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.wiring import Services
from backscroll.core.models.records import OPERATOR, Chat
from backscroll.ingestion.indexing import ann_index
from backscroll.ingestion.subjects.assignment import update_subjects
from backscroll.providers.protocols import Vectors
from backscroll.storage.chats.chats import list_chats
from backscroll.storage.index.vectors import count_pending_passages
from benchmarks.speed import report, retrieval
from benchmarks.speed.exports import read_messages, read_questions, write_export
from benchmarks.speed.harness import (
    BenchmarkHome,
    create_argument_parser,
    enter_work_directory,
    exit_with_status,
    measure_disk_bytes,
    run_parts,
    vacuum_and_checkpoint,
)
from benchmarks.speed.interfaces.runner import time_interfaces
from benchmarks.speed.interfaces.timing import InterfaceWorkload
from benchmarks.speed.job import sample_evenly
from benchmarks.speed.processes import measure_command
from benchmarks.speed.results import BenchmarkMetrics, ResultStore, log_progress
from benchmarks.speed.synthetic_vectors import store_synthetic_vectors

_LARGE_TITLE, _SMALL_TITLE = "Million", "Small"
_SMALL_ID, _FIRST_OTHER_CHAT_ID = 1_000_000_010, 1_100_000_000
_SMALL_MESSAGE_COUNT = 5_000
_EXACT_SCAN_SAMPLE_SIZE = 40


@dataclass(frozen=True, slots=True)
class ScaleRun:
    """The inputs and the result store that the parts of the scale benchmark share."""

    data_directory: Path
    work_directory: Path
    message_count: int
    other_chat_count: int
    round_count: int
    questions: list[str]
    results: ResultStore

    def get_home(self, name: str) -> BenchmarkHome:
        """Return the benchmark home called `name`."""
        return BenchmarkHome(self.work_directory / f"scale-{name}")

    def get_export_path(self, name: str) -> Path:
        """Return the path of the "large", "tenth" or "small" export."""
        size = {"large": self.message_count, "tenth": self.message_count // 10, "small": _SMALL_MESSAGE_COUNT}[name]
        return self.work_directory / f"{name}-{size}.json"


def prepare_exports(run: ScaleRun) -> None:
    """Write the exports and import the small one, which downloads the models and Postgres. Untimed."""
    if not (large_export := run.get_export_path("large")).exists():
        measure_command(
            sys.executable,
            run.data_directory / "million.py",
            temporary_path := large_export.with_suffix(".partial"),
            run.message_count,
        )
        temporary_path.replace(large_export)
    for name, size in (("tenth", run.message_count // 10), ("small", _SMALL_MESSAGE_COUNT)):
        if not run.get_export_path(name).exists():
            write_export(run.get_export_path(name), _SMALL_TITLE, _SMALL_ID, islice(read_messages(large_export), size))
    run.get_home("small").clear().run_cli("import", run.get_export_path("small"))


def benchmark_import(run: ScaleRun) -> None:
    """Record the time, memory and disk usage of importing the "tenth" and "large" exports without embedding."""
    for name, message_count in (("tenth", run.message_count // 10), ("large", run.message_count)):
        log_progress(f"Importing {message_count:,} messages")
        home = run.get_home(name).clear()
        with home.run_postgres() as url:
            usage = home.run_cli("import", run.get_export_path(name), "--no-wait", quiet=False)
            bytes_per_message = round(measure_disk_bytes(url) / message_count)
        metrics = {
            "messages": message_count,
            "seconds": usage.seconds,
            "peak_mb": usage.peak_mb,
            "bytes_a_message": bytes_per_message,
        }
        run.results.record(f"import {name}", metrics)


def benchmark_vectors(run: ScaleRun) -> None:
    """Record the time to store the large chat's synthetic vectors, index them and cluster its subjects."""
    real_vectors = _load_real_vectors(run)

    async def time_steps(services: Services, chat: Chat) -> None:
        async with services.database.transaction() as tx:
            if not await count_pending_passages(tx, [chat.key]):
                raise RuntimeError("The large chat already has vectors; rerun the part `import` first.")
        run.results.delete_section("vectors")
        run.results.record("vectors", {"mixed_from": len(real_vectors)})
        for name, step in (
            ("storing_seconds", lambda: store_synthetic_vectors(services, [chat], real_vectors)),
            ("index_seconds", lambda: ann_index.update_vector_indexes(services.database)),
            ("subjects_seconds", lambda: update_subjects(services.database, chat.key, None)),
        ):
            started_at = time.perf_counter()
            await step()
            run.results.record("vectors", {name: round(time.perf_counter() - started_at, 1)})

    with run.get_home("large").run_postgres() as url:
        _run_with_chat(run.get_home("large"), _LARGE_TITLE, time_steps)
        vacuum_and_checkpoint(url)
        run.results.record("vectors", {"bytes_a_message": round(measure_disk_bytes(url) / run.message_count)})


def benchmark_retrieval(run: ScaleRun) -> None:
    """Record retrieval latency in the large chat, and recall against exact scans."""

    async def record_metrics(services: Services, chat: Chat) -> None:
        run.results.delete_section("retrieval")
        record, sample = run.results.record, sample_evenly(run.questions, _EXACT_SCAN_SAMPLE_SIZE)
        record("retrieval", {"retrieval": await retrieval.time_retrieval(services, chat, run.questions)})
        record("retrieval", {"gathering": await retrieval.time_candidate_collection(services, chat, sample)})
        record("retrieval", await retrieval.measure_recall(services, chat, sample) | {"exact_scans": len(sample)})

    _run_with_chat(run.get_home("large"), _LARGE_TITLE, record_metrics)


def benchmark_multi_tenancy(run: ScaleRun) -> None:
    """Record the small chat's retrieval latency and top-20 overlap: alone, with the large chat and with many chats."""
    questions, top_ids = sample_evenly(run.questions, 100), {}
    run.results.delete_section("neighbours")

    def run_scenario(home: BenchmarkHome, scenario: str) -> None:
        """Import the small chat into `home` and record its metrics under `scenario`."""

        async def measure_retrieval(services: Services, chat: Chat) -> BenchmarkMetrics:
            metrics = await retrieval.time_retrieval(services, chat, questions)
            top_ids[scenario] = await retrieval.retrieve_top_ids(services, chat, questions)
            overlap = fmean(
                len(expected & actual) / len(expected)
                for expected, actual in zip(top_ids["alone"], top_ids[scenario], strict=True)
            )
            return metrics | {"same_top_20": round(100 * overlap, 1)}

        with home.run_postgres() as url:
            home.run_cli("import", run.get_export_path("small"))
            vacuum_and_checkpoint(url)
            run.results.record("neighbours", {scenario: _run_with_chat(home, _SMALL_TITLE, measure_retrieval)})

    run_scenario(run.get_home("crowd").clear(), "alone")
    run_scenario(run.get_home("large"), "beside the large chat")
    _import_other_chats(run, shared_home := run.get_home("crowd").clear())
    run_scenario(shared_home, f"among {run.other_chat_count:,} others")


def benchmark_interfaces(run: ScaleRun) -> None:
    """Record the latency of every interface operation in the small and the large chat."""
    messages = [message for message in read_messages(run.get_export_path("small")) if message["type"] == "message"]
    word = _find_most_common(word for message in messages for word in re.findall(r"\w{8,}", message["text"].lower()))
    day = _find_most_common(message["date"][:10] for message in messages)
    name, sender = _find_most_common((message["from"], message["from_id"]) for message in messages if message["from"])
    person = name, int(sender.removeprefix("user"))
    questions = sample_evenly(
        [case["question"] for case in read_questions(run.data_directory, "loadtest-ru")], run.round_count + 1
    )
    for size, title in (("small", _SMALL_TITLE), ("large", _LARGE_TITLE)):
        log_progress(f"Timing the interfaces on the {size} chat")
        time_interfaces(
            run.get_home(size), InterfaceWorkload(title, questions, word, day, *person), run.results, f"doors {size}"
        )


def benchmark_reindex(run: ScaleRun) -> None:
    """Record the time per message of `backscroll reindex` at two chat sizes."""
    for name, message_count in (("small", _SMALL_MESSAGE_COUNT), ("tenth", run.message_count // 10)):
        home = run.get_home("reindexed").clear() if name == "small" else run.get_home(name)
        with home.run_postgres():
            if name == "small":
                home.run_cli("import", run.get_export_path(name), "--no-wait")
            seconds = home.run_cli("reindex", "--no-wait").seconds
        run.results.record(
            f"reindex {name}", {"messages": message_count, "ms_a_message": round(1000 * seconds / message_count, 3)}
        )


def benchmark_cold_start(run: ScaleRun) -> None:
    """Record the median time of CLI commands while Postgres is down, so that `ask` also starts and stops it."""
    question = run.questions[0]
    for label, name, arguments in (
        ("--help", "small", ["--help"]),
        ("ask, small chat", "small", ["ask", question]),
        ("ask, large chat", "large", ["ask", question, "--chat", _LARGE_TITLE]),
    ):
        run.results.record("cold", {label: median(run.get_home(name).run_cli(*arguments).seconds for _ in range(3))})


def _find_most_common(items: Iterable[Any]) -> Any:
    """Return the most frequent of `items`."""
    return Counter(items).most_common(1)[0][0]


def _import_other_chats(run: ScaleRun, home: BenchmarkHome) -> None:
    """Import `run.other_chat_count` chats of 50 messages into `home`, with synthetic vectors."""
    log_progress(f"Importing {run.other_chat_count:,} other chats")
    (export_directory := home.directory / "exports").mkdir(parents=True)
    messages, real_vectors = read_messages(run.get_export_path("large")), _load_real_vectors(run)
    paths = [
        write_export(
            export_directory / f"{index}.json", f"Chat {index}", _FIRST_OTHER_CHAT_ID + index, islice(messages, 50)
        )
        for index in range(run.other_chat_count)
    ]

    async def embed_all_chats(services: Services, _: Chat) -> None:
        async with services.database.transaction() as tx:
            chats = await list_chats(tx, OPERATOR)
        await store_synthetic_vectors(services, chats, real_vectors)

    with home.run_postgres():
        run.results.record("crowd", {"import_seconds": home.run_cli("import", *paths, "--no-wait").seconds})
        _run_with_chat(home, "Chat 0", embed_all_chats)


def _load_real_vectors(run: ScaleRun) -> Vectors:
    """Return the vectors of the full real chat if the baseline comparison has stored it, else of the small chat."""

    async def read_vectors(home: BenchmarkHome) -> Vectors:
        async with home.connect_services(answering=False) as services, services.database.transaction() as tx:
            return np.array(await tx.fetch_column("SELECT embedding FROM vectors ORDER BY chat, passage"), np.float32)

    homes = [
        home
        for home in (BenchmarkHome(run.work_directory / "peers-loadtest-ru"), run.get_home("small"))
        if home.directory.exists()
    ]
    return max((asyncio.run(read_vectors(home)) for home in homes), key=len)


def _run_with_chat(home: BenchmarkHome, title: str, operation: Callable[[Services, Chat], Awaitable[Any]]) -> Any:
    """Open the services of `home` and return the result of `operation(services, chat)` for the chat `title`."""

    async def run_operation() -> Any:
        async with home.connect_services(answering=False) as services:
            return await operation(services, await resolve_chat(services.database, title))

    return asyncio.run(run_operation())


PARTS = {
    "prepare": prepare_exports,
    "import": benchmark_import,
    "vectors": benchmark_vectors,
    "retrieval": benchmark_retrieval,
    "neighbours": benchmark_multi_tenancy,
    "cold": benchmark_cold_start,
    "doors": benchmark_interfaces,
    "reindex": benchmark_reindex,
}


def main() -> None:
    """Parse the arguments, run the selected parts and print the tables."""
    parser = create_argument_parser(__doc__.partition("\n")[0], PARTS)
    parser.add_argument("--messages", type=int, default=1_000_000, help="in the large chat")
    parser.add_argument("--others", type=int, default=1_000, help="chats of 50 messages around the small one")
    parser.add_argument("--questions", type=int, default=1_000, help="the maximum number of questions")
    parser.add_argument("--rounds", type=int, default=3, help="calls of each operation, after the first")
    arguments = parser.parse_args()
    enter_work_directory(arguments.work)
    questions = [case["question"] for case in read_questions(arguments.data, "loadtest-ru", "crypto-en")]
    results = ResultStore(arguments.work / "scale.json")
    sizes = arguments.messages, arguments.others, arguments.rounds
    failed_parts = run_parts(
        PARTS,
        arguments.only,
        ScaleRun(arguments.data, arguments.work, *sizes, sample_evenly(questions, arguments.questions), results),
    )
    print(report.format_scale_tables(results.read()))
    exit_with_status(failed_parts)


if __name__ == "__main__":
    main()
