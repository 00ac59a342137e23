"""Precomputes the baselines' vectors: the same model and token limit, on Backscroll's faster runtime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from backscroll.core.vectors import l2_normalize
from backscroll.providers.local.encoder import LazyEncoder, truncate_tokens
from benchmarks.speed.baselines.units import IndexItem
from benchmarks.speed.results import log_progress

_MAX_TOKENS = 512
_BATCH_SIZE = 10_000


async def write_vectors(model: str, items: Sequence[IndexItem], path: Path) -> None:
    """Embed `items` with `model` and atomically write the normalized float32 vectors to `path`."""
    encoder, temporary_path = await LazyEncoder(model).get_encoder(), path.with_suffix(".partial")
    with temporary_path.open("wb") as file:
        for start in range(0, len(items), _BATCH_SIZE):
            log_progress(f"Embedding for the baselines: {start:,} of {len(items):,}")
            inputs = [
                truncate_tokens(encoder.tokenize(item.text), _MAX_TOKENS) for item in items[start : start + _BATCH_SIZE]
            ]
            vectors = await encoder.encode_inputs(inputs, _pool_cls_token, urgent=False)
            l2_normalize(vectors).astype(np.float32).tofile(file)
    temporary_path.replace(path)


def _pool_cls_token(output: Any, _: object) -> np.ndarray:
    """Return the hidden state of each input's first token."""
    return np.array(output.last_hidden_state)[:, 0].copy()
