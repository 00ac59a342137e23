"""Reindexes the windows around changed messages. One batch is derived while Postgres writes another."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from backscroll.core.models.records import ChatKey, Message, MessageId, MessagePosition, Passage, PassageId, ReplyLink
from backscroll.ingestion.documents.attachments import sync_attachments
from backscroll.ingestion.indexing.passages import derive_passages
from backscroll.ingestion.indexing.reindex_window import ReindexWindow, load_reindex_windows
from backscroll.ingestion.threads.reply_model import CONTEXT_WINDOW_SIZE
from backscroll.storage.db.database import Transaction
from backscroll.storage.index.passage_rows import PassageRow, encode_passages
from backscroll.storage.index.passages import IndexWriter

_BURSTS_PER_BATCH = 800
_MAX_PENDING_BATCHES = 8
_MAX_INLINE_CHANGES = 100
"""Up to this many changes are derived faster inline than in a worker thread."""


class _IndexBatch(NamedTuple):
    """The derived rows for a set of messages, in the argument order of `IndexWriter.replace_passages`."""

    message_ids: set[MessageId]
    rows: list[PassageRow]
    passage_by_message: dict[MessageId, PassageId]
    links: Iterable[ReplyLink]


async def reindex_around(
    tx: Transaction,
    chat_key: ChatKey,
    positions: Sequence[MessagePosition],
    new_messages: Sequence[Message] = (),
    on_idle: Callable[[], None] = lambda: None,
) -> None:
    """Rebuild the passages, links and attachments affected by changes at `positions`.

    The caller holds the chat's lock. `new_messages` are the messages at `positions` that it has just inserted.
    """
    if not positions:
        return
    await sync_attachments(tx, chat_key, [position.id for position in positions])
    new_by_id = {message.id: message for message in new_messages}
    writer = IndexWriter(tx, chat_key, new_by_id)
    batches = _batch_windows(load_reindex_windows(tx, chat_key, sorted(positions), new_by_id))
    if len(positions) <= _MAX_INLINE_CHANGES:
        async for batch in batches:
            await writer.replace_passages(*_derive_batch(chat_key, batch))
    else:
        await _derive_and_write_concurrently(writer, chat_key, batches, on_idle)
    await writer.flush_term_counts()


async def _derive_and_write_concurrently(
    writer: IndexWriter, chat_key: ChatKey, batches: AsyncIterator[list[ReindexWindow]], on_idle: Callable[[], None]
) -> None:
    """Derive `batches` in a worker thread and write them in order. Call `on_idle` once the last is derived."""
    loop, executor = asyncio.get_running_loop(), ThreadPoolExecutor(1)
    pending: deque[asyncio.Future[_IndexBatch]] = deque()
    try:
        async for batch in batches:
            pending.append(loop.run_in_executor(executor, _derive_batch, chat_key, batch))
            if len(pending) > _MAX_PENDING_BATCHES:
                await writer.replace_passages(*await pending.popleft())
        pending[-1].add_done_callback(lambda _: on_idle())
        while pending:
            await writer.replace_passages(*await pending.popleft())
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


async def _batch_windows(windows: AsyncIterator[ReindexWindow]) -> AsyncIterator[list[ReindexWindow]]:
    """Yield `windows` in batches of about `_BURSTS_PER_BATCH` bursts, splitting large ones and joining small ones."""
    batch, burst_count = [], 0
    async for window in windows:
        for subwindow in _split_window(window):
            batch.append(subwindow)
            burst_count += len(subwindow.bursts)
            if burst_count >= _BURSTS_PER_BATCH:
                yield batch
                batch, burst_count = [], 0
    if batch:
        yield batch


def _split_window(window: ReindexWindow) -> Iterator[ReindexWindow]:
    """Yield `window` in parts of up to `_BURSTS_PER_BATCH` bursts, each preceded by its context.

    A burst's derived rows depend only on the `CONTEXT_WINDOW_SIZE` bursts before it.
    """
    removed_ids = window.removed_ids
    for start in range(window.start, max(len(window.bursts), window.start + 1), _BURSTS_PER_BATCH):
        context_size = min(start, CONTEXT_WINDOW_SIZE)
        yield ReindexWindow(window.bursts[start - context_size : start + _BURSTS_PER_BATCH], context_size, removed_ids)
        removed_ids = set()


def _derive_batch(chat_key: ChatKey, windows: Sequence[ReindexWindow]) -> _IndexBatch:
    """Return the encoded passages and links of `windows`. Overlapping windows derive identical rows."""
    message_ids: set[MessageId] = set()
    passages: dict[PassageId, Passage] = {}
    passage_by_message: dict[MessageId, PassageId] = {}
    links: dict[tuple[MessageId, MessageId], ReplyLink] = {}
    for window in windows:
        derived = derive_passages(window.bursts, window.start)
        message_ids.update(
            window.removed_ids, [message.id for burst in window.bursts[window.start :] for message in burst.messages]
        )
        passages |= {passage.id: passage for passage in derived.passages}
        passage_by_message |= derived.passage_by_message
        links |= {(link.burst, link.parent): link for link in derived.links}
    return _IndexBatch(
        message_ids, encode_passages(chat_key, list(passages.values())), passage_by_message, links.values()
    )
