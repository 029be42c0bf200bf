"""A round's gradients, as the integers that `cpu.fixed_point` makes of them."""

import math
from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.cpu.fixed_point import ALWAYS_WIDE, WIDE_IF_NEEDED
from boosting.cuda.blocks import bits_of, broadcast, float_sum, scan
from boosting.cuda.formulas import (
    derivatives,
    exp,
    is_sampled,
    softmax_derivatives,
    starves,
    tree_key,
    units_for,
)
from boosting.cuda.records import (
    DIVERGED,
    FIRST_ROUND,
    LOW_HALF,
    ROUND_IN_TURN,
    Loss,
    Sizes,
    tile_of,
)
from boosting.cuda.simt import (
    THREADS,
    TILE_ROWS,
    atomic_add,
    block,
    blocks,
    device,
    kernel,
    shared_int64,
    thread,
)
from boosting.growth import Growth
from boosting.jit.intrinsics import widen
from boosting.losses import GIVEN, SOFTMAX

ROOT_G, ROOT_H, ROOT_ROWS = range(3)  # Places in a tree's row of `roots`.
SPAN = TILE_ROWS // THREADS  # A thread's rows in a tile. A bit mask holds one fact of each.


@kernel()
def find_normalisers(sizes: Sizes, trial: Array, prepared: Array) -> None:
    """Softmax: each row's highest margin, and 1 over the sum of its powers."""
    for task in range(block(), len(prepared) * sizes.tiles, blocks()):
        fold, start, stop = tile_of(task, sizes)
        first = fold * sizes.outputs
        for row in range(start + thread(), stop, THREADS):
            top, total = trial[first, row], 0.0
            for tree in range(first + 1, first + sizes.outputs):
                top = max(top, trial[tree, row])
            for tree in range(first, first + sizes.outputs):
                total += exp(trial[tree, row] - top)
            prepared[fold, 0, row], prepared[fold, 1, row] = top, 1.0 / total


@device
def _key(growth: Growth, sizes: Sizes, counters: Array, output: int) -> Any:
    iteration = counters[FIRST_ROUND] + counters[ROUND_IN_TURN]
    return tree_key(growth.seed, iteration * sizes.outputs + output)


@device
def _pack(gradient: float, hessian: float) -> Any:
    low, high = np.float32(gradient).view(np.int32), np.float32(hessian).view(np.int32)
    return widen(high) << 32 | widen(low) & LOW_HALF


@device
def _unpack(pair: Any) -> tuple[Any, Any]:
    gradient, hessian = np.int32(pair).view(np.float32), np.int32(pair >> 32).view(np.float32)
    return np.float64(gradient), np.float64(hessian)


@device
def _exponent(value: float) -> Any:
    return (bits_of(value) >> 52) - 1023 if value > 0.0 else 0


@kernel()
def fill_gradients(
    sizes: Sizes,
    loss: Loss,
    growth: Growth,
    counters: Array,
    trees: Array,
    targets: Array,
    trial: Array,
    prepared: Array,
    units: Array,
    tallies: Array,
) -> None:
    """Leave float32 pairs in `units`, and tally each tile. `trial` holds the margins to fit."""
    shared = shared_int64()
    for task in range(block(), sizes.trees * sizes.tiles, blocks()):
        number, start, stop = tile_of(task, sizes)
        fold, output = trees[number].fold, trees[number].output
        key, g_sum, h_sum = _key(growth, sizes, counters, output), 0.0, 0.0
        g_log = h_log = g_rows = h_rows = 0
        for row in range(start + thread(), stop, THREADS):
            y, weight, pair = targets[fold, row].y, targets[fold, row].weight, widen(0)
            if weight > 0 and (loss.subsample >= 1 or is_sampled(key, row, loss.subsample)):
                if loss.kind == GIVEN:
                    g, h = prepared[fold, 0, row], prepared[fold, 1, row]
                elif loss.kind == SOFTMAX:
                    p = exp(trial[number, row] - prepared[fold, 0, row]) * prepared[fold, 1, row]
                    g, h = softmax_derivatives(p, y == output)
                else:
                    g, h = derivatives(loss.kind, loss.setting, trial[number, row], y)
                pair = _pack(g * weight, h * weight)
                g, h = _unpack(pair)
                g_sum, h_sum = g_sum + abs(g), h_sum + h
                g_log, h_log = g_log + _exponent(abs(g)), h_log + _exponent(h)
                g_rows, h_rows = g_rows + (1 if g != 0 else 0), h_rows + (1 if h != 0 else 0)
            units[0, number, row] = pair
        g_sum, h_sum = float_sum(shared, g_sum), float_sum(shared, h_sum)
        if trees[number].policy == WIDE_IF_NEEDED:
            g_log, h_log = scan(shared, g_log)[1], scan(shared, h_log)[1]
            g_rows, h_rows = scan(shared, g_rows)[1], scan(shared, h_rows)[1]
        if thread() == 0:
            tally = tallies[task]
            tally.gradient, tally.hessian, tally.g_log, tally.h_log = g_sum, h_sum, g_log, h_log
            tally.g_rows, tally.h_rows = g_rows, h_rows


