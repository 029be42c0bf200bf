"""The rules for a node while its tree grows. The CPU and the GPU compile these very functions.

A node is a record with `NODE_FIELDS`, and with `depth`, `left`, `feature`, `missing_left` and
`level_count` in whichever integer types suit its grower. Its sums are in integer units, and `scale`
says how many of those make a `gradient` or a `hessian` of 1.
"""

import math

import numpy as np

from boosting.arrays import Array, Record
from boosting.growers.fixed_point import FINE
from boosting.growers.gain import NO_SPLIT, Penalty, child_bounds, gain_of, leaf_score, leaf_value
from boosting.growers.params import Growth
from boosting.jit.compiler import inline
from boosting.jit.hashing import derive
from boosting.trees.forest import LEAF

NODE_FIELDS = [
    *((name, np.int64) for name in ("g", "h")),  # The sums of its gradients and hessians.
    ("path", np.int64),  # A hash of the way from the root, which seeds column sampling.
    *((name, np.float64) for name in ("low", "high")),  # Bounds on its value.
    *((name, np.float64) for name in ("score", "gain", "threshold")),  # Of its best split.
]


@inline
def start_node(node: Record, depth: int, path: int, g: int, h: int) -> None:
    node.depth, node.path, node.g, node.h = depth, path, g, h
    node.left, node.score = 0, NO_SPLIT


@inline
def start_root(growth: Growth, scale: Record, root: Record, g: int, h: int) -> None:
    start_node(root, 0, 0, g, h)
    root.high = growth.max_step * scale.gradient / scale.hessian
    root.low = -root.high


@inline
def start_children(
    penalty: Penalty, node: Record, left: Record, right: Record, g: int, h: int, direction: float
) -> None:
    """`g` and `h` are the left child's. `direction` is the monotone constraint between the two."""
    start_node(left, node.depth + 1, derive(node.path, 0), g, h)
    start_node(right, node.depth + 1, derive(node.path, 1), node.g - g, node.h - h)
    left.low, left.high, right.low, right.high = child_bounds(
        leaf_value(float(left.g), float(left.h), penalty),
        leaf_value(float(right.g), float(right.h), penalty),
        direction,
        penalty,
    )


@inline
def penalty_of(growth: Growth, scale: Record, node: Record) -> Penalty:
    """The node's penalty in integer units, where it needs no conversion for each bin."""
    least = max(1.0, growth.min_child_weight * scale.hessian)
    l2, l1 = growth.l2 * scale.hessian, growth.l1 * scale.gradient
    return Penalty(l2, l1, least, node.low, node.high, growth.bounded)


@inline
def may_split(growth: Growth, scale: Record, node: Record) -> bool:
    """Whether the node is shallow and heavy enough to search for a split."""
    least = penalty_of(growth, scale, node).min_hessian
    return node.depth < growth.max_depth and node.h >= 2 * least


@inline
def split_gain(growth: Growth, scale: Record, node: Record) -> float:
    """The gain of the split whose `score` the node holds."""
    unsplit = leaf_score(float(node.g), float(node.h), penalty_of(growth, scale, node))
    return gain_of(node.score, unsplit, scale)


@inline
def is_worthwhile(growth: Growth, node: Record) -> bool:
    return node.gain > 0 and node.gain >= growth.gamma


@inline
def is_to_split(growth: Growth, node: Record) -> bool:
    """Whether to make the best split that the search has found."""
    return node.score > NO_SPLIT and (growth.prune or is_worthwhile(growth, node))


@inline
def bin_threshold(cuts: Array, first_cut: int, last_bin: int) -> float:
    """What sends a feature's bins 1 to `last_bin` left. Its own cuts start at `first_cut`."""
    return cuts[first_cut + last_bin - 1] if last_bin else -math.inf


@inline
def write_node(scale: Record, grown: Record, left: int, level_start: int, node: Record) -> None:
    """Fill in a model's node, but for its value. The two places count only where they apply."""
    node.cover = grown.h / scale.hessian
    node.feature, node.left, node.level_start, node.level_count = LEAF, 0, 0, 0
    node.threshold, node.gain, node.missing_left = 0.0, 0.0, False
    if grown.left:
        node.feature, node.left, node.gain = grown.feature, left, grown.gain
        node.missing_left, node.level_count = grown.missing_left != 0, grown.level_count
        if grown.level_count:
            node.level_start = level_start
        else:
            node.threshold = grown.threshold


@inline
def leaf_output(growth: Growth, scale: Record, node: Record, g_rest: int, h_rest: int) -> float:
    """What a node adds to the margin if it is a leaf, given the sums of its rows' remainders."""
    penalty = penalty_of(growth, scale, node)
    if node.h < penalty.min_hessian:
        return 0.0
    value = leaf_value(node.g + g_rest / FINE, node.h + h_rest / FINE, penalty)
    return value * (growth.eta * scale.hessian / scale.gradient)  # type: ignore[no-any-return]
