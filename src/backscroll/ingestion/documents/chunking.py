"""Splits a long section with content-defined chunking, so that an edit changes only the nearby chunks."""

import re
from bisect import bisect_left
from functools import cache
from itertools import accumulate
from zlib import crc32

lazy from langchain_text_splitters import RecursiveCharacterTextSplitter, TextSplitter

MAX_CHUNK_LENGTH = 700
_MIN_CHUNK_LENGTH = 150
_MAX_HEADING_LENGTH = 60
_BLANK_LINES = re.compile(r"\n{3,}")


def split_text(text: str) -> list[str]:
    """Return `text` in chunks of at most `MAX_CHUNK_LENGTH`, splitting recursively at the cheapest line boundary.

    A boundary's cost depends only on its adjacent lines. Greedy filling would shift every boundary after an
    insertion, and all later chunks would need embedding again.
    """
    text = _BLANK_LINES.sub("\n\n", "\n".join(line.rstrip() for line in text.split("\n"))).strip()
    lines = [chunk for line in re.findall(r"[^\n]+\n*", text) for chunk in _split_long_line(line)]
    offsets = [0, *accumulate(map(len, lines))]
    costs = [_compute_split_cost(before, after) for before, after in zip(["", *lines], lines, strict=False)]
    chunks, ranges = [], [(0, len(lines))]
    while ranges:
        start, end = ranges.pop()
        if offsets[end] - offsets[start] <= MAX_CHUNK_LENGTH or end - start == 1:
            chunks.append("".join(lines[start:end]).strip())
            continue
        # The margin grows with the range, so that identical lines do not cause maximally unbalanced splits.
        margin = max(_MIN_CHUNK_LENGTH, 1 << (offsets[end] - offsets[start]).bit_length() - 1 >> 5)
        boundaries = range(bisect_left(offsets, offsets[start] + margin), bisect_left(offsets, offsets[end] - margin))
        split_index = min(boundaries or range(start + 1, end), key=costs.__getitem__)
        ranges += [(split_index, end), (start, split_index)]
    return [chunk for chunk in chunks if chunk]


def _compute_split_cost(before: str, after: str) -> tuple[bool, bool, bool, int]:
    """Return a sort key for splitting between two lines. Splitting after a question or title costs most."""
    line = before.strip()
    ends_sentence = line.endswith((".", "!", "。", "！"))
    introduces_next = line.endswith(("?", ":", "？", "：")) or (len(line) < _MAX_HEADING_LENGTH and not ends_sentence)
    return introduces_next, not before.endswith("\n\n"), not ends_sentence, crc32(after.encode())


def _split_long_line(line: str) -> list[str]:
    """Return `line` as one or more strings of at most `MAX_CHUNK_LENGTH` characters."""
    return [line] if len(line) <= MAX_CHUNK_LENGTH else _load_line_splitter().split_text(line)


@cache
def _load_line_splitter() -> TextSplitter:
    """Return the cached splitter for lines longer than `MAX_CHUNK_LENGTH`."""
    return RecursiveCharacterTextSplitter(
        separators=[". ", "。", " ", ""],
        keep_separator="end",
        strip_whitespace=False,
        chunk_size=MAX_CHUNK_LENGTH,
        chunk_overlap=0,
    )
