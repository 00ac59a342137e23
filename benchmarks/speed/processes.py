"""Runs a command, and measures its time and the memory of all its processes."""

import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import psutil

_SAMPLE_INTERVAL_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class ResourceUsage:
    """A command's wall-clock time and peak memory."""

    seconds: float
    peak_mb: int
    """Resident memory, summed over the command and its children."""


def measure_command(
    *command: object, environment: Mapping[str, str] | None = None, quiet: bool = False
) -> ResourceUsage:
    """Run `command` and return its resource usage; raise if it fails. If `quiet`, print only a failure's stderr."""
    peak_bytes, finished = 0, threading.Event()
    output = subprocess.PIPE if quiet else None
    started_at = time.perf_counter()
    process = psutil.Popen(
        list(map(str, command)), env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
    )

    def sample_memory() -> None:
        nonlocal peak_bytes
        while not finished.wait(_SAMPLE_INTERVAL_SECONDS):
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(
                    peak_bytes, sum(member.memory_info().rss for member in (process, *process.children(recursive=True)))
                )

    threading.Thread(target=sample_memory, daemon=True).start()
    try:
        _, stderr = process.communicate()
    finally:
        finished.set()
    seconds = time.perf_counter() - started_at
    if process.returncode:
        sys.stderr.buffer.write(stderr or b"")
        raise RuntimeError(f"{' '.join(map(str, command[:4]))} exited with status {process.returncode}")
    return ResourceUsage(round(seconds, 3), round(peak_bytes / 10**6))
