"""Encodes and maps spoiler spans. They are stored as offsets, not inline markers, so no text can forge one."""

import re
from collections.abc import Iterable
from typing import NewType

from backscroll.core.text.spans import Span, merge_spans, replace_spans, split_by_spans

Spoilers = NewType("Spoilers", str)
"""The spans of a text that are under a spoiler, in the hashable form that is also stored: `4-9 20-31`."""

type Segment = tuple[str, bool]
"""A substring of a text, and whether it is under a spoiler."""

NO_SPOILERS = Spoilers("")
_PLACEHOLDER = "▒▒▒"
_VISIBLE_CHARACTER = re.compile(r"[^\s\0]")


def encode_spoilers(spans: Iterable[Span]) -> Spoilers:
    """Return the canonical stored form of `spans`."""
    return Spoilers(" ".join(f"{start}-{end}" for start, end in merge_spans(spans)))


def decode_spoilers(spoilers: Spoilers) -> list[Span]:
    """Return the spans in `spoilers`, in order."""
    return [(int(start), int(end)) for start, _, end in (span.partition("-") for span in spoilers.split())]


def to_segments(text: str, spoilers: Spoilers) -> list[Segment]:
    """Return `text` split at the boundaries of its `spoilers`."""
    return list(split_by_spans(text, decode_spoilers(spoilers)))


def locate_spoilers(text: str, segments: Iterable[Segment]) -> list[Span]:
    """Return the spans of `text` that the hidden `segments` became.

    `text` starts with `segments` joined, apart from white space. It may be truncated, or continue after them.
    """
    offsets = [match.start() for match in _VISIBLE_CHARACTER.finditer(text)]
    spans, position = [], 0
    for segment, is_hidden in segments:
        character_count = len(_VISIBLE_CHARACTER.findall(segment))
        if is_hidden and (covered := offsets[position : position + character_count]):
            spans.append((covered[0], covered[-1] + 1))
        position += character_count
    return merge_spans(spans)


def remove_spoilers(text: str, spoilers: Spoilers) -> str:
    """Return `text` with a placeholder for each spoiler, for output that cannot be revealed by a tap."""
    return replace_spans(text, decode_spoilers(spoilers), _PLACEHOLDER) if spoilers else text


def transfer_spoilers(source_text: str, spoilers: Spoilers, target_text: str) -> Spoilers:
    """Return the spoilers of `source_text` as offsets into `target_text`, another rendition of the same message."""
    if source_text == target_text:
        return spoilers
    hidden_texts = {source_text[start:end].strip() for start, end in decode_spoilers(spoilers)} - {""}
    patterns = (r"\s+".join(map(re.escape, hidden_text.split())) for hidden_text in hidden_texts)
    return encode_spoilers(match.span() for pattern in patterns for match in re.finditer(pattern, target_text))
