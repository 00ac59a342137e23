"""Parsing and chunking of each document format."""

import asyncio
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.core.models.documents import MAX_FILE_BYTES
from backscroll.ingestion.documents import parser_process
from backscroll.ingestion.documents.chunking import MAX_CHUNK_LENGTH, split_text
from backscroll.ingestion.documents.formats import RawFile, parse_file
from backscroll.ingestion.documents.parser_process import SandboxedParser
from backscroll.ingestion.documents.sections import UnreadableDocumentError
from tests.chat_builders import make_export
from tests.file_builders import corrupt_bytes, make_docx, make_pdf

FAQ = """---
title: Help
---
# FAQ

## **Shipping** {#ship}

El envío a España tarda tres días, y cuesta 5 €.

```sh
# not a heading
```

Returns
-------
Within a month.

## Closed on Sundays
"""
PAGE = """<html><head><title>Shop</title><style>p {}</style></head><body><nav><a href="/x">Home</a></nav>
<h1>Help</h1><p>We <b>an</b>swer
   quickly.<br>Really.</p><script>track()</script>
<details><summary>Can I pay cash?</summary>Only at the stall.</details>
<h2>Prices</h2><table><tr><th>Item</th><th>Price</th></tr><tr><td>Rye</td><td>4</td></tr></table>
<pre>a\n  b</pre><footer>Cookies</footer></body></html>"""


def parse_chunks(name, content, **overrides):
    """Parse `content` as the file `name` and return (label, text) for each chunk."""
    data = content.encode() if isinstance(content, str) else content
    return [(chunk.label, chunk.text) for chunk in parse_file(RawFile(name, data, **overrides)).chunks]


def test_markdown_is_split_by_heading():
    assert parse_chunks("faq.md", FAQ) == [
        ("faq.md", "title: Help"),
        (
            "faq.md › Shipping",
            "FAQ › Shipping\nEl envío a España tarda tres días, y cuesta 5 €.\n\n```sh\n# not a heading\n```",
        ),
        ("faq.md › Returns", "FAQ › Returns\nWithin a month."),
        ("faq.md › Closed on Sundays", "FAQ › Closed on Sundays"),
    ]


def test_json_is_split_by_array_element():
    products = '[{"Name": "Rye", "price": 4.50, "tags": ["dark", "sour"], "size": {"g": 800}}, {"vegan": true}]'
    assert parse_chunks("c.json", f'{{"shop": "Crumbs", "products": {products}}}') == [
        ("c.json › shop", "shop\nCrumbs"),
        ("c.json › Rye", "products › Rye\nName: Rye\nprice: 4.50\ntags: dark, sour\nsize g: 800"),
        ("c.json › products #2", "products\nvegan: true"),
    ]
    assert parse_chunks("c.jsonl", '"one"\n\n{"q": "two"}\n') == [
        ("c.jsonl › #1", "one"),
        ("c.jsonl › two", "two\nq: two"),
    ]


def test_a_pdf_is_split_by_page():
    assert parse_chunks("manual.pdf", make_pdf("Unpack it", None, "Descale it\nmonthly")) == [
        ("manual.pdf p. 1", "Unpack it"),
        ("manual.pdf p. 3", "Descale it\nmonthly"),
    ]


def test_html_and_word_files_are_split_by_heading_with_their_tables():
    assert parse_chunks("help.html", PAGE) == [
        ("help.html › Help", "Help\nWe answer quickly.\nReally."),
        ("help.html › Can I pay cash?", "Help › Can I pay cash?\nOnly at the stall."),
        ("help.html › Prices", "Help › Prices\nItem | Price\nRye | 4\n\na\n  b"),
    ]
    assert parse_chunks(
        "rules.docx", make_docx("Welcome", "# Prices", "As of May:", [["Rye", "4"], ["Spelt", "5"]])
    ) == [
        ("rules.docx", "Welcome"),
        ("rules.docx › Prices", "Prices\nAs of May:\n\nRye | 4\nSpelt | 5"),
    ]


def test_only_the_main_content_of_a_posted_page_is_parsed():
    story = "".join(
        f"<p>The kiln is fired on day {day}, and the glaze then needs a night to cool.</p>" for day in range(6)
    )
    html = f"""<html><head><title>Kilns</title></head><body><div class="cookie-banner">We value your privacy</div>
        <div class="post-content"><h2>Firing</h2>{story}</div>
        <div id="comments"><p>Buy cheap pills</p></div></body></html>"""
    [(label, text)] = parse_chunks("kilns", html, format="html", url="https://example.org/kilns", is_posted=True)
    assert label == "Kilns › Firing"
    assert "day 5" in text and "privacy" not in text and "pills" not in text


