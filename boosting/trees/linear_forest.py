"""Trained trees whose leaves are linear in the numeric columns that their paths test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boosting.arrays import Array, offsets
from boosting.jit.compiler import inline
from boosting.jit.vectors import Vector, where
from boosting.trees.forest import Forest

# A leaf adds its node's value and, for each of its terms, slope x `deviation`.
TERM = np.dtype(
    [
        ("slope", np.float64),  # Eta included.
        ("centre", np.float64),  # The mean of the leaf's training rows, weighted as its cover is.
        ("low", np.float64),  # Their range, beyond which the leaf is flat.
        ("high", np.float64),
        ("gain", np.float64),  # What it gains after the leaf's earlier terms, as a split's gain.
        ("feature", np.int64),
    ]
)


@inline
def deviation(value: Vector, centre: float, low: float, high: float) -> Vector:
    """A missing value counts as the centre."""
    return where(value == value, min(max(value, low), high) - centre, 0.0)


class LinearForest(NamedTuple):
    forest: Forest
    terms: Array  # TERM, in the order of their nodes.
    term_starts: Array  # int64, one more than there are nodes

    @property
    def tree_count(self) -> int:
        return self.forest.tree_count

    @staticmethod
    def of(trees: "Trees") -> "LinearForest":
        """Constant leaves are those without terms."""
        if isinstance(trees, LinearForest):
            return trees
        return LinearForest(trees, np.empty(0, TERM), np.zeros(len(trees.nodes) + 1, np.int64))

    def slice(self, start: int, stop: int) -> "LinearForest":
        """Trees `start` to `stop`, sharing this forest's memory."""
        nodes = self.forest.node_starts[start : stop + 1]
        starts = self.term_starts[nodes[0] : nodes[-1] + 1]
        terms = self.terms[starts[0] : starts[-1]]
        return LinearForest(self.forest.slice(start, stop), terms, starts - starts[0])

    @staticmethod
    def join(parts: Sequence["Trees"]) -> "LinearForest":
        own = list(map(LinearForest.of, parts))
        terms = np.frombuffer(bytearray().join([part.terms.tobytes() for part in own]), TERM)
        counts = [part.term_starts[1:] - part.term_starts[:-1] for part in own]
        starts = offsets(np.concatenate([np.empty(0, np.int64), *counts]))
        return LinearForest(Forest.join([part.forest for part in own]), terms, starts)


Trees = Forest | LinearForest


def copy_terms(trees: LinearForest) -> LinearForest:
    """With only the terms that are in use. They are copied as bytes, which is far faster."""
    used = trees.terms[: trees.term_starts[-1]].tobytes()
    return LinearForest(trees.forest, np.frombuffer(bytearray(used), TERM), trees.term_starts)
