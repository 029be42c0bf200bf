"""Statistics whose states merge, over ranges of any length in logarithmic time.

Each key has a tree of the states of aligned blocks, counted from the key's own first row. So the
order of a range's arithmetic depends on no later row and no other key, and since nothing is ever
subtracted, no value outside a range can spoil it.
"""

from typing import NamedTuple

import numpy as np

from features._core.compiler import inline, kernel
from features._core.threads import in_chunks
from features._ranges.ranges import Ranges

State = tuple[float, float, float, float, float, float]

# The kinds of state, and their fields. The last field counts the rows, except in a sum.
SUM = 0  # sum
MOMENTS = 1  # sum, minimum, maximum, squared deviations, mean
TREND = 2  # products of deviations, squared deviations of time, mean value, mean time
DECAY = 3  # weighted sum, weight, latest time; times are in half-lives
_RESULTS = {SUM: 1, MOMENTS: 4, TREND: 2, DECAY: 2}  # So many leading fields are of use outside.

_LEAF = 8


class SegmentTree(NamedTuple):
    kind: int
    values: np.ndarray
    times: np.ndarray
    nodes: np.ndarray  # In order: a block's state lies between those of its halves.

    @classmethod
    def of(
        cls, kind: int, values: np.ndarray, times: np.ndarray, starts: np.ndarray
    ) -> "SegmentTree":
        _grow(kind, values, times, nodes := np.empty((2 * (len(values) // _LEAF), 6)), starts)
        return cls(kind, values, times, nodes)

    def over(self, ranges: Ranges, per_row: bool = False) -> np.ndarray:
        """The results of each range's state, as (fields, ranges). A sum `per_row` is a mean."""
        out = np.empty((_RESULTS[self.kind], len(ranges.keys)))
        in_chunks(lambda at: _query(self, ranges, per_row, at.start, at.stop, out), out.shape[1])
        return out


def moments_by_code(codes: np.ndarray, size: int, values: np.ndarray) -> np.ndarray:
    """The `MOMENTS` of whole keys as (fields, keys), in one pass that needs no sorting."""
    states = np.empty((size, 6))
    _scatter(codes, values, states)
    return states.T


@kernel
def count_codes(codes: np.ndarray, size: int) -> np.ndarray:
    counts = np.zeros(size, np.int64)
    for code in codes:
        if code >= 0:
            counts[code] += 1
    return counts


@inline
def _empty(kind: int) -> State:
    extreme = np.inf if kind == MOMENTS else 0.0
    return 0.0, extreme, 0.0 - extreme, 0.0, 0.0, 0.0


@inline
def _single(kind: int, value: float, time: float) -> State:
    if kind == TREND:
        return 0.0, 0.0, value, time, 0.0, 1.0
    if kind == DECAY:
        return value, 1.0, time, 0.0, 0.0, 1.0
    return value, value, value, 0.0, value, 1.0


@inline
def _merge(kind: int, old: State, new: State) -> State:
    count = old[5] + new[5]
    if kind == SUM:
        return old[0] + new[0], 0.0, 0.0, 0.0, 0.0, 0.0
    if kind == DECAY:
        fade = np.exp2(old[2] - new[2]) if old[5] else 0.0
        return old[0] * fade + new[0], old[1] * fade + new[1], new[2], 0.0, 0.0, count
    share = new[5] / count  # Chan's update, which loses nothing to a large mean.
    weight = share * old[5]
    if kind == TREND:
        rise, run = new[2] - old[2], new[3] - old[3]
        products = old[0] + new[0] + weight * rise * run
        squares = old[1] + new[1] + weight * run * run
        return products, squares, old[2] + rise * share, old[3] + run * share, 0.0, count
    gap = new[4] - old[4]
    squares = old[3] + new[3] + weight * gap * gap
    lowest, highest = min(old[1], new[1]), max(old[2], new[2])
    return old[0] + new[0], lowest, highest, squares, old[4] + gap * share, count


@inline
def _load(states: np.ndarray, at: int) -> State:
    return states[at, 0], states[at, 1], states[at, 2], states[at, 3], states[at, 4], states[at, 5]


@inline
def _store(states: np.ndarray, at: int, state: State) -> None:
    states[at, 0], states[at, 1], states[at, 2], states[at, 3], states[at, 4], states[at, 5] = state


@inline
def _scan(
    kind: int, state: State, values: np.ndarray, times: np.ndarray, at: int, end: int
) -> State:
    for position in range(np.uint64(at), np.uint64(end)):
        state = _merge(kind, state, _single(kind, values[position], times[position]))
    return state


@kernel
def _scatter(codes: np.ndarray, values: np.ndarray, states: np.ndarray) -> None:
    for code in range(len(states)):
        _store(states, code, _empty(MOMENTS))
    for row in range(len(codes)):
        code, value = codes[row], values[row]
        if code >= 0 and not np.isnan(value):
            _store(states, code, _merge(MOMENTS, _load(states, code), _single(MOMENTS, value, 0.0)))


@kernel
def _grow(
    kind: int, values: np.ndarray, times: np.ndarray, nodes: np.ndarray, starts: np.ndarray
) -> None:
    for key in range(len(starts) - 1):
        start = starts[key]
        base = 2 * (start // _LEAF)
        for leaf in range((starts[key + 1] - start) // _LEAF):
            at = start + leaf * _LEAF
            state = _scan(kind, _empty(kind), values, times, at, at + _LEAF)
            node, width = base + 2 * leaf, 1
            _store(nodes, node, state)
            while leaf & width:  # This leaf completes a block that is twice as wide.
                state = _merge(kind, _load(nodes, node - 2 * width), state)
                node, width = node - width, 2 * width
                _store(nodes, node, state)


@kernel
def _query(
    tree: SegmentTree, ranges: Ranges, per_row: bool, first: int, last: int, out: np.ndarray
) -> None:
    if tree.kind == SUM:  # The commonest kind gets its own copy of the loop, with one field.
        _walk(SUM, tree, ranges, first, last, out)
        sums, low, high = out[0, first:last], ranges.low[first:last], ranges.high[first:last]
        for row in range(len(sums) if per_row else 0):
            sums[row] /= high[row] - low[row]
    else:
        _walk(tree.kind, tree, ranges, first, last, out)


@inline
def _walk(
    kind: int, tree: SegmentTree, ranges: Ranges, first: int, last: int, out: np.ndarray
) -> None:
    _, values, times, nodes = tree
    _, _, starts, keys, low, high = ranges
    for row in range(first, last):
        at, end, state = low[row], high[row], _empty(kind)
        if end - at >= 2 * _LEAF:
            start = starts[keys[row]]
            leaf, leaves = (at - start + _LEAF - 1) // _LEAF, (end - start) // _LEAF
            state = _scan(kind, state, values, times, at, start + leaf * _LEAF)
            width = 1
            while leaf < leaves:  # Take the widest block that begins here and fits.
                while not leaf & width and leaf + 2 * width <= leaves:
                    width *= 2
                while leaf + width > leaves:
                    width //= 2
                state = _merge(kind, state, _load(nodes, 2 * (start // _LEAF + leaf) + width - 1))
                leaf += width
            at = start + leaves * _LEAF
        state = _scan(kind, state, values, times, at, end)
        out[0, row] = state[0]
        if kind != SUM:
            for field in range(1, len(out)):
                out[field, row] = state[field]
