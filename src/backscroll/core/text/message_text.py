"""Builds the stored text of a message, identically for live updates and for exports."""

from collections.abc import Iterable, Iterator, Sequence

from backscroll.core.text.spoilers import NO_SPOILERS, Segment, Spoilers, encode_spoilers, locate_spoilers

_RICH_CONTENT_KEYS = ("title", "summary", "text", "caption", "blocks", "items", "rows", "cells", "expression", "credit")
_RICH_LIST_KEYS = ("blocks", "items", "rows", "cells")


def build_message_text(
    body: str, *, hidden_links: Iterable[str] = (), poll: Iterable[str] = (), file_name: str | None = None
) -> str:
    """Join `body`, `poll` (the question, then its options), hidden links and `file_name` into searchable text."""
    links = (link for link in dict.fromkeys(hidden_links) if link not in body)
    return sanitize_text("\n".join(part for part in (body, *poll, *links, file_name) if part))


def find_message_spoilers(text: str, segments: Sequence[Segment], spoiler_links: Iterable[str] = ()) -> Spoilers:
    """Return the spoilers in the result of `build_message_text`.

    `segments` are those of its body and poll, and `spoiler_links` the targets of the links under a spoiler.
    """
    if not any(is_hidden for _, is_hidden in segments):
        return NO_SPOILERS
    link_spans = [(start, start + len(link)) for link in spoiler_links if (start := text.rfind(link)) >= 0]
    return encode_spoilers([*locate_spoilers(text, segments), *link_spans])


def sanitize_text(text: str) -> str:
    """Remove NUL characters and replace lone surrogates, both of which Postgres rejects."""
    return text.replace("\0", "").encode(errors="replace").decode()


def extract_rich_message_text(rich_message: object) -> str:
    """Flatten a rich message to plain text. Uses field names, not block types, as Telegram keeps adding types."""
    text = "".join(segment for segment, _ in iterate_rich_segments(rich_message))
    return "\n".join(filter(None, map(str.strip, text.splitlines())))


def iterate_rich_segments(node: object, separator: str = "", is_hidden: bool = False) -> Iterator[Segment]:
    """Yield the text under a rich message's `node`, with `separator` after every element of a list."""
    if isinstance(node, str):
        yield node, is_hidden
    elif isinstance(node, list):
        for child in node:
            yield from iterate_rich_segments(child, " " if separator else "", is_hidden)
            yield separator, is_hidden
    elif isinstance(node, dict):
        is_hidden = is_hidden or node.get("type") == "spoiler"
        for key in _RICH_CONTENT_KEYS:
            if key in node:
                yield from iterate_rich_segments(node[key], "\n" if key in _RICH_LIST_KEYS else "", is_hidden)
                yield "" if key == "text" else "\n", is_hidden
        if isinstance(link := node.get("url") or node.get("href"), str) and link != node.get("text"):
            yield f" ({link})", is_hidden
