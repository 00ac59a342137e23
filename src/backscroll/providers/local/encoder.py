"""A local transformer encoder on CTranslate2: tokenization, batching and CPU scheduling."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
lazy from sentencepiece import SentencePieceProcessor
lazy from tokenizers import Tokenizer as HubTokenizer

from backscroll.core.errors import ProviderError
from backscroll.providers.local.download import download_model, get_model_directory
from backscroll.providers.protocols import Vectors

TokenIds = list[int]
Tokenizer = Callable[[str], TokenIds]
"""Converts text to token ids, enclosed in the model's start and end tokens."""

_TOKENS_PER_BATCH = 384
_BACKGROUND_POLL_SECONDS = 0.02
_WORKER_COUNT = min(os.cpu_count() or 1, 8)

_preloading: dict[str, Future[Encoder]] = {}
_tokenizer_lock = threading.Lock()
"""Prevents two models that load concurrently from both missing the cache and building the same tokenizer."""


class Encoder:
    """A loaded model that runs batches on a pool of threads, giving urgent calls priority."""

    _urgent_call_count = 0
    """Counts the urgent calls of all models, since they share the CPU cores."""
    _paused_until = 0.0

    @classmethod
    def pause_background_work(cls, seconds: float) -> None:
        """Pause the non-urgent batches of all models for `seconds`, to free the CPU for delayed work."""
        cls._paused_until = time.monotonic() + seconds

    def __init__(self, name: str) -> None:
        """Load the model `name`, which must have been downloaded. Blocks."""
        # A lazy import would fail inside the `try` below, and report a broken installation as corrupt model files.
        import ctranslate2

        if "X86_V4" in np.show_config("dicts")["SIMD Extensions"].get("found", ()):
            # CTranslate2 stops at AVX2 unless it is forced, and AVX-512 takes a sixth less time.
            os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")
        self.directory = get_model_directory(name)
        try:
            # Single-threaded workers have a higher throughput than one multi-threaded worker.
            self._model = ctranslate2.Encoder(
                str(self.directory), compute_type="int8", inter_threads=_WORKER_COUNT, intra_threads=1
            )
            with _tokenizer_lock:
                self.tokenize = _load_tokenizer(self.directory)
        except Exception:  # A corrupt file can cause any exception type in either library.
            raise ProviderError(
                f"The model {name} does not load: delete {self.directory}, and it is downloaded again."
            ) from None

    async def encode_inputs(
        self, inputs: Sequence[TokenIds], pooling_function: Callable[[Any, list[int]], Vectors], *, urgent: bool
    ) -> Vectors:
        """Run the model on `inputs` in length-sorted batches, and return one row per input, in input order.

        `pooling_function` reduces a batch's output and token counts to rows. Unless `urgent`, batches wait for
        all urgent calls to finish.
        """
        order = sorted(range(len(inputs)), key=lambda index: -len(inputs[index]))
        semaphore = asyncio.Semaphore(_WORKER_COUNT)

        def forward(batch: list[TokenIds]) -> Vectors:
            return pooling_function(self._model.forward_batch(batch), [len(tokens) for tokens in batch])

        async def run_batch(batch: list[TokenIds]) -> Vectors:
            async with semaphore:
                # Concurrent background work doubled the latency of a question.
                while not urgent and (Encoder._urgent_call_count or time.monotonic() < Encoder._paused_until):
                    await asyncio.sleep(_BACKGROUND_POLL_SECONDS)
                return await asyncio.to_thread(forward, batch)

        Encoder._urgent_call_count += urgent
        try:
            rows = await asyncio.gather(*map(run_batch, _split_batches([inputs[index] for index in order])))
        finally:
            Encoder._urgent_call_count -= urgent
        return np.concatenate(rows)[np.argsort(order)]


def _split_batches(longest_first: list[TokenIds]) -> Iterator[list[TokenIds]]:
    """Yield consecutive batches of `longest_first` with about _TOKENS_PER_BATCH padded tokens each."""
    start = 0
    while start < len(longest_first):
        size = max(1, _TOKENS_PER_BATCH // len(longest_first[start]))
        yield longest_first[start : start + size]
        start += size


def _load_tokenizer(directory: Path) -> Tokenizer:
    """Return the tokenizer of the model in `directory`: SentencePiece if present, else tokenizer.json."""
    if (sentencepiece_file := directory / "sentencepiece.bpe.model").exists():
        return _build_xlm_roberta_tokenizer(sentencepiece_file.read_bytes())
    tokenizer = HubTokenizer.from_file(str(directory / "tokenizer.json"))
    tokenizer.no_padding()
    return lambda text: list(tokenizer.encode(text).ids)


@cache
def _build_xlm_roberta_tokenizer(model_proto: bytes) -> Tokenizer:
    """Return an XLM-RoBERTa tokenizer for the SentencePiece `model_proto`.

    Cached by content, because the embedder and the reranker ship the same file.
    """
    processor = SentencePieceProcessor(model_proto=model_proto)
    start, end, unknown = 0, 2, 3
    return lambda text: [start, *(piece + 1 if piece else unknown for piece in processor.encode(text)), end]


def truncate_tokens(tokens: TokenIds, limit: int) -> TokenIds:
    """Return `tokens` cut to at most `limit`, keeping the end token."""
    return tokens if len(tokens) <= limit else [*tokens[: limit - 1], tokens[-1]]


class LazyEncoder:
    """Loads an Encoder on first use, off the event loop, and only once however many callers wait or cancel."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loading: asyncio.Future[Encoder] | None = None

    async def get_encoder(self) -> Encoder:
        """Return the encoder, loading it on the first call and after a failed load."""
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            self._loading = asyncio.ensure_future(self._load_encoder())
        return await asyncio.shield(self._loading)

    async def _load_encoder(self) -> Encoder:
        """Return the preloaded encoder, or download and load the model."""
        if preloading := _preloading.pop(self._name, None):
            return await asyncio.to_thread(preloading.result)
        await download_model(self._name)
        return await asyncio.to_thread(Encoder, self._name)


def preload_model(name: str) -> None:
    """Start loading the model `name` in a thread, if it is downloaded, for the next LazyEncoder of that name."""
    if get_model_directory(name).exists():
        _preloading[name] = ThreadPoolExecutor(1).submit(Encoder, name)
