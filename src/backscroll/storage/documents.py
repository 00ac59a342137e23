"""A chat's documents and their chunks. Writers hold the chat's lock."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from backscroll.core.models.documents import Chunk, Document
from backscroll.core.models.records import NO_TOPIC, Audience, ChatKey, MessageId, Origin, Passage, PassageId
from backscroll.storage.db.database import Transaction

_SELECT_DOCUMENTS_SQL = """
    SELECT id, name, path, most_pages AS max_pages, read_at, failure, parts.* FROM documents d, LATERAL (
        SELECT count(*) AS passage_count, count(DISTINCT split_part(url, '#', 1)) AS page_count FROM document_parts
        WHERE chat = d.chat AND document = d.id
    ) parts WHERE chat = :chat
"""


async def list_documents(tx: Transaction, audience: Audience, chat_key: ChatKey) -> list[Document]:
    """Return the chat's documents by name; none if `audience` cannot read the chat."""
    if not audience.can_read(chat_key):
        return []
    return await tx.fetch_objects(Document, f"{_SELECT_DOCUMENTS_SQL} ORDER BY lower(name), id", chat=chat_key)


async def find_document_id(tx: Transaction, chat_key: ChatKey, name: str, path: str | None) -> int | None:
    """Return the id of the document with `path`, or else with `name`; or None.

    The path has priority because a file's name depends on whether it was added alone or with its directory.
    """
    sql = """
        SELECT id FROM documents WHERE chat = :chat AND (name = :name OR path = :path)
        ORDER BY (path = :path) IS NOT TRUE
    """
    document_id: int | None = await tx.fetch_value(sql, chat=chat_key, name=name, path=path)
    return document_id


async def create_document(tx: Transaction, chat_key: ChatKey, name: str) -> int:
    """Insert an empty document named `name`, and return its id."""
    sql = "INSERT INTO documents (chat, name) VALUES (:chat, :name) RETURNING id"
    return int(await tx.fetch_value(sql, chat=chat_key, name=name))


async def record_document_read(
    tx: Transaction,
    chat_key: ChatKey,
    document_id: int,
    path: str | None,
    max_pages: int | None,
    refresh_interval: timedelta | None,
) -> None:
    """Record a successful read, and schedule a refresh after `refresh_interval` unless that is None."""
    await tx.execute(
        """
        UPDATE documents SET path = coalesce(:path, path), most_pages = :max_pages, failure = NULL,
            read_at = now(), due_at = now() + CAST(:refresh_interval AS interval)
        WHERE chat = :chat AND id = :document
        """,
        chat=chat_key,
        document=document_id,
        path=path,
        max_pages=max_pages,
        refresh_interval=refresh_interval,
    )


async def record_refresh_failure(tx: Transaction, chat_key: ChatKey, document_id: int, failure: str) -> None:
    """Store `failure` as the reason that the document's last refresh failed."""
    sql = "UPDATE documents SET failure = :failure WHERE chat = :chat AND id = :document"
    await tx.execute(sql, chat=chat_key, document=document_id, failure=failure)


async def claim_due_document(tx: Transaction, refresh_interval: timedelta) -> tuple[ChatKey, Document] | None:
    """Return the document that is most overdue for a refresh, with its chat; or None.

    Postpones it by `refresh_interval` at once, so that no other process claims it too.
    """
    due = await tx.fetch_row(
        """
        UPDATE documents SET due_at = now() + CAST(:refresh_interval AS interval) WHERE (chat, id) = (
            SELECT chat, id FROM documents WHERE due_at <= now() ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED
        ) RETURNING chat, id
        """,
        refresh_interval=refresh_interval,
    )
    if not due:
        return None
    (document,) = await tx.fetch_objects(Document, f"{_SELECT_DOCUMENTS_SQL} AND id = :id", chat=due.chat, id=due.id)
    return due.chat, document


async def delete_document(tx: Transaction, chat_key: ChatKey, document_id: int) -> bool:
    """Delete the document's row, but not its chunks; return whether it existed."""
    return bool(
        await tx.execute("DELETE FROM documents WHERE chat = :chat AND id = :id", chat=chat_key, id=document_id)
    )


