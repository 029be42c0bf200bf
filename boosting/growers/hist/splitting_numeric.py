"""The best split of a node, from its histogram. Sums and penalties are in integer units."""

import numpy as np

from boosting.arrays import Record
from boosting.data.binned_rows import LANES
from boosting.growers.fixed_point import read_cells
from boosting.growers.gain import NO_SPLIT, Penalty, split_score
from boosting.growers.splitting import GroupHistogram, improves
from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer, lowest_bit
from boosting.jit.vectors import Vector, convert, from_bits, lane, load, splat, to_bits, where


@helper
def search_numeric(
    search: GroupHistogram, features: Pointer, directions: Pointer, allowed: int, best: Record
) -> None:
    """Offer `best` the best threshold of each of a group's `allowed` lanes."""
    missing = load(search.cells, 0, LANES) | load(search.cells, search.plane, LANES)
    for missing_left in range(2):
        if missing_left:
            allowed &= to_bits(missing != 0)
            if not allowed:
                return
        direction = load(directions, 0, LANES)
        if search.plane or search.penalty.bounded or search.penalty.l1 > 0:
            scores, bins = _scan(search, direction, allowed, missing_left)
        else:  # The same call with constants, from which the compiler makes a loop without tests.
            penalty = Penalty(search.penalty.l2, 0.0, search.penalty.min_hessian, 0.0, 0.0, False)
            plain = GroupHistogram(search.cells, 0, search.lines, search.g, search.h, penalty)
            if missing_left:
                scores, bins = _scan(plain, direction, allowed, 1)
            else:
                scores, bins = _scan(plain, direction, allowed, 0)
        rivals = allowed & to_bits((scores >= best.score) & (scores > NO_SPLIT))
        while rivals:
            place = lowest_bit(rivals)
            if improves(best, lane(scores, place), features[place]):
                best.score, best.feature = lane(scores, place), features[place]
                best.last_bin, best.missing_left = lane(bins, place), missing_left == 1
                best.level_count = 0
            rivals &= rivals - 1


@inline
def _scan(
    search: GroupHistogram, direction: Vector, allowed: int, missing_left: int
) -> tuple[Vector, Vector]:
    """Each lane's best score, and the last bin that goes left with it."""
    wanted = from_bits(allowed, LANES)
    first = second = bins = splat(0, LANES)
    line = splat(1 - missing_left, LANES)
    scores = splat(NO_SPLIT, LANES)
    for at in range((1 - missing_left) * LANES, search.lines * LANES, LANES):
        first += load(search.cells, at, LANES)
        if search.plane:
            second += load(search.cells, at + search.plane, LANES)
            left_g, left_h = convert(first, np.float64), convert(second, np.float64)
            right_g = convert(search.g - first, np.float64)
            right_h = convert(search.h - second, np.float64)
        else:
            left_g = convert(first >> 32, np.float64)
            left_h = convert(first & 0xFFFFFFFF, np.float64)
            right_g, right_h = search.g - left_g, search.h - left_h
        if not to_bits(wanted & (right_h >= search.penalty.min_hessian)):
            break
        score = split_score(left_g, left_h, right_g, right_h, search.penalty, direction)
        # Across empty bins, the threshold stays next to the side without the missing values.
        better = score >= scores if missing_left else score > scores
        scores, bins = max(score, scores), where(better, line, bins)
        line += 1
    return scores, bins


@helper
def sum_left(cells: Pointer, plane: int, split: Record, levels: Pointer) -> None:
    """Fill in a split's left sums. `cells` starts at its feature's missing bin."""
    g, h = read_cells(cells, 0, plane) if split.missing_left else (0, 0)
    for place in range(split.level_count if split.level_count else split.last_bin):
        at = levels[place] + 1 if split.level_count else (place + 1) * LANES
        cell_g, cell_h = read_cells(cells, at, plane)
        g, h = g + cell_g, h + cell_h
    split.left_g, split.left_h = g, h
