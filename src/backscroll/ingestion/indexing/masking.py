"""Masks the credentials in bursts before anything is derived from them, so that the index never holds one."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from backscroll.core.masking.masks import mask_messages
from backscroll.core.masking.seed_phrases import PHRASE_WORD_COUNT
from backscroll.core.models.records import Burst, Message
from backscroll.ingestion.indexing.bursts import MAX_BURST_MESSAGES, can_follow_in_burst

MASK_CONTEXT_BURSTS = PHRASE_WORD_COUNT // MAX_BURST_MESSAGES
"""How many bursts away a message can complete a seed phrase that is sent a word at a time."""


def mask_bursts(bursts: Sequence[Burst]) -> list[Burst]:
    """Return masked copies of one topic's consecutive `bursts`."""
    messages = [message for burst in bursts for message in burst.messages]
    masked = chain.from_iterable(map(mask_messages, _split_into_runs(messages)))
    return [Burst(tuple(islice(masked, len(burst.messages)))) for burst in bursts]


def find_first_affected_burst(bursts: Sequence[Burst], changed_index: int) -> int:
    """Return the index of the first burst whose masks can depend on `bursts[changed_index]`."""
    index, min_index = changed_index, max(0, changed_index - MASK_CONTEXT_BURSTS)
    while index > min_index and can_follow_in_burst(bursts[index - 1].messages[-1], bursts[index].first_message):
        index -= 1
    return index


def _split_into_runs(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    """Yield the runs of consecutive `messages` from one sender. Unlike bursts, they have no maximum length."""
    start = 0
    for end in range(1, len(messages) + 1):
        if end == len(messages) or not can_follow_in_burst(messages[end - 1], messages[end]):
            yield messages[start:end]
            start = end
