"""The hourly rate limits on users, groups and API tokens."""

from collections.abc import Sequence
from enum import StrEnum

from backscroll.core.errors import BackscrollError
from backscroll.core.settings import Settings
from backscroll.storage.chats.groups import Group
from backscroll.storage.usage import increment_quota
from backscroll.usecases.context import UseCaseContext

_THREADS_PER_QUESTION = 10
_API_REQUESTS_PER_QUESTION = 100


class Quota(StrEnum):
    """An hourly counter. The values are stored."""

    USER_QUESTIONS = "person"
    GROUP_QUESTIONS = "group"
    AUTO_ANSWERS = "unasked"
    USER_API_REQUESTS = "requests"
    """Each one triggers Telegram calls, and a flood limit would block the bot for all users."""
    USER_THREADS = "threads"
    """A thread costs no tokens, but a Telegram call per message."""
    TOKEN_QUESTIONS = "programs"
    """API tokens have counters of their own in each group, so that they cannot starve its members."""
    TOKEN_THREADS = "programs-threads"


class QuotaExceededError(BackscrollError):
    """A request exceeded an hourly quota."""

    def __init__(self, quota: Quota, limit: int, used_count: int) -> None:
        super().__init__(f"The limit is {limit} an hour.")
        self.quota, self.limit = quota, limit
        self.is_first_refusal = used_count == limit + 1


async def consume_quota(context: UseCaseContext, quota: Quota, holder_id: int) -> None:
    """Count one use of `quota` by the user or chat key `holder_id`; raise QuotaExceededError if it is used up."""
    async with context.database.transaction() as tx:
        used_count = await increment_quota(tx, quota, holder_id)
    if used_count > (limit := _get_limit(context.settings, quota)):
        raise QuotaExceededError(quota, limit, used_count)


async def consume_question_quota(context: UseCaseContext, user_id: int | None, groups: Sequence[Group]) -> None:
    """Count a question against the user and then each of `groups`.

    Raise QuotaExceededError if the user's quota is used up, in which case no group is charged, or if every group's is.
    """
    if user_id:
        await consume_quota(context, Quota.USER_QUESTIONS, user_id)
    errors = []
    for group in groups:
        try:
            await consume_quota(context, Quota.GROUP_QUESTIONS, group.chat.key)
        except QuotaExceededError as error:
            errors.append(error)
    if errors and len(errors) == len(groups):
        raise errors[0]


def _get_limit(settings: Settings, quota: Quota) -> int:
    """Return how many uses of `quota` an hour the settings allow."""
    match quota:
        case Quota.USER_QUESTIONS:
            return settings.questions_per_person
        case Quota.USER_THREADS:
            return _THREADS_PER_QUESTION * settings.questions_per_person
        case Quota.USER_API_REQUESTS:
            return _API_REQUESTS_PER_QUESTION * settings.questions_per_person
        case Quota.GROUP_QUESTIONS | Quota.AUTO_ANSWERS | Quota.TOKEN_QUESTIONS:
            return settings.questions_per_group
        case Quota.TOKEN_THREADS:
            return _THREADS_PER_QUESTION * settings.questions_per_group
