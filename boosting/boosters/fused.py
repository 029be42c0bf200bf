"""Plain boosting on histograms, with many rounds in one call of a kernel.

On a small table, returning to Python three times a round would cost as much as the trees, and the
threads of several folds would wait for each other there.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.boosters.base import batch_size
from boosting.boosters.gbtree import GradientBoosting
from boosting.growers.finalize import append_trees, blank_forest, has_room, written_part
from boosting.growers.gradients import Targets, TreeBatch, fill_gradients
from boosting.growers.hist.grower import HistGrower
from boosting.growers.hist.tree_building import grow_trees
from boosting.growers.hist.workspace import HistJob
from boosting.growers.leaves import add_leaves
from boosting.growers.params import is_hist
from boosting.jit.compiler import inline, kernel
from boosting.jit.intrinsics import pointer, row_of
from boosting.jit.team import Team, is_dismissed
from boosting.objectives.registry import GIVEN, code_of
from boosting.params import Params
from boosting.problem import Problem
from boosting.trees.forest import Forest

_CALL_SECONDS = 0.003
_MOST_ROUNDS = 64
_NOTED_MARGINS = 2**17
_KEPT_NODES = 2**13


def has_plain_rounds(params: Params) -> bool:
    """Whether a round needs nothing but compiled gradients, its trees and their sum."""
    needs_more = params.traits.drops_trees or params.loss.searches_leaves or params.linear_tree
    is_compiled = code_of(params.loss) != GIVEN
    return params.grows_trees and is_hist(params) and is_compiled and not needs_more


def can_fuse(problem: Problem) -> bool:
    params, outputs = problem.params, problem.outputs
    return has_plain_rounds(params) and batch_size(params, outputs) == outputs


class _Course(NamedTuple):
    """What rounds read and write, besides the grower's memory."""

    targets: Targets
    normalisers: Array
    margins: Array
    watched: Array  # The rows of the first table that are scored ...
    noted: Array  # ... and their margins: (round, output, row).


class FusedBoosting(GradientBoosting):
    def __init__(self, problem: Problem, grower: HistGrower) -> None:
        super().__init__(problem, grower)
        self._hist, self._pace = grower, 1
        numbers = np.arange(problem.features[0].rows if problem.eval_sets else 0)
        own = [numbers[:0] if each.table else numbers[each.rows] for each in problem.eval_sets]
        watched = np.concatenate([numbers[:0], *own])
        rounds = int(np.clip(_NOTED_MARGINS // (len(watched) * self.outputs + 1), 1, _MOST_ROUNDS))
        noted = np.empty((rounds, self.outputs, len(watched)))
        self._noted = np.split(noted, np.cumsum([len(rows) for rows in own[:-1]], dtype=int), 2)
        targets, normalisers = self.gradients.targets, self.gradients.normalisers
        self._course = _Course(targets, normalisers, self.margins[0], watched, noted)
        self._kept = blank_forest(0, 0, 0)

    def advance(self, team: Team, iteration: int, most: int) -> Iterator[list[Array]]:
        began, outputs = time.perf_counter(), self.outputs
        trees = self._run(team, self.problem.first_tree(iteration), min(most, self._pace))
        made = trees.tree_count // outputs
        fitting = made * _CALL_SECONDS / (time.perf_counter() - began + 1e-9)
        self._pace = max(1, min(int(fitting), len(self._course.noted)))
        self._rounds.append(trees)
        for number in range(made):
            for table, margins in enumerate(self.margins[1:], 1):
                own = trees.slice(number * outputs, (number + 1) * outputs)
                self._hist.add(team, own, table, margins)
            yield [
                self.problem.margins_of(each.table, each.rows) if each.table else noted[number]
                for each, noted in zip(self.problem.eval_sets, self._noted, strict=False)
            ]

    def body(self, rounds: int) -> Forest:
        return Forest.join(self._rounds).slice(0, rounds * self.outputs)

    def _run(self, team: Team, first_tree: int, rounds: int) -> Forest:
        """Up to so many rounds: none, if the first needed more memory."""
        job, room = self._hist.memory(team, self.gradients.pairs)
        if len(self._kept.nodes) != (nodes := len(room.nodes) + _KEPT_NODES):
            trees = len(self._course.noted) * self.outputs
            self._kept = blank_forest(trees, nodes, 2 * len(room.levels))
        made, lacking = make_rounds(team, job, self._course, first_tree, rounds, room, self._kept)
        if lacking:
            self._hist.enlarge(team, lacking)
        return written_part(self._kept, made * self.outputs)


@kernel
def make_rounds(
    team: Team,
    job: HistJob,
    course: _Course,
    first_tree: int,
    rounds: int,
    room: Forest,
    kept: Forest,
) -> tuple[int, int]:
    """Returns how many rounds `kept` holds, and what `grow_trees` lacked for the next."""
    margins, outputs = course.margins, len(course.margins)
    for made in range(rounds):
        if is_dismissed(team) or not has_room(kept, made * outputs, room):
            return made, 0
        for output in range(outputs):
            job.fixed.scales[output].ready = False
        batch = TreeBatch(first_tree + made * outputs, 0, course.normalisers)
        fill_gradients(team, course.targets, margins, margins, batch, job.fixed.pairs)
        lacking = grow_trees(team, job, batch.first_tree, room)
        if lacking:
            return made, lacking
        add_leaves(team, room, job.work.leaves, margins)
        append_trees(kept, made * outputs, room)
        _note(course, made)
    return rounds, 0


@inline
def _note(course: _Course, made: int) -> None:
    rows, count = pointer(course.watched, 0), len(course.watched)
    for output in range(len(course.margins)):
        margins = row_of(course.margins, output)
        noted = pointer(row_of(course.noted, made), output * count)
        for place in range(count):
            noted[place] = margins[rows[place]]
