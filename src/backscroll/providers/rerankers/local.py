"""Reranks on this machine, with a multilingual cross-encoder."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from backscroll.providers.local.encoder import LazyEncoder, truncate_tokens

MODEL = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
_MAX_QUESTION_TOKENS = 64
_MAX_TEXT_TOKENS = 192
# Latency grows with tokens. A larger budget did not improve recall, and made the slowest questions 70% slower.
_MAX_TOTAL_TOKENS = 6_000


class LocalReranker:
    """A Reranker that runs a local cross-encoder."""

    name = f"local:{MODEL}"

    def __init__(self) -> None:
        self.encoder = LazyEncoder(MODEL)

    async def score(self, question: str, texts: Sequence[str]) -> list[float]:
        """Return the relevance logits of the leading `texts` that fit within _MAX_TOTAL_TOKENS."""
        encoder = await self.encoder.get_encoder()
        question_tokens = truncate_tokens(encoder.tokenize(question), _MAX_QUESTION_TOKENS)
        # XLM-RoBERTa joins a pair with two end tokens, so the second start token is replaced.
        pairs = [
            [*question_tokens, question_tokens[-1], *truncate_tokens(encoder.tokenize(text), _MAX_TEXT_TOKENS)[1:]]
            for text in texts
        ]
        pairs_in_budget = [
            pair for pair, total in zip(pairs, accumulate(map(len, pairs)), strict=True) if total <= _MAX_TOTAL_TOKENS
        ]
        pooled = await encoder.encode_inputs(
            pairs_in_budget, lambda output, _: np.array(output.pooler_output), urgent=True
        )
        with np.load(encoder.directory / "head.npz") as head:
            return list((pooled @ head["weight"][0] + head["bias"][0]).tolist())
