"""Endpoints for asking, searching and reading threads. A handler's docstring is its summary in OpenAPI."""

import asyncio
from datetime import date, datetime, time, timedelta
from http import HTTPStatus

from backscroll.answering.generation.citations import CITATION
from backscroll.answering.generation.spoilers import find_answer_spoilers
from backscroll.core.errors import BackscrollError
from backscroll.core.models.answers import Question, QuestionFilters
from backscroll.core.models.records import MessageId
from backscroll.memory.service import ConversationTurn
from backscroll.retrieval.filters import resolve_strict_filter
from backscroll.storage.chats.activity import get_indexed_date_range
from backscroll.storage.chats.chats import list_chats, list_topics
from backscroll.storage.db.database import DatabaseUnavailableError
from backscroll.storage.index.subjects import list_subjects
from backscroll.storage.search import browsing
from backscroll.usecases.ask import ask_or_summarize
from backscroll.usecases.search import load_thread, search_passages
from backscroll.web.context import ApiError, build_not_found_error
from backscroll.web.request import ApiRequest, is_admin
from backscroll.web.schemas import (
    Asking,
    ChatEntry,
    Choices,
    Given,
    IdField,
    Me,
    NameField,
    Names,
    Passages,
    Reply,
    Searching,
)
from backscroll.web.serialization import to_passages

_MAX_SUGGESTIONS = 12


class Opening(Given):
    thread: IdField


class Typing(Given):
    name: NameField = ""


async def describe_caller(request: ApiRequest, _: Given) -> Me:
    """The chats that the caller may read."""
    context, caller = request.context, request.caller
    if caller.user_id and context.telegram:
        groups = await context.telegram.list_user_groups(caller.user_id)
        admin_flags = await asyncio.gather(*(is_admin(context, caller, group) for group in groups))
        chats = [(group.chat, is_group_admin) for group, is_group_admin in zip(groups, admin_flags, strict=True)]
    else:
        async with context.database.transaction() as tx:
            chats = [(chat, caller.is_operator) for chat in await list_chats(tx, caller.granted_audience)]
    entries = [
        ChatEntry(id=chat.telegram_id, title=chat.title, is_admin=is_group_admin) for chat, is_group_admin in chats
    ]
    return Me(is_person=bool(caller.user_id), language=caller.language, chats=entries)


async def ask(request: ApiRequest, parameters: Asking) -> Reply:
    """Answer a question from the chat, with its sources."""
    question = await _build_question(request, parameters)
    turn = ConversationTurn(request.caller.user_id, question.asked_at) if request.caller.user_id else None
    answer = await ask_or_summarize(request.context.usecases, request.scope, question, turn)
    passages = to_passages(answer.sources, parameters.text)
    return Reply(
        outcome=answer.outcome,
        answer=answer.text,
        spoilers=find_answer_spoilers(answer),
        citations=[citation.span() for citation in CITATION.finditer(answer.text or "")],
        sources=passages if answer.is_answered else [],
        closest=[] if answer.is_answered else passages,
    )


async def search(request: ApiRequest, parameters: Searching) -> Passages:
    """List the passages that match best."""
    question = await _build_question(request, parameters)
    sources = await search_passages(request.context.usecases, request.scope, question, parameters.limit)
    return Passages(passages=to_passages(sources, parameters.text))


async def read_thread(request: ApiRequest, parameters: Opening) -> Passages:
    """The thread of a passage, message by message."""
    await request.consume_thread_quota()
    if not (sources := await load_thread(request.context.usecases, request.scope, MessageId(parameters.thread))):
        raise build_not_found_error("message")
    return Passages(passages=to_passages(sources))


async def list_choices(request: ApiRequest, _: Given) -> Choices:
    """The topics, subjects and dates that a search can be limited to."""
    group = request.group
    async with request.context.database.transaction() as tx:
        topics = await list_topics(tx, request.audience, group.chat.key)
        # Subjects are named from the whole history.
        subjects = [] if request.audience.visible_since else await list_subjects(tx, request.audience, group.chat.key)
        first, last = await get_indexed_date_range(tx, group.chat.key) or (None, None)
    titles = sorted({title for topic_id, title in topics.items() if topic_id not in group.unindexed_topics})
    return Choices(topics=titles, subjects=[subject.name for subject in subjects], first=first, last=last)


async def suggest_people(request: ApiRequest, parameters: Typing) -> Names:
    """The names of people who have written in the chat."""
    async with request.context.database.transaction() as tx:
        people = await browsing.search_people(
            tx, request.audience, request.group.chat.key, parameters.name, _MAX_SUGGESTIONS
        )
    return Names(names=list(dict.fromkeys(person.name for person in people)))


async def _build_question(request: ApiRequest, parameters: Asking) -> Question:
    """Validate the filters, count the request against the quota, and return the Question."""
    group = request.group

    def get_day_start(day: date | None, offset_days: int = 0) -> datetime | None:
        return datetime.combine(day + timedelta(days=offset_days), time(), group.zone_info) if day else None

    period = get_day_start(parameters.since), get_day_start(parameters.until, 1)
    filters = QuestionFilters(parameters.person or None, *period, parameters.topic or None, parameters.subject or None)
    try:
        async with request.context.database.transaction() as tx:
            await resolve_strict_filter(tx, request.audience, group.chat.key, filters)
    except DatabaseUnavailableError:
        raise
    except BackscrollError as error:
        raise ApiError(HTTPStatus.BAD_REQUEST, "filter", str(error)) from None
    await request.consume_question_quota()
    return request.scope.build_question(parameters.text, filters)
