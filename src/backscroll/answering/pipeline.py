"""The question-answering pipeline: plan, retrieve, validate sources, then generate an answer or quote."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from backscroll.answering.generation.writer import GenerationResult, generate_answer
from backscroll.answering.intents import classify_intent
from backscroll.answering.planner import QueryPlan, plan_query
from backscroll.answering.summary import SummaryRequest, summarize_period
from backscroll.core.models.answers import Answer, Intent, Outcome, Question, Source
from backscroll.core.models.records import Audience, Chat, MessageId
from backscroll.providers.stages import AnsweringModels, run_optional_stage
from backscroll.retrieval.candidates import Candidates, merge_candidates
from backscroll.retrieval.context import RetrievalContext
from backscroll.retrieval.query import Query, QueryRole, build_fallback_query
from backscroll.retrieval.ranking.confidence import ANSWER_THRESHOLD, RELATED_THRESHOLD
from backscroll.retrieval.ranking.pipeline import rank_candidates
from backscroll.retrieval.ranking.rules import apply_precedence_rules, merge_related_notes
from backscroll.retrieval.related_notes import find_related_notes
from backscroll.retrieval.retriever import apply_planned_filters, retrieve_candidates, sample_common_words
from backscroll.retrieval.sources import is_listable, select_quotes, to_source
from backscroll.storage.db.database import Database
lazy from backscroll.providers.llm.client import LanguageModel

SourceValidationCallback = Callable[[Sequence[Source]], Awaitable[Sequence[Source]]]
"""An interface's check of sources before they are shown or put in a prompt. It may drop or amend them."""
ProgressCallback = Callable[[Answer], Awaitable[None]]

_MAX_PROMPT_SOURCES = 10
_MAX_QUOTE_CANDIDATES = 5
_MAX_RELATED_SOURCES = 3


@dataclass(frozen=True, slots=True)
class AnswerResult:
    """An answer with the ranking and the query plan that produced it."""

    answer: Answer
    ranked_sources: Sequence[Source]
    """All retrieved sources, best first, before validation."""
    plan: QueryPlan | None = None


class Answerer:
    """Answers, searches and summarizes using one database and one set of models."""

    def __init__(self, database: Database, models: AnsweringModels) -> None:
        self._database, self._models = database, models

    async def answer_question(
        self,
        audience: Audience,
        question: Question,
        *,
        validate_sources: SourceValidationCallback | None = None,
        use_model: bool = True,
        on_progress: ProgressCallback | None = None,
        plan: QueryPlan | None = None,
    ) -> AnswerResult:
        """Plan, retrieve, validate sources and generate or quote an answer; return it with its ranking and plan.

        If the planner selects one of the question's allowed intents, return that intent without ranking. Pass
        `plan` to reuse an earlier plan whose intent produced no result, which avoids a second planner call.
        """
        context = RetrievalContext(self._database, self._models, audience, question)
        planner, writer = (self._models.planner, self._models.writer) if use_model else (None, None)

        new_plan, candidates = await _plan_and_retrieve(context, None if plan else planner)
        plan, planner_tokens = plan or new_plan, new_plan.tokens if new_plan else 0
        if new_plan and new_plan.intent_request.intent in question.allowed_intents:
            answer = Answer(Outcome.NOTHING, tokens=planner_tokens, intent_request=new_plan.intent_request)
            return AnswerResult(answer, (), plan)

        source_count = _MAX_PROMPT_SOURCES if writer else _MAX_QUOTE_CANDIDATES
        ranked_sources = await _rank_sources(context, candidates, plan)
        top_sources = await _select_valid_sources(ranked_sources, source_count, validate_sources)
        if _get_message_ids(top_sources) != _get_message_ids(ranked_sources[:source_count]):
            # Validation dropped a source. The rest of a deleted message's burst is reindexed by now, so search again.
            candidates = await retrieve_candidates(context, build_fallback_query(question))
            ranked_sources = await _rank_sources(context, candidates, plan)
            top_sources = await _select_valid_sources(ranked_sources, source_count, validate_sources)

        generation = await _generate_from_sources(writer, question, top_sources, on_progress)
        answer = generation.answer or _build_extractive_answer(top_sources, is_declined=generation.is_declined)
        return AnswerResult(replace(answer, tokens=planner_tokens + generation.tokens), ranked_sources, plan)

    async def search(
        self,
        audience: Audience,
        question: Question,
        *,
        limit: int,
        validate_sources: SourceValidationCallback | None = None,
    ) -> list[Source]:
        """Return up to `limit` validated sources for `question`, best first, without calling a language model."""
        context = RetrievalContext(self._database, self._models, audience, question)
        ranked = await rank_candidates(context, await retrieve_candidates(context, Query(question.text)), limit)
        sources = [to_source(candidate) for candidate in ranked if is_listable(candidate)]
        return await _select_valid_sources(sources, limit, validate_sources)

    async def summarize(
        self,
        audience: Audience,
        chat: Chat,
        since: datetime,
        until: datetime,
        *,
        topic: int | None,
        language: str,
        validate_sources: SourceValidationCallback | None = None,
        use_model: bool = True,
    ) -> Answer:
        """Return a cited summary of `chat` between `since` and `until`; `topic=None` covers all topics."""
        writer = self._models.writer if use_model else None
        request = SummaryRequest(chat, since, until, topic, language)
        return await summarize_period(self._database, writer, audience, request, validate_sources)


