"""The rounds of a trained model once more, with its splits as they are and new leaves."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.boosters.base import Gradients
from boosting.growers.gain import Penalty, leaf_value, smoothed
from boosting.growers.gradients import NOT_FINITE
from boosting.growers.leaf_inputs import leaf_inputs
from boosting.growers.slopes import fit_slopes, prepare_fit, with_room_for_terms
from boosting.jit.compiler import inline, kernel
from boosting.jit.intrinsics import Pointer, pointer, pointer_as, record_at, row_of, widen
from boosting.jit.references import Pinned
from boosting.jit.team import Team
from boosting.jit.vectors import convert, load, splat, store
from boosting.problem import Problem
from boosting.trees.forest import LEAF, Forest, copy_nodes
from boosting.trees.linear_forest import LinearForest, Trees, copy_terms
from boosting.trees.predictor import Predictor
from boosting.trees.topology import with_numbered_nodes

_ROUTED = 2**20  # Rows x trees whose leaves are found at a time.
_GRADIENT, _HESSIAN, _ROWS, _SUMS = 0, 1, 2, 4  # The places of a node's sums, and their number.


class _LeafRule(NamedTuple):
    eta: float
    l2: float
    l1: float
    max_step: float
    path_smooth: float
    adds_trees: bool  # Or else `fit_slopes` will.


def refit_trees(team: Team, problem: Problem, trees: Trees) -> Trees:
    """With leaves from the problem's training rows."""
    stretches = list(_stretches(team, problem, LinearForest.of(trees).forest))
    if not np.isfinite(problem.margins[0]).all():
        raise ValueError(NOT_FINITE)
    fitted = LinearForest.join(stretches)
    return fitted if problem.params.linear_tree else fitted.forest


def _stretches(team: Team, problem: Problem, forest: Forest) -> Iterator[Trees]:
    params, features, outputs = problem.params, problem.features[0], problem.outputs
    limits = params.reg_lambda, params.reg_alpha, params.max_delta_step or np.inf
    rule = _LeafRule(params.eta, *limits, params.path_smooth, not params.linear_tree)
    sums = np.empty((np.diff(forest.node_starts).max(initial=0), _SUMS))
    if params.linear_tree:
        inputs = leaf_inputs(features, problem.training, problem.weight)
        fit: Any = Pinned(prepare_fit(params, inputs, team.size, len(sums)))
    gradients, margins = Gradients(problem), problem.margins[0]
    step, batch = max(1, _ROUTED // margins.size) * outputs, len(gradients.pairs)
    for start in range(0, forest.tree_count, step):
        part = forest.slice(start, start + step)
        found = np.zeros((part.tree_count, features.rows))
        Predictor(with_numbered_nodes(part)).add_to(found, features.table, team.size)
        part, leaves = part._replace(nodes=copy_nodes(part.nodes)), found.astype(np.int32)
        linear = with_room_for_terms(part) if params.linear_tree else None
        for tree in range(0, part.tree_count, outputs):
            for first in range(0, outputs, batch):
                pairs = gradients.at(team, margins, (start + tree) // outputs, first)
                own = margins[first : first + batch]
                _fit_constants(rule, part, tree + first, leaves, pairs, own, sums)
                if linear:
                    fit_slopes(team, fit, linear, tree + first, leaves, pairs, own)
        yield copy_terms(linear) if linear else part


@kernel
def _fit_constants(
    rule: _LeafRule,
    trees: Forest,
    first_tree: int,
    leaves: Array,
    pairs: Array,
    margins: Array,
    sums: Array,
) -> None:
    """Write the values and covers of a tree for each row of `margins`, from `first_tree` on."""
    rows, totals = leaves.shape[1], pointer(sums, 0)
    for output in range(len(margins)):
        root, found = trees.node_starts[first_tree + output], row_of(leaves, first_tree + output)
        nodes, count = pointer(trees.nodes, root), trees.node_starts[first_tree + output + 1] - root
        for index in range(count):
            store(totals, _SUMS * index, splat(0.0, _SUMS))
        words = row_of(pairs, output)
        floats = pointer_as(words, np.float32)
        for row in range(rows):
            at = _SUMS * widen(found[row])
            store(totals, at, load(totals, at, 2) + convert(load(floats, 2 * row, 2), np.float64))
        for row in range(rows if rule.path_smooth else 0):
            totals[_SUMS * found[row] + _ROWS] += words[row] != 0
        _write_values(rule, nodes, count, totals)
        own = row_of(margins, output)
        for row in range(rows if rule.adds_trees else 0):
            own[row] += record_at(nodes, found[row]).value


@inline
def _write_values(rule: _LeafRule, nodes: Pointer, count: int, sums: Pointer) -> None:
    penalty = Penalty(rule.l2, rule.l1, 0.0, -rule.max_step, rule.max_step, True)
    for index in range(count - 1, -1, -1):
        node, own = record_at(nodes, index), pointer(sums, _SUMS * index)
        if node.feature != LEAF:
            left = pointer(sums, _SUMS * node.left)
            store(own, 0, load(left, 0, _SUMS) + load(left, _SUMS, _SUMS))
        node.cover, node.value = own[_HESSIAN], 0.0
        if node.cover:
            node.value = rule.eta * leaf_value(own[_GRADIENT], node.cover, penalty)
    for index in range(count if rule.path_smooth else 0):
        node, rows = record_at(nodes, index), sums[_SUMS * index + _ROWS]
        for side in range(0 if node.feature == LEAF else 2):
            child = record_at(nodes, node.left + side)
            share = child.cover / node.cover if node.cover else 0.0
            child.value = smoothed(child.value, node.value, rows * share, rule.path_smooth)
