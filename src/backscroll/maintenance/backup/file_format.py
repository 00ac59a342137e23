"""The backup file format, described in docs/backups.md. Every later release must read what this one writes."""

import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from backscroll.core.errors import BackscrollError
from backscroll.storage.db.schema import validate_schema_version

FORMAT_VERSION = 1
TEMPORARY_PREFIX = "backscroll-unfinished-"
_MANIFEST_NAME = "backscroll-backup.json"
_MAX_MANIFEST_BYTES = 2**20
_FIRST_NAME_OFFSET = 30
"""The byte offset of the first member's name in a zip file."""
# What zipfile raises for broken headers, besides its own error.
_CORRUPTION_ERRORS = (BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError)


class _ManifestHeader(BaseModel):
    """The part of the manifest that every format version has."""

    format: Annotated[int, Field(ge=1)]


class BackupManifest(_ManifestHeader):
    """A backup's metadata: schema version, creation time, table columns and sequence values."""

    schema_version: Annotated[str, Field(pattern=r"^[0-9]{4}$")]
    made_at: AwareDatetime
    tables: dict[str, list[str]]
    sequences: dict[str, Annotated[int, Field(ge=-(2**63), lt=2**63)] | None]


@dataclass(frozen=True, slots=True)
class BackupArchive:
    """An open backup file."""

    path: Path
    manifest: BackupManifest
    archive: ZipFile

    def read_table(self, table: str) -> IO[bytes]:
        """Open the binary COPY data of `table` for reading."""
        return self.archive.open(_get_member_name(table))

    def write_table(self, table: str) -> IO[bytes]:
        """Open a new archive member for the binary COPY data of `table`."""
        return self.archive.open(_get_member_name(table), "w", force_zip64=True)


def build_corruption_error(path: Path, cause: str) -> BackscrollError:
    """Return the error for a backup at `path` that is corrupt because of `cause`."""
    return BackscrollError(f"{path} is damaged ({cause}). Nothing was changed.")


@contextmanager
def write_backup(path: Path, manifest: BackupManifest, *, overwrite: bool) -> Iterator[BackupArchive]:
    """Yield an archive to write tables to, then move it atomically to `path`, readable only by its owner."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=TEMPORARY_PREFIX) as directory:
            temporary_path = Path(directory, "backup")
            temporary_path.touch(0o600)
            with temporary_path.open("wb") as file:
                with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                    archive.writestr(_MANIFEST_NAME, manifest.model_dump_json(indent=1))
                    yield BackupArchive(path, manifest, archive)
                file.flush()
                os.fsync(file)
            if not overwrite:
                path.touch(0o600, exist_ok=False)
            temporary_path.replace(path)
    except OSError as error:
        raise BackscrollError(f"Cannot write the backup {path}: {error.strerror}.") from None


@contextmanager
def read_backup(path: Path) -> Iterator[BackupArchive]:
    """Yield the backup at `path`, after validating its manifest and all checksums. Raise if it is invalid."""
    if not path.is_file():
        raise BackscrollError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    with path.open("rb") as file:
        has_backup_header = file.read(_FIRST_NAME_OFFSET + len(_MANIFEST_NAME)).endswith(_MANIFEST_NAME.encode())
        try:
            archive = ZipFile(file)
        except (*_CORRUPTION_ERRORS, OSError):
            raise (
                build_corruption_error(path, "its end is missing or corrupt")
                if has_backup_header
                else _build_not_backup_error(path)
            ) from None
        if _MANIFEST_NAME not in archive.namelist():
            raise (
                build_corruption_error(path, "its zip directory is corrupt")
                if has_backup_header
                else _build_not_backup_error(path)
            )
        try:
            manifest = _validate_archive(path, archive)
        except ValidationError:
            raise build_corruption_error(path, "its manifest is invalid") from None
        except (*_CORRUPTION_ERRORS, OSError):
            raise build_corruption_error(path, "it does not match its checksums") from None
        yield BackupArchive(path, manifest, archive)


def _validate_archive(path: Path, archive: ZipFile) -> BackupManifest:
    """Validate the archive's compression, versions, tables and checksums, and return its manifest."""
    # zipfile decompresses the other methods without a bound on memory.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in archive.infolist()):
        raise build_corruption_error(path, "it is compressed by a method other than deflate")
    with archive.open(_MANIFEST_NAME) as member:
        text = member.read(_MAX_MANIFEST_BYTES)
    if (format_version := _ManifestHeader.model_validate_json(text).format) > FORMAT_VERSION:
        raise BackscrollError(
            f"{path} has format {format_version}, and this Backscroll reads {FORMAT_VERSION}: upgrade Backscroll."
        )
    manifest = BackupManifest.model_validate_json(text)
    validate_schema_version(manifest.schema_version, str(path))
    if not set(map(_get_member_name, manifest.tables)) <= set(archive.namelist()):
        raise build_corruption_error(path, "a table is missing")
    if archive.testzip():
        raise BadZipFile
    return manifest


def _build_not_backup_error(path: Path) -> BackscrollError:
    """Return the error for a file at `path` that is not a Backscroll backup."""
    return BackscrollError(f"{path} is not a Backscroll backup. For a Telegram export, use `backscroll import`.")


def _get_member_name(table: str) -> str:
    """Return the name of the archive member that holds `table`."""
    return f"tables/{table}.pgcopy"
