"""Storing, updating and removing documents."""

import pytest

from backscroll.core.errors import BackscrollError
from backscroll.core.models.documents import Chunk
from backscroll.core.models.records import ChatKind
from backscroll.ingestion.documents import library
from backscroll.ingestion.documents.library import ParsedDocument, remove_document, save_document
from backscroll.maintenance.chat_upgrade import upgrade_to_supergroup
from backscroll.maintenance.privacy.erasure import erase_chat
from tests.chat_builders import create_chat, fetch_rows


def make_manual(*pages):
    """Return a parsed manual.pdf with one chunk for each text in `pages`."""
    return ParsedDocument(
        "manual.pdf", [Chunk(f"manual.pdf p. {number}", text) for number, text in enumerate(pages, 1)]
    )


async def test_update_queues_only_changed_passages_and_removal_deletes_all_rows(database, monkeypatch):
    monkeypatch.setattr(library, "PASSAGE_BATCH_SIZE", 2)
    chat_key = (await create_chat(database, [])).key
    await save_document(database, chat_key, make_manual("unpack", "descale", "boil", "pour", "unpack", "wipe"))
    assert len(await fetch_rows(database, "DELETE FROM waiting RETURNING passage")) == 5

    diff = await save_document(database, chat_key, make_manual("warning", "unpack", "descale weekly"))
    assert (len(diff.added), diff.unchanged_count, len(diff.removed)) == (2, 1, 4)
    queued_sql = "SELECT label, text, id IN (SELECT passage FROM waiting) FROM passages ORDER BY label"
    assert await fetch_rows(database, queued_sql) == [
        ("manual.pdf p. 1", "warning", True),
        ("manual.pdf p. 2", "unpack", False),
        ("manual.pdf p. 3", "descale weekly", True),
    ]
    async with database.transaction() as tx:
        await remove_document(tx, chat_key, await tx.fetch_value("SELECT id FROM documents"))
    for table in ("documents", "document_parts", "passages", "waiting", "term_counts"):
        assert await fetch_rows(database, f"SELECT 1 FROM {table}") == []


async def test_document_passages_per_chat_are_limited(database, monkeypatch):
    monkeypatch.setattr(library, "MAX_CHUNKS", 2)
    chat_key = (await create_chat(database, [])).key
    await save_document(database, chat_key, make_manual("unpack", "boil"))
    with pytest.raises(BackscrollError, match="past 2 passages"):
        await save_document(database, chat_key, make_manual("one", "two", "three"))
    assert await fetch_rows(database, "SELECT text FROM passages ORDER BY text") == [("boil",), ("unpack",)]


async def test_documents_move_on_upgrade_and_are_erased_with_their_chat(database):
    basic, upgraded = await create_chat(database, [], kind=ChatKind.BASIC_GROUP), await create_chat(database, [])
    await save_document(database, basic.key, make_manual("unpack"))
    async with database.transaction() as tx:
        await upgrade_to_supergroup(tx, basic.telegram_id, upgraded.telegram_id)
    assert await fetch_rows(database, "SELECT chat, text FROM passages") == [(upgraded.key, "unpack")]
    async with database.transaction() as tx:
        await erase_chat(tx, upgraded.key)
    with pytest.raises(BackscrollError, match="was removed"):
        await save_document(database, upgraded.key, make_manual("late"))
    assert await fetch_rows(database, "SELECT chat FROM documents UNION SELECT chat FROM document_parts") == []
