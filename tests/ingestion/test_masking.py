"""Credentials never enter the index, however they are split, and leave an index that was built without masking."""

import random

from backscroll.cli.wiring import open_database
from backscroll.core.masking.masks import MASK
from backscroll.core.models.records import OPERATOR, Origin, Passage
from backscroll.core.settings import Settings
from backscroll.core.text.terms import get_term_ids
from backscroll.ingestion.documents.chunking import split_text
from backscroll.ingestion.documents.formats import RawFile
from backscroll.ingestion.documents.parser_process import SandboxedParser
from backscroll.ingestion.indexing import reindex_window
from backscroll.ingestion.pipeline import ingest_messages
from backscroll.storage.index.passage_rows import encode_passages
from backscroll.storage.index.passages import IndexWriter, allocate_passage_ids
from backscroll.storage.search.browsing import load_thread
from tests.chat_builders import START, create_chat, fetch_rows, make_message
from tests.credentials import make_key_lines, make_seed_words, to_pem

WORDS = make_seed_words(seed=3)
KEY_LINES = make_key_lines()
MESSAGES = [
    make_message(1, "Ben", f"Why is this key refused?\n{to_pem(KEY_LINES)}"),
    make_message(2, "Chen", "My config has rpcpassword=tulip42 and nothing else"),
    make_message(3, "Ana", "Restoring fails with these:"),
    *(make_message(4 + index, "Ana", f"{index + 1}. {word}", 4 + index / 10) for index, word in enumerate(WORDS)),
    make_message(20, "Eva", "Never post those", reply_to=5),
]


async def assert_index_is_masked(database, chat):
    """Assert that the passages of `chat` keep the prose of `MESSAGES`, and that no credential is a text or a term."""
    indexed = "\n".join(text for (text,) in await fetch_rows(database, "SELECT text FROM passages"))
    assert f"rpcpassword={MASK} and nothing else" in indexed and "Why is this key refused?" in indexed
    assert not [secret for secret in ("tulip42", *WORDS, *KEY_LINES) if secret in indexed]
    terms = {term for (term,) in await fetch_rows(database, "SELECT term FROM term_counts")}
    assert get_term_ids(chat.key, "config")[0] in terms
    assert not terms & {get_term_ids(chat.key, word)[0] for word in ("tulip42", *WORDS)}


async def test_messages_are_masked_in_any_order_of_arrival(database):
    chat = await create_chat(database, [])
    for message in random.Random(5).sample(MESSAGES, len(MESSAGES)):
        async with database.transaction() as tx:
            await ingest_messages(tx, chat, [message])
    await assert_index_is_masked(database, chat)


async def test_a_thread_masks_the_part_of_a_seed_phrase_that_it_shows(database):
    chat = await create_chat(database, MESSAGES)
    async with database.transaction() as tx:
        thread = await load_thread(tx, OPERATOR, chat.key, 5)
    assert f"2. {MASK}" in [message.text for message in thread]
    assert not [word for word in WORDS for message in thread if word in message.text]


async def test_a_document_is_masked_before_it_is_split():
    async with SandboxedParser() as parser:
        parsed = await parser.parse(
            RawFile("setup.txt", f"Install this key.\n{to_pem(KEY_LINES)}\nThen restart.".encode())
        )
    (chunk,) = parsed.chunks
    assert chunk.text.startswith("Install this key.") and chunk.text.endswith("Then restart.")
    assert not [line for line in KEY_LINES if line in chunk.text]


async def test_opening_an_upgraded_database_masks_its_index_and_keeps_its_messages(
    database, database_url, monkeypatch, tmp_path
):
    with monkeypatch.context() as patch:
        patch.setattr(reindex_window, "mask_bursts", list)
        chat = await create_chat(database, MESSAGES)
    async with database.transaction() as tx:
        texts = [f"Setup\n{text}" for text in split_text(to_pem(KEY_LINES))]
        passages = [
            Passage(id, 0, (), START, None, 0, text, True, Origin.DOCUMENT, "setup.md › Setup")
            for id, text in zip(await allocate_passage_ids(tx, len(texts)), texts, strict=True)
        ]
        writer = IndexWriter(tx, chat.key)
        await writer.add_passages(encode_passages(chat.key, passages))
        await writer.flush_term_counts()
        await tx.execute("UPDATE chats SET needs_masking = true")
    assert await fetch_rows(database, "SELECT id FROM passages WHERE text LIKE '%tulip42%'")

    async with open_database(Settings(database_url=database_url, backscroll_home=tmp_path)):
        await assert_index_is_masked(database, chat)
    assert await fetch_rows(database, "SELECT text FROM messages ORDER BY id") == [
        (message.text,) for message in MESSAGES
    ]
    assert await fetch_rows(database, "SELECT needs_masking FROM chats") == [(False,)]
