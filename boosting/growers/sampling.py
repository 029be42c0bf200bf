"""Random choices as hashes of what they are for, so that no order of work can change them."""

from boosting.jit.compiler import helper, inline
from boosting.jit.hashing import derive
from boosting.jit.intrinsics import Pointer
from boosting.jit.vectors import Vector

ROWS, TREE_COLUMNS, LEVEL_COLUMNS, NODE_COLUMNS = range(4)  # Independent streams of one tree.


@inline
def tree_key(seed: int, tree: int) -> Vector:
    return derive(derive(0, seed), tree)


@inline
def is_sampled(tree: int, row: Vector, fraction: float) -> Vector:
    return (derive(derive(tree, ROWS), row) & (2**32 - 1)) < int(fraction * 2**32)


@helper
def keep_fraction(items: Pointer, count: int, fraction: float, key: int) -> int:
    """Move a random `fraction` of the first `count` items to the front, and return how many."""
    if fraction >= 1:
        return count
    kept = max(1, int(fraction * count + 1e-9))
    for place in range(kept):
        other = place + (((derive(key, place) & (2**32 - 1)) * (count - place)) >> 32)
        items[place], items[other] = items[other], items[place]
    return kept


@helper
def node_features(
    features: Pointer,
    count: int,
    fractions: tuple[float, float, float],
    tree: int,
    depth: int,
    path: int,
) -> int:
    """Fill `features` with those that a node may split on: sampled by tree, level and node."""
    for feature in range(count):
        features[feature] = feature
    count = keep_fraction(features, count, fractions[0], derive(tree, TREE_COLUMNS))
    count = keep_fraction(features, count, fractions[1], derive(derive(tree, LEVEL_COLUMNS), depth))
    return keep_fraction(features, count, fractions[2], derive(derive(tree, NODE_COLUMNS), path))
