"""Ranges of a text, in code points."""

from collections.abc import Iterable, Iterator, Sequence

type Span = tuple[int, int]
"""The start offset, and the exclusive end offset."""


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return the non-empty `spans` in order, with those that overlap or touch joined."""
    merged: list[Span] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def clip_spans(spans: Iterable[Span], start: int, end: int) -> list[Span]:
    """Return what `spans` cover of `text[start:end]`, as offsets into that slice."""
    return merge_spans((max(first, start) - start, min(last, end) - start) for first, last in spans)


def shift_spans(spans: Iterable[Span], offset: int) -> list[Span]:
    """Return `spans` with `offset` added to both ends."""
    return [(start + offset, end + offset) for start, end in spans]


def split_by_spans(text: str, spans: Sequence[Span]) -> Iterator[tuple[str, bool]]:
    """Yield the non-empty segments of `text` in order, each with whether `spans` cover it."""
    position = 0
    for start, end in clip_spans(spans, 0, len(text)):
        if position < start:
            yield text[position:start], False
        yield text[start:end], True
        position = end
    if position < len(text):
        yield text[position:], False


def replace_spans(text: str, spans: Sequence[Span], replacement: str) -> str:
    """Return `text` with `replacement` in place of each of the merged `spans`."""
    return "".join(replacement if is_covered else segment for segment, is_covered in split_by_spans(text, spans))
