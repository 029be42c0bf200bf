"""The driver's half of growing trees: it adds up the workers' histograms and chooses the splits.

One exchange covers all the nodes that can be split at once, in all of a round's trees.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from boosting.arrays import BLOCK_ROWS, Array
from boosting.data.binned_rows import BinnedRows, HistogramLayout
from boosting.data.binning import Cuts
from boosting.growers.finalize import write_splits_kernel, write_values_kernel, written_part
from boosting.growers.fixed_point import (
    SUM_G,
    SUM_H,
    FixedPoint,
    choose_scale,
    fixed_point_for,
    go_wide,
    is_starved,
)
from boosting.growers.gradients import NOT_FINITE
from boosting.growers.hist.branching import add_children
from boosting.growers.hist.node_splits import (
    NO_SIBLING,
    TREE_LANES,
    Siblings,
    choose_tree_lanes,
    search_histograms,
)
from boosting.growers.hist.sharded.worker import Splits
from boosting.growers.hist.workspace import NODES_USED, HistWorkspace, allocate
from boosting.growers.nodes import is_to_split, start_root
from boosting.growers.params import UNLIMITED, Growth
from boosting.growers.sampling import tree_key
from boosting.jit.compiler import kernel
from boosting.jit.intrinsics import widen
from boosting.jit.references import reference
from boosting.jit.team import Team, alone
from boosting.trees.forest import Forest

_EXCHANGE_BYTES = 2**28  # Of histograms from all workers together, an eighth at most from each.


class Shards(Protocol):
    """The driver's line to a `ShardHistograms` in each worker."""

    def __len__(self) -> int: ...

    def add_up(self, method: str, *arguments: Any) -> tuple[Array, ...]:
        """Call a method of every shard, and sum the integer arrays with which they answer."""


