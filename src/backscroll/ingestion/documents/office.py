"""Parses PDF files into sections by page, and Word files by heading."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

lazy import docx
lazy import pypdfium2 as pdfium

from backscroll.ingestion.documents.sections import (
    DocumentContent,
    DocumentErrorCode,
    DocumentSection,
    UnreadableDocumentError,
    group_by_headings,
)

MAX_PDF_PAGES = 5_000
MAX_DECOMPRESSED_BYTES = 200 * 2**20
# A page with fewer letters has only a page number or a scanner's stamp.
_MIN_TEXT_PAGE_LETTERS = 30
# A scan may have a typed cover.
_MAX_IMAGE_PAGE_FRACTION = 0.8
_HEADING_STYLE = re.compile(r"Heading ([1-9])|Title")
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def parse_pdf(data: bytes) -> DocumentContent:
    """Return one section per page. Raise UnreadableDocumentError if encrypted, damaged, scanned or too long."""
    sections, image_page_count = [], 0
    try:
        with pdfium.PdfDocument(data) as pdf:
            if len(pdf) > MAX_PDF_PAGES:
                raise UnreadableDocumentError(
                    f"has over {MAX_PDF_PAGES:,} pages", DocumentErrorCode.PAGES, MAX_PDF_PAGES
                )
            for page_number, page in enumerate(pdf, 1):
                # PDFium marks a word that is broken at the end of a line.
                text = re.sub("[\ufffe\x02]", "", page.get_textpage().get_text_range())
                sections.append(DocumentSection(text.replace("\r\n", "\n"), page=page_number))
                if sum(map(str.isalpha, text)) < _MIN_TEXT_PAGE_LETTERS:
                    image_page_count += any(True for _ in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]))
                page.close()
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise UnreadableDocumentError(
                "is encrypted: save a copy without the password", DocumentErrorCode.ENCRYPTED
            ) from None
        raise UnreadableDocumentError("is damaged, or is not a PDF", DocumentErrorCode.DAMAGED) from None
    if image_page_count > _MAX_IMAGE_PAGE_FRACTION * len(sections):
        raise UnreadableDocumentError(
            "is scanned: its pages are pictures, so run it through OCR first", DocumentErrorCode.SCANNED
        )
    return DocumentContent(sections)


def parse_docx(data: bytes) -> DocumentContent:
    """Return a Word file's sections by heading. Raise UnreadableDocumentError if it is encrypted or too large."""
    if data.startswith(_OLE_SIGNATURE):
        raise UnreadableDocumentError(
            "is encrypted, or an old .doc: save a copy as .docx without a password", DocumentErrorCode.ENCRYPTED
        )
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_DECOMPRESSED_BYTES:
            raise UnreadableDocumentError(
                f"unpacks to over {MAX_DECOMPRESSED_BYTES >> 20} MiB", DocumentErrorCode.COMPLEX
            )
    return DocumentContent(group_by_headings(_extract_docx_blocks(docx.Document(io.BytesIO(data)))))


def _extract_docx_blocks(document: Any) -> Iterator[tuple[int, str]]:
    """Yield (heading level, text) for each paragraph and table of `document`; level 0 is body text.

    Reads the XML directly, because python-docx's objects omit tracked insertions and content controls.
    """
    levels = {style.style_id: _get_heading_level(style) for style in document.styles}
    for block in document.element.body.xpath("(.//w:p | .//w:tbl)[not(ancestor::w:tbl or ancestor::w:p)]"):
        if block.tag.endswith("}tbl"):
            yield 0, "\n".join(" | ".join(map(_extract_docx_text, row.tc_lst)) for row in block.tr_lst)
        else:
            yield levels.get(block.style, 0), _extract_docx_text(block)


def _get_heading_level(style: Any) -> int:
    """Return the heading level of `style` or its base styles: 1 for Title, n + 1 for Heading n, else 0."""
    for _ in range(10):
        if heading := style and _HEADING_STYLE.fullmatch(style.name or ""):
            return int(heading[1] or 0) + 1
        style = getattr(style, "base_style", None)
    return 0


def _extract_docx_text(element: Any) -> str:
    """Return the text of a Word XML `element`, with breaks and tabs as spaces."""
    nodes = element.xpath(".//w:t | .//w:r/w:br | .//w:r/w:tab | .//w:p")
    return "".join((node.text or "") if node.tag.endswith("}t") else " " for node in nodes).strip()
