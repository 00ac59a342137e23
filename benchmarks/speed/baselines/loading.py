"""Loads a baseline's table: a timed sample through its own API, and the rest in bulk with precomputed vectors."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import psutil
import psycopg
import torch
from pgvector.psycopg import register_vector

from benchmarks.speed.baselines.units import IndexItem, get_vectors_path
from benchmarks.speed.job import BenchmarkJob
from benchmarks.speed.results import BenchmarkMetrics, log_progress

DIMENSIONS = 384
CANDIDATE_COUNT = 100
"""The number of candidates that are retrieved and reranked."""
BEST_DTYPE = "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"
"""Where the processor has bfloat16, the models are more than twice as fast in it."""
RERANKER_BATCH_SIZE = 8
"""The default of 32 spends much of the time on padding."""
_MIN_SAMPLE_STEP = 10

torch.set_num_threads(os.cpu_count())


@dataclass(frozen=True, slots=True)
class LoadTimings:
    """The timings of loading a sample of `sliced` out of `units` items. Field names are keys in the results."""

    units: int
    sliced: int
    slice_seconds: float
    start_up_seconds: float
    """Imports, loading the models, and reading the export."""

    def extrapolate_metrics(self, index_seconds: float, first_question_seconds: float) -> BenchmarkMetrics:
        """Return the estimated times to the first answer and to a full index if the baseline added every item itself.

        It can answer only after adding all items, but needs no index for that.
        """
        load_seconds = self.start_up_seconds + self.slice_seconds * self.units / self.sliced
        seconds = {
            "first_answer_seconds": load_seconds + first_question_seconds,
            "embedded_seconds": load_seconds + index_seconds,
        }
        metrics = {name: round(value, 1) for name, value in seconds.items()}
        return metrics | asdict(self) | {"index_seconds": index_seconds, "estimated": list(seconds)}

    def format_note(self, item_name: str) -> str:
        """Return the report's note on how many items the baseline embedded itself."""
        return (
            f"It embedded and stored {self.sliced:,} of its {self.units:,} {item_name}, and got the rest precomputed."
        )


def load_items(
    job: BenchmarkJob,
    items: Sequence[IndexItem],
    sample_size: int,
    add: Callable[[Sequence[IndexItem]], object],
    bulk_insert_sql: str,
) -> LoadTimings:
    """Time `add` on a sample of `items`, bulk-load the rest, and return the timings.

    `bulk_insert_sql` reads the rest from the temporary table precomputed(text, ids, embedding).
    """
    if not (vectors_path := get_vectors_path(job, items)).exists():
        sys.exit("The precomputed vectors are missing: run the part `prepare` first.")
    step = max(_MIN_SAMPLE_STEP, len(items) // sample_size)
    # The first call creates tables and loads code. That one-time cost must not be extrapolated.
    first, *sample = items[::step]
    add([first])
    startup_seconds = time.time() - psutil.Process().create_time()
    log_progress(f"Adding {len(sample):,} of {len(items):,} texts through the baseline's API")
    sample_seconds = measure_seconds(lambda: add(sample))
    log_progress("Loading the rest")
    with psycopg.connect(job.database_url) as connection, vectors_path.open("rb") as vectors:
        register_vector(connection)
        connection.execute("CREATE TEMPORARY TABLE precomputed (text text, ids bigint[], embedding vector)")
        with connection.cursor().copy("COPY precomputed FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["text", "bigint[]", "vector"])
            for index, item in enumerate(items):
                vector = np.fromfile(vectors, np.float32, DIMENSIONS)
                if index % step:
                    copy.write_row((*item, vector))
        connection.execute(bulk_insert_sql)
    return LoadTimings(len(items), len(sample), sample_seconds, round(startup_seconds, 1))


def configure_index_scans(job: BenchmarkJob) -> None:
    """Make later connections use the HNSW index with enough candidates.

    By default, HNSW returns only 40 candidates, and the planner may prefer a sequential scan.
    """
    with psycopg.connect(job.database_url, autocommit=True) as connection:
        for setting in ("hnsw.ef_search = 200", "enable_seqscan = off"):
            connection.execute(f"ALTER DATABASE {connection.info.dbname} SET {setting}")


def vacuum_and_checkpoint(job: BenchmarkJob) -> None:
    """Run VACUUM ANALYZE and CHECKPOINT, so that Postgres does not run them during a measurement."""
    with psycopg.connect(job.database_url, autocommit=True) as connection:
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")


def measure_seconds(operation: Callable[[], object]) -> float:
    """Call `operation` and return its duration in seconds."""
    started_at = time.perf_counter()
    operation()
    return round(time.perf_counter() - started_at, 3)
