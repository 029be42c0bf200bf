"""Restraints that count in rows. Histograms hold no counts, so a row weighs its node's mean."""

from boosting.arrays import Record
from boosting.growers.gain import smoothed
from boosting.growers.hist.workspace import HistJob
from boosting.growers.params import Variation
from boosting.jit.compiler import optional
from boosting.trees.forest import Forest


@optional
def least_hessian(variation: Variation, node: Record) -> float:
    return variation.min_child_samples * node.h / node.rows


@optional
def level_prior(variation: Variation, node: Record) -> float:
    return variation.cat_smooth * node.h / node.rows


@optional
def smooth_paths(variation: Variation, job: HistJob, trees: Forest) -> int:
    """Move the value of each written node towards its parent's, from the top down."""
    work = job.work
    for tree in range(len(job.fixed.scales) if variation.path_smooth else 0):
        root, scale = trees.node_starts[tree], job.fixed.scales[tree]
        unit = job.growth.eta * scale.hessian / scale.gradient
        for place in range(root, trees.node_starts[tree + 1]):
            parent, grown = trees.nodes[place], work.nodes[work.queue[place]]
            for side in range(2 if grown.left and unit else 0):
                child, own = trees.nodes[root + parent.left + side], work.nodes[grown.left + side]
                rows = grown.rows * (own.h / grown.h)
                value = smoothed(child.value, parent.value, rows, variation.path_smooth)
                child.value = max(min(value, own.high * unit), own.low * unit)
    return 0
