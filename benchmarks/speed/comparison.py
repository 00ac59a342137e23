"""Benchmarks Backscroll and each baseline on the same chat, questions, models and Postgres.

usage, from the repository's root:
python -m benchmarks.speed.comparison DATA_DIRECTORY [--chat crypto-en] [--only PART...]
"""

import asyncio
import json
import os
import subprocess
import sys
import venv
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

from backscroll.providers.embedders import local as local_embedder
from backscroll.providers.rerankers import local as local_reranker
from benchmarks.speed import report
from benchmarks.speed.baselines.chunking import split_into_chunks
from benchmarks.speed.baselines.units import get_vectors_path, to_message_items
from benchmarks.speed.exports import read_messages, read_questions, write_export
from benchmarks.speed.harness import (
    BenchmarkHome,
    create_argument_parser,
    enter_work_directory,
    exit_with_status,
    measure_disk_bytes,
    run_parts,
    run_sql,
    vacuum_and_checkpoint,
)
from benchmarks.speed.job import BenchmarkJob, sample_evenly
from benchmarks.speed.processes import ResourceUsage, measure_command
from benchmarks.speed.results import log_progress
from benchmarks.speed.shared_vectors import write_vectors
from tests.fakes.openai import FakeOpenAI

_REQUIREMENTS = Path(__file__).parent / "baselines" / "requirements.txt"
_NO_TELEMETRY = {
    "MEM0_TELEMETRY": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "DO_NOT_TRACK": "1",
}
_DOWNLOAD_MODELS_SCRIPT = (
    "import sys, sentence_transformers as s; s.SentenceTransformer(sys.argv[1]); s.CrossEncoder(sys.argv[2])"
)


@dataclass(frozen=True, slots=True)
class ComparisonRun:
    """The inputs that the parts of the comparison share."""

    job: BenchmarkJob
    message_count: int
    home: BenchmarkHome
    venv_directory: Path
    """The baselines' virtual environment."""

    @property
    def python(self) -> Path:
        """The interpreter of the baselines' virtual environment."""
        return self.venv_directory / "bin" / "python"


def prepare_baselines(run: ComparisonRun) -> None:
    """Install the baselines, download the models and precompute the vectors. Untimed, and cached between runs."""
    job, stamp_file = run.job, run.venv_directory / "installed.txt"
    if not stamp_file.exists() or stamp_file.read_bytes() != _REQUIREMENTS.read_bytes():
        log_progress("Installing the baselines")
        venv.create(run.venv_directory, with_pip=True, symlinks=True)
        subprocess.run([run.python, "-m", "pip", "install", "-qq", "-r", _REQUIREMENTS], check=True)
        download_command = [run.python, "-c", _DOWNLOAD_MODELS_SCRIPT, job.embedder, job.reranker]
        subprocess.run(download_command, env=os.environ | _NO_TELEMETRY, check=True)
        BenchmarkHome(Path(job.cache_directory, "demo")).run_cli("demo")
        stamp_file.write_bytes(_REQUIREMENTS.read_bytes())
    messages = job.read_text_messages()
    for items in (split_into_chunks(messages), to_message_items(messages)):
        if not (path := get_vectors_path(job, items)).exists():
            asyncio.run(write_vectors(job.embedder, items, path))


def benchmark_backscroll(run: ComparisonRun, system: str = "backscroll") -> None:
    """Record Backscroll's import time, question latency, memory and disk usage under the section `system`."""
    job, home, record = run.job, run.home, run.job.results.record
    job.results.delete_section(system)
    with home.clear().run_postgres():
        lexical_import = home.run_cli("import", job.export, "--no-wait", quiet=False)
        first_question = home.run_cli("ask", job.questions[0])
    note = (
        "Its first answer comes from lexical search and reranking, before any vector is stored. Nothing is estimated."
    )
    record(system, {"first_answer_seconds": round(lexical_import.seconds + first_question.seconds, 1), "note": note})
    with home.clear().run_postgres() as url:
        full_import = home.run_cli("import", job.export, quiet=False)
        record(system, {"embedded_seconds": round(full_import.seconds, 1), "import_peak_mb": full_import.peak_mb})
        vacuum_and_checkpoint(url)
        question_usage = _run_job_process(job, sys.executable, "backscroll_runner", system, home.directory)
        peak_mb = max(usage.peak_mb for usage in (lexical_import, first_question, full_import, question_usage))
        record(system, {"peak_mb": peak_mb, "bytes_a_message": round(measure_disk_bytes(url) / run.message_count)})
    record(system, {"cold_ask_seconds": median(home.run_cli("ask", job.questions[0]).seconds for _ in range(3))})


