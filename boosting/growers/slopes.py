"""Slopes for the leaves of finished trees: a Newton step under a ridge penalty.

A leaf's columns are centred on their means, weighted by the hessians, so its constant stays as
it is, and the slopes are solved apart from it. One thread fits a whole leaf, in the order of its
rows, so the number of threads cannot change a bit.
"""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array, Record, aligned
from boosting.growers.gradients import unpack
from boosting.growers.leaf_inputs import LeafInputs
from boosting.jit.compiler import inline, kernel
from boosting.jit.intrinsics import (
    Pointer,
    pointer,
    pointer_as,
    record_at,
    row_of,
    stack_array,
    widen,
)
from boosting.jit.team import Team, tasks
from boosting.jit.vectors import Vector, lane, load, splat, store, swap_lanes, where
from boosting.params import Params
from boosting.trees.forest import LEAF, Forest
from boosting.trees.linear_forest import TERM, LinearForest, deviation

MOST_TERMS = 8  # A deeper leaf takes the columns nearest to the root.

_LANES = 8
_SQUARE = MOST_TERMS * MOST_TERMS
_GRADIENTS, _HESSIANS, _SPARE, _COLUMNS = range(4)  # The rows of a worker's scratch.
_DEPENDENT = 1e-9  # A column gets no slope if the earlier ones explain all but this of it.


class SlopeFit(NamedTuple):
    """The settings and the memory of `fit_slopes`."""

    inputs: LeafInputs
    eta: float
    max_step: float  # Of a leaf's output, eta included.
    ridge: float
    order: Array  # int32: the rows, by leaf.
    ends: Array  # int64 per node: where its rows end in `order`.
    counts: Array  # int64 per node: its terms.
    scratch: Array  # (worker, kind, one leaf's row)


