"""From the grower's nodes, in the order of their birth, to a tree in level order."""

import numpy as np

from boosting.arrays import Array, offsets
from boosting.growers.exact.workspace import ExactJob, IntegerScale
from boosting.growers.hist.workspace import output_of
from boosting.growers.params import Growth, is_worthwhile
from boosting.jit.compiler import inline, kernel
from boosting.trees.forest import LEAF, NODE, Forest


def harvest_tree(job: ExactJob, count: int) -> Forest:
    grown, work = job.work.nodes[:count], job.work
    nodes = np.zeros(count, NODE)
    levels = np.empty(grown["level_count"][grown["left"] != 0].sum(), np.uint16)
    sizes = _arrange(grown, work.levels, job.growth, job.scale, work.queue, nodes, levels)
    node_starts, level_starts = (offsets(np.array([size])) for size in sizes)
    return Forest(nodes[: sizes[0]], levels[: sizes[1]], node_starts, level_starts)


@kernel
def _arrange(
    grown: Array,
    grown_levels: Array,
    growth: Growth,
    scale: IntegerScale,
    queue: Array,
    nodes: Array,
    levels: Array,
) -> tuple[int, int]:
    """Fill the zeroed `nodes`, and `levels`. Returns how many of each there are."""
    if growth.prune:
        _prune(grown, growth)
    queue[0], place, end, level = 0, 0, 1, 0
    while place < end:
        source, node = grown[queue[place]], nodes[place]
        node.value = output_of(growth, scale, source, 0, 0)
        node.cover, node.feature = source.h / scale.hessian, LEAF
        if source.left:
            node.feature, node.left, node.gain = source.feature, end, source.gain
            node.threshold, node.missing_left = source.threshold, source.missing_left
            queue[end], queue[end + 1], end = source.left, source.left + 1, end + 2
            if source.level_count:
                node.level_start, node.level_count = level, source.level_count
                for entry in range(source.level_count):
                    levels[level + entry] = grown_levels[queue[place], entry]
                level += source.level_count
        place += 1
    return end, level


@inline
def _prune(nodes: Array, growth: Growth) -> None:
    """Undo, from the bottom up, each poor split whose children are both leaves."""
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        is_last = node.left and not nodes[node.left].left and not nodes[node.left + 1].left
        if is_last and not is_worthwhile(node.gain, growth):
            node.left = 0
