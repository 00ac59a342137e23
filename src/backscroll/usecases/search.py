"""Searches without a language model: passages, pages of them, threads, and the members who answered best."""

from dataclasses import dataclass

from backscroll.answering.experts import rank_helpful_members
from backscroll.core.models.answers import Question, Source
from backscroll.core.models.records import MessageId
from backscroll.storage.search import browsing
from backscroll.usecases.context import ReadScope, UseCaseContext
from backscroll.usecases.sources import SourceValidator

_PAGE_SIZE = 5
_MAX_PAGED_RESULTS = 30
_EXPERT_SEARCH_LIMIT = 50
_MAX_EXPERTS = 3
_ANSWERS_PER_EXPERT = 2


@dataclass(frozen=True, slots=True)
class ResultPage:
    """One page of validated search results."""

    sources: list[Source]
    index: int
    """Zero-based."""
    page_count: int


async def search_passages(context: UseCaseContext, scope: ReadScope, question: Question, limit: int) -> list[Source]:
    """Return up to `limit` validated sources for `question`, best first."""
    return await _search(context, scope, question, limit, SourceValidator(context, scope))


async def search_page(context: UseCaseContext, scope: ReadScope, question: Question, page_index: int) -> ResultPage:
    """Return the page `page_index` of the results, or the last page if there are fewer.

    Only that page is validated. If all of its messages turn out to be deleted, the search runs again.
    """
    while True:
        results = await _search(context, scope, question, _MAX_PAGED_RESULTS)
        page_count = -(-len(results) // _PAGE_SIZE)
        page_index = max(0, min(page_index, page_count - 1))
        validator = SourceValidator(context, scope)
        sources = await validator(results[page_index * _PAGE_SIZE :][:_PAGE_SIZE])
        if sources or not validator.found_deleted:
            return ResultPage(sources, page_index, page_count)


async def load_thread(context: UseCaseContext, scope: ReadScope, message_id: MessageId) -> list[Source]:
    """Return the validated messages of the thread of `message_id`, in order; none if that message cannot be read."""
    (group,) = scope.groups
    async with context.database.transaction() as tx:
        messages = await browsing.load_thread(tx, scope.audience, group.chat.key, message_id)
    sources = [
        Source(
            chat=group.chat,
            message_ids=(message.id,),
            topic=message.topic,
            author_id=message.sender_id,
            author=message.author,
            sent_at=message.sent_at,
            text=message.text,
            spoilers=message.spoilers,
        )
        for message in messages
    ]
    valid_sources = await SourceValidator(context, scope)(sources)
    return valid_sources if any(message_id in source.message_ids for source in valid_sources) else []


async def find_experts(context: UseCaseContext, scope: ReadScope, subject: str) -> list[list[Source]]:
    """Return the best answers of each of the members who helped most with `subject`, the most helpful first."""
    results = await _search(context, scope, scope.build_question(subject), _EXPERT_SEARCH_LIMIT)
    # Over-fetch, because validation may drop deleted messages.
    experts = (await rank_helpful_members(context.database, scope.audience, subject, results))[: _MAX_EXPERTS + 1]
    candidates = [answer for answers in experts for answer in answers[: _ANSWERS_PER_EXPERT + 1]]
    answers_by_author: dict[int | None, list[Source]] = {}
    for answer in await SourceValidator(context, scope)(candidates):
        answers_by_author.setdefault(answer.author_id, []).append(answer)
    return [answers[:_ANSWERS_PER_EXPERT] for answers in answers_by_author.values()][:_MAX_EXPERTS]


async def _search(
    context: UseCaseContext, scope: ReadScope, question: Question, limit: int, validator: SourceValidator | None = None
) -> list[Source]:
    """Return up to `limit` sources for `question`, which are validated only if `validator` is given."""
    async with context.answer_semaphore:
        answerer = await context.get_answerer()
        return await answerer.search(scope.audience, question, limit=limit, validate_sources=validator)
