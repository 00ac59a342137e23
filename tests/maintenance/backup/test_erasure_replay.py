"""A restore replays the erasures and revocations of the replaced database."""

import asyncio
import json
from dataclasses import replace
from datetime import timedelta

import pytest

from backscroll.core.models.records import BOT_NUMBERING, ChatKind, make_message_id
from backscroll.core.models.senders import derive_sender_id
from backscroll.maintenance.backup import erasure_replay
from backscroll.maintenance.privacy import erasure
from backscroll.maintenance.privacy.visibility import ban_user, hide_deleted_messages
from backscroll.storage.chats.groups import update_group
from backscroll.storage.chats.member_joins import record_join
from backscroll.storage.db.database import Database
from backscroll.storage.db.state import write_state
from backscroll.storage.facts import update_memory_preferences
from tests.chat_builders import (
    SENDERS,
    START,
    create_chat,
    fetch_rows,
    make_export,
    make_export_record,
    make_message,
    write_export,
)
from tests.cli.test_import_and_docs import RECORDS, openai, run_cli
from tests.database_samples import SCHEMA_0006_BACKUP, dump_database, execute_sql, load_without_migrating
from tests.html_builders import make_message_html, write_pages
from tests.maintenance.backup.test_backup import restore_from_file, write_backup_file

__all__ = ["openai", "run_cli"]


def find_tables_containing(database_url, word):
    """Return the names of the tables with a row that contains `word`."""
    return [table for table, stored in asyncio.run(dump_database(database_url)).items() if word in str(stored)]


def count_messages(run_cli):
    """Return each chat's message count by title."""
    return {chat["title"]: chat["messages"] for chat in json.loads(run_cli("chats", "--json"))}


def change_database(database_url, change):
    """Run `change(tx)` in a transaction, for changes that have no CLI command."""

    async def run_change():
        async with (database := Database(database_url)).transaction() as tx:
            await change(tx)
        await database.close()

    asyncio.run(run_change())


def test_operator_erasures_and_revocations_are_replayed(run_cli, database_url, tmp_path):
    write_export(tmp_path / "other.json", make_export([make_export_record(1, "Eva", "saffron is dear")], "Cooks", id=2))
    write_export(tmp_path / "pruned.json", make_export([entry for entry in RECORDS if entry["id"] != 3]))
    write_pages(tmp_path / "html", [make_message_html(9, "Benny", "wormwood by the gate")])
    run_cli("import", "other.json", "--yes")
    run_cli("import", "html", "--into", "Gardeners", "--yes")
    for name in ("leaked", "kept"):
        run_cli("token", "create", name, "--chat", "Gardeners")
    run_cli("backup", "saved")
    run_cli("erase", "--chat", "Cooks", "--yes")
    run_cli("import", "pruned.json", "--prune", "--yes")
    run_cli("memory", "erase", "--person", SENDERS["Ana"], "--name", "Benny", "--yes")
    run_cli("token", "revoke", "leaked")
    before = asyncio.run(dump_database(database_url))

    output = run_cli("restore", "saved", "--yes")
    assert "erased chats (1), erased messages (1), forgotten people (1)" in output and "API tokens (1)" in output
    for _ in range(2):
        after = asyncio.run(dump_database(database_url))
        for table in ("messages", "api_tokens", "forgotten_people", "sender_tombstones", "message_tombstones"):
            assert after[table] == before[table], table
        assert [find_tables_containing(database_url, word) for word in ("saffron", "wormwood", "Bed 2", "Bed 3")] == [
            []
        ] * 4
        run_cli("restore", "saved", "--yes")
    assert count_messages(run_cli) == {"Gardeners": 3}


def test_document_and_fact_deletions_are_replayed(run_cli, database_url, tmp_path):
    for name in ("tansy", "yarrow"):
        (tmp_path / f"{name}.txt").write_text(f"The {name} grows behind the shed.")
        run_cli("docs", "add", f"{name}.txt", "--yes")
    owners = [("--chat", "Gardeners"), ("--person", 77)]
    for owner in owners:
        run_cli("memory", "add", "The padlock opens with borage", *owner)
        run_cli("memory", "add", "Tea is served with sorrel", *owner)
    run_cli("backup", "saved")
    run_cli("docs", "remove", "tansy.txt")
    for owner in owners:
        listed = json.loads(run_cli("memory", "list", "--json", *owner))
        run_cli("memory", "forget", next(fact["id"] for fact in listed if "borage" in fact["text"]), *owner)
    assert "forgotten facts and notes (2), removed documents (1)" in run_cli("restore", "saved", "--yes")
    assert find_tables_containing(database_url, "tansy") == find_tables_containing(database_url, "borage") == []
    assert "document_parts" in find_tables_containing(database_url, "yarrow")
    assert len(asyncio.run(dump_database(database_url))["facts"]) == 2


def test_a_chat_that_was_imported_again_before_the_backup_is_restored(run_cli):
    run_cli("erase", "--chat", "Gardeners", "--yes")
    run_cli("import", "all.json", "--yes")
    run_cli("backup", "saved")
    assert "Applied again" not in run_cli("restore", "saved", "--yes")
    assert count_messages(run_cli) == {"Gardeners": 7}


def test_opt_in_is_preserved_and_does_not_restore_erased_messages(run_cli, database_url):
    run_cli("backup", "saved")
    run_cli("memory", "erase", "--person", SENDERS["Ana"], "--yes")
    change_database(database_url, lambda tx: erasure.opt_out_user(tx, 1, SENDERS["Ben"]))
    for name in ("Ana", "Ben"):
        change_database(database_url, lambda tx, name=name: erasure.opt_in_user(tx, 1, SENDERS[name]))
    run_cli("restore", "saved", "--yes")
    assert count_messages(run_cli) == {"Gardeners": 0}
    assert asyncio.run(dump_database(database_url))["sender_tombstones"] == []


