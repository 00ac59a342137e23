"""Metric definitions. Recording is a no-op, and imports nothing, until a listener is attached.

A label value is a fixed word or a model name: never a chat, a user or user-written text.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(slots=True)
class Metric:
    """A named counter or histogram that forwards its samples to an optional listener."""

    name: str
    description: str
    labels: tuple[str, ...]
    listener: Callable[[tuple[str, ...], float], None] | None = None

    def record(self, *labels: str, amount: float = 1) -> None:
        """Pass a sample of `amount` with the label values `labels` to the listener, if there is one."""
        if self.listener:
            self.listener(labels, amount)


STAGE_SECONDS = Metric("stage_seconds", "How long each stage took, whether or not it succeeded.", ("stage",))
TASK_SECONDS = Metric("task_seconds", "How long tasks took, from their start to their last reply.", ("task",))
HISTOGRAMS = (STAGE_SECONDS, TASK_SECONDS)

PROVIDER_ERRORS = Metric("provider_errors", "Calls to a model or to Telegram that failed.", ("provider", "kind"))
TOKENS = Metric("tokens", "Tokens that models were sent, and wrote.", ("model", "kind"))
UPDATES = Metric("updates", "Updates from Telegram, by how far they got.", ("outcome",))
TASKS = Metric("tasks", "Tasks that came to an end.", ("task", "outcome"))
COUNTERS = (PROVIDER_ERRORS, TOKENS, UPDATES, TASKS)


@contextmanager
def measure_duration(label: str, metric: Metric = STAGE_SECONDS) -> Iterator[None]:
    """Record the block's duration in seconds in `metric` under `label`, even if the block raises."""
    start = time.perf_counter()
    try:
        yield
    finally:
        metric.record(label, amount=time.perf_counter() - start)
