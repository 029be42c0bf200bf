"""Leaf values for absolute error and quantile loss: the quantile of each leaf's residuals."""

import numpy as np

from boosting.arrays import Array
from boosting.growers.gain import Penalty, child_bounds
from boosting.jit.compiler import helper, kernel
from boosting.jit.intrinsics import Pointer, pointer
from boosting.jit.team import Team, tasks
from boosting.trees.forest import LEAF, Forest


def leaf_quantiles(
    team: Team,
    tree: Forest,
    leaves: Array,
    rows: Array,
    residuals: Array,
    weight: Array | None,
    level: float,
    directions: Array,
) -> Array:
    """A value for each node. `leaves` holds each row's node number; only `rows` count."""
    count = len(tree.nodes)
    values, ends = np.zeros(count), np.zeros(count + 1, np.int64)
    weights = np.empty(0) if weight is None else np.array(weight)
    grouped = np.empty((len(rows), 2))
    _group_by_leaf(team, leaves, rows, residuals, weights, level, grouped, ends, values)
    fill_branches(tree.nodes, directions, np.empty((count, 2)), values)
    return values


@kernel
def _group_by_leaf(
    team: Team,
    leaves: Array,
    rows: Array,
    residuals: Array,
    weights: Array,
    level: float,
    grouped: Array,
    ends: Array,
    values: Array,
) -> None:
    cursors, pairs = pointer(ends, 0), pointer(grouped, 0)
    for row in rows:
        cursors[int(leaves[row]) + 1] += 1
    for node in range(len(values)):
        cursors[node + 1] += cursors[node]
    for row in rows:
        at = cursors[int(leaves[row])]
        pairs[2 * at], pairs[2 * at + 1] = residuals[row], weights[row] if len(weights) else 1.0
        cursors[int(leaves[row])] = at + 1
    _quantiles(team, len(values), (grouped, ends, level, values))


@tasks
def _quantiles(
    node: int, worker: int, grouped: Array, ends: Array, level: float, values: Array
) -> None:
    start = ends[node - 1] if node else 0
    if ends[node] > start:
        values[node] = _quantile(pointer(grouped, 2 * start), ends[node] - start, level)


@helper
def _quantile(pairs: Pointer, count: int, level: float) -> float:
    """The least value with `level` of the weight at or below it, by quickselect on (value, weight).
    If a whole interval minimises the loss, its middle."""
    wanted, low, high, above = 0.0, 0, count, np.inf
    for place in range(count):
        wanted += pairs[2 * place + 1]
    wanted *= level
    while True:
        pivot = pairs[(low + high) // 2 * 2]
        equal, lighter = _move_below(pairs, low, high, pivot)
        if equal > low and lighter >= wanted:
            high, above = equal, pivot
            continue
        larger, same = _move_below(pairs, equal, high, np.nextafter(pivot, np.inf))
        if larger < high and lighter + same < wanted:
            low, wanted = larger, wanted - lighter - same
            continue
        for place in range(larger, high):
            above = min(above, pairs[2 * place])
        return pivot / 2 + above / 2 if lighter + same == wanted and above < np.inf else pivot


@helper
def _move_below(pairs: Pointer, low: int, high: int, pivot: float) -> tuple[int, float]:
    """Bring values under `pivot` to the front. Returns where they end, and their weight."""
    border, mass = low, 0.0
    for place in range(low, high):
        value, weight = pairs[2 * place], pairs[2 * place + 1]
        pairs[2 * place], pairs[2 * place + 1] = pairs[2 * border], pairs[2 * border + 1]
        pairs[2 * border], pairs[2 * border + 1] = value, weight
        border, mass = border + (value < pivot), mass + weight * (value < pivot)
    return border, mass


@kernel
def fill_branches(nodes: Array, directions: Array, bounds: Array, values: Array) -> None:
    """Give each split its children's mean; then clip, since quantiles know no constraints."""
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        if node.feature != LEAF:
            share = nodes[node.left].cover / node.cover
            values[index] = share * values[node.left] + (1 - share) * values[node.left + 1]
    bounds[0, 0], bounds[0, 1] = -np.inf, np.inf
    for index in range(len(nodes)):
        node, low, high = nodes[index], bounds[index, 0], bounds[index, 1]
        values[index] = min(max(values[index], low), high)
        if node.feature != LEAF:
            left, right = node.left, node.left + 1
            bounds[left, 0], bounds[left, 1], bounds[right, 0], bounds[right, 1] = child_bounds(
                min(max(values[left], low), high),
                min(max(values[right], low), high),
                directions[node.feature]
                if node.threshold > -np.inf
                else 0.0,  # Missing has no order.
                Penalty(0.0, 0.0, 0.0, low, high, True),
            )
