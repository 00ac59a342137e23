"""Decides whether to quote an earlier answer to a question that a member put to the group, not to the bot."""

from dataclasses import replace

from backscroll.answering.pipeline import AnswerResult
from backscroll.core.models.answers import Answer, Outcome, Question, Source
from backscroll.usecases.context import ReadScope, UseCaseContext
from backscroll.usecases.sources import SourceValidator

AUTO_ANSWER_THRESHOLD = 0.95
RUNNER_UP_THRESHOLD = 0.7
"""A second source this confident prevents an auto-answer. benchmarks/auto_answer.py measures both thresholds."""


async def find_auto_answer(
    context: UseCaseContext, scope: ReadScope, question: Question, asker_id: int | None
) -> Answer | None:
    """Return an answer with one unambiguous quote by somebody other than `asker_id`, or None.

    No language model is used, so that talk among members costs no tokens.
    """
    async with context.answer_semaphore:
        answerer = await context.get_answerer()
        result = await answerer.answer_question(
            scope.audience, question, validate_sources=SourceValidator(context, scope), use_model=False
        )
    source = select_unambiguous_source(result)
    return replace(result.answer, sources=(source,)) if source and source.author_id != asker_id else None


def select_unambiguous_source(result: AnswerResult, runner_up_threshold: float = RUNNER_UP_THRESHOLD) -> Source | None:
    """Return the top source if it is a high-confidence reply and no other reaches `runner_up_threshold`; else None.

    Confidence alone is insufficient: on a much-discussed subject, irrelevant replies also score high.
    """
    if result.answer.outcome != Outcome.QUOTED or not (best := result.answer.sources[0]).parent:
        return None
    other_sources = (source for source in result.ranked_sources if source.message_ids != best.message_ids)
    is_unambiguous = best.confidence >= AUTO_ANSWER_THRESHOLD and all(
        other.confidence < runner_up_threshold for other in other_sources
    )
    return best if is_unambiguous else None