@pytest.mark.parametrize(
    ("name", "text", "legacy_encoding"),
    [
        ("faq.md", FAQ, "cp1252"),
        ("help.html", PAGE, "cp1252"),
        ("доставка.txt", "Заказ идёт три дня.\n\nВозврат в течение месяца.", "cp1251"),
        ("运费.json", '[\n{"name": "运费", "text": "我们的运费是十元，三天到达。"}\n]', "gbk"),
    ],
    ids=range(4),
)
def test_windows_encodings_give_the_same_chunks(name, text, legacy_encoding):
    for encoding in ("utf-8-sig", "utf-16", "utf-16-le", legacy_encoding):
        assert parse_chunks(name, text.replace("\n", "\r\n").encode(encoding)) == parse_chunks(name, text), encoding


@given(st.text(alphabet="ab é’я字🙏🏻❤️🚀", min_size=1, max_size=12))
def test_utf_8_is_never_misdetected(text):
    assert parse_chunks("a.txt", f"Gm {text}!") == [("a.txt", f"Gm {text}!")]


@pytest.mark.parametrize(
    ("name", "content", "expected_error"),
    [
        ("a.pdf", make_pdf("Cover", *[None] * 9), "is scanned"),
        ("a.pdf", make_pdf("Secret", encrypted=True), "is encrypted"),
        ("a.pdf", make_pdf("Cut")[:200], "is damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0 locked", "is encrypted"),
        ("a.docx", b"PK no zip", "is damaged"),
        ("a.json", '[\n {"a": 1,}\n]', "not valid JSON at line 2"),
        ("a.json", "[" * 100_000, "too complex"),
        ("result.json", json.dumps(make_export([])), "is a Telegram export"),
        ("a.txt", bytes(range(256)) * 9, "is not text"),
        ("a.md", " \n", "holds no text"),
        ("a.xlsx", "x", "is not Markdown"),
        ("a.txt", bytes(MAX_FILE_BYTES + 1), "larger than 20 MiB"),
    ],
    ids=range(12),
)
def test_unreadable_file_is_rejected_with_its_reason(name, content, expected_error):
    with pytest.raises(UnreadableDocumentError, match=expected_error):
        parse_chunks(name, content)


SAMPLES = {"a.md": FAQ.encode(), "a.html": PAGE.encode(), "a.json": b'{"a": [{"id": 1, "b": [[2], "c"]}]}'}


@settings(max_examples=150)
@given(st.data(), st.sampled_from([*SAMPLES, "a.pdf"]))
def test_corrupt_file_gives_storable_chunks_or_an_error(data, name):
    try:
        chunks = parse_chunks(name, data.draw(corrupt_bytes(SAMPLES.get(name) or make_pdf("Descale it"))))
    except UnreadableDocumentError as error:
        # "damaged" reports an unhandled exception in a parser, which only the PDF library may raise.
        assert name == "a.pdf" or "damaged" not in str(error)
    else:
        assert all(text.encode() and "\0" not in label + text and "\n" not in label for label, text in chunks)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["word ", "字", "Why?\n", "End. ", "\n", "\n\n"]), st.integers(1, 400))))
def test_splitting_is_lossless_and_respects_the_max_chunk_length(runs):
    text = "".join(fragment * count for fragment, count in runs)
    chunks = split_text(text)
    assert "".join("".join(chunks).split()) == "".join(text.split())
    assert all(0 < len(fragment) <= MAX_CHUNK_LENGTH for fragment in chunks)


def test_insertion_changes_only_nearby_chunks_and_questions_stay_with_their_answers():
    rng = random.Random(1)
    entries = [f"What about item {n}?\n\nIt costs {rng.random()} and ships in a box of {n}." for n in range(400)]
    before = split_text("\n\n".join(entries))
    after = split_text(
        "\n\n".join([*entries[:3], "A new paragraph, which says something else entirely.", *entries[3:]])
    )
    assert len(before) > 40 and len(set(after) - set(before)) <= 3
    assert not any(chunk.endswith("?") for chunk in before)


async def test_parser_recovers_after_a_timeout_or_a_crash(monkeypatch):
    slow_file = RawFile("deep.html", b"<div>" * 4_000_000)
    async with SandboxedParser() as parser:
        with monkeypatch.context() as patch, pytest.raises(UnreadableDocumentError, match="takes over"):
            patch.setattr(parser_process, "PARSE_TIMEOUT_SECONDS", 0.3)
            await parser.parse(slow_file)
        assert (await parser.parse(RawFile("a.txt", b"Still here"))).chunks[0].text == "Still here"
        parse_task = asyncio.create_task(parser.parse(slow_file))
        await asyncio.sleep(0)
        parser._process.kill()
        with pytest.raises(UnreadableDocumentError, match="damaged, or too complex"):
            await parse_task
        with pytest.raises(UnreadableDocumentError, match="is scanned"):
            await parser.parse(RawFile("a.pdf", make_pdf(None)))
