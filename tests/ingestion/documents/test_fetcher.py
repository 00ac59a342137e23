"""Fetching, crawling and refreshing. Every URL is that of a loopback server started by the test."""

import gzip
from ipaddress import ip_network

import pytest
from yarl import URL

from backscroll.core.models.documents import MAX_FILE_BYTES
from backscroll.ingestion.documents import fetcher
from backscroll.ingestion.documents.budget import DocumentBudget
from backscroll.ingestion.documents.crawler import crawl_site
from backscroll.ingestion.documents.fetcher import TransientFetchError, UrlFetcher
from backscroll.ingestion.documents.library import save_document
from backscroll.ingestion.documents.parser_process import SandboxedParser
from backscroll.ingestion.documents.refresh import refresh_documents
from backscroll.ingestion.documents.sections import UnreadableDocumentError
from backscroll.storage.index.vectors import ensure_active_model
from tests.chat_builders import create_chat, fetch_rows
from tests.fakes.website import FakeWebsite, make_article
from tests.file_builders import make_pdf

LOOPBACK_NETWORKS = [ip_network("127.0.0.1")]
HTML_HEADERS = {"Content-Type": "text/html"}


@pytest.fixture
def site():
    """Yield a fake website on the loopback interface."""
    with FakeWebsite() as site:
        yield site


async def fetch_url(url, allowed=LOOPBACK_NETWORKS):
    """Fetch `url`, permitting the private networks in `allowed`."""
    async with UrlFetcher(allowed) as fetcher:
        return await fetcher.fetch(URL(url))


async def crawl_url(url, max_pages=100):
    """Crawl up to `max_pages` pages under `url` and return the CrawlResult."""
    async with UrlFetcher(LOOPBACK_NETWORKS) as fetcher, SandboxedParser() as parser:
        return await crawl_site(fetcher, parser, URL(url), max_pages)


def make_redirect(location):
    """Return a 302 response to `location`."""
    return 302, {"Location": location}, b""


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_by_default_a_private_address_is_never_connected_to_under_any_name(site, host):
    with pytest.raises(UnreadableDocumentError, match="not public"):
        await fetch_url(site.url.replace("127.0.0.1", host), allowed=())
    assert site.requests == []


async def test_each_redirect_target_is_validated(site, monkeypatch):
    verdicts = iter([True, False])
    monkeypatch.setattr(fetcher, "is_address_allowed", lambda address, allowed: next(verdicts))
    with FakeWebsite() as target_site, pytest.raises(UnreadableDocumentError, match="not public"):
        site.pages["/"] = make_redirect(target_site.url)
        await fetch_url(site.url)
    assert (site.requests, target_site.requests) == (["/"], [])


async def test_five_redirects_are_followed_and_no_more(site):
    site.pages |= {f"/{hop}": make_redirect(f"{hop + 1}#part") for hop in range(6)} | {"/6": "Here"}
    assert (await fetch_url(f"{site.url}/1")).url == f"{site.url}/6"
    with pytest.raises(UnreadableDocumentError, match="redirects over 5 times"):
        await fetch_url(f"{site.url}/0")


@pytest.mark.parametrize(
    ("page", "expected_error"),
    [
        (lambda _: (200, HTML_HEADERS | {"Content-Length": str(MAX_FILE_BYTES + 1)}, b""), "larger than 20 MiB"),
        (
            lambda _: (200, HTML_HEADERS | {"Content-Encoding": "gzip"}, gzip.compress(bytes(MAX_FILE_BYTES + 1), 1)),
            "larger",
        ),
        (lambda _: (200, {"Content-Type": "video/mp4"}, b"x"), "is not Markdown"),
        (lambda _: (200, HTML_HEADERS | {"Content-Length": "99"}, b"short"), "broke off"),
        (lambda handler: handler.wfile.write(b"SSH-2.0\r\n\r\n") and None, "not HTTP"),
        (lambda _: (403, {}, b""), "status 403"),
    ],
    ids=range(6),
)
async def test_invalid_response_is_rejected_with_its_reason(site, page, expected_error):
    site.pages["/"] = page
    with pytest.raises(UnreadableDocumentError, match=expected_error):
        await fetch_url(site.url)


