"""Erasure, hiding, retention and supergroup upgrades."""

from datetime import UTC, datetime, timedelta

import pytest

from backscroll.core.errors import BackscrollError
from backscroll.core.models.records import (
    BOT_NUMBERING,
    EXPORT_NUMBERING,
    OPERATOR,
    ChatKind,
    make_message_id,
    to_bot_api_channel_id,
)
from backscroll.ingestion.exports import importer
from backscroll.ingestion.exports.chats import list_exported_chats
from backscroll.ingestion.pipeline import ingest_messages
from backscroll.maintenance.chat_upgrade import upgrade_to_supergroup
from backscroll.maintenance.privacy import erasure, visibility
from backscroll.maintenance.retention import prune_expired_data
from backscroll.storage.chats.chats import allocate_numbering, find_chat, get_chat_size, list_chats
from backscroll.storage.chats.groups import GroupRepository, update_group
from backscroll.storage.privacy.bans import count_banned_messages_by_user
from backscroll.storage.search.trends import count_messages_by_period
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
from tests.html_builders import make_message_html, write_pages

MESSAGES = [
    make_message(1, "Ana", "When do we plant the garlic?"),
    make_message(2, "Ben", "In October, before the frost", reply_to=1),
    make_message(3, "Chen", "The hose is leaking again"),
    make_message(4, "Ben", "I will bring some tape", reply_to=3),
    make_message(5, "Ana", "Compost arrives on Saturday"),
]


async def snapshot_index(database, chat):
    """Return the sorted passages, reply links and term counts of `chat`."""
    queries = [
        "SELECT id, message_ids, text FROM passages WHERE chat = :chat",
        "SELECT burst, parent FROM links WHERE chat = :chat",
        "SELECT passages FROM term_counts WHERE chat = :chat",
    ]
    return [sorted(await fetch_rows(database, query, chat=chat.key)) for query in queries]


async def get_passage_texts(database, chat):
    """Return the texts of the passages of `chat`, oldest first."""
    return [
        text
        for (text,) in await fetch_rows(
            database, "SELECT text FROM passages WHERE chat = :c ORDER BY sent_at", c=chat.key
        )
    ]


async def test_after_an_opt_out_the_index_is_as_if_they_had_never_written(database, monkeypatch):
    monkeypatch.setattr(erasure, "BATCH_SIZE", 1)
    chat, other_chat = await create_chat(database, MESSAGES), await create_chat(database, MESSAGES, 2)
    expected_chat = await create_chat(database, [message for message in MESSAGES if message.sender_name != "Ben"], 3)
    async with database.transaction() as tx:
        assert await erasure.opt_out_user(tx, chat.key, SENDERS["Ben"]) == 2
    assert await snapshot_index(database, chat) == await snapshot_index(database, expected_chat)
    assert len(await get_passage_texts(database, other_chat)) == len(MESSAGES)


async def test_message_is_unhidden_only_when_no_hidden_reason_remains(database):
    chat = await create_chat(database, MESSAGES)
    async with database.transaction() as tx:
        await visibility.ban_user(tx, chat.key, SENDERS["Ben"], START + timedelta(days=1))
        await visibility.hide_deleted_messages(tx, chat.key, [4])
        await ingest_messages(tx, chat, MESSAGES)
    assert await get_passage_texts(database, chat) == [MESSAGES[0].text, MESSAGES[2].text, MESSAGES[4].text]
    async with database.transaction() as tx:
        await visibility.unban_user(tx, chat.key, SENDERS["Ben"])
    assert await get_passage_texts(database, chat) == [message.text for message in MESSAGES if message.id != 4]


async def test_ban_hides_later_imports_of_the_same_week_until_it_is_lifted(database, tmp_path):
    async def run_import(path):
        await importer.import_chat(database, list_exported_chats(path)[0], target_chat=chat)

    chat, minutes_per_day = await create_chat(database, []), 24 * 60
    async with database.transaction() as tx:
        await visibility.ban_user(tx, chat.key, SENDERS["Ben"], START + timedelta(days=8), "Ben")
    records = [
        make_export_record(1, "Ben", "Long before"),
        make_export_record(2, "Ben", "Spam", 2 * minutes_per_day),
        make_export_record(3, "Ana", "Hers", 3 * minutes_per_day),
    ]
    await run_import(
        write_export(
            tmp_path / "result.json",
            make_export([*records, make_export_record(5, "Ben", "After", 9 * minutes_per_day)]),
        )
    )
    await run_import(write_pages(tmp_path / "html", [make_message_html(4, "Ben", "Spam by name", 4 * minutes_per_day)]))
    assert await get_passage_texts(database, chat) == ["Long before", "Hers", "After"]

    async with database.transaction() as tx:
        assert await count_banned_messages_by_user(tx, chat.key, 5) == [(SENDERS["Ben"], 2)]
        assert await visibility.unban_user(tx, chat.key, SENDERS["Ben"]) == 2
    await run_import(tmp_path / "result.json")
    assert len(await get_passage_texts(database, chat)) == 5


async def test_opt_outs_persist_after_their_chat_is_erased(database):
    chat = await create_chat(database, MESSAGES)
    async with database.transaction() as tx:
        await erasure.opt_out_user(tx, chat.key, SENDERS["Ben"])
        await erasure.erase_chat(tx, chat.key)
        assert await list_chats(tx, OPERATOR) == []
    assert await get_passage_texts(database, await create_chat(database, MESSAGES)) == [
        MESSAGES[0].text,
        MESSAGES[2].text,
        MESSAGES[4].text,
    ]


