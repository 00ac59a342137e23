"""The running bot with local models: how soon live messages are searchable, questions during imports, and memory.

usage: python -m benchmarks.live DATA [--only PART...] [--small]

Takes 15 minutes. Real processes poll the fake Bot API server, which shares the machine with them and with Postgres.
"""

import gzip
import itertools
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.live_traffic import TrafficGenerator, read_text_messages, time_question
from benchmarks.speed.exports import JsonRecord, read_messages, read_questions, write_export
from benchmarks.speed.harness import (
    BenchmarkHome,
    create_argument_parser,
    enter_work_directory,
    exit_with_status,
    run_parts,
)
from benchmarks.speed.results import BenchmarkMetrics, ResultStore, compute_percentiles
from tests.bot.process import BACKSCROLL_EXECUTABLE, BotProcess, wait_until
from tests.fakes.telegram import FakeTelegram

CHAT = "loadtest-ru"
TARGET_SECONDS = 2
_MB = 10**6
_DISCARD_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
_QUERIED_CHAT_ID, _UPLOADED_CHAT_ID, _IMPORTED_CHAT_ID = 1, 2, 3


@dataclass(frozen=True, slots=True)
class LiveWorkload:
    """The sizes, message rates per second and durations of the benchmarks."""

    chat_count: int = 100
    history_length: int = 100
    """Messages in each chat before the measurement, so that every new one has a full reindex window."""
    intake_rate: int = 500
    intake_seconds: int = 30
    queried_message_count: int = 2_000
    imported_message_count: int | None = None
    question_count: int = 12
    soak_rate: int = 100
    soak_seconds: int = 480


SMALL_WORKLOAD = LiveWorkload(
    10,
    20,
    intake_rate=30,
    intake_seconds=3,
    queried_message_count=100,
    imported_message_count=8_000,
    question_count=2,
    soak_rate=10,
    soak_seconds=6,
)


@dataclass(frozen=True, slots=True)
class LiveRun:
    """The inputs and the result store that the parts of the live benchmark share."""

    data_directory: Path
    work_directory: Path
    workload: LiveWorkload
    results: ResultStore
    messages: Sequence[JsonRecord]
    questions: Sequence[str]


@contextmanager
def start_bots(run: LiveRun, process_count: int) -> Iterator[list[BotProcess]]:
    """Yield `process_count` started bots on a new database. Postgres is not their child, so its memory is excluded."""
    home = BenchmarkHome(run.work_directory / "live").clear()
    with home.run_postgres() as url, FakeTelegram() as telegram, ExitStack() as stack:
        home.run_cli("migrate")
        bots = [
            stack.enter_context(BotProcess(telegram, url, OPEN_TO_ALL=1).run_in_background())
            for _ in range(process_count)
        ]
        for bot in bots:
            bot.wait_until_started()
        yield bots


def benchmark_intake(process_count: int, run: LiveRun) -> None:
    """Record the delay until live messages are searchable, and the CPU time and memory used.

    The history is not embedded yet, so background embedding competes from the start.
    """
    workload = run.workload
    with start_bots(run, process_count) as bots:
        traffic = TrafficGenerator(bots[0], run.messages, workload.chat_count)
        for _ in range(workload.chat_count * workload.history_length):
            traffic.post_next_message(age_seconds=600)
        bots[0].wait_until_idle()
        initial_cpu_seconds = _get_cpu_seconds(bots)
        delays = traffic.measure_indexing_delays(workload.intake_rate, workload.intake_seconds)
        used_cpu_seconds = {
            name: seconds - initial_cpu_seconds[name] for name, seconds in _get_cpu_seconds(bots).items()
        }
        if (stored_count := bots[0].run_sql("SELECT count(*) FROM messages")[0][0]) != traffic.message_count:
            raise RuntimeError(f"{traffic.message_count} messages were sent, and {stored_count} stored.")
        metrics = {
            "chats": workload.chat_count,
            "messages_a_second": round(len(delays) / workload.intake_seconds),
            **compute_percentiles(delays),
        }
        metrics["max_ms"] = round(1000 * max(delays))
        metrics["share_within_2_s"] = round(float(np.mean(np.array(delays) <= TARGET_SECONDS)), 4)
        metrics["cpu_ms_a_message"] = {
            name: round(1000 * seconds / len(delays), 2) for name, seconds in used_cpu_seconds.items()
        }
        metrics["memory_mb"] = [_get_memory_mb(bot) for bot in bots]
        run.results.record(f"intake, processes: {process_count}", metrics)


