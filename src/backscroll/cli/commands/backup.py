"""`backscroll backup` and `backscroll restore`."""

import signal
from pathlib import Path

from backscroll.cli.database import connect_database
from backscroll.cli.output import print_notice, print_text, prompt_confirmation
from backscroll.core.errors import BackscrollError
from backscroll.core.settings import load_settings
from backscroll.maintenance.backup.file_format import read_backup
from backscroll.maintenance.backup.operations import RowCounts, create_backup, restore_backup


async def run_backup(path: Path, *, overwrite: bool) -> None:
    """Back up the database to `path`, replacing an existing file only if `overwrite` is set."""
    if path.exists() and not path.is_file():
        raise BackscrollError(f"{path} is not a file: name one, such as backscroll.backup.")
    if path.exists() and not overwrite:
        raise BackscrollError(f"{path} exists: choose another name, or pass --yes to replace it.")
    # Treat SIGTERM as Ctrl-C, so that a scheduler's timeout leaves no partial backup file behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    async with connect_database(load_settings(), create=False) as database:
        counts = await create_backup(database, path, overwrite=overwrite)
    print_text(
        f"Backed up {_format_row_counts(counts)} to {path} ({path.stat().st_size / 1e6:,.1f} MB, not encrypted)."
    )


async def run_restore(path: Path, *, confirmed: bool) -> None:
    """Restore the backup at `path`, asking before existing data is replaced unless `confirmed` is set."""
    settings = load_settings()
    with read_backup(path) as backup:
        description = f"the backup of {backup.manifest.made_at:%Y-%m-%d %H:%M %Z}"
        question = f"Replace everything in the database with {description}? This cannot be undone."
        async with connect_database(settings) as database:
            report = await restore_backup(database, backup, lambda: confirmed or prompt_confirmation(question))
    print_text(f"Restored {_format_row_counts(report.row_counts)} from {description}.")
    if report.erasure_counts is None:
        print_notice("The database was empty, so it knew of no later erasure or revocation to apply again.")
    elif report.erasure_counts:
        applied = ", ".join(f"{kind} ({count:,})" for kind, count in sorted(report.erasure_counts.items()))
        print_text(f"Applied again from the replaced database: {applied}.")


def _format_row_counts(counts: RowCounts) -> str:
    """Return a description of the backup's contents, with its message count."""
    return f"{counts['messages']:,} message{'s' * (counts['messages'] != 1)} and all else"
