"""Growing a round's trees from histograms.

With many outputs, each thread starts on whole trees. Otherwise the team works together on a node
while it outweighs the rest, and then each thread takes a subtree. A thread that runs out of work
asks for more through a mailbox. Alone, a thread goes depth first, smaller child first, which keeps
few histograms alive and those in the cache.
"""

import numpy as np

from boosting.growers.finalize import write_splits, write_values
from boosting.growers.gain import NO_SPLIT
from boosting.growers.hist.branching import LEAVES, OPEN, branch, open_root, part_rows
from boosting.growers.hist.node_splits import NO_SIBLING, choose_tree_lanes, find_best_splits
from boosting.growers.hist.root_histograms import build_roots
from boosting.growers.hist.shared_trees import grow_shared
from boosting.growers.hist.smoothing import smooth_paths
from boosting.growers.hist.workspace import (
    MAILBOX,
    NODES_USED,
    OVERFLOW,
    UNFINISHED,
    HistJob,
    release_all_slots,
    release_slots,
)
from boosting.growers.leaves import sum_remainders
from boosting.growers.nodes import is_to_split
from boosting.growers.params import UNLIMITED
from boosting.growers.sampling import tree_key
from boosting.jit.compiler import helper, inline, kernel
from boosting.jit.intrinsics import (
    Pointer,
    atomic_add,
    atomic_read,
    atomic_replace,
    pointer,
    row_of,
    widen,
)
from boosting.jit.team import Team, alone, is_dismissed, tasks, wait_once
from boosting.trees.forest import Forest

_CLOSED, _WANTED = -2, -1  # What the mailbox holds when it holds no node.


@inline
def grow_trees(team: Team, job: HistJob, first_tree: int, trees: Forest) -> int:
    """Grow a tree for each output. Returns 0, or which parts of the workspace were too small."""
    work, outputs = job.work, len(job.fixed.scales)
    work.counters[NODES_USED], work.counters[OVERFLOW] = outputs, 0
    for output in range(outputs):
        work.nodes[output].output, work.nodes[output].score = output, NO_SPLIT
        job.fixed.scales[output].key = tree_key(job.growth.seed, first_tree + output)
        work.queue[output] = output
    build_roots(team, job)
    by_tree, is_grown = outputs >= 2 * team.size, grow_shared(job.variation, team, job)
    for output in range(0 if is_grown else 1 if by_tree else outputs):
        release_all_slots(work)
        count, work.counters[MAILBOX] = outputs, _CLOSED
        if not by_tree:
            count = _grow(team, job, output)
            for place in range(count):
                work.queue[place] = _pop(job, row_of(work.open_nodes, 0), count - place, True)
        work.counters[UNFINISHED] = count
        _grow_queue(team, count + team.size if count else 0, (team, job, count))
    if not work.counters[OVERFLOW]:
        growth, scales, count = job.growth, job.fixed.scales, work.counters[NODES_USED]
        write_splits(growth, scales, work.nodes, count, work.levels, work.queue, trees)
        sums = work.last_bins, work.leaves, work.remainders
        sum_remainders(team, job.columns, job.cuts, trees, job.fixed, *sums)
        write_values(growth, scales, work.nodes, work.queue, work.remainders[0], trees)
        smooth_paths(job.variation, job, trees)
        for output in range(outputs):
            job.fixed.scales[output].ready = False
    return work.counters[OVERFLOW]


grow_trees_kernel = kernel(grow_trees)


@tasks
def _grow_queue(task: int, worker: int, team: Team, job: HistJob, count: int) -> None:
    """The first `count` tasks each grow a queued node. The others help until all is finished."""
    mailbox = pointer(job.work.counters, MAILBOX)
    unfinished = pointer(job.work.counters, UNFINISHED)
    waits = 0
    while atomic_read(unfinished):
        top = job.work.queue[task] if task < count else atomic_read(mailbox)
        if top == _CLOSED:
            atomic_replace(mailbox, _CLOSED, _WANTED)
        elif top == _WANTED:
            waits = wait_once(waits)
        elif task < count or atomic_replace(mailbox, top, _CLOSED):
            _grow(alone(team, worker), job, top)
            atomic_add(unfinished, -1)
            if task < count:
                return


