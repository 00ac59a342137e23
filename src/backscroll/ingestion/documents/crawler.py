"""Crawls a page and the pages under its path on the same site."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.robotparser import RobotFileParser

from yarl import URL

from backscroll.core.models.documents import MAX_CHUNKS, MAX_FILE_BYTES, MAX_PAGES, Chunk
from backscroll.core.text.decoding import NotTextError, decode_text
from backscroll.ingestion.documents.fetcher import USER_AGENT, TransientFetchError, UrlFetcher
from backscroll.ingestion.documents.formats import ParsedFile
from backscroll.ingestion.documents.library import ParsedDocument
from backscroll.ingestion.documents.parser_process import SandboxedParser
from backscroll.ingestion.documents.sections import DocumentErrorCode, UnreadableDocumentError
from backscroll.ingestion.documents.urls import parse_web_url

CRAWL_TIMEOUT_SECONDS = 600
MAX_DISCOVERED_URLS = 5 * MAX_PAGES
_MAX_CONCURRENT_FETCHES = 3
_MAX_ROBOTS_BYTES = 500_000
_SKIPPED_EXTENSIONS = """.png .jpg .jpeg .gif .svg .webp .ico .css .js .zip .gz .tgz .xz .7z .exe .dmg .apk .deb .whl
    .mp3 .mp4 .webm .woff .woff2 .xml .epub"""


@dataclass(slots=True)
class CrawlResult:
    """The pages of a crawl, and those that it failed to read."""

    pages: dict[str, list[Chunk]] = field(default_factory=dict)
    """Each page's chunks, by URL."""
    rejected: dict[str, str] = field(default_factory=dict)
    """The reason, by URL, why a missing or unreadable page was skipped."""
    unreachable_count: int = 0
    unvisited_count: int = 0
    """The number of discovered pages that a limit left unfetched."""
    timed_out: bool = False

    def to_document(self, start_url: URL, max_pages: int) -> ParsedDocument:
        """Return all pages as one document named after `start_url`."""
        chunks = [chunk for page in self.pages.values() for chunk in page]
        return ParsedDocument(str(start_url), chunks, max_pages=max_pages, is_unreached=self._is_unreached)

    def _is_unreached(self, chunk: Chunk) -> bool:
        """Return whether the crawl was incomplete and did not reach the page of the stored `chunk`.

        A page that failed may have been the only link to others.
        """
        page_url = (chunk.url or "").partition("#")[0]
        return (
            bool(self.unreachable_count or self.timed_out)
            and page_url not in self.pages
            and page_url not in self.rejected
        )


def is_under_root(url: URL, root: URL) -> bool:
    """Return whether `url` is a crawlable page under `root`.

    `/manual`, `/manual/` and `/manual/index.html` all cover `/manual/…`. URLs with a query are excluded: they
    lead to edit forms and searches.
    """
    directory = root.parent.path if PurePosixPath(root.name).stem.lower() == "index" else root.path
    return (
        (url.host, url.explicit_port) == (root.host, root.explicit_port)
        and url.path.startswith(f"{directory.rstrip('/')}/")
        and not url.query_string
        and url.suffix.lower() not in _SKIPPED_EXTENSIONS.split()
    )


async def crawl_site(
    fetcher: UrlFetcher,
    parser: SandboxedParser,
    start_url: URL,
    max_pages: int,
    on_progress: Callable[[float], None] = lambda _: None,
) -> CrawlResult:
    """Crawl up to `max_pages` pages breadth-first from `start_url` and return the result.

    Raise UnreadableDocumentError only if the first page fails or no page has text.
    """
    crawler = _Crawler(fetcher, parser, start_url)
    await crawler.fetch_start_page(max_pages)
    deadline, visited_count = time.monotonic() + CRAWL_TIMEOUT_SECONDS, 1
    while crawler.frontier and visited_count < max_pages and not crawler.is_full and not crawler.result.timed_out:
        urls = [
            crawler.frontier.popleft()
            for _ in range(min(_MAX_CONCURRENT_FETCHES, len(crawler.frontier), max_pages - visited_count))
        ]
        for fetched in await asyncio.gather(*map(crawler.try_fetch_page, urls)):
            if fetched:
                await asyncio.to_thread(crawler.add_page, *fetched)
        visited_count += len(urls)
        crawler.result.timed_out = time.monotonic() > deadline
        on_progress(visited_count / min(max_pages, visited_count + len(crawler.frontier)))
    if not crawler.result.pages:
        raise UnreadableDocumentError("holds no text: it may need a login or JavaScript", DocumentErrorCode.TEXTLESS)
    crawler.result.unvisited_count = len(crawler.frontier) if max_pages > 1 else 0
    return crawler.result


