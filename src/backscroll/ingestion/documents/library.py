"""Adds, replaces and removes a chat's documents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from backscroll.core.errors import BackscrollError
from backscroll.core.models.documents import MAX_CHUNKS, Chunk
from backscroll.core.models.records import Audience, ChatKey, PassageId
from backscroll.ingestion.documents.attachments import PASSAGE_BATCH_SIZE, enable_link_reading, remove_passages
from backscroll.ingestion.documents.budget import estimate_chunk_tokens
from backscroll.ingestion.documents.sections import DocumentErrorCode, UnreadableDocumentError
from backscroll.storage import documents as storage
from backscroll.storage.attachments import is_link_reading_enabled
from backscroll.storage.chats.chats import list_chats, lock_chat
from backscroll.storage.db.database import Database, Transaction
from backscroll.storage.index.passages import allocate_passage_ids, update_passages
from backscroll.storage.privacy.erasure_log import ErasureKind, log_erasure

REFRESH_INTERVAL = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class ParsedDocument:
    """A freshly parsed version of a document, not yet stored."""

    name: str
    chunks: Sequence[Chunk]
    path: str | None = None
    max_pages: int | None = None
    is_unreached: Callable[[Chunk], bool] = lambda _: False
    """Whether a stored chunk belongs to a page that this crawl could not reach, and so must be kept."""


@dataclass(slots=True)
class DocumentDiff:
    """The difference between the stored chunks of a document and a newly parsed version."""

    is_new: bool
    added: list[Chunk] = field(default_factory=list)
    removed: list[PassageId] = field(default_factory=list)
    moved: dict[PassageId, Chunk] = field(default_factory=dict)
    unchanged_count: int = 0
    """The number of chunks with unchanged text, including those in `moved`."""

    @property
    def token_count(self) -> int:
        """The estimated tokens needed to embed the added chunks."""
        return estimate_chunk_tokens(self.added)


async def preview_changes(database: Database, chat_key: ChatKey, parsed: ParsedDocument) -> DocumentDiff:
    """Return the changes that saving `parsed` would make, without storing anything."""
    async with database.transaction() as tx:
        return await _diff_document(
            tx, chat_key, await storage.find_document_id(tx, chat_key, parsed.name, parsed.path), parsed
        )


async def save_document(
    database: Database, chat_key: ChatKey, parsed: ParsedDocument, *, expected_document_id: int | None = None
) -> DocumentDiff:
    """Store and index `parsed`, replacing its previous version, and return the changes.

    Chunks with unchanged text keep their passages and vectors. Raise BackscrollError if the chat or the document
    `expected_document_id` no longer exists, or if the chat's chunk limit would be exceeded.
    """
    async with database.transaction() as tx:
        await lock_chat(tx, chat_key)
        document_id = await storage.find_document_id(tx, chat_key, parsed.name, parsed.path)
        if not await list_chats(tx, Audience.from_chats(chat_key)) or expected_document_id not in (None, document_id):
            raise BackscrollError("The chat or the document was removed while it was being read.")
        diff = await _diff_document(tx, chat_key, document_id, parsed)
        if await storage.count_chunks(tx, chat_key) + len(diff.added) - len(diff.removed) > MAX_CHUNKS:
            reason = f"would bring the chat's documents past {MAX_CHUNKS:,} passages: remove some first"
            raise UnreadableDocumentError(reason, DocumentErrorCode.FULL, MAX_CHUNKS)
        document_id = document_id or await storage.create_document(tx, chat_key, parsed.name)
        refresh_interval = REFRESH_INTERVAL if parsed.max_pages else None
        await storage.record_document_read(tx, chat_key, document_id, parsed.path, parsed.max_pages, refresh_interval)
        await _delete_chunks(tx, chat_key, diff.removed)
        await storage.update_chunk_labels(tx, chat_key, diff.moved)
        passage_ids = await allocate_passage_ids(tx, len(diff.added))
        await storage.insert_chunks(tx, chat_key, document_id, dict(zip(passage_ids, diff.added, strict=True)))
        has_more = await _index_next_batch(tx, chat_key) is not None
    if has_more:
        await index_documents(database, chat_key)
    return diff


async def remove_document(tx: Transaction, chat_key: ChatKey, document_id: int) -> bool:
    """Delete a document with its chunks and passages, and return whether it existed."""
    await lock_chat(tx, chat_key)
    await log_erasure(tx, ErasureKind.DOCUMENT, chat=chat_key, id=document_id)
    await _delete_chunks(tx, chat_key, list(await storage.load_chunks(tx, chat_key, document_id)))
    return await storage.delete_document(tx, chat_key, document_id)


async def transfer_documents(tx: Transaction, source_key: ChatKey, target_key: ChatKey) -> None:
    """Move the documents and link reading of `source_key` to `target_key` when the two chats are merged.

    The caller holds both chats' locks.
    """
    if await is_link_reading_enabled(tx, source_key):
        await enable_link_reading(tx, target_key)
    await storage.move_documents(tx, source_key, target_key)
    below_id: int | None = 0
    while below_id is not None:
        below_id = await _index_next_batch(tx, target_key, below_id)


async def index_documents(database: Database, chat_key: ChatKey) -> None:
    """Index every chunk that has no passage, one batch per transaction, so that messages are not blocked."""
    below_id: int | None = 0
    while below_id is not None:
        async with database.transaction() as tx:
            await lock_chat(tx, chat_key)
            below_id = await _index_next_batch(tx, chat_key, below_id)


async def _index_next_batch(tx: Transaction, chat_key: ChatKey, below_id: int = 0) -> int | None:
    """Index one batch of chunks below `below_id`; return the id to continue from, or None if done."""
    passages = await storage.list_unindexed_passages(tx, chat_key, below_id, PASSAGE_BATCH_SIZE)
    await update_passages(tx, chat_key, add=passages)
    return passages[-1].id if len(passages) == PASSAGE_BATCH_SIZE else None


async def _delete_chunks(tx: Transaction, chat_key: ChatKey, passage_ids: Sequence[PassageId]) -> None:
    """Delete the chunks `passage_ids` and their passages."""
    await storage.delete_chunks(tx, chat_key, passage_ids)
    await remove_passages(tx, chat_key, passage_ids)


async def _diff_document(
    tx: Transaction, chat_key: ChatKey, document_id: int | None, parsed: ParsedDocument
) -> DocumentDiff:
    """Compare `parsed` with the stored chunks of `document_id` by text, and return the difference."""
    stored = await storage.load_chunks(tx, chat_key, document_id)
    unmatched = {chunk.text: passage_id for passage_id, chunk in stored.items()}
    diff, seen_texts = DocumentDiff(is_new=document_id is None), set()
    for chunk in parsed.chunks:
        # Text repeated on every page is stored once.
        if chunk.text in seen_texts:
            continue
        seen_texts.add(chunk.text)
        if (passage_id := unmatched.pop(chunk.text, None)) is None:
            diff.added.append(chunk)
        else:
            diff.unchanged_count += 1
            if stored[passage_id] != chunk:
                diff.moved[passage_id] = chunk
    diff.removed = [passage_id for passage_id in unmatched.values() if not parsed.is_unreached(stored[passage_id])]
    return diff
