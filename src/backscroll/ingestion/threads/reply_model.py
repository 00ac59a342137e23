"""Predicts the parent of a burst that was not sent as an explicit reply."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from backscroll.core.models.records import Burst
from backscroll.ingestion.threads.features import CONTEXT_WINDOW_SIZE, Array, extract_pair_features

__all__ = ["CONTEXT_WINDOW_SIZE", "WEIGHTS_FILE", "predict_parents"]

WEIGHTS_FILE = Path(__file__).with_name("thread_weights.npz")
_MAX_PREDICTIONS = 3
_MIN_PROBABILITY = 0.1
_NEW_THREAD_THRESHOLD = 0.55
_FEATURE_BATCH_SIZE = 1024
_SCORING_BATCH_SIZE = 32
"""Small enough for the network's activations to fit in the CPU cache."""


def predict_parents(bursts: Sequence[Burst], start: int = 0) -> list[list[tuple[int, float]]]:
    """Return the likely parents of each of `bursts[start:]` as (index into `bursts`, probability), best first.

    `bursts` are one topic's, in order. An explicit reply or a likely thread start gets none. A prediction depends
    only on the burst and the `CONTEXT_WINDOW_SIZE` bursts before it.
    """
    predictions: list[list[tuple[int, float]]] = [[] for _ in range(start, len(bursts))]
    for begin in range(start, len(bursts), _FEATURE_BATCH_SIZE):
        end = min(begin + _FEATURE_BATCH_SIZE, len(bursts))
        rows = [index for index in range(begin, end) if bursts[index].first_message.reply_to is None]
        if not rows:
            continue
        offset = max(rows[0] - CONTEXT_WINDOW_SIZE, 0)
        probabilities = _compute_probabilities(*extract_pair_features(bursts[offset:end], np.array(rows) - offset))
        distances = np.argsort(-probabilities, axis=1, kind="stable")[:, : _MAX_PREDICTIONS + 1]
        top_probabilities = np.take_along_axis(probabilities, distances, axis=1)
        for index, row_distances, row_probabilities in zip(
            rows, distances.tolist(), top_probabilities.tolist(), strict=True
        ):
            if row_distances[0] or row_probabilities[0] < _NEW_THREAD_THRESHOLD:
                predictions[index - start] = [
                    (index - distance, round(probability, 2))
                    for distance, probability in zip(row_distances, row_probabilities, strict=True)
                    if distance and probability >= _MIN_PROBABILITY
                ][:_MAX_PREDICTIONS]
    return predictions


def _compute_probabilities(features: Array, exists: Array) -> Array:
    """Return the softmax of the candidate scores in each row, over the candidates in `exists`."""
    batch_starts = range(0, len(features), _SCORING_BATCH_SIZE)
    scores = np.where(
        exists,
        np.concatenate([_run_network(features[start : start + _SCORING_BATCH_SIZE]) for start in batch_starts]),
        -np.inf,
    )
    exponentials = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))


def _run_network(features: Array) -> Array:
    """Return the MLP's score for each (row, distance) of `features`."""
    # One fixed-shape matrix product per burst: in one large product, rounding would depend on the batch.
    weights = _load_weights()
    activations = features.astype(np.float32)
    for layer in ("first", "second"):
        activations = weights[layer] @ activations
        activations += weights[f"{layer}_bias"]
        np.maximum(activations, 0, out=activations)
    return np.asarray(weights["last"] @ activations)[:, 0]


@cache
def _load_weights() -> dict[str, Array]:
    """Return the network's weight arrays by name, cached."""
    with np.load(WEIGHTS_FILE) as weights:
        return dict(weights)
