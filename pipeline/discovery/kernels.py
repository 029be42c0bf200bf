"""Makes, bins and scores candidates one at a time, so that thousands take the memory of one.

A candidate's evidence is about minus the log of the chance that noise would explain the
residuals as well. Each row is scored by the other rows of its bin, so many bins are no advantage.
"""

import math
from typing import NamedTuple

import numpy as np

from features._core.compiler import inline, kernel

# A formula of the numbers `left` and `right`, and of the constants `p` and `q`:
SUM, PRODUCT, RATIO, DISTANCE, DIGIT, ROUNDED = range(6)
OFFER = 6  # the offered column `left`
# A statistic, perhaps of the number `column`, in the cross of the keys `left` and `right`:
TARGET, COUNT, MEAN, DIFFERENCE, RELATIVE, STD, MIN, MAX = range(7, 15)

_PLACES = [(name, np.int64) for name in ("kind", "left", "right", "column")]
# `cost` is minus the log of a candidate's chance before any label is seen.
PROPOSAL = np.dtype([*_PLACES, *((name, np.float64) for name in ("p", "q", "cost"))])

PRIOR_ROWS = 5.0  # of no residual, in each bin
NUDGE = 1e-6  # lifts 0.29 * 100 to 29
_BINS, _SAMPLED = 16, 63  # One more bin holds the missing values.
_THRESHOLD_COST = 1.5  # of choosing the best threshold
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Operands(NamedTuple):
    numbers: np.ndarray  # float64 (number, row)
    codes: np.ndarray  # int32 (key, row)
    levels: np.ndarray  # of each key
    offers: np.ndarray  # float32 (offer, row)


@kernel
def compute(kind: int, x: np.ndarray, y: np.ndarray, p: float, q: float, out: np.ndarray) -> None:
    """A formula's values in the first `len(out)` rows."""
    rows = range(len(out))
    if kind == SUM:
        for row in rows:
            out[row] = x[row] + p * y[row]
    elif kind == PRODUCT:
        for row in rows:
            out[row] = (x[row] - p) * (y[row] - q)
    elif kind == RATIO:
        for row in rows:
            out[row] = x[row] / y[row] if y[row] != 0 else np.nan
    elif kind == DISTANCE:
        for row in rows:
            out[row] = math.sqrt((x[row] - p) * (x[row] - p) + (y[row] - q) * (y[row] - q))
    elif kind == DIGIT:
        for row in rows:
            whole = np.floor(abs(x[row]) * p + NUDGE)
            out[row] = whole - 10 * np.floor(whole / 10)
    else:
        for row in rows:
            out[row] = np.floor(x[row] / p)


