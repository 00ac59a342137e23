"""Renders answers and their sources. Text is built from nodes, so user text cannot become markup."""

import re
from collections.abc import Iterable, Iterator, Sequence

from aiogram.utils.formatting import BlockQuote, Bold, Code, ExpandableBlockQuote, Italic, Pre, Spoiler, Text, TextLink

from backscroll.answering.generation.citations import CODE_PATTERN
from backscroll.answering.generation.spoilers import find_answer_spoilers
from backscroll.bot.ui.i18n import Translator
from backscroll.core.masking.masks import mask_credentials
from backscroll.core.models.answers import Answer, Outcome, Source
from backscroll.core.models.records import Origin
from backscroll.core.text.spans import Span, shift_spans, split_by_spans
from backscroll.core.text.spoilers import locate_spoilers, to_segments

MAX_QUOTE_LENGTH = 900
MAX_EXPANDED_QUOTE_LENGTH = 280
MAX_EXCERPT_LENGTH = 160
MAX_REPLY_CONTEXT_LENGTH = 100
MIN_STANDALONE_LENGTH = 60
MAX_RELATED_SOURCES = 2

_CODE_OR_CITATION = re.compile(rf"(?P<code>{CODE_PATTERN})|\[(?P<cited>[0-9]{{1,4}})\]")


def join_lines(*items: Text | str | None, separator: str = "\n") -> Text:
    """Return the non-empty `items` joined by `separator`."""
    return Text(*[node for item in items if item for node in (separator, item)][1:])


def join_paragraphs(*items: Text | str | None) -> Text:
    """Return the non-empty `items` joined by blank lines."""
    return join_lines(*items, separator="\n\n")


