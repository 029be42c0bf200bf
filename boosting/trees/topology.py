"""The shape of a forest's trees, for all nodes at once. Nodes are numbered through the forest."""

from collections.abc import Iterator

import numpy as np

from boosting.arrays import Array
from boosting.trees.forest import LEAF, Forest


def tree_of_nodes(forest: Forest) -> Array:
    return np.repeat(np.arange(forest.tree_count), np.diff(forest.node_starts))


def with_numbered_nodes(forest: Forest) -> Forest:
    """A copy in which each tree predicts the number of a row's leaf."""
    roots = forest.node_starts[tree_of_nodes(forest)]
    return forest.with_values(np.arange(len(forest.nodes)) - roots)


def left_children(forest: Forest) -> Array:
    """Meaningless for a leaf."""
    return np.asarray(forest.nodes["left"] + forest.node_starts[tree_of_nodes(forest)])


def generations(forest: Forest) -> Iterator[tuple[Array, Array]]:
    """The splits at each depth, from the roots down, and their left children."""
    is_split, left = forest.nodes["feature"] != LEAF, left_children(forest)
    nodes = forest.node_starts[:-1]
    while len(splits := nodes[is_split[nodes]]):
        yield splits, left[splits]
        nodes = np.concatenate([left[splits], left[splits] + 1])


def branch_shares(forest: Forest) -> Array:
    """Each node's part of the cover that it shares with its sibling; 1 for a root."""
    left, cover = left_children(forest)[forest.nodes["feature"] != LEAF], forest.nodes["cover"]
    total, shares = cover[left] + cover[left + 1], np.ones(len(cover))
    for side in left, left + 1:
        shares[side] = np.divide(cover[side], total, out=np.full(len(left), 0.5), where=total > 0)
    return shares


def tree_means(forest: Forest, values: Array) -> Array:
    """For each tree, the mean of its leaves' entries in `values`, weighted by cover."""
    reach = branch_shares(forest)
    for splits, left in generations(forest):
        reach[left] *= reach[splits]
        reach[left + 1] *= reach[splits]
    leaves = forest.nodes["feature"] == LEAF
    weighted = reach[leaves] * values[leaves]
    return np.bincount(tree_of_nodes(forest)[leaves], weighted, forest.tree_count)


def by_output(per_tree: Array, outputs: int) -> Array:
    return np.asarray(per_tree.reshape(-1, outputs).sum(axis=0))