async def move_documents(tx: Transaction, source: ChatKey, target: ChatKey) -> None:
    """Move documents and chunks, but not passages, from chat `source` to `target`, skipping names that it has."""
    await tx.execute(
        """
        WITH moved AS (
            UPDATE documents d SET chat = :target
            WHERE chat = :source AND NOT EXISTS (SELECT FROM documents WHERE chat = :target AND name = d.name)
            RETURNING id
        )
        UPDATE document_parts SET chat = :target WHERE chat = :source AND document IN (SELECT id FROM moved)
        """,
        source=source,
        target=target,
    )


async def load_chunks(tx: Transaction, chat_key: ChatKey, document_id: int | None) -> dict[PassageId, Chunk]:
    """Return the document's chunks by passage id, in descending id order."""
    sql = """
        SELECT passage, label, text, url FROM document_parts
        WHERE chat = :chat AND document = :document ORDER BY passage DESC
    """
    rows = await tx.fetch_rows(sql, chat=chat_key, document=document_id)
    return {row.passage: Chunk(row.label, row.text, row.url) for row in rows}


async def count_chunks(tx: Transaction, chat_key: ChatKey) -> int:
    """Return the number of chunks in all of the chat's documents."""
    return int(await tx.fetch_value("SELECT count(*) FROM document_parts WHERE chat = :chat", chat=chat_key))


async def insert_chunks(
    tx: Transaction, chat_key: ChatKey, document_id: int, chunks: Mapping[PassageId, Chunk]
) -> None:
    """Insert the document's `chunks`, keyed by passage id."""
    await tx.copy_records(
        "document_parts",
        ["chat", "passage", "document", "label", "text", "url"],
        (
            (chat_key, passage_id, document_id, chunk.label, chunk.text, chunk.url)
            for passage_id, chunk in chunks.items()
        ),
    )


async def update_chunk_labels(tx: Transaction, chat_key: ChatKey, chunks: Mapping[PassageId, Chunk]) -> None:
    """Update the label and URL of each of `chunks` and of its passage."""
    for table, key in (("document_parts", "passage"), ("passages", "id")) if chunks else ():
        await tx.execute(
            f"""
            UPDATE {table} old SET label = new.label, url = new.url
            FROM unnest(CAST(:ids AS bigint[]), CAST(:labels AS text[]), CAST(:urls AS text[])) AS new(id, label, url)
            WHERE old.chat = :chat AND old.{key} = new.id
            """,
            chat=chat_key,
            ids=list(chunks),
            labels=[chunk.label for chunk in chunks.values()],
            urls=[chunk.url for chunk in chunks.values()],
        )


async def delete_chunks(tx: Transaction, chat_key: ChatKey, passage_ids: Collection[PassageId]) -> None:
    """Delete the chunks with `passage_ids`, but not their passages."""
    await tx.execute(
        "DELETE FROM document_parts WHERE chat = :chat AND passage = ANY(:ids)", chat=chat_key, ids=list(passage_ids)
    )


async def list_unindexed_passages(tx: Transaction, chat_key: ChatKey, below_id: int, count: int) -> list[Passage]:
    """Return passages for up to `count` chunks below `below_id` that are not indexed yet, highest id first."""
    rows = await tx.fetch_rows(
        """
        SELECT passage, (SELECT read_at FROM documents WHERE chat = :chat AND id = document), text, label, url
        FROM document_parts part WHERE chat = :chat AND passage < :below
            AND NOT EXISTS (SELECT FROM passages WHERE chat = :chat AND id = part.passage OFFSET 0)
        ORDER BY passage DESC LIMIT :count
        """,
        chat=chat_key,
        below=below_id,
        count=count,
    )
    return [
        Passage(
            id=row.passage,
            burst=MessageId(0),
            message_ids=(),
            sent_at=row.read_at,
            sender_id=None,
            topic=NO_TOPIC,
            text=row.text,
            is_evidence=True,
            origin=Origin.DOCUMENT,
            label=row.label,
            url=row.url,
        )
        for row in rows
    ]
