"""The items that a baseline indexes, and the path of their precomputed vectors. Both environments import this."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.speed.job import BenchmarkJob


class IndexItem(NamedTuple):
    """A text that a baseline embeds and stores."""

    text: str
    message_ids: list[int]
    """The messages that the text covers, fully or partly."""


def to_message_items(messages: Sequence[dict[str, Any]]) -> list[IndexItem]:
    """Return one item per message."""
    return [IndexItem(message["text"], [message["id"]]) for message in messages]


def get_vectors_path(job: BenchmarkJob, items: Sequence[IndexItem]) -> Path:
    """Return the path of the file with one float32 row per item, named by a hash of the model and the texts."""
    digest = hashlib.sha256(json.dumps([job.embedder, [item.text for item in items]]).encode()).hexdigest()
    return Path(job.cache_directory, f"{digest[:16]}.vectors")
