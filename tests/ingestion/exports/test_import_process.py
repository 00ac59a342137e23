"""Importing a large export in a subprocess."""

import asyncio

import pytest

from backscroll.core.errors import BackscrollError, ExportError, ExportErrorCode
from backscroll.ingestion.exports.chats import list_exported_chats
from backscroll.ingestion.exports.import_process import (
    estimate_tokens_in_subprocess,
    import_in_subprocess,
    is_large_export,
)
from backscroll.ingestion.exports.importer import estimate_export_tokens
from backscroll.ingestion.pipeline import IngestCounts
from tests.chat_builders import create_chat, fetch_rows, make_export, make_export_record, write_export

SERVICE_RECORDS = [{"id": id, "type": "service"} for id in range(2, 9_000)]
TWO_BATCH_EXPORT = make_export(
    [
        make_export_record(1, "Ana", "where is the key?"),
        *SERVICE_RECORDS,
        make_export_record(9_000, "Ben", "under the pot"),
    ]
)


@pytest.fixture
def exported_chat(tmp_path):
    """Return an exported chat that is large enough to be imported in a subprocess."""
    [exported] = list_exported_chats(write_export(tmp_path / "result.json", TWO_BATCH_EXPORT))
    assert is_large_export(exported)
    return exported


async def test_cancelled_import_stops_and_the_next_one_completes_it(database, exported_chat):
    chat, progress_counts = await create_chat(database, []), []

    async def cancel_import(report):
        raise asyncio.CancelledError

    async def record_progress(report):
        progress_counts.append(report.counts)

    with pytest.raises(asyncio.CancelledError):
        await import_in_subprocess(database, exported_chat, target_chat=chat, on_progress=cancel_import)
    report = await import_in_subprocess(database, exported_chat, target_chat=chat, on_progress=record_progress)
    assert progress_counts == [IngestCounts(unchanged=1), IngestCounts(new=1, unchanged=1)]
    assert (report.counts, report.skipped) == (progress_counts[-1], {"service": len(SERVICE_RECORDS)})
    assert await fetch_rows(database, "SELECT text FROM passages ORDER BY id") == [
        ("where is the key?",),
        ("under the pot",),
    ]


async def test_progress_callback_can_abort_the_import_and_the_error_has_the_counts(database, exported_chat):
    async def abort_import(report):
        raise BackscrollError("The bot has left.")

    with pytest.raises(BackscrollError, match=r"The bot has left\. What was read is kept: 1 new"):
        await import_in_subprocess(
            database, exported_chat, target_chat=await create_chat(database, []), on_progress=abort_import
        )
    assert await fetch_rows(database, "SELECT importing_until FROM chats") == [(None,)]


async def test_subprocess_returns_the_estimate_and_the_error_code(exported_chat):
    assert await estimate_tokens_in_subprocess(exported_chat) == await estimate_export_tokens(exported_chat) > 0
    exported_chat.path.write_bytes(exported_chat.path.read_bytes()[:-40])
    with pytest.raises(ExportError, match="cut off") as error:
        await estimate_tokens_in_subprocess(exported_chat)
    assert error.value.code == ExportErrorCode.DAMAGED
