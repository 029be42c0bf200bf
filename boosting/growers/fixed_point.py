"""Gradients as integers, so that sums are exact and no order of addition can change a model.

A row's gradient and hessian are counted in units of about 2^-30 of their totals. The whole units
share an int64, so that one addition sums both, and splits are searched on those. The remainders,
30 bits finer, share another, and complete the sums of each leaf. When whole units are too coarse
to search on, the tree goes wide: gradient and hessian each take an int64 with all their bits.
"""

import math
from typing import NamedTuple

import numpy as np

from boosting.arrays import BLOCK_ROWS, WORD, Array, Record, aligned
from boosting.growers.gradients import halves, unpack
from boosting.growers.params import Growth
from boosting.jit.compiler import helper, inline
from boosting.jit.instruction_sets import INT32_LANES
from boosting.jit.intrinsics import Pointer, count_bits, pointer
from boosting.jit.team import Team, tasks
from boosting.jit.vectors import (
    Vector,
    convert,
    from_halves,
    lane,
    lane_numbers,
    lane_sum,
    load,
    nearest_int32,
    reinterpret,
    splat,
    store,
    to_bits,
    truncate,
    where,
)

GRADIENT_BITS, HESSIAN_BITS = 30, 31  # Each spares one, as rounding can as much as double a sum.
REMAINDER_BITS = 30
FINE = float(2**REMAINDER_BITS)  # Remainders in a unit.
FEW_UNITS = 64.0  # To round less than this could change it by a hundredth.
FAINT, FAINTER = 16.0, 1 / 8  # Sizes of gradients, in units.

_LANES = 8
_BITS_OF_2_TO_52 = (1023 + 52) << 52
_GOLDEN = round((math.sqrt(5) - 1) / 2 * FINE)
_LEAF_UNITS = 256  # The lightest leaf must weigh this many, if light rows alone can make one.
_CROWD = 8  # This many times the faint rows that an even spread would have, and this many more.

SCALE = np.dtype(
    [
        ("gradient", np.float64),  # Integer units in 1.0; a power of two.
        ("hessian", np.float64),
        ("g", np.int64),  # Sums over all rows, in those units.
        ("h", np.int64),
        ("key", np.int64),  # The tree's random stream.
        ("wide", np.bool_),
        ("ready", np.bool_),  # Stays False if a gradient is not finite.
    ],
    align=True,
)

TOTALS = np.dtype([("gradient", np.float64), ("hessian", np.float64)], align=True)  # Unsigned.

# Places in a census, which rounding takes: the sums in units, the rows that have any, the
# hessian of those with under FEW_UNITS of it (in remainders), and how many are FAINT and FAINTER.
SUM_G, SUM_H, ROWS, LIGHT_MASS, FAINT_ROWS, FAINTER_ROWS = range(6)
CENSUS = 8


class FixedPoint(NamedTuple):
    pairs: Array  # int64 (output, row): floats at first, then whole units or wide gradients.
    second: Array  # The same shape: remainders, or wide hessians.
    masks: Array  # int64 (output, word): the rows that add anything.
    scales: Array  # SCALE per output
    totals: Array  # TOTALS (output, block)
    census: Array  # int64 (output, block, CENSUS)
    blocks: Array  # Each block's number in the whole table, of which this may be a part.