def truncate_text(text: str, max_length: int) -> str:
    """Return `text` truncated to `max_length` plus an ellipsis, if it is longer.

    A word boundary is preferred, so that a partial link or number does not look complete.
    """
    if len(text) <= max_length:
        return text
    head = text[: max_length + 1]
    whole_words = head.rsplit(maxsplit=1)[0] if not head[-1].isspace() else head.rstrip()
    splits_url = "://" in head[len(whole_words) :]
    return (whole_words if len(whole_words) > max_length // 2 or splits_url else head)[:max_length] + "…"


def make_excerpt(text: str, max_length: int = MAX_EXCERPT_LENGTH) -> str:
    """Return `text` on one line of at most `max_length` characters, with its credentials masked."""
    return _shorten_to_line(mask_credentials(text), max_length)


def render_excerpt(source: Source, max_length: int = MAX_EXCERPT_LENGTH) -> Text:
    """Return the text of `source` on one line of at most `max_length` characters, with its spoilers."""
    text = _shorten_to_line(source.text, max_length)
    return _render_spoilers(text, _locate_source_spoilers(text, source))


def _shorten_to_line(text: str, max_length: int) -> str:
    """Return `text` on one line of at most `max_length` characters."""
    return truncate_text(" ".join(text.split()), max_length)


def _locate_source_spoilers(shortened_text: str, source: Source) -> list[Span]:
    """Return the spoilers of `source` as spans of `shortened_text`."""
    return locate_spoilers(shortened_text, to_segments(source.text, source.spoilers)) if source.spoilers else []


def _render_spoilers(text: str, spans: Sequence[Span]) -> Text:
    """Return `text` with `spans` under spoilers."""
    return Text(*(Spoiler(segment) if is_hidden else segment for segment, is_hidden in split_by_spans(text, spans)))


def render_answer(answer: Answer, translate: Translator, *, show_group_names: bool, coverage: str = "") -> Text:
    """Render a generated answer with footnotes, quoted sources, or the no-answer notice with related sources.

    `coverage` describes the searched history, and is shown only if there is no answer.
    """
    if answer.outcome == Outcome.WRITTEN:
        footnotes = (_render_footnote(number, source, translate) for number, source in enumerate(answer.sources, 1))
        group_names = _render_group_names(answer.sources, translate) if show_group_names else None
        return join_paragraphs(render_generated_text(answer), join_lines(group_names, *footnotes))
    if answer.outcome == Outcome.QUOTED:
        return join_paragraphs(*(_render_quote(source, translate, show_group_names) for source in answer.sources))
    related = [
        _render_list_item(source, translate, show_group_names) for source in answer.sources[:MAX_RELATED_SOURCES]
    ]
    return join_paragraphs(
        join_lines(translate("nothing-found"), coverage),
        join_lines(translate("closest"), *related) if related else None,
    )


def render_generated_text(answer: Answer) -> Text:
    """Return the model's text with linked citations. Code stays text inside a spoiler, as Telegram requires."""
    nodes: list[Text | str] = []
    for segment, is_hidden in split_by_spans(answer.text or "", find_answer_spoilers(answer)):
        nodes += [Spoiler(segment)] if is_hidden else _iter_generated_nodes(segment, answer.sources)
    return Text(*nodes)


def render_summary(summary: Answer, heading: str, translate: Translator) -> Text:
    """Render a generated summary under `heading`, or the list of main threads if none was generated."""
    if summary.outcome != Outcome.WRITTEN:
        return join_paragraphs(
            Bold(heading),
            translate("main-threads"),
            render_source_list(summary.sources, translate, show_group_names=False),
        )
    numbered = enumerate(summary.sources, 1)
    unlinked = (_render_footnote(number, source, translate) for number, source in numbered if not source.link)
    return join_paragraphs(Bold(heading), render_generated_text(summary), join_lines(*unlinked))


def render_source_list(sources: Iterable[Source], translate: Translator, *, show_group_names: bool) -> Text:
    """Render each source as a byline and an excerpt."""
    return join_paragraphs(*(_render_list_item(source, translate, show_group_names) for source in sources))


def _iter_generated_nodes(text: str, sources: Sequence[Source]) -> Iterator[Text | str]:
    """Yield `text` as nodes: plain text, code, and [n] citations linked to `sources`."""
    offset = 0
    for match in _CODE_OR_CITATION.finditer(text):
        yield text[offset : match.start()]
        offset = match.end()
        if not match["code"]:
            number = int(match["cited"])
            yield _render_link(match[0], sources[number - 1]) if 1 <= number <= len(sources) else match[0]
        elif match[0].startswith("```"):
            yield Pre(re.sub(r"\A```([\w+-]*\n)?|\n?```\Z", "", match[0]))
        else:
            yield Code(match[0][1:-1])
    yield text[offset:]


def _render_group_names(sources: Sequence[Source], translate: Translator) -> Text:
    """Render the line that names the chats of `sources`."""
    return Italic(translate("from-groups", groups=", ".join(dict.fromkeys(source.chat.title for source in sources))))


def _render_footnote(number: int, source: Source, translate: Translator) -> Text:
    """Render footnote `number`. A source without a link is quoted, so that the reader can verify it."""
    if source.is_unverified:
        return Text(f"[{number}] ", _render_unverified(source, translate, show_group_name=False))
    quote = None if source.link else BlockQuote(render_excerpt(source))
    return join_lines(Text(f"[{number}] ", _render_byline(source, translate, show_group_name=False)), quote)


def _render_quote(source: Source, translate: Translator, show_group_name: bool) -> Text:
    """Render `source` as its byline, reply context and a block quote, which is collapsed if long."""
    if source.is_unverified:
        return _render_unverified(source, translate, show_group_name)
    text = truncate_text(source.text, MAX_QUOTE_LENGTH)
    quote_class = ExpandableBlockQuote if len(text) > MAX_EXPANDED_QUOTE_LENGTH or text.count("\n") > 5 else BlockQuote
    body = _render_spoilers(text, _locate_source_spoilers(text, source))
    return join_lines(
        _render_byline(source, translate, show_group_name), _render_reply_context(source, translate), quote_class(body)
    )


def _render_list_item(source: Source, translate: Translator, show_group_name: bool) -> Text:
    """Render `source` as its byline and an excerpt, with the reply context if its text is short."""
    if source.is_unverified:
        return _render_unverified(source, translate, show_group_name)
    reply_context = _render_reply_context(source, translate) if len(source.text) < MIN_STANDALONE_LENGTH else None
    return join_lines(_render_byline(source, translate, show_group_name), reply_context, render_excerpt(source))


def _render_unverified(source: Source, translate: Translator, show_group_name: bool) -> Text:
    """Return the linked byline of `source`, with the reason why its text is withheld."""
    return join_lines(_render_byline(source, translate, show_group_name), Italic(translate("source-unverified")))


def _render_reply_context(source: Source, translate: Translator) -> Text | None:
    """Render an excerpt of the message that `source` replies to; return None if there is none."""
    if not source.parent:
        return None
    text = _shorten_to_line(source.parent.text, MAX_REPLY_CONTEXT_LENGTH)
    line = translate("in-reply-to", text=text)
    return Italic(_render_spoilers(line, shift_spans(_locate_source_spoilers(text, source.parent), line.rfind(text))))


def _render_byline(source: Source, translate: Translator, show_group_name: bool) -> Text:
    """Render the source's author and date, or its document label, linked where possible."""
    author = make_excerpt(source.author, 40) or translate(
        "group-note" if source.origin == Origin.NOTE else "unnamed-member"
    )
    signature = f"{author}, {translate.format_date(source.sent_at)}"
    byline = _render_document_label(source, signature, translate) if source.label else _render_link(signature, source)
    return Text(byline, f" · {source.chat.title}") if show_group_name else byline


def _render_document_label(source: Source, signature: str, translate: Translator) -> Text:
    """Render a document source's label, and who shared it.

    A label without a link is formatted as code, or Telegram would auto-link "faq.md" as a domain.
    """
    label = _render_link(source.label or "", source) if source.link else Code(source.label)
    return Text(label, f" · {translate('shared-by', author=signature)}") if source.message_ids else label


def _render_link(label: str, source: Source) -> Text:
    """Return `label` linked to `source`, or as plain text if the source has no link."""
    return TextLink(label, url=source.link) if source.link else Text(label)