async def test_slow_response_times_out(site, monkeypatch):
    def respond_slowly(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n")
        while not site.closing.wait(0.02):
            handler.wfile.write(b".")

    monkeypatch.setattr(fetcher, "FETCH_TIMEOUT_SECONDS", 0.2)
    site.pages["/"] = respond_slowly
    with pytest.raises(TransientFetchError, match="did not arrive"):
        await fetch_url(site.url)


async def test_crawl_fetches_pages_under_the_root_up_to_the_limit(site):
    links = ["a", "a#top", "copy", "guide.pdf", "gone", "away", "secret/x", "a?action=edit", "/blog/", "mailto:x"]
    site.pages |= {
        "/wiki/": make_redirect("Main"),
        "/wiki/Main": make_article("Main", links=links),
        "/wiki/a": (
            200,
            {"Content-Type": "text/html; charset=koi8-r"},
            make_article("A", "Печь", links=["a/b"]).encode("koi8-r"),
        ),
        "/wiki/copy": make_article("A", "Печь"),
        "/wiki/a/b": make_article("B", "Deeper", links=["../Main"]),
        "/wiki/guide.pdf": (200, {"Content-Type": "application/octet-stream"}, make_pdf("One", "Two")),
        "/wiki/away": make_redirect("/login"),
        "/login": make_article("Login", "Who are you?"),
        "/robots.txt": (200, {"Content-Type": "text/plain"}, b"\xef\xbb\xbfUser-agent: *\nDisallow: /wiki/secret"),
    }
    result = await crawl_url(f"{site.url}/wiki/")
    assert [
        (chunk.label, chunk.text, chunk.url.removeprefix(site.url)) for page in result.pages.values() for chunk in page
    ] == [
        ("A", "Печь", "/wiki/a"),
        ("guide.pdf p. 1", "One", "/wiki/guide.pdf#page=1"),
        ("guide.pdf p. 2", "Two", "/wiki/guide.pdf#page=2"),
        ("B", "Deeper", "/wiki/a/b"),
    ]
    assert sorted(result.rejected.values()) == ["answers with status 404", "redirects elsewhere"]
    assert sorted(site.requests) == sorted([*site.pages, "/wiki/gone"])
    limited = await crawl_url(f"{site.url}/wiki/", max_pages=2)
    assert (len(limited.pages), limited.unvisited_count) == (1, 5)


async def test_refresh_applies_changes_and_retains_unreachable_pages(site, database):
    async def run_refresh(daily_tokens=0):
        await fetch_rows(database, "UPDATE documents SET due_at = due_at - interval '25 hours' RETURNING id")
        await refresh_documents(database, LOOPBACK_NETWORKS, is_chat_served, DocumentBudget(database, daily_tokens))
        return {text for (text,) in await fetch_rows(database, "SELECT text FROM passages")}

    async def is_chat_served(chat):
        return True

    site.pages |= {
        "/": make_article("Home", "Open at 9", links=["hub", "old"]),
        "/old": make_article("Old", "Obsolete"),
    }
    site.pages |= {"/hub": make_article("Hub", "Index", links=["leaf"]), "/leaf": make_article("Leaf", "Detail")}
    chat = await create_chat(database, [])
    await save_document(database, chat.key, (await crawl_url(site.url)).to_document(URL(site.url), 100))
    site.requests.clear()
    await refresh_documents(database, LOOPBACK_NETWORKS, is_chat_served, DocumentBudget(database, 0))
    assert site.requests == []

    site.pages |= {"/": site.pages["/"].replace("9", "10"), "/old": (404, {}, b""), "/hub": (503, {}, b"")}
    assert await run_refresh() == {"Open at 10", "Index", "Detail"}
    site.pages["/"] = (500, {}, b"")
    assert await run_refresh() == {"Open at 10", "Index", "Detail"}
    assert await fetch_rows(database, "SELECT failure FROM documents") == [("answers with status 500",)]

    async with database.transaction() as tx:
        await ensure_active_model(tx, "openai:text-embedding-3-small")
    site.pages["/"] = make_article("Home", "Open at 11, and closed on Sundays", links=["hub"])
    assert "Open at 10" in await run_refresh(daily_tokens=4)
    assert "token budget" in (await fetch_rows(database, "SELECT failure FROM documents"))[0][0]
    assert "Open at 10" not in await run_refresh(daily_tokens=100)
    assert await fetch_rows(database, "SELECT requests, tokens FROM spending") == [(0, 9)]
