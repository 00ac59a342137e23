"""Indexing of the links and files posted in a chat."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network

import pytest

from backscroll.core.models.records import MessageRole
from backscroll.ingestion.documents import attachment_reader
from backscroll.ingestion.documents.attachment_reader import AttachmentProcessor
from backscroll.ingestion.documents.attachments import disable_link_reading, enable_link_reading, enqueue_posted_file
from backscroll.ingestion.documents.budget import DocumentBudget
from backscroll.ingestion.documents.fetcher import UrlFetcher
from backscroll.ingestion.documents.formats import parse_file
from backscroll.ingestion.pipeline import ingest_messages
from backscroll.maintenance.privacy.erasure import erase_chat, erase_message, erase_messages, opt_out_user
from backscroll.maintenance.privacy.visibility import ban_user, hide_deleted_messages, set_topics_hidden, unban_user
from backscroll.storage.index.vectors import ensure_active_model
from backscroll.storage.privacy.removal import MessageSelection
from tests.chat_builders import SENDERS, START, create_chat, fetch_rows, make_message
from tests.fakes.website import FakeWebsite

BEN_ID = SENDERS["Ben"]


class InProcessParser:
    """Replaces SandboxedParser, without the subprocess."""

    async def parse(self, file):
        """Return the parsed `file`."""
        return parse_file(file)


def make_text_response(text):
    """Return a 200 text/plain response with `text`."""
    return 200, {"Content-Type": "text/plain"}, text.encode()


@pytest.fixture
def site():
    """Yield a fake website with one page, /a."""
    with FakeWebsite() as site:
        site.pages["/a"] = make_text_response("Quince ripens in October")
        yield site


@pytest.fixture
async def chat(database, site):
    """Return a chat with link reading enabled and one message that links to /a."""
    chat = await create_chat(database, [make_message(1, "Ben", f"see {site.url}/a.")])
    await run_in_transaction(database, enable_link_reading, chat.key)
    return chat


async def run_in_transaction(database, operation, *arguments):
    """Await `operation(tx, *arguments)` in a new transaction."""
    async with database.transaction() as tx:
        await operation(tx, *arguments)


async def process_attachments(database, chat, on_download=None, daily_tokens=0):
    """Process all due attachments of `chat` and return (text, message ids) of their passages.

    `on_download` is awaited during each file download.
    """

    async def download_file(file_id):
        if on_download:
            await on_download()
        return file_id.encode()

    async with UrlFetcher([ip_network("127.0.0.1")]) as fetcher:
        while await AttachmentProcessor(
            database, fetcher, InProcessParser(), download_file, DocumentBudget(database, daily_tokens)
        ).process_next(chat.key):
            pass
    return await fetch_rows(database, "SELECT text, message_ids FROM passages WHERE origin = 3 ORDER BY burst")


def make_edit(text):
    """Return Ben's message 1, edited to `text`."""
    return make_message(1, "Ben", text, edited_at=START + timedelta(hours=1))


REMOVAL_ACTIONS = {
    "forget": lambda tx, chat: erase_message(tx, chat.key, 1, BEN_ID, None),
    "opt out": lambda tx, chat: opt_out_user(tx, chat.key, BEN_ID),
    "retention": lambda tx, chat: erase_messages(tx, MessageSelection(chat.key, before=datetime.now(UTC))),
    "deleted": lambda tx, chat: hide_deleted_messages(tx, chat.key, [1]),
    "ban": lambda tx, chat: ban_user(tx, chat.key, BEN_ID, START + timedelta(days=1)),
    "topic": lambda tx, chat: set_topics_hidden(tx, chat.key, [0]),
    "edit": lambda tx, chat: ingest_messages(tx, chat, [make_edit("never mind")]),
    "turned off": lambda tx, chat: disable_link_reading(tx, chat.key),
    "chat erased": lambda tx, chat: erase_chat(tx, chat.key),
}