class _Crawler:
    """The state of one crawl: its frontier, seen URLs, robots.txt rules and result."""

    def __init__(self, fetcher: UrlFetcher, parser: SandboxedParser, start_url: URL) -> None:
        self._fetcher, self._parser, self._start_url = fetcher, parser, start_url
        self._roots: list[URL] = []
        self._seen_urls = {start_url}
        self._content_hashes: set[int] = set()
        self._character_count = self._chunk_count = 0
        self._robots = RobotFileParser()
        self.result = CrawlResult()
        self.frontier: deque[URL] = deque()

    @property
    def is_full(self) -> bool:
        """Whether the crawled pages have reached the size limit or the chunk limit of a document."""
        return self._character_count >= MAX_FILE_BYTES or self._chunk_count >= MAX_CHUNKS

    async def fetch_start_page(self, max_pages: int) -> None:
        """Fetch and add the start page, set the crawl roots, and load robots.txt if links will be followed."""
        url, parsed = await self._fetch_and_parse(self._start_url)
        # /wiki/ may lead to /wiki/Main_Page, or to /en/wiki/. A short link's own path means nothing on another site.
        is_same_site = (url.host or "").removeprefix("www.") == (self._start_url.host or "").removeprefix("www.")
        self._roots = [url, url.with_path(self._start_url.path)] if is_same_site else [url]
        robots_text = ""
        if max_pages > 1 and any(map(self._is_in_scope, _resolve_links(parsed.links, url))):
            with contextlib.suppress(UnreadableDocumentError, NotTextError):
                robots_file = await self._fetcher.fetch(url.with_path("/robots.txt"))
                robots_text = await asyncio.to_thread(decode_text, robots_file.data[:_MAX_ROBOTS_BYTES], "utf-8")
        with contextlib.suppress(ValueError):
            self._robots.parse(robots_text.splitlines())
        await asyncio.to_thread(self.add_page, url, parsed)

    async def try_fetch_page(self, url: URL) -> tuple[URL, ParsedFile] | None:
        """Return the final URL and content of `url`, or record why it failed or left the roots and return None."""
        try:
            final_url, parsed = await self._fetch_and_parse(url)
        except TransientFetchError:
            self.result.unreachable_count += 1
        except UnreadableDocumentError as error:
            self.result.rejected[str(url)] = str(error)
        else:
            if self._is_in_scope(final_url):
                return final_url, parsed
            self.result.rejected[str(url)] = "redirects elsewhere"
        return None

    def add_page(self, url: URL, parsed: ParsedFile) -> None:
        """Add the page to the result unless it is a duplicate, and enqueue its allowed links.

        Slow for many links and a long robots.txt, so call it in a worker thread.
        """
        self._seen_urls.add(url)
        content_hash = hash(tuple(chunk.text for chunk in parsed.chunks))
        if parsed.chunks and content_hash not in self._content_hashes:
            self._content_hashes.add(content_hash)
            self.result.pages[str(url)] = parsed.chunks
            self._chunk_count += len(parsed.chunks)
            self._character_count += sum(len(chunk.text) for chunk in parsed.chunks)
        for link in _resolve_links(parsed.links, url):
            if len(self._seen_urls) < MAX_DISCOVERED_URLS and link not in self._seen_urls and self._is_in_scope(link):
                self._seen_urls.add(link)
                if self._robots.can_fetch(USER_AGENT, str(link)):
                    self.frontier.append(link)

    def _is_in_scope(self, url: URL) -> bool:
        """Return whether `url` is under one of the crawl roots."""
        return any(is_under_root(url, root) for root in self._roots)

    async def _fetch_and_parse(self, url: URL) -> tuple[URL, ParsedFile]:
        """Return the URL after redirects and the parsed content of `url`."""
        file = await self._fetcher.fetch(url)
        return URL(file.url or url), await self._parser.parse(file)


def _resolve_links(links: Iterable[str], base: URL) -> Iterable[URL]:
    """Yield a bounded number of the distinct, valid `links` as absolute URLs."""
    for link in list(dict.fromkeys(links))[: 2 * MAX_PAGES]:
        with contextlib.suppress(UnreadableDocumentError):
            yield parse_web_url(link, base)
