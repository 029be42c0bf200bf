"""Trained trees, as flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from boosting.arrays import Array, offsets

LEAF = -1

NODE = np.dtype(
    [
        ("threshold", np.float64),  # A number goes left when it is below this.
        ("value", np.float64),  # What the node adds to the margin if it is a leaf, eta included.
        ("gain", np.float64),
        ("cover", np.float64),  # The hessian sum of the training rows that reached the node.
        ("feature", np.int32),  # Or LEAF.
        ("left", np.int32),  # Counted from the tree's root; the right child follows the left.
        ("level_start", np.int32),  # Counted from the tree's first entry in `Forest.levels`.
        ("level_count", np.uint16),  # Nonzero for a categorical split: the listed levels go left.
        ("missing_left", np.bool_),
    ],
    align=True,
)


def copy_nodes(nodes: Array) -> Array:
    """As bytes, which NumPy copies far faster than fields."""
    return np.frombuffer(bytearray(nodes.tobytes()), NODE)


class Forest(NamedTuple):
    """Trees in training order. Within a tree, children come after their parent.

    With K outputs each round adds K trees, and tree t belongs to output t % K.
    """

    nodes: Array  # NODE
    levels: Array  # uint16 category codes, ascending within a split
    node_starts: Array  # int64, one more than there are trees
    level_starts: Array

    @property
    def tree_count(self) -> int:
        return len(self.node_starts) - 1

    def slice(self, start: int, stop: int) -> "Forest":
        """Trees `start` to `stop`, sharing this forest's memory."""
        nodes, levels = self.node_starts[start : stop + 1], self.level_starts[start : stop + 1]
        return Forest(
            self.nodes[nodes[0] : nodes[-1]],
            self.levels[levels[0] : levels[-1]],
            nodes - nodes[0],
            levels - levels[0],
        )

    def scaled(self, factors: Array) -> "Forest":
        """A copy in which each tree's values are multiplied by its factor."""
        return self.with_values(self.nodes["value"] * np.repeat(factors, np.diff(self.node_starts)))

    def with_values(self, values: Array) -> "Forest":
        nodes = copy_nodes(self.nodes)
        nodes["value"] = values
        return self._replace(nodes=nodes)

    @staticmethod
    def join(parts: Sequence["Forest"]) -> "Forest":
        # As bytes, since NumPy takes microseconds for each part, and there is one for each round.
        def column(field: int, dtype: DTypeLike) -> Array:
            return np.frombuffer(bytearray().join([part[field].tobytes() for part in parts]), dtype)

        firsts = offsets(np.array([len(part.node_starts) for part in parts], np.int64))[:-1]
        steps = (np.diff(column(field, np.int64), prepend=0) for field in (2, 3))
        starts = (offsets(np.delete(each, firsts)) for each in steps)
        return Forest(column(0, NODE), column(1, np.uint16), *starts)
