"""Computes embeddings on this machine."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from backscroll.core.vectors import l2_normalize
from backscroll.providers.local.encoder import LazyEncoder, truncate_tokens
from backscroll.providers.protocols import Vectors

DEFAULT_MODEL = "ibm-granite/granite-embedding-107m-multilingual"
_MAX_TOKENS = 128


class LocalEmbedder:
    """An Embedder that runs a local transformer model."""

    batch_size = 1_024

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        self.name = f"local:{model}"
        self.encoder = LazyEncoder(model)

    async def embed_queries(self, texts: Sequence[str]) -> Vectors:
        """Return one L2-normalized row for each of `texts`, pausing background work meanwhile."""
        return await self._embed_texts(texts, urgent=True)

    async def embed_passages(self, texts: Sequence[str]) -> Vectors:
        """Return one L2-normalized row for each of `texts`, running only while no urgent call is."""
        return await self._embed_texts(texts, urgent=False)

    async def _embed_texts(self, texts: Sequence[str], *, urgent: bool) -> Vectors:
        """Return one L2-normalized row for each of `texts`, truncated to _MAX_TOKENS tokens."""
        encoder = await self.encoder.get_encoder()
        pooling = json.loads((encoder.directory / "pooling.json").read_bytes())
        row_by_text = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        inputs = [truncate_tokens(encoder.tokenize(text), _MAX_TOKENS) for text in row_by_text]
        pooling_function = _pool_cls_token if pooling["pooling_mode_cls_token"] else _pool_mean
        vectors = l2_normalize(await encoder.encode_inputs(inputs, pooling_function, urgent=urgent))
        return vectors[[row_by_text[text] for text in texts]]


def _pool_cls_token(output: Any, lengths: list[int]) -> Vectors:
    """Return the hidden state of each input's first (CLS) token."""
    return np.array(output.last_hidden_state)[:, 0].copy()


def _pool_mean(output: Any, lengths: list[int]) -> Vectors:
    """Return the mean hidden state of each input's tokens, excluding padding."""
    states = np.array(output.last_hidden_state)
    return np.stack([row[:length].mean(axis=0) for row, length in zip(states, lengths, strict=True)])
