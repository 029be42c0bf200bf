"""The best split of a node on numeric features. Sums and penalties are in integer units.

Where the penalty allows, every threshold is first scored roughly, in float32. Only those that come
within rounding of the best are then scored in float64, so the result is that of scoring them all.
"""

import math

import numpy as np

from boosting.arrays import Record
from boosting.data.binned_rows import LANES
from boosting.growers.fixed_point import cell_floats, read_cells
from boosting.growers.gain import NO_SPLIT, Penalty, free_score, split_score
from boosting.growers.gradients import halves
from boosting.growers.splitting import GroupHistogram, improves
from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer, lowest_bit, pointer, pointer_as
from boosting.jit.vectors import (
    Vector,
    convert,
    from_bits,
    join,
    lane,
    largest_lane,
    load,
    reinterpret,
    splat,
    store,
    to_bits,
    where,
)

_PAIR = 2 * LANES
_NEARLY = 1 - 2.0**-19  # A rough score is a dozen roundings of 2^-24 from the exact one, at most.
_LARGEST_L2 = 2.0**60  # Beyond this, a rough score could overflow.


@helper
def search_numeric(
    search: GroupHistogram,
    features: Pointer,
    directions: Pointer,
    allowed: int,
    scratch: Pointer,
    best: Record,
) -> int:
    """Offer `best` the best threshold of each `allowed` lane. Returns the winning lane, or -1."""
    penalty, rough, winner = search.penalty, pointer_as(scratch, np.int32), -1
    is_plain = not (search.plane or penalty.bounded or penalty.l1 > 0)
    is_screened = is_plain and search.h < 2**31 and penalty.l2 < _LARGEST_L2
    missing = load(search.cells, 0, LANES) | load(search.cells, search.plane, LANES)
    for missing_left in range(2):
        allowed &= to_bits(missing != 0) if missing_left else -1
        if not allowed:
            break
        direction = load(directions, 0, LANES)
        if is_screened:
            top = _score_roughly(search, allowed, missing_left, rough)
            if top < max(best.score * _NEARLY, 0.0):
                continue
            scores, bins = _scan_best(search, allowed, missing_left, rough, top * _NEARLY)
        else:
            scores, bins = _scan_all(search, direction, missing_left)
        rivals = allowed & to_bits((scores >= best.score) & (scores > NO_SPLIT))
        while rivals:
            place = lowest_bit(rivals)
            if improves(best, lane(scores, place), features[place]):
                best.score, best.feature = lane(scores, place), features[place]
                best.last_bin, best.missing_left = lane(bins, place), missing_left == 1
                best.level_count, winner = 0, place
            rivals &= rivals - 1
    return winner


@inline
def _start(cells: Pointer, missing_left: int) -> Vector:
    """What the running sums begin with. Line 0 holds the missing values."""
    return load(cells, 0, LANES) * 0 if missing_left else -load(cells, 0, LANES)


@inline
def _score_roughly(
    search: GroupHistogram, allowed: int, missing_left: int, rough: Pointer
) -> float:
    """Store each threshold's score, and return the best. They are kept as the bits of float32s,
    which order as integers do, and are negative where the split is not allowed."""
    sums, top = _start(search.cells, missing_left), splat(np.int32(-1), _PAIR)
    least, l2 = math.ceil(search.penalty.min_hessian), search.penalty.l2
    for at in range(0, search.lines * LANES, _PAIR):
        lower = sums + load(search.cells, at, LANES)
        sums = lower + load(search.cells, at + LANES, LANES)
        left_h, left_g = halves(join(lower, sums))
        right_g, right_h = search.g - left_g, search.h - left_h
        score = free_score(
            convert(left_g, np.float32),
            convert(left_h, np.float32) + l2,
            convert(right_g, np.float32),
            convert(right_h, np.float32) + l2,
        )
        bits = where(min(left_h, right_h) < least, -1, reinterpret(score, np.int32))
        store(rough, at, bits)
        top = max(top, bits)
    found = largest_lane(where(from_bits(allowed * (1 + 2**LANES), _PAIR), top, -1))
    return np.float64(reinterpret(found, np.float32)) if found >= 0 else -1.0


@inline
def _scan_best(
    search: GroupHistogram, allowed: int, missing_left: int, rough: Pointer, least: float
) -> tuple[Vector, Vector]:
    """As `_scan_all`, but only in the lines with a rough score of at least `least`."""
    penalty = Penalty(search.penalty.l2, 0.0, search.penalty.min_hessian, 0.0, 0.0, False)
    sums, best = _start(search.cells, missing_left), (splat(NO_SPLIT, LANES), splat(0, LANES))
    limits = where(from_bits(allowed, LANES), reinterpret(np.float32(least), np.int32), 2**31 - 1)
    for line in range(search.lines):
        sums += load(search.cells, line * LANES, LANES)
        if to_bits(load(rough, line * LANES, LANES) >= limits):
            h, g = halves(sums)
            left_g, left_h = convert(g, np.float64), convert(h, np.float64)
            score = split_score(left_g, left_h, search.g - left_g, search.h - left_h, penalty, 0.0)
            best = _better(best, score, line, missing_left)
    return best


@inline
def _scan_all(
    search: GroupHistogram, direction: Vector, missing_left: int
) -> tuple[Vector, Vector]:
    """Each lane's best score, and the last bin that goes left with it."""
    second_cells = pointer(search.cells, search.plane)
    first, second = _start(search.cells, missing_left), _start(second_cells, missing_left)
    best = splat(NO_SPLIT, LANES), splat(0, LANES)
    for line in range(search.lines):
        first += load(search.cells, line * LANES, LANES)
        if search.plane:
            second += load(second_cells, line * LANES, LANES)
            left_g, left_h = convert(first, np.float64), convert(second, np.float64)
            right_g = convert(search.g - first, np.float64)
            right_h = convert(search.h - second, np.float64)
        else:
            left_g, left_h = cell_floats(first)
            right_g, right_h = search.g - left_g, search.h - left_h
        score = split_score(left_g, left_h, right_g, right_h, search.penalty, direction)
        best = _better(best, score, line, missing_left)
    return best


@inline
def _better(
    best: tuple[Vector, Vector], score: Vector, line: int, missing_left: int
) -> tuple[Vector, Vector]:
    # Across empty bins, the threshold stays next to the side without the missing values.
    wins = score >= best[0] if missing_left else score > best[0]
    return max(score, best[0]), where(wins, line, best[1])


@helper
def sum_left(cells: Pointer, plane: int, split: Record, levels: Pointer) -> None:
    """Fill in a split's left sums. `cells` starts at its feature's missing bin."""
    g, h = read_cells(cells, 0, plane) if split.missing_left else (0, 0)
    for place in range(split.level_count if split.level_count else split.last_bin):
        at = levels[place] + 1 if split.level_count else (place + 1) * LANES
        cell_g, cell_h = read_cells(cells, at, plane)
        g, h = g + cell_g, h + cell_h
    split.left_g, split.left_h = g, h
