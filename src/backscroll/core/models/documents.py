"""Documents, their chunks and their size limits."""

from dataclasses import dataclass
from datetime import datetime

MAX_FILE_BYTES = 20 * 2**20
MAX_CHUNKS = 100_000
"""Applies both to one document and to all documents of a chat together."""
DEFAULT_MAX_PAGES = 100
MAX_PAGES = 1_000
"""The upper bound on pages crawled from one URL."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """A section of a file or web page, small enough to be one passage."""

    label: str
    """The citation label: `faq.md › Shipping`, `manual.pdf p. 12`."""
    text: str
    url: str | None = None


@dataclass(frozen=True, slots=True)
class Document:
    """A stored file or website, with its refresh status and size."""

    id: int
    name: str
    """The file name, or the URL."""
    path: str | None
    """The file system path, if the file was added with the CLI."""
    max_pages: int | None
    """The crawl limit of a URL. None for a file."""
    read_at: datetime
    failure: str | None
    """Why the last refresh failed."""
    passage_count: int
    page_count: int
