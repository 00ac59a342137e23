"""Finds and orders the pages of an HTML export by their pagination links, and reports the missing ones."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from backscroll.core.errors import ExportError, ExportErrorCode
from backscroll.ingestion.exports.archive import ExportArchive, get_page_number, group_pages_by_directory
from backscroll.ingestion.exports.html_parser import ExportPage, read_page

_PAGINATION_TAG = re.compile(
    r"""<a\s(?=[^<>]{0,300}?\bpagination\b)[^<>]{0,300}?\bhref=(?:"([^"<>]*)"|'([^'<>]*)'|([^\s<>]+))[^<>]{0,300}>"""
    r"\s*(Previous|Next)\s+messages",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class PageLinks:
    """The names of a page's file and of the files that it links to. A name is empty where there is no link."""

    file: PurePosixPath
    previous_name: str
    next_name: str

    @property
    def number(self) -> int:
        """The page's position from 1, by its links, which survive renaming, or else by its name. 0 if unknown."""
        if next_number := get_page_number(PurePosixPath(self.next_name)):
            return next_number - 1
        if previous_number := get_page_number(PurePosixPath(self.previous_name)):
            return previous_number + 1
        return get_page_number(self.file)

    def precedes(self, other: PageLinks) -> bool:
        """Return whether `other` is the page directly after this one."""
        if not (self.next_name or other.previous_name):
            return other.number == self.number + 1
        if get_page_number(PurePosixPath(self.next_name)):
            return other.number == self.number + 1
        return bool(self.next_name) and (self.next_name == other.file.name or other.previous_name == self.file.name)


def find_pages(
    archive: ExportArchive, main_file: PurePosixPath, names: Sequence[PurePosixPath]
) -> tuple[PurePosixPath, ...]:
    """Return the pages, in order, of the export that `main_file` is a page of. `names` are the files to choose from."""
    siblings = {file for file in names if file.parent == main_file.parent and ".html" in file.suffixes} | {main_file}
    numbered = group_pages_by_directory(siblings).get(main_file.parent, ())
    if not (unnumbered := sorted(file for file in siblings if not get_page_number(file))):
        return numbered
    page = read_page(archive, main_file)
    links = _parse_links(main_file, page)
    if not (get_page_number(main_file) or links.previous_name or links.next_name):
        return (main_file,)
    candidates = _read_links(archive, unnumbered, page.title)
    if not candidates:
        return numbered
    return _order_pages([links, *_read_links(archive, numbered, page.title)], candidates, numbered)


def stream_pages(archive: ExportArchive, files: Sequence[PurePosixPath]) -> Iterator[tuple[Any, float]]:
    """Yield each record of `files` with the fraction read.

    The ExportError for a truncated or missing page is raised only after all complete records.
    """
    errors, title, previous = [], None, None
    for index, file in enumerate(files):
        page = read_page(archive, file)
        if page.title != (title := title or page.title):
            raise ExportError(
                f"{page.name} is of another chat than {files[0].name}: keep each in its own folder.",
                ExportErrorCode.OTHER_CHAT,
            )
        records = list(page.parse_records())
        for count, record in enumerate(records, 1):
            yield record, (index + count / len(records)) / len(files)
        links = _parse_links(file, page)
        errors.append(_detect_missing_page(previous, links))
        if page.is_truncated:
            line = page.html.count("\n") + 1
            message = f"{page.name} is cut off at line {line:,}: export the chat again."
            errors.append(ExportError(message, ExportErrorCode.DAMAGED))
        previous = links
    if error := next(filter(None, [*errors, _detect_missing_page(previous, None)]), None):
        raise error


def _parse_links(file: PurePosixPath, page: ExportPage) -> PageLinks:
    """Return the targets of the pagination links of `page`, without their directories and fragments."""
    names = {
        direction.lower(): PurePosixPath(unquote("".join(hrefs).partition("#")[0])).name
        for *hrefs, direction in _PAGINATION_TAG.findall(page.html)
    }
    return PageLinks(file, names.get("previous", ""), names.get("next", ""))


def _read_links(archive: ExportArchive, files: Sequence[PurePosixPath], title: str) -> list[PageLinks]:
    """Return the links of those `files` that are readable pages of the chat with this `title`."""
    page_links = []
    for file in files:
        # Any other web page may be in the same directory. An unreadable page of the export is reported as missing.
        with suppress(ExportError):
            if (page := read_page(archive, file)).title == title:
                page_links.append(_parse_links(file, page))
    return page_links


def _order_pages(
    known: Sequence[PageLinks], candidates: Sequence[PageLinks], numbered: Sequence[PurePosixPath]
) -> tuple[PurePosixPath, ...]:
    """Return the `known` and `numbered` pages in order, with the `candidates` that fill gaps between them."""
    pages = sorted(dict.fromkeys(known), key=lambda links: links.number)
    remaining = [links for links in candidates if links not in pages]
    index = 0
    while index <= len(pages):
        before, after = pages[index - 1] if index else None, pages[index] if index < len(pages) else None
        adjacent = (
            page for page in remaining if (before and before.precedes(page)) or (after and page.precedes(after))
        )
        if _detect_missing_page(before, after) and (missing_page := next(adjacent, None)):
            remaining.remove(missing_page)
            pages.insert(index, missing_page)
        else:
            index += 1
    # A numbered page that could not be read stays in the list, so that its error is reported.
    return tuple(dict.fromkeys([*(links.file for links in pages), *numbered]))


def _detect_missing_page(before: PageLinks | None, after: PageLinks | None) -> ExportError | None:
    """Return the error for a page that is missing between `before` and `after`; None means an end of the export."""
    if before and after and before.precedes(after):
        return None
    if not (name := (before and before.next_name) or (after and after.previous_name)):
        return None
    return ExportError(
        f"{name} is missing: give the export's whole folder, or a zip of it.", ExportErrorCode.PAGE_MISSING
    )
