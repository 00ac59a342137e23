"""Locates an export's files in a directory, zip or gzip file and decodes them as text."""

import codecs
import gzip
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, cast

from backscroll.core.errors import BackscrollError, ExportError, ExportErrorCode
from backscroll.core.text.decoding import NotTextError, detect_encoding

MAX_COMPRESSION_RATIO = 200
"""The maximum ratio of decompressed to compressed size. Real exports stay under 30."""
ACCOUNT_INDEX_FILE = "export_results.html"
EXPORT_HINT = "Export the chat from Telegram Desktop as JSON or HTML."
_BASE_BUDGET_BYTES = 50 * 2**20
_READ_SIZE_BYTES = 2**16
_PAGE_FILE_NAME = re.compile(r"messages([0-9]{0,6})\.html(?:\.gz)?")
_JSON_NAMES = ("result.json", "result.json.gz")
# An account export's pages are two directories deep, and the export may itself be in a subdirectory.
_GLOB_PATTERNS = [f"{'*/' * depth}{name}" for depth in range(4) for name in ("*.json*", "*.html*")]


class ExportArchive:
    """An export as a directory, a zip file or a single file. Members are addressed by relative path."""

    def __init__(self, path: Path, zip_file: zipfile.ZipFile | None) -> None:
        self._path, self._zip_file = path, zip_file
        self._directory = path if path.is_dir() else path.parent
        # Older Windows tools write backslashes.
        members = zip_file.infolist() if zip_file else []
        self._members = {str(PurePosixPath(member.filename.replace("\\", "/"))): member for member in members}
        self._remaining_bytes = _BASE_BUDGET_BYTES + (MAX_COMPRESSION_RATIO * path.stat().st_size if zip_file else 0)

    def list_files(self) -> list[PurePosixPath]:
        """Return the relative paths of the zip's members, or of the JSON and HTML files on disk."""
        if self._zip_file:
            return [PurePosixPath(name) for name in self._members if not name.startswith("__MACOSX/")]
        patterns = _GLOB_PATTERNS if self._path.is_dir() or self._path.name == ACCOUNT_INDEX_FILE else ["*.html*"]
        files = (file for pattern in patterns for file in self._directory.glob(pattern) if file.is_file())
        return [PurePosixPath(file.relative_to(self._directory).as_posix()) for file in files]

    def find_main_file(self) -> PurePosixPath:
        """Return the JSON file, the first page or the account index.

        Raise ExportError for no or several exports. The shallowest match is used: deeper files of those names
        were posted in the chat.
        """
        if not self._zip_file and not self._path.is_dir():
            return PurePosixPath(self._path.name)
        names = self.list_files()
        standard_files = [
            file for file in names if file.name in (*_JSON_NAMES, ACCOUNT_INDEX_FILE) or get_page_number(file)
        ]
        if not (candidates := standard_files or [file for file in names if file.suffix in (".json", ".html")]):
            raise ExportError(
                f"{self._path.name or self._path} holds no result.json and no messages.html.", ExportErrorCode.NO_EXPORT
            )
        depth = min(len(file.parts) for file in candidates)
        shallowest = sorted(file for file in candidates if len(file.parts) == depth)
        if len(exports := sorted({str(file.parent if standard_files else file) for file in shallowest})) > 1:
            examples = ", ".join(exports[:3]) + ", …" * (len(exports) > 3)
            raise ExportError(
                f"{self._path.name} holds {len(exports)} exports ({examples}): give them one by one.",
                ExportErrorCode.SEVERAL,
            )
        return min(shallowest, key=lambda file: (file.name not in _JSON_NAMES, get_page_number(file)))

    @contextmanager
    def open(self, file: PurePosixPath) -> Iterator[ExportTextStream]:
        """Open `file` as text, decompressing gzip. Read errors in the block become one-line errors that name it."""
        name = f"{file.name} in {self._path.name}" if self._zip_file else file.name
        with _translate_read_errors(name), ExitStack() as stack:
            raw_file, size = self._open_binary(file)
            stack.enter_context(raw_file)
            self._remaining_bytes += 0 if self._zip_file else MAX_COMPRESSION_RATIO * size
            is_gzip = raw_file.read(2) == b"\x1f\x8b"
            raw_file.seek(0)
            decompressed = (
                cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=raw_file))) if is_gzip else raw_file
            )
            yield ExportTextStream(self, name, raw_file, decompressed, size)

    def count_decompressed_bytes(self, byte_count: int) -> None:
        """Deduct `byte_count` from the decompression budget. Raise ExportError if it is exceeded."""
        self._remaining_bytes -= byte_count
        if self._remaining_bytes < 0:
            raise ExportError(
                f"{self._path.name} unpacks to over {MAX_COMPRESSION_RATIO} times its size: unpack it first.",
                ExportErrorCode.TOO_LARGE,
            )

    def _open_binary(self, file: PurePosixPath) -> tuple[IO[bytes], int]:
        """Return a binary stream of `file` and its size. Raise ExportError for an unsupported zip member."""
        if not self._zip_file:
            return (self._directory / file).open("rb"), (self._directory / file).stat().st_size
        member = self._members[str(file)]
        # Other compression methods decompress without a bound, before the bytes can be counted.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ExportError(
                f"{self._path.name} has a password or an unusual compression: unpack it first.", ExportErrorCode.LOCKED
            )
        return self._zip_file.open(member), member.file_size


