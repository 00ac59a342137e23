"""Chat erasure reaches every table. The tables are read from the Postgres catalog, not from the registry."""

from backscroll.maintenance.privacy.erasure import erase_chat
from tests.chat_builders import create_chat, fetch_rows, make_message
from tests.database_samples import SCHEMA_0009_BACKUP, fetch_columns, fill_empty_tables
from tests.maintenance.backup.test_backup import restore_from_file

SAMPLE_CHAT_KEY = 1


async def count_rows_by_table(database, chat_key):
    """Return the number of rows of `chat_key` in each table that has a `chat` column."""
    tables = [table for table, columns in (await fetch_columns(database.url)).items() if "chat" in columns]
    return {
        table: len(await fetch_rows(database, f"SELECT 1 FROM {table} WHERE chat = :chat", chat=chat_key))
        for table in tables
    }


async def test_erasing_a_chat_leaves_only_its_tombstones_and_aliases(database):
    await restore_from_file(SCHEMA_0009_BACKUP, database.url)
    await fill_empty_tables(database.url)
    other_chat = await create_chat(database, [make_message(1, "Ana", "Compost arrives on Saturday")])
    other_counts = await count_rows_by_table(database, other_chat.key)
    assert all((await count_rows_by_table(database, SAMPLE_CHAT_KEY)).values())

    async with database.transaction() as tx:
        await erase_chat(tx, SAMPLE_CHAT_KEY)
    remaining = {table for table, count in (await count_rows_by_table(database, SAMPLE_CHAT_KEY)).items() if count}
    assert remaining == {"chat_aliases", "message_tombstones", "sender_tombstones"}
    assert await fetch_rows(database, "SELECT count(*) FROM votes") == [(0,)]
    assert await fetch_rows(database, "SELECT target FROM triples") == [("Porto",)]
    assert await count_rows_by_table(database, other_chat.key) == other_counts


async def test_every_table_without_a_chat_column_is_accounted_for(database_url):
    """`delete_chat` finds tables by their `chat` column, so a new table without one needs its own decision."""
    deleted_by_cascade = {"votes", "triples"}
    transient = {"inbox", "seen_updates", "allowances", "processes", "sorting", "sends", "flood_waits"}
    not_owned_by_a_chat = {"state", "embedding_models", "memory_choices", "forgotten_people", "erasure_log"}
    tables = {table for table, columns in (await fetch_columns(database_url)).items() if "chat" not in columns}
    assert tables == {"chats", *deleted_by_cascade, *transient, *not_owned_by_a_chat}
