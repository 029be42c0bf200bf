"""A round of coordinate descent on the loss's quadratic approximation.

The gradients stay as they were at the start of the round. What is tracked is how far each margin
has moved since, which makes a row's gradient `gradient + hessian * moved`.
"""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.boosters.linear.design_matrix import LISTED, DesignMatrix
from boosting.growers.gradients import unpack
from boosting.jit.compiler import helper, inline, kernel
from boosting.jit.intrinsics import Pointer, pointer, pointer_as
from boosting.jit.team import Team, alone, tasks
from boosting.jit.vectors import Vector, convert, lane, load, splat, store

BLOCK = 8192  # Sums are made in blocks of this many entries, however many threads there are.

_LANES = 8
_FLAT = 1e-5  # A column with less curvature than this share of an average row's is left alone.


class Descent(NamedTuple):
    eta: float
    l1: float
    l2: float
    rows: int  # How many are learnt from.
    weights: Array  # (output, design column + 1), with the bias last.
    moved: Array  # (output, padded row)
    sums: Array  # Scratch: (output, block, 2).


class _OutputArrays(NamedTuple):
    """One output's share of the arrays."""

    pairs: Pointer
    moved: Pointer
    sums: Pointer


@inline
def _total(vector: Vector) -> float:
    total = 0.0
    for place in range(_LANES):
        total += lane(vector, place)
    return total


@tasks
def _bias_tasks(block: int, worker: int, rows: _OutputArrays, size: int) -> None:
    g_sum = h_sum = splat(0.0, _LANES)
    for row in range(block * BLOCK, min(size, (block + 1) * BLOCK), _LANES):
        gradient, hessian = unpack(load(rows.pairs, row, _LANES))
        g_sum, h_sum = g_sum + gradient, h_sum + hessian
    rows.sums[2 * block], rows.sums[2 * block + 1] = _total(g_sum), _total(h_sum)


@tasks
def _full_tasks(
    block: int,
    worker: int,
    rows: _OutputArrays,
    size: int,
    values: Pointer,
    last: Pointer,
    step: float,
) -> None:
    """Take a step along the column `last`, and in the same pass measure the column `values`."""
    g_sum = h_sum = splat(0.0, _LANES)
    for row in range(block * BLOCK, min(size, (block + 1) * BLOCK), _LANES):
        moved = load(rows.moved, row, _LANES) + _widened(last, row) * step
        store(rows.moved, row, moved)
        gradient, hessian = unpack(load(rows.pairs, row, _LANES))
        value = _widened(values, row)
        g_sum += (gradient + hessian * moved) * value
        h_sum += hessian * value * value
    rows.sums[2 * block], rows.sums[2 * block + 1] = _total(g_sum), _total(h_sum)


@inline
def _widened(values: Pointer, row: int) -> Vector:
    return convert(load(values, row, _LANES), np.float64)


@tasks
def _measure_tasks(
    block: int, worker: int, rows: _OutputArrays, size: int, values: Pointer, listed: Pointer
) -> None:
    floats, g_sum, h_sum = pointer_as(rows.pairs, np.float32), 0.0, 0.0
    for entry in range(block * BLOCK, min(size, (block + 1) * BLOCK)):
        row, value = np.int64(listed[entry]), np.float64(values[entry])
        hessian = np.float64(floats[2 * row + 1])
        g_sum += (floats[2 * row] + hessian * rows.moved[row]) * value
        h_sum += hessian * value * value
    rows.sums[2 * block], rows.sums[2 * block + 1] = g_sum, h_sum


@tasks
def _step_tasks(
    block: int,
    worker: int,
    rows: _OutputArrays,
    size: int,
    values: Pointer,
    listed: Pointer,
    step: float,
) -> None:
    for entry in range(block * BLOCK, min(size, (block + 1) * BLOCK)):
        rows.moved[listed[entry]] += values[entry] * step


@inline
def _blocks(size: int) -> int:
    return -(-size // BLOCK)


@inline
def _gather(rows: _OutputArrays, size: int) -> tuple[float, float]:
    g_sum = h_sum = 0.0
    for block in range(_blocks(size)):
        g_sum, h_sum = g_sum + rows.sums[2 * block], h_sum + rows.sums[2 * block + 1]
    return g_sum, h_sum


@helper
def _step(descent: Descent, weight: float, g_sum: float, h_sum: float, flat: float) -> float:
    """Toward the elastic net's optimum. As in XGBoost, no step carries a weight past the kink."""
    if h_sum <= flat:
        return 0.0
    g_sum, h_sum = g_sum + descent.l2 * weight, h_sum + descent.l2
    if weight >= g_sum / h_sum:
        return descent.eta * max(-(g_sum + descent.l1) / h_sum, -weight)
    return descent.eta * min(-(g_sum - descent.l1) / h_sum, -weight)


@tasks
def _output_tasks(
    output: int,
    worker: int,
    shared: Team,
    design: DesignMatrix,
    descent: Descent,
    order: Array,
    pairs: Array,
) -> None:
    team = shared if len(pairs) == 1 else alone(shared, worker)
    size, weights = pairs.shape[1], pointer(descent.weights, output * descent.weights.shape[1])
    rows = _OutputArrays(
        pointer(pairs, output * size),
        pointer(descent.moved, output * size),
        pointer(descent.sums, output * descent.sums.shape[1] * 2),
    )
    _bias_tasks(team, _blocks(size), (rows, size))
    g_sum, h_sum = _gather(rows, size)
    step = -descent.eta * g_sum / h_sum if h_sum else 0.0
    weights[len(order)] += step
    for row in range(size):
        rows.moved[row] = step
    flat = _FLAT * h_sum / descent.rows
    last, pending = pointer(design.full, 0), 0.0  # A step that `moved` does not hold yet.
    for turn in range(len(order)):
        column = order[turn]
        if design.places[column] != LISTED:
            values = pointer(design.full, design.places[column] * size)
            _full_tasks(team, _blocks(size), (rows, size, values, last, pending))
            g_sum, h_sum = _gather(rows, size)
            last, pending = values, _step(descent, weights[column], g_sum, h_sum, flat)
            weights[column] += pending
            if pending and (turn + 1 == len(order) or design.places[order[turn + 1]] == LISTED):
                _full_tasks(team, _blocks(size), (rows, size, last, last, pending))
                pending = 0.0
        else:
            first = design.starts[column]
            count = design.starts[column + 1] - first
            values, listed = pointer(design.values, first), pointer(design.rows, first)
            _measure_tasks(team, _blocks(count), (rows, count, values, listed))
            g_sum, h_sum = _gather(rows, count)
            step = _step(descent, weights[column], g_sum, h_sum, flat)
            weights[column] += step
            if step:
                _step_tasks(team, _blocks(count), (rows, count, values, listed, step))


@kernel
def descend(team: Team, design: DesignMatrix, descent: Descent, order: Array, pairs: Array) -> None:
    """Update the bias, then each design column in `order`; fill `descent.moved`.

    The team shares the outputs if there are several, and otherwise the rows of each column.
    """
    _output_tasks(team, len(pairs), (team, design, descent, order, pairs))
