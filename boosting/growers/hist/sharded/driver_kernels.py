"""The CPU grower's steps that need no rows, as kernels on many nodes at once."""

from typing import NamedTuple

from boosting.arrays import Array
from boosting.data.binned_rows import HistogramLayout
from boosting.data.binning import Cuts
from boosting.growers.fixed_point import FixedPoint, choose_scale, go_wide, is_starved
from boosting.growers.hist.node_splits import (
    TREE_LANES,
    Siblings,
    choose_tree_lanes,
    search_histograms,
)
from boosting.growers.hist.tree_building import add_children
from boosting.growers.hist.workspace import NODES_USED, HistWorkspace
from boosting.growers.nodes import is_to_split, start_root
from boosting.growers.params import Growth
from boosting.growers.sampling import tree_key
from boosting.jit.compiler import kernel
from boosting.jit.intrinsics import widen
from boosting.jit.references import reference
from boosting.jit.team import Team, alone


class RowlessJob(NamedTuple):
    """A `Job` without the table. Of `fixed`, only the scales and totals are filled."""

    layout: HistogramLayout
    cuts: Cuts
    growth: Growth
    fixed: FixedPoint
    work: HistWorkspace


@kernel
def choose_scales(whole_job: RowlessJob, first_tree: int, wanted: Array) -> bool:
    """Also fills in each tree's lanes. False if a gradient is not finite."""
    job = reference(whole_job)
    for output in range(len(wanted)):
        if not choose_scale(whole_job.fixed, output):
            return False
        job.fixed.scales[output].key = tree_key(job.growth.seed, first_tree + output)
        choose_tree_lanes(job, 0, output)
        for group in range(wanted.shape[1]):
            wanted[output, group] = job.work.lanes[0, TREE_LANES, group]
    return True


@kernel
def choose_widths(growth: Growth, scales: Array, census: Array) -> None:
    for output in range(len(scales)):
        if is_starved(growth, scales[output], census[output]):
            go_wide(scales[output])


@kernel
def start_roots(whole_job: RowlessJob) -> None:
    job = reference(whole_job)
    job.work.counters[NODES_USED] = len(job.fixed.scales)
    for output in range(len(job.fixed.scales)):
        root, scale = job.work.nodes[output], job.fixed.scales[output]
        start_root(job.growth, scale, root, scale.g, scale.h)
        root.output = output


@kernel
def split_nodes(whole_job: RowlessJob, parents: Array, goes_on: Array) -> None:
    """`goes_on` tells for each parent whether a child might be split in turn."""
    job = reference(whole_job)
    for place in range(len(parents)):
        first = job.work.counters[NODES_USED]
        job.work.counters[NODES_USED] = first + 2
        goes_on[place] = add_children(job, job.work.nodes[parents[place]], first)


@kernel
def search_siblings(team: Team, whole_job: RowlessJob, pairs: Array, opened: Array) -> None:
    """Find the splits of (built, derived) nodes whose slots are filled, and which to make."""
    job = reference(whole_job)
    for place in range(len(pairs)):
        built, derived = pairs[place, 0], pairs[place, 1]
        choose_tree_lanes(job, 0, widen(job.work.nodes[built].output))
        search_histograms(alone(team, 0), job, Siblings(built, derived, 0, 1, 1))
        opened[place, 0] = is_to_split(job.growth, job.work.nodes[built])
        opened[place, 1] = derived >= 0 and is_to_split(job.growth, job.work.nodes[derived])
