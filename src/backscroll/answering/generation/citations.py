"""Validates and normalizes the citations and links in generated text."""

from collections.abc import Callable, Sequence

import regex

from backscroll.core.models.answers import Source
from backscroll.core.text.links import remove_unknown_links

CODE_PATTERN = r"```(?s:.*?)(?:```|\Z)|`[^`\n]+`"
CITATION = regex.compile(rf"(?:{CODE_PATTERN})(*SKIP)(*FAIL)|\[(?P<number>[0-9]+)\]")
"""Matches a normalized citation, `[n]`, outside code."""

_NUMBER_RANGE = r"(?P<range>\d{1,9}(?: ?[-–] ?\d{1,9})?)"
_RAW_CITATION = (
    rf"(?:\[{{1,2}}|[【［])(?:\^|(?i:source|n) ?[:=]? ?| )?{_NUMBER_RANGE}(?: ?[,;，、] ?{_NUMBER_RANGE})*"
    r"(?:†[^\]】\n]{0,40})? ?(?:(?<=\[\[\d+)\]\]|[\]】］])"
)
_CITATION_RUN = regex.compile(
    rf"(?P<space> ?)(?:{_RAW_CITATION})(?:,? ?(?:{_RAW_CITATION}))*|(?:{CODE_PATTERN})(*SKIP)(*FAIL)"
)
_SUBSCRIPT_EXPRESSION = regex.compile(
    rf"(?:{CODE_PATTERN}|://\S*)(*SKIP)(*FAIL)|(?<![\w.])[A-Za-z_][A-Za-z0-9_.]*+(?:\[\d+\])+"
)
_MARKDOWN_LINK = regex.compile(
    rf"(?:{CODE_PATTERN})(*SKIP)(*FAIL)|!?\[(?P<label>[^\[\]\n]*)\]\((?P<url>[^\s()]*(?:\([^\s()]*\)[^\s()]*)?)\)"
)
# Bold marks and invisible characters could hide a link that shows once they are gone.
_OBFUSCATION = regex.compile(rf"[\p{{Cf}}--[\u200c\u200d]]|(?:{CODE_PATTERN})(*SKIP)(*FAIL)|\*\*", regex.V1)


def normalize_citations(text: str, sources: Sequence[Source]) -> tuple[str, tuple[Source, ...]]:
    """Return `text` with valid, renumbered citations, and the cited sources in their new order.

    In the input, [n] cites `sources[n - 1]`. Out-of-range citations and links that occur in no cited source are
    removed.
    """
    text = _SUBSCRIPT_EXPRESSION.sub(lambda match: _format_subscript(match[0], sources), _OBFUSCATION.sub("", text))
    text = _apply_until_stable(
        lambda text: _CITATION_RUN.sub(lambda run: _normalize_citation_run(run, len(sources)), text), text
    )
    # Removing a link can remove a citation inside it, and that source's links are then no longer allowed.
    text = _apply_until_stable(lambda text: _sanitize_links(text, sources), text)
    cited_numbers = _extract_cited_numbers(text, len(sources))
    renumbered = {str(old): f"[{new}]" for new, old in enumerate(cited_numbers, 1)}
    text = CITATION.sub(lambda citation: renumbered.get(citation["number"], "…"), text)
    return text.strip(), tuple(sources[number - 1] for number in cited_numbers)


def _apply_until_stable(transform: Callable[[str], str], text: str) -> str:
    """Apply `transform` to `text` repeatedly and return the fixed point."""
    while (transformed := transform(text)) != text:
        text = transformed
    return text


def _format_subscript(expression: str, sources: Sequence[Source]) -> str:
    """Wrap an `expression` such as `args[1]` in backticks if it has index 0 or occurs in a source.

    Otherwise return it unchanged, as a word followed by a citation.
    """
    return (
        f"`{expression}`" if "[0]" in expression or any(expression in source.text for source in sources) else expression
    )


def _normalize_citation_run(run: regex.Match[str], source_count: int) -> str:
    """Rewrite a run of raw citations as `[1][2]`, without duplicates or numbers outside 1..`source_count`."""
    numbers: list[int] = []
    for number_range in run.captures("range"):
        bounds = [int(bound) for bound in regex.findall(r"\d+", number_range)]
        numbers += range(max(bounds[0], 1), min(bounds[-1], source_count) + 1)
    citations = "".join(f"[{number}]" for number in dict.fromkeys(numbers))
    return run["space"] + citations if citations else ""


def _extract_cited_numbers(text: str, source_count: int) -> list[int]:
    """Return the distinct citation numbers within 1..`source_count`, in order of first occurrence."""
    numbers = (int(citation["number"][:10]) for citation in CITATION.finditer(text))
    return [number for number in dict.fromkeys(numbers) if 1 <= number <= source_count]


def _sanitize_links(text: str, sources: Sequence[Source]) -> str:
    """Flatten Markdown links in `text` and remove every link that occurs in no cited source."""
    passages = [sources[number - 1].text for number in _extract_cited_numbers(text, len(sources))]

    def flatten_link(link: regex.Match[str]) -> str:
        """Return "label (url)" if the URL is allowed and differs from the label, else only the label."""
        label, url = link["label"], link["url"]
        label = f"[{label}]" if label.isdigit() else label
        if url == label or remove_unknown_links(url, passages) != url:
            return label
        return f"{label} ({url})"

    return remove_unknown_links(_MARKDOWN_LINK.sub(flatten_link, text), passages)