class ShardedGrower:
    def __init__(
        self,
        shards: Shards,
        layout: HistogramLayout,
        cuts: Cuts,
        growth: Growth,
        rows: int,
        outputs: int,
    ) -> None:
        self._shards, self._outputs = shards, outputs
        fixed = fixed_point_for(np.empty((outputs, 0), np.int64), np.arange(-(-rows // BLOCK_ROWS)))
        work, self._trees = allocate(layout, growth, 0, outputs, 1, outputs, outputs)
        no_rows = BinnedRows(np.empty((0, 0, 0), np.uint8), 0, *np.empty((2, 0), np.int64))
        self._job = _RowlessJob(no_rows, layout, cuts, growth, fixed, work)
        self._most_splits = max(1, _EXCHANGE_BYTES // max(8, len(shards)) // (8 * layout.cells))
        self._free: list[int] = []  # Histogram slots.
        self._waiting: list[list[int]] = []  # For each tree, the nodes that are to be split.

    def grow(self, team: Team, totals: Array, first_tree: int) -> Forest:
        """A tree for each output, from the shards' gradients. Their TOTALS are (output, block)."""
        self._start_roots(team, totals, first_tree)
        leaves = [1] * self._outputs
        while parents := self._next_parents(leaves):
            self._split(team, np.array(parents))
        growth, fixed, work = self._job.growth, self._job.fixed, self._job.work
        grown, trees = (growth, fixed.scales, work.nodes), self._trees
        write_splits_kernel(*grown, work.counters[NODES_USED], work.levels, work.queue, trees)
        (remainders,) = self._shards.add_up("sum_leaves", trees.slice(0, self._outputs))
        write_values_kernel(*grown, work.queue, remainders, trees)
        return written_part(trees)

    def _start_roots(self, team: Team, totals: Array, first_tree: int) -> None:
        job, roots = self._job, np.arange(self._outputs)
        job.fixed.totals[:] = totals
        wanted = np.empty((self._outputs, len(job.layout.groups)), np.uint8)
        if not _choose_scales(job, first_tree, wanted):
            raise ValueError(NOT_FINITE)
        scales = job.fixed.scales
        counts, census, histograms = self._shards.add_up("build_roots", scales, wanted)
        _choose_widths(job.growth, scales, census)
        if scales["wide"].any():
            counts, census, histograms = self._shards.add_up("widen", scales)
        scales["g"], scales["h"] = census[:, SUM_G], census[:, SUM_H]
        _start_roots(job)
        job.work.nodes["rows"][roots] = counts
        self._free = list(range(job.work.histograms.shape[1]))
        self._waiting = [[] for _ in roots]
        self._search(team, roots, np.full_like(roots, NO_SIBLING), histograms)

    def _next_parents(self, leaves: list[int]) -> list[int]:
        """Take nodes off the waiting lists, in the CPU grower's order where order matters."""
        growth, gains = self._job.growth, self._job.work.nodes["gain"]
        parents: list[int] = []
        for output, waiting in enumerate(self._waiting):
            room = min(growth.max_leaves - leaves[output], self._most_splits - len(parents))
            if not (count := min(room, len(waiting))):
                continue
            if growth.max_leaves == UNLIMITED:  # The deepest first, to keep few histograms alive.
                taken, waiting[:] = waiting[-count:], waiting[:-count]
            elif growth.by_gain:  # Its children may beat all others, so it goes alone.
                best = int(gains[waiting].argmax())
                taken, waiting[best] = [waiting[best]], waiting[-1]
                waiting.pop()
            else:
                waiting.sort()
                taken, waiting[:] = waiting[:count], waiting[count:]
            leaves[output] += len(taken)
            parents += taken
        return parents

    def _split(self, team: Team, parents: Array) -> None:
        self._make_room(2 * len(parents), 0)
        work, goes_on = self._job.work, np.empty(len(parents), bool)
        _split_nodes(self._job, parents, goes_on)
        nodes, slots = work.nodes, work.nodes["histogram_slot"]
        self._free += slots[parents[~goes_on]].tolist()
        if not len(parents := parents[goes_on]):
            return
        # Rows are not counted yet, so the lighter child stands in for the smaller.
        left = nodes["left"][parents].astype(np.int64)
        is_right = nodes["h"][left + 1] < nodes["h"][left]
        built, derived = left + is_right, left + ~is_right
        splits = Splits(parents, nodes[parents], work.levels[parents], built)
        counts, histograms = self._shards.add_up("split", splits)
        nodes["rows"][left], nodes["rows"][left + 1] = counts, nodes["rows"][parents] - counts
        slots[derived] = slots[parents]
        self._search(team, built, derived, histograms)

    def _search(self, team: Team, built: Array, derived: Array, histograms: Array) -> None:
        self._make_room(0, len(built))
        work, pairs = self._job.work, np.column_stack([built, derived])
        slots, rows, outputs = (work.nodes[name] for name in ("histogram_slot", "rows", "output"))
        slots[built] = [self._free.pop() for _ in built]
        work.histograms[: histograms.shape[1], slots[built]] = histograms.swapaxes(0, 1)
        opened = np.empty(pairs.shape, bool)
        _search_siblings(team, self._job, pairs, opened)
        for pair, flags in zip(pairs.tolist(), opened.tolist(), strict=True):
            is_open = {node: flag for node, flag in zip(pair, flags, strict=True) if node >= 0}
            # The larger first, as on the CPU: of equal gains, the earliest in the list wins.
            for node in sorted(is_open, key=lambda node: (rows[node], node), reverse=True):
                if is_open[node]:
                    self._waiting[outputs[node]].append(node)
                else:
                    self._free.append(int(slots[node]))

    def _make_room(self, more_nodes: int, more_slots: int) -> None:
        job, old = self._job, self._job.work
        nodes, slots = len(old.nodes), old.histograms.shape[1]
        lacks_nodes = more_nodes and old.counters[NODES_USED] + more_nodes > nodes
        if not lacks_nodes and more_slots <= len(self._free):
            return
        sizes = (
            (2 * (nodes + more_nodes), slots) if lacks_nodes else (nodes, 2 * slots + more_slots)
        )
        work, self._trees = allocate(job.layout, job.growth, 0, self._outputs, 1, *sizes)
        work.nodes[:nodes], work.levels[:nodes] = old.nodes, old.levels
        work.histograms[:, :slots], work.counters[:] = old.histograms, old.counters
        self._free += range(slots, sizes[1])
        self._job = job._replace(work=work)


class _RowlessJob(NamedTuple):
    """A `HistJob` without the table. Of `fixed`, only the scales and totals are filled."""

    rows: BinnedRows
    layout: HistogramLayout
    cuts: Cuts
    growth: Growth
    fixed: FixedPoint
    work: HistWorkspace
    variation: None = None  # A cluster grows plain trees.


@kernel
def _choose_scales(whole_job: _RowlessJob, first_tree: int, wanted: Array) -> bool:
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
def _choose_widths(growth: Growth, scales: Array, census: Array) -> None:
    for output in range(len(scales)):
        if is_starved(growth, scales[output], census[output]):
            go_wide(scales[output])


@kernel
def _start_roots(whole_job: _RowlessJob) -> None:
    job = reference(whole_job)
    job.work.counters[NODES_USED] = len(job.fixed.scales)
    for output in range(len(job.fixed.scales)):
        root, scale = job.work.nodes[output], job.fixed.scales[output]
        start_root(job.growth, scale, root, scale.g, scale.h)
        root.output = output


@kernel
def _split_nodes(whole_job: _RowlessJob, parents: Array, goes_on: Array) -> None:
    """`goes_on` tells for each parent whether a child might be split in turn."""
    job = reference(whole_job)
    for place in range(len(parents)):
        first = job.work.counters[NODES_USED]
        job.work.counters[NODES_USED] = first + 2
        goes_on[place] = add_children(job, job.work.nodes[parents[place]], first)


@kernel
def _search_siblings(team: Team, whole_job: _RowlessJob, pairs: Array, opened: Array) -> None:
    """Find the splits of (built, derived) nodes whose slots are filled, and which to make."""
    job = reference(whole_job)
    for place in range(len(pairs)):
        built, derived = pairs[place, 0], pairs[place, 1]
        choose_tree_lanes(job, 0, widen(job.work.nodes[built].output))
        search_histograms(alone(team, 0), job, Siblings(built, derived, 0, 1, 1))
        opened[place, 0] = is_to_split(job.growth, job.work.nodes[built])
        opened[place, 1] = derived >= 0 and is_to_split(job.growth, job.work.nodes[derived])
