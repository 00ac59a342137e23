"""The embedder and reranker protocols. Each has a local and a hosted provider; all raise ProviderError."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


class Embedder(Protocol):
    """Converts texts to embedding vectors."""

    @property
    def name(self) -> str:
        """The model's name in the format of EMBEDDING_MODEL: `local:NAME` or `openai:NAME`."""

    @property
    def batch_size(self) -> int:
        """The number of passages that background work should send in one call."""

    async def embed_queries(self, texts: Sequence[str]) -> Vectors:
        """Return one L2-normalized row for each of `texts`, for which a user is waiting."""

    async def embed_passages(self, texts: Sequence[str]) -> Vectors:
        """Return one L2-normalized row for each of `texts`, as background work that queries may delay."""


class Reranker(Protocol):
    """Scores the relevance of texts to a question."""

    @property
    def name(self) -> str:
        """The model's name: `local:NAME` or `cohere:NAME`."""

    async def score(self, question: str, texts: Sequence[str]) -> list[float]:
        """Return the log-odds that each of `texts` is relevant to `question`.

        Pass the best texts first: the result may be shorter than `texts`, omitting the last ones.
        """


def is_hosted(model_name: str) -> bool:
    """Return whether `model_name` is a remote model, so that text leaves this process and may cost money."""
    return not model_name.startswith("local:")
