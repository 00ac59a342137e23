"""Trains the thread model, writes its weights into the package and prints its metrics."""

import argparse
import random
from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
from thread_data import (
    CHATS,
    LabelledLog,
    find_maskable_replies,
    get_holdout_start,
    read_irc_logs,
    read_labels,
    read_telegram_topics,
    simulate_telegram_log,
)
from thread_fitting import TrainingExamples, train_network
from thread_metrics import print_metrics

from backscroll.core.models.records import Burst
from backscroll.ingestion.threads.features import CONTEXT_WINDOW_SIZE, Array, extract_pair_features
from backscroll.ingestion.threads.reply_model import WEIGHTS_FILE

SEED = 0
TELEGRAM_WEIGHT = 0.5
LABEL_REPEATS = 8
COLD_START_GAP = timedelta(hours=8)
COLD_START_BURSTS = 8
ROWS_PER_BATCH = 2000


def generate_training_examples(data_directory: Path) -> Iterator[TrainingExamples]:
    """Yield batches of examples from the IRC logs and the Telegram chats, excluding held-out data."""
    rng = random.Random(SEED)
    for log in read_irc_logs(data_directory, "train"):
        yield from _build_labelled_examples(log)
        yield from _build_labelled_examples(simulate_telegram_log(log, rng))
    for chat in CHATS:
        topics = read_telegram_topics(data_directory, chat)
        for bursts in topics:
            training_bursts = bursts[: get_holdout_start(bursts)]
            for segment in (training_bursts, *_extract_cold_starts(training_bursts)):
                yield from _build_unlabelled_examples(segment)
        training_bursts = topics[0][: get_holdout_start(topics[0])]
        yield from (
            list(_build_labelled_examples(LabelledLog(training_bursts, read_labels(chat, held_out=False))))
            * LABEL_REPEATS
        )


def _extract_cold_starts(bursts: list[Burst]) -> Iterator[list[Burst]]:
    """Yield the bursts after each gap longer than COLD_START_GAP, which simulate the start of a chat or topic."""
    for index, (before, after) in enumerate(pairwise(bursts), 1):
        if after.first_message.sent_at - before.first_message.sent_at > COLD_START_GAP:
            yield bursts[index : index + COLD_START_BURSTS]


def _build_labelled_examples(log: LabelledLog) -> Iterator[TrainingExamples]:
    """Return batches of examples for the labelled bursts of `log` that have no reply link."""
    index_by_message_id = {message.id: index for index, burst in enumerate(log.bursts) for message in burst.messages}
    parents = {
        index: [
            index_by_message_id[parent]
            for parent in log.parents[burst.first_message.id]
            if parent in index_by_message_id
        ]
        for index, burst in enumerate(log.bursts)
        if burst.first_message.id in log.parents and burst.first_message.reply_to is None
    }
    return _build_examples(log.bursts, parents, could_reply=False)


def _build_unlabelled_examples(bursts: list[Burst]) -> Iterator[TrainingExamples]:
    """Return batches of examples that use reply links as labels; a burst without one may have any parent."""
    parents = {index: [parent] for index, parent in find_maskable_replies(bursts).items()}
    for index, burst in enumerate(bursts):
        if burst.first_message.reply_to is None:
            parents[index] = list(range(max(index - CONTEXT_WINDOW_SIZE, 0), index + 1))
    return _build_examples(bursts, parents, could_reply=True)


def _build_examples(
    bursts: list[Burst], parents: dict[int, list[int]], *, could_reply: bool
) -> Iterator[TrainingExamples]:
    """Yield batches of examples for the bursts that have one of their `parents` within the context window."""
    reachable = sorted(
        index
        for index, parent_indexes in parents.items()
        if parent_indexes and index - max(parent_indexes) <= CONTEXT_WINDOW_SIZE
    )
    for batch_start in range(0, len(reachable), ROWS_PER_BATCH):
        indexes = reachable[batch_start : batch_start + ROWS_PER_BATCH]
        offset = max(indexes[0] - CONTEXT_WINDOW_SIZE, 0)
        context, rows = bursts[offset : indexes[-1] + 1], np.array(indexes) - offset
        parent_mask = np.zeros((len(rows), CONTEXT_WINDOW_SIZE + 1), bool)
        for row, index in enumerate(indexes):
            distances = [index - parent for parent in parents[index] if index - parent <= CONTEXT_WINDOW_SIZE]
            parent_mask[row, distances] = True
        yield TrainingExamples(
            *extract_pair_features(context, rows),
            reply_log_odds=_compute_reply_log_odds(context, rows),
            parent_mask=parent_mask,
            is_reply=np.array([context[row].first_message.reply_to is not None for row in rows]),
            could_reply=np.full(len(rows), could_reply),
            sample_weight=np.full(len(rows), TELEGRAM_WEIGHT if could_reply else 1, np.float32),
        )


def _compute_reply_log_odds(bursts: list[Burst], rows: Array) -> Array:
    """Return the log odds of using Reply per candidate, from its distance, its sender and the author's reply rate.

    The coefficients are hand-set: unlabelled chats do not distinguish an answer without a reply link from a new
    thread, and fitted coefficients classify too many answers as new threads.
    """
    distance = np.arange(CONTEXT_WINDOW_SIZE + 1)
    candidate_indexes = np.maximum(rows[:, None] - distance, 0)
    sender = np.array([burst.first_message.sender_id for burst in bursts])[candidate_indexes]
    is_reply = np.array([burst.first_message.reply_to is not None for burst in bursts])[candidate_indexes]
    is_same_sender = (sender == sender[:, :1]) & (distance > 0)
    reply_propensity = ((is_same_sender & is_reply).sum(axis=1, keepdims=True) + 1) / (
        is_same_sender.sum(axis=1, keepdims=True) + 2
    ) - 0.5
    return (0.3 * np.log1p(distance) - 0.3 * (distance == 1) - 1.9 * is_same_sender + 3.2 * reply_propensity).astype(
        np.float32
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains threads/ and chats/")
    data = parser.parse_args().data
    np.savez(
        WEIGHTS_FILE,
        **train_network(
            TrainingExamples.concatenate(list(generate_training_examples(data))), np.random.default_rng(SEED)
        ),
    )
    print_metrics(data)
