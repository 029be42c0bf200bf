"""From a node's rows to its best split, and its sibling's: build, subtract, search."""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Record
from boosting.data.binned_rows import CATEGORICAL, IN_PANEL, LANES
from boosting.growers.gain import NO_SPLIT, Penalty
from boosting.growers.hist.histogram import add_rows, part_cells, part_count, spread_bundles
from boosting.growers.hist.root_histograms import copy_root, has_built_root
from boosting.growers.hist.small_nodes import (
    SMALL_CELLS,
    SMALL_ROWS,
    compact_group,
    full_last_bin,
    move_rows,
)
from boosting.growers.hist.smoothing import least_hessian, level_prior
from boosting.growers.hist.splitting_numeric import search_numeric, sum_left
from boosting.growers.hist.splitting_random import (
    draw_numeric,
    draws_thresholds,
)
from boosting.growers.hist.workspace import HistJob, histogram_at, plane_distance
from boosting.growers.nodes import bin_threshold, may_split, penalty_of, split_gain
from boosting.growers.partition import LIST_SLACK, list_rows
from boosting.growers.sampling import node_features
from boosting.growers.splitting import (
    GroupHistogram,
    best_offer,
    may_improve,
    offered_levels,
    search_categorical,
    store_levels,
)
from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer, pointer, row_of, stack_array, widen
from boosting.jit.team import Team, tasks
from boosting.jit.vectors import lane, lane_sum, load, splat, store, to_bits

NO_SIBLING = -1
TREE_LANES = 2  # The row of `Workspace.lanes` after the two children's.
_LISTED = SMALL_ROWS + LIST_SLACK
_BOTH_LISTED = 2 * _LISTED
# Below so many additions, or so many cells to search, a second thread costs more than it saves.
_SHARED_WORK, _SHARED_CELLS = 20_000, 2_000


class Siblings(NamedTuple):
    built: int  # The node whose histogram is made from its rows ...
    derived: int  # ... and its sibling, whose slot still holds their parent's histogram.
    leader: int
    shares: int  # Into how many pieces the rows are cut. All but the first go to partial sums.
    slices: int  # Into how many the groups are.


@helper
def find_best_splits(team: Team, job: HistJob, built: int, derived: int) -> None:
    """Give each of the two nodes its best split and that split's gain, or the score NO_SPLIT."""
    search_histograms(team, job, _build_histogram(team, job, built, derived))


@helper
def complete_histograms(team: Team, job: HistJob, built: int, derived: int) -> None:
    """Give each of the two nodes its histogram, and search neither."""
    pair = _build_histogram(team, job, built, derived)
    plane = plane_distance(job.work, job.fixed.scales[job.work.nodes[built].output])
    for index in range(len(job.layout.groups)):
        if lanes_of(job, team.leader, TREE_LANES)[index]:
            _complete_group(job, pair, index, plane)


