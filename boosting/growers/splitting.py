"""What the searches for a split share: the workers' offers, and categorical splits.

Each worker keeps an offer, the best split that it has seen. A categorical split has a few levels
on the left, and all others on the right.
"""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array, Record
from boosting.data.binned_rows import LANES
from boosting.growers.fixed_point import read_cells
from boosting.growers.gain import NO_SPLIT, Penalty, leaf_value, split_score
from boosting.growers.gradients import halves
from boosting.jit.compiler import helper, inline
from boosting.jit.instruction_sets import set_bits
from boosting.jit.intrinsics import Pointer, count_bits, pointer
from boosting.jit.sorting import LARGEST_KEY, sort_keys
from boosting.jit.vectors import (
    convert,
    lane,
    lane_numbers,
    load,
    reinterpret,
    splat,
    store,
    swap_lanes,
    to_bits,
)

_BIN = 0xFFFF  # A sort key ends with its level's bin, which makes all keys differ.
_BOUNDED_LINES = 8
_NO_MASS, _ROOM_FOR_ROUNDING = 2.0**-60, 1 + 2.0**-16


class GroupHistogram(NamedTuple):
    """One group of one node's histogram."""

    cells: Pointer
    plane: int  # The distance to the second plane, or 0.
    lines: int
    g: int  # The node's sums.
    h: int
    penalty: Penalty


@inline
def improves(best: Record, score: float, feature: int) -> bool:
    """Of equal scores the lowest feature wins, so the order of searching does not matter."""
    return score > best.score or (score == best.score and feature < best.feature)


@inline
def best_offer(offers: Array, first: int, count: int) -> int:
    """The place of the best among `count` offers from `first`."""
    winner = first
    for place in range(first + 1, first + count):
        if improves(offers[winner], offers[place].score, offers[place].feature):
            winner = place
    return winner


@inline
def offered_levels(levels: Array, worker: int, child: int) -> Pointer:
    """An offer's left categories, in an array shaped (worker, child, level)."""
    return pointer(levels, (2 * worker + child) * levels.shape[2])


@inline
def may_improve(search: GroupHistogram, best: Record) -> bool:
    """False if no split of a categorical feature can reach the best so far. None scores more than
    a leaf for each level would, with no penalty. That says little of many levels."""
    if search.plane or search.lines > _BOUNDED_LINES or search.h >= 2**31:
        return True
    bound = splat(np.float32(0), LANES)
    for at in range(0, search.lines * LANES, LANES):
        h, g = halves(load(search.cells, at, LANES))
        gradient = convert(g, np.float32)
        bound += gradient * gradient / (convert(h, np.float32) + _NO_MASS)
    bound += swap_lanes(bound, 4)
    bound += swap_lanes(bound, 2)
    return np.float64(lane(bound, 0) + lane(bound, 1)) * _ROOM_FOR_ROUNDING >= best.score


@helper
def search_categorical(
    search: GroupHistogram,
    feature: int,
    inner: tuple[int, int],
    one_against_rest: bool,
    most: int,
    keys: Pointer,
    best: Record,
    best_levels: Pointer,
) -> None:
    """Offer `best` the levels of lowest or of highest leaf value, up to `most` of them."""
    count, ranked_h = _collect(search, inner, keys)
    missing_h = read_cells(search.cells, 0, search.plane)[1]
    # With every level in the ranking, the splits from one end are those from the other.
    is_complete = count <= most and ranked_h + missing_h == search.h
    if not count or (count == 1 and ranked_h == search.h):
        return
    if one_against_rest:
        for place in range(count):
            _offer_prefixes(search, feature, pointer(keys, place), 1, 1, best, best_levels)
        return
    taken = min(count, most)
    if count > 2 * most:  # Only the two ends matter.
        _select_smallest(keys, count, most)
        _select_smallest(pointer(keys, most), count - most, count - 2 * most)
        for place in range(most):
            keys[most + place] = keys[count - most + place]
        count = 2 * most
    sort_keys(keys, count)
    _offer_prefixes(search, feature, keys, 1, taken, best, best_levels)
    if not is_complete:
        _offer_prefixes(search, feature, pointer(keys, count - 1), -1, taken, best, best_levels)


