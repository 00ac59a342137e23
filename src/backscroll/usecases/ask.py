"""Answers a question: recalls the asker's facts, applies the token budget, validates sources and records usage."""

from dataclasses import replace

from backscroll.answering.intents import classify_intent
from backscroll.answering.pipeline import AnswerResult, ProgressCallback
from backscroll.answering.planner import QueryPlan
from backscroll.answering.summary import DEFAULT_SUMMARY_PERIOD
from backscroll.core.models.answers import Answer, Intent, Outcome, Question, QuestionFilters
from backscroll.core.text.periods import parse_period
from backscroll.memory.service import ConversationTurn, MemoryStore
from backscroll.usecases.context import ReadScope, UseCaseContext
from backscroll.usecases.sources import SourceValidator
from backscroll.usecases.summarize import summarize_group
from backscroll.usecases.usage import is_within_token_budget, record_answer_usage

_READ_ONLY_INTENTS = frozenset({Intent.SUMMARY, Intent.COURTESY})


async def ask_question(
    context: UseCaseContext,
    scope: ReadScope,
    question: Question,
    turn: ConversationTurn | None = None,
    *,
    on_progress: ProgressCallback | None = None,
    previous_plan: QueryPlan | None = None,
) -> AnswerResult:
    """Answer `question`, or return the one of its `allowed_intents` that the planner selected.

    `turn` identifies the asker whose facts may be used. Pass `previous_plan` after its intent could not be handled.
    """
    if turn:
        recalled_facts = await MemoryStore(context.database, context.settings).recall_facts(turn, question.text)
        question = replace(question, recalled_facts=recalled_facts)
    # Fact extraction was already the second model call for this message; a third would be too slow.
    has_extracted_facts = previous_plan and previous_plan.intent_request.intent == Intent.TELLING
    use_model = not has_extracted_facts and await is_within_token_budget(context)
    async with context.answer_semaphore:
        answerer = await context.get_answerer()
        result = await answerer.answer_question(
            scope.audience,
            question,
            validate_sources=SourceValidator(context, scope),
            use_model=use_model,
            on_progress=on_progress,
            plan=previous_plan,
        )
    await record_answer_usage(context, scope, result.answer)
    return result


async def ask_or_summarize(
    context: UseCaseContext, scope: ReadScope, question: Question, turn: ConversationTurn | None = None
) -> Answer:
    """Return the answer to `question`, or a summary if it asks for one, for an interface without a conversation.

    Small talk is not searched, and yields an empty answer whose `intent_request` says so. A question with filters is
    always searched.
    """
    allowed_intents = _READ_ONLY_INTENTS if question.filters == QuestionFilters() else frozenset()
    intent_request = classify_intent(question.text)
    if intent_request.intent not in allowed_intents:
        result = await ask_question(context, scope, replace(question, allowed_intents=allowed_intents), turn)
        if not result.answer.intent_request:
            return result.answer
        intent_request = result.answer.intent_request
    if intent_request.intent == Intent.COURTESY:
        return Answer(Outcome.NOTHING, intent_request=intent_request)
    now = question.asked_at
    period = parse_period(intent_request.argument, now, question.time_zone) or (now - DEFAULT_SUMMARY_PERIOD, now)
    return await summarize_group(context, scope, period)
