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

Pair = tuple[Vector, Vector]

TWO_LINES = 2 * LANES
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
    rough, winner = pointer_as(scratch, np.int32), -1
    for missing_left in range(2):
        allowed &= has_missing(search) if missing_left else -1
        if not allowed:
            break
        if is_screened(search):
            top = score_roughly(search, allowed, missing_left, rough)
            if top < max(best.score * _NEARLY, 0.0):
                continue
            found = _scan_best(search, allowed, missing_left, rough, top * _NEARLY)
        else:
            found = _scan_all(search, load(directions, 0, LANES), missing_left)
        winner = offer_lanes(best, features, allowed, found, missing_left, winner)
    return winner


@inline
def is_screened(search: GroupHistogram) -> bool:
    """Whether `score_roughly` applies."""
    is_plain = not (search.plane or search.penalty.bounded or search.penalty.l1 > 0)
    return is_plain and search.h < 2**31 and search.penalty.l2 < _LARGEST_L2


@inline
def has_missing(search: GroupHistogram) -> int:
    """A bit for each lane."""
    cells = load(search.cells, 0, LANES) | load(search.cells, search.plane, LANES)
    return to_bits(cells != 0)  # type: ignore[no-any-return]


@inline
def offer_lanes(
    best: Record, features: Pointer, allowed: int, found: Pair, missing_left: int, winner: int
) -> int:
    """`found` has each lane's score and last bin. Returns the lane that wins, or else `winner`."""
    scores, bins = found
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
def score_roughly(search: GroupHistogram, allowed: int, missing_left: int, rough: Pointer) -> float:
    """Store each threshold's score, and return the best. They are kept as the bits of float32s,
    which order as integers do, and are negative where the split is not allowed."""
    sums, top = _start(search.cells, missing_left), splat(np.int32(-1), TWO_LINES)
    least, l2 = math.ceil(search.penalty.min_hessian), search.penalty.l2
    for at in range(0, search.lines * LANES, TWO_LINES):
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
    found = largest_lane(where(from_bits(allowed * (1 + 2**LANES), TWO_LINES), top, -1))
    return np.float64(reinterpret(found, np.float32)) if found >= 0 else -1.0


@inline
def _scan_best(
    search: GroupHistogram, allowed: int, missing_left: int, rough: Pointer, least: float
) -> Pair:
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
            best = better(best, score, line, missing_left)
    return best


@inline
def _scan_all(search: GroupHistogram, direction: Vector, missing_left: int) -> Pair:
    """Each lane's best score, and the last bin that goes left with it."""
    sums, best = start_sums(search, missing_left), (splat(NO_SPLIT, LANES), splat(0, LANES))
    for line in range(search.lines):
        sums = add_line(search, sums, line)
        best = better(best, score_sums(search, sums, direction), line, missing_left)
    return best


@inline
def start_sums(search: GroupHistogram, missing_left: int) -> Pair:
    """Running sums of both planes. Without a second plane, the second sum means nothing."""
    second = pointer(search.cells, search.plane)
    return _start(search.cells, missing_left), _start(second, missing_left)


@inline
def add_line(search: GroupHistogram, sums: Pair, line: int) -> Pair:
    cells = pointer(search.cells, line * LANES)
    return sums[0] + load(cells, 0, LANES), sums[1] + load(cells, search.plane, LANES)


@inline
def score_sums(search: GroupHistogram, sums: Pair, direction: Vector) -> Vector:
    """The scores of the splits that have these running sums on the left."""
    first, second = sums
    if search.plane:
        left_g, left_h = convert(first, np.float64), convert(second, np.float64)
        right_g = convert(search.g - first, np.float64)
        right_h = convert(search.h - second, np.float64)
    else:
        left_g, left_h = cell_floats(first)
        right_g, right_h = search.g - left_g, search.h - left_h
    return split_score(left_g, left_h, right_g, right_h, search.penalty, direction)


@inline
def better(best: Pair, score: Vector, line: int, missing_left: int) -> Pair:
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
