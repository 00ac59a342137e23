"""Memoization for functions that are called for every word or name of a chat."""

from collections.abc import Callable

_MAX_WORD_LENGTH = 24


class _WordCache[Value](dict[str, Value]):
    """A dict that computes missing values, and clears itself when it reaches `max_size` entries."""

    max_size = 200_000

    def __init__(self, compute: Callable[[str], Value]) -> None:
        self._compute = compute

    def __missing__(self, word: str) -> Value:
        # In a script without spaces a whole sentence is one token, which is unlikely to recur.
        if len(word) > _MAX_WORD_LENGTH:
            return self._compute(word)
        if len(self) >= self.max_size:
            self.clear()
        value = self[word] = self._compute(word)
        return value


def set_word_cache_size(max_size: int) -> None:
    """Limit every `cache_by_word` cache to `max_size` entries."""
    _WordCache.max_size = max_size


def cache_by_word[Value](compute: Callable[[str], Value]) -> Callable[[str], Value]:
    """Memoize a function of one word. The cache is cleared when it is full.

    Not `lru_cache`: a hit there takes almost twice as long, its size cannot be changed at run time, and it would
    retain tokens of any length.
    """
    return _WordCache(compute).__getitem__
