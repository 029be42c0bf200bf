"""The rounds of a trained model once more, with its splits as they are and new leaves."""

from collections.abc import Iterator

import numpy as np

from boosting.boosters.base import Gradients
from boosting.growers.leaf_inputs import leaf_inputs, without_inputs
from boosting.growers.slopes import fit_leaves_kernel, prepare_fit, with_room_for_terms
from boosting.jit.references import Pinned
from boosting.jit.team import Team
from boosting.problem import Problem
from boosting.trees.forest import Forest, copy_nodes
from boosting.trees.linear_forest import LinearForest, Trees, copy_terms
from boosting.trees.predictor import Predictor
from boosting.trees.topology import generations, with_numbered_nodes

_ROUTED = 2**19  # Rows x trees whose leaves are found at a time.


def refit_trees(team: Team, problem: Problem, trees: Trees) -> Trees:
    """With leaves from the problem's training rows."""
    forest = LinearForest.of(trees).forest
    is_linear = problem.params.linear_tree
    fitted = LinearForest.join(list(_stretches(team, problem, forest)))
    _sum_up(fitted.forest, problem.params.reg_lambda)
    return fitted if is_linear else fitted.forest


def _stretches(team: Team, problem: Problem, forest: Forest) -> Iterator[LinearForest]:
    params, features, outputs = problem.params, problem.features[0], problem.outputs
    inputs = without_inputs(features)
    if params.linear_tree:
        inputs = leaf_inputs(features, problem.training, problem.weight)
    nodes = int(np.diff(forest.node_starts).max(initial=0))
    fit, gradients = Pinned(prepare_fit(params, inputs, team.size, nodes)), Gradients(problem)
    margins, batch = problem.margins[0], len(gradients.pairs)
    step = max(1, _ROUTED // margins.size) * outputs
    for start in range(0, forest.tree_count, step):
        part = forest.slice(start, start + step)
        found = np.zeros((part.tree_count, features.rows))
        Predictor(with_numbered_nodes(part)).add_to(found, features.table, team.size)
        leaves = found.astype(np.int32)
        trees = with_room_for_terms(part._replace(nodes=copy_nodes(part.nodes)))
        for tree in range(0, part.tree_count, outputs):
            for first in range(0, outputs, batch):
                pairs = gradients.at(team, margins, (start + tree) // outputs, first)
                own = margins[first : first + batch]
                fit_leaves_kernel(team, fit, trees, tree + first, leaves, pairs, own)
        yield copy_terms(trees)


def _sum_up(forest: Forest, l2: float) -> None:
    """Give each split the cover and the value that follow from its children's."""
    covers, values = forest.nodes["cover"], forest.nodes["value"]
    for splits, left in reversed(list(generations(forest))):
        covers[splits] = covers[left] + covers[left + 1]
        pull = sum(values[side] * (covers[side] + l2) for side in (left, left + 1))
        values[splits] = pull / np.maximum(covers[splits] + l2, np.finfo(float).tiny)
