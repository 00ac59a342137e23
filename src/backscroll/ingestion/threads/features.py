"""Extracts small integer features for each pair of a burst and a candidate parent.

Most arrays have a row per target burst and a column per candidate: column `d` is the burst `d` positions
earlier, and column 0, the burst itself, represents starting a new thread. A row must not depend on bursts
outside its columns, so references further back are treated as absent.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backscroll.core.models.records import Burst, MessageId
from backscroll.ingestion.threads.cues import IS_QUESTION_INDEX, NO_WORD, BurstCues, extract_cues

CONTEXT_WINDOW_SIZE = 47
"""The number of preceding bursts that parent prediction considers."""

Array = NDArray[Any]

_DISTANCE = np.arange(CONTEXT_WINDOW_SIZE + 1)
_NO_INDEX = -1
_MAX_WORD_FREQUENCY = 6
"""A word used by more bursts in the window than this does not discriminate between candidates."""


def extract_pair_features(bursts: Sequence[Burst], rows: Array) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Return a (row, feature, distance) array for the bursts at `rows`, and a mask of the existing candidates.

    A burst's own `reply_to` never affects its row, so that it can be the training label.
    """
    window = _CandidateWindow(bursts, rows)
    planes = [
        *_extract_timing_features(window),
        *_extract_turn_features(window),
        *_extract_addressing_features(window),
        *_extract_text_features(window),
    ]
    features = np.empty((len(rows), len(planes), CONTEXT_WINDOW_SIZE + 1), np.uint8)
    for feature_index, plane in enumerate(planes):
        features[:, feature_index] = plane
    return features, window.exists


class _CandidateWindow:
    """The bursts as arrays, with the masks that several feature groups share."""

    def __init__(self, bursts: Sequence[Burst], rows: Array) -> None:
        self.bursts = bursts
        self.rows = rows
        self.cues = [extract_cues(burst) for burst in bursts]
        self.exists = rows[:, None] >= _DISTANCE
        self.is_earlier = self.exists & (_DISTANCE > 0)
        self.candidate_indices = _get_candidate_indices(rows)
        self.senders = _encode_senders(bursts)
        sender = self.senders[self.candidate_indices]
        self.is_own = (sender == sender[:, :1]) & self.is_earlier
        self.is_other = self.is_earlier & ~self.is_own
        self.is_last_own = _mask_nearest(self.is_own)
        self._same_sender = (sender[:, :, None] == sender[:, None, :]).astype(np.float32)
        self.word_hashes, self.word_burst_indices = _concatenate_word_hashes(self.cues)

    def sum_by_sender(self, *planes: Array) -> Array:
        """Return each of `planes` summed over the earlier bursts of each candidate's sender, capped at 24."""
        stacked = np.stack([plane * self.is_earlier for plane in planes], axis=1, dtype=np.float32)
        return np.asarray(np.minimum(stacked @ self._same_sender, 24).swapaxes(0, 1))

    def is_latest_of_sender(self) -> Array:
        """Return a mask of the candidates that are their sender's latest burst before the target."""
        return np.asarray((self._same_sender[:, :, 1:].argmax(axis=2) == _DISTANCE - 1) & self.is_earlier)


