"""Locates and downloads local models."""

import asyncio
import sys
from pathlib import Path

from backscroll.core.directories import get_cache_directory
from backscroll.core.errors import ProviderError


def get_model_directory(name: str) -> Path:
    """Return the cache directory of the model `name`. It exists only once the model is complete."""
    return get_cache_directory() / "models" / name.replace("/", "--")


async def download_model(name: str) -> None:
    """Download and convert the model `name` unless it is cached. Raise ProviderError on failure.

    Uses a subprocess: unlike a thread, it can be killed at once, and it releases its gigabyte of memory.
    """
    if (directory := get_model_directory(name)).exists():
        return
    command = sys.executable, "-P", "-m", "backscroll.providers.local.conversion", name, directory
    child = await asyncio.create_subprocess_exec(
        *command, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE, start_new_session=True
    )
    try:
        error_output, _ = await child.communicate()
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if not directory.exists():
        cause = (
            error_output.decode(errors="replace").strip()
            or "its conversion process was terminated, possibly out of memory"
        )
        raise ProviderError(f"Could not set up the model {name}: {cause}")
