"""The intermediate representation that all document parsers produce, and their error type."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import islice

from backscroll.core.errors import BackscrollError
from backscroll.core.models.documents import MAX_CHUNKS


class DocumentErrorCode(StrEnum):
    """Why a document is unreadable. The bot translates each code for the user."""

    SCANNED = "scanned"
    ENCRYPTED = "encrypted"
    DAMAGED = "damaged"
    EMPTY = "empty"
    FORMAT = "format"
    SIZE = "size"
    PAGES = "pages"
    PASSAGES = "passages"
    COMPLEX = "complex"
    ENCODING = "encoding"
    JSON = "json"
    EXPORT = "export"
    ADDRESS = "address"
    LOGIN = "login"
    PRIVATE = "private"
    REDIRECTS = "redirects"
    STATUS = "status"
    HOST = "host"
    CERTIFICATE = "certificate"
    SLOW = "slow"
    UNREACHABLE = "unreachable"
    TEXTLESS = "textless"
    FULL = "full"
    OTHER = "other"


class UnreadableDocumentError(BackscrollError):
    """A file or page cannot be fetched or parsed."""

    def __init__(self, reason: str, code: DocumentErrorCode = DocumentErrorCode.OTHER, number: int = 0) -> None:
        """`reason` is phrased to follow the file or page name. `number` is the limit, line or status it mentions."""
        super().__init__(reason)
        self.code, self.number = code, number


@dataclass(frozen=True, slots=True)
class DocumentSection:
    """A span of a document's text with its headings, page or array position."""

    text: str
    headings: tuple[str, ...] = ()
    """Outermost first."""
    page: int | None = None
    position: int | None = None
    """The 1-based index of a JSON array element that has no title."""


@dataclass(frozen=True, slots=True)
class DocumentContent:
    """A parser's output: sections, and a web page's title and links."""

    sections: list[DocumentSection]
    title: str = ""
    links: list[str] = field(default_factory=list)


def collect_within_limit[Item](items: Iterable[Item]) -> list[Item]:
    """Return `items` as a list. Raise UnreadableDocumentError as soon as they exceed the chunk limit."""
    if len(collected := list(islice(items, MAX_CHUNKS + 1))) > MAX_CHUNKS:
        raise UnreadableDocumentError(f"has over {MAX_CHUNKS:,} passages", DocumentErrorCode.PASSAGES, MAX_CHUNKS)
    return collected


def group_by_headings(blocks: Iterable[tuple[int, str]]) -> list[DocumentSection]:
    """Return sections built from (level, text) `blocks`, where level 0 is body text and others are headings."""
    sections: list[DocumentSection] = []
    heading_path: dict[int, str] = {}
    body: list[str] = []
    for level, text in [*blocks, (1, "the end")]:
        if not level:
            body.append(text)
        elif title := " ".join(text.split()).rstrip("¶ "):
            body_text = "\n\n".join(body).strip()
            # A heading without a body can be the content itself: "Closed on Sundays".
            if body_text or (heading_path and level <= max(heading_path)):
                sections.append(DocumentSection(body_text, tuple(heading_path.values())))
            outer_headings = {outer_level: name for outer_level, name in heading_path.items() if outer_level < level}
            heading_path, body = outer_headings | {level: title}, []
    return sections
