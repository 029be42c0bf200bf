"""From new nodes to their best splits: share out their entries, and search them."""

import numpy as np

from boosting.arrays import Record
from boosting.data.binning import threshold_between
from boosting.growers.exact.running_sums import RunningSums, rank_at, rows_up_to, tally_column
from boosting.growers.exact.sorted_columns import ROW
from boosting.growers.exact.splitting_gradient import search_levels, search_thresholds
from boosting.growers.exact.splitting_impurity import Impurity, node_score, search_impurity
from boosting.growers.exact.workspace import GRADIENT, ExactJob
from boosting.growers.gain import NO_SPLIT, gain_of
from boosting.growers.nodes import may_split, penalty_of, split_gain
from boosting.growers.sampling import node_features
from boosting.growers.splitting import best_offer, offered_levels, store_levels
from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer, pointer, row_of
from boosting.jit.sorting import count_below
from boosting.jit.team import Team, alone, is_dismissed, tasks

_SHARED_ENTRIES = 4096  # Below this a second thread costs more than it saves.


@helper
def find_best_splits(team: Team, job: ExactJob, key: int, first: int, count: int) -> None:
    """Give the root, or two siblings, their best splits and gains, or the score NO_SPLIT."""
    work, rows, any_open = job.work, 0, False
    for child in range(count):
        node = work.nodes[first + child]
        node.channels = _open_channels(job, node, child)
        rows, any_open = rows + node.rows, any_open or node.channels > 0
    if not any_open:
        return
    if rows * len(job.table.entries) < _SHARED_ENTRIES * len(work.rows):
        team = alone(team, team.leader)
    workers, fractions = range(team.leader, team.leader + team.size), job.growth.column_fractions
    for child in range(count):
        if count == 2 and work.nodes[first + child].channels and fractions[1] * fractions[2] < 1:
            _allow(job, child, fractions, key, work.nodes[first + child])
        for worker in workers:
            work.offers[worker, child].score, work.offers[worker, child].feature = NO_SPLIT, 0
    if count == 1:  # Row 0 is the root's; row 1 says which columns the tree needs at all.
        _allow(job, 0, fractions, key, work.nodes[first])
        _allow(job, 1, (fractions[0], 1.0, 1.0), key, work.nodes[first])
    _partition_and_search(team, len(work.blocks) - 1, (team, job, first, count))
    for child in range(count):
        winner = best_offer(work.offers[:, child], team.leader, team.size)
        if work.offers[winner, child].score > NO_SPLIT:
            _take_best_split(job, first + child, winner, child, team.leader)


@inline
def _open_channels(job: ExactJob, node: Record, child: int) -> int:
    """0 if the node must stay a leaf. Otherwise number its classes, total them and count them."""
    work, rules = job.work, job.rules
    if node.depth >= job.growth.max_depth or node.rows < rules.min_split_rows:
        return 0
    if rules.criterion == GRADIENT:
        return 1 if may_split(job.growth, job.scale, node) else 0
    rows, totals = pointer(work.rows, node.first_row), row_of(work.totals, child)
    if not rules.classes:
        totals[0] = node.g
        for place in range(1, node.rows):
            if job.labels[rows[place]] != job.labels[rows[0]]:
                return 1
        return 0
    numbers, count = row_of(work.scratch, 0), 0
    for label in range(rules.classes):
        totals[label] = 0
    for place in range(node.rows):
        totals[int(job.labels[rows[place]])] += work.statistics[rows[place], 0]
    for label in range(rules.classes):
        numbers[label], totals[count] = count, totals[label]
        count += totals[count] > 0
    for place in range(node.rows):
        work.channels[rows[place]] = numbers[int(job.labels[rows[place]])]
    return count if count > 1 else 0


@inline
def _allow(
    job: ExactJob, child: int, fractions: tuple[float, float, float], key: int, node: Record
) -> None:
    allowed, features = row_of(job.work.allowed, child), row_of(job.work.scratch, 0)
    width = len(job.table.columns)
    for feature in range(width):
        allowed[feature] = 0
    for place in range(node_features(features, width, fractions, key, node.depth, node.path)):
        allowed[features[place]] = 1


@helper
def partition(source: Pointer, count: int, sides: Pointer, left: Pointer, right: Pointer) -> int:
    """Deal entries or rows out in order, and count the left ones. `left` may be `source`."""
    lefts = 0
    for place in range(count):
        entry = source[place]
        left[lefts], right[place - lefts] = entry, entry
        lefts += sides[entry & ROW]
    return lefts


@helper
def partition_in_place(items: Pointer, count: int, sides: Pointer, scratch: Pointer) -> int:
    lefts = partition(items, count, sides, items, scratch)
    for place in range(count - lefts):
        items[lefts + place] = scratch[place]
    return lefts


