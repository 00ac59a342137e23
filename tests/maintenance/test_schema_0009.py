"""A database and a backup that were written at schema 0009 open whole.

The sample has a row in every table. It holds the forum Potters, and the tombstones of an erased group. Its inbox has
a question and a vote that the bot was working on, and another of each that it had not processed yet.
"""

import asyncio
import json
import time

import pytest

from backscroll.bot.ui.keyboards import ButtonPayload
from backscroll.cli.wiring import open_database
from backscroll.core.settings import Settings
from backscroll.core.text.terms import compute_term_weights
from backscroll.storage.db.database import Database
from backscroll.storage.db.schema import migrate_database
from backscroll.storage.privacy.erasure_log import ErasureKind, find_erasure_targets, read_erasure_log
from tests.bot.conftest import score_relevance
from tests.bot.process import BotProcess, wait_until
from tests.chat_builders import fetch_rows
from tests.credentials import make_token
from tests.database_samples import SCHEMA_0009_BACKUP, dump_database, fetch_columns, load_without_migrating
from tests.fakes.cohere import FakeCohere
from tests.fakes.openai import FakeOpenAI
from tests.fakes.telegram import FakeTelegram
from tests.fakes.telegram_chats import BotMessage
from tests.maintenance.backup.test_backup import restore_from_file

GROUP_KEY, ERASED_GROUP_KEY = 1, 2
GROUP_ID = -1000000000501
USER_IDS = {"Ann": 101, "Ben": 102, "Cat": 103}
PASSWORD = make_token(16)
KILN_QUESTION_ID, KILN_ANSWER_ID, DELETED_ID, ERASED_ID, CLAY_ANSWER_ID = 48, 49, 50, 51, 53
ERASED_REPLY_ID, *KILN_REPLY_IDS = 58, 60, 63
"""The bot's replies that cite ERASED_ID and KILN_ANSWER_ID."""
CLAIMED_QUESTION_ID, UNPROCESSED_QUESTION_ID = 64, 65


@pytest.fixture(params=["restored", "migrated in place"])
async def upgraded_database(request, database):
    """Return the sample at the latest schema, before any command has opened it."""
    if request.param == "restored":
        await restore_from_file(SCHEMA_0009_BACKUP, database.url, replace=False)
    else:
        await load_without_migrating(database, SCHEMA_0009_BACKUP)
        await migrate_database(database)
    return database


@pytest.fixture(scope="module")
def original_url(create_database):
    """Return the URL of the sample at schema 0009. It is shared, so tests must not modify it."""
    url = create_database()
    asyncio.run(load_without_migrating(Database(url), SCHEMA_0009_BACKUP))
    return url


async def test_every_row_and_sequence_survives(upgraded_database, original_url):
    columns, expected = await fetch_columns(original_url), await dump_database(original_url)
    assert all(expected[table] for table in columns)
    assert (len(expected["messages"]), len(expected["inbox"])) == (55, 4)
    assert (await dump_database(upgraded_database.url, columns)).items() >= expected.items()


async def test_migrations_backfill_deletion_marks_quotes_and_the_erasure_log(upgraded_database):
    marks_sql = "SELECT chat, message, confirmed_at, due_at <= now() FROM deletion_marks"
    assert await fetch_rows(upgraded_database, marks_sql) == [(GROUP_KEY, DELETED_ID, None, True)]

    quotes_sql = "SELECT reply, message, is_erased FROM bot_quotes WHERE (chat, room, receiver) = (:chat, :room, 0)"
    assert set(await fetch_rows(upgraded_database, quotes_sql, chat=GROUP_KEY, room=GROUP_ID)) == {
        (ERASED_REPLY_ID, ERASED_ID, True),
        *(
            (reply_id, quoted_id, False)
            for reply_id in KILN_REPLY_IDS
            for quoted_id in (KILN_QUESTION_ID, KILN_ANSWER_ID)
        ),
    }

    async with upgraded_database.transaction() as tx:
        erased_chats = await find_erasure_targets(tx, ErasureKind.CHAT, await read_erasure_log(tx))
    assert [row.chat for row in erased_chats] == [ERASED_GROUP_KEY]

    groups_sql = "SELECT has_visible_history, shares_history, joins_recorded_since IS NOT NULL FROM groups"
    assert await fetch_rows(upgraded_database, groups_sql) == [(None, False, True)]
    assert await fetch_rows(upgraded_database, "SELECT superseded_by FROM facts") == [(None,), (None,)]