@kernel
def score(
    proposals: np.ndarray,
    operands: Operands,
    moments: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """`moments` holds the first rows' residuals and then their squares. Statistics are taken over
    as many rows as `cells` and `values` have, where the last candidate's are left."""
    numbers, rows, width = operands.numbers, len(moments), moments.shape[1]
    sums = np.empty(max(len(cells), _BINS + 1) * width, np.float32)
    slots = np.empty((2 * len(cells), 2), np.int64)
    totals = np.empty((len(cells), 2))
    cuts = np.empty(_SAMPLED, np.float32)
    crossed, size, last = np.empty(len(cells), np.int32), 0, -1
    for at in range(len(proposals)):
        each = proposals[at]
        kind = each.kind
        if kind == OFFER:
            for row in range(rows):
                values[row] = operands.offers[each.left, row]
        elif kind < TARGET:
            compute(kind, numbers[each.left], numbers[each.right], each.p, each.q, values[:rows])
        elif last < 0 or each.left != proposals[last].left or each.right != proposals[last].right:
            size, last = _cross(operands, each.left, each.right, slots, crossed), at
        if kind == TARGET:
            for row in range(len(cells)):
                cells[row] = crossed[row]
            _add_up(cells, moments, sums[: size * width])
            evidence[at] = _of_cells(sums[: size * width], width)
        else:
            if kind > TARGET:
                _describe(kind, crossed, numbers[each.column], totals[:size], values)
            _bin(values[:rows], cuts, cells)
            ordered = sums[: (_BINS + 1) * width]
            _add_up(cells, moments, ordered)
            evidence[at] = max(_of_cells(ordered, width), _of_threshold(ordered, width))


@kernel
def _cross(operands: Operands, left: int, right: int, slots: np.ndarray, out: np.ndarray) -> int:
    """Number the pairs of two keys' codes, and give a bound on the numbers."""
    first, second, step = operands.codes[left], operands.codes[right], operands.levels[right]
    size = operands.levels[left] * step
    if size <= len(out):
        for row in range(len(out)):
            out[row] = first[row] * step + second[row]
        return int(size)
    for slot in range(len(slots)):
        slots[slot, 0] = -1
    size = 0
    for row in range(len(out)):
        pair = first[row] * step + second[row]
        hashed = (np.uint64(pair) * _GOLDEN) >> np.uint64(32)
        slot = int(np.int64((hashed * np.uint64(len(slots))) >> np.uint64(32)))
        while slots[slot, 0] != pair and slots[slot, 0] >= 0:
            slot = slot + 1 if slot + 1 < len(slots) else 0
        if slots[slot, 0] < 0:
            slots[slot, 0], slots[slot, 1] = pair, size
            size += 1
        out[row] = slots[slot, 1]
    return int(size)


@kernel
def _describe(
    kind: int, groups: np.ndarray, x: np.ndarray, totals: np.ndarray, out: np.ndarray
) -> None:
    """As the steps `count` and `group_statistics` do."""
    for group in range(len(totals)):
        totals[group, 0] = totals[group, 1] = 0
    if kind in (MIN, MAX):
        for row in range(len(out)):
            at, value = np.uint32(groups[row]), x[row]
            if not math.isnan(value):
                best = min(totals[at, 1], value) if kind == MIN else max(totals[at, 1], value)
                totals[at, 0], totals[at, 1] = 1, best if totals[at, 0] else value
    else:
        for row in range(len(out)):
            if kind == COUNT or not math.isnan(x[row]):
                totals[np.uint32(groups[row]), 0] += 1
                totals[np.uint32(groups[row]), 1] += x[row]
    for group in range(len(totals)):
        totals[group, 1] = (
            totals[group, 0] if kind == COUNT else totals[group, 1] / totals[group, 0]
        )
    for row in range(len(out)):
        out[row] = totals[np.uint32(groups[row]), 1]
    if kind == DIFFERENCE:
        for row in range(len(out)):
            out[row] = x[row] - out[row]
    elif kind == RELATIVE:
        for row in range(len(out)):
            out[row] = x[row] / out[row] if out[row] != 0 else np.nan
    elif kind == STD:
        for group in range(len(totals)):
            totals[group, 1] = 0
        for row in range(len(out)):
            if not math.isnan(x[row]):
                totals[np.uint32(groups[row]), 1] += (x[row] - out[row]) * (x[row] - out[row])
        for group in range(len(totals)):
            count = totals[group, 0]
            totals[group, 1] = math.sqrt(totals[group, 1] / (count - 1)) if count > 1 else np.nan
        for row in range(len(out)):
            out[row] = totals[np.uint32(groups[row]), 1]


@kernel
def _bin(values: np.ndarray, cuts: np.ndarray, bins: np.ndarray) -> None:
    """By the quantiles of the first values, since the rows are in random order."""
    count = 0
    for row in range(min(len(values), 8 * _SAMPLED)):
        value = np.float32(values[row])
        if count < _SAMPLED and not math.isnan(value):
            place = count
            while place and cuts[place - 1] > value:
                cuts[place] = cuts[place - 1]
                place -= 1
            cuts[place] = value
            count += 1
    chosen = np.empty(_BINS - 1, np.float32)
    for cut in range(_BINS - 1):
        chosen[cut] = cuts[(cut + 1) * count // _BINS] if count else 0
    for row in range(len(values)):
        value, below = np.float32(values[row]), np.int32(0)
        for cut in range(_BINS - 1):
            below = np.int32(below + (value > chosen[cut]))
        bins[row] = _BINS if math.isnan(value) else below


@kernel
def _add_up(cells: np.ndarray, moments: np.ndarray, sums: np.ndarray) -> None:
    for at in range(len(sums)):
        sums[at] = 0
    width = np.uint64(moments.shape[1])
    if width == 2:
        for row in range(len(moments)):
            start = np.uint64(cells[row]) * np.uint64(2)
            sums[start] += moments[row, 0]
            sums[start + np.uint64(1)] += moments[row, 1]
    else:
        for row in range(len(moments)):
            start = np.uint64(cells[row]) * width
            for place in range(width):
                sums[start + np.uint64(place)] += moments[row, place]


@inline
def _evidence(excess: float, freedom: float) -> float:
    """Chernoff's bound for a chi-squared variable that exceeds its degrees of freedom so much."""
    if excess <= 0 or freedom <= 0:
        return excess / math.sqrt(freedom + 1)
    return (excess - freedom * math.log1p(excess / freedom)) / 2


@kernel
def _of_cells(sums: np.ndarray, width: int) -> float:
    excess = freedom = 0.0
    for start in range(0, len(sums), width):
        for at in range(start, start + width // 2):
            total, squares = np.float64(sums[at]), np.float64(sums[at + width // 2])
            shrink = 1 / (squares + PRIOR_ROWS)
            excess += (total * total - squares) * shrink
            freedom += (squares * shrink) * (squares * shrink)
    return _evidence(float(excess), float(freedom))


@kernel
def _of_threshold(sums: np.ndarray, width: int) -> float:
    """Of the best split of ordered bins in two. The bins are left as running totals."""
    for at in range(width, len(sums)):
        sums[at] += sums[at - width]
    best, last, outputs = -np.inf, len(sums) - width, width // 2
    for start in range(0, last, width):
        excess = freedom = 0.0
        for output in range(outputs):
            squares = np.float64(sums[start + outputs + output])
            share = squares / (sums[last + outputs + output] + 1e-9)
            total, spread = (
                sums[start + output] - share * sums[last + output],
                squares * (1 - share),
            )
            shrink = 1 / (spread + PRIOR_ROWS)
            excess += (total * total - spread) * shrink
            freedom += (spread * shrink) * (spread * shrink)
        best = max(best, _evidence(float(excess), float(freedom)))
    return best - _THRESHOLD_COST
