"""Propagates values along the reply links between candidate passages."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from backscroll.retrieval.ranking.signals import FloatArray
from backscroll.storage.search.queries import PassageEdge, StoredPassage

IndexArray = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class ReplyGraph:
    """Reply links as parallel arrays of child index, parent index and probability."""

    child: IndexArray
    parent: IndexArray
    probability: FloatArray

    @classmethod
    def from_edges(cls, edges: Collection[PassageEdge], passages: Sequence[StoredPassage]) -> ReplyGraph:
        """Build the graph of `edges`, with nodes numbered by their index in `passages`."""
        index_by_id = {passage.id: index for index, passage in enumerate(passages)}
        rows = sorted((index_by_id[edge.child], index_by_id[edge.parent], edge.probability) for edge in edges)
        child, parent, probability = np.array(rows).reshape(-1, 3).T
        return cls(child.astype(np.intp), parent.astype(np.intp), probability.astype(np.float32))

    def propagate_down(self, values: FloatArray, weights: FloatArray | None = None) -> FloatArray:
        """Return for each passage the maximum of its parents' `values` times `weights` (default: probability)."""
        return _scatter_reduce(
            np.maximum, values, self.parent, self.child, self.probability if weights is None else weights
        )

    def propagate_up(self, values: FloatArray) -> FloatArray:
        """Return for each passage the maximum of its replies' `values` times the link probability."""
        return _scatter_reduce(np.maximum, values, self.child, self.parent, self.probability)

    def sum_thread_vectors(self, vectors: FloatArray) -> FloatArray:
        """Return each passage's vector plus those of its parents, grandparents and, at half weight, replies."""
        parents = _scatter_reduce(np.add, vectors, self.parent, self.child, self.probability)
        grandparents = _scatter_reduce(np.add, parents, self.parent, self.child, self.probability)
        replies = _scatter_reduce(np.add, vectors, self.child, self.parent, self.probability)
        thread_vectors: FloatArray = vectors + parents + grandparents + replies * np.float32(0.5)
        return thread_vectors


def _scatter_reduce(
    combine: np.ufunc, values: FloatArray, source: IndexArray, target: IndexArray, weights: FloatArray
) -> FloatArray:
    """Reduce `values[source] * weights` into the rows `target` of a zero array with `combine`, and return it."""
    result = np.zeros_like(values)
    combine.at(result, target, (values[source].T * weights).T)
    return result
