"""Random choices as hashes of what they are for, so that no order of work can change them."""

from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer
from boosting.jit.vectors import Vector

ROWS, TREE_COLUMNS, LEVEL_COLUMNS, NODE_COLUMNS = range(4)  # Independent streams of one tree.

# The constants of the SplitMix64 generator, as signed integers.
_STEP, _FIRST, _SECOND = (
    constant - 2**64 for constant in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


@inline
def derive(key: int, counter: Vector) -> Vector:
    """The 64 random bits at position `counter` of the stream `key`; also a key for a new stream."""
    bits = (counter + 1) * _STEP + key
    bits = (bits ^ ((bits >> 30) & (2**34 - 1))) * _FIRST
    bits = (bits ^ ((bits >> 27) & (2**37 - 1))) * _SECOND
    return bits ^ ((bits >> 31) & (2**33 - 1))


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
