"""Parses a file's bytes into labelled chunks. No I/O; `SandboxedParser` runs it in a subprocess."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from backscroll.core.masking.masks import filter_url, mask_credentials
from backscroll.core.models.documents import MAX_FILE_BYTES, Chunk
from backscroll.core.text.decoding import NotTextError, decode_text
from backscroll.core.text.message_text import sanitize_text
from backscroll.ingestion.documents.chunking import split_text
from backscroll.ingestion.documents.sections import (
    DocumentContent,
    DocumentErrorCode,
    DocumentSection,
    UnreadableDocumentError,
    collect_within_limit,
)
lazy from backscroll.ingestion.documents.json_records import parse_json, parse_json_lines
lazy from backscroll.ingestion.documents.markdown import parse_markdown
lazy from backscroll.ingestion.documents.office import parse_docx, parse_pdf
lazy from backscroll.ingestion.documents.web_page import parse_main_content, parse_web_page

FORMAT_BY_EXTENSION = {
    suffix: name
    for name, suffixes in {
        "markdown": ".md .markdown .mdx",
        "json": ".json",
        "json-lines": ".jsonl .ndjson",
        "pdf": ".pdf",
        "docx": ".docx",
        "html": ".html .htm .xhtml",
        "text": ".txt .text .rst .adoc .csv .tsv",
    }.items()
    for suffix in suffixes.split()
}
_MAX_FILE_NAME_LENGTH = 255
_MAX_HEADING_LENGTH = 120
_MAX_LABEL_SEGMENT_LENGTH = 80
_MAX_HEADING_DEPTH = 3
_LINE_END = re.compile("\r\n?|[\f\v\x85\u2028\u2029]")


@dataclass(frozen=True, slots=True)
class RawFile:
    """The bytes of a file or web page, with its metadata."""

    name: str
    data: bytes
    format: str | None = None
    """If None, it is inferred from `name`."""
    url: str | None = None
    charset: str | None = None
    """From the server's Content-Type header."""
    is_posted: bool = False


@dataclass(frozen=True, slots=True)
class ParsedFile:
    """The chunks of one file or page, and the links that it contains."""

    chunks: list[Chunk]
    links: list[str]


def make_too_large_error() -> UnreadableDocumentError:
    """Return the error for a file above the size limit."""
    return UnreadableDocumentError(f"is larger than {MAX_FILE_BYTES // 2**20} MiB", DocumentErrorCode.SIZE)


def make_unknown_format_error() -> UnreadableDocumentError:
    """Return the error for a file in an unsupported format."""
    return UnreadableDocumentError("is not Markdown, JSON, PDF, HTML, DOCX or plain text", DocumentErrorCode.FORMAT)


def get_format_by_extension(name: str) -> str | None:
    """Return the format for the extension of the file `name`, or None if it is unsupported."""
    return FORMAT_BY_EXTENSION.get(PurePosixPath(name).suffix.lower())


def is_supported_file(name: str, size: int) -> bool:
    """Return whether a file has a supported extension, and its `name` and `size` are within the limits."""
    return get_format_by_extension(name) is not None and size <= MAX_FILE_BYTES and len(name) <= _MAX_FILE_NAME_LENGTH


def parse_file(file: RawFile) -> ParsedFile:
    """Return the chunks and links of `file`.

    Raise UnreadableDocumentError if it is unparsable or has no text. A web page with links but no text is
    accepted, since the linked pages may have text.
    """
    if len(file.data) > MAX_FILE_BYTES:
        raise make_too_large_error()
    try:
        content = _extract_content(file)
    except UnreadableDocumentError:
        raise
    except MemoryError, RecursionError:
        raise UnreadableDocumentError("is too complex to read", DocumentErrorCode.COMPLEX) from None
    except Exception:
        raise UnreadableDocumentError("is damaged, or is not what its name says", DocumentErrorCode.DAMAGED) from None
    name = _truncate_to_line((file.url and content.title) or file.name, _MAX_LABEL_SEGMENT_LENGTH)
    url = filter_url(file.url)
    chunks = collect_within_limit(chunk for section in content.sections for chunk in _chunk_section(section, name, url))
    if not chunks and not (file.url and content.links):
        raise UnreadableDocumentError("holds no text", DocumentErrorCode.EMPTY)
    return ParsedFile(chunks, content.links)


def _extract_content(file: RawFile) -> DocumentContent:
    """Parse `file` into sections with the parser for its format. A PDF signature overrides the declared format."""
    has_suffix = PurePosixPath(file.name).suffix[1:2].isalpha()
    declared_format = file.format or get_format_by_extension(file.name) or (None if has_suffix else "text")
    match "pdf" if file.data.startswith(b"%PDF-") else declared_format:
        case "pdf" | "docx" as format_name:
            return (parse_pdf if format_name == "pdf" else parse_docx)(file.data)
        case "markdown":
            return parse_markdown(_decode_text(file))
        case "json" | "json-lines" as format_name:
            return (parse_json if format_name == "json" else parse_json_lines)(_decode_text(file))
        case "html":
            return (parse_main_content if file.is_posted else parse_web_page)(_decode_text(file))
        case "text":
            return DocumentContent([DocumentSection(_decode_text(file))])
    raise make_unknown_format_error()


def _decode_text(file: RawFile) -> str:
    """Return the decoded text of `file` with normalized newlines. Raise UnreadableDocumentError if undecodable."""
    try:
        return decode_text(file.data, file.charset).replace("\r\n", "\n").replace("\r", "\n")
    except NotTextError:
        raise UnreadableDocumentError(
            "is not text, or is in an unknown encoding: save it as UTF-8", DocumentErrorCode.ENCODING
        ) from None


def _chunk_section(section: DocumentSection, name: str, url: str | None) -> Iterator[Chunk]:
    """Yield the chunks of `section`, each prefixed with its headings and labelled with its location in `name`."""
    headings = [_truncate_to_line(heading, _MAX_HEADING_LENGTH) for heading in section.headings[-_MAX_HEADING_DEPTH:]]
    if section.page:
        label, url = f"{name} p. {section.page}", url and f"{url}#page={section.page}"
    elif section.position:
        label = f"{name} › {' '.join([*headings[-1:], f'#{section.position}'])}"
    else:
        label = (
            f"{name} › {_truncate_to_line(headings[-1], _MAX_LABEL_SEGMENT_LENGTH)}"
            if headings and headings[-1] != name
            else name
        )
    # The page and position are not part of the text, so a chunk that only moves keeps its vector.
    heading_path = " › ".join(headings)
    is_truncated = bool(headings) and headings[-1].endswith("…")
    body = f"{section.headings[-1]}\n{section.text}" if is_truncated else section.text
    for chunk_text in split_text(mask_credentials(_normalize_text(body))) or ([""] if heading_path else []):
        yield Chunk(label, f"{heading_path}\n{chunk_text}".strip(), url)


def _normalize_text(text: str) -> str:
    """Return `text` in NFC, with uniform newlines and without unstorable characters or no-break spaces."""
    return unicodedata.normalize("NFC", _LINE_END.sub("\n", sanitize_text(text))).replace("\xa0", " ")


def _truncate_to_line(text: str, max_length: int) -> str:
    """Return `text` on one line, truncated with an ellipsis to `max_length` characters."""
    line = " ".join(mask_credentials(_normalize_text(text)).split())
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"
