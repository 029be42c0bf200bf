"""A round's gradients, as the integers that `growers.fixed_point` makes of them."""

import math
from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.cuda import simt
from boosting.cuda.blocks import broadcast, float_sum, scan
from boosting.cuda.formulas import (
    derivatives,
    dither,
    exp,
    go_wide,
    is_faint,
    is_sampled,
    is_starved,
    pack_remainders,
    round_units,
    softmax_derivatives,
    tree_key,
    units_for,
    widened,
)
from boosting.cuda.records import (
    DIVERGED,
    FIRST_ROUND,
    LOW_HALF,
    ROUND_IN_TURN,
    RoundSettings,
    Sizes,
    tile_of,
)
from boosting.cuda.simt import THREADS, device, kernel
from boosting.cuda.tiles import TILE_BYTES, mark, part, parted
from boosting.growers.fixed_point import (
    CENSUS,
    FAINT_ROWS,
    FAINTER,
    FAINTER_ROWS,
    FEW_UNITS,
    GRADIENT_BITS,
    HESSIAN_BITS,
    LIGHT_MASS,
    ROWS,
)
from boosting.growers.params import Growth
from boosting.jit.intrinsics import widen
from boosting.objectives.registry import GIVEN, SOFTMAX

ROOT_G, ROOT_H, ROOT_ROWS = range(3)  # Places in a tree's row of `roots`.


@kernel()
def find_normalisers(sizes: Sizes, trial: Array, prepared: Array) -> None:
    """Softmax: each row's highest margin, and 1 over the sum of its powers."""
    for task in simt.block_range(len(prepared) * sizes.tiles):
        fold, start, stop = tile_of(task, sizes)
        first = fold * sizes.outputs
        for row in simt.thread_range(start, stop):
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


@kernel()
def fill_gradients(
    sizes: Sizes,
    loss: RoundSettings,
    growth: Growth,
    counters: Array,
    trees: Array,
    labels: Array,
    weights: Array,
    training: Array,
    trial: Array,
    prepared: Array,
    units: Array,
    totals: Array,
) -> None:
    """Leave float32 pairs in `units`, and total each tile. `trial` holds the margins to fit."""
    shared = simt.shared_int64()
    for task in simt.block_range(sizes.trees * sizes.tiles):
        number, start, stop = tile_of(task, sizes)
        fold, output = trees[number].fold, trees[number].output
        setting, kink_width = trees[number].setting, trees[number].kink_width
        key, g_sum, h_sum = _key(growth, sizes, counters, output), 0.0, 0.0
        for row in simt.thread_range(start, stop):
            y, margin, pair = labels[fold, row], trial[number, row], widen(0)
            weight = weights[fold, row] if loss.is_weighted else 1.0
            if training[fold, row] and (
                loss.subsample >= 1 or is_sampled(key, row, loss.subsample)
            ):
                if loss.kind == GIVEN:
                    g, h = prepared[fold, 0, row], prepared[fold, 1, row]
                elif loss.kind == SOFTMAX:
                    p = exp(margin - prepared[fold, 0, row]) * prepared[fold, 1, row]
                    g, h = softmax_derivatives(p, y == output)
                else:
                    g, h = derivatives(loss.kind, margin, y, setting, kink_width)
                pair = _pack(g * weight, h * weight)
                g, h = _unpack(pair)
                g_sum, h_sum = g_sum + abs(g), h_sum + h
            units[0, number, row] = pair
        g_sum, h_sum = float_sum(shared, g_sum), float_sum(shared, h_sum)
        if simt.thread() == 0:
            totals[task].gradient, totals[task].hessian = g_sum, h_sum


@kernel()
def choose_units(
    sizes: Sizes, growth: Growth, counters: Array, trees: Array, totals: Array, census: Array
) -> None:
    shared = simt.shared_int64()
    for number in simt.block_range(sizes.trees):
        gradient = hessian = 0.0
        for task in simt.thread_range(number * sizes.tiles, (number + 1) * sizes.tiles):
            gradient, hessian = gradient + totals[task].gradient, hessian + totals[task].hessian
        gradient, hessian = float_sum(shared, gradient), float_sum(shared, hessian)
        if simt.thread() == 0:
            tree, ready = trees[number], gradient + hessian < math.inf
            if not ready:  # The tree gets no rows, and the host raises at the end of the turn.
                simt.atomic_add(counters, DIVERGED, 1)
                gradient = hessian = 1.0
            tree.gradient = units_for(gradient, GRADIENT_BITS)
            tree.hessian = units_for(hessian, HESSIAN_BITS)
            tree.ready, tree.wide = 1 if ready else 0, 0
            tree.key = _key(growth, sizes, counters, tree.output)
            for place in range(CENSUS):
                census[number, place] = 0


