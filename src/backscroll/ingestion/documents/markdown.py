"""Parses Markdown into sections by heading."""

import re
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

from backscroll.ingestion.documents.sections import DocumentContent, group_by_headings

_FRONT_MATTER = re.compile(r"\A---\n((?:[\w-]+:.*\n)(?:.*\n){0,100}?)---\n")
_ANCHOR = re.compile(r"\{#[\w-]+\}$")


def parse_markdown(text: str) -> DocumentContent:
    """Return the sections of the Markdown `text`, split at its headings."""
    # The closing "---" would otherwise turn the front matter into a heading.
    return DocumentContent(group_by_headings(_split_blocks(_FRONT_MATTER.sub(r"\1\n", text))))


def _split_blocks(text: str) -> Iterator[tuple[int, str]]:
    """Yield (level, title) for each heading and (0, text) for the verbatim text between headings."""
    lines, start, inline_parser = text.split("\n"), 0, MarkdownIt()
    tokens = MarkdownIt().disable("inline").parse(text)
    for opening, content in pairwise(tokens):
        if opening.type == "heading_open" and opening.level == 0 and opening.map:
            yield 0, "\n".join(lines[start : opening.map[0]])
            children = inline_parser.parseInline(_ANCHOR.sub("", content.content))[0].children or []
            yield int(opening.tag[1]), "".join(_render_inline_token(child.type, child.content) for child in children)
            start = opening.map[1]
    yield 0, "\n".join(lines[start:])


def _render_inline_token(token_type: str, content: str) -> str:
    """Return the visible text of an inline token: nothing for HTML, a space for a soft break."""
    return {"html_inline": "", "softbreak": " "}.get(token_type, content)
