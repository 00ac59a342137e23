"""Parsing and importing of JSON exports."""

import asyncio
import gzip
import io
import json
import zipfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.core.commands import CommandName
from backscroll.core.errors import BackscrollError
from backscroll.core.models.records import BOT_NUMBERING, ChatKind, MessageRole, make_message_id
from backscroll.ingestion.exports import archive, importer, json_parser, prefetch
from backscroll.ingestion.exports.chats import list_exported_chats, select_chats, stream_records
from backscroll.ingestion.exports.importer import import_chat
from backscroll.ingestion.exports.records import MAX_TEXT_LENGTH, RecordParser
from backscroll.ingestion.message_roles import BotIdentity
from backscroll.ingestion.pipeline import IngestCounts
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
from tests.file_builders import corrupt_bytes
from tests.html_builders import make_export_page, make_message_html

RECORDS = [
    make_export_record(1, "Ana", "Где ключ от сарая?"),
    make_export_record(2, "Ben", "under the pot", reply_to_message_id=1),
]


def parse_export(path, bot=None):
    """Return the record batch of the only chat in the export at `path`."""
    [chat] = list_exported_chats(path)
    return RecordParser(chat, 2, bot or BotIdentity()).parse_batch(item for item, _ in stream_records(chat))


def parse_records(tmp_path, *records, **options):
    """Write `records` as an export and return the parsed batch."""
    return parse_export(write_export(tmp_path / "result.json", make_export(list(records))), **options)


async def run_import(database, tmp_path, content, **options):
    """Write `content` as an export, import it and return the report."""
    [chat] = list_exported_chats(write_export(tmp_path / "result.json", content))
    return await import_chat(database, chat, **options)


def test_compressed_and_reencoded_exports_give_the_same_messages(tmp_path):
    plain_path = write_export(tmp_path / "result.json", make_export(RECORDS))
    text = plain_path.read_text(encoding="utf-8")
    variants = {
        "bom.json": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "utf16.json": text.encode("utf-16"),
        "utf16-be.json": text.encode("utf-16-be"),
        "sorted.json": json.dumps(make_export(RECORDS), sort_keys=True).encode(),
        "result.json.gz": gzip.compress(text.encode()),
    }
    for name, content in variants.items():
        (tmp_path / name).write_bytes(content)
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("ChatExport/result.json", text)
        archive.writestr("ChatExport/files/result.json", "a file that somebody posted")
    assert [message.text for message in parse_export(plain_path).messages] == ["Где ключ от сарая?", "under the pot"]
    for name in [*variants, "export.zip", "."]:
        assert parse_export(tmp_path / name) == parse_export(plain_path), name


@given(st.text(alphabet='\\x01"é\x01\x1fa', max_size=12), st.integers(4, 9))
def test_control_escapes_are_parsed_across_chunk_boundaries(tmp_path, monkeypatch, text, chunk_size):
    monkeypatch.setattr(archive, "_READ_SIZE_BYTES", chunk_size)
    escaped = "".join(
        f"\\x{ord(char):02X}" if char < " " else json.dumps(char, ensure_ascii=False)[1:-1] for char in text
    )
    path = tmp_path / "result.json"
    path.write_text(
        json.dumps(make_export([make_export_record(1, "Ana", "TEXT")])).replace("TEXT", escaped), encoding="utf-8"
    )
    assert parse_export(path).messages[0].text == text


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (json.dumps(make_export(RECORDS))[:-40].encode(), "cut off"),
        (b"", "cut off"),
        (b"<html></html>", "no page of a Telegram export"),
        (b'{\n "name": "x"\n "id": 1}', "not valid JSON at line 3, column 5"),
        (json.dumps(make_export(["DEEP"])).replace('"DEEP"', "[" * 100_000).encode(), "nested too deeply"),
        (b"PK\x03\x04 and no more", "archive"),
        (b'{"some": "thing"}', "no Telegram chat"),
        (b"[" * 100_000, "nested too deeply"),
        (b"\x89PNG\xff\xfe\xfd", "not UTF-8"),
        (bytes(range(256)), "is not text"),
        (json.dumps(make_export(RECORDS), ensure_ascii=False).encode("cp1251"), "not UTF-8 text at line 1"),
        (gzip.compress(json.dumps(make_export(RECORDS)).encode())[:-20], "archive"),
    ],
    ids=range(12),
)
def test_invalid_file_is_rejected_with_its_cause(tmp_path, content, expected_error):
    (tmp_path / "result.json").write_bytes(content)
    with pytest.raises(BackscrollError, match=expected_error):
        parse_export(tmp_path / "result.json")


