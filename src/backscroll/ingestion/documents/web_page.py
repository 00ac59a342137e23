"""Parses HTML into sections by heading."""

import re
import warnings
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from backscroll.ingestion.documents.sections import DocumentContent, group_by_headings

_BOILERPLATE_SELECTOR = """script, style, noscript, template, svg, iframe, select, nav,
    body > header, body > footer, body > aside,
    [role=navigation], [role=banner], [role=contentinfo], [role=search], [role=dialog], .headerlink, .mw-editsection"""
# A <summary>, typically a collapsible FAQ question, is the lowest heading level.
_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)} | {"summary": 7}
_BLOCK_SEPARATORS = (
    dict.fromkeys(("p", "ul", "ol", "dl", "table", "blockquote", "section", "article", "figure", "hr"), "\n\n")
    | dict.fromkeys(("div", "li", "tr", "dt", "dd", "br", "header", "footer", "aside", "caption", "address"), "\n")
    | {"details": "\n\n"}
)
_WHITESPACE = re.compile(r"\s+")


def parse_web_page(html: str) -> DocumentContent:
    """Return the sections, title and links of `html`, without navigation and scripts. For pages that admins add."""
    page = LexborHTMLParser(html)
    title = page.css_first("head > title")
    links = [link.attributes.get("href") or "" for link in page.css("a[href]")]
    # Innermost first, so that none is removed twice.
    for node in reversed(list({node.mem_id: node for node in page.css(_BOILERPLATE_SELECTOR)}.values())):
        node.decompose(recursive=False)
    main = page.css_first("main, [role=main]") or page.body
    return DocumentContent(
        group_by_headings(_extract_blocks(main)) if main else [], _extract_text(title) if title else "", links
    )


def parse_main_content(html: str) -> DocumentContent:
    """Return only the article in `html`, without comments, teasers and banners.

    For pages that members post. Falls back to the full page if no article is detected.
    """
    with warnings.catch_warnings(action="ignore"):
        from trafilatura import extract

    article_html = extract(html, output_format="html", include_comments=False, include_formatting=True)
    full_page = parse_web_page(html)
    return DocumentContent(
        parse_web_page(article_html).sections if article_html else full_page.sections, full_page.title
    )


def _extract_blocks(root: LexborNode) -> Iterator[tuple[int, str]]:
    """Yield (level, title) for each heading under `root` and (0, text) for the text between headings."""
    fragments: list[str] = []
    stack: list[LexborNode | str] = [root]
    while stack:
        node = stack.pop()
        if isinstance(node, str):
            fragments.append(node)
        elif node.is_text_node:
            fragments.append(_WHITESPACE.sub(" ", node.text_content or ""))
        elif (tag := node.tag or "") in _HEADING_LEVELS or tag == "pre":
            yield 0, _join_fragments(fragments)
            yield (0, node.text()) if tag == "pre" else (_HEADING_LEVELS[tag], _extract_text(node))
            fragments = []
        elif node.is_element_node:
            separator = _BLOCK_SEPARATORS.get(tag, "")
            closing_separator = (
                " | " if tag in ("td", "th") else separator if separator == "\n\n" or tag == "div" else ""
            )
            stack.extend([closing_separator, *reversed(list(node.iter(include_text=True))), separator])
    yield 0, _join_fragments(fragments)


def _join_fragments(fragments: list[str]) -> str:
    """Join `fragments`, collapsing whitespace and removing the trailing cell separator of each line."""
    lines = (" ".join(line.split()).removesuffix(" |") for line in "".join(fragments).split("\n"))
    return "\n".join(lines).strip()


def _extract_text(node: LexborNode) -> str:
    """Return the text of `node` with whitespace collapsed."""
    return " ".join(node.text().split())
