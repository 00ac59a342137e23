"""Bounds the memory use and garbage collection pauses of a long-running process."""

import asyncio
import ctypes
import gc
import platform

from backscroll.core.memoization import set_word_cache_size

_TRIM_INTERVAL_SECONDS = 10
_MAX_CACHED_WORDS = 30_000


async def trim_memory_periodically() -> None:
    """Cap the word caches, then periodically collect garbage and release free memory. Start after loading."""
    set_word_cache_size(_MAX_CACHED_WORDS)
    # A full collection would otherwise traverse every object that imports created, and block the event loop.
    gc.freeze()
    libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    while True:
        if libc:
            # glibc retains each thread's peak allocation, such as that of a model's largest batch.
            await asyncio.to_thread(libc.malloc_trim, 0)
        await asyncio.sleep(_TRIM_INTERVAL_SECONDS)
        # The collector counts objects, and so is slow to notice a few that hold large arrays.
        gc.collect()
