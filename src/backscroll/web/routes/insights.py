"""Admin endpoints for a chat's activity, frequent questions and status."""

from collections import Counter
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Literal

from dateutil.relativedelta import relativedelta
from pydantic import BaseModel, Field

from backscroll.storage.chats.activity import get_indexed_date_range
from backscroll.storage.chats.chats import is_importing
from backscroll.storage.documents import list_documents
from backscroll.storage.index.subjects import get_clustering_state, list_subjects
from backscroll.storage.search import trends
from backscroll.usecases import insights
from backscroll.usecases.usage import is_within_token_budget
from backscroll.web.request import ApiRequest
from backscroll.web.schemas import Given

BucketSize = Literal["day", "week", "month"]

_MIN_BUCKETS = 14
_MAX_BUCKETS = 60
_MAX_SUBJECTS = 8
_MAX_QUESTIONS = 10
_USAGE_HISTORY_DAYS = 30


class Series(BaseModel):
    name: str
    counts: list[int]


class Activity(BaseModel):
    step: BucketSize
    periods: list[date] = Field(description="The first day of each, in the group's time zone.")
    messages: list[int]
    subjects: list[Series] = Field(description="Passages in each of the largest subjects.")
    is_sampled: bool = Field(description="The subjects' counts are estimated from a sample.")


class Listed(BaseModel):
    text: str
    link: str | None
    people: int | None = Field(default=None, description="How many asked it, in these words or others.")


class Questions(BaseModel):
    repeated: list[Listed]
    unanswered: list[Listed]
    voted_down: list[Listed]


class DocumentEntry(BaseModel):
    name: str
    passages: int
    date: datetime
    failure: str | None


class SpentOnDay(BaseModel):
    day: date
    requests: int
    tokens: int


class Status(BaseModel):
    passages: int
    waiting: int = Field(description="Passages that can be found by their words, but not yet by meaning.")
    is_importing: bool
    documents: list[DocumentEntry]
    spending: list[SpentOnDay]
    is_over_budget: bool


async def read_activity(request: ApiRequest, _: Given) -> Activity:
    """Messages and subjects over time."""
    chat_key, audience, time_zone = request.group.chat.key, request.audience, request.group.zone_info
    async with request.context.database.transaction() as tx:
        if not (dates := await get_indexed_date_range(tx, chat_key)):
            return Activity(step="day", periods=[], messages=[], subjects=[], is_sampled=False)
        step, periods = _compute_time_buckets(*dates, time_zone)
        starts = [datetime.combine(day, time(), time_zone) for day in periods]
        message_counts = await trends.count_messages_by_period(tx, audience, chat_key, starts)
        sampled_counts = await trends.count_subjects_by_period(tx, audience, chat_key, starts)
        subjects = (await list_subjects(tx, audience, chat_key))[:_MAX_SUBJECTS]
    bucket_indexes, sample_sizes = range(len(periods)), Counter[int]()
    for (subject_id, _index), count in sampled_counts.items():
        sample_sizes[subject_id] += count
    series = [
        Series(
            name=subject.name,
            counts=[
                round(sampled_counts.get((subject.id, index), 0) * subject.size / sample_sizes[subject.id])
                for index in bucket_indexes
            ],
        )
        for subject in subjects
        if sample_sizes[subject.id]
    ]
    return Activity(
        step=step,
        periods=periods,
        messages=[message_counts.get(index, 0) for index in bucket_indexes],
        subjects=series,
        is_sampled=any(sample_sizes[subject.id] < subject.size for subject in subjects),
    )


async def read_questions(request: ApiRequest, _: Given) -> Questions:
    """The most repeated questions, and those that went unanswered or were voted down. Never private ones."""
    context, scope = request.context.usecases, request.scope
    return Questions(
        repeated=_serialize_questions(await insights.list_repeated_questions(context, scope, _MAX_QUESTIONS)),
        unanswered=_serialize_questions(await insights.list_unanswered_questions(context, scope, _MAX_QUESTIONS)),
        voted_down=_serialize_questions(await insights.list_downvoted_questions(context, scope, _MAX_QUESTIONS)),
    )


async def read_status(request: ApiRequest, _: Given) -> Status:
    """Indexing progress, documents, and the last 30 days' spending."""
    chat_key, today = request.group.chat.key, datetime.now(UTC).date()
    days = [today - timedelta(days=days_ago) for days_ago in reversed(range(_USAGE_HISTORY_DAYS))]
    is_over_budget = not await is_within_token_budget(request.context.usecases)
    async with request.context.database.transaction() as tx:
        clustering_state = await get_clustering_state(tx, chat_key)
        usage_by_day = await trends.get_daily_usage(tx, chat_key, days[0])
        return Status(
            passages=clustering_state.passage_count,
            waiting=clustering_state.pending_count,
            is_importing=await is_importing(tx, chat_key),
            documents=[
                DocumentEntry(
                    name=document.name, passages=document.passage_count, date=document.read_at, failure=document.failure
                )
                for document in await list_documents(tx, request.audience, chat_key)
            ],
            spending=[
                SpentOnDay(day=day, requests=requests, tokens=tokens)
                for day in days
                for requests, tokens in [usage_by_day.get(day, (0, 0))]
            ],
            is_over_budget=is_over_budget,
        )


def _serialize_questions(questions: list[insights.ListedQuestion]) -> list[Listed]:
    """Return `questions` as the API gives them."""
    return [Listed(text=question.text, link=question.link, people=question.asker_count) for question in questions]


def _compute_time_buckets(first: datetime, last: datetime, time_zone: tzinfo) -> tuple[BucketSize, list[date]]:
    """Return the bucket size and each bucket's start date, for a chart from `first` to `last`."""
    start, end = first.astimezone(time_zone).date(), last.astimezone(time_zone).date()
    step: BucketSize
    if (end - start).days < _MAX_BUCKETS:
        step, bucket_length, start = "day", relativedelta(days=1), min(start, end - timedelta(days=_MIN_BUCKETS - 1))
    elif (end - start).days < 7 * _MAX_BUCKETS:
        step, bucket_length, start = "week", relativedelta(weeks=1), start - timedelta(days=start.weekday())
    else:
        step, bucket_length, start = "month", relativedelta(months=1), start.replace(day=1)
    periods = [start]
    while (next_start := periods[-1] + bucket_length) <= end:
        periods.append(next_start)
    return step, periods
