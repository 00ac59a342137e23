"""Applies the question quotas to a bot request, and tells the user when one is used up."""

from collections.abc import Sequence

from backscroll.bot.permissions import GroupChecks
from backscroll.bot.request import BotRequest
from backscroll.storage.chats.groups import Group
from backscroll.usecases.quotas import QuotaExceededError, consume_question_quota


async def consume_request_quota(request: BotRequest) -> bool:
    """Count the request against its sender and its group, if it has one; notify and return False if over quota."""
    sender = request.user or request.message.sender_chat
    # Anonymous admins share one sender id, so only the group's quota applies to them.
    is_identified = request.user or not request.message.is_from_anonymous_admin
    group = request.current_group or request.target_group
    return await _consume_or_notify(request, sender.id if sender and is_identified else None, [group] if group else [])


async def get_groups_within_quota(request: BotRequest) -> GroupChecks | None:
    """Return the groups that the request may search, and count it; notify and return None if it cannot go on.

    The sender is counted first, because the membership checks in a private chat cost Telegram calls.
    """
    if not await consume_request_quota(request) or not (checks := await request.get_readable_groups()).granted:
        return None
    return checks if request.current_group or await _consume_or_notify(request, None, checks.granted) else None


async def _consume_or_notify(request: BotRequest, sender_id: int | None, groups: Sequence[Group]) -> bool:
    """Count a question; return False after a notice if a quota is exceeded. Only the first notice may be public."""
    try:
        await consume_question_quota(request.context.usecases, sender_id, groups)
    except QuotaExceededError as error:
        notice = request.translate(f"limit-{error.quota}", limit=error.limit)
        await (request.send_notice if error.is_first_refusal else request.send_private)(notice)
        return False
    return True
