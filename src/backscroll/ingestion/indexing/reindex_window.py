"""Loads the reindex windows, the bursts that a change can affect, without reading the whole chat."""

from bisect import bisect_left, bisect_right
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from backscroll.core.models.records import Burst, ChatKey, Message, MessageId, MessagePosition
from backscroll.ingestion.indexing.bursts import can_follow_in_burst, group_bursts
from backscroll.ingestion.indexing.masking import MASK_CONTEXT_BURSTS, find_first_affected_burst, mask_bursts
from backscroll.ingestion.threads.reply_model import CONTEXT_WINDOW_SIZE
from backscroll.storage.chats.messages import get_visible_messages_before, get_visible_messages_from
from backscroll.storage.db.database import Transaction

_INITIAL_MARGIN = 2 * CONTEXT_WINDOW_SIZE
_MAX_SPAN = 10_000


@dataclass(frozen=True, slots=True)
class ReindexWindow:
    """Consecutive bursts of one topic to derive again, preceded by their context."""

    bursts: list[Burst]
    """With their credentials masked."""
    start: int
    """The index of the first affected burst. Earlier ones are only candidate parents."""
    removed_ids: set[MessageId]
    """The changed messages that are in none of the bursts: deleted, hidden or moved."""


async def load_reindex_windows(
    tx: Transaction, chat_key: ChatKey, positions: Sequence[MessagePosition], new_by_id: Mapping[MessageId, Message]
) -> AsyncIterator[ReindexWindow]:
    """Yield windows that cover the changes at the sorted `positions`. `new_by_id` has the just-stored messages."""
    for _, topic_positions in groupby(positions, key=attrgetter("topic")):
        changes = list(topic_positions)
        span = len(changes)
        while changes:
            window, covered_count = await _load_window(tx, chat_key, changes, min(span, _MAX_SPAN), new_by_id)
            yield window
            del changes[:covered_count]
            # For sparse changes, such as one sender's messages, read only a short span after each.
            is_near = changes and window.bursts and changes[0] <= window.bursts[-1].messages[-1].position
            span = 2 * span if is_near else CONTEXT_WINDOW_SIZE


async def _load_window(
    tx: Transaction,
    chat_key: ChatKey,
    changes: Sequence[MessagePosition],
    span: int,
    new_by_id: Mapping[MessageId, Message],
) -> tuple[ReindexWindow, int]:
    """Return the window for the `changes` within `span` messages of the first, and the number that it covers."""
    before = await _load_preceding_context(tx, chat_key, changes[0])
    margin = _INITIAL_MARGIN
    while True:
        known_messages = [new_by_id[position.id] for position in changes[: span + margin] if position.id in new_by_id]
        after = await get_visible_messages_from(tx, chat_key, changes[0], span + margin, known_messages)
        bursts = group_bursts(before + after)
        if len(after) < span + margin:
            covered_count, end = len(changes), len(bursts)
            break
        covered_count = bisect_right(changes, after[span - 1].position)
        end = _find_stable_boundary(bursts, changes[covered_count - 1]) + CONTEXT_WINDOW_SIZE + 1
        # The last burst loaded may continue beyond the loaded messages, and so may a seed phrase.
        if end + MASK_CONTEXT_BURSTS < len(bursts):
            break
        margin *= 4
    # The burst before the first change is derived again too: it may have gained or lost a message.
    start = max(0, bisect_left(bursts, changes[0], key=lambda burst: burst.first_message.position) - 1)
    start = find_first_affected_burst(bursts, start)
    removed_ids = {position.id for position in changes[:covered_count]}.difference(message.id for message in after)
    return ReindexWindow(mask_bursts(bursts)[:end], start, removed_ids), covered_count


async def _load_preceding_context(tx: Transaction, chat_key: ChatKey, position: MessagePosition) -> list[Message]:
    """Return the messages before `position`, from a burst boundary, spanning over `CONTEXT_WINDOW_SIZE` bursts.

    Near the start of the topic, return all of them.
    """
    margin = _INITIAL_MARGIN
    while len(messages := await get_visible_messages_before(tx, chat_key, position, margin)) == margin:
        boundary = next(
            (index for index in range(1, margin) if not can_follow_in_burst(messages[index - 1], messages[index])),
            margin,
        )
        if len(group_bursts(messages[boundary:])) > CONTEXT_WINDOW_SIZE + MASK_CONTEXT_BURSTS:
            return messages[boundary:]
        margin *= 4
    return messages


def _find_stable_boundary(bursts: Sequence[Burst], change: MessagePosition) -> int:
    """Return the index of the first burst after `change` whose start does not depend on it, else `len(bursts)`.

    All later boundaries are then stable too.
    """
    nearest = bisect_left(bursts, change, key=lambda burst: burst.first_message.position)
    for index in range(max(nearest, 1), len(bursts)):
        previous = bursts[index - 1].messages[-1]
        if previous.position > change and not can_follow_in_burst(previous, bursts[index].first_message):
            return index
    return len(bursts)
