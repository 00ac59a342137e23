"""Documents just beyond each limit. The parser subprocess has its own memory and time limits."""

import io
import zipfile

import pypdfium2
import pytest

from backscroll.core.models.documents import MAX_CHUNKS
from backscroll.ingestion.documents import crawler
from backscroll.ingestion.documents.formats import RawFile
from backscroll.ingestion.documents.office import MAX_DECOMPRESSED_BYTES, MAX_PDF_PAGES
from backscroll.ingestion.documents.parser_process import SandboxedParser
from backscroll.ingestion.documents.sections import UnreadableDocumentError
from tests.fakes.website import FakeWebsite, make_article
from tests.ingestion.documents.test_fetcher import crawl_url


def make_oversized_docx():
    """Return a DOCX file that decompresses to just over the size limit."""
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("word/document.xml", "w") as member,
    ):
        for _ in range(1 + (MAX_DECOMPRESSED_BYTES >> 20)):
            member.write(bytes(2**20))
    return buffer.getvalue()


def make_oversized_pdf():
    """Return a PDF with one page more than the limit."""
    with pypdfium2.PdfDocument.new() as pdf:
        for _ in range(MAX_PDF_PAGES + 1):
            pdf.new_page(10, 10).close()
        pdf.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "make_content", "expected_error"),
    [
        ("a.json", lambda: b"[" + b"1," * MAX_CHUNKS + b"1]", "over 100,000 passages"),
        ("a.jsonl", lambda: b"1\n" * (MAX_CHUNKS + 1), "over 100,000 passages"),
        ("a.docx", make_oversized_docx, "unpacks to over 200 MiB"),
        ("a.pdf", make_oversized_pdf, "over 5,000 pages"),
    ],
)
async def test_file_over_a_limit_is_rejected_with_that_limit(name, make_content, expected_error):
    async with SandboxedParser() as parser:
        with pytest.raises(UnreadableDocumentError, match=expected_error):
            await parser.parse(RawFile(name, make_content()))


async def test_number_of_discovered_urls_is_limited(monkeypatch):
    monkeypatch.setattr(crawler, "MAX_DISCOVERED_URLS", 50)
    with FakeWebsite() as site:
        site.pages["/"] = make_article("Home", "Open at 9", links=[str(number) for number in range(200)])
        assert (await crawl_url(site.url, max_pages=2)).unvisited_count < 50
