"""`backscroll docs`."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.commands.import_exports import confirm_embedding_cost, embed_with_progress
from backscroll.cli.output import print_json, print_notice, print_text, show_progress_bar
from backscroll.cli.wiring import open_database, open_services, resolve_embedding_model
from backscroll.core.errors import BackscrollError
from backscroll.core.models.documents import MAX_CHUNKS, MAX_FILE_BYTES, Document
from backscroll.core.models.records import OPERATOR, ChatKey
from backscroll.core.settings import Settings, load_settings
from backscroll.core.text.message_text import sanitize_text
from backscroll.ingestion.documents.crawler import crawl_site
from backscroll.ingestion.documents.fetcher import UrlFetcher
from backscroll.ingestion.documents.formats import RawFile, get_format_by_extension
from backscroll.ingestion.documents.library import (
    DocumentDiff,
    ParsedDocument,
    preview_changes,
    remove_document,
    save_document,
)
from backscroll.ingestion.documents.parser_process import SandboxedParser
from backscroll.ingestion.documents.sections import UnreadableDocumentError
from backscroll.ingestion.documents.urls import parse_web_url
from backscroll.ingestion.indexing.embedding import find_hosted_model
from backscroll.storage.db.database import Database
from backscroll.storage.documents import list_documents

MAX_FILES = 10_000
_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class _DocumentInput:
    """A file or URL to add, with the name that it is stored under."""

    name: str
    path: Path | None = None
    """None for a URL."""


async def add_documents(
    sources: Sequence[str], chat_name: str | None, *, max_pages: int, wait: bool, consented: bool
) -> None:
    """Parse and store the files, directories and URLs in `sources`, and embed them if `wait` is set.

    An unreadable document does not stop the others; BackscrollError is raised at the end.
    """
    settings = load_settings()
    inputs = _deduplicate_names([document_input for source in sources for document_input in _expand_source(source)])
    async with open_database(settings) as database:
        chat_key = (await resolve_chat(database, chat_name)).key
        paid_model_name = await find_hosted_model(database, await resolve_embedding_model(settings, database))
        documents = await _parse_inputs(settings, inputs, max_pages)
        if paid_model_name and (
            tokens := sum([(await preview_changes(database, chat_key, parsed)).token_count for parsed in documents])
        ):
            confirm_embedding_cost(paid_model_name, tokens, consented=consented, content_description="documents")
        saved_count = 0
        if documents:
            async with open_services(settings, database, preload=False) as services:
                print_notice(services.notice)
                saved_count = sum([await _save_and_report(database, chat_key, document) for document in documents])
                if wait:
                    await embed_with_progress(services, [chat_key])
    if saved_count < len(inputs):
        raise BackscrollError(f"{len(inputs) - saved_count:,} of {len(inputs):,} could not be added.")


async def print_documents(chat_name: str | None, *, as_json: bool) -> None:
    """Print the named chat's documents."""
    async with open_database(load_settings()) as database:
        chat = await resolve_chat(database, chat_name)
        async with database.transaction() as tx:
            documents = await list_documents(tx, OPERATOR, chat.key)
    if as_json:
        print_json([_serialize_document(document) for document in documents])
    elif not documents:
        print_text(f"{chat.title} has no documents. Add some with `backscroll docs add`.")
    else:
        print_text(f"{'passages':>8}  {'read':<10}  name")
        for document in documents:
            pages = f" ({document.page_count:,} pages)" if document.page_count > 1 else ""
            failure = f"; at the last refresh: {document.failure}" if document.failure else ""
            print_text(f"{document.passage_count:>8,}  {document.read_at:%Y-%m-%d}  {document.name}{pages}{failure}")


async def remove_documents(names: Sequence[str], chat_name: str | None) -> None:
    """Remove the documents that `names` match from the named chat."""
    async with open_database(load_settings()) as database:
        chat = await resolve_chat(database, chat_name)
        async with database.transaction() as tx:
            documents = await list_documents(tx, OPERATOR, chat.key)
            selected = dict.fromkeys(document for name in names for document in _match_documents(documents, name))
            for document in selected:
                await remove_document(tx, chat.key, document.id)
    for document in selected:
        print_text(f"Removed {document.name}.")


def _expand_source(source: str) -> Iterator[_DocumentInput]:
    """Yield the inputs for `source`: a URL, a file, or each supported file under a directory."""
    if _URL.match(source):
        yield _DocumentInput(source)
        return
    path = _to_absolute_path(source)
    try:
        files = _list_document_files(path) if path.is_dir() else [path]
    except OSError as error:
        raise BackscrollError(f"Cannot read {source}: {error.strerror}") from None
    yield from (_DocumentInput(sanitize_text(file.relative_to(path.parent).as_posix()), file) for file in files)


def _to_absolute_path(source: str) -> Path:
    """Return the normalized absolute path of `source`. Symlinks are not resolved, so they keep their name."""
    if not source:
        raise BackscrollError("A name is empty.")
    return Path(os.path.normpath(Path(source).absolute()))


def _list_document_files(directory: Path) -> list[Path]:
    """Return the supported files under `directory`, recursively.

    Hidden files, node_modules and Word's "~$" lock files are skipped.
    """
    files, unsupported_count = [], 0
    for parent, subdirectories, names in os.walk(
        directory, onerror=lambda error: print_notice(f"Cannot read {error.filename}.")
    ):
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith(".") and name != "node_modules"
        )
        visible_names = sorted(name for name in names if not name.startswith((".", "~$")))
        files += [Path(parent, name) for name in visible_names if get_format_by_extension(name)]
        unsupported_count += sum(not get_format_by_extension(name) for name in visible_names)
        if len(files) > MAX_FILES:
            raise BackscrollError(f"{directory} holds over {MAX_FILES:,} documents: name a smaller directory.")
    if not files:
        raise BackscrollError(f"{directory} holds no Markdown, JSON, PDF, HTML, DOCX or text file.")
    if unsupported_count:
        print_notice(f"{directory.name}: leaving out {unsupported_count:,} in other formats.")
    return files


