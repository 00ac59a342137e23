"""Parses files in a subprocess with a timeout and a memory limit, so that a crash does not affect the bot."""

import asyncio
import contextlib
import json
import os
import pickle
import resource
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from typing import Self

from backscroll.core.models.documents import Chunk
from backscroll.ingestion.documents.formats import ParsedFile, RawFile, parse_file
from backscroll.ingestion.documents.sections import DocumentErrorCode, UnreadableDocumentError

PARSE_TIMEOUT_SECONDS = 90
MAX_MEMORY_BYTES = 2 * 2**30
_MAX_REPLY_BYTES = 2**30
_INHERITED_PREFIXES = ("PYTHON", "LD_")
_CACHE_VARIABLES = ("HOME", "XDG_CACHE_HOME", "KF_RULE_CACHE_DIR")
"""They locate the credential scanner's compiled rules, which take seconds to compile again."""


class SandboxedParser:
    """Parses one file at a time in a subprocess, started on first use and kept until a failure or context exit."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._lock = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._kill_process()

    async def parse(self, file: RawFile) -> ParsedFile:
        """Return the parsed `file`. Raise UnreadableDocumentError if parsing fails, times out or crashes."""
        async with self._lock:
            try:
                async with asyncio.timeout(PARSE_TIMEOUT_SECONDS):
                    line = await self._send_request(file)
            except BaseException as error:
                await self._kill_process()
                if isinstance(error, TimeoutError):
                    raise UnreadableDocumentError(
                        f"takes over {PARSE_TIMEOUT_SECONDS} seconds to read", DocumentErrorCode.COMPLEX
                    ) from None
                if isinstance(error, ConnectionError | asyncio.IncompleteReadError | asyncio.LimitOverrunError):
                    raise UnreadableDocumentError(
                        "is damaged, or too complex to read", DocumentErrorCode.COMPLEX
                    ) from None
                raise
        reply = json.loads(line)
        if "reason" in reply:
            raise UnreadableDocumentError(reply["reason"], DocumentErrorCode(reply["code"]), reply["number"])
        return ParsedFile([Chunk(*chunk_fields) for chunk_fields in reply["chunks"]], reply["links"])

    async def _send_request(self, file: RawFile) -> bytes:
        """Start the subprocess if needed, send it `file` and return its JSON reply line."""
        # The subprocess inherits no settings, and so no token or API key.
        environment = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_INHERITED_PREFIXES) or name in _CACHE_VARIABLES
        }
        self._process = self._process or await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env=environment | {"OPENBLAS_NUM_THREADS": "1"},
            limit=_MAX_REPLY_BYTES,
        )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(pickle.dumps(file))
        await self._process.stdin.drain()
        return await self._process.stdout.readuntil(b"\n")

    async def _kill_process(self) -> None:
        """Kill the subprocess, if running, and wait for it to exit."""
        if process := self._process:
            self._process = None
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


def _serve_requests() -> None:
    """Parse each file pickled on stdin and reply on stdout.

    The subprocess entry point. Replies are JSON, not pickles, so that a subprocess compromised by a file cannot
    run code in the bot.
    """
    os.nice(5)
    # macOS refuses this limit.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    reply_stream, sys.stdout = sys.stdout, sys.stderr
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        file = pickle.load(sys.stdin.buffer)
        # Terminates this process if the parent was killed before it could enforce the timeout.
        signal.alarm(2 * PARSE_TIMEOUT_SECONDS)
        try:
            parsed = parse_file(file)
            reply: object = {
                "chunks": [(chunk.label, chunk.text, chunk.url) for chunk in parsed.chunks],
                "links": parsed.links,
            }
        except UnreadableDocumentError as error:
            reply = {"reason": str(error), "code": error.code, "number": error.number}
        signal.alarm(0)
        print(json.dumps(reply), file=reply_stream, flush=True)


if __name__ == "__main__":
    _serve_requests()
