"""Parsing and importing of HTML exports."""

import shutil
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.core.errors import BackscrollError
from backscroll.core.models.records import BOT_NUMBERING, ChatKind, make_message_id
from backscroll.ingestion.exports.chats import list_all_chats, list_exported_chats, select_chats, stream_records
from backscroll.ingestion.exports.importer import import_chat
from backscroll.ingestion.exports.records import RecordParser
from backscroll.ingestion.message_roles import BotIdentity, save_bot_identity
from backscroll.ingestion.pipeline import IngestCounts
from backscroll.maintenance.privacy.erasure import erase_message, opt_in_user, opt_out_user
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
from tests.html_builders import make_export_page, make_message_html, make_reply_html, make_service_html, write_pages

HTML_MESSAGES = [
    make_message_html(1, "Ana", "Where is the shed key?"),
    make_message_html(2, "Ben", "under the pot", before=make_reply_html(1)),
]
JSON_RECORDS = [
    make_export_record(1, "Ana", "Where is the shed key?"),
    make_export_record(2, "Ben", "under the pot", reply_to_message_id=1),
]


def parse_export(path):
    """Return the record batch of the export at `path`, without the fields in which HTML and JSON differ."""
    [chat] = list_exported_chats(path)
    batch = RecordParser(chat, 2, BotIdentity(), sender_ids_by_name=SENDERS).parse_batch(
        item for item, _ in stream_records(chat)
    )
    return replace(batch, messages=[replace(message, edited_at=None, rough=False) for message in batch.messages])


async def run_import(database, path, **options):
    """Import the only chat of the export at `path` and return the report."""
    return await import_chat(database, *list_exported_chats(path), **options)


def test_html_and_json_of_one_chat_give_the_same_messages(tmp_path):
    links = """<a href="https://example.org/?a=1&amp;b">this</a>, <a href="https://t.me/ben">@ben</a>, \
<a href="mailto:a@b.org">a@b.org</a> <a href="" onclick="x">#tag</a><a href = "stickers/1.webp">🌱</a>"""
    forwarded = """<div class="pull_left forwarded userpic_wrap"></div><div class="forwarded body">
        <div class="from_name">\nEva <span class="date details" title="01.01.2020 00:00:00"> 01.01.2020</span></div>
        <div class="text">\nold news\n</div></div>"""
    poll = """<div class="media_wrap"><div class="media_poll"><div class="question bold">When?</div>
        <div class="answer">\n- Friday <span class="details">2 votes</span>\n</div></div></div>"""
    file = """<div class="media_wrap"><div class="media clearfix pull_left media_file"><div class="body">
        <div class="title bold">\nrota.pdf\n</div><div class="description">Not included</div></div></div></div>
        <span class="reactions"><span class="reaction"><span class="count">\n4\n</span></span>
        <span class="reaction"><span class="userpics"><div class="userpic"></div></span></span></span>"""
    pages = [
        [
            make_message_html(7 - 10**9, "Ana", "before the upgrade", 0),
            make_service_html(1, "Ana created topic &laquo;Seeds&raquo;"),
        ],
        [
            make_message_html(
                2, "Ana", "a &lt;b&gt;<br>  <code>c</code>&#x01;", before=make_reply_html(1, "messages.html")
            )
        ],
        [
            make_message_html(3, "Ben via @gif", links, before=make_reply_html(2, "messages2.html")),
            make_message_html(4, None, "", before=forwarded),
        ],
        *([make_message_html(id, "Chen", f"page {id}")] for id in range(5, 12)),
        [make_message_html(12, "Ana", "", before=poll), make_message_html(13, None, "here", before=file)],
        [
            make_service_html(14, 'Ana pinned <a href="#go_to_message3">this message</a>'),
            make_service_html(15, "This message is not supported"),
        ],
    ]
    text_link = {"type": "text_link", "text": "this", "href": "https://example.org/?a=1&b"}
    records = [
        make_export_record(7 - 10**9, "Ana", "before the upgrade", 0),
        {"id": 1, "type": "service", "action": "topic_created", "title": "Seeds"},
        make_export_record(2, "Ana", "a <b>\n  c\x01", reply_to_message_id=1),
        make_export_record(3, "Ben", [text_link, ", @ben, a@b.org #tag🌱"], reply_to_message_id=2),
        make_export_record(4, "Ben", "old news", forwarded_from="Eva"),
        *(make_export_record(id, "Chen", f"page {id}") for id in range(5, 12)),
        make_export_record(12, "Ana", "", poll={"question": "When?", "answers": [{"text": "Friday"}]}),
        make_export_record(13, "Ana", "here", file_name="rota.pdf", reactions=[{"count": 4}, {"count": 1}]),
        {"id": 14, "type": "service", "action": "pin_message", "message_id": 3},
        {"id": 15, "type": "unsupported"},
    ]
    directory, expected = (
        write_pages(tmp_path / "html", *pages),
        parse_export(write_export(tmp_path / "a.json", make_export(records))),
    )
    zip_path = shutil.make_archive(tmp_path / "export", "zip", tmp_path, "html")
    assert len(expected.messages) == 13
    for path in (directory, directory / "messages.html", directory / "messages10.html", tmp_path / zip_path):
        assert parse_export(path) == expected
    assert len(list_all_chats(list(directory.iterdir()))) == 1
    for file in directory.iterdir():
        file.write_bytes(file.read_text().replace("\n", "\r\n\t").replace("<br>", "<br />").encode("utf-16"))
    assert parse_export(directory) == expected