@helper
def _grow(team: Team, job: HistJob, top: int) -> int:
    """Grow from a new root or an open node. Returns how many open nodes are left to share out."""
    work, growth, waiting = job.work, job.growth, row_of(job.work.open_nodes, team.leader)
    choose_tree_lanes(job, team.leader, widen(work.nodes[top].output))
    if work.nodes[top].score == NO_SPLIT:
        if not open_root(team, job, top):
            return 0
        find_best_splits(team, job, top, NO_SIBLING)
    count, leaves = _keep_if_open(team, job, top, 0), 1
    any_order = growth.max_leaves == UNLIMITED
    while count and leaves < growth.max_leaves and not is_dismissed(team):
        if any_order and team.size > 1 and _can_share_out(job, waiting, count, team.size):
            return count
        if any_order and team.size == 1 and count > 1:
            count = _give_if_wanted(job, waiting, count)
        index = _pop(job, waiting, count, team.size > 1)
        count, leaves = _split(team, job, index, count - 1), leaves + 1
        if count < 0:
            return 0
    for place in range(count):
        release_slots(work, team.leader, work.nodes[waiting[place]])
    return 0


@inline
def _give_if_wanted(job: HistJob, waiting: Pointer, count: int) -> int:
    """Hand the oldest waiting node, which has the most work below it, to an idle thread."""
    mailbox = pointer(job.work.counters, MAILBOX)
    if atomic_read(mailbox) != _WANTED:
        return count
    atomic_add(pointer(job.work.counters, UNFINISHED), 1)
    if not atomic_replace(mailbox, _WANTED, waiting[0]):
        atomic_add(pointer(job.work.counters, UNFINISHED), -1)
        return count
    for place in range(count - 1):
        waiting[place] = waiting[place + 1]
    return count - 1


@inline
def _keep_if_open(team: Team, job: HistJob, index: int, count: int) -> int:
    """Add a node to the `count` waiting ones if it is to be split. Returns the new count."""
    node = job.work.nodes[index]
    if is_to_split(job.growth, node):
        row_of(job.work.open_nodes, team.leader)[count] = index
        return count + 1
    release_slots(job.work, team.leader, node)
    return count


@inline
def _can_share_out(job: HistJob, waiting: Pointer, count: int, threads: int) -> bool:
    total = largest = 0
    for place in range(count):
        rows = job.work.nodes[waiting[place]].rows
        total, largest = total + rows, max(largest, rows)
    return 10 * largest * threads <= 19 * total


@helper
def _pop(job: HistJob, waiting: Pointer, count: int, largest_first: bool) -> int:
    """Remove the node to split next. Only under a limit on leaves does the order shape the tree."""
    chosen, is_limited = count - 1, job.growth.max_leaves < UNLIMITED
    if is_limited or largest_first:
        top = -np.inf
        for place in range(count):
            node = job.work.nodes[waiting[place]]
            urgency = node.gain if job.growth.by_gain else -float(waiting[place])
            urgency = urgency if is_limited else float(node.rows)
            if urgency > top:
                chosen, top = place, urgency
    index, waiting[chosen] = waiting[chosen], waiting[count - 1]
    return index


@inline
def _split(team: Team, job: HistJob, index: int, count: int) -> int:
    """Give a node its children. Returns the new count of waiting nodes, or -1 if out of room."""
    made = branch(job, team.leader, job.work.nodes[index])
    if made != OPEN:
        return count if made == LEAVES else -1
    smaller, larger = part_rows(job, index)
    find_best_splits(team, job, smaller, larger)
    return _keep_if_open(team, job, smaller, _keep_if_open(team, job, larger, count))