@tasks
def _partition_and_search(
    block: int, worker: int, team: Team, job: ExactJob, first: int, count: int
) -> None:
    if is_dismissed(team):
        return
    work, columns = job.work, job.table.columns
    sides, scratch = pointer(work.sides, 0), row_of(work.scratch, worker)
    span = pointer(row_of(work.spans, work.nodes[first].slot), 2 * block)
    if count == 1:
        span[0] = span[1] = columns[work.blocks[block]].start
        for feature in range(work.blocks[block], work.blocks[block + 1]):
            if work.allowed[1, feature]:
                column, target = columns[feature], pointer(work.entries, span[1])
                source = pointer(job.table.entries, column.start)
                span[1] += partition(source, column.stop - column.start, sides, target, scratch)
    else:  # The left child's slot still holds its parent's span.
        right = pointer(row_of(work.spans, work.nodes[first + 1].slot), 2 * block)
        size = span[1] - span[0]
        middle = span[0] + partition_in_place(pointer(work.entries, span[0]), size, sides, scratch)
        right[0], right[1], span[1] = middle, span[1], middle
    for child in range(count):
        if work.nodes[first + child].channels:
            _search_block(job, block, worker, work.nodes[first + child], child)


@inline
def _search_block(job: ExactJob, block: int, worker: int, node: Record, child: int) -> None:
    work, table, growth = job.work, job.table, job.growth
    best, levels = work.offers[worker, child], offered_levels(work.offered_levels, worker, child)
    statistics, scratch = pointer(work.statistics, 0), row_of(work.scratch, worker)
    planes, plane = row_of(work.tallies, worker), work.tallies.shape[2]
    sums = RunningSums(planes, pointer(planes, plane), pointer(planes, 2 * plane), plane)
    penalty = penalty_of(growth, job.scale, node)
    is_sampled = growth.column_fractions[1] * growth.column_fractions[2] < 1
    span = pointer(row_of(work.spans, node.slot), 2 * block)
    at, stop = span[0], span[1]
    while at < stop:
        entries = pointer(work.entries, at)
        feature = pointer(table.owners, 0)[entries[0] >> 32]
        column = table.columns[feature]
        if is_sampled and not work.allowed[child, feature]:
            at += count_below(entries, min(stop - at, node.rows), column.end << 32)
            continue
        tally = tally_column(entries, stop - at, column, node, statistics, sums)
        at += tally.listed
        if tally.places + (rows_up_to(tally, 0) > 0) < 3:
            continue
        most = work.levels.shape[1] if column.levels >= 0 else 0
        if job.rules.criterion != GRADIENT:
            impurity = _impurity_of(job, node, child, scratch)
            search_impurity(impurity, tally, feature, most, best, levels)
        elif most:
            few = column.levels < growth.max_cat_to_onehot
            low = high = 1  # Where the codes `most` from either end fall among those present.
            for place in range(1, tally.places):
                code = table.values[rank_at(tally, place)]
                low, high = low + (code < most), high + (code < column.levels - most)
            search_levels(tally, feature, (low, high), few, most, penalty, scratch, best, levels)
        else:
            search_thresholds(tally, feature, column.direction, penalty, job.rules.max_bin, best)
        if most and best.feature == feature and best.score > NO_SPLIT:
            for place in range(best.level_count):  # They are counted among those present.
                levels[place] = table.values[rank_at(tally, levels[place] + 1)]


@inline
def _impurity_of(job: ExactJob, node: Record, child: int, scratch: Pointer) -> Impurity:
    work, count = job.work, node.channels
    return Impurity(
        job.rules,
        pointer(work.statistics, 0),
        pointer(work.channels, 0),
        count,
        row_of(work.totals, child),
        scratch,
        pointer(scratch, count),
        pointer(scratch, 2 * count),
        pointer(scratch, 3 * count),
    )


@inline
def _take_best_split(job: ExactJob, index: int, winner: int, child: int, leader: int) -> None:
    work, node, offer = job.work, job.work.nodes[index], job.work.offers[winner, child]
    node.score, node.feature = offer.score, offer.feature
    node.missing_left, node.level_count = offer.missing_left, offer.level_count
    criterion, values = job.rules.criterion, job.table.values
    if node.level_count:
        offered = offered_levels(work.offered_levels, winner, child)
        levels = pointer(work.levels, index * work.levels.shape[1])
        store_levels(offered, node.level_count, row_of(work.scratch, leader), levels)
    else:
        node.threshold = _threshold(values[offer.below], values[offer.above], criterion)
    if criterion == GRADIENT:
        node.gain = split_gain(job.growth, job.scale, node)
    else:
        unsplit = node_score(criterion, row_of(work.totals, child), node.channels, float(node.h))
        node.gain = gain_of(node.score, unsplit, job.scale)


@inline
def _threshold(below: float, above: float, criterion: int) -> float:
    if np.isnan(below):
        return -np.inf
    middle = below / 2 + above / 2
    if criterion != GRADIENT and below <= middle < above:
        return np.nextafter(middle, np.inf)  # In scikit-learn's trees the middle itself goes left.
    return threshold_between(below, above)
