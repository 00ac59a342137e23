"""Times Backscroll's questions in a separate process, so that its memory can be measured."""

import asyncio
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from backscroll.cli.commands.chats import resolve_chat
from backscroll.evaluation.dataset import EvaluationCase
from backscroll.evaluation.runner import run_case
from benchmarks.speed import retrieval
from benchmarks.speed.harness import BenchmarkHome
from benchmarks.speed.job import BenchmarkJob, time_questions
from benchmarks.speed.results import compute_percentiles


def main(job: BenchmarkJob, system: str, home: BenchmarkHome) -> None:
    """Record the latency of each stage, and found@10, for the questions of `job` under the section `system`."""
    record, stack = job.results.record, AsyncExitStack()
    with asyncio.Runner() as runner:
        run = runner.run
        services = run(stack.enter_async_context(home.connect_services()))
        try:
            chat = run(resolve_chat(services.database, None))
            seconds, _ = time_questions(lambda text: run(services.embedder.embed_queries([text])), job.questions)
            record(system, {"embedding": compute_percentiles(seconds)})
            record(system, {"retrieval": run(retrieval.time_retrieval(services, chat, job.questions))})
            record(system, {"gathering": run(retrieval.time_candidate_collection(services, chat, job.questions))})
            seconds, case_results = time_questions(
                lambda text: run(run_case(services.answerer, chat, EvaluationCase(question=text, evidence=()))),
                job.questions,
            )
            record(
                system,
                {"question": compute_percentiles(seconds)}
                | job.compute_found_at_10([result.ranked_numbers for result in case_results]),
            )
        finally:
            run(stack.aclose())


if __name__ == "__main__":
    main(BenchmarkJob.read(sys.argv[1]), sys.argv[2], BenchmarkHome(Path(sys.argv[3])))
