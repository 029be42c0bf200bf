"""From nodes in the order of their birth, the roots first, to a model's trees in level order.

The splits come first and the values later, so that a leaf can take its value from its rows.
"""

from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.growers.nodes import is_worthwhile, leaf_output, write_node
from boosting.growers.params import Growth
from boosting.jit.compiler import helper, inline, kernel
from boosting.trees.forest import NODE, Forest, copy_nodes


def blank_forest(trees: int, nodes: int, levels: int) -> Forest:
    """Room for `write_splits`."""
    starts = np.zeros((2, trees + 1), np.int64)
    return Forest(np.zeros(nodes, NODE), np.empty(levels, np.uint16), *starts)


def written_part(room: Forest, trees: int | None = None) -> Forest:
    """A copy of the first trees in a `blank_forest`, or of all. It can then be used again."""
    ends = slice(None if trees is None else trees + 1)
    node_starts, level_starts = room.node_starts[ends].copy(), room.level_starts[ends].copy()
    nodes, levels = copy_nodes(room.nodes[: node_starts[-1]]), room.levels[: level_starts[-1]]
    return Forest(nodes, levels.copy(), node_starts, level_starts)


@inline
def has_room(kept: Forest, count: int, room: Forest) -> bool:
    """Whether all that `room` could hold fits after the first `count` trees."""
    has_nodes = kept.node_starts[count] + len(room.nodes) <= len(kept.nodes)
    return has_nodes and kept.level_starts[count] + len(room.levels) <= len(kept.levels)  # type: ignore[no-any-return]


@inline
def append_trees(kept: Forest, count: int, trees: Forest) -> None:
    """After the first `count` trees."""
    added = len(trees.node_starts) - 1
    node, level = kept.node_starts[count], kept.level_starts[count]
    for tree in range(1, added + 1):
        kept.node_starts[count + tree] = node + trees.node_starts[tree]
        kept.level_starts[count + tree] = level + trees.level_starts[tree]
    for place in range(trees.node_starts[added]):
        kept.nodes[node + place] = trees.nodes[place]
    for place in range(trees.level_starts[added]):
        kept.levels[level + place] = trees.levels[place]


@helper
def write_splits(
    growth: Growth,
    scales: Any,
    grown: Array,
    count: int,
    levels: Array,
    sources: Array,
    trees: Forest,
) -> None:
    """Prune the first `count` nodes, and write a tree for each scale. `levels` has a row for each
    grown node, and `sources` receives the grown node that each written one came from."""
    for index in range(count - 1 if growth.prune else -1, -1, -1):
        # From the bottom up, undo each poor split whose children are both leaves.
        node = grown[index]
        is_last = node.left and not grown[node.left].left and not grown[node.left + 1].left
        if is_last and not is_worthwhile(growth, node):
            node.left = 0
    place = level = 0
    for tree in range(len(scales)):
        root, first_level = place, level
        sources[root], end = tree, root + 1
        while place < end:
            node = grown[sources[place]]
            write_node(scales[tree], node, end - root, level - first_level, trees.nodes[place])
            if node.left:
                sources[end], sources[end + 1], end = node.left, node.left + 1, end + 2
                for entry in range(node.level_count):
                    trees.levels[level + entry] = levels[sources[place], entry]
                level += node.level_count
            place += 1
        trees.node_starts[tree + 1], trees.level_starts[tree + 1] = place, level


@helper
def write_values(
    growth: Growth, scales: Any, grown: Array, sources: Array, remainders: Array, trees: Forest
) -> None:
    """After `write_splits`. `remainders` holds two sums for each written node."""
    for tree in range(len(scales)):
        for place in range(trees.node_starts[tree], trees.node_starts[tree + 1]):
            node, g, h = grown[sources[place]], remainders[place, 0], remainders[place, 1]
            trees.nodes[place].value = leaf_output(growth, scales[tree], node, g, h)


write_splits_kernel, write_values_kernel = kernel(write_splits), kernel(write_values)
