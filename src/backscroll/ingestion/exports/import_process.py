"""Runs a large import in a low-priority subprocess, so that it never delays answers."""

import asyncio
import contextlib
import gc
import os
import pickle
import sys
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, cast

from backscroll.core.errors import BackscrollError
from backscroll.core.models.records import Chat
from backscroll.ingestion.exports.chats import ExportedChat
from backscroll.ingestion.exports.importer import ImportReport, estimate_export_tokens, import_chat
from backscroll.storage.db.database import Database

_MAX_IN_PROCESS_BYTES = 100_000
"""An export up to this size is read faster than a subprocess starts."""
_NICENESS = 5
_GC_THRESHOLD = 100_000
_SWITCH_INTERVAL_SECONDS = 0.0005
_LENGTH_PREFIX_BYTES = 4

ImportProgressCallback = Callable[[ImportReport], Awaitable[None]]


def is_large_export(exported: ExportedChat) -> bool:
    """Return whether the files of `exported` exceed `_MAX_IN_PROCESS_BYTES`."""
    files = [exported.path / file for file in exported.files] if exported.path.is_dir() else [exported.path]
    return sum(file.stat().st_size for file in files) > _MAX_IN_PROCESS_BYTES


def tune_process_for_import() -> None:
    """Lower the process priority and tune garbage collection and thread switching for importing. Irreversible."""
    os.nice(_NICENESS)
    # A batch has several hundred thousand objects, which the garbage collector would scan repeatedly.
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    # Postgres is idle while the event loop waits for the derivation thread to release the GIL.
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)


async def import_in_subprocess(
    database: Database, exported: ExportedChat, *, target_chat: Chat, on_progress: ImportProgressCallback
) -> ImportReport:
    """Import `exported` into `target_chat` and return the report. A small export is imported in this process."""
    if not is_large_export(exported):
        return await import_chat(database, exported, target_chat=target_chat, on_progress=on_progress)
    return await _run_in_subprocess(partial(_run_import_job, database.url, exported, target_chat), on_progress)


async def estimate_tokens_in_subprocess(exported: ExportedChat) -> int:
    """Return the estimated embedding tokens of `exported`. A small export is read in this process."""
    if not is_large_export(exported):
        return await estimate_export_tokens(exported)
    return await _run_in_subprocess(partial(estimate_export_tokens, exported))


async def _run_in_subprocess[Result](
    job: Callable[[], Awaitable[Result]], on_progress: ImportProgressCallback | None = None
) -> Result:
    """Run `job` in a subprocess, relay its progress, and return its result or raise its exception.

    The job is sent through a pipe because it contains the database password. Cancellation kills the subprocess.
    """
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-c", f"from {__name__} import run_subprocess_job as run; run()"),
        stdin=PIPE,
        stdout=PIPE,
        # A traceback may quote a message.
        stderr=DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        # Ctrl-C is for the parent to handle.
        process_group=0,
    )
    assert process.stdin and process.stdout
    try:
        process.stdin.write(pickle.dumps(job))
        while True:
            is_last, payload = await _receive_frame(process.stdout)
            if isinstance(payload, Exception):
                raise payload
            if is_last:
                return cast(Result, payload)
            process.stdin.write(pickle.dumps(await _call_progress_callback(on_progress, payload)))
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


async def _receive_frame(pipe: asyncio.StreamReader) -> Any:
    """Read and unpickle one length-prefixed frame. Raise ChildProcessError if `pipe` closes first."""
    try:
        return pickle.loads(await pipe.readexactly(int.from_bytes(await pipe.readexactly(_LENGTH_PREFIX_BYTES))))
    except asyncio.IncompleteReadError:
        raise ChildProcessError("The importing process was killed.") from None


async def _call_progress_callback(
    on_progress: ImportProgressCallback | None, report: ImportReport
) -> BackscrollError | None:
    """Call `on_progress` with `report` and return the BackscrollError that it raises, or None.

    The subprocess re-raises that error, then finalizes the import and reports what was stored.
    """
    try:
        if on_progress:
            await on_progress(report)
    except BackscrollError as error:
        return error
    return None


def run_subprocess_job() -> None:
    """Run the job pickled on stdin and write its result or exception to stdout. The subprocess entry point."""
    tune_process_for_import()
    try:
        result = asyncio.run(pickle.load(sys.stdin.buffer)())
    except BackscrollError as error:
        result = error
    except Exception as error:
        result = ChildProcessError(f"The importing process failed with {type(error).__name__}.")
    _send_frame(result, is_last=True)


async def _run_import_job(database_url: str, exported: ExportedChat, target_chat: Chat) -> ImportReport:
    """Connect to `database_url`, import `exported` and return the report, sending progress to the parent."""
    database = Database(database_url)
    try:
        return await import_chat(database, exported, target_chat=target_chat, on_progress=_send_progress)
    finally:
        await database.close()


async def _send_progress(report: ImportReport) -> None:
    """Send `report` to the parent process, wait for the reply, and raise it if it is an error.

    Called between batches, so no lock is held while waiting. Fails, ending the import, if the parent has exited.
    """
    _send_frame(report, is_last=False)
    if error := pickle.load(sys.stdin.buffer):
        raise error


def _send_frame(payload: object, *, is_last: bool) -> None:
    """Write `(is_last, payload)` to stdout as a length-prefixed pickle."""
    pickled = pickle.dumps((is_last, payload))
    sys.stdout.buffer.write(len(pickled).to_bytes(_LENGTH_PREFIX_BYTES) + pickled)
    sys.stdout.buffer.flush()
