"""Random choices as hashes of what they are for, so that no order of work can change them."""

from boosting.jit.compiler import helper, inline
from boosting.jit.hashing import derive
from boosting.jit.intrinsics import Pointer
from boosting.jit.vectors import Vector

# Independent streams of one tree.
ROWS, TREE_COLUMNS, LEVEL_COLUMNS, NODE_COLUMNS, THRESHOLDS = range(5)


@inline
def tree_key(seed: int, tree: int) -> Vector:
    return derive(derive(0, seed), tree)


@inline
def is_sampled(tree: int, row: Vector, fraction: float) -> Vector:
    return (derive(derive(tree, ROWS), row) & (2**32 - 1)) < int(fraction * 2**32)


@inline
def column_keys(tree: int, depth: int, path: int) -> tuple[int, int, int]:
    """The keys that sample columns for a tree, for its level at `depth`, and for a node."""
    by_level, by_node = derive(tree, LEVEL_COLUMNS), derive(tree, NODE_COLUMNS)
    return derive(tree, TREE_COLUMNS), derive(by_level, depth), derive(by_node, path)


@inline
def threshold_key(tree: int, path: int) -> int:
    return derive(derive(tree, THRESHOLDS), path)  # type: ignore[no-any-return]


@inline
def kept_count(count: int, fraction: float) -> int:
    return max(1, int(fraction * count + 1e-9))


@inline
def swap_partner(key: int, place: int, count: int) -> int:
    """Where a Fisher-Yates shuffle of `count` items finds the one for `place`."""
    return place + (((derive(key, place) & (2**32 - 1)) * (count - place)) >> 32)  # type: ignore[no-any-return]


@helper
def keep_fraction(items: Pointer, count: int, fraction: float, key: int) -> int:
    """Move a random `fraction` of the first `count` items to the front, and return how many."""
    if fraction >= 1:
        return count
    kept = kept_count(count, fraction)
    for place in range(kept):
        other = swap_partner(key, place, count)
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
    keys = column_keys(tree, depth, path)
    count = keep_fraction(features, count, fractions[0], keys[0])
    count = keep_fraction(features, count, fractions[1], keys[1])
    return keep_fraction(features, count, fractions[2], keys[2])