def fixed_point_for(pairs: Array, blocks: Array | None = None) -> FixedPoint:
    outputs, size = pairs.shape
    blocks = np.arange(-(-size // BLOCK_ROWS)) if blocks is None else blocks
    return FixedPoint(
        pairs,
        aligned(pairs.shape, np.int64),
        aligned((outputs, size // WORD), np.int64, zeroed=True),
        np.zeros(outputs, SCALE),
        aligned((outputs, len(blocks)), TOTALS),
        aligned((outputs, len(blocks), CENSUS), np.int64, zeroed=True),
        blocks,
    )


@inline
def read_cells(cells: Pointer, at: int, plane: int) -> tuple[int, int]:
    """(g, h) of a histogram cell. `plane` is the distance to the second plane, or 0 if none."""
    if plane:
        return cells[at], cells[at + plane]
    return cells[at] >> 32, cells[at] & 0xFFFFFFFF


@inline
def cell_floats(cells: Vector) -> tuple[Vector, Vector]:
    """(g, h) of narrow cells. Without AVX-512, converting an int64 takes a step for each lane."""
    h = reinterpret(cells & 0xFFFFFFFF | _BITS_OF_2_TO_52, np.float64) - 2.0**52
    return convert(halves(cells)[1], np.float64), h


@inline
def units_for(total: float, bits: int) -> float:
    """The largest power of two that keeps `total` under 2^bits."""
    return math.ldexp(1.0, int(min(bits - math.frexp(total)[1], 200)))


@inline
def dither(row: Vector, key: int) -> Vector:
    """A fraction of a unit, in remainders, that is spread evenly over any run of rows."""
    return (row * _GOLDEN + (key & 0xFFFFFF) * 64) & (2**REMAINDER_BITS - 1)


@inline
def round_units(units: Vector, offset: Vector) -> tuple[Vector, Vector]:
    """(whole units, remainder) of a float32. Small amounts are dithered by the `offset`: rounded to
    the nearest, a million rows of a third of a unit would add up to nothing."""
    size = abs(units)
    fraction = nearest_int32((size - truncate(size)) * FINE)
    carry = (
        fraction + where(size < FEW_UNITS, offset, 2 ** (REMAINDER_BITS - 1))
    ) >> REMAINDER_BITS
    whole, rest = nearest_int32(truncate(size)) + carry, fraction - (carry << REMAINDER_BITS)
    return where(units < 0.0, -whole, whole), where(units < 0.0, -rest, rest)


@inline
def is_faint(g: Vector, h: Vector) -> Vector:
    """A gradient under FAINT units that is also small beside its hessian. Where both are small,
    as for a row whose class is all but certain, the hessian's census speaks for it."""
    return (g != 0.0) & (abs(g) * FAINT < min(h, FAINT * FAINT))


@inline
def pack_remainders(g: Vector, h: Vector) -> Vector:
    return g << 32 | h & 0xFFFFFFFF


@inline
def unpack_remainders(both: Vector) -> tuple[Vector, Vector]:
    return both >> 32, both << 32 >> 32


@inline
def widened(whole: Vector, remainders: Vector) -> tuple[Vector, Vector]:
    g, h = unpack_remainders(remainders)
    return (whole >> 32 << REMAINDER_BITS) + g, ((whole & 0xFFFFFFFF) << REMAINDER_BITS) + h


@inline
def _is_crowded(count: int, rows: int, limit: float) -> bool:
    even_share = limit * rows / 2.0**GRADIENT_BITS
    return count > rows * min(_CROWD * even_share, 0.5) + _CROWD


@inline
def is_starved(growth: Growth, scale: Record, census: Array) -> bool:
    """Whether whole units are too coarse to find the splits among some of the rows."""
    least, l2 = growth.min_child_weight * scale.hessian, growth.l2 * scale.hessian
    light = census[LIGHT_MASS] / FINE
    return (
        (least + l2 < _LEAF_UNITS and light > 0 and light >= max(least, l2 / 16))
        or _is_crowded(census[FAINT_ROWS], census[ROWS], FAINT)
        or _is_crowded(census[FAINTER_ROWS], census[ROWS], FAINTER)
    )


@tasks
def measure(task: int, worker: int, fixed: FixedPoint, output: int) -> None:
    size = fixed.pairs.shape[1]
    pairs, totals = pointer(fixed.pairs, output * size), fixed.totals[output, task]
    gradients = hessians = splat(0.0, _LANES)
    for row in range(task * BLOCK_ROWS, min(size, (task + 1) * BLOCK_ROWS), _LANES):
        gradient, hessian = unpack(load(pairs, row, _LANES))
        gradients, hessians = gradients + abs(gradient), hessians + hessian
    totals.gradient = totals.hessian = 0.0
    for place in range(_LANES):
        totals.gradient += lane(gradients, place)
        totals.hessian += lane(hessians, place)


@inline
def _in_units(bits: Vector, scale: float) -> Vector:
    """In two steps, as a scale may lie beyond float32."""
    first = min(scale, 2.0**100)
    return reinterpret(bits, np.float32) * first * (scale / first)


@tasks
def round_rows(task: int, worker: int, fixed: FixedPoint, output: int) -> None:
    size, scale = fixed.pairs.shape[1], fixed.scales[output]
    pairs, second = pointer(fixed.pairs, output * size), pointer(fixed.second, output * size)
    gradient_scale, hessian_scale, key = scale.gradient, scale.hessian, scale.key
    numbers = lane_numbers(np.int32, INT32_LANES) + fixed.blocks[task] * BLOCK_ROWS
    g_sums = h_sums = light_high = light_low = splat(np.int32(0), INT32_LANES)
    rows = faint = fainter = 0
    for first in range(task * BLOCK_ROWS, min(size, (task + 1) * BLOCK_ROWS), WORD):
        mask = 0
        for row in range(first, first + WORD, INT32_LANES):
            low, high = halves(load(pairs, row, INT32_LANES))
            gradient, hessian = _in_units(low, gradient_scale), _in_units(high, hessian_scale)
            g, g_rest = round_units(gradient, dither(numbers, key))
            h, h_rest = round_units(abs(hessian), dither(numbers, key))
            store(pairs, row, from_halves(h, g))
            store(second, row, from_halves(h_rest, g_rest))
            mask |= to_bits((g | h) != 0) << (row - first)
            g_sums, h_sums, numbers = g_sums + g, h_sums + h, numbers + INT32_LANES
            # In two parts, since the remainders of a block would overflow an int32.
            light_high += where(hessian < FEW_UNITS, (h << 14) + (h_rest >> 16), 0)
            light_low += where(hessian < FEW_UNITS, h_rest & 0xFFFF, 0)
            found = to_bits(is_faint(gradient, hessian))
            faint += count_bits(found)
            fainter += count_bits(found & to_bits(abs(gradient) < FAINTER))
        fixed.masks[output, first // WORD], rows = mask, rows + count_bits(mask)
    census = fixed.census[output, task]
    census[SUM_G], census[SUM_H] = lane_sum(g_sums), lane_sum(h_sums) & 0xFFFFFFFF
    light = (convert(light_high, np.int64) << 16) + convert(light_low, np.int64)
    census[ROWS], census[LIGHT_MASS] = rows, lane_sum(light)
    census[FAINT_ROWS], census[FAINTER_ROWS] = faint, fainter


@tasks
def widen_rows(task: int, worker: int, fixed: FixedPoint, output: int) -> None:
    size = fixed.pairs.shape[1]
    pairs, second = pointer(fixed.pairs, output * size), pointer(fixed.second, output * size)
    g_sums = h_sums = splat(0, _LANES)
    for first in range(task * BLOCK_ROWS, min(size, (task + 1) * BLOCK_ROWS), WORD):
        mask = 0
        for row in range(first, first + WORD, _LANES):
            g, h = widened(load(pairs, row, _LANES), load(second, row, _LANES))
            store(pairs, row, g)
            store(second, row, h)
            g_sums, h_sums = g_sums + g, h_sums + h
            mask |= to_bits((g | h) != 0) << (row - first)
        fixed.masks[output, first // WORD] = mask
    census = fixed.census[output, task]
    census[SUM_G], census[SUM_H] = lane_sum(g_sums), lane_sum(h_sums)


@helper
def to_fixed_point(team: Team, fixed: FixedPoint, growth: Growth, output: int) -> Record:
    """Convert an output's gradients in place, unless that is done, and return their SCALE."""
    scale, blocks = fixed.scales[output], len(fixed.blocks)
    if scale.ready:
        return scale
    measure(team, blocks, (fixed, output))
    if choose_scale(fixed, output):
        round_rows(team, blocks, (fixed, output))
        _add_up(fixed, output)
        if is_starved(growth, scale, fixed.census[output, 0]):
            go_wide(scale)
            widen_rows(team, blocks, (fixed, output))
            _add_up(fixed, output)
        scale.ready = True
    return scale


@inline
def choose_scale(fixed: FixedPoint, output: int) -> bool:
    """Set an output's units from its totals. False if a gradient is not finite."""
    scale, totals = fixed.scales[output], fixed.totals[output]
    gradient = hessian = 0.0
    for block in range(len(totals)):
        gradient, hessian = gradient + totals[block].gradient, hessian + totals[block].hessian
    if not gradient + hessian < np.inf:
        return False
    scale.gradient = units_for(gradient, GRADIENT_BITS)
    scale.hessian, scale.wide = units_for(hessian, HESSIAN_BITS), False
    return True


@inline
def go_wide(scale: Record) -> None:
    scale.gradient, scale.hessian, scale.wide = scale.gradient * FINE, scale.hessian * FINE, True


@inline
def _add_up(fixed: FixedPoint, output: int) -> None:
    """Leave the census of all blocks in the place of the first, and give the scale its sums."""
    census, scale = fixed.census[output], fixed.scales[output]
    for block in range(1, len(census)):
        store(census, 0, load(census, 0, CENSUS) + load(census, block * CENSUS, CENSUS))
    scale.g, scale.h = census[0, SUM_G], census[0, SUM_H]
