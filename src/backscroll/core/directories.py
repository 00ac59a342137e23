"""Locations of the data directory and the download cache."""

import os
import sys
from pathlib import Path

import platformdirs

from backscroll.core.settings import Settings


def get_home_directory(settings: Settings) -> Path:
    """Return the directory for data that cannot be downloaded again. It may not exist yet."""
    return (settings.backscroll_home or platformdirs.user_data_path("backscroll")).expanduser().absolute()


def get_cache_directory() -> Path:
    """Return the download cache directory, shared by all home directories. It may not exist yet."""
    if sys.platform == "linux" and os.geteuid() == 0:
        # Postgres runs as an unprivileged user, who could not read its own binaries under /root.
        return Path("/var/cache/backscroll")
    return platformdirs.user_cache_path("backscroll")
