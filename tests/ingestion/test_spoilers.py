"""Spoilers from exports, and their offsets through bursts, masks and splitting."""

from hypothesis import given
from hypothesis import strategies as st

from backscroll.core.masking.masks import MASK
from backscroll.core.text.spoilers import decode_spoilers, encode_spoilers, to_segments
from backscroll.ingestion.indexing.bursts import group_bursts
from backscroll.ingestion.indexing.masking import mask_bursts
from backscroll.ingestion.indexing.passages import derive_passages
from tests.chat_builders import fetch_rows, make_export, make_export_record, make_message, write_export
from tests.html_builders import make_message_html, write_pages
from tests.ingestion.exports.test_html_exports import run_import

LINK = "https://films.invalid/butler"


async def read_hidden_texts(database):
    """Return the text under each spoiler in the index, in order."""
    passages = await fetch_rows(database, "SELECT text, spoilers FROM passages ORDER BY id")
    return [text[start:end] for text, spoilers in passages for start, end in decode_spoilers(spoilers)]


async def test_importing_again_gives_a_stored_message_its_spoiler(database, tmp_path):
    entities = ["🎬 The thief was ", {"type": "spoiler", "text": "the butler"}, " all along"]
    for text, expected in (("🎬 The thief was the butler all along", []), (entities, ["the butler"])):
        await run_import(
            database, write_export(tmp_path / "result.json", make_export([make_export_record(1, "Ana", text)]))
        )
        assert await read_hidden_texts(database) == expected


async def test_an_html_export_keeps_a_spoiler_with_its_formatting_and_link(database, tmp_path):
    hidden = f'<span aria-hidden="true">the <strong>old</strong><br><a href="{LINK}">butler</a></span>'
    text = f'The butler? The thief was <span class="spoiler hidden" onclick="ShowSpoiler(this)">{hidden}</span> again'
    await run_import(database, write_pages(tmp_path / "export", [make_message_html(1, "Ana", text)]))
    assert [word for text in await read_hidden_texts(database) for word in text.split()] == [
        "the",
        "old",
        "butler",
        LINK,
    ]


SEGMENTS = st.tuples(
    st.sampled_from(["word", "0-9", "🦔", "||", "rpcpassword=tulip42"]), st.integers(1, 60), st.booleans()
)


@given(st.lists(st.lists(SEGMENTS, min_size=1, max_size=6), min_size=1, max_size=4))
def test_exactly_the_hidden_words_are_under_spoilers_in_every_passage(messages):
    built_messages = []
    for id, segments in enumerate(messages, 1):
        text, spans = "\n ", []
        for filler, count, is_hidden in segments:
            start, label = len(text), "hidden" if is_hidden else "visible"
            text += "".join(f"{filler} {label}{start + index} " for index in range(count))
            spans += [(start, len(text))] * is_hidden
        built_messages.append(make_message(id, "Ana", text, spoilers=encode_spoilers(spans)))
    passages = derive_passages(mask_bursts(group_bursts(built_messages))).passages
    assert passages
    for passage in passages:
        assert passage.text.count("rpcpassword=") == passage.text.count(MASK)
        for segment, is_hidden in to_segments(passage.text, passage.spoilers):
            assert ("visible" if is_hidden else "hidden") not in segment
