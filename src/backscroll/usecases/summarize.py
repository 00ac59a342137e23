"""Summarizes a period of a group's history."""

from backscroll.core.models.answers import Answer
from backscroll.core.text.periods import Period
from backscroll.usecases.context import ReadScope, UseCaseContext
from backscroll.usecases.sources import SourceValidator
from backscroll.usecases.usage import is_within_token_budget, record_answer_usage


async def summarize_group(
    context: UseCaseContext, scope: ReadScope, period: Period, topic: int | None = None
) -> Answer:
    """Return a cited summary of `period` in the one group of `scope`, and record its usage.

    `topic=None` covers all topics. Past the token budget the summary quotes the main threads instead of being written.
    """
    (group,) = scope.groups
    since, until = period
    async with context.answer_semaphore:
        answerer = await context.get_answerer()
        summary = await answerer.summarize(
            scope.audience,
            group.chat,
            since,
            until,
            topic=topic,
            language=scope.language,
            validate_sources=SourceValidator(context, scope),
            use_model=await is_within_token_budget(context),
        )
    await record_answer_usage(context, scope, summary)
    return summary
