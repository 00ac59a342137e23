"""The workload and the timer of the interface benchmarks."""

import time
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

from benchmarks.speed.results import BenchmarkMetrics


@dataclass(frozen=True, slots=True)
class InterfaceWorkload:
    """The inputs of the timed operations. Both chats start with the same messages, so the inputs suit both."""

    title: str
    questions: list[str]
    """One question per round."""
    search_term: str
    """A frequent word, whose results fill several pages."""
    day: str
    """The date with the most messages."""
    sender_name: str
    """The sender with the most messages."""
    sender_id: int


class OperationTimer:
    """Collects the durations and failures of named operations."""

    def __init__(self) -> None:
        self._durations_ms: dict[str, list[float]] = defaultdict(list)
        self._failed_operations: set[str] = set()

    @contextmanager
    def measure(self, operation: str) -> Iterator[None]:
        """Time the block as `operation`. An exception is printed and suppressed, and marks the operation as failed."""
        started_at = time.perf_counter()
        try:
            yield
        except Exception:
            traceback.print_exc()
            self._failed_operations.add(operation)
        self._durations_ms[operation].append(1000 * (time.perf_counter() - started_at))

    def compute_metrics(self) -> BenchmarkMetrics:
        """Return each operation's first (cold cache) and median later duration, or None if it failed."""
        return {
            operation: None
            if operation in self._failed_operations
            else {"first_ms": round(first), "ms": round(median(later or [first]), 1)}
            for operation, (first, *later) in self._durations_ms.items()
        }