async def test_first_command_masks_credentials_in_the_index_and_keeps_their_sources(upgraded_database):
    async def fetch_password_passages():
        sql = "SELECT text FROM passages WHERE text LIKE '%password%'"
        return [text for (text,) in await fetch_rows(upgraded_database, sql)]

    async def count_password_terms():
        (weights,) = compute_term_weights(GROUP_KEY, [PASSWORD])
        return len(
            await fetch_rows(
                upgraded_database, "SELECT 1 FROM term_counts WHERE term = ANY(:terms)", terms=list(weights)
            )
        )

    before = await dump_database(upgraded_database.url)
    assert [PASSWORD in text for text in await fetch_password_passages()] == [True, True]
    assert await count_password_terms()

    async with open_database(Settings(database_url=upgraded_database.url)):
        pass
    after = await dump_database(upgraded_database.url)
    assert [PASSWORD in text for text in await fetch_password_passages()] == [False, False]
    assert not await count_password_terms()
    assert len(after["passages"]) == len(before["passages"])
    for table in ("messages", "document_parts", "facts"):
        assert after[table] == before[table], table
    assert await fetch_rows(upgraded_database, "SELECT key FROM chats WHERE needs_masking") == []


async def recreate_group(telegram, database):
    """Return the sample's group in `telegram`, with its members, its messages and its unanswered button presses."""
    ann, *members = [telegram.create_user(name, id=user_id) for name, user_id in USER_IDS.items()]
    group = telegram.create_group("Potters", ann, members, forum=True, id=GROUP_ID)
    group.add_bot(ann, notify_bot=False)
    for message_id, text in await fetch_rows(database, "SELECT id, text FROM messages WHERE hidden = 0"):
        group.messages[message_id] = group.build_message_json(message_id) | {"text": text}
    group.bot_messages += [
        BotMessage(group, reply_id, "An answer", [], []) for reply_id in (ERASED_REPLY_ID, *KILN_REPLY_IDS)
    ]
    group.take_unread()
    for (raw,) in await fetch_rows(database, "SELECT raw FROM inbox"):
        match json.loads(raw):
            case {"message": message}:
                group.messages[message["message_id"]] = message
            case {"callback_query": {"id": query_id}}:
                telegram.callback_query_times[query_id] = time.monotonic()
    group.last_message_id = max(group.messages)
    return group


@pytest.fixture
async def group(upgraded_database):
    """Yield the sample's group on a fake Telegram server."""
    with FakeTelegram() as telegram:
        yield await recreate_group(telegram, upgraded_database)


def test_bot_completes_the_pending_questions_votes_and_backfilled_work(upgraded_database, group):
    telegram, erased_reply = group.telegram, group.bot_messages[0]
    with FakeOpenAI() as openai, FakeCohere(score_relevance) as cohere:
        settings = openai.environment | cohere.environment | {"EMBEDDING_MODEL": "openai:text-embedding-3-small"}
        with BotProcess(telegram, upgraded_database.url, **settings) as bot:
            bot.wait_until_idle()
            answers = {answer.reply_to: answer for answer in group.take_unread()}
            assert "ninth of each month" in answers[CLAIMED_QUESTION_ID].text
            assert group.get_link(group.messages[CLAY_ANSWER_ID]) in answers[CLAIMED_QUESTION_ID].links
            assert "washed on Mondays" in answers[UNPROCESSED_QUESTION_ID].text

            assert list(telegram.callback_answers.values()) == ["Thanks, noted."] * 2
            votes = dict(bot.run_sql("SELECT person, up FROM votes"))
            assert votes == {USER_IDS["Ann"]: True, USER_IDS["Ben"]: False, USER_IDS["Cat"]: True}

            wait_until(lambda: erased_reply.previous_texts, "the redaction of the erased quote")
            wait_until(lambda: bot.run_sql("SELECT FROM deletion_marks WHERE confirmed_at IS NOT NULL"), "the recheck")
            assert bot.run_sql("SELECT FROM inbox") == []
            assert "Traceback" not in bot.log


def test_posted_buttons_still_parse():
    """Buttons that are already in Telegram carry these values in their callback data."""
    posted_actions = """pick cancel vote page optout name agree restore menu set retain approve erase import fact facts
        note memory notes choice forgetme learn doc docs links"""
    for action in posted_actions.split():
        payload = ButtonPayload.unpack(f"b:{action}:1:2 0")
        assert (payload.action, payload.chat, payload.value) == (action, 1, "2 0")
