"""Streams Telegram Desktop's JSON export, repairing the invalid JSON that it writes."""

import contextlib
import re
from collections.abc import Iterator
from itertools import accumulate
from pathlib import PurePosixPath

import ijson

from backscroll.core.errors import ExportError, ExportErrorCode
from backscroll.ingestion.exports.archive import EXPORT_HINT, ExportArchive, ExportTextStream

MAX_NESTING_DEPTH = 500
MAX_RECORD_BYTES = 16 * 2**20
# An escaped backslash is matched too, so that the "x" after one is left alone.
_CONTROL_ESCAPE = re.compile(r"\\\\|\\x([0-9A-Fa-f]{2})")
# Version 4.1.1 wrote a custom emoji's file without quotes.
_UNQUOTED_EMOJI = re.compile(r'("document_id": )(?:[^"{}\[\]\r\n]{0,200}[^"{}\[\]\s,])?(?=,?\r?\n)')
_MAX_REPAIRED_LINE_LENGTH = 300
_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'"[]{}'))
_DEPTH_DELTAS = dict.fromkeys(b"[{", 1) | dict.fromkeys(b"]}", -1)


class JsonStream:
    """A file-like source of repaired JSON for ijson that limits record size and nesting depth."""

    def __init__(self, text: ExportTextStream) -> None:
        self.text = text
        self.chunks_read = 0
        self.remaining_bytes: float = MAX_RECORD_BYTES
        """The consumer resets this after each record, which bounds the memory of a single record."""
        self._chunks = _stream_repaired_chunks(text)
        self._depth, self._in_string = 0, False

    def read(self, size: int) -> bytes:
        """Return the next chunk, of any length, or b"" if `size` is 0. Raise ExportError if a limit is exceeded."""
        chunk = next(self._chunks, b"") if size else b""
        self.chunks_read += bool(size)
        self.remaining_bytes -= len(chunk)
        if self.remaining_bytes < 0:
            raise ExportError(
                f"{self.text.name} has a record of over {MAX_RECORD_BYTES >> 20} MiB, as no export has.",
                ExportErrorCode.TOO_LARGE,
            )
        self._track_nesting_depth(chunk)
        return chunk

    def _track_nesting_depth(self, chunk: bytes) -> None:
        """Update the depth with `chunk` and raise ExportError above `MAX_NESTING_DEPTH`.

        The parser's memory is quadratic in the depth.
        """
        unescaped = chunk.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in chunk else chunk
        segments = unescaped.translate(None, _NON_STRUCTURAL_BYTES).replace(b'""', b"").split(b'"')
        brackets = b"".join(segments[self._in_string :: 2])
        depths = list(accumulate(map(_DEPTH_DELTAS.__getitem__, brackets), initial=self._depth))
        self._depth, self._in_string = depths[-1], self._in_string != (len(segments) % 2 == 0)
        if max(depths) > MAX_NESTING_DEPTH:
            raise ExportError(
                f"{self.text.name} is nested too deeply to be a Telegram export.", ExportErrorCode.NO_EXPORT
            )


@contextlib.contextmanager
def open_json_stream(archive: ExportArchive, file: PurePosixPath) -> Iterator[JsonStream]:
    """Open `file` as a JsonStream. A syntax error in the block becomes an ExportError with its line and column."""
    with archive.open(file) as text:
        stream = JsonStream(text)
        try:
            yield stream
            return
        except (ijson.JSONError, ValueError, ArithmeticError) as error:
            cause = str(error).partition("\n")[0].removeprefix("b'").partition("\\n")[0].rstrip(".")
    is_truncated = "premature EOF" in cause or "Incomplete" in cause
    with archive.open(file) as text:
        line, column = _locate_syntax_error(text, None if is_truncated else stream.chunks_read)
    if is_truncated:
        raise ExportError(f"{text.name} is cut off at line {line:,}: export the chat again.", ExportErrorCode.DAMAGED)
    raise ExportError(
        f"{text.name} is not valid JSON at line {line:,}, column {column:,} ({cause}). {EXPORT_HINT}",
        ExportErrorCode.DAMAGED,
    )


def _stream_repaired_chunks(text: ExportTextStream) -> Iterator[bytes]:
    """Yield `text` as repaired UTF-8 chunks, split where no pattern to repair spans two chunks."""
    remainder = ""
    for chunk in text:
        buffer = remainder + chunk
        split_index = _find_safe_split(buffer)
        buffer, remainder = buffer[:split_index], buffer[split_index:]
        if buffer:
            yield _repair_json(buffer)
    if remainder:
        yield _repair_json(remainder)


def _find_safe_split(text: str) -> int:
    """Return the offset to split `text` at: after its last line or, without lines, outside any escape sequence."""
    if (end := text.rfind("\n", -_MAX_REPAIRED_LINE_LENGTH)) >= 0:
        return end + 1
    if (end := text.find("\\", max(0, len(text) - 3))) < 0:
        return len(text)
    return end - (end - len(text[:end].rstrip("\\"))) % 2


def _repair_json(text: str) -> bytes:
    """Return `text` as UTF-8, with hexadecimal escapes and unquoted "document_id" values made valid JSON."""
    if "\\x" in text:
        text = _CONTROL_ESCAPE.sub(lambda match: f"\\u00{match[1]}" if match[1] else match[0], text)
    return (_UNQUOTED_EMOJI.sub(r'\1""', text) if '"document_id' in text else text).encode()


def _locate_syntax_error(text: ExportTextStream, failing_chunk: int | None) -> tuple[int, int]:
    """Return the line and column of the syntax error in `failing_chunk`, or of the end of `text` if it is None.

    The parser reports no position, so that chunk is parsed again one character at a time.
    """
    line, column, events = 1, 0, ijson.sendable_list()
    parser = ijson.basic_parse_coro(events)
    with contextlib.suppress(ijson.JSONError, ValueError, ArithmeticError):
        for chunk_number, chunk in enumerate(_stream_repaired_chunks(text), 1):
            for fragment in chunk.decode() if chunk_number == failing_chunk else [chunk.decode()]:
                line += fragment.count("\n")
                column = len(fragment.rpartition("\n")[2]) + (0 if "\n" in fragment else column)
                if failing_chunk:
                    parser.send(fragment.encode())
                    events.clear()
    with contextlib.suppress(ijson.JSONError, ValueError, ArithmeticError):
        parser.close()
    return line, column