async def test_tombstones_bans_and_rules_follow_a_chat_to_its_key_in_another_database(
    database, database_url, create_database, tmp_path
):
    messages = [
        make_message(number, name, f"{name} says {number}")
        for number, name in enumerate(["Ana", "Ben", "Chen", "Dmitri", "Eva"], 1)
    ]
    name_only_message = replace(
        make_message(6, "Eva", "by name"), sender_id=derive_sender_id("Vera"), sender_name="Vera"
    )
    await create_chat(database, messages, 2, title="Untouched")
    await create_chat(database, [*messages, name_only_message, make_message(7, "Eva", "off topic", topic=4)])
    await create_chat(database, [make_message(make_message_id(9, 2), "Ana", "imported", 1)], 3, ChatKind.BASIC_GROUP)
    await create_chat(database, messages, 5, title="Expiring")
    async with database.transaction() as tx:
        await update_memory_preferences(tx, 77, shares=True)
    path = await write_backup_file(database_url, tmp_path / "saved")

    other_database = Database(create_database())
    chat, absent = await create_chat(other_database, []), await create_chat(other_database, [], 4, title="Newer")
    basic, expiring = (
        await create_chat(other_database, [], 3, ChatKind.BASIC_GROUP),
        await create_chat(other_database, [], 5),
    )
    async with other_database.transaction() as tx:
        await erasure.erase_message(tx, chat.key, 1, None, None)
        await erasure.erase_message(
            tx, basic.key, make_message_id(70, BOT_NUMBERING), SENDERS["Ana"], messages[0].sent_at
        )
        await erasure.opt_out_user(tx, chat.key, SENDERS["Ben"], ["Ben"])
        await erasure.opt_out_user(tx, absent.key, SENDERS["Ben"])
        await erasure.erase_messages_by_name(tx, chat.key, derive_sender_id("Vera"))
        await ban_user(tx, chat.key, SENDERS["Chen"], START + timedelta(days=1))
        await update_group(tx, chat.key, unindexed_topics=[4])
        await update_group(tx, expiring.key, retention_days=1)
        await update_memory_preferences(tx, 77, shares=False)
        await write_state(tx, "owners", [7])
    await other_database.close()
    await restore_from_file(path, other_database.url)

    stored_ids_sql = "SELECT chat, array_agg(id ORDER BY id) FROM messages GROUP BY chat ORDER BY chat"
    assert await fetch_rows(other_database, stored_ids_sql) == [(1, [1, 2, 3, 4, 5]), (2, [3, 4, 5, 7])]
    assert await fetch_rows(other_database, "SELECT burst FROM passages WHERE chat = 2 ORDER BY burst") == [(4,), (5,)]
    assert await fetch_rows(other_database, "SELECT shares FROM memory_choices") == [(False,)]
    assert await fetch_rows(other_database, "SELECT value ->> 0 FROM state WHERE key = 'owners'") == [("7",)]
    newer = await create_chat(other_database, messages[:2], 4, title="Newer")
    assert await fetch_rows(other_database, "SELECT id FROM messages WHERE chat = :chat", chat=newer.key) == [(1,)]
    await other_database.close()


async def test_a_hidden_history_and_deleted_messages_stay_hidden(database, database_url, tmp_path):
    chat = await create_chat(database, [make_message(1, "Ana", "deleted"), make_message(2, "Ben", "kept")])
    async with database.transaction() as tx:
        await update_group(tx, chat.key, shares_history=True)
    path = await write_backup_file(database_url, tmp_path / "saved")
    async with database.transaction() as tx:
        await update_group(tx, chat.key, shares_history=False)
        await record_join(tx, chat.key, 77, START)
        await hide_deleted_messages(tx, chat.key, [1])
        await tx.execute("INSERT INTO bot_quotes VALUES (:chat, 2, -5, 0, 9)", chat=chat.key)
    await database.close()
    before = await dump_database(database_url)
    await restore_from_file(path, database_url)
    after = await dump_database(database_url)
    for table in ("groups", "member_joins", "messages", "passages", "bot_quotes"):
        assert after[table] == before[table], table
    assert len(after["deletion_marks"]) == 1


@pytest.mark.parametrize("is_chat_erased", [False, True])
async def test_erasures_are_replayed_from_a_database_without_the_erasure_log(database, database_url, is_chat_erased):
    await load_without_migrating(database, SCHEMA_0006_BACKUP)
    await execute_sql(
        database_url,
        "DELETE FROM api_tokens; INSERT INTO message_tombstones SELECT chat, id FROM messages WHERE id = 20;"
        + "UPDATE chats SET title = ''" * is_chat_erased,
    )
    await restore_from_file(SCHEMA_0006_BACKUP, database_url)
    stored = await dump_database(database_url)
    assert (stored["api_tokens"], len(stored["messages"])) == ([], 0 if is_chat_erased else 48)


async def test_failed_replay_rolls_back_the_restore(database, database_url, tmp_path, monkeypatch):
    chat = await create_chat(database, [make_message(1, "Ana", "private"), make_message(2, "Ben", "public")])
    path = await write_backup_file(database_url, tmp_path / "saved")
    async with database.transaction() as tx:
        await erasure.opt_out_user(tx, chat.key, SENDERS["Ana"])
    await database.close()
    before = await dump_database(database_url)

    async def raise_disk_full(*_):
        raise OSError("disk full")

    monkeypatch.setattr(erasure_replay, "erase_messages", raise_disk_full)
    with pytest.raises(OSError, match="disk full"):
        await restore_from_file(path, database_url)
    assert await dump_database(database_url) == before