@kernel()
def choose_units(
    sizes: Sizes, growth: Growth, counters: Array, trees: Array, tallies: Array, roots: Array
) -> None:
    shared = shared_int64()
    for number in range(block(), sizes.trees, blocks()):
        gradient = hessian = 0.0
        g_log = h_log = g_rows = h_rows = 0
        for task in range(number * sizes.tiles + thread(), (number + 1) * sizes.tiles, THREADS):
            tally = tallies[task]
            gradient, hessian = gradient + tally.gradient, hessian + tally.hessian
            g_log, h_log = g_log + tally.g_log, h_log + tally.h_log
            g_rows, h_rows = g_rows + tally.g_rows, h_rows + tally.h_rows
        gradient, hessian = float_sum(shared, gradient), float_sum(shared, hessian)
        g_log, h_log = scan(shared, g_log)[1], scan(shared, h_log)[1]
        g_rows, h_rows = scan(shared, g_rows)[1], scan(shared, h_rows)[1]
        if thread() == 0:
            tree, ready = trees[number], gradient + hessian < math.inf
            if not ready:  # The tree gets no rows, and the host raises at the end of the turn.
                atomic_add(counters, DIVERGED, 1)
                gradient = hessian = 1.0
            starved = starves(gradient, g_log, g_rows) or starves(hessian, h_log, h_rows)
            wide = tree.policy == ALWAYS_WIDE or (tree.policy == WIDE_IF_NEEDED and starved)
            tree.gradient = units_for(gradient, 61 if wide else 30)
            tree.hessian = units_for(hessian, 61 if wide else 31)
            tree.ready, tree.wide = 1 if ready else 0, 1 if wide else 0
            tree.key = _key(growth, sizes, counters, tree.output)
            roots[number, ROOT_G] = roots[number, ROOT_H] = roots[number, ROOT_ROWS] = 0


@kernel()
def round_gradients(
    sizes: Sizes, loss: Loss, trees: Array, units: Array, roots: Array, order: Array
) -> None:
    """Turn the pairs into integers, sum them, and list the rows that add anything."""
    shared = shared_int64()
    for task in range(block(), sizes.trees * sizes.tiles, blocks()):
        number, start, stop = tile_of(task, sizes)
        tree, first = trees[number], start + thread() * SPAN
        g_sum = h_sum = count = kept = 0
        for row in range(first, min(first + SPAN, stop) if tree.ready else first):
            pair = units[0, number, row]
            gradient, hessian = _unpack(pair)
            g, h = round(gradient * tree.gradient), round(hessian * tree.hessian)
            if tree.wide:
                units[0, number, row], units[1, number, row] = g, h
            else:
                units[0, number, row] = (g << 32) + h
            if g != 0 or h != 0 or (loss.searches_leaves and pair != 0):
                g_sum, h_sum = g_sum + g, h_sum + h
                count, kept = count + 1, kept | 1 << (row - first)
        g_sum, h_sum = scan(shared, g_sum)[1], scan(shared, h_sum)[1]
        before, total = scan(shared, count)
        place = 0
        if thread() == 0:
            atomic_add(roots, (number, ROOT_G), g_sum)
            atomic_add(roots, (number, ROOT_H), h_sum)
            place = atomic_add(roots, (number, ROOT_ROWS), total)
        place = broadcast(shared, place) + before
        for offset in range(SPAN):
            if kept >> offset & 1:
                order[0, number, place] = first + offset
                place += 1
