from aiogram.utils.formatting import BlockQuote, Bold, Code, Text, TextLink
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.bot.ui.rendering import truncate_text
from backscroll.bot.ui.splitting import split_into_parts
from tests.fakes.telegram_text import count_utf16_units, get_entity_text, parse_message_text

fragments = st.sampled_from(["word ", "🔥", "中", "\n", "<b>", "@someone ", "x", "&"])
texts = st.builds(
    lambda items, repeat_count: "".join(items) * repeat_count,
    st.lists(fragments, min_size=1, max_size=4),
    st.integers(1, 90),
)
links = st.builds(
    lambda text, url_length: TextLink(text, url="https://t.me/" + "a" * url_length), texts, st.integers(1, 400)
)
nodes = st.one_of(texts, links, *(texts.map(style) for style in (Bold, Code, BlockQuote)))


def normalize_text(text):
    """Return `text` without whitespace and with fullwidth at signs converted to ASCII."""
    return "".join(text.replace("＠", "@").split())


@settings(max_examples=40)
@given(st.lists(nodes, min_size=1, max_size=6), st.integers(1, 12))
def test_split_content_is_complete_within_telegram_limits_and_mentions_nobody(children, repeat_count):
    content = Text(*children * repeat_count)
    text, entities = content.render()
    joined_text, link_text = "", ""
    for part in split_into_parts(content):
        part_entities = [entity.model_dump(exclude_none=True) for entity in part.entities]
        assert parse_message_text(part.text, part_entities, None) == (part.text, part_entities)
        assert count_utf16_units(part.text) <= 4096
        joined_text += part.text
        link_text += "".join(
            get_entity_text(part.text, entity) for entity in part_entities if entity["type"] == "text_link"
        )
    assert normalize_text(joined_text) == normalize_text(text)
    assert normalize_text(link_text) == normalize_text(
        "".join(entity.extract_from(text) for entity in entities if entity.url)
    )


def test_many_links_are_split_across_messages_at_line_breaks():
    content = Text(*(Text(f"Point {n} ", TextLink("[1]", url=f"https://t.me/c/1/{n}"), "\n") for n in range(250)))
    parts = split_into_parts(content)
    assert [len(part.entities) for part in parts] == [100, 100, 50]
    assert all(part.text.startswith("Point") for part in parts)


def test_an_email_address_is_not_a_mention():
    assert split_into_parts(Text("Write to ann@example.org"))[0].entities == []


def test_truncation_leaves_no_partial_link():
    assert truncate_text("See https://example.org/" + "a" * 80, 50) == "See…"
    assert truncate_text("https://example.org/" + "a" * 80, 30).endswith("…")
    assert truncate_text("中" * 80, 50) == "中" * 50 + "…"
    assert truncate_text("one two three four", 13) == "one two three…"