async def test_pruning_applies_group_retention_rules_to_imported_messages(database):
    minutes_until_now = (datetime.now(UTC) - START) // timedelta(minutes=1)
    recent = [
        make_message(10 + topic, "Eva", f"News of topic {topic}", minutes_until_now, topic=topic) for topic in (0, 9)
    ]
    old = [make_message(1, "Ana", "Old news", minutes_until_now - 31 * 24 * 60)]
    restricted_chat, unrestricted_chat = (
        await create_chat(database, old + recent),
        await create_chat(database, old + recent, 2),
    )
    async with database.transaction() as tx:
        await update_group(tx, restricted_chat.key, retention_days=30, unindexed_topics=[9])
    await prune_expired_data(database, GroupRepository(open_to_all=False))
    assert await get_passage_texts(database, restricted_chat) == ["News of topic 0"]
    assert await fetch_rows(database, "SELECT id FROM messages WHERE chat = :c ORDER BY id", c=restricted_chat.key) == [
        (10,),
        (19,),
    ]
    assert len(await get_passage_texts(database, unrestricted_chat)) == 3


async def test_an_upgrade_into_a_supergroup_that_is_already_stored_merges_the_two(database):
    def make_exported_message(sender, text, minute):
        return make_message(make_message_id(1, EXPORT_NUMBERING), sender, text, minute)

    live_message = make_message(make_message_id(1, BOT_NUMBERING), "Ana", "Seen live in the basic group", 20, live=True)
    basic = await create_chat(
        database, [make_exported_message("Ana", "From one export", 0), live_message], 5, ChatKind.BASIC_GROUP
    )
    newer = [
        make_exported_message("Chen", "From another export", 40),
        make_message(1, "Ben", "Opted out", 60),
        make_message(2, "Eva", "New", 80),
    ]
    upgraded = await create_chat(database, newer, 6)
    async with database.transaction() as tx:
        for chat in (basic, upgraded):
            await allocate_numbering(tx, chat.key)
        await erasure.opt_out_user(tx, basic.key, SENDERS["Ben"])
        await update_group(tx, basic.key, time_zone="America/Lima")
        for _ in range(2):
            await upgrade_to_supergroup(tx, -5, to_bot_api_channel_id(6))
        assert await list_chats(tx, OPERATOR) == [await find_chat(tx, -5)] == [upgraded]
        assert (await GroupRepository(open_to_all=False).get_by_key(tx, upgraded.key)).time_zone == "America/Lima"
    assert await get_passage_texts(database, upgraded) == [
        "From one export",
        live_message.text,
        "From another export",
        "New",
    ]
    assert await get_passage_texts(database, basic) == []


async def test_served_supergroup_keeps_its_settings_when_merged_with_a_left_basic_group(database):
    basic, upgraded = await create_chat(database, [], 5, ChatKind.BASIC_GROUP), await create_chat(database, MESSAGES, 6)
    async with database.transaction() as tx:
        await update_group(tx, basic.key, present=False)
        await update_group(tx, upgraded.key, present=True, owner_agreed=True, unindexed_topics=[9])
        await upgrade_to_supergroup(tx, -5, to_bot_api_channel_id(6))
        group = await GroupRepository(open_to_all=False).get_by_key(tx, upgraded.key)
    assert (group.is_served, group.unindexed_topics) == (True, [9])


async def test_an_import_stops_when_its_chat_is_erased(database, tmp_path, monkeypatch):
    async def erase_once(report):
        if report.counts.new == 1:
            async with database.transaction() as tx:
                await erasure.erase_chat(tx, report.chat.key)

    monkeypatch.setattr(importer, "_BATCH_SIZE", 1)
    records = [make_export_record(message.id, message.sender_name, message.text) for message in MESSAGES]
    [exported] = list_exported_chats(write_export(tmp_path / "result.json", make_export(records)))
    with pytest.raises(BackscrollError, match="while it was being imported") as error:
        await importer.import_chat(database, exported, on_progress=erase_once)
    assert "is kept" not in str(error.value)
    assert await fetch_rows(database, "SELECT text FROM messages UNION SELECT text FROM passages") == []


async def test_message_counts_track_corrections_erasures_and_merges(database):
    approximate_messages = [make_message(10, "Eva", "An hour off", 70, rough=True)]
    old = [make_message(make_message_id(1, BOT_NUMBERING), "Ana", "Before the upgrade", -600)]
    await create_chat(database, old, 5, ChatKind.BASIC_GROUP)
    chat = await create_chat(database, MESSAGES + approximate_messages)
    async with database.transaction() as tx:
        await ingest_messages(tx, chat, [make_message(10, "Eva", "An hour off")])
        await erasure.opt_out_user(tx, chat.key, SENDERS["Ben"])
        await upgrade_to_supergroup(tx, -5, chat.telegram_id)
        assert (await get_chat_size(tx, chat.key)).message_count == 5
        hours = [START + timedelta(hours=hour) for hour in (-10, 0, 1)]
        assert await count_messages_by_period(tx, OPERATOR, chat.key, hours) == {0: 1, 1: 4}


async def test_group_is_still_listed_for_a_user_who_opted_out(database):
    chat = await create_chat(database, MESSAGES)
    await create_chat(database, MESSAGES[:1], 2)
    async with database.transaction() as tx:
        await erasure.opt_out_user(tx, chat.key, SENDERS["Ben"])
        groups = await GroupRepository(open_to_all=False).list_candidates_for_user(tx, SENDERS["Ben"], max_unseen=0)
    assert [group.chat.key for group in groups] == [chat.key]
