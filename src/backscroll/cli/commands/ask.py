"""`backscroll ask` and `backscroll search`."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from textwrap import indent

from backscroll.answering.generation.spoilers import find_answer_spoilers
from backscroll.answering.pipeline import Answerer
from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.output import print_json, print_notice, print_text
from backscroll.cli.wiring import open_database, open_services
from backscroll.core.errors import BackscrollError
from backscroll.core.models.answers import Answer, Outcome, QuestionFilters, Source
from backscroll.core.models.records import OPERATOR, Origin, get_message_number
from backscroll.core.settings import load_settings
from backscroll.core.text.message_text import sanitize_text
from backscroll.core.text.periods import parse_period
from backscroll.core.text.spoilers import decode_spoilers
from backscroll.usecases.ask import ask_or_summarize
from backscroll.usecases.context import ReadScope, UseCaseContext
from backscroll.usecases.search import search_passages

_MAX_REPLY_CONTEXT_LENGTH = 160
_SMALL_TALK_ANSWER = Answer(Outcome.WRITTEN, "Glad to help. Ask me anything about the chat.")
_HEADINGS = {
    Outcome.QUOTED: "From the chat:",
    Outcome.UNSURE: "I found no answer in the chat. These messages come closest:",
    Outcome.NOTHING: "I found no answer in the chat.",
}


async def run_ask(text: str, chat_name: str | None, *, as_json: bool) -> None:
    """Answer the question `text` from the named chat, and print the answer with its sources."""
    text = _validate_question(text)
    async with _open_chat(chat_name) as (context, scope):
        answer = await ask_or_summarize(context, scope, scope.build_question(text))
    if answer.intent_request:
        answer = _SMALL_TALK_ANSWER
    if as_json:
        serialized = [_serialize_source(source) for source in answer.sources]
        sources, closest = (serialized, []) if answer.is_answered else ([], serialized)
        written = {"answer": answer.text, "spoilers": find_answer_spoilers(answer)}
        print_json(written | {"outcome": answer.outcome, "sources": sources, "closest": closest})
    else:
        print_answer(answer)


async def run_search(text: str, chat_name: str | None, filters: QuestionFilters, limit: int, *, as_json: bool) -> None:
    """Print up to `limit` passages of the named chat that best match `text` and `filters`."""
    text = _validate_question(text)
    async with _open_chat(chat_name) as (context, scope):
        sources = await search_passages(context, scope, scope.build_question(text, filters), limit)
    if as_json:
        print_json([_serialize_source(source) for source in sources])
    else:
        print_text(
            "\n\n".join(_format_source(number, source) for number, source in enumerate(sources, 1))
            or "Nothing matches."
        )


@asynccontextmanager
async def _open_chat(chat_name: str | None) -> AsyncIterator[tuple[UseCaseContext, ReadScope]]:
    """Yield the use cases' context and the operator's scope in the named chat. Models load only when first needed."""
    settings = load_settings()
    async with open_database(settings) as database, AsyncExitStack() as stack:
        answerer: Answerer | None = None

        async def get_answerer() -> Answerer:
            nonlocal answerer
            if not answerer:
                services = await stack.enter_async_context(open_services(settings, database))
                print_notice(services.notice)
                answerer = services.answerer
            return answerer

        context = UseCaseContext(settings, database, get_answerer)
        group = await context.load_group(await resolve_chat(database, chat_name))
        yield context, ReadScope(OPERATOR, [group], group.language or "en")


def parse_filters(
    person: str | None, since: str | None, until: str | None, topic: str | None, subject: str | None
) -> QuestionFilters:
    """Return the search filters for the options, from the start of `since` to the end of `until`."""
    return QuestionFilters(
        person, _parse_period(since)[0] if since else None, _parse_period(until)[1] if until else None, topic, subject
    )


def print_answer(answer: Answer) -> None:
    """Print the answer's text or heading, then its numbered sources."""
    print_text(answer.text or _HEADINGS[answer.outcome])
    for number, source in enumerate(answer.sources, 1):
        print_text(f"\n{_format_source(number, source)}")


def _validate_question(text: str) -> str:
    """Return `text` sanitized for the database; raise BackscrollError if it is blank."""
    if not text.strip():
        raise BackscrollError("The question is empty.")
    return sanitize_text(text)


def _parse_period(date_text: str) -> tuple[datetime, datetime]:
    """Return the UTC (start, end) of `date_text`; raise BackscrollError if it is not a date."""
    if period := parse_period(date_text, datetime.now(UTC), UTC):
        return period
    raise BackscrollError(f"{date_text!r} is not a date. Write 2024, 2024-03, 2024-03-15 or 'last week'.")


def _format_source(number: int, source: Source) -> str:
    """Return `source` as a numbered byline, its reply context and its indented text."""
    lines = [f"[{number}] {_format_byline(source)}  {source.link or ''}".rstrip()]
    if parent := source.parent:
        parent_text = " ".join(parent.text.split())
        parent_excerpt = (
            parent_text
            if len(parent_text) <= _MAX_REPLY_CONTEXT_LENGTH
            else f"{parent_text[: _MAX_REPLY_CONTEXT_LENGTH - 1]}…"
        )
        lines.append(f"    > {parent.author}: {parent_excerpt}")
    return "\n".join([*lines, indent(source.text, "    ")])


def _get_author_name(source: Source) -> str:
    """Return the source's author, or "Group note" for a note."""
    return "Group note" if source.origin == Origin.NOTE else source.author


def _format_byline(source: Source) -> str:
    """Return the source's author and date, or its document label."""
    signature = f"{_get_author_name(source)}, {source.sent_at:%Y-%m-%d}"
    if not source.label:
        return signature
    return f"{source.label}, shared by {signature}" if source.message_ids else source.label


def _serialize_source(source: Source) -> dict[str, object]:
    """Return `source` as the object that --json prints."""
    return {
        "message_ids": [get_message_number(message_id) for message_id in source.message_ids],
        "link": source.link,
        "label": source.label,
        "url": source.url,
        "author": _get_author_name(source),
        "date": source.sent_at.isoformat(),
        "text": source.text,
        "spoilers": decode_spoilers(source.spoilers),
        "in_reply_to": source.parent.text if source.parent else None,
        "in_reply_to_spoilers": decode_spoilers(source.parent.spoilers) if source.parent else [],
    }
