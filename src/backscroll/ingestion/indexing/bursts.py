"""Groups consecutive short messages of one sender into bursts."""

from collections.abc import Iterable
from datetime import timedelta

from backscroll.core.models.records import Burst, Message, MessageRole

MAX_BURST_DURATION = timedelta(minutes=10)
SHORT_MESSAGE_LENGTH = 200
MAX_BURST_MESSAGES = 4


def group_bursts(messages: Iterable[Message]) -> list[Burst]:
    """Return `messages`, which are one topic's in chronological order, grouped into bursts."""
    groups: list[list[Message]] = []
    for message in messages:
        if groups and _can_join_burst(groups[-1], message):
            groups[-1].append(message)
        else:
            groups.append([message])
    return [Burst(tuple(group)) for group in groups]


def can_follow_in_burst(previous: Message, message: Message) -> bool:
    """Return whether `message` can follow `previous` in a burst, judged by these two alone.

    If not, a burst starts at `message` regardless of earlier messages, so grouping can resume there.
    """
    return (
        message.sender_id == previous.sender_id
        and (message.sender_id is not None or message.sender_name == previous.sender_name)
        and message.role == previous.role == MessageRole.MEMBER
        and message.forwarded_from == previous.forwarded_from
        and max(len(message.text), len(previous.text)) < SHORT_MESSAGE_LENGTH
        and message.sent_at - previous.sent_at <= MAX_BURST_DURATION
        # The day boundary guarantees a resume point even in a channel that posts every minute.
        and message.sent_at.day == previous.sent_at.day
    )


def _can_join_burst(group: list[Message], message: Message) -> bool:
    """Return whether `message` can be appended to `group`, given the size, duration and reply constraints."""
    return (
        can_follow_in_burst(group[-1], message)
        and len(group) < MAX_BURST_MESSAGES
        and message.sent_at - group[0].sent_at <= MAX_BURST_DURATION
        and message.reply_to in (None, group[0].reply_to, *(earlier.id for earlier in group))
    )