def benchmark_questions(run: LiveRun) -> None:
    """Record question latency in one small chat: when idle, during an upload and during a CLI import."""
    records = list(read_messages(run.data_directory / "chats" / f"{CHAT}.json.gz"))
    queried_export = write_export(
        run.work_directory / "asked.json", "Asked", _QUERIED_CHAT_ID, records[-run.workload.queried_message_count :]
    )
    upload = write_export(
        run.work_directory / "uploaded.json",
        "Uploaded",
        _UPLOADED_CHAT_ID,
        records[: run.workload.imported_message_count],
    )
    export = write_export(
        run.work_directory / "imported.json",
        "Imported",
        _IMPORTED_CHAT_ID,
        records[: run.workload.imported_message_count],
    )
    compressed_upload = gzip.compress(upload.read_bytes(), 3)
    selected_questions = run.questions[: run.workload.question_count]
    with start_bots(run, 1) as (bot,):
        admin = bot.telegram.create_user("Admin")
        group = bot.join_group("Asked", admin, id=-(10**12) - _QUERIED_CHAT_ID)
        bot.join_group("Uploaded", admin, id=-(10**12) - _UPLOADED_CHAT_ID)
        bot.run_cli("import", queried_export).check_returncode()

        def time_questions_while(should_continue: Callable[[], object], max_rounds: int = 5) -> BenchmarkMetrics:
            """Time questions while `should_continue()` is true; return the percentiles and their ratios to idle.

            Each question is paired with its own idle latency, because a phase may end in the middle of a round.
            """
            timings = []
            for question in itertools.takewhile(lambda _: should_continue(), max_rounds * selected_questions):
                timings.append((time_question(bot, group, question), idle_latencies[question]))
                # Sleep for the same duration, so that the import makes progress.
                time.sleep(timings[-1][0])
            seconds, idle_seconds = zip(*timings, strict=True)
            metrics, idle_metrics = compute_percentiles(seconds), compute_percentiles(idle_seconds)
            return metrics | {
                f"{percentile}_against_idle": round(metrics[f"{percentile}_ms"] / idle_metrics[f"{percentile}_ms"], 2)
                for percentile in ("p50", "p95")
            }

        for question in selected_questions[:3]:
            time_question(bot, group, question)
        idle_latencies = {question: time_question(bot, group, question) for question in selected_questions}
        run.results.record("questions", {"idle": compute_percentiles(list(idle_latencies.values()))})

        admin.send_file("result.json.gz", compressed_upload)
        is_uploading = partial(bot.run_sql, "SELECT FROM inbox WHERE task = 'upload'")
        run.results.record("questions", {"during_an_upload": time_questions_while(is_uploading)})
        wait_until(lambda: not is_uploading(), "the upload to end")
        with subprocess.Popen(
            [BACKSCROLL_EXECUTABLE, "import", export], env=os.environ | bot.settings, **_DISCARD_OUTPUT
        ) as import_process:
            try:
                is_storing = partial(
                    bot.run_sql, "SELECT FROM chats WHERE title = 'Imported' AND importing_until > now()"
                )
                wait_until(is_storing, "the import to begin")
                run.results.record("questions", {"during_a_cli_import": time_questions_while(is_storing)})
                wait_until(lambda: not is_storing(), "the import to be stored")
                embedding_metrics = time_questions_while(lambda: import_process.poll() is None, max_rounds=1)
                run.results.record("questions", {"while_both_embed": embedding_metrics})
            finally:
                import_process.kill()
        message_counts = bot.run_sql("SELECT title, count(*) FROM messages JOIN chats ON key = chat GROUP BY title")
        run.results.record("questions", {"messages": dict(message_counts), "memory_mb": _get_memory_mb(bot)})


