"""The one split that gains the most in a set of nodes together.

A node that the split does not suit will not take it, and counts as no gain. Here an offer's score
is that total gain, in the units of the loss, since each class has integer units of its own.
"""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Record
from boosting.data.binned_rows import CATEGORICAL, LANES
from boosting.growers.fixed_point import read_cells
from boosting.growers.gain import NO_SPLIT, Penalty, gain_of, leaf_score, split_score
from boosting.growers.hist.node_splits import (
    group_histogram,
    lanes_of,
    mark_lanes,
    search_levels,
    take_split,
)
from boosting.growers.hist.splitting_numeric import (
    TWO_LINES,
    add_line,
    better,
    has_missing,
    is_screened,
    offer_lanes,
    score_roughly,
    score_sums,
    start_sums,
    sum_left,
)
from boosting.growers.hist.splitting_random import draws_thresholds
from boosting.growers.hist.workspace import HistJob
from boosting.growers.nodes import penalty_of
from boosting.growers.sampling import threshold_key
from boosting.growers.splitting import GroupHistogram, best_offer, improves, offered_levels
from boosting.jit.compiler import helper, inline
from boosting.jit.hashing import derive
from boosting.jit.intrinsics import Pointer, pointer, pointer_as, row_of, widen
from boosting.jit.team import Team, tasks
from boosting.jit.vectors import Vector, convert, load, splat, store, where

_BEST, _TRIAL = range(2)  # The uses of a worker's two offers.
_SHARED_CELLS = 4_000  # With fewer to search, a second thread costs more than it saves.


class NodeSet(NamedTuple):
    """Nodes with complete histograms, and with the same `depth` and `path`."""

    members: Pointer
    size: int
    output: int  # The first of the trees that grow together, whose random stream serves all ...
    outputs: int  # ... and their number.