@pytest.mark.parametrize("action", REMOVAL_ACTIONS)
async def test_attachment_is_removed_with_its_message_even_during_processing(database, chat, site, action):
    assert await process_attachments(database, chat) == [("Quince ripens in October", [1])]
    await run_in_transaction(
        database, ingest_messages, chat, [replace(make_message(1, "Ben", f"{site.url}/a\nnotes.txt"), live=True)]
    )
    await run_in_transaction(database, enqueue_posted_file, chat.key, 1, "notes.txt", "Quince jam")
    assert (
        await process_attachments(database, chat, lambda: run_in_transaction(database, REMOVAL_ACTIONS[action], chat))
        == []
    )
    assert await fetch_rows(database, "SELECT 1 FROM waiting WHERE passage < 0") == []


async def test_a_restored_message_is_read_again_and_an_edit_that_keeps_the_link_is_not(database, chat, site):
    passages = await process_attachments(database, chat)
    await run_in_transaction(database, ingest_messages, chat, [make_edit(f"{site.url}/a is the one")])
    assert (await process_attachments(database, chat), site.requests) == (passages, ["/a"])
    await run_in_transaction(database, REMOVAL_ACTIONS["ban"], chat)
    await run_in_transaction(database, unban_user, chat.key, BEN_ID)
    assert await process_attachments(database, chat) == passages


async def test_duplicate_link_is_fetched_once_and_reassigned_when_its_message_is_erased(database, chat, site):
    await process_attachments(database, chat)
    question = make_message(3, "Eva", f"/ask {site.url}/b", role=MessageRole.QUESTION_TO_BOT)
    await run_in_transaction(database, ingest_messages, chat, [make_message(2, "Ana", f"{site.url}/a"), question])
    assert (await process_attachments(database, chat), site.requests) == ([("Quince ripens in October", [1])], ["/a"])
    await run_in_transaction(database, REMOVAL_ACTIONS["forget"], chat)
    assert await process_attachments(database, chat) == [("Quince ripens in October", [2])]


async def test_a_failing_page_is_tried_three_times(database, chat, site):
    site.pages["/a"] = (503, {}, b"")
    for _ in range(5):
        await process_attachments(database, chat)
        await fetch_rows(database, "UPDATE attachments SET due_at = now() WHERE due_at IS NOT NULL RETURNING chat")
    assert site.requests == ["/a"] * 3


async def test_backfilled_links_do_not_consume_the_quota_of_new_ones(database, chat, site, monkeypatch):
    monkeypatch.setattr(attachment_reader, "MAX_ATTACHMENTS_PER_DAY", 1)
    await run_in_transaction(database, ingest_messages, chat, [make_message(2, "Ana", f"{site.url}/newer")])
    await process_attachments(database, chat)
    new_messages = [replace(make_message(id, "Ana", f"{site.url}/{id}"), sent_at=datetime.now(UTC)) for id in (3, 4)]
    await run_in_transaction(database, ingest_messages, chat, new_messages)
    await process_attachments(database, chat)
    assert site.requests == ["/newer", "/4"]


async def test_hosted_model_defers_links_once_half_the_daily_budget_is_used(database, chat, site):
    site.pages["/b"] = make_text_response("Medlars ripen in November")
    await run_in_transaction(database, ingest_messages, chat, [make_message(2, "Ana", f"{site.url}/b")])
    await run_in_transaction(database, ensure_active_model, "openai:text-embedding-3-small")
    assert len(await process_attachments(database, chat, daily_tokens=14)) == 1
    assert (site.requests, await fetch_rows(database, "SELECT requests, tokens FROM spending")) == (["/b"], [(0, 7)])
    await fetch_rows(database, "UPDATE spending SET day = day - 1 RETURNING day")
    assert len(await process_attachments(database, chat, daily_tokens=14)) == 2


async def test_only_a_messages_first_links_and_a_files_first_passages_are_read(database, chat, site, monkeypatch):
    monkeypatch.setattr(attachment_reader, "MAX_CHUNKS_PER_ATTACHMENT", 2)
    site.pages["/a"] = make_text_response("\n\n".join(f"{number} {'word ' * 100}" for number in range(5)))
    await run_in_transaction(
        database,
        ingest_messages,
        chat,
        [make_message(2, "Ana", " ".join(f"{site.url}/{number}" for number in range(4)))],
    )
    assert len(await process_attachments(database, chat)) == 2
    assert sorted(site.requests) == ["/0", "/1", "/2", "/a"]