def run_soak_test(run: LiveRun) -> None:
    """Record memory under messages, embedding and questions. The slope is fitted on the second half, after warm-up."""
    workload, samples = run.workload, []
    with start_bots(run, 1) as (bot,):
        traffic, initial_mb = TrafficGenerator(bot, run.messages, workload.chat_count // 5), _get_memory_mb(bot)
        group_questions = zip(itertools.cycle(traffic.groups), itertools.cycle(run.questions))
        with traffic.post_in_background(workload.soak_rate):
            start = time.monotonic()
            while time.monotonic() - start < workload.soak_seconds:
                time_question(bot, *next(group_questions))
                time.sleep(0.5)
                samples.append((time.monotonic() - start, _get_memory_mb(bot)))
        seconds, memory = np.array(samples).T
        midpoint = len(samples) // 2 - 1
        metrics = {"seconds": workload.soak_seconds, "messages": traffic.message_count, "questions": len(samples)}
        metrics |= {"start_mb": initial_mb, "peak_mb": int(memory.max())}
        metrics["mb_by_fifth"] = [int(np.median(part)) for part in np.array_split(memory, min(5, len(memory)))]
        metrics["mb_a_minute"] = round(60 * float(np.polyfit(seconds[midpoint:], memory[midpoint:], 1)[0]), 1)
        run.results.record("soak", metrics)


def _get_memory_mb(bot: BotProcess) -> int:
    """Return the resident memory of the bot's process in MB."""
    return psutil.Process(bot.process.pid).memory_info().rss // _MB


def _get_cpu_seconds(bots: Sequence[BotProcess]) -> dict[str, float]:
    """Return the CPU seconds of the bots' main threads, their other (model) threads, and Postgres."""
    processes = [psutil.Process(bot.process.pid) for bot in bots]
    event_loop_seconds = sum(
        thread.user_time + thread.system_time
        for process in processes
        for thread in process.threads()
        if thread.id == process.pid
    )
    server = psutil.Process(bots[0].run_sql("SELECT pg_backend_pid()")[0][0]).parent()
    postgres_seconds = sum(server.cpu_times()[:4])
    for backend in server.children():
        with suppress(psutil.NoSuchProcess):
            postgres_seconds += sum(backend.cpu_times()[:2])
    return {
        "bot": event_loop_seconds,
        "embedding": sum(sum(process.cpu_times()[:2]) for process in processes) - event_loop_seconds,
        "postgres": postgres_seconds,
    }


PARTS = {
    "intake": partial(benchmark_intake, 1),
    "intake-two": partial(benchmark_intake, 2),
    "questions": benchmark_questions,
    "soak": run_soak_test,
}


def main() -> None:
    """Parse the arguments and run the selected parts."""
    parser = create_argument_parser("Times the running bot.", PARTS)
    parser.add_argument("--small", action="store_true", help="run a smoke test")
    arguments = parser.parse_args()
    enter_work_directory(arguments.work)
    results = ResultStore(arguments.work / ("live-small.json" if arguments.small else "live.json"))
    messages = read_text_messages(arguments.data / "chats" / f"{CHAT}.json.gz")
    question_texts = [case["question"] for case in read_questions(arguments.data, CHAT)]
    failed_parts = run_parts(
        PARTS,
        arguments.only,
        LiveRun(
            arguments.data,
            arguments.work,
            SMALL_WORKLOAD if arguments.small else LiveWorkload(),
            results,
            messages,
            question_texts,
        ),
    )
    print(f"The results are in {results.path}.")
    exit_with_status(failed_parts)


if __name__ == "__main__":
    main()