@helper
def find_shared_split(team: Team, job: HistJob, nodes: NodeSet) -> None:
    """Give each node the set's best split and its own gain from it, or the score NO_SPLIT."""
    work, first = job.work, job.work.nodes[nodes.members[0]]
    fractions, groups = job.growth.column_fractions, len(job.layout.groups)
    mark_lanes(job, team.leader, 0, fractions, nodes.output, widen(first.depth), first.path)
    for worker in range(team.size):
        work.offers[worker, _BEST].score, work.offers[worker, _BEST].feature = NO_SPLIT, 0
    is_shared = nodes.size * job.layout.cells > _SHARED_CELLS
    slices = min(4 * team.size, groups) if is_shared else 1
    _search(team, slices, (job, nodes, team.leader, slices))
    winner = best_offer(work.offers[:, _BEST], 0, team.size)
    for place in range(nodes.size):
        take_split(job, nodes.members[place], winner, _BEST, team.leader)
        node = work.nodes[nodes.members[place]]
        if node.score > NO_SPLIT:
            search = group_histogram(job, node, job.layout.places[node.feature] // LANES)
            node.gain = _gain(job, node, search, node, float(node.direction))


@inline
def _gain(
    job: HistJob, node: Record, search: GroupHistogram, split: Record, direction: float
) -> float:
    """That of a split whose left sums are filled in. It is negative if it is not allowed."""
    g, h = split.left_g, split.left_h
    right_g, right_h = float(search.g - g), float(search.h - h)
    score = split_score(float(g), float(h), right_g, right_h, search.penalty, direction)
    scale = job.fixed.scales[node.output]
    unsplit = leaf_score(float(node.g), float(node.h), penalty_of(job.growth, scale, node))
    return gain_of(score, unsplit, scale) if score > NO_SPLIT else -1.0


@inline
def _unit(scale: Record) -> float:
    """The gain that a score of 1 stands for."""
    return gain_of(1.0, 0.0, scale)


@tasks
def _search(task: int, worker: int, job: HistJob, nodes: NodeSet, leader: int, slices: int) -> None:
    for index in range(task, len(job.layout.groups), slices):
        allowed = widen(lanes_of(job, leader, 0)[index])
        if allowed and job.layout.groups[index].kind == CATEGORICAL:
            _search_categorical(job, worker, nodes, index)
        elif allowed:
            _search_numeric(job, worker, nodes, index, allowed)


@inline
def _search_numeric(job: HistJob, worker: int, nodes: NodeSet, index: int, allowed: int) -> None:
    """Add up the nodes' gains at each threshold, and offer each feature's best, or a drawn one."""
    gains = pointer_as(row_of(job.work.pooled, worker), np.float32)
    lines, features = job.layout.groups[index].lines, pointer(job.layout.features, index * LANES)
    direction = load(job.layout.directions, index * LANES, LANES)
    scale, first = job.fixed.scales[nodes.output], job.work.nodes[nodes.members[0]]
    keys = derive(threshold_key(scale.key, first.path), load(features, 0, LANES))
    common = 0.0  # The sums are float32, whose range suits a tree's units but not every loss's.
    for place in range(nodes.size):
        common = max(common, _unit(job.fixed.scales[job.work.nodes[nodes.members[place]].output]))
    for missing_left in range(2):
        if not allowed:
            break
        for at in range(0, lines * LANES, TWO_LINES):
            store(gains, at, splat(np.float32(0), TWO_LINES))
        missing = 0
        for place in range(nodes.size):
            node = job.work.nodes[nodes.members[place]]
            search = group_histogram(job, node, index)
            weight = _unit(job.fixed.scales[node.output]) / common
            terms = weight, job.growth.gamma / common
            scratch = row_of(job.work.scratch, worker)
            _add_gains(search, direction, missing_left, terms, scratch, gains)
            missing |= has_missing(search)
        top = splat(NO_SPLIT, LANES), splat(0, LANES)
        chosen = top[0]
        for line in range(lines):
            gain = convert(load(gains, line * LANES, LANES), np.float64)
            rank = gain
            if draws_thresholds(job.variation):
                rank = convert(derive(keys, line) & (2**32 - 1), np.float64)
            top = better(top, where(gain > 0.0, rank, NO_SPLIT), line, missing_left)
            chosen = where((top[1] == line) & (gain > 0.0), gain * common, chosen)
        best = job.work.offers[worker, _BEST]
        offer_lanes(best, features, allowed, (chosen, top[1]), missing_left, -1)
        allowed &= missing


@inline
def _add_gains(
    search: GroupHistogram,
    direction: Vector,
    missing_left: int,
    terms: tuple[float, float],
    scratch: Pointer,
    gains: Pointer,
) -> None:
    """Add one node's gain at each threshold. `terms` has its weight, and the least that counts."""
    weight, least = terms
    unsplit = leaf_score(float(search.g), float(search.h), search.penalty)
    if is_screened(search):
        score_roughly(search, 0, missing_left, pointer_as(scratch, np.int32))
        for at in range(0, search.lines * LANES, TWO_LINES):
            # The bits that mark a split as not allowed are those of a NaN.
            rough = (load(pointer_as(scratch, np.float32), at, TWO_LINES) - unsplit) * weight
            store(gains, at, load(gains, at, TWO_LINES) + where(rough >= least, rough, 0.0))
        return
    sums = start_sums(search, missing_left)
    for line in range(search.lines):
        sums = add_line(search, sums, line)
        gain = (score_sums(search, sums, direction) - unsplit) * weight
        counted = convert(where(gain >= least, gain, 0.0), np.float32)
        store(gains, line * LANES, load(gains, line * LANES, LANES) + counted)


@inline
def _search_categorical(job: HistJob, worker: int, nodes: NodeSet, index: int) -> None:
    """Each tree proposes the levels that best part its nodes' pooled residuals. The strongest
    proposal is then scored in all nodes."""
    work, trial, best = job.work, job.work.offers[worker, _TRIAL], job.work.offers[worker, _BEST]
    levels, top = offered_levels(work.offered_levels, worker, _TRIAL), NO_SPLIT
    for output in range(nodes.output, nodes.output + nodes.outputs):
        pooled = _pool(job, worker, nodes, index, output)
        if pooled.h:
            unit = _unit(job.fixed.scales[output])
            trial.score, trial.feature = top / unit if top > NO_SPLIT else top, 0
            search_levels(job, worker, index, pooled, trial, levels)
            top = trial.score * unit if trial.score > NO_SPLIT else top
    total = 0.0
    for place in range(nodes.size if top > NO_SPLIT else 0):
        node = work.nodes[nodes.members[place]]
        search = group_histogram(job, node, index)
        sum_left(search.cells, search.plane, trial, levels)
        gain = _gain(job, node, search, trial, 0.0)
        total += gain if gain >= job.growth.gamma else 0.0
    feature = job.layout.features[index, 0]
    if total > 0 and improves(best, total, feature):
        best.score, best.feature, best.level_count = total, feature, trial.level_count
        best.missing_left = trial.missing_left
        for place in range(trial.level_count):
            offered_levels(work.offered_levels, worker, _BEST)[place] = levels[place]


@inline
def _pool(job: HistJob, worker: int, nodes: NodeSet, index: int, output: int) -> GroupHistogram:
    """A histogram of one tree's nodes together, as if each had already taken its own value."""
    cells, lines = row_of(job.work.pooled, worker), job.layout.groups[index].lines
    plane, g, h = lines * LANES, 0, 0
    penalty = Penalty(0.0, 0.0, 0.0, 0.0, 0.0, False)
    for at in range(2 * plane):
        cells[at] = 0
    for place in range(nodes.size):
        node = job.work.nodes[nodes.members[place]]
        if node.output != output:
            continue
        search, mean = group_histogram(job, node, index), node.g / node.h
        for at in range(plane):
            level_g, level_h = read_cells(search.cells, at, search.plane)
            residual = level_g - int(level_h * mean)
            cells[at], cells[plane + at] = cells[at] + residual, cells[plane + at] + level_h
            g += residual
        own, h = search.penalty, h + node.h
        penalty = Penalty(own.l2, 0.0, own.min_hessian, -np.inf, np.inf, False)
    return GroupHistogram(cells, plane, lines, g, h, penalty)
