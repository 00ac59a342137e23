"""Fits the ranking weights, and the logistic regression weights that produce a confidence."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from ranking_data import LOCOMO, RankingExample
from scipy.optimize import minimize
from scipy.special import expit

from backscroll.retrieval.ranking.ranker import compute_weighted_sum

FittedWeights = dict[str, float]

_L2_PENALTY = 0.003
_LOCOMO_WEIGHT = 0.25


def fit_listwise_weights(
    examples: Sequence[RankingExample], feature_names: Sequence[str], fixed_weights: Mapping[str, float]
) -> FittedWeights:
    """Fit weights for `feature_names` with a softmax loss over each question's candidates, keeping `fixed_weights`.

    One piece of evidence near the top is enough, and the labels miss duplicates. The loss therefore lies between
    "any evidence" and "all evidence": it sums the square roots of their probabilities.
    """
    examples = [example for example in examples if any(map(example.is_evidence, example.candidates))]
    trainable_names = [name for name in feature_names if name not in fixed_weights]
    rows = np.concatenate([example.build_feature_matrix([*trainable_names, *fixed_weights]) for example in examples])
    features = np.ascontiguousarray(rows[:, : len(trainable_names)])
    offsets = rows[:, len(trainable_names) :] @ np.array([*fixed_weights.values()])
    labels = np.concatenate([example.labels for example in examples])
    sizes = [len(example.candidates) for example in examples]
    starts = np.cumsum([0, *sizes[:-1]])
    group_sizes = Counter((example.dataset == LOCOMO, example.has_hypothetical) for example in examples)
    sample_weights = np.array(
        [
            (_LOCOMO_WEIGHT if example.dataset == LOCOMO else 1)
            / group_sizes[example.dataset == LOCOMO, example.has_hypothetical]
            for example in examples
        ]
    )
    sample_weights /= sample_weights.sum()

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = features @ weights.astype(np.float32) + offsets
        exponentials = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes))
        evidence_terms = np.sqrt(exponentials) * labels
        total, evidence_total = np.add.reduceat(exponentials, starts), np.add.reduceat(evidence_terms, starts) + 1e-30
        score_gradient = exponentials * np.repeat(sample_weights / total, sizes) - evidence_terms * np.repeat(
            sample_weights / evidence_total, sizes
        )
        loss_value = sample_weights @ (np.log(total) - 2 * np.log(evidence_total)) + _L2_PENALTY * weights @ weights / 2
        return loss_value, score_gradient.astype(np.float32) @ features + _L2_PENALTY * weights

    solution = minimize(
        compute_loss, np.zeros(len(trainable_names)), jac=True, method="L-BFGS-B", options={"maxiter": 60}
    ).x
    return _to_named_weights(trainable_names, solution) | dict(fixed_weights)


def fit_logistic_weights(
    rows: Sequence[Mapping[str, float]],
    labels: Sequence[bool],
    feature_names: Sequence[str],
    fixed_weights: Mapping[str, float],
) -> FittedWeights:
    """Fit an L2-regularized logistic regression on `feature_names`; return its weights and `fixed_weights`."""
    features, targets = np.array([[row[name] for name in feature_names] for row in rows]), np.array(labels)
    offsets = np.array([compute_weighted_sum(row, fixed_weights) for row in rows])
    penalties = np.array([0 if name == "constant" else _L2_PENALTY for name in feature_names])

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = features @ weights + offsets
        loss_value = np.mean(np.logaddexp(0, scores) - targets * scores) + penalties @ weights**2 / 2
        return loss_value, (expit(scores) - targets) @ features / len(rows) + penalties * weights

    return _to_named_weights(
        feature_names, minimize(compute_loss, np.zeros(len(feature_names)), jac=True, method="L-BFGS-B").x
    ) | dict(fixed_weights)


def _to_named_weights(names: Sequence[str], values: np.ndarray) -> FittedWeights:
    """Return {name: value}, with the values rounded to two decimals."""
    return {name: round(float(value), 2) for name, value in zip(names, values, strict=True)}