def _extract_timing_features(window: _CandidateWindow) -> list[Array]:
    """Return the feature planes for distance, age and the time gaps between bursts."""
    indices = window.candidate_indices
    start_times = np.array([int(burst.first_message.sent_at.timestamp()) for burst in window.bursts])[indices]
    end_times = np.array([int(burst.messages[-1].sent_at.timestamp()) for burst in window.bursts])[indices]
    seconds = np.maximum(start_times[:, :1] - end_times, 0)
    age = _quantize_log(seconds)
    gaps = _quantize_log(np.maximum(start_times[:, :-1] - end_times[:, 1:], 0)) * window.exists[:, 1:]
    gap_after, gap_before = np.zeros_like(age), np.zeros_like(age)
    gap_after[:, 1:] = gap_before[:, :-1] = gaps
    return [
        _DISTANCE == 0,
        _DISTANCE == 1,
        _DISTANCE,
        _quantize_log(_DISTANCE),
        age,
        np.minimum(seconds // 15, 40),
        gap_after,
        gap_before,
        np.maximum.accumulate(gap_after, axis=1),
        age[:, 1:2],
        age[:, 10:11],
        _compute_row_max(age * window.is_last_own),
    ]


def _extract_turn_features(window: _CandidateWindow) -> list[Array]:
    """Return the feature planes for turn-taking: who sent each candidate, how often and in what order."""
    is_latest = window.is_latest_of_sender()
    follows_own, precedes_own = np.zeros_like(is_latest), np.zeros_like(is_latest)
    follows_own[:, :-1] = window.is_own[:, 1:]
    precedes_own[:, 1:] = window.is_own[:, :-1]
    (bursts_of_sender,) = window.sum_by_sender(window.is_earlier)
    return [
        window.is_own,
        window.is_last_own,
        is_latest,
        follows_own,
        precedes_own,
        bursts_of_sender,
        bursts_of_sender == 1,
        _compute_cumulative_sum(window.is_own, 4),
        _compute_cumulative_sum(is_latest, 12),
        _compute_row_sum(is_latest, CONTEXT_WINDOW_SIZE),
        _compute_row_sum(window.is_own, 8),
        _compute_row_max(window.is_own),
        _compute_row_max(_quantize_log(_DISTANCE) * window.is_last_own),
    ]


def _extract_addressing_features(window: _CandidateWindow) -> list[Array]:
    """Return the feature planes for who addresses whom, by name or explicit reply.

    "Author" is the sender of the target burst.
    """
    indices, rows, is_other = window.candidate_indices, window.rows, window.is_other
    opens_with_name, opens_like_name, ends_with_name, has_name = _detect_mentions(window)
    parents = _find_explicit_parents(window.bursts)
    has_reply = np.array([burst.first_message.reply_to is not None for burst in window.bursts])
    mentioned_index = np.where(has_name.any(axis=1), np.arange(len(has_name)) - has_name.argmax(axis=1), _NO_INDEX)

    target: Array = np.where(has_reply, parents, mentioned_index)[indices]
    addresses = (target >= indices[:, -1:]) & window.is_earlier
    addressee = np.where(addresses, window.senders[target], _NO_INDEX)
    is_reply = has_reply[indices] & window.is_earlier
    to_author = (addressee == window.senders[rows, None]) & is_other
    sender = window.senders[indices]
    author_addressee = _compute_row_max(np.where(_mask_nearest(window.is_own & addresses), addressee, _NO_INDEX))
    author_mentions = has_name[rows]
    author_opens_with = opens_with_name[rows]
    mentioned_sender = _compute_row_max(np.where(_mask_nearest(author_mentions), sender, _NO_INDEX))

    distance = rows[:, None] - target
    targeted_by_author = _count_by_distance(distance, addresses & window.is_own)
    targeted_by_others = _count_by_distance(distance, addresses & is_other)
    to_author_count, from_author_count, addressing_count, addressed_count = window.sum_by_sender(
        to_author, targeted_by_author, addresses, targeted_by_others
    )
    since_last_own = np.cumsum(window.is_own, axis=1) == 0
    return [
        author_mentions,
        author_opens_with,
        opens_like_name[rows],
        ends_with_name[rows],
        _compute_row_max(author_mentions),
        _compute_row_max(author_opens_with),
        _compute_row_max(opens_like_name[rows]),
        is_reply,
        addresses,
        to_author,
        _compute_cumulative_sum(to_author, 4),
        _compute_row_max(to_author & since_last_own),
        _compute_row_max(to_author),
        addresses & (addressee == mentioned_sender),
        addresses & (addressee == author_addressee),
        (sender == author_addressee) & is_other,
        _compute_row_max(addresses & window.is_last_own),
        _compute_row_sum(is_reply & window.is_own, 4),
        _compute_row_sum(is_reply, 24),
        targeted_by_author,
        targeted_by_others,
        to_author_count,
        to_author_count > 0,
        from_author_count,
        from_author_count > 0,
        addressing_count,
        addressed_count,
    ]


def _extract_text_features(window: _CandidateWindow) -> list[Array]:
    """Return the feature planes for the texts of the target and the candidate, and for their word overlap."""
    text_features = (
        np.frombuffer(b"".join(cues.text_features for cues in window.cues), np.uint8).reshape(len(window.cues), -1).T
    )
    candidate_features = text_features.take(window.candidate_indices, axis=1)
    is_question = candidate_features[IS_QUESTION_INDEX].astype(bool)
    shared_count, weighted_overlap = _count_shared_words(window)
    overlap_of_sender, questions_of_sender = window.sum_by_sender(weighted_overlap // 2, is_question)
    return [
        *candidate_features,
        *text_features[:, window.rows, None],
        shared_count,
        shared_count > 0,
        weighted_overlap,
        overlap_of_sender,
        _compute_row_max(weighted_overlap * window.is_other),
        _compute_row_max(weighted_overlap * window.is_own),
        questions_of_sender,
        _compute_cumulative_sum(is_question & window.is_other, 6),
        _compute_row_max(is_question & window.is_last_own),
    ]


def _detect_mentions(window: _CandidateWindow) -> tuple[Array, Array, Array, Array]:
    """Return masks of whether a burst starts with, shares a prefix with, ends with or contains a sender's name.

    The sender is each other candidate's. The masks have a row for every burst, not only for the targets.
    """
    all_rows = np.arange(len(window.bursts))
    indices = _get_candidate_indices(all_rows)
    is_other = (all_rows[:, None] >= _DISTANCE) & (window.senders[indices] != window.senders[:, None])
    mention_hashes = np.array([cues.mention_hashes for cues in window.cues]).T
    first, prefix, last = np.where(mention_hashes[:3] == NO_WORD, NO_WORD - 1, mention_hashes[:3])[:, :, None]
    name, name_prefix, handle_start, handle = mention_hashes[3:].take(indices, axis=1)

    is_name = np.isin(window.word_hashes, mention_hashes[[3, 6]])
    word, burst = window.word_hashes[is_name, None], window.word_burst_indices[is_name]
    hit, distance = np.nonzero((name[burst] == word) | (handle[burst] == word))
    contains_name = np.zeros_like(is_other)
    contains_name[burst[hit], distance] = True
    return (
        ((first == name) | (first == handle_start)) & is_other,
        (prefix == name_prefix) & is_other,
        ((last == name) | (last == handle)) & is_other,
        contains_name & is_other,
    )


def _count_shared_words(window: _CandidateWindow) -> tuple[Array, Array]:
    """Return the number of rare words shared with each candidate, and their sum weighted by inverse frequency."""
    stride = len(window.bursts) + CONTEXT_WINDOW_SIZE
    occurrences = np.sort(window.word_hashes * stride + window.word_burst_indices)
    occurrences = occurrences[np.diff(occurrences, prepend=-1) > 0]
    earlier_counts = np.arange(len(occurrences)) - np.searchsorted(occurrences, occurrences - CONTEXT_WINDOW_SIZE)
    (occurrence,) = np.nonzero((earlier_counts > 0) & (earlier_counts <= _MAX_WORD_FREQUENCY))
    steps_back = np.tile(np.arange(1, _MAX_WORD_FREQUENCY + 1), len(occurrence))
    occurrence = np.repeat(occurrence, _MAX_WORD_FREQUENCY)
    in_window = steps_back <= earlier_counts[occurrence]
    occurrence, steps_back = occurrence[in_window], steps_back[in_window]
    cell = (
        occurrences[occurrence] % stride * (CONTEXT_WINDOW_SIZE + 1)
        + occurrences[occurrence]
        - occurrences[occurrence - steps_back]
    )
    cell_count = len(window.bursts) * (CONTEXT_WINDOW_SIZE + 1)
    shape, weights = (-1, CONTEXT_WINDOW_SIZE + 1), _MAX_WORD_FREQUENCY // earlier_counts[occurrence]
    shared_count = np.bincount(cell, minlength=cell_count).reshape(shape)
    weighted_overlap = np.bincount(cell, weights, cell_count).reshape(shape)
    return np.minimum(shared_count[window.rows], 8), np.minimum(weighted_overlap[window.rows], 30).astype(np.uint8)


def _get_candidate_indices(rows: Array) -> Array:
    """Return the burst index at each distance from each of `rows`, clamped to 0."""
    return np.maximum(rows[:, None] - _DISTANCE, 0)


def _encode_senders(bursts: Sequence[Burst]) -> Array:
    """Return a small integer per burst that identifies its sender."""
    numbers: dict[int | str, int] = {}
    senders = (burst.first_message.sender_id or burst.first_message.sender_name for burst in bursts)
    return np.array([numbers.setdefault(sender, len(numbers)) for sender in senders], np.int32)


def _concatenate_word_hashes(cues: Sequence[BurstCues]) -> tuple[Array, Array]:
    """Return all bursts' word hashes in one array, and the burst index of each."""
    word_hashes = np.frombuffer(b"".join(burst_cues.word_hashes for burst_cues in cues), np.uint32).astype(np.int64)
    return word_hashes, np.repeat(np.arange(len(cues)), [len(burst_cues.word_hashes) // 4 for burst_cues in cues])


def _find_explicit_parents(bursts: Sequence[Burst]) -> Array:
    """Return the index of the burst that each burst explicitly replies to, or `_NO_INDEX`."""
    index_by_message: dict[MessageId | None, int] = {}
    parents = []
    for index, burst in enumerate(bursts):
        parents.append(index_by_message.get(burst.first_message.reply_to, _NO_INDEX))
        for message in burst.messages:
            index_by_message[message.id] = index
    return np.array(parents)


def _count_by_distance(distance: Array, mask: Array) -> Array:
    """Return, per row, how many cells in `mask` point at each distance, capped at 3."""
    cell = (np.arange(len(distance))[:, None] * (CONTEXT_WINDOW_SIZE + 1) + distance)[mask]
    return np.minimum(np.bincount(cell, minlength=distance.size), 3).reshape(distance.shape).astype(np.uint8)


def _mask_nearest(plane: Array) -> Array:
    """Return `plane` with only the first true cell of each row set."""
    return np.asarray(plane & (plane.argmax(axis=1)[:, None] == _DISTANCE))


def _compute_row_max(plane: Array) -> Array:
    """Return the maximum of each row of `plane` as a column."""
    return np.asarray(plane.max(axis=1, keepdims=True))


def _compute_row_sum(plane: Array, limit: int) -> Array:
    """Return the sum of each row of `plane` as a column, capped at `limit`."""
    return np.asarray(np.minimum(plane.sum(axis=1, keepdims=True), limit))


def _compute_cumulative_sum(plane: Array, limit: int) -> Array:
    """Return the cumulative sum along each row of `plane`, capped at `limit`."""
    return np.asarray(np.minimum(plane.cumsum(axis=1, dtype=np.uint8), limit))


def _quantize_log(values: Array) -> Array:
    """Return `8 * log(1 + values)` as unsigned bytes."""
    return (np.log1p(values, dtype=np.float32) * 8).astype(np.uint8)
