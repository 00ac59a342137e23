"""Lists a group's repeated, unanswered and downvoted questions for its admins. Private ones are never included."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from backscroll.core.masking.masks import mask_credentials
from backscroll.core.models.answers import Source
from backscroll.core.models.records import MessageId
from backscroll.faq.clustering import cluster_repeated_questions
from backscroll.storage import exchanges
from backscroll.storage.chats.groups import Group
from backscroll.storage.index.vectors import get_active_model
from backscroll.storage.search import trends
from backscroll.storage.search.queries import load_chat_vectors
from backscroll.usecases.context import ReadScope, UseCaseContext
from backscroll.usecases.sources import SourceValidator, find_unquotable_messages


@dataclass(frozen=True, slots=True)
class ListedQuestion:
    """A question that may be shown, with the link to its message if it has one."""

    text: str
    link: str | None
    asker_count: int | None = None


async def list_repeated_questions(context: UseCaseContext, scope: ReadScope, limit: int) -> list[ListedQuestion]:
    """Return up to `limit` questions that several members asked recently, the most frequent first."""
    chat = scope.groups[0].chat
    async with context.database.transaction() as tx:
        questions = await trends.list_recent_questions(tx, scope.audience, chat.key)
        vectors = await load_chat_vectors(tx, scope.audience, chat.key, await get_active_model(tx) or "")
    clusters = await asyncio.to_thread(
        cluster_repeated_questions, questions, vectors.centroid if vectors else None, limit
    )
    asker_counts = {
        Source(chat, tuple(first.message_ids), first.topic, None, "", first.sent_at, first.text): 1 + len(others)
        for first, *others in clusters
    }
    sources = await SourceValidator(context, scope)(list(asker_counts))
    return [
        ListedQuestion(source.text, source.link, asker_counts[source]) for source in sources if not source.is_unverified
    ]


async def list_unanswered_questions(context: UseCaseContext, scope: ReadScope, limit: int) -> list[ListedQuestion]:
    """Return up to `limit` of the latest public questions to which the bot found no answer."""
    (group,) = scope.groups
    async with context.database.transaction() as tx:
        questions = await exchanges.list_unanswered_questions(tx, scope.audience, group.chat.key, limit)
    return await _select_quotable(context, group, questions)


async def list_downvoted_questions(context: UseCaseContext, scope: ReadScope, limit: int) -> list[ListedQuestion]:
    """Return up to `limit` public questions whose answers were voted down."""
    (group,) = scope.groups
    async with context.database.transaction() as tx:
        questions = await trends.list_downvoted_questions(tx, scope.audience, group.chat.key, limit)
    return await _select_quotable(context, group, questions)


async def _select_quotable(
    context: UseCaseContext, group: Group, message_ids_by_question: Mapping[str, MessageId]
) -> list[ListedQuestion]:
    """Return the questions with their credentials masked, omitting those whose message may have been deleted."""
    unquotable_ids = await find_unquotable_messages(
        context, group, list(filter(None, message_ids_by_question.values()))
    )
    return [
        ListedQuestion(mask_credentials(text), group.chat.build_message_url(message_id) if message_id else None)
        for text, message_id in message_ids_by_question.items()
        if message_id not in unquotable_ids
    ]
