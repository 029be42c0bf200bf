"""Growing one tree on sorted columns, a node at a time. The team shares each node's columns."""

import numpy as np

from boosting.arrays import Record
from boosting.growers.exact.heap import Heap, pop, push
from boosting.growers.exact.node_splits import find_best_splits, partition_in_place
from boosting.growers.exact.sorted_columns import ROW
from boosting.growers.exact.workspace import GRADIENT, ExactJob, ExactWorkspace
from boosting.growers.gain import NO_SPLIT
from boosting.growers.nodes import is_to_split, penalty_of, start_children, start_root
from boosting.growers.params import UNLIMITED
from boosting.growers.sampling import tree_key
from boosting.jit.compiler import inline, kernel
from boosting.jit.intrinsics import pointer, row_of
from boosting.jit.sorting import count_below
from boosting.jit.team import Team, is_dismissed
from boosting.trees.predictor import goes_left

_FREE, _USED, _FIRST_FREE = range(3)  # Places in `ExactWorkspace.free_slots`.


@kernel
def grow_tree(team: Team, job: ExactJob, number: int) -> int:
    """Grow into `work.nodes`, and count them. The tree's `number` seeds column sampling."""
    work, growth = job.work, job.growth
    key = tree_key(growth.seed, number)
    heap = Heap(pointer(work.urgencies, 0), row_of(work.queue, 0))
    work.free_slots[_FREE] = work.free_slots[_USED] = 0
    _start_root(job)
    first, count, waiting = 0, 1, 0
    while count < 2 * growth.max_leaves - 1:
        find_best_splits(team, job, key, first, count - first)
        for index in range(first, count):
            if _is_to_split(job, work.nodes[index]):
                push(heap, waiting, _priority(job, index), index)
                waiting += 1
            else:
                _release_slot(work, work.nodes[index].slot)
        if not waiting or is_dismissed(team):
            break
        _split(job, pop(heap, waiting), count)
        first, count, waiting = count, count + 2, waiting - 1
    return count


@inline
def _is_to_split(job: ExactJob, node: Record) -> bool:
    if job.rules.criterion == GRADIENT:
        return is_to_split(job.growth, node)
    return node.score > NO_SPLIT and max(node.gain, 0.0) >= job.growth.gamma


@inline
def _priority(job: ExactJob, index: int) -> float:
    """Only under a limit on leaves does order shape the tree; else depth first suits the cache."""
    if job.growth.max_leaves == UNLIMITED:
        return -float(index)
    return -job.work.nodes[index].gain if job.growth.by_gain else float(index)


@inline
def _give_rows(node: Record, first_row: int, rows: int, slot: int) -> None:
    node.first_row, node.rows, node.slot, node.level_start = first_row, rows, slot, 0


@inline
def _start_root(job: ExactJob) -> None:
    work, root = job.work, job.work.nodes[0]
    statistics, rows, sides = pointer(work.statistics, 0), row_of(work.rows, 0), work.sides
    count = g = h = 0
    for row in range(len(work.rows)):
        is_used = (statistics[2 * row] | statistics[2 * row + 1]) != 0
        rows[count], sides[row] = row, is_used
        count, g, h = count + is_used, g + statistics[2 * row], h + statistics[2 * row + 1]
    start_root(job.growth, job.scale, root, g, h)
    _give_rows(root, 0, count, _take_slot(work))


@inline
def _split(job: ExactJob, index: int, first: int) -> None:
    """Give a node the children `first` and `first + 1`, and deal its rows to them."""
    work, node = job.work, job.work.nodes[index]
    left, right, rows = work.nodes[first], work.nodes[first + 1], pointer(work.rows, node.first_row)
    _mark_sides(job, index)
    lefts = partition_in_place(rows, node.rows, pointer(work.sides, 0), row_of(work.scratch, 0))
    _give_rows(left, node.first_row, lefts, node.slot)
    _give_rows(right, node.first_row + lefts, node.rows - lefts, _take_slot(work))
    statistics, g, h = pointer(work.statistics, 0), 0, 0
    for place in range(lefts):
        g, h = g + statistics[2 * rows[place]], h + statistics[2 * rows[place] + 1]
    # Missing values are neither below nor above the others, so no constraint relates the two.
    direction = job.table.columns[node.feature].direction if node.threshold > -np.inf else 0.0
    start_children(penalty_of(job.growth, job.scale, node), node, left, right, g, h, direction)
    node.left = first


@inline
def _mark_sides(job: ExactJob, index: int) -> None:
    work, node = job.work, job.work.nodes[index]
    column, values = job.table.columns[node.feature], pointer(job.table.values, 0)
    levels = pointer(work.levels, index * work.levels.shape[1])
    rows, sides = pointer(work.rows, node.first_row), pointer(work.sides, 0)
    block = 0
    while work.blocks[block + 1] <= node.feature:
        block += 1
    span = pointer(row_of(work.spans, node.slot), 2 * block)
    entries, size = pointer(work.entries, span[0]), span[1] - span[0]
    side = goes_left(node, levels, values[column.common])
    for place in range(node.rows):
        sides[rows[place]] = side
    start = count_below(entries, size, column.missing << 32)
    for at in range(start, count_below(entries, size, column.end << 32)):
        sides[entries[at] & ROW] = goes_left(node, levels, values[entries[at] >> 32])


@inline
def _take_slot(work: ExactWorkspace) -> int:
    free = work.free_slots
    if free[_FREE]:
        free[_FREE] -= 1
        return free[_FIRST_FREE + free[_FREE]]
    free[_USED] += 1
    return free[_USED] - 1


@inline
def _release_slot(work: ExactWorkspace, slot: int) -> None:
    work.free_slots[_FIRST_FREE + work.free_slots[_FREE]] = slot
    work.free_slots[_FREE] += 1
