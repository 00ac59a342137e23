"""Benchmark metrics and the JSON file to which each is written immediately. The baselines import this too."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

BenchmarkMetrics = dict[str, Any]


def log_progress(text: str) -> None:
    """Print `text` with a timestamp."""
    print(f"{time.strftime('%H:%M:%S')}  {text}", flush=True)


def compute_percentiles(seconds: Sequence[float]) -> BenchmarkMetrics:
    """Return the p50 and p95 of `seconds` in milliseconds, and the sample count."""
    p50, p95 = (round(1000 * float(np.percentile(seconds, percentile)), 1) for percentile in (50, 95))
    return {"p50_ms": p50, "p95_ms": p95, "count": len(seconds)}


class ResultStore:
    """A JSON file of metrics by section. Updates are merged, so that a single part can be rerun."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, BenchmarkMetrics]:
        """Return all sections, or {} if the file does not exist."""
        return json.loads(self.path.read_bytes()) if self.path.exists() else {}

    def record(self, section: str, metrics: BenchmarkMetrics) -> None:
        """Log `metrics` and merge them into `section`."""
        log_progress(f"{section}: {json.dumps(metrics, ensure_ascii=False)}")
        sections = self.read()
        self._write(sections | {section: sections.get(section, {}) | metrics})

    def delete_section(self, section: str) -> None:
        """Remove `section` from the file."""
        self._write({name: metrics for name, metrics in self.read().items() if name != section})

    def _write(self, sections: dict[str, BenchmarkMetrics]) -> None:
        """Atomically replace the file with `sections`."""
        temporary_path = self.path.with_suffix(".partial")
        temporary_path.write_text(json.dumps(sections, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
        temporary_path.replace(self.path)
