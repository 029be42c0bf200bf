"""Gradients as integers, so that sums are exact and no order of addition can change a model.

Usually a row's gradient and hessian share an int64, 32 bits each, and one addition sums both. When
a few huge rows would leave the others too few bits, each gets an int64 of its own: a second plane.
"""

import math
from typing import NamedTuple

import numpy as np

from boosting.arrays import BLOCK_ROWS, WORD, Array, Record, aligned
from boosting.cpu.gradients import unpack
from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer, count_bits, pointer
from boosting.jit.team import Team, tasks
from boosting.jit.vectors import (
    Vector,
    convert,
    lane,
    lane_sum,
    load,
    nearest_integer,
    reinterpret,
    splat,
    store,
    to_bits,
    where,
)

# Go wide when the sum exceeds the geometric mean by this many bits: a usual row is under 16 units.
WIDE_RANGE = 26
NEVER_WIDE, WIDE_IF_NEEDED, ALWAYS_WIDE = range(3)
_LANES = 8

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

# What one task found. Logarithms are summed float exponents, over the rows that are not zero.
TALLY = np.dtype(
    [("gradient", np.float64), ("hessian", np.float64)]
    + [(name, np.int64) for name in ("g_log", "h_log", "g_rows", "h_rows", "g", "h")]
)


class FixedPoint(NamedTuple):
    pairs: Array  # int64 (output, row): floats at first, then the packed integers or the gradients.
    second: Array  # The same shape: hessians of wide outputs. Otherwise never touched.
    masks: Array  # int64 (output, word): the rows that add anything.
    scales: Array  # SCALE per output
    tallies: Array  # TALLY (output, task)
    policy: int


def fixed_point_for(pairs: Array, policy: int) -> FixedPoint:
    outputs, size = pairs.shape
    return FixedPoint(
        pairs,
        aligned(pairs.shape, np.int64),
        aligned((outputs, size // WORD), np.int64, zeroed=True),
        np.zeros(outputs, SCALE),
        aligned((outputs, -(-size // BLOCK_ROWS)), TALLY),
        policy,
    )


@inline
def read_cells(cells: Pointer, at: int, plane: int) -> tuple[int, int]:
    """(g, h) of a histogram cell. `plane` is the distance to the second plane, or 0 if none."""
    if plane:
        return cells[at], cells[at + plane]
    return cells[at] >> 32, cells[at] & 0xFFFFFFFF


@inline
def _exponents(values: Vector) -> Vector:
    return where(values > 0.0, (reinterpret(values, np.int64) >> 52) - 1023, 0)


@tasks
def measure(task: int, worker: int, fixed: FixedPoint, output: int) -> None:
    size = fixed.pairs.shape[1]
    pairs, tally = pointer(fixed.pairs, output * size), fixed.tallies[output, task]
    gradients = hessians = splat(0.0, _LANES)
    g_logs = h_logs = splat(0, _LANES)
    g_rows = h_rows = 0
    for row in range(task * BLOCK_ROWS, min(size, (task + 1) * BLOCK_ROWS), _LANES):
        gradient, hessian = unpack(load(pairs, row, _LANES))
        gradients, hessians = gradients + abs(gradient), hessians + hessian
        if fixed.policy == WIDE_IF_NEEDED:
            g_logs, h_logs = g_logs + _exponents(abs(gradient)), h_logs + _exponents(hessian)
            g_rows += count_bits(to_bits(gradient != 0.0))
            h_rows += count_bits(to_bits(hessian != 0.0))
    tally.gradient = tally.hessian = 0.0
    for place in range(_LANES):
        tally.gradient += lane(gradients, place)
        tally.hessian += lane(hessians, place)
    tally.g_log, tally.h_log = lane_sum(g_logs), lane_sum(h_logs)
    tally.g_rows, tally.h_rows = g_rows, h_rows


@tasks
def _round_rows(task: int, worker: int, fixed: FixedPoint, output: int) -> None:
    size, scale = fixed.pairs.shape[1], fixed.scales[output]
    pairs, second = pointer(fixed.pairs, output * size), pointer(fixed.second, output * size)
    gradient_scale, hessian_scale, wide = scale.gradient, scale.hessian, scale.wide
    g_sums = h_sums = splat(0, _LANES)
    for first in range(task * BLOCK_ROWS, min(size, (task + 1) * BLOCK_ROWS), WORD):
        mask = 0
        for row in range(first, first + WORD, _LANES):
            gradient, hessian = unpack(load(pairs, row, _LANES))
            g = convert(nearest_integer(gradient * gradient_scale), np.int64)
            h = convert(nearest_integer(hessian * hessian_scale), np.int64)
            if wide:
                store(pairs, row, g)
                store(second, row, h)
            else:
                store(pairs, row, (g << 32) + h)
            g_sums, h_sums = g_sums + g, h_sums + h
            mask |= to_bits((g | h) != 0) << (row - first)
        fixed.masks[output, first // WORD] = mask
    tally = fixed.tallies[output, task]
    tally.g, tally.h = lane_sum(g_sums), lane_sum(h_sums)


@inline
def units_for(total: float, bits: int) -> float:
    """The largest power of two that keeps `total` under 2^bits."""
    return math.ldexp(1.0, int(min(bits - math.frexp(total)[1], 200)))


@inline
def starves(total: float, logs: int, rows: int) -> bool:
    return rows > 0 and math.frexp(total)[1] - 1 - logs / rows > WIDE_RANGE


@helper
def to_fixed_point(team: Team, fixed: FixedPoint, output: int) -> Record:
    """Convert an output's gradients in place, unless that is done, and return their SCALE."""
    scale = fixed.scales[output]
    if not scale.ready:
        measure(team, fixed.tallies.shape[1], (fixed, output))
        if choose_scale(fixed, output):
            round_to_scale(team, fixed, output)
    return scale


@inline
def choose_scale(fixed: FixedPoint, output: int) -> bool:
    """Set an output's units from its tallies. False if a gradient is not finite."""
    scale, tallies = fixed.scales[output], fixed.tallies[output]
    gradient = hessian = 0.0
    g_log = h_log = g_rows = h_rows = 0
    for task in range(len(tallies)):
        tally = tallies[task]
        gradient, hessian = gradient + tally.gradient, hessian + tally.hessian
        g_log, h_log = g_log + tally.g_log, h_log + tally.h_log
        g_rows, h_rows = g_rows + tally.g_rows, h_rows + tally.h_rows
    if not gradient + hessian < np.inf:
        return False
    starved = starves(gradient, g_log, g_rows) or starves(hessian, h_log, h_rows)
    scale.wide = starved or fixed.policy == ALWAYS_WIDE
    # One bit is spare, because rounding can as much as double a sum.
    scale.gradient = units_for(gradient, 61 if scale.wide else 30)
    scale.hessian = units_for(hessian, 61 if scale.wide else 31)
    return True


@inline
def round_to_scale(team: Team, fixed: FixedPoint, output: int) -> None:
    scale, tallies = fixed.scales[output], fixed.tallies[output]
    _round_rows(team, len(tallies), (fixed, output))
    scale.g = scale.h = 0
    for task in range(len(tallies)):
        scale.g += tallies[task].g
        scale.h += tallies[task].h
    scale.ready = True
