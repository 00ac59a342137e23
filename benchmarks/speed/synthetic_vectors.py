"""Synthetic vectors, derived from real ones, for a chat that is too large to embed."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from backscroll.cli.wiring import Services
from backscroll.core.models.records import Chat
from backscroll.core.vectors import l2_normalize
from backscroll.ingestion.indexing.embedding import embed_batch
from backscroll.providers.protocols import Vectors

_CLUSTER_SIZE = 100
_KMEANS_ITERATIONS = 4
_MIN_CLUSTER_SIZE = 20
_OFFSETS_PER_VECTOR = 3
_FAR_FUTURE = datetime(9000, 1, 1, tzinfo=UTC)


async def store_synthetic_vectors(services: Services, chats: Sequence[Chat], real_vectors: Vectors) -> None:
    """Store a synthetic vector for every pending passage of `chats`, through the product's embedding code."""
    embedder = SyntheticEmbedder(services.embedder.name, real_vectors)
    for chat in chats:
        while await embed_batch(services.database, embedder, chat.key, _FAR_FUTURE):
            pass


class SyntheticEmbedder:
    """Generates each vector as a cluster's centroid plus a random combination of three members' offsets from it.

    This preserves each cluster's proportion, centroid and variance, and duplicates no vector. Text is ignored.
    """

    batch_size = 4096

    def __init__(self, name: str, real_vectors: Vectors) -> None:
        self.name = name
        real_vectors = np.stack(list({vector.tobytes(): vector for vector in real_vectors}.values()))
        self._rng = np.random.default_rng(0)
        self._cluster_labels, self._centroids = self._run_kmeans(real_vectors)
        self._offsets = (real_vectors - self._centroids[self._cluster_labels])[
            np.argsort(self._cluster_labels, kind="stable")
        ]
        self._sizes = np.bincount(self._cluster_labels, minlength=len(self._centroids))
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._generated_count = 0

    async def embed_passages(self, texts: Sequence[str]) -> Vectors:
        """Return one synthetic unit vector per text."""
        # Clusters come in the real chat's order, so neighbors in time share a subject as often as they do there.
        clusters = self._cluster_labels[(self._generated_count + np.arange(len(texts))) % len(self._cluster_labels)]
        self._generated_count += len(texts)
        members = self._rng.integers(self._sizes[clusters, None], size=(len(texts), _OFFSETS_PER_VECTOR))
        coefficients = l2_normalize(self._rng.uniform(0.5, 1, members.shape).astype(np.float32))
        offsets = np.einsum("ti,tid->td", coefficients, self._offsets[self._starts[clusters, None] + members])
        return l2_normalize(self._centroids[clusters] + offsets)

    embed_queries = embed_passages

    def _run_kmeans(self, real_vectors: Vectors) -> tuple[np.ndarray, Vectors]:
        """Return the cluster labels and centroids. Tiny clusters are dissolved: they would give near-duplicates."""
        centroids = self._rng.choice(real_vectors, max(1, len(real_vectors) // _CLUSTER_SIZE), replace=False)
        for _ in range(_KMEANS_ITERATIONS):
            labels = _find_nearest_centroids(real_vectors, centroids)
            large_clusters = np.flatnonzero(np.bincount(labels) >= min(_MIN_CLUSTER_SIZE, len(real_vectors)))
            centroids = np.stack([real_vectors[labels == cluster].mean(axis=0) for cluster in large_clusters])
        return _find_nearest_centroids(real_vectors, centroids), centroids


def _find_nearest_centroids(vectors: Vectors, centroids: Vectors) -> np.ndarray:
    """Return the index of each vector's nearest centroid by Euclidean distance."""
    return (vectors @ centroids.T - (centroids**2).sum(axis=1) / 2).argmax(axis=1)
