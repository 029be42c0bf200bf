"""Opening a root, and giving a node its children, with their rows and their memory."""

from boosting.arrays import WORD, Record
from boosting.growers.fixed_point import to_fixed_point
from boosting.growers.hist.workspace import (
    DIVERGED,
    NODES_USED,
    OVERFLOW,
    TOO_FEW_NODES,
    HistJob,
    release_slots,
    take_slots,
)
from boosting.growers.nodes import may_split, penalty_of, start_children, start_root
from boosting.growers.partition import bin_test, partition
from boosting.jit.compiler import inline
from boosting.jit.intrinsics import atomic_add, count_bits, pointer, row_of, widen
from boosting.jit.team import Team

NO_ROOM, LEAVES, OPEN = range(3)  # What `branch` made.


@inline
def open_root(team: Team, job: HistJob, output: int) -> bool:
    """Give a root its sums. If it may be split, it also gets its rows and its memory."""
    root, scale = job.work.nodes[output], to_fixed_point(team, job.fixed, job.growth, output)
    if not scale.ready:
        atomic_add(pointer(job.work.counters, OVERFLOW), DIVERGED)
        return False
    start_root(job.growth, scale, root, scale.g, scale.h)
    if not may_split(job.growth, scale, root):
        return False
    root.row_slot, root.histogram_slot = take_slots(job.work, team.leader)
    if root.row_slot < 0:
        return False
    rows, masks = row_of(job.work.row_sets, root.row_slot), row_of(job.fixed.masks, output)
    words = count = 0
    for word in range(job.fixed.masks.shape[1]):
        rows[2 * words], rows[2 * words + 1] = word * WORD, masks[word]
        words, count = words + (masks[word] != 0), count + count_bits(masks[word])
    root.words, root.rows = words, count
    return True


@inline
def branch(job: HistJob, worker: int, node: Record) -> int:
    """Give a node its children. They are OPEN, and have memory, if either may be split in turn."""
    work = job.work
    first = atomic_add(pointer(work.counters, NODES_USED), 2)
    if first + 2 > len(work.nodes):
        atomic_add(pointer(work.counters, OVERFLOW), TOO_FEW_NODES)
        return NO_ROOM
    if not add_children(job, node, first):
        release_slots(work, worker, node)
        return LEAVES
    right = work.nodes[first + 1]
    right.row_slot, right.histogram_slot = take_slots(work, worker)
    return NO_ROOM if right.row_slot < 0 else OPEN


@inline
def part_rows(job: HistJob, index: int) -> tuple[int, int]:
    """Deal a node's rows to its OPEN children. Returns the smaller one, and the larger, which
    inherits the histogram."""
    work, node = job.work, job.work.nodes[index]
    first = widen(node.left)
    left, right = work.nodes[first], work.nodes[first + 1]
    test = bin_test(node, widen(node.last_bin), pointer(work.levels, index * work.levels.shape[1]))
    rows, moved = row_of(work.row_sets, node.row_slot), row_of(work.row_sets, right.row_slot)
    parts = partition(job.columns, test, rows, widen(node.words), moved)
    left.row_slot, left.words, left.rows = node.row_slot, parts.left_words, parts.left_rows
    right.words, right.rows = parts.right_words, node.rows - parts.left_rows
    smaller, larger = (first, first + 1) if left.rows <= right.rows else (first + 1, first)
    work.nodes[smaller].histogram_slot = right.histogram_slot
    work.nodes[larger].histogram_slot = node.histogram_slot
    return smaller, larger


@inline
def add_children(job: HistJob, node: Record, first: int) -> bool:
    """Start the nodes `first` and `first + 1`. Returns whether either may be split in turn."""
    growth, scale = job.growth, job.fixed.scales[node.output]
    left, right = job.work.nodes[first], job.work.nodes[first + 1]
    node.left, left.output, right.output = first, node.output, node.output
    penalty = penalty_of(growth, scale, node)
    start_children(penalty, node, left, right, node.left_g, node.left_h, float(node.direction))
    return may_split(growth, scale, left) or may_split(growth, scale, right)
