"""The input of each compared system, and the timing and scoring of its answers."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.speed.results import BenchmarkMetrics, ResultStore, log_progress

WARM_UP_QUESTION = "What do people here talk about?"


@dataclass(frozen=True, slots=True)
class BenchmarkJob:
    """The input of one system's benchmark, passed to its process as JSON."""

    export: str
    """The path of an uncompressed JSON export."""
    cases: list[dict[str, Any]]
    """Answerable questions, with their evidence."""
    embedder: str
    reranker: str
    cache_directory: str
    """Caches this chat's precomputed vectors and reranker scores."""
    results_file: str
    database_url: str = ""

    @classmethod
    def read(cls, path: str) -> BenchmarkJob:
        """Return the job stored as JSON at `path`."""
        return cls(**json.loads(Path(path).read_bytes()))

    @property
    def questions(self) -> list[str]:
        """The question of each case."""
        return [case["question"] for case in self.cases]

    @property
    def results(self) -> ResultStore:
        """The store at `results_file`."""
        return ResultStore(Path(self.results_file))

    def read_text_messages(self) -> list[dict[str, Any]]:
        """Return the export's messages that have text."""
        return [message for message in json.loads(Path(self.export).read_bytes())["messages"] if message["text"]]

    def compute_found_at_10(self, rankings: Sequence[Sequence[int]]) -> BenchmarkMetrics:
        """Return the percentage of cases with evidence among the first 10 distinct message ids of their ranking.

        Each message of a result occupies a rank, so longer results have no advantage.
        """
        top_rankings = (list(dict.fromkeys(ranking))[:10] for ranking in rankings)
        hits = [
            not set(case["evidence"]).isdisjoint(top_ids)
            for case, top_ids in zip(self.cases, top_rankings, strict=True)
        ]
        return {"found_at_10": round(100 * sum(hits) / len(hits), 1)}


def time_questions(operation: Callable[[str], Any], questions: Sequence[str]) -> tuple[list[float], list[Any]]:
    """Call `operation` on each question sequentially, after a warm-up; return the durations and the results."""
    operation(WARM_UP_QUESTION)
    seconds, results, last_logged_at = [], [], time.perf_counter()
    for text in questions:
        started_at = time.perf_counter()
        results.append(operation(text))
        seconds.append(time.perf_counter() - started_at)
        if started_at - last_logged_at > 20:
            log_progress(f"{len(results)} of {len(questions)} questions")
            last_logged_at = started_at
    return seconds, results


def sample_evenly(items: list[Any], count: int) -> list[Any]:
    """Return at most `count` evenly spaced `items`."""
    return items if len(items) <= count else [items[index * len(items) // count] for index in range(count)]
