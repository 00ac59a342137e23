"""Accounts for requests and tokens, and enforces the daily token budget."""

from backscroll.core.models.answers import Answer
from backscroll.storage.chats.groups import Group
from backscroll.storage.usage import get_tokens_used_today, record_usage
from backscroll.usecases.context import ReadScope, UseCaseContext


async def is_within_token_budget(context: UseCaseContext) -> bool:
    """Return whether today's token usage is below DAILY_TOKEN_BUDGET."""
    async with context.database.transaction() as tx:
        return await get_tokens_used_today(tx) < context.settings.daily_token_budget


async def record_answer_usage(context: UseCaseContext, scope: ReadScope, answer: Answer) -> None:
    """Charge `answer` to the chat of its first source, or else to the first group in `scope`.

    A plan that only selected another intent counts its tokens, but not as a request: that intent's handler follows.
    """
    chat = answer.sources[0].chat if answer.sources else scope.groups[0].chat
    async with context.database.transaction() as tx:
        await record_usage(tx, chat.key, answer.tokens, requests=0 if answer.intent_request else 1)


async def record_background_usage(context: UseCaseContext, group: Group, token_count: int) -> None:
    """Charge `group` for a model call that no user asked for, without counting a request."""
    async with context.database.transaction() as tx:
        await record_usage(tx, group.chat.key, token_count, requests=0)
