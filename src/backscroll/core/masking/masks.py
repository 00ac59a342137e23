"""Replaces the credentials in texts and messages with a mask."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from backscroll.core.masking.formats import find_known_formats
from backscroll.core.masking.labelled_values import find_labelled_values
from backscroll.core.masking.seed_phrases import find_seed_phrases
from backscroll.core.models.records import Message, Passage
from backscroll.core.text.spans import Span, merge_spans, replace_spans
from backscroll.core.text.spoilers import decode_spoilers, encode_spoilers

MASK = "••••••"
"""It contains no word, so it needs no translation, adds no index term, and does not reveal the length."""
_MIN_TEXT_LENGTH = 8


def find_credentials(text: str) -> list[Span]:
    """Return the merged spans of all credentials in `text`."""
    return merge_spans([*_find_values(text), *find_seed_phrases([text])[0]])


def mask_credentials(text: str) -> str:
    """Return `text` with `MASK` in place of each credential. Call it before `text` is split or truncated."""
    spans = find_credentials(text)
    return replace_spans(text, spans, MASK) if spans else text


def mask_messages(messages: Sequence[Message]) -> list[Message]:
    """Return masked copies of one sender's consecutive `messages`, over which a seed phrase may be spread."""
    masked = []
    for message, phrases in zip(messages, find_seed_phrases([message.text for message in messages]), strict=True):
        spans = [*phrases, *_find_values(message.text)]
        masked.append(_mask_message(message, merge_spans(spans)) if spans else message)
    return masked


def mask_passage(passage: Passage) -> Passage:
    """Return a note's, document's or attachment's `passage` with its text, label and URL masked."""
    label = passage.label and mask_credentials(passage.label)
    return replace(passage, text=mask_credentials(passage.text), label=label, url=filter_url(passage.url))


def filter_url(url: str | None) -> str | None:
    """Return `url`, or None if it holds a credential: a masked link would be broken."""
    return None if url and find_credentials(url) else url


def _find_values(text: str) -> list[Span]:
    """Return the spans of the credentials in `text` other than seed phrases."""
    return [*find_known_formats(text), *find_labelled_values(text)] if len(text) >= _MIN_TEXT_LENGTH else []


def _mask_message(message: Message, spans: Sequence[Span]) -> Message:
    """Return `message` with `spans` masked, and with its spoilers moved to cover the same text as before."""
    shifts = [0, *accumulate(len(MASK) - (end - start) for start, end in spans)]

    def map_offset(offset: int) -> int:
        """Return where `offset` is after masking. One inside a credential moves to the end of its mask."""
        preceding_count = bisect_left(spans, (offset, 0))
        return max(offset, spans[preceding_count - 1][1] if preceding_count else 0) + shifts[preceding_count]

    spoilers = encode_spoilers((map_offset(start), map_offset(end)) for start, end in decode_spoilers(message.spoilers))
    return replace(message, text=replace_spans(message.text, spans, MASK), spoilers=spoilers)