def test_archive_over_the_decompression_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "_BASE_BUDGET_BYTES", 0)
    (tmp_path / "huge.gz").write_bytes(gzip.compress(b" " * 2_000_000))
    with pytest.raises(BackscrollError, match="unpacks to over"):
        parse_export(tmp_path / "huge.gz")


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "href", "count"]), inner),
    max_leaves=4,
)
FIELDS = "id type date_unixtime from from_id text reply_to_message_id poll reactions rich_message edited file_name"


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(FIELDS.split()), JSON_VALUES, max_size=2))
def test_malformed_record_is_counted_and_does_not_affect_the_others(tmp_path, corrupt_fields):
    batch = parse_records(tmp_path, RECORDS[0] | corrupt_fields, RECORDS[1])
    assert batch.messages[-1].text == "under the pot"
    assert len(batch.messages) + batch.skipped.total() == 2


def test_links_polls_files_and_rich_messages_are_searchable(tmp_path):
    batch = parse_records(
        tmp_path,
        make_export_record(1, "Ana", ["see ", {"type": "text_link", "text": "this", "href": "https://example.org/a"}]),
        make_export_record(
            2, "Ana", "", poll={"question": "When?", "answers": [{"text": "Friday"}, {"text": ["Mon", "day"]}]}
        ),
        make_export_record(3, "Ana", "", file="(File not included.)", file_name="rota.pdf"),
        make_export_record(
            4, "Ana", "", rich_message={"blocks": [{"text": "Rules"}, {"items": [{"text": ["no ", {"text": "dogs"}]}]}]}
        ),
    )
    expected = ["see this\nhttps://example.org/a", "When?\nFriday\nMonday", "rota.pdf", "Rules\nno dogs"]
    assert [message.text for message in batch.messages] == expected


def test_topics_follow_replies_and_foreign_replies_are_dropped(tmp_path):
    batch = parse_records(
        tmp_path,
        {"id": 5, "type": "service", "action": "topic_created", "title": "Seeds"},
        make_export_record(6, "Ana", "a", reply_to_message_id=5),
        make_export_record(7, "Ben", "b", reply_to_message_id=6),
        make_export_record(8, "Ben", "c", reply_to_message_id=6, reply_to_peer_id="channel99"),
    )
    assert [(message.topic, message.reply_to) for message in batch.messages] == [(5, None), (5, 6), (0, None)]
    assert batch.topics == {5: ["Seeds"]}


@pytest.mark.parametrize("command", sorted(set(CommandName) - {CommandName.ASK, CommandName.SEARCH}))
def test_an_imported_command_with_arguments_is_not_indexed(tmp_path, command):
    [message] = parse_records(tmp_path, make_export_record(1, "Ana", f"/{command} list")).messages
    assert message.role is MessageRole.UNINDEXED


def test_bot_commands_and_replies_in_an_export_are_classified(tmp_path):
    texts = ["/ask where is the key?", "@Some_Bot where?", "/help", "/tmp is full"]
    records = [
        *(make_export_record(id, "Ana", text) for id, text in enumerate(texts, 1)),
        make_export_record(9, "Eva", "In the shed [1]"),
    ]
    batch = parse_records(tmp_path, *records, bot=BotIdentity(SENDERS["Eva"], "some_bot"))
    question_role, unindexed_role = MessageRole.QUESTION_TO_BOT, MessageRole.UNINDEXED
    assert [message.role for message in batch.messages] == [
        question_role,
        question_role,
        unindexed_role,
        MessageRole.MEMBER,
        unindexed_role,
    ]