def prepare_fit(params: Params, inputs: LeafInputs, workers: int, nodes: int) -> SlopeFit:
    """For trees of up to so many nodes."""
    size = (inputs.rows // _LANES + 2) * _LANES
    return SlopeFit(
        inputs,
        params.eta,
        params.eta * params.max_delta_step or np.inf,
        params.linear_lambda,
        np.empty(inputs.rows, np.int32),
        np.empty(nodes, np.int64),
        np.empty(nodes, np.int64),
        aligned((workers, _COLUMNS + MOST_TERMS, size), np.float64),
    )


def with_room_for_terms(forest: Forest) -> LinearForest:
    """For `fit_slopes` to fill."""
    count = len(forest.nodes)
    return LinearForest(forest, np.empty(count * MOST_TERMS, TERM), np.zeros(count + 1, np.int64))


@kernel
def fit_slopes(
    team: Team,
    fit: SlopeFit,
    trees: LinearForest,
    first_tree: int,
    leaves: Array,
    pairs: Array,
    margins: Array,
) -> None:
    """Fit a tree for each row of `margins`, from `first_tree` on, and add it to them. Earlier trees
    must have their terms. `leaves` is int32 (tree, row), and `pairs` are the gradients."""
    for output in range(len(margins)):
        root = trees.forest.node_starts[first_tree + output]
        count = trees.forest.node_starts[first_tree + output + 1] - root
        nodes, starts = pointer(trees.forest.nodes, root), pointer(trees.term_starts, root)
        slots = pointer(trees.terms, starts[0])  # MOST_TERMS for each node, until they are packed.
        _list_columns(fit, nodes, count, slots)
        _sort_rows(fit, row_of(leaves, first_tree + output), count)
        _fit_nodes(team, count, (fit, nodes, slots, row_of(pairs, output), row_of(margins, output)))
        for index in range(count):
            kept = starts[index]
            for place in range(fit.counts[index]):
                slot = starts[0] + index * MOST_TERMS + place
                if trees.terms[slot].slope:
                    trees.terms[kept] = trees.terms[slot]
                    kept += 1
            starts[index + 1] = kept


@inline
def _list_columns(fit: SlopeFit, nodes: Pointer, count: int, slots: Pointer) -> None:
    """Give each leaf a term for each column on its path that can take a slope."""
    fit.counts[0] = 0
    for index in range(count):
        node, known = record_at(nodes, index), fit.counts[index]
        if node.feature == LEAF:
            continue
        is_new = known < MOST_TERMS and fit.inputs.columns[node.feature].unit > 0
        for child in range(node.left, node.left + 2):
            for place in range(known):
                feature = record_at(slots, index * MOST_TERMS + place).feature
                record_at(slots, child * MOST_TERMS + place).feature = feature
                is_new = is_new and feature != node.feature
            if is_new:
                record_at(slots, child * MOST_TERMS + known).feature = node.feature
            fit.counts[child] = known + is_new
        fit.counts[index] = 0


@inline
def _sort_rows(fit: SlopeFit, found: Pointer, count: int) -> None:
    ends, order, total = pointer(fit.ends, 0), pointer(fit.order, 0), 0
    for index in range(count):
        ends[index] = 0
    for row in range(fit.inputs.rows):
        ends[found[row]] += 1
    for index in range(count):
        ends[index], total = total, total + ends[index]
    for row in range(fit.inputs.rows):
        place = ends[found[row]]
        ends[found[row]], order[place] = place + 1, row


class _Leaf(NamedTuple):
    """The rows of one leaf. Its scratch is filled up to whole vectors with rows of no weight."""

    rows: Pointer
    size: int
    scratch: Pointer
    step: int


@inline
def _line(leaf: _Leaf, kind: int) -> Pointer:
    return pointer(leaf.scratch, kind * leaf.step)


@tasks
def _fit_nodes(
    index: int,
    worker: int,
    fit: SlopeFit,
    nodes: Pointer,
    slots: Pointer,
    pairs: Pointer,
    margins: Pointer,
) -> None:
    node, terms = record_at(nodes, index), pointer(slots, index * MOST_TERMS)
    if node.feature != LEAF:
        return
    first, scratch = fit.ends[index - 1] if index else 0, row_of(fit.scratch, worker)
    leaf = _Leaf(pointer(fit.order, first), fit.ends[index] - first, scratch, fit.scratch.shape[2])
    count, hessian = fit.counts[index], _gather_gradients(leaf, pairs)
    for place in range(count):
        _gather_column(fit.inputs, leaf, record_at(terms, place), _line(leaf, _COLUMNS + place))
    _solve(fit, leaf, terms, count, hessian)
    _restrain(terms, count, fit.eta, max(0.0, fit.max_step - abs(node.value)))
    totals = _line(leaf, _SPARE)
    for row in range(0, leaf.size, _LANES):
        total = splat(node.value, _LANES)
        for place in range(count):
            total += (
                load(_line(leaf, _COLUMNS + place), row, _LANES) * record_at(terms, place).slope
            )
        store(totals, row, total)
    for row in range(leaf.size):
        margins[leaf.rows[row]] += totals[row]
    for place in range(count):
        term = record_at(terms, place)
        unit = fit.inputs.columns[term.feature].unit  # A power of two, so this rounds nothing.
        term.slope, term.centre = term.slope * unit, term.centre / unit
        term.low, term.high = term.low / unit, term.high / unit


@inline
def _total(lanes: Vector) -> float:
    lanes += swap_lanes(lanes, 4)
    lanes += swap_lanes(lanes, 2)
    return lane(lanes, 0) + lane(lanes, 1)  # type: ignore[no-any-return]


@inline
def _least(lanes: Vector) -> float:
    lanes = min(lanes, swap_lanes(lanes, 4))
    lanes = min(lanes, swap_lanes(lanes, 2))
    return lane(min(lanes, swap_lanes(lanes, 1)), 0)  # type: ignore[no-any-return]


@inline
def _dot(one: Pointer, other: Pointer, size: int) -> float:
    sums = splat(0.0, _LANES)
    for row in range(0, size, _LANES):
        sums += load(one, row, _LANES) * load(other, row, _LANES)
    return _total(sums)


@inline
def _gather_gradients(leaf: _Leaf, pairs: Pointer) -> float:
    """Returns the sum of the hessians."""
    own = pointer_as(_line(leaf, _SPARE), np.int64)
    for row in range(leaf.size):
        own[row] = pairs[leaf.rows[row]]
    store(own, leaf.size, splat(0, _LANES))
    hessians = splat(0.0, _LANES)
    for row in range(0, leaf.size, _LANES):
        gradient, hessian = unpack(load(own, row, _LANES))
        store(_line(leaf, _GRADIENTS), row, gradient)
        store(_line(leaf, _HESSIANS), row, hessian)
        hessians += hessian
    return _total(hessians)


@inline
def _gather_column(inputs: LeafInputs, leaf: _Leaf, term: Record, line: Pointer) -> None:
    """Find the term's centre and range in its column's unit, and leave each row's `deviation`."""
    column, first = inputs.columns[term.feature], term.feature * inputs.column_step
    singles = pointer(pointer_as(pointer(inputs.table, 0), np.float32), first)
    doubles = pointer(pointer_as(pointer(inputs.table, 0), np.float64), first)
    step, is_float32 = inputs.row_step, inputs.is_float32
    for row in range(leaf.size):
        at = widen(leaf.rows[row]) * step
        line[row] = np.float64(singles[at]) if is_float32 else doubles[at]
    store(line, leaf.size, splat(0.0, _LANES))
    masses = sums = splat(0.0, _LANES)
    lows, highs = splat(column.high, _LANES), splat(column.low, _LANES)
    for row in range(0, leaf.size, _LANES):
        values = load(line, row, _LANES) * column.unit
        store(line, row, values)
        mass = where(values == values, load(_line(leaf, _HESSIANS), row, _LANES), 0.0)
        values = min(max(values, column.low), column.high)
        masses, sums = masses + mass, sums + mass * (values - column.low)
        lows = where(mass > 0.0, min(lows, values), lows)
        highs = where(mass > 0.0, max(highs, values), highs)
    low, high = _least(lows), -_least(-highs)
    centre = min(max(column.low + _total(sums) / _total(masses), low), high)
    if not low < high:
        centre = low = high = 0.0
    term.centre, term.low, term.high = centre, low, high
    for row in range(0, leaf.size, _LANES):
        store(line, row, deviation(load(line, row, _LANES), centre, low, high))


@inline
def _solve(fit: SlopeFit, leaf: _Leaf, terms: Pointer, count: int, hessian: float) -> None:
    """The slopes and their gains, by an LDL' factorisation that takes in one column at a time."""
    lower, pivots = stack_array(np.float64, _SQUARE), stack_array(np.float64, MOST_TERMS)
    weighted = _line(leaf, _SPARE)
    for place in range(count):
        term, line = record_at(terms, place), _line(leaf, _COLUMNS + place)
        for row in range(0, leaf.size, _LANES):
            hessians = load(_line(leaf, _HESSIANS), row, _LANES)
            store(weighted, row, load(line, row, _LANES) * hessians)
        own = _dot(weighted, line, leaf.size)
        pivot = own + fit.ridge * own / hessian  # As if the column had a variance of 1 here.
        pull = -_dot(_line(leaf, _GRADIENTS), line, leaf.size)
        factors = pointer(lower, place * MOST_TERMS)
        for other in range(place):
            shared = _dot(weighted, _line(leaf, _COLUMNS + other), leaf.size)
            for earlier in range(other):
                shared -= factors[earlier] * lower[other * MOST_TERMS + earlier] * pivots[earlier]
            factors[other] = shared / pivots[other] if pivots[other] else 0.0
            pivot -= factors[other] * shared
            pull -= shared * record_at(terms, other).slope
        pivots[place] = pivot if own > 0 and pivot > _DEPENDENT * own else 0.0
        term.slope = pull / pivot if pivots[place] else 0.0
        term.gain = pull * term.slope
    for place in range(count - 1, 0, -1):
        for other in range(place):
            factor = lower[place * MOST_TERMS + other]
            record_at(terms, other).slope -= factor * record_at(terms, place).slope


@inline
def _restrain(terms: Pointer, count: int, eta: float, room: float) -> None:
    """Shorten the slopes by `eta`, or by more, so that together they add no more than `room`."""
    reach = 0.0
    for place in range(count):
        term = record_at(terms, place)
        reach += abs(term.slope) * max(term.high - term.centre, term.centre - term.low)
    factor = room / reach if eta * reach > room else eta
    for place in range(count):
        record_at(terms, place).slope *= factor
