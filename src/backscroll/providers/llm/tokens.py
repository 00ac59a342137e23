"""Counts tokens with tiktoken once its encoding has loaded, and until then with a conservative estimate."""

import math
import threading
from contextlib import suppress

import regex
lazy import tiktoken

_SEGMENT = regex.compile(
    r" ?(?:(?P<latin>[A-Z]?[a-z]+)|(?P<cyrillic>[А-яЁё]+)|(?P<cjk>[\u3000-\u30ff\u4e00-\u9fff]+))|(?s:.)"
)
_TOKENS_PER_LETTER = {"latin": 0.3, "cyrillic": 0.7, "cjk": 2.0}

_encoding: tiktoken.Encoding | None = None


def count_tokens(text: str) -> int:
    """Return the token count of `text`, or a high estimate if the encoding has not loaded."""
    if _encoding is not None:
        return len(_encoding.encode_ordinary(text))
    return sum(_estimate_tokens(segment) for segment in _SEGMENT.finditer(text))


def start_loading_encoding() -> threading.Thread:
    """Load the tiktoken encoding in a daemon thread, and return that thread.

    The first load is a download from OpenAI with no timeout, so neither answers nor process exit wait for it.
    """
    loader = threading.Thread(target=_load_encoding, name="tiktoken", daemon=True)
    loader.start()
    return loader


def _load_encoding() -> None:
    """Load the encoding into `_encoding`, leaving it unset on failure."""
    global _encoding
    with suppress(OSError, ValueError):
        # The embedding models' encoding. Chat models have a larger one, which needs fewer tokens.
        _encoding = tiktoken.get_encoding("cl100k_base")


def _estimate_tokens(segment: regex.Match[str]) -> int:
    """Return a high estimate of the token count of one matched word or character."""
    if script := segment.lastgroup:
        return math.ceil(len(segment[script]) * _TOKENS_PER_LETTER[script])
    # No token is shorter than a byte.
    return len(segment[0].encode(errors="replace"))
