"""Clusters thread vectors into subjects and assigns new threads to the clusters."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from backscroll.core.models.records import PassageId
from backscroll.core.vectors import l2_normalize
from backscroll.ingestion.threads.grouping import group_into_threads
from backscroll.providers.protocols import Vectors
from backscroll.storage.index.subjects import EmbeddedPassage, SubjectClusters

_MAX_CLUSTERS = 40
_MAX_ITERATIONS = 30
_INITIALIZATION_COUNT = 3
_ROW_BATCH_SIZE = 1_000
_MERGE_THRESHOLDS = (0.63, 0.78, 0.85)
"""The similarity threshold of each merge pass.

It rises because a merged centroid is less specific and would otherwise absorb its neighbors.
"""
_FULL_WEIGHT_BYTES = 200
_MIN_SIMILARITY = 0.1
_PARENT_SUBJECT_BONUS = 0.25


def compute_thread_vector(thread: Sequence[EmbeddedPassage]) -> Vectors:
    """Return the mean of the passage vectors of `thread`, weighted by text length up to a cap."""
    if len(thread) == 1:
        return thread[0].vector.astype(np.float32)
    weights = np.array([min(len(passage.text.encode()), _FULL_WEIGHT_BYTES) for passage in thread], dtype=np.float32)
    vectors = np.array([passage.vector for passage in thread], dtype=np.float32)
    return np.asarray(weights @ vectors / weights.sum())


def fit_centroids(vectors: Vectors, weights: Vectors) -> tuple[Vectors, Vectors, Vectors]:
    """Run spherical k-means on mean-centered `vectors`, overwriting them to save memory.

    Return the mean, the centroids, and each vector's similarity to each centroid.
    """
    mean, points = weights @ vectors / weights.sum(), vectors
    for start in range(0, len(points), _ROW_BATCH_SIZE):
        points[start : start + _ROW_BATCH_SIZE] = l2_normalize(points[start : start + _ROW_BATCH_SIZE] - mean)
    cluster_count = min(_MAX_CLUSTERS, math.ceil(math.sqrt(len(points)) / 2))
    rng = np.random.default_rng(0)
    runs = [
        _run_kmeans(points, weights, _initialize_centroids(points, weights, cluster_count, rng))
        for _ in range(_INITIALIZATION_COUNT)
    ]
    centroids = max(runs, key=lambda centroids: float(weights @ (points @ centroids.T).max(axis=1)))
    centroids = reduce(_merge_similar_centroids, _MERGE_THRESHOLDS, centroids)
    return mean, centroids, points @ centroids.T


def assign_subjects(passages: Sequence[EmbeddedPassage], clusters: SubjectClusters) -> dict[PassageId, int | None]:
    """Return each passage's subject, by the centroid nearest to its thread; None if no labelled one is near.

    The parent's subject gets a bonus, so a late reply keeps it unless it is clearly about another.
    """
    threads = group_into_threads(passages)
    if not threads:
        return {}
    thread_vectors = np.array([compute_thread_vector(thread) for thread in threads])
    similarities = l2_normalize(thread_vectors - clusters.mean) @ clusters.centroids.T
    subjects: dict[PassageId, int | None] = {}
    for thread, scores in zip(threads, similarities, strict=True):
        root = thread[0]
        parent_subject = subjects.get(root.parent, root.parent_subject) if root.parent else None
        if parent_subject is not None:
            scores[parent_subject] += _PARENT_SUBJECT_BONUS
        best_cluster = int(scores.argmax())
        subject = best_cluster if clusters.key_words[best_cluster] and scores[best_cluster] >= _MIN_SIMILARITY else None
        subjects.update((passage.id, subject) for passage in thread)
    return subjects


def _initialize_centroids(points: Vectors, weights: Vectors, cluster_count: int, rng: np.random.Generator) -> Vectors:
    """Return `cluster_count` initial centroids sampled from `points` with weighted k-means++."""
    distance, indices = np.full(len(points), 2.0), []
    for _ in range(cluster_count):
        sampling_weights = weights * np.maximum(distance, 1e-6) ** 2
        indices.append(rng.choice(len(points), p=sampling_weights / sampling_weights.sum()))
        distance = np.minimum(distance, 1 - points @ points[indices[-1]])
    return points[indices]


def _run_kmeans(points: Vectors, weights: Vectors, centroids: Vectors) -> Vectors:
    """Return `centroids` after weighted k-means iterations, until convergence or `_MAX_ITERATIONS`."""
    for _ in range(_MAX_ITERATIONS):
        membership = (points @ centroids.T).argmax(axis=1) == np.arange(len(centroids))[:, None]
        previous, centroids = centroids, l2_normalize((membership * weights) @ points)
        if np.array_equal(previous, centroids):
            break
    return centroids


def _merge_similar_centroids(centroids: Vectors, min_similarity: float) -> Vectors:
    """Return `centroids` with disjoint pairs of at least `min_similarity` merged, most similar first.

    K-means splits a large subject into indistinguishable clusters.
    """
    similarities = np.triu(centroids @ centroids.T, 1)
    unmerged, merged = set(range(len(centroids))), []
    for first, second in sorted(
        np.argwhere(similarities >= min_similarity).tolist(), key=lambda pair: -similarities[tuple(pair)]
    ):
        if {first, second} <= unmerged:
            unmerged -= {first, second}
            merged.append(centroids[first] + centroids[second])
    return l2_normalize(np.array([*merged, *centroids[sorted(unmerged)]]))