@inline
def _build_histogram(team: Team, job: HistJob, built: int, derived: int) -> Siblings:
    layout, node = job.layout, job.work.nodes[built]
    parts = part_count(job.rows)
    row_cost = layout.panel_groups * LANES + len(job.rows.lists) // job.columns.rows + 1
    additions = node.rows * row_cost
    shares = min(team.size, -(-4 * team.size // parts), additions // (_SHARED_WORK + layout.cells))
    if derived == NO_SIBLING and has_built_root(job, widen(node.output)):
        shares = 1
    is_shared = team.size > 1 and (shares > 1 or layout.cells > _SHARED_CELLS)
    slices = min(2 * team.size, len(layout.groups)) if is_shared else 1
    pair = Siblings(built, derived, team.leader, max(1, min(shares, node.words)), slices)
    _build(team, parts * pair.shares, (job, pair))
    plane = plane_distance(job.work, job.fixed.scales[node.output])
    for share in range(pair.shares):
        histogram = histogram_at(job.work, share - 1 if share else node.histogram_slot)
        for second in range(2 if plane else 1):
            spread_bundles(layout, pointer(histogram, second * plane))
    return pair


@inline
def search_histograms(team: Team, job: HistJob, pair: Siblings) -> None:
    """The part of `find_best_splits` that needs no rows, only the built node's histogram."""
    work, built, derived = job.work, pair.built, pair.derived
    workers = range(team.leader, team.leader + team.size)
    children = 1 if derived == NO_SIBLING else 2
    for child in range(children):
        _choose_lanes(job, team.leader, child, work.nodes[derived if child else built])
        for worker in workers:
            work.offers[worker, child].score, work.offers[worker, child].feature = NO_SPLIT, 0
    _search(team, pair.slices, (job, pair))
    for child in range(children):
        winner = best_offer(work.offers[:, child], team.leader, team.size)
        take_split(job, derived if child else built, winner, child, team.leader)


@helper
def choose_tree_lanes(job: HistJob, worker: int, output: int) -> None:
    """Note the features that a tree may use at all; histograms skip the others where they can."""
    fractions = (job.growth.column_fractions[0], 1.0, 1.0)
    mark_lanes(job, worker, TREE_LANES, fractions, output, 0, 0)


@inline
def _choose_lanes(job: HistJob, worker: int, child: int, node: Record) -> None:
    fractions, lanes = job.growth.column_fractions, lanes_of(job, worker, child)
    is_open = node.rows > 1 and may_split(job.growth, job.fixed.scales[node.output], node)
    if is_open and fractions[1] * fractions[2] < 1:
        mark_lanes(job, worker, child, fractions, widen(node.output), widen(node.depth), node.path)
    else:
        for group in range(len(job.layout.groups)):
            lanes[group] = lanes_of(job, worker, TREE_LANES)[group] if is_open else 0


@helper
def mark_lanes(
    job: HistJob,
    worker: int,
    row: int,
    fractions: tuple[float, float, float],
    output: int,
    depth: int,
    path: int,
) -> None:
    lanes, features = lanes_of(job, worker, row), row_of(job.work.scratch, worker)
    key, places = job.fixed.scales[output].key, pointer(job.layout.places, 0)
    for group in range(len(job.layout.groups)):
        lanes[group] = 0
    for index in range(
        node_features(features, len(job.layout.places), fractions, key, depth, path)
    ):
        place = places[features[index]]
        lanes[place >> 3] |= 1 << (place & 7)


@inline
def lanes_of(job: HistJob, worker: int, row: int) -> Pointer:
    return pointer(row_of(job.work.lanes, worker), row * job.work.lanes.shape[2])


@inline
def _is_small(job: HistJob, node: Record) -> bool:
    has_rows = len(job.rows.panels) > 0  # A cluster's driver has only histograms.
    return has_rows and node.rows <= SMALL_ROWS and not job.fixed.scales[node.output].wide


@inline
def _sparse_cells(job: HistJob, node: Record) -> int:
    """Among so many first cells of its histogram, only those of the node's rows are valid."""
    return job.work.tall_cells if node.depth and _is_small(job, node) else 0


@tasks
def _build(task: int, worker: int, job: HistJob, pair: Siblings) -> None:
    work, node = job.work, job.work.nodes[pair.built]
    part, share = task // pair.shares, task % pair.shares
    start, stop = node.words * share // pair.shares, node.words * (share + 1) // pair.shares
    rows = pointer(row_of(work.row_sets, node.row_slot), 2 * start)
    histogram = histogram_at(work, share - 1 if share else node.histogram_slot)
    if pair.derived == NO_SIBLING and has_built_root(job, widen(node.output)):
        copy_root(job, widen(node.output), part, histogram)
        return
    plane = plane_distance(work, job.fixed.scales[node.output])
    wanted, skipped = lanes_of(job, pair.leader, TREE_LANES), _sparse_cells(job, node)
    for second in range(2 if plane else 1):
        gradients = row_of(job.fixed.second if second else job.fixed.pairs, node.output)
        cells = pointer(histogram, second * plane)
        for cell in part_cells(job.rows, job.layout, part, skipped):
            cells[cell] = 0
        add_rows(job.rows, job.layout, part, skipped, wanted, gradients, rows, stop - start, cells)


@tasks
def _search(task: int, worker: int, job: HistJob, pair: Siblings) -> None:
    work, layout = job.work, job.layout
    plane = plane_distance(work, job.fixed.scales[work.nodes[pair.built].output])
    rows, are_small = stack_array(np.uint32, _BOTH_LISTED), 0
    for child in range(1 if pair.derived == NO_SIBLING else 2):
        node = work.nodes[pair.derived if child else pair.built]
        if _is_small(job, node):
            row_set = row_of(work.row_sets, node.row_slot)
            list_rows(row_set, 0, widen(node.words), pointer(rows, child * _LISTED), SMALL_ROWS)
            are_small |= 1 << child
    sparse_cells = _sparse_cells(job, work.nodes[pair.built])
    for index in range(task, len(layout.groups), pair.slices):
        if not lanes_of(job, pair.leader, TREE_LANES)[index]:
            continue
        group, varies = layout.groups[index], -1
        if group.start < sparse_cells:
            _move_group(job, pair, index, rows)
        else:
            varies = _complete_group(job, pair, index, plane)
        for child in range(1 if pair.derived == NO_SIBLING else 2):
            allowed = widen(lanes_of(job, pair.leader, child)[index]) & (-1 if child else varies)
            if not allowed:
                continue
            node = work.nodes[pair.derived if child else pair.built]
            best, search = work.offers[worker, child], group_histogram(job, node, index)
            if group.kind != CATEGORICAL:
                own = pointer(rows, child * _LISTED), node.rows * (are_small >> child & 1)
                _search_lanes(job, worker, index, node, search, allowed, own, best)
            elif may_improve(search, best):
                levels = offered_levels(work.offered_levels, worker, child)
                search_levels(job, worker, index, search, best, levels)


@inline
def group_histogram(job: HistJob, node: Record, index: int) -> GroupHistogram:
    group, scale = job.layout.groups[index], job.fixed.scales[node.output]
    cells = pointer(histogram_at(job.work, node.histogram_slot), group.start)
    usual = penalty_of(job.growth, scale, node)
    prior = level_prior(job.variation, node) * (group.kind == CATEGORICAL)
    least = max(usual.min_hessian, prior, least_hessian(job.variation, node))
    penalty = Penalty(usual.l2 + prior, usual.l1, least, usual.low, usual.high, usual.bounded)
    plane = plane_distance(job.work, scale)
    return GroupHistogram(cells, plane, group.lines, node.g, node.h, penalty)


@inline
def search_levels(
    job: HistJob, worker: int, index: int, search: GroupHistogram, best: Record, levels: Pointer
) -> None:
    feature = pointer(job.layout.features, 0)[index * LANES]
    count, most = job.cuts.levels[feature], job.work.levels.shape[1]
    inner, few = (most + 1, count - most + 1), count < job.growth.max_cat_to_onehot
    scratch = row_of(job.work.scratch, worker)
    search_categorical(search, feature, inner, few, most, scratch, best, levels)


@inline
def _search_lanes(
    job: HistJob,
    worker: int,
    index: int,
    node: Record,
    search: GroupHistogram,
    allowed: int,
    listed: tuple[Pointer, int],
    best: Record,
) -> None:
    """`listed` is a small node's rows and their count, which is 0 for any other node."""
    layout, (rows, count) = job.layout, listed
    bins, cells = stack_array(np.uint8, SMALL_CELLS), stack_array(np.int64, SMALL_CELLS)
    is_compact = index < layout.panel_groups and 0 < 2 * count < search.lines
    if is_compact:
        compact_group(job.rows.panels, index, rows, count, search.cells, bins, cells)
        search = GroupHistogram(cells, 0, (count + 2) & -2, search.g, search.h, search.penalty)
    features, scratch = pointer(layout.features, index * LANES), row_of(job.work.scratch, worker)
    directions = pointer(layout.directions, index * LANES)
    if draws_thresholds(job.variation):
        tree = job.fixed.scales[node.output].key
        winner = draw_numeric(
            job.variation, search, (tree, node.path), features, directions, allowed, best
        )
    else:
        winner = search_numeric(search, features, directions, allowed, scratch, best)
    if is_compact and winner >= 0:
        sum_left(pointer(cells, winner), 0, best, pointer(job.work.levels, 0))
        best.last_bin = full_last_bin(bins, winner, best)


@inline
def _move_group(job: HistJob, pair: Siblings, index: int, rows: Pointer) -> None:
    """`_complete_group`, where `_build` has left the built node's few `rows` out."""
    work, start, node = job.work, job.layout.groups[index].start, job.work.nodes[pair.built]
    built = pointer(histogram_at(work, node.histogram_slot), start)
    derived = pointer(histogram_at(work, work.nodes[pair.derived].histogram_slot), start)
    gradients = row_of(job.fixed.pairs, node.output)
    move_rows(job.rows.panels, index, rows, widen(node.rows), gradients, built, derived)


@inline
def _complete_group(job: HistJob, pair: Siblings, index: int, plane: int) -> int:
    """Finish one group in both histograms. Returns the lanes in which the built node may vary."""
    work, group, node = job.work, job.layout.groups[index], job.work.nodes[pair.built]
    has_sibling = pair.derived != NO_SIBLING
    sibling_slot = work.nodes[pair.derived].histogram_slot if has_sibling else 0
    varies = 0
    for second in range(2 if plane else 1):
        start = group.start + second * plane
        built = pointer(histogram_at(work, node.histogram_slot), start)
        derived = pointer(histogram_at(work, sibling_slot), start)
        for share in range(pair.shares - 1):
            partial = pointer(histogram_at(work, share), start)
            for at in range(0, group.lines * LANES, LANES):
                store(built, at, load(built, at, LANES) + load(partial, at, LANES))
        sums = touched = splat(0, LANES)
        for at in range(0, group.lines * LANES, LANES):
            line = load(built, at, LANES)
            sums, touched = sums + line, touched | line
            if has_sibling:
                store(derived, at, load(derived, at, LANES) - line)
        varies |= to_bits(touched != 0)
        if group.kind == IN_PANEL:
            continue
        # The lists leave out each feature's commonest bin: it holds the rest of the node.
        total = (node.h if second else node.g) if plane else (node.g << 32) + node.h
        commons = pointer(job.layout.common, index * LANES)
        for place in range(1 if group.kind == CATEGORICAL else LANES):
            if group.kind == CATEGORICAL:
                at, rest = commons[0], total - lane_sum(sums)
            else:
                at, rest = commons[place] * LANES + place, total - lane(sums, place)
            built[at] += rest
            if has_sibling:
                derived[at] -= rest
    return -(varies != 0) if group.kind == CATEGORICAL else varies


@inline
def take_split(job: HistJob, index: int, winner: int, child: int, leader: int) -> None:
    """Give a node the split of one of the `winner`'s offers."""
    work, node, offer = job.work, job.work.nodes[index], job.work.offers[winner, child]
    node.score = offer.score
    if offer.score == NO_SPLIT:
        return
    node.feature, node.last_bin = offer.feature, offer.last_bin
    node.missing_left, node.level_count = offer.missing_left, offer.level_count
    place = job.layout.places[node.feature]
    node.direction = pointer(job.layout.directions, 0)[place]
    levels = pointer(work.levels, index * work.levels.shape[1])
    if node.level_count:
        offered = offered_levels(work.offered_levels, winner, child)
        store_levels(offered, widen(node.level_count), row_of(work.scratch, leader), levels)
    else:
        first_cut = job.cuts.starts[node.feature]
        if node.last_bin > job.cuts.starts[node.feature + 1] - first_cut:
            # No threshold lies above every number, so part missing from present the other way.
            node.last_bin, node.missing_left, node.direction = 0, True, -node.direction
        node.threshold = bin_threshold(job.cuts.values, first_cut, widen(node.last_bin))
    scale = job.fixed.scales[node.output]
    start = job.layout.groups[place // LANES].start + place % LANES
    cells = pointer(histogram_at(work, node.histogram_slot), start)
    if start < _sparse_cells(job, node) and node.last_bin:
        node.left_g, node.left_h = offer.left_g, offer.left_h
    else:
        sum_left(cells, plane_distance(work, scale), node, levels)
    node.gain = split_gain(job.growth, scale, node)
