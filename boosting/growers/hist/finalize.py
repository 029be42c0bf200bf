"""From the grower's nodes, numbered as threads happened to make them, to trees in level order."""

import numpy as np

from boosting.growers.hist.workspace import NODES_USED, HistJob, output_of
from boosting.growers.params import is_worthwhile
from boosting.jit.compiler import helper, inline
from boosting.trees.forest import LEAF, Forest


@helper
def harvest_trees(job: HistJob, harvest: Forest) -> None:
    """All but the nodes' values."""
    if job.growth.prune:
        _prune(job)
    queue, place, level = job.work.queue, 0, 0
    for output in range(len(job.fixed.scales)):
        root, first_level, scale = place, level, job.fixed.scales[output]
        queue[root], end = output, root + 1
        while place < end:
            index, node = queue[place], harvest.nodes[place]
            grown = job.work.nodes[index]
            node.cover = grown.h / scale.hessian
            node.feature, node.left, node.level_start, node.level_count = LEAF, 0, 0, 0
            node.threshold, node.gain, node.missing_left = 0.0, 0.0, False
            if grown.left:
                node.feature, node.left, node.gain = grown.feature, end - root, grown.gain
                node.missing_left, node.level_count = grown.missing_left, grown.level_count
                queue[end], queue[end + 1] = grown.left, grown.left + 1
                end += 2
                if grown.level_count:
                    node.level_start = level - first_level
                    for entry in range(grown.level_count):
                        harvest.levels[level + entry] = job.work.levels[index, entry]
                    level += grown.level_count
                elif grown.last_bin:
                    cut = job.cuts.starts[grown.feature] + grown.last_bin - 1
                    node.threshold = job.cuts.values[cut]
                else:
                    node.threshold = -np.inf
            place += 1
        harvest.node_starts[output + 1], harvest.level_starts[output + 1] = place, level


@helper
def fill_values(job: HistJob, harvest: Forest) -> None:
    """Once the trees are harvested and their leaves' remainders are summed."""
    rests = job.work.remainders[0]
    for output in range(len(job.fixed.scales)):
        scale = job.fixed.scales[output]
        for place in range(harvest.node_starts[output], harvest.node_starts[output + 1]):
            grown, node = job.work.nodes[job.work.queue[place]], harvest.nodes[place]
            node.value = output_of(job.growth, scale, grown, rests[place, 0], rests[place, 1])


@inline
def _prune(job: HistJob) -> None:
    """Undo, from the bottom up, each poor split whose children are both leaves."""
    nodes = job.work.nodes
    for index in range(job.work.counters[NODES_USED] - 1, -1, -1):
        node = nodes[index]
        is_last = node.left and not nodes[node.left].left and not nodes[node.left + 1].left
        if is_last and not is_worthwhile(node.gain, job.growth):
            node.left = 0