class ExportTextStream:
    """Iterates over an export file as decoded text chunks and tracks the fraction read."""

    def __init__(
        self, archive: ExportArchive, name: str, raw_file: IO[bytes], decompressed: IO[bytes], size: int
    ) -> None:
        self.name = name
        self._archive, self._raw_file, self._decompressed, self._size = archive, raw_file, decompressed, size
        self.fraction_read = 0.0

    def __iter__(self) -> Iterator[str]:
        """Yield decoded chunks. A character truncated by EOF is dropped, so the parser reports the truncation."""
        decoder, line_count = None, 1
        while data := self._decompressed.read(_READ_SIZE_BYTES):
            self._archive.count_decompressed_bytes(len(data))
            self.fraction_read = self._raw_file.tell() / max(self._size, 1)
            try:
                # Only Unicode encodings are candidates: an export saved in a code page has lost characters.
                decoder = decoder or codecs.getincrementaldecoder(detect_encoding(data, charset="utf-8"))()
                text = decoder.decode(data)
            except NotTextError:
                raise ExportError(f"{self.name} is not text. {EXPORT_HINT}", ExportErrorCode.NO_EXPORT) from None
            except UnicodeDecodeError as error:
                line = line_count + error.object[: error.start].count(b"\n")
                raise ExportError(
                    f"{self.name} is not UTF-8 text at line {line:,}. {EXPORT_HINT}", ExportErrorCode.DAMAGED
                ) from None
            line_count += text.count("\n")
            yield text


@contextmanager
def open_export_archive(path: Path) -> Iterator[ExportArchive]:
    """Open the export at `path` as a context manager. Raise BackscrollError for a pipe, device or unreadable file."""
    with ExitStack() as stack:
        with _translate_read_errors(str(path)):
            if not path.is_dir() and path.exists() and not path.is_file():
                raise BackscrollError(f"{path} is a pipe or a device. An export is read twice, so save it first.")
            is_zip = not path.is_dir() and stack.enter_context(path.open("rb")).read(2) == b"PK"
            archive = ExportArchive(path, stack.enter_context(zipfile.ZipFile(path)) if is_zip else None)
        yield archive


def get_page_number(file: PurePosixPath | Path) -> int:
    """Return the 1-based page number in the name of `file`, or 0 if it is not named like an HTML page."""
    return int(page[1] or 1) if (page := _PAGE_FILE_NAME.fullmatch(file.name)) else 0


def group_pages_by_directory(names: Iterable[PurePosixPath]) -> dict[PurePosixPath, tuple[PurePosixPath, ...]]:
    """Return the HTML pages among `names` by directory, in page order, one file per page number."""
    directories: dict[PurePosixPath, dict[int, PurePosixPath]] = {}
    for file in sorted(filter(get_page_number, names), key=lambda file: (get_page_number(file), file.name)):
        directories.setdefault(file.parent, {}).setdefault(get_page_number(file), file)
    return {directory: tuple(pages.values()) for directory, pages in directories.items()}


@contextmanager
def _translate_read_errors(name: str) -> Iterator[None]:
    """Convert archive and OS errors in the block to one-line errors that name the file `name`."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise ExportError(f"{name} is a damaged or cut-off archive: {error}", ExportErrorCode.DAMAGED) from None
    except OSError as error:
        raise BackscrollError(f"Cannot read {name}: {error.strerror}") from None