def test_account_export_yields_only_the_selected_chats(tmp_path):
    personal = make_export([make_export_record(1, "Eva", "private")], name="Eva", type="personal_chat", id=104)
    account = {
        "chats": {"list": [personal, make_export([], name="Empty", id=3), make_export(RECORDS)]},
        "left_chats": {"list": [make_export(RECORDS[:1], name="Old", id=2)]},
    }
    chats = list_exported_chats(write_export(tmp_path / "result.json", account))
    with pytest.raises(BackscrollError, match=r"channels: 'Empty', 'Gardeners', 'Old'\.$"):
        select_chats(chats, [])
    selected = select_chats(chats, ["gardeners", "Old", "Empty"])
    assert [[item for item, _ in stream_records(chat)] for chat in selected] == [RECORDS, RECORDS[:1], []]


@pytest.mark.parametrize("chat_type", ["private_supergroup", "private_group"])
async def test_importing_again_after_an_interruption_gives_no_duplicates(database, tmp_path, monkeypatch, chat_type):
    monkeypatch.setattr(importer, "_BATCH_SIZE", 10)
    content = make_export(
        [make_export_record(id, "Ana", "same words", id // 4, reply_to_message_id=1) for id in range(1, 36)],
        type=chat_type,
    )

    async def cancel_import(report):
        raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        await run_import(database, tmp_path, content, on_progress=cancel_import)
    assert (await run_import(database, tmp_path, content)).counts == IngestCounts(new=25, unchanged=10)
    assert (await run_import(database, tmp_path, content)).counts == IngestCounts(unchanged=35)
    assert await fetch_rows(database, "SELECT count(*), count(DISTINCT reply_to) FROM messages") == [(35, 1)]


async def test_long_messages_shrink_batches_and_oversized_ones_are_skipped(database, tmp_path, monkeypatch):
    async def record_progress(report):
        new_counts.append(report.counts.new)

    monkeypatch.setattr(prefetch, "_MAX_BATCH_CHARACTERS", 1_000)
    records, new_counts = [make_export_record(id, "Ana", "a" * 600) | {"from": "A" * 999} for id in range(1, 6)], []
    content = make_export([*records, make_export_record(6, "Ben", "b" * (MAX_TEXT_LENGTH + 1))])
    assert (await run_import(database, tmp_path, content, on_progress=record_progress)).skipped == {"malformed": 1}
    assert new_counts == [2, 4, 5]
    assert await fetch_rows(database, "SELECT DISTINCT length(sender_name) FROM messages") == [(255,)]


def test_account_with_too_many_chats_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("backscroll.ingestion.exports.chats._MAX_CHATS", 2)
    with pytest.raises(BackscrollError, match="lists over 2 chats"):
        list_exported_chats(write_export(tmp_path / "result.json", {"chats": {"list": [make_export([])] * 3}}))


async def test_import_over_live_messages_preserves_profile_names(database, tmp_path):
    await create_chat(
        database, [replace(make_message(2, "Ben", "under the pot", reply_to=1, live=True), sender_name="Benjamin")]
    )
    assert (await run_import(database, tmp_path, make_export(RECORDS))).counts == IngestCounts(new=1, unchanged=1)
    assert await fetch_rows(database, "SELECT name FROM people ORDER BY id") == [("Ana",), ("Benjamin",)]


async def test_basic_group_export_deduplicates_live_messages_across_numberings(database, tmp_path):
    live = make_message(make_message_id(2, BOT_NUMBERING), "Ana", "Где ключ от сарая?", minute=1, live=True)
    await create_chat(database, [live], kind=ChatKind.BASIC_GROUP)
    assert (await run_import(database, tmp_path, make_export(RECORDS, type="private_group"))).counts == IngestCounts(
        1, 0, 1
    )
    assert await fetch_rows(database, "SELECT parent FROM links") == [(live.id,)]


async def test_messages_from_before_an_upgrade_do_not_collide_and_have_no_links(database, tmp_path):
    records = [make_export_record(1 - 10**9, "Ana", "before", minute=0), make_export_record(1, "Ben", "after")]
    chat = (await run_import(database, tmp_path, make_export(records))).chat
    stored = await fetch_rows(database, "SELECT id FROM messages ORDER BY sent_at")
    assert [chat.build_message_url(id) for (id,) in stored] == [None, "https://t.me/c/1/1"]


def test_syntax_error_deep_in_a_file_reports_its_line_and_column(tmp_path):
    path = write_export(
        tmp_path / "result.json", make_export([make_export_record(id, "Ana", "words") for id in range(1, 1500)])
    )
    lines = path.read_text().split("\n")
    line_index = lines.index('   "id": 1200,')
    path.write_text("\n".join([*lines[:line_index], '   "id": oops,', *lines[line_index + 1 :]]))
    with pytest.raises(BackscrollError, match=f"at line {line_index + 1:,}, column 10 "):
        parse_export(path)


def test_brackets_in_strings_are_not_nesting_and_an_oversized_record_is_rejected(tmp_path, monkeypatch):
    assert (
        len(parse_records(tmp_path, *(make_export_record(id, "Ana", '\\"[{' * 900) for id in range(1, 60))).messages)
        == 59
    )
    monkeypatch.setattr(json_parser, "MAX_RECORD_BYTES", 100_000)
    monkeypatch.setattr("backscroll.ingestion.exports.chats.MAX_RECORD_BYTES", 100_000)
    with pytest.raises(BackscrollError, match="has a record of over"):
        parse_records(tmp_path, RECORDS[0], make_export_record(2, "Ana", "a" * 300_000))


@pytest.mark.parametrize("chunk_size", [2**16, *range(100, 130, 3)])
@pytest.mark.parametrize(
    "value", ["stickers/sticker (1).webp", "(File not included. Change the settings, please.)", ""]
)
def test_unquoted_custom_emoji_and_duplicate_key_are_parsed(tmp_path, monkeypatch, value, chunk_size):
    monkeypatch.setattr(archive, "_READ_SIZE_BYTES", chunk_size)
    emoji = {"type": "custom_emoji", "text": "🌱", "document_id": "ID"}
    path = write_export(
        tmp_path / "result.json", make_export([make_export_record(1, "Ana", ["sown ", emoji], gift="TWICE")])
    )
    path.write_text(path.read_text().replace('"ID"', value).replace('"TWICE"', '1, "gift": 2'))
    assert parse_export(path).messages[0].text == "sown 🌱"


def test_checklists_and_file_names_of_every_export_version_are_searchable(tmp_path):
    batch = parse_records(
        tmp_path,
        make_export_record(1, "Ana", "", todo_list={"title": "Spring", "answers": [{"text": "dig"}]}),
        make_export_record(2, "Ana", "", file="chats/chat_01/files/rota (2).pdf"),
        make_export_record(3, "Ana", "", file="files/talk.mp3", file_name="talk.mp3", media_type="audio_file"),
        make_export_record(4, "Ana", "", file="stickers/sticker.webp", file_name="sticker.webp", media_type="sticker"),
        make_export_record(5, "Ana", "", file="(File not included. Change data exporting settings to download.)"),
    )
    assert [message.text for message in batch.messages] == ["Spring\ndig", "rota.pdf", "talk.mp3", "", ""]


@settings(max_examples=150)
@given(st.data())
def test_corrupt_file_is_parsed_or_rejected_with_a_one_line_error(tmp_path, data):
    content = json.dumps(make_export(RECORDS), indent=1, ensure_ascii=False).encode()
    zip_buffer = io.BytesIO()
    with zipfile.ZipFile(zip_buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("result.json"), content)
    variants = [
        content,
        gzip.compress(content, mtime=0),
        zip_buffer.getvalue(),
        make_export_page([make_message_html(1, "Ana", "a<br>b")]).encode(),
    ]
    (tmp_path / "export").write_bytes(data.draw(corrupt_bytes(data.draw(st.sampled_from(variants)))))
    try:
        for chat in list_exported_chats(tmp_path / "export"):
            batch = RecordParser(chat, 2, BotIdentity()).parse_batch(item for item, _ in stream_records(chat))
            assert all("\0" not in message.text and message.sent_at.tzinfo for message in batch.messages)
    except BackscrollError as error:
        assert "export" in str(error) and "\n" not in str(error)


async def test_truncated_file_imports_complete_records_and_creates_no_empty_chat(database, tmp_path):
    text = json.dumps(make_export(RECORDS), indent=1)
    (tmp_path / "result.json").write_text(text[: text.index('"from"')])
    with pytest.raises(BackscrollError, match="cut off at line 11"):
        await import_chat(database, *list_exported_chats(tmp_path))
    assert await fetch_rows(database, "SELECT 1 FROM chats") == []
    (tmp_path / "result.json").write_text(text[: text.index("the pot")])
    with pytest.raises(BackscrollError, match=r"cut off at line 22.*kept: 1 new"):
        await import_chat(database, *list_exported_chats(tmp_path))
    report = await run_import(database, tmp_path, make_export([*RECORDS, {"id": 3, "type": "unsupported"}, 7]))
    assert str(report) == "1 new, 0 updated, 1 already there, 2 skipped (1 unsupported record, 1 malformed record)"


def to_pre_2022_record(current, offset_hours):
    """Return `current` in the pre-2022 format: local times at UTC+`offset_hours`, and no Unix times."""
    legacy = {key: value for key, value in current.items() if not key.endswith("_unixtime")}
    for key in legacy.keys() & {"date", "edited"}:
        legacy[key] = (datetime.fromisoformat(legacy[key]) + timedelta(hours=offset_hours)).isoformat()
    return legacy


def make_edited_record(original, text, minutes):
    """Return the record `original` with its text edited to `text`, `minutes` after it was sent."""
    timestamp = datetime.fromtimestamp(int(original["date_unixtime"]) + 60 * minutes, UTC)
    return original | {
        "text": text,
        "edited": timestamp.isoformat()[:19],
        "edited_unixtime": str(int(timestamp.timestamp())),
    }


@pytest.mark.parametrize("chat_type", ["private_supergroup", "private_group"])
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
async def test_the_newer_edit_and_the_exact_time_win_in_either_order(database, tmp_path, chat_type, order):
    third = make_export_record(3, "Chen", "thanks for that")
    old = [
        to_pre_2022_record(item, 5.5)
        for item in (RECORDS[0], make_edited_record(RECORDS[1], "under the mat", 5), third)
    ]
    id_offset = 500 * (chat_type == "private_group")
    new = [
        item | {"id": item["id"] + id_offset}
        for item in (RECORDS[0], make_edited_record(RECORDS[1], "in the shed", 9), third)
    ]
    for export_index in order:
        counts = (await run_import(database, tmp_path, make_export([old, new][export_index], type=chat_type))).counts
    assert counts == (IngestCounts(updated=1, unchanged=2) if order == (0, 1) else IngestCounts(unchanged=3))
    stored = await fetch_rows(database, "SELECT text, sent_at FROM messages ORDER BY sent_at")
    assert stored == [(item["text"], START + timedelta(minutes=minute)) for minute, item in enumerate(new, 1)]
    assert await fetch_rows(database, "SELECT 1 FROM passages WHERE text LIKE '%mat%'") == []


async def test_hourly_repeat_is_not_deduplicated_as_a_time_zone_shift(database, tmp_path):
    for id in (1, 2):
        ping = to_pre_2022_record(make_export_record(id, "Ana", "the pump is running", minute=60 * id), 0)
        assert (await run_import(database, tmp_path, make_export([ping], type="private_group"))).counts == IngestCounts(
            new=1
        )


async def test_later_export_resolves_topics_from_stored_messages(database, tmp_path):
    created = {"id": 5, "type": "service", "action": "topic_created", "title": "Seeds"}
    renamed = {"id": 7, "type": "service", "action": "topic_edit", "new_title": "Bulbs", "reply_to_message_id": 5}
    first = [created, make_export_record(6, "Ana", "a", reply_to_message_id=5)]
    later = [
        make_export_record(8, "Ben", "b", reply_to_message_id=6),
        make_export_record(9, "Ben", "c", reply_to_message_id=5),
    ]
    for records in (first, later, [*first, renamed], first):
        await run_import(database, tmp_path, make_export(records))
    assert await fetch_rows(database, "SELECT DISTINCT topic FROM messages") == [(5,)]
    assert await fetch_rows(database, "SELECT title FROM topics") == [("Bulbs",)]
