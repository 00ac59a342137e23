"""Embeddings from OpenAI or a compatible server."""

import re
from collections.abc import Sequence

import numpy as np
import openai

from backscroll.core.masking.masks import mask_credentials
from backscroll.core.metrics import TOKENS
from backscroll.core.settings import Settings
from backscroll.providers.openai_client import OpenAIServer, get_reported_tokens
from backscroll.providers.protocols import Vectors

_TIMEOUT_SECONDS = 60
# OpenAI's limits are in tokens. No token is shorter than a byte, so these hold without counting any.
_MAX_TEXT_BYTES = 8191
_MAX_REQUEST_BYTES = 300_000
_MAX_REQUEST_TEXTS = 2048
_MIN_SPLIT_LENGTH = 100
_TOO_LONG_ERROR = re.compile(r"too (large|long)|context (length|size)|batch size", re.IGNORECASE)


class OpenAIEmbedder:
    """An Embedder that calls an OpenAI-compatible API."""

    def __init__(self, settings: Settings, model: str) -> None:
        self._server = OpenAIServer(settings, _TIMEOUT_SECONDS)
        self._model = model
        self.name = f"openai:{model}"
        self.batch_size = 256 if self._server.is_openai else 32

    async def embed_passages(self, texts: Sequence[str]) -> Vectors:
        """Return one L2-normalized row for each of `texts`. Raise ProviderError on failure."""
        if not texts:
            return np.empty((0, 0), np.float32)
        with self._server.translate_errors(self._model):
            vectors = np.array(await self._embed_with_splitting([_sanitize_input(text) for text in texts]), np.float32)
            norms: Vectors = np.linalg.norm(vectors, axis=1, keepdims=True)
            if vectors.ndim != 2 or not (np.isfinite(norms).all() and norms.all()):
                raise ValueError("embeddings must be finite, non-zero vectors")
        return vectors / norms

    embed_queries = embed_passages

    async def close(self) -> None:
        """Close the HTTP client."""
        await self._server.client.close()

    async def _embed_with_splitting(self, texts: list[str]) -> list[list[float]]:
        """Embed `texts`, halving the batch, or finally a single text, while the request is too large."""
        if len(texts) <= _MAX_REQUEST_TEXTS and sum(len(text.encode()) for text in texts) <= _MAX_REQUEST_BYTES:
            try:
                return await self._request_embeddings(texts)
            except openai.APIStatusError as error:
                # Other servers have lower limits, and one long passage must not block the whole queue.
                if not _TOO_LONG_ERROR.search(error.message) or sum(map(len, texts)) < _MIN_SPLIT_LENGTH:
                    raise
        if len(texts) == 1:
            return await self._embed_with_splitting([texts[0][: len(texts[0]) // 2]])
        middle = len(texts) // 2
        return await self._embed_with_splitting(texts[:middle]) + await self._embed_with_splitting(texts[middle:])

    async def _request_embeddings(self, texts: list[str]) -> list[list[float]]:
        """Send one request, record its token usage, and return the embeddings in input order."""
        response = await self._server.call_with_retry(
            lambda: self._server.client.embeddings.create(model=self._model, input=texts)
        )
        TOKENS.record(self._model, "embedding", amount=get_reported_tokens(response.usage, "total_tokens"))
        by_index = {item.index: item.embedding for item in response.data}
        return [by_index[index] for index in range(len(texts))]


def _sanitize_input(text: str) -> str:
    """Return `text` as the API accepts it: valid UTF-8, at most _MAX_TEXT_BYTES long, and not empty."""
    return mask_credentials(text).encode(errors="replace")[:_MAX_TEXT_BYTES].decode(errors="ignore").strip() or "-"
