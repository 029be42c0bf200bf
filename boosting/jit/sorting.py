"""Sorting and searching in which no branch depends on the data, so that none is mispredicted."""

import numpy as np

from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer
from boosting.jit.vectors import Vector, lane_numbers, load, store, swap_lanes, where

SORT_LANES = 8
LARGEST_KEY = 2**63 - 1


@inline
def _exchange(keys: Vector, partners: Vector, bit: int) -> Vector:
    """Of two partners, the lane whose number has `bit` takes the larger key."""
    is_lower = (lane_numbers(np.int64, SORT_LANES) & bit) == 0
    return where(is_lower, min(keys, partners), max(keys, partners))


@inline
def _merge_halves(keys: Vector) -> Vector:
    keys = _exchange(keys, swap_lanes(keys, 2), 2)
    return _exchange(keys, swap_lanes(keys, 1), 1)


@inline
def _sort_lanes(keys: Vector) -> Vector:
    pairs = _exchange(keys, swap_lanes(keys, 1), 1)
    fours = _exchange(pairs, swap_lanes(pairs, 3), 2)
    fours = _exchange(fours, swap_lanes(fours, 1), 1)
    return _merge_halves(_exchange(fours, swap_lanes(fours, 7), 4))


@helper
def sort_keys(keys: Pointer, count: int) -> None:
    """Sort int64 keys upward by a bitonic network, which pads them to whole `SORT_LANES`."""
    # Every exchange moves the larger key up, so those with a partner past the end can be left out.
    for at in range(0, count, SORT_LANES):
        is_key = lane_numbers(np.int64, SORT_LANES) < count - at
        store(keys, at, _sort_lanes(where(is_key, load(keys, at, SORT_LANES), LARGEST_KEY)))
    run = SORT_LANES
    while run < count:
        upper = run
        while upper < count:
            mirrored = upper ^ (2 * run - SORT_LANES)
            low, high = load(keys, mirrored, SORT_LANES), load(keys, upper, SORT_LANES)
            store(keys, mirrored, min(low, swap_lanes(high, 7)))
            store(keys, upper, max(swap_lanes(low, 7), high))
            upper = (upper + SORT_LANES) | run
        stride = run >> 1
        while stride >= SORT_LANES:
            upper = stride
            while upper < count:
                low, high = load(keys, upper - stride, SORT_LANES), load(keys, upper, SORT_LANES)
                store(keys, upper - stride, min(low, high))
                store(keys, upper, max(low, high))
                upper = (upper + SORT_LANES) | stride
            stride >>= 1
        for at in range(0, count, SORT_LANES):
            vector = load(keys, at, SORT_LANES)
            store(keys, at, _merge_halves(_exchange(vector, swap_lanes(vector, 4), 4)))
        run *= 2


@inline
def count_below(values: Pointer, count: int, limit: float) -> int:
    """How many of `count` ascending values are below `limit`."""
    low = 0
    while count:
        half = count >> 1
        low, count = low + (count - half) * (values[low + half] < limit), half
    return low
