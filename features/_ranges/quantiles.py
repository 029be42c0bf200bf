"""Quantiles and distinct counts of many overlapping ranges, with no scan of each."""

import numpy as np

from features._core.compiler import inline, kernel
from features._core.threads import in_chunks
from features._ranges.ranges import Ranges

_SCANS = 12  # Selecting within each range is quicker until they cover the values this many times.


def quantiles(values: np.ndarray, ranges: Ranges, levels: list[float]) -> np.ndarray:
    """As (levels, ranges), interpolated linearly. `values` are in the ranges' order."""
    out = np.full((len(levels), len(ranges.keys)), np.nan)
    filled = np.flatnonzero(ranges.sizes)
    low, high = ranges.low[filled], ranges.high[filled]
    places = np.outer(levels, high - low - 1)
    below = np.floor(places)
    wanted = np.concatenate([below, np.ceil(places)]).astype(np.int64).T.copy()
    values = values + 0.0  # -0.0 and 0.0 are equal, so either could be picked.
    if (high - low).sum() <= _SCANS * (len(values) + len(low)):
        found = np.empty(wanted.shape)
        in_chunks(lambda p: _select(values, low[p], high[p], wanted[p], found[p]), len(low))
    else:
        distinct, ranks = np.unique(values, return_inverse=True)
        width, bits = wanted.shape[1], (len(distinct) - 1).bit_length()
        picked = _descend(ranks, bits, low.repeat(width), high.repeat(width), wanted.ravel())
        found = distinct[picked].reshape(wanted.shape)
    lower, upper = np.split(found.T, 2)
    share = places - below
    out[:, filled] = np.where(lower == upper, lower, lower * (1 - share) + upper * share)
    return out


def distinct_counts(codes: np.ndarray, size: int, ranges: Ranges) -> np.ndarray:
    """`codes` are in the ranges' order, and below `size`."""
    order = np.argsort(ranges.high)
    return np.asarray(ranges.sizes - _repeats(codes, size, ranges.low, ranges.high, order))


@kernel
def _select(
    values: np.ndarray, low: np.ndarray, high: np.ndarray, wanted: np.ndarray, found: np.ndarray
) -> None:
    """Quickselect, with pivots from a fixed random sequence.

    A row of `wanted` holds ranks, and then for each of them either the same rank or the next.
    """
    own, random, levels = np.empty(0), 1, wanted.shape[1] // 2
    for row in range(len(low)):
        size = high[row] - low[row]
        if size > len(own):
            own = np.empty(2 * size)
        for at in range(size):
            own[at] = values[low[row] + at]
        for level in range(levels):
            begin, end, rank = 0, size, wanted[row, level]
            while end - begin > 1 and begin <= rank:
                random = random * 48271 % 2147483647
                pivot = own[begin + (random * (end - begin) >> 31)]
                split = _partition(own, begin, end, pivot, False)
                if rank < split:
                    end = split
                else:  # If nothing is smaller, only setting the equal values aside makes progress.
                    begin = split if split > begin else _partition(own, begin, end, pivot, True)
            following = own[wanted[row, levels + level]]
            for at in range(wanted[row, levels + level], size):
                following = min(following, own[at])
            found[row, level], found[row, levels + level] = own[rank], following


@inline
def _partition(own: np.ndarray, begin: int, end: int, pivot: float, inclusive: bool) -> int:
    """Move the smaller values to the front, with no branch to mispredict."""
    for at in range(begin, end):
        value = own[at]
        own[at], own[begin] = own[begin], value
        begin += (value < pivot) | (inclusive & (value == pivot))
    return begin


@kernel
def _descend(
    ranks: np.ndarray, bits: int, low: np.ndarray, high: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """The `wanted`-th smallest rank in each range, by a wavelet matrix. Overwrites its arguments.

    All ranges descend together, one bit at a time, so only one level is ever in memory.
    """
    found, spare = np.zeros(len(low), np.int64), np.empty_like(ranks)
    zeros = np.zeros(len(ranks) + 1, np.int64)
    for bit in range(bits - 1, -1, -1):
        for at in range(len(ranks)):
            zeros[at + 1] = zeros[at] + 1 - (ranks[at] >> bit & 1)
        total = zeros[-1]
        for at in range(len(ranks)):
            spare[total + at - zeros[at] if ranks[at] >> bit & 1 else zeros[at]] = ranks[at]
        ranks, spare = spare, ranks
        for row in range(len(low)):
            begin, end = zeros[low[row]], zeros[high[row]]
            one = wanted[row] >= end - begin
            found[row] |= one << bit
            wanted[row] -= one * (end - begin)
            low[row] = total + low[row] - begin if one else begin
            high[row] = total + high[row] - end if one else end
    return found


@kernel
def _repeats(
    codes: np.ndarray, size: int, low: np.ndarray, high: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """How many rows of each range recur in it. A Fenwick tree marks those that have, so far."""
    latest, marks = np.full(size, -1), np.zeros(len(codes) + 1, np.int32)
    found, at, floor = np.zeros(len(low), np.int64), 0, np.empty(len(low), np.int64)
    lowest = len(codes)  # No range that is still to come begins before its `floor`.
    for number in range(len(order) - 1, -1, -1):
        floor[number] = lowest = min(lowest, low[order[number]])
    for number, row in enumerate(order):
        while at < high[row]:
            node = latest[codes[at]] + 1
            while node > floor[number]:
                marks[node] += 1
                node &= node - 1
            latest[codes[at]] = at
            at += 1
        node = low[row] + 1
        while node <= at:
            found[row] += marks[node]
            node += node & -node
    return found
