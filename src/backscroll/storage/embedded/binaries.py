"""Downloads Postgres and pgvector from conda-forge into the cache that all home directories share."""

import os
import shutil
import sys
from pathlib import Path

lazy import rattler

from backscroll.core.errors import BackscrollError
from backscroll.storage.embedded.locks import lock_file

MAJOR_VERSION = 18
"""A data directory can be read only by the major version that created it."""

_PREFIX = f"postgres-{MAJOR_VERSION}"
_COMPLETION_MARKER = "complete"
"""A marker file, because the binaries embed their prefix and so cannot be installed elsewhere and moved."""
_PACKAGES = (f"postgresql {MAJOR_VERSION}.*", "pgvector >=0.8.1")
_NETWORK_TIMEOUT_SECONDS = 600


def is_installed(cache_directory: Path) -> bool:
    """Return whether a complete installation exists in `cache_directory`."""
    return (cache_directory / _PREFIX / _COMPLETION_MARKER).exists()


async def ensure_postgres_binaries(cache_directory: Path) -> Path:
    """Install Postgres if necessary, and return the directory that contains `postgres` and `initdb`."""
    prefix = cache_directory / _PREFIX
    if not is_installed(cache_directory):
        cache_directory.mkdir(parents=True, exist_ok=True)
        async with lock_file(cache_directory / "postgres.lock"):
            if not is_installed(cache_directory):
                shutil.rmtree(prefix, ignore_errors=True)
                await _install_packages(prefix)
                if os.geteuid() == 0:
                    _make_world_readable(cache_directory, prefix, *prefix.rglob("*"))
                (prefix / _COMPLETION_MARKER).touch()
    return prefix / "bin"


async def _install_packages(prefix: Path) -> None:
    """Download and install the conda packages into `prefix`. Raise BackscrollError on failure."""
    print(f"Downloading Postgres {MAJOR_VERSION} with pgvector (about 45 MB, once)…", file=sys.stderr, flush=True)
    download_directory = prefix / "downloads"
    client = rattler.Client(timeout=_NETWORK_TIMEOUT_SECONDS)
    try:
        packages = await rattler.solve(
            ["conda-forge"],
            _PACKAGES,
            gateway=rattler.Gateway(cache_dir=download_directory / "index", client=client),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            packages,
            prefix,
            cache_dir=download_directory / "packages",
            client=client,
            show_progress=sys.stderr.isatty(),
        )
    except Exception as error:  # rattler's errors share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise BackscrollError(
            f"Postgres could not be installed ({cause}). Check the network and the disk, or set DATABASE_URL."
        ) from None
    shutil.rmtree(download_directory, ignore_errors=True)


def _make_world_readable(*paths: Path) -> None:
    """Grant all users read access to `paths`: root's umask may be strict, but another user runs the binaries."""
    for path in paths:
        if not path.is_symlink():
            mode = path.stat().st_mode
            path.chmod(mode | (0o055 if mode & 0o100 else 0o044))