@settings(max_examples=60)
@given(st.lists(st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just(" ")).map(str.strip), max_size=3))
def test_any_text_round_trips(tmp_path, lines):
    escaped = "<br>".join(line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") for line in lines)
    assert parse_export(write_pages(tmp_path, [make_message_html(1, "Ana", escaped)])).messages[0].text == "\n".join(
        lines
    )


async def test_missing_or_truncated_page_is_reported_and_the_rest_is_imported(database, tmp_path):
    directory = write_pages(
        tmp_path,
        HTML_MESSAGES[:1],
        [make_message_html(5, "Eva", "lost")],
        [HTML_MESSAGES[1], make_message_html(9, "Eva", "cut short")],
    )
    (directory / "messages2.html").unlink()
    with pytest.raises(BackscrollError, match=r"messages2.html is missing.*kept: 3 new"):
        await run_import(database, directory)
    full_page = make_export_page([make_message_html(5, "Eva", "found"), make_message_html(6, "Eva", "half a sentence")])
    (directory / "messages2.html").write_text(full_page[: full_page.index("sentence")])
    with pytest.raises(
        BackscrollError, match=r"messages2.html is cut off at line \d+.*kept: 1 new, 0 updated, 3 already"
    ):
        await run_import(database, directory)
    (directory / "messages2.html").write_text(make_export_page([], title="Beekeepers"))
    with pytest.raises(BackscrollError, match="of another chat"):
        await run_import(database, directory)


async def test_standalone_html_import_is_operator_only_and_has_no_links(database, tmp_path):
    report = await run_import(database, write_pages(tmp_path, HTML_MESSAGES))
    assert report.chat.kind == ChatKind.PERSONAL and report.chat.build_message_url(1) is None
    second_report = await run_import(database, tmp_path)
    assert (second_report.chat, second_report.counts) == (report.chat, IngestCounts(unchanged=2))
    assert await fetch_rows(database, "SELECT name FROM people ORDER BY name") == [("Ana",), ("Ben",)]


async def test_html_merges_into_a_known_chat_and_json_then_corrects_it(database, tmp_path):
    chat = await create_chat(database, [make_message(9, "Ben", "hello again", live=True)])
    async with database.transaction() as tx:
        await save_bot_identity(tx, BotIdentity(55, "shed_bot", "Shed Bot"))
    daylight_saving_messages = [
        make_message_html(1, "Ana", "Where is the shed key?", hours=4),
        HTML_MESSAGES[1],
        make_message_html(3, "Shed Bot", "It is lost [1]"),
    ]
    assert (
        await run_import(database, write_pages(tmp_path / "html", daylight_saving_messages), target_chat=chat)
    ).counts == IngestCounts(new=3)
    assert await fetch_rows(database, "SELECT id FROM messages WHERE sender_id > 0 ORDER BY id") == [(3,), (9,)]
    assert await fetch_rows(database, "SELECT 1 FROM passages WHERE text LIKE '%lost%'") == []

    report = await run_import(database, write_export(tmp_path / "result.json", make_export(JSON_RECORDS)))
    assert report.counts == IngestCounts(unchanged=2)
    expected_row = (SENDERS["Ana"], START + timedelta(minutes=1))
    assert await fetch_rows(database, "SELECT sender_id, sent_at FROM passages WHERE burst = 1") == [expected_row]
    assert await fetch_rows(database, "SELECT 1 FROM people WHERE id < 0") == []


@pytest.mark.parametrize("is_known_chat", [True, False])
async def test_newer_html_updates_an_edit_and_older_html_does_not_undo_it(database, tmp_path, is_known_chat):
    into = await create_chat(database, []) if is_known_chat else None
    old = write_pages(tmp_path / "old", [*HTML_MESSAGES, make_message_html(3, "Ana", "found it")])
    new = write_pages(
        tmp_path / "new",
        [HTML_MESSAGES[0], make_message_html(2, "Ben", "in the shed"), make_message_html(4, "Eva", "I moved it")],
    )
    counts = [(await run_import(database, directory, target_chat=into)).counts for directory in (old, new, old)]
    assert counts == [IngestCounts(new=3), IngestCounts(1, 1, 1), IngestCounts(unchanged=3)]
    assert await fetch_rows(database, "SELECT text FROM messages WHERE sender_name = 'Ben'") == [("in the shed",)]


@pytest.mark.parametrize(
    "stored_message", [make_message(2, "Eva", "ours", minute=7), make_message(1, "Eva", "ours", minute=99_999)]
)
async def test_html_of_another_chat_is_rejected_before_anything_is_stored(database, tmp_path, stored_message):
    chat = await create_chat(database, [stored_message])
    with pytest.raises(BackscrollError, match="does not fit 'Gardeners'"):
        await run_import(
            database, write_pages(tmp_path, [HTML_MESSAGES[1], make_message_html(3, "Ana", "theirs")]), target_chat=chat
        )
    assert await fetch_rows(database, "SELECT text FROM messages") == [("ours",)]


async def test_basic_group_html_does_not_use_the_supergroups_numbering(database, tmp_path):
    chat = await create_chat(database, [make_message(1, "Eva", "after the upgrade", minute=500)])
    directory = write_pages(
        tmp_path, [*HTML_MESSAGES, make_service_html(3, "Ana converted this group to a supergroup")]
    )
    assert (await run_import(database, directory, target_chat=chat)).counts == IngestCounts(new=2)


async def test_html_deduplicates_against_live_messages_and_respects_tombstones(database, tmp_path):
    texts = {1: "Where is the shed key?", 2: "under the pot", 3: "my door code is 1234"}
    live = [
        make_message(make_message_id(70 + n, BOT_NUMBERING), "Ana", text, n, live=True) for n, text in texts.items()
    ]
    chat = await create_chat(database, live, kind=ChatKind.BASIC_GROUP)
    async with database.transaction() as tx:
        await erase_message(tx, chat.key, live[2].id, live[2].sender_id, live[2].sent_at)
    directory = write_pages(
        tmp_path, [make_message_html(900 + n, "Ana (allotment)", text, n, zone="") for n, text in texts.items()]
    )
    assert (await run_import(database, directory, target_chat=chat)).counts == IngestCounts(unchanged=2, erased=1)


async def test_opt_out_excludes_by_name_where_html_has_no_user_id(database, tmp_path):
    chat = await create_chat(database, [])
    async with database.transaction() as tx:
        await opt_out_user(tx, chat.key, SENDERS["Ben"], ["Ben"])
    assert (await run_import(database, write_pages(tmp_path, HTML_MESSAGES), target_chat=chat)).counts == IngestCounts(
        new=1, erased=1
    )
    async with database.transaction() as tx:
        await opt_in_user(tx, chat.key, SENDERS["Ben"])
    assert (await run_import(database, tmp_path, target_chat=chat)).counts == IngestCounts(new=1, unchanged=1)


def test_account_html_export_lists_its_groups_by_name(tmp_path):
    entries = ""
    for number, (title, kind) in enumerate([("Eva", "private"), ("Gardeners", "group")], 1):
        write_pages(tmp_path / f"chats/chat_0{number}", HTML_MESSAGES, title=title, in_account=True)
        entries += f"""<a class="entry block_link clearfix" href="../chats/chat_0{number}/messages.html#allow_back">
            <div class="body"><div class="pull_right info details">{kind}</div>
            <div class="name bold">{title}</div></div></a>"""
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/chats.html").write_text(f"<html><body>{entries}</body></html>")
    (tmp_path / "export_results.html").write_text("<html></html>")
    chats = list_exported_chats(tmp_path)
    with pytest.raises(BackscrollError, match=r"channels: 'Gardeners'\.$"):
        select_chats(chats, [])
    assert [len(list(stream_records(chat))) for chat in select_chats(chats, ["eva"])] == [2]
    assert list_exported_chats(tmp_path / "chats/chat_02")[0].is_from_account
