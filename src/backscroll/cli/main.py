"""The entry point of the `backscroll` command."""

import atexit
import gc
import io
import logging
import os
import sys

from backscroll.cli.app import app
from backscroll.core.errors import BackscrollError


def main() -> None:
    """Configure the process and run the command line; exit with a one-line message on an expected error."""
    if sys.platform == "win32":
        sys.exit("Error: Backscroll does not run on native Windows. Run it in WSL or with Docker Compose.")
    # The matrices here are small: BLAS threads would only spin, on the cores that the models and Postgres need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports create many long-lived objects; scanning them for cycles at startup and exit slows every command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Chats hold every script, whatever the locale is.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        app()
    except (BackscrollError, OSError) as error:
        sys.exit(f"Error: {error}")
