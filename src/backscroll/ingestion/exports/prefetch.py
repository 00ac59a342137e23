"""Parses an export's next batches in a worker thread while Postgres stores the current one."""

import asyncio
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, Self

from backscroll.core.errors import BackscrollError
from backscroll.ingestion.exports.chats import ExportedChat, stream_records
from backscroll.ingestion.exports.records import RecordBatch, RecordParser

_MAX_PENDING_BATCHES = 2
_MAX_BATCH_CHARACTERS = 3_000_000


class BatchPrefetcher:
    """An async iterator of (batch, fraction read). A file error is raised after the records that precede it."""

    def __init__(self, exported: ExportedChat, parser: RecordParser, batch_size: int) -> None:
        self._records, self._parser, self._batch_size = self._stream_until_error(exported), parser, batch_size
        self._executor = ThreadPoolExecutor(1)
        self._pending: deque[Future[tuple[RecordBatch, float] | None]] = deque()
        self._fraction_read = 0.0
        self._error: BackscrollError | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> tuple[RecordBatch, float]:
        self.prefetch()
        if batch := await asyncio.wrap_future(self._pending.popleft()):
            return batch
        raise self._error or StopAsyncIteration

    def prefetch(self) -> None:
        """Schedule parsing until `_MAX_PENDING_BATCHES` are pending.

        Because of the GIL, this saves time only when called while Python is otherwise idle.
        """
        while self._batch_size and len(self._pending) < _MAX_PENDING_BATCHES:
            self._pending.append(self._executor.submit(self._parse_next_batch))

    def close(self) -> None:
        """Cancel pending batches and stop prefetching."""
        self._batch_size = 0
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _parse_next_batch(self) -> tuple[RecordBatch, float] | None:
        """Return the next batch and the fraction read, or None at the end of the records."""
        batch = self._parser.parse_batch(islice(self._records, self._batch_size), _MAX_BATCH_CHARACTERS)
        return (batch, self._fraction_read) if batch.messages or batch.skipped else None

    def _stream_until_error(self, exported: ExportedChat) -> Iterator[Any]:
        """Yield the records of `exported`; on a BackscrollError, save it for later and stop."""
        try:
            for record, self._fraction_read in stream_records(exported):
                yield record
        except BackscrollError as error:
            self._error = error
