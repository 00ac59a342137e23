"""Interactive queries must not scan a large chat. Rows read are measured with Postgres statistics."""

from datetime import timedelta

import pytest

from backscroll.core.models.records import OPERATOR
from backscroll.core.models.senders import derive_sender_id
from backscroll.maintenance.privacy.erasure import erase_batch
from backscroll.storage.chats import activity
from backscroll.storage.chats.chats import get_chat_size
from backscroll.storage.privacy import bans, user_data
from backscroll.storage.privacy.removal import MessageSelection, count_messages
from backscroll.storage.search import browsing, trends
from backscroll.storage.search.threads import load_active_threads
from tests.chat_builders import START, create_chat

MESSAGE_COUNT = 30_000
FREQUENT_SENDER_ID, RARE_SENDER_ID = 1, 2
INSERT_MESSAGES_SQL = f"""
    INSERT INTO messages (chat, id, sent_at, sender_id, sender_name, text, topic, role, reactions, live)
    SELECT :chat, n, CAST(:start AS timestamptz) + n * interval '1 minute',
        CASE n WHEN 9 THEN {RARE_SENDER_ID} ELSE {FREQUENT_SENDER_ID} END, 'Ana', 'Some words', n % 3, 0, 0, true
    FROM generate_series(1, {MESSAGE_COUNT}) n
"""
ROWS_READ_SQL = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
    WHERE relnamespace = CAST('public' AS regnamespace)
"""


@pytest.fixture
def database_url(create_database):
    """Return a new database: in a reused one, the dead rows of earlier tests would count as rows read."""
    return create_database()


async def test_no_interactive_query_scans_the_whole_chat(database):
    chat_key, end = (await create_chat(database, [])).key, START + timedelta(minutes=MESSAGE_COUNT)
    recent_start = end - timedelta(hours=2)
    async with database.transaction() as tx:
        await tx.execute(INSERT_MESSAGES_SQL, chat=chat_key, start=START)
        await tx.execute("ANALYZE messages")
    queries = {
        "size": lambda tx: get_chat_size(tx, chat_key),
        "activity": lambda tx: trends.count_messages_by_period(tx, OPERATOR, chat_key, [START, recent_start]),
        "history": lambda tx: activity.has_imported_messages(tx, chat_key),
        "last message time": lambda tx: activity.get_last_message_time(
            tx, chat_key, FREQUENT_SENDER_ID, None, recent_start
        ),
        "summary": lambda tx: load_active_threads(tx, OPERATOR, chat_key, recent_start, end, None),
        "thread": lambda tx: browsing.load_thread(tx, OPERATOR, chat_key, 500),
        "banned": lambda tx: bans.count_banned_messages_by_user(tx, chat_key, 10),
        "user messages": lambda tx: user_data.list_user_message_ids(tx, chat_key, RARE_SENDER_ID),
        "user names": lambda tx: user_data.get_user_names_by_chat(tx, RARE_SENDER_ID),
        "by name": lambda tx: user_data.list_name_only_message_ids(tx, chat_key, [derive_sender_id("Vera")]),
        "expiring": lambda tx: count_messages(tx, MessageSelection(chat_key, before=START + timedelta(hours=1))),
        "retention": lambda tx: erase_batch(tx, MessageSelection(chat_key, before=START)),
    }
    rows_read = {}
    for name, query in queries.items():
        async with database.transaction() as tx:
            before = await tx.fetch_value(ROWS_READ_SQL)
            await query(tx)
            rows_read[name] = await tx.fetch_value(ROWS_READ_SQL) - before
    assert rows_read["expiring"] >= 59
    assert {name: row_count for name, row_count in rows_read.items() if row_count > MESSAGE_COUNT / 30} == {}