def benchmark_baseline(system: str, module: str, run: ComparisonRun) -> None:
    """Run the baseline `module` on a new database and record its memory and disk usage; raise if it calls an API."""
    run.job.results.delete_section(system)
    database = system.replace("-", "_")
    with run.home.run_postgres() as backscroll_url, FakeOpenAI() as fake_openai:
        run_sql(backscroll_url, f"DROP DATABASE IF EXISTS {database}")
        # mem0 creates an LLM client even with inference disabled.
        environment = os.environ | _NO_TELEMETRY | {"OPENAI_API_KEY": "unused", "HF_HUB_OFFLINE": "1"}
        environment |= dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE", "LANGSMITH_ENDPOINT"), fake_openai.url)
        environment |= {"MEM0_DIR": run.job.cache_directory, "OPENBLAS_NUM_THREADS": str(os.cpu_count())}
        environment["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        with run.home.run_postgres(database) as url:
            usage = _run_job_process(
                replace(run.job, database_url=url), run.python, module, system, environment=environment
            )
            bytes_per_message = round(measure_disk_bytes(url) / run.message_count)
        run.job.results.record(system, {"peak_mb": usage.peak_mb, "bytes_a_message": bytes_per_message})
        if fake_openai.requests:
            raise RuntimeError(f"{system} called a service: {fake_openai.requests[0].path}")


def _run_job_process(
    job: BenchmarkJob, python: object, module: str, *arguments: object, environment: dict[str, str] | None = None
) -> ResourceUsage:
    """Run `module` on `job` in a subprocess of the interpreter `python` and return its resource usage."""
    (path := Path(job.cache_directory, "job.json")).write_text(json.dumps(asdict(job)), encoding="utf-8")
    return measure_command(python, "-m", f"benchmarks.speed.{module}", path, *arguments, environment=environment)


# The tuned run comes before the default one, which reuses its reranker's scores.
PARTS = {
    "prepare": prepare_baselines,
    "backscroll": benchmark_backscroll,
    "langchain-tuned": partial(benchmark_baseline, "langchain-tuned", "baselines.langchain_runner"),
    "langchain": partial(benchmark_baseline, "langchain", "baselines.langchain_runner"),
    "mem0": partial(benchmark_baseline, "mem0", "baselines.mem0_runner"),
}


def main() -> None:
    """Parse the arguments, run the selected parts and print the comparison table."""
    parser = create_argument_parser(__doc__.partition("\n")[0], PARTS)
    parser.add_argument("--chat", choices=["loadtest-ru", "crypto-en"], default="loadtest-ru")
    parser.add_argument("--messages", type=int, help="use only the first N messages")
    parser.add_argument("--questions", type=int, default=1_000, help="the maximum number of questions")
    arguments = parser.parse_args()
    enter_work_directory(arguments.work)
    name = f"peers-{arguments.chat}"
    (cache_directory := arguments.work / f"{name}-files").mkdir(exist_ok=True)
    messages = list(islice(read_messages(arguments.data / "chats" / f"{arguments.chat}.json.gz"), arguments.messages))
    export = write_export(cache_directory / "result.json", arguments.chat, 1, messages)
    message_ids = {message["id"] for message in messages}
    cases = [
        case for case in read_questions(arguments.data, arguments.chat) if message_ids.intersection(case["evidence"])
    ]
    if not (cases := sample_evenly(cases, arguments.questions)):
        parser.error("no question has evidence in these messages; increase --messages")
    models = local_embedder.DEFAULT_MODEL, local_reranker.MODEL
    job = BenchmarkJob(str(export), cases, *models, str(cache_directory), str(arguments.work / f"{name}.json"))
    run_parameters = {
        "chat": arguments.chat,
        "messages": len(message_ids),
        "questions": len(cases),
        "cores": os.cpu_count(),
    }
    if job.results.read().get("run") != run_parameters:
        # Discard results that were measured on another slice of the chat.
        job.results.path.unlink(missing_ok=True)
    job.results.record("run", run_parameters)
    failed_parts = run_parts(
        PARTS,
        arguments.only,
        ComparisonRun(
            job, len(message_ids), BenchmarkHome(arguments.work / name), arguments.work / "peers-environment"
        ),
    )
    print(report.format_comparison_table(job.results.read()))
    exit_with_status(failed_parts)


if __name__ == "__main__":
    main()