@inline
def _collect(search: GroupHistogram, inner: tuple[int, int], keys: Pointer) -> tuple[int, int]:
    """Write the levels' sort keys. Returns their number and their hessian sum.

    A level too light to be a leaf is too noisy to rank. As in XGBoost it counts as 0, and ties go
    by code, so it is never listed if its bin is in the range `inner`, `most` from either end.
    """
    count, least = 0, int(min(np.ceil(search.penalty.min_hessian), 2.0**62))
    for line in range(0, search.lines * LANES, LANES):
        h = load(search.cells, line + search.plane, LANES) & (-1 if search.plane else 0xFFFFFFFF)
        ranked = to_bits(h > least - 1)
        if line < inner[0] or line + LANES > inner[1]:
            bins = lane_numbers(np.int64, LANES) + line
            ranked |= to_bits((h > 0) & ((bins < inner[0]) | (bins >= inner[1])))
            ranked &= -1 if line else -2  # Not the missing values.
        store(keys, count, convert(set_bits(ranked), np.int64) + line)
        count += count_bits(ranked)
    total = 0
    for place in range(count):
        level_g, level_h = read_cells(search.cells, keys[place], search.plane)
        value = leaf_value(float(level_g), float(level_h), search.penalty)
        # Adding zero turns -0.0 into 0.0.
        bits = reinterpret(value + 0.0, np.int64) * (level_h >= least)
        ordered = bits ^ (bits >> 63 & LARGEST_KEY)  # Integers that sort as the floats do.
        keys[place], total = ordered & ~_BIN | keys[place], total + level_h
    return count, total


@helper
def _offer_prefixes(
    search: GroupHistogram,
    feature: int,
    keys: Pointer,
    step: int,
    count: int,
    best: Record,
    best_levels: Pointer,
) -> None:
    missing_g, missing_h = read_cells(search.cells, 0, search.plane)
    for missing_left in range(2 if missing_g or missing_h else 1):
        g, h = missing_g * missing_left, missing_h * missing_left
        top, length = NO_SPLIT, 0
        for place in range(count):
            level_g, level_h = read_cells(search.cells, keys[place * step] & _BIN, search.plane)
            g, h = g + level_g, h + level_h
            right_g, right_h = float(search.g - g), float(search.h - h)
            score = split_score(float(g), float(h), right_g, right_h, search.penalty, 0.0)
            top, length = max(top, score), place + 1 if score > top else length
        if length and improves(best, top, feature):
            best.score, best.feature, best.level_count = top, feature, length
            best.missing_left = missing_left == 1
            for place in range(length):
                best_levels[place] = (keys[place * step] & _BIN) - 1


@helper
def store_levels(offered: Pointer, count: int, scratch: Pointer, levels: Pointer) -> None:
    """Keep a winning split's levels, in ascending order."""
    for place in range(count):
        scratch[place] = offered[place]
    sort_keys(scratch, count)
    for place in range(count):
        levels[place] = scratch[place]


@helper
def _select_smallest(keys: Pointer, count: int, wanted: int) -> None:
    """Move the `wanted` smallest keys to the front: quickselect with a branch-free partition."""
    low, high = 0, count
    while low < wanted < high:
        middle = (low + high) >> 1
        pivot, keys[middle] = keys[middle], keys[high - 1]
        border = low
        for place in range(low, high - 1):
            key = keys[place]
            keys[place], keys[border] = keys[border], key
            border += key < pivot
        keys[high - 1], keys[border] = keys[border], pivot
        if border < wanted:
            low = border + 1
        else:
            high = border
