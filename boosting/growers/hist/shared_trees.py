"""Growing trees in which a set of nodes shares each split.

A set holds the nodes of a level in a symmetric tree, the nodes at one place in the trees of all
classes, or both. A node that its set's split does not suit stays whole, and goes on with the side
that would have had more of its weight. The results are ordinary trees.

The waiting nodes lie on a stack, where a set is a run of nodes with the same `path`.
"""

from boosting.growers.gain import NO_SPLIT
from boosting.growers.hist.branching import NO_ROOM, OPEN, branch, open_root, part_rows
from boosting.growers.hist.node_splits import NO_SIBLING, choose_tree_lanes, complete_histograms
from boosting.growers.hist.splitting_shared import NodeSet, find_shared_split
from boosting.growers.hist.workspace import OVERFLOW, HistJob, release_all_slots, release_slots
from boosting.growers.nodes import is_to_split, may_split
from boosting.growers.params import Variation
from boosting.jit.compiler import helper, inline, optional
from boosting.jit.hashing import derive
from boosting.jit.intrinsics import Pointer, pointer, row_of, widen
from boosting.jit.team import Team, alone, is_dismissed, tasks


@optional
def grow_shared(variation: Variation, team: Team, job: HistJob) -> bool:
    """Grow all trees, if their nodes are to share splits. Returns whether they are."""
    if not (variation.by_level or variation.by_output):
        return False
    outputs = len(job.fixed.scales)
    together = outputs if variation.by_output else 1
    for output in range(0, outputs, together):
        _grow(team, job, output, together, variation.by_level)
    return True


@inline
def _grow(team: Team, job: HistJob, output: int, together: int, by_level: bool) -> None:
    work, waiting, count = job.work, row_of(job.work.open_nodes, 0), 0
    release_all_slots(work)
    for worker in range(team.size):
        choose_tree_lanes(job, worker, output)
    for root in range(output, output + together):
        if open_root(team, job, root):
            complete_histograms(team, job, root, NO_SIBLING)
            waiting[count], count = root, count + 1
    while count and not work.counters[OVERFLOW] and not is_dismissed(team):
        start, path = count - 1, work.nodes[waiting[count - 1]].path
        while start and work.nodes[waiting[start - 1]].path == path:
            start -= 1
        nodes = NodeSet(pointer(waiting, start), count - start, output, together)
        find_shared_split(team, job, nodes)
        count = start + _split(team, job, nodes, by_level)


@inline
def _split(team: Team, job: HistJob, nodes: NodeSet, by_level: bool) -> int:
    """Put the sets that follow a set in its place. Returns how many nodes they have."""
    work, members, path = job.work, nodes.members, job.work.nodes[nodes.members[0]].path
    paths = derive(path, 0), derive(path, 0 if by_level else 1)
    parents = count = 0
    is_taken = False
    for place in range(nodes.size):
        index = members[place]
        if not is_to_split(job.growth, work.nodes[index]):
            members[count], count = index, count + 1
            continue
        made, is_taken = branch(job, team.leader, work.nodes[index]), True
        if made == NO_ROOM:
            return 0
        if made == OPEN:
            work.queue[parents], parents = index, parents + 1
    for place in range(count):  # These stay whole. If all do, the set ends here.
        node = work.nodes[members[place]]
        node.depth = node.depth + 1 if is_taken else job.growth.max_depth
        node.path, node.score = paths[int(2 * node.left_h < node.h)], NO_SPLIT
    if parents >= 2 * team.size:
        _fill_each(team, parents, (team, job))
    else:
        for place in range(parents):
            _fill_children(team, job, work.queue[place])
    for place in range(parents):
        for side in range(2):
            child = widen(work.nodes[work.queue[place]].left) + side
            work.nodes[child].path, members[count], count = paths[side], child, count + 1
    return _regroup(job, team.leader, members, count, paths[0])


@tasks
def _fill_each(task: int, worker: int, team: Team, job: HistJob) -> None:
    _fill_children(alone(team, worker), job, job.work.queue[task])


@helper
def _fill_children(team: Team, job: HistJob, index: int) -> None:
    smaller, larger = part_rows(job, index)
    complete_histograms(team, job, smaller, larger)


@inline
def _regroup(job: HistJob, worker: int, members: Pointer, count: int, left_path: int) -> int:
    """Keep the nodes that may still be split, those on the left first. Returns their number."""
    left = kept = 0
    for place in range(count):
        index, node = members[place], job.work.nodes[members[place]]
        if node.rows > 1 and may_split(job.growth, job.fixed.scales[node.output], node):
            members[kept] = index
            if node.path == left_path:
                members[kept], members[left], left = members[left], index, left + 1
            kept += 1
        else:
            release_slots(job.work, worker, node)
    return kept