def _deduplicate_names(inputs: Sequence[_DocumentInput]) -> list[_DocumentInput]:
    """Drop duplicate inputs, and rename files that share a name to their full path, so that none replaces another."""
    inputs = list({document_input.path or document_input.name: document_input for document_input in inputs}.values())
    counts = Counter(document_input.name for document_input in inputs)
    return [
        replace(document_input, name=sanitize_text(str(document_input.path)))
        if counts[document_input.name] > 1
        else document_input
        for document_input in inputs
    ]


async def _parse_inputs(settings: Settings, inputs: Sequence[_DocumentInput], max_pages: int) -> list[ParsedDocument]:
    """Return the parsed `inputs`, reporting and skipping unreadable ones.

    Raise BackscrollError if they exceed a chat's passage limit.
    """
    documents, passage_count = [], 0
    async with UrlFetcher(settings.fetchable_networks) as fetcher, SandboxedParser() as parser:
        for document_input in inputs:
            try:
                if document_input.path:
                    documents.append(await _parse_local_file(parser, document_input.name, document_input.path))
                else:
                    documents.append(await _crawl_url(fetcher, parser, document_input.name, max_pages))
            except UnreadableDocumentError as error:
                print_notice(f"{document_input.name} {error}.")
                continue
            if (passage_count := passage_count + len({chunk.text for chunk in documents[-1].chunks})) > MAX_CHUNKS:
                raise BackscrollError(f"These come to over {MAX_CHUNKS:,} passages, more than a chat may have.")
    return documents


async def _parse_local_file(parser: SandboxedParser, name: str, path: Path) -> ParsedDocument:
    """Return the file at `path` as a document called `name`. Raise UnreadableDocumentError if it is unreadable."""
    file = RawFile(sanitize_text(path.name), await asyncio.to_thread(_read_file_bytes, path))
    return ParsedDocument(name, (await parser.parse(file)).chunks, sanitize_text(str(path)))


def _read_file_bytes(path: Path) -> bytes:
    """Return the file's content, up to one byte over the size limit; raise UnreadableDocumentError on failure."""
    try:
        if path.exists() and not path.is_file():
            raise UnreadableDocumentError("is not a regular file")
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UnreadableDocumentError(f"cannot be read: {error.strerror}") from None


async def _crawl_url(fetcher: UrlFetcher, parser: SandboxedParser, url: str, max_pages: int) -> ParsedDocument:
    """Crawl up to `max_pages` from `url`, reporting skipped pages; return them as one document."""
    start_url = parse_web_url(url)
    with show_progress_bar(f"Reading {start_url.host}") as set_progress:
        site = await crawl_site(fetcher, parser, start_url, max_pages, set_progress)
    for page, reason in site.rejected.items():
        print_notice(f"Left out {page}: it {reason}.")
    if site.unreachable_count:
        print_notice(f"{site.unreachable_count:,} of the pages did not answer, and will be tried at the next refresh.")
    if site.unvisited_count:
        print_notice(f"Stopped at the limit, with {site.unvisited_count:,} more pages known: see --pages.")
    return site.to_document(start_url, max_pages)


async def _save_and_report(database: Database, chat_key: ChatKey, document: ParsedDocument) -> bool:
    """Save `document` and print the changes; return False if it is rejected."""
    try:
        print_text(f"{document.name}: {_format_changes(await save_document(database, chat_key, document))}.")
    except UnreadableDocumentError as error:
        print_notice(f"{document.name} {error}.")
        return False
    return True


def _format_changes(changes: DocumentDiff) -> str:
    """Return a description of the new, unchanged and dropped passage counts."""
    added = f"{len(changes.added):,} new passage{'' if len(changes.added) == 1 else 's'}"
    return (
        added if changes.is_new else f"{added}, {changes.unchanged_count:,} unchanged, {len(changes.removed):,} dropped"
    )


def _match_documents(documents: Sequence[Document], name: str) -> list[Document]:
    """Return the documents that `name` matches by listed name, else by directory or original path.

    Raise BackscrollError if there are none.
    """
    normalized_name, path = name.rstrip("/"), _to_absolute_path(name)
    if _URL.match(name):
        try:
            normalized_name = str(parse_web_url(name)).rstrip("/")
        except UnreadableDocumentError as error:
            raise BackscrollError(f"{name} {error}.") from None
    matches = (
        [document for document in documents if document.name.rstrip("/") == normalized_name]
        or [
            candidate
            for candidate in documents
            if normalized_name and not candidate.max_pages and candidate.name.startswith(f"{normalized_name}/")
        ]
        or [document for document in documents if f"{document.path}/".startswith(f"{path}/")]
    )
    if not matches:
        raise BackscrollError(f"No document is called {name!r}: see `backscroll docs list`.")
    return matches


def _serialize_document(document: Document) -> dict[str, object]:
    """Return `document` as the object that --json prints."""
    return {
        "name": document.name,
        "passages": document.passage_count,
        "pages": document.page_count if document.max_pages else None,
        "read_at": document.read_at.isoformat(),
        "failure": document.failure,
    }