@kernel()
def round_gradients(sizes: Sizes, trees: Array, units: Array, census: Array) -> None:
    """Turn the pairs into whole units and remainders, and take their census."""
    shared = simt.shared_int64()
    for task in simt.block_range(sizes.trees * sizes.tiles):
        number, start, stop = tile_of(task, sizes)
        tree, light, counts = trees[number], 0, 0  # Three counts share a number, and one scan.
        for row in simt.thread_range(start, stop if tree.ready else start):
            pair, offset = units[0, number, row], dither(widen(row), tree.key)
            gradient, hessian = _unpack(pair)
            # Through float32, so that what underflows on the CPU does so here.
            gradient = np.float64(np.float32(gradient * tree.gradient))
            hessian = np.float64(np.float32(hessian * tree.hessian))
            g, g_rest = round_units(gradient, offset)
            h, h_rest = round_units(hessian, offset)
            whole = (widen(g) << 32) + widen(h)
            rests = pack_remainders(widen(g_rest), widen(h_rest))
            units[0, number, row], units[1, number, row] = whole, rests
            light += widened(whole, rests)[1] if hessian < FEW_UNITS else 0
            counts += 1 if whole else 0
            if is_faint(gradient, hessian):
                counts += (1 << 16) + (1 << 32 if abs(gradient) < FAINTER else 0)
        light, counts = scan(shared, light)[1], scan(shared, counts)[1]
        if simt.thread() == 0:
            simt.atomic_add(census, (number, LIGHT_MASS), light)
            simt.atomic_add(census, (number, ROWS), counts & 0xFFFF)
            simt.atomic_add(census, (number, FAINT_ROWS), counts >> 16 & 0xFFFF)
            simt.atomic_add(census, (number, FAINTER_ROWS), counts >> 32)


@kernel()
def choose_widths(sizes: Sizes, growth: Growth, trees: Array, census: Array, roots: Array) -> None:
    for number in simt.grid_range(sizes.trees):
        if is_starved(growth, trees[number], census[number]):
            go_wide(trees[number])
        roots[number, ROOT_G] = roots[number, ROOT_H] = roots[number, ROOT_ROWS] = 0


@kernel(THREADS, TILE_BYTES)
def list_rows(
    sizes: Sizes, loss: RoundSettings, trees: Array, units: Array, roots: Array, order: Array
) -> None:
    """Widen the integers where that was chosen, sum them, and list the rows that add anything."""
    shared, tile = simt.shared_int64(), simt.shared_int32()
    for task in simt.block_range(sizes.trees * sizes.tiles):
        number, start, stop = tile_of(task, sizes)
        if not trees[number].ready:
            continue
        is_wide, g_sum, h_sum = trees[number].wide, 0, 0
        for row in simt.thread_range(start, stop):
            whole = units[0, number, row]
            rests = units[1, number, row] if is_wide or loss.searches_leaves else 0
            g, h = whole >> 32, whole & LOW_HALF
            if is_wide:
                g, h = widened(whole, rests)
                units[0, number, row], units[1, number, row] = g, h
            g_sum, h_sum = g_sum + g, h_sum + h
            mark(tile, row - start, row, g != 0 or h != 0 or (loss.searches_leaves and rests != 0))
        g_sum, h_sum = scan(shared, g_sum)[1], scan(shared, h_sum)[1]
        count, first = part(shared, tile, stop - start), 0
        if simt.thread() == 0:
            simt.atomic_add(roots, (number, ROOT_G), g_sum)
            simt.atomic_add(roots, (number, ROOT_H), h_sum)
            first = simt.atomic_add(roots, (number, ROOT_ROWS), count)
        first = broadcast(shared, first)
        for place in simt.thread_range(0, count):
            order[0, number, first + place] = parted(tile, place)