async def _plan_and_retrieve(
    context: RetrievalContext, planner: LanguageModel | None
) -> tuple[QueryPlan | None, Candidates]:
    """Return the plan, or None if `planner` is absent or fails, and the fallback query's candidates.

    Retrieval runs while the planner does.
    """
    query = build_fallback_query(context.question)
    if not planner:
        return None, await retrieve_candidates(context, query)
    common_words = await sample_common_words(context)
    planning_task = asyncio.create_task(
        run_optional_stage("planning", plan_query(planner, context.question, common_words))
    )
    try:
        candidates = await retrieve_candidates(context, query)
        return await planning_task, candidates
    finally:
        planning_task.cancel()


async def _expand_query(context: RetrievalContext, candidates: Candidates, plan: QueryPlan | None) -> Candidates:
    """Return `candidates` merged with the matches of the plan's hypothetical answer or the conversation's entities.

    If `plan` rewrites the question, the matches of the rewrite replace `candidates`.
    """
    question, hypothetical_answer = context.question, ""
    if plan:
        if plan.standalone_question != question.text:
            candidates = await retrieve_candidates(context, Query(plan.standalone_question), candidates)
        candidates = await apply_planned_filters(context, candidates, plan.filters)
        hypothetical_answer = plan.hypothetical_answer
    elif entity_names := question.recalled_facts.referents:
        hypothetical_answer = " ".join([question.text, *entity_names])
    if not hypothetical_answer:
        return candidates
    query = Query(hypothetical_answer, QueryRole.HYPOTHETICAL_ANSWER)
    return merge_candidates(candidates, await retrieve_candidates(context, query, candidates))


async def _rank_sources(context: RetrievalContext, candidates: Candidates, plan: QueryPlan | None) -> list[Source]:
    """Expand `candidates` with `plan`, rank them, and return them with related notes as sources, best first."""
    ranked = await rank_candidates(context, await _expand_query(context, candidates, plan))
    intents = (classify_intent(context.question.text).intent, plan and plan.intent_request.intent)
    sources = apply_precedence_rules(
        [to_source(candidate) for candidate in ranked], context.question, prefers_documents=Intent.DOCUMENTS in intents
    )
    return merge_related_notes(sources, await find_related_notes(context))


async def _select_valid_sources(
    ranked: Sequence[Source], count: int, validate_sources: SourceValidationCallback | None
) -> list[Source]:
    """Return the first `count` sources of `ranked` that pass `validate_sources`.

    Validation calls Telegram, so no more sources are validated than needed.
    """
    if not validate_sources:
        return list(ranked[:count])
    valid_sources: list[Source] = []
    while ranked and (missing_count := count - len(valid_sources)):
        valid_sources += await validate_sources(ranked[:missing_count])
        ranked = ranked[missing_count:]
    return valid_sources


def _get_message_ids(sources: Sequence[Source]) -> list[tuple[MessageId, ...]]:
    """Return the message ids of each of `sources`."""
    return [source.message_ids for source in sources]


async def _generate_from_sources(
    writer: LanguageModel | None,
    question: Question,
    top_sources: Sequence[Source],
    on_progress: ProgressCallback | None,
) -> GenerationResult:
    """Return what `writer` generates from the verified `top_sources`; an empty result if it is absent or fails."""
    # Without the text of the best source, a model would decline or answer from worse ones.
    if not writer or not top_sources or top_sources[0].is_unverified:
        return GenerationResult()
    verified = [source for source in top_sources if not source.is_unverified]
    generation = await run_optional_stage("writing", generate_answer(writer, question, verified, on_progress))
    return generation or GenerationResult()


def _build_extractive_answer(top_sources: Sequence[Source], *, is_declined: bool) -> Answer:
    """Return a QUOTED, UNSURE or NOTHING answer according to the confidence of `top_sources`.

    If the model read the sources and `is_declined`, the answer is never QUOTED.
    """
    if not is_declined and any(source.confidence >= ANSWER_THRESHOLD for source in top_sources):
        return Answer(Outcome.QUOTED, None, select_quotes(top_sources))
    related = [source for source in top_sources if source.confidence >= RELATED_THRESHOLD][:_MAX_RELATED_SOURCES]
    return Answer(Outcome.UNSURE if related else Outcome.NOTHING, None, tuple(related))
