"""Evaluates the shipped thread model: `python benchmarks/thread_metrics.py DATA_DIRECTORY`."""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean

from thread_data import (
    CHATS,
    LabelledLog,
    find_maskable_replies,
    get_holdout_start,
    read_irc_logs,
    read_labels,
    read_telegram_topics,
    remove_reply_link,
)

from backscroll.core.models.records import Burst
from backscroll.ingestion.threads.reply_model import CONTEXT_WINDOW_SIZE, predict_parents

ParentPredictor = Callable[[Sequence[Burst], int], list[list[tuple[int, float]]]]


def predict_previous_burst(bursts: Sequence[Burst], start: int) -> list[list[tuple[int, float]]]:
    """Return baseline predictions from index `start` on: each burst's parent is the previous burst."""
    return [[(index - 1, 1.0)] if index else [] for index in range(start, len(bursts))]


def print_metrics(data_directory: Path) -> None:
    """Print the model's speed and calibration, and its accuracy next to the previous-burst baseline."""
    logs = read_irc_logs(data_directory, "dev")
    chats = {chat: read_telegram_topics(data_directory, chat) for chat in CHATS}
    for chat, topics in chats.items():
        print(f"{chat}: {_measure_prediction_time(topics[0])}")
    for name, predict in (("Previous message", predict_previous_burst), ("Model", predict_parents)):
        print(f"{name}\n  IRC dev: {evaluate_irc_links(logs, predict)}")
        for chat, topics in chats.items():
            print(f"  {chat}, masked replies: {_evaluate_masked_replies(topics, predict)}")
            print(
                f"  {chat}, without a reply: "
                f"{_evaluate_labelled_bursts(topics[0], read_labels(chat, held_out=True), predict)}"
            )
    print(f"Calibration on IRC dev: {_evaluate_calibration(logs)}")


def evaluate_irc_links(logs: list[LabelledLog], predict: ParentPredictor) -> str:
    """Return the formatted link precision, recall and F1 of `predict` on `logs`.

    As in Kummerfeld et al., every labelled link counts, including self-links. Joins and renames are service
    messages, which the product never links, so they count as self-links.
    """
    correct_count = predicted_count = labelled_count = 0
    for log in logs:
        best_parents = _predict_best_parents(log.bursts, predict)
        correct_count += sum(best_parents.get(line, line) in parents for line, parents in log.parents.items())
        predicted_count += len(log.parents)
        labelled_count += sum(map(len, log.parents.values()))
    return (
        f"precision {correct_count / predicted_count:.1%}, recall {correct_count / labelled_count:.1%}, "
        f"F1 {2 * correct_count / (predicted_count + labelled_count):.1%}"
    )


def _predict_best_parents(bursts: list[Burst], predict: ParentPredictor) -> dict[int, int]:
    """Return the most probable parent id by burst id, for the bursts that have a prediction."""
    pairs = zip(bursts, predict(bursts, 0), strict=True)
    return {
        burst.first_message.id: bursts[predictions[0][0]].first_message.id
        for burst, predictions in pairs
        if predictions
    }


def _evaluate_masked_replies(topics: list[list[Burst]], predict: ParentPredictor) -> str:
    """Mask each held-out reply link; return how often the top prediction, and any prediction, recovers it."""
    top_1_hits, any_hits = [], []
    for bursts in topics:
        for index, parent in find_maskable_replies(bursts).items():
            if index >= get_holdout_start(bursts):
                offset = max(index - CONTEXT_WINDOW_SIZE, 0)
                (predictions,) = predict([*bursts[offset:index], remove_reply_link(bursts[index])], index - offset)
                parents = [offset + predicted_index for predicted_index, _ in predictions]
                top_1_hits.append(parent in parents[:1])
                any_hits.append(parent in parents)
    return f"top-1 {mean(top_1_hits):.1%}, any prediction {mean(any_hits):.1%} of {len(top_1_hits)}"


def _evaluate_labelled_bursts(bursts: list[Burst], labels: dict[int, set[int]], predict: ParentPredictor) -> str:
    """Return the formatted accuracy against `labels`, overall and for answers, continuations and openings."""
    best_parents = _predict_best_parents(bursts, predict)
    sender_by_id = {burst.first_message.id: burst.first_message.sender_id for burst in bursts}
    hits_by_category: dict[str, list[bool]] = {"all": [], "answers": [], "continuations": [], "openings": []}
    for burst_id, (parent,) in labels.items():
        category = (
            "openings"
            if parent == burst_id
            else "continuations"
            if sender_by_id[parent] == sender_by_id[burst_id]
            else "answers"
        )
        for key in ("all", category):
            hits_by_category[key].append(best_parents.get(burst_id, burst_id) == parent)
    return ", ".join(f"{category} {sum(hits)}/{len(hits)}" for category, hits in hits_by_category.items())


def _evaluate_calibration(logs: list[LabelledLog]) -> str:
    """Return the formatted mean predicted probability and observed accuracy in five probability bins."""
    bins: list[list[tuple[float, bool]]] = [[] for _ in range(5)]
    for log in logs:
        for burst, predictions in zip(log.bursts, predict_parents(log.bursts), strict=True):
            for parent, probability in predictions if burst.first_message.id in log.parents else ():
                is_correct = log.bursts[parent].first_message.id in log.parents[burst.first_message.id]
                bins[min(int(probability * 5), 4)].append((probability, is_correct))
    return ", ".join(
        "predicted {:.2f} observed {:.2f}".format(*map(mean, zip(*samples, strict=True))) for samples in bins
    )


def _measure_prediction_time(bursts: list[Burst]) -> str:
    """Return the formatted CPU time per burst, for batched and for single predictions."""
    started_at = time.process_time()
    for start in range(0, len(bursts), 5000):
        predict_parents(bursts[start : start + 5000])
    batched_seconds = (time.process_time() - started_at) / len(bursts)
    unlinked_indexes = [
        index for index in range(CONTEXT_WINDOW_SIZE, 1000) if bursts[index].first_message.reply_to is None
    ]
    started_at = time.process_time()
    for index in unlinked_indexes:
        predict_parents(bursts[index - CONTEXT_WINDOW_SIZE : index + 1], CONTEXT_WINDOW_SIZE)
    return (
        f"{batched_seconds * 1e6:.0f} µs a burst in batches, "
        f"{(time.process_time() - started_at) / len(unlinked_indexes) * 1e3:.1f} ms alone"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains threads/ and chats/")
    print_metrics(parser.parse_args().data)
