"""Smoothed means of the target by category, from only the labels that each row may see."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from features._core.compiler import inline, kernel
from features._core.results import block_frame, check_size
from features._core.threads import in_parallel
from features.encoders.categories import Categories, category_sets, codes_of
from features.labels import Labels
from features.steps import supervised

_NO_FOLD = -1
# An era holds at least this many labels, and this share of as many as came before it.
_SHORTEST_ERA, _ERA_SHARE = 64, 1 / 16


class _Schedule(NamedTuple):
    """Who learns from whom. It is the same for every column."""

    train: np.ndarray  # The labelled rows, in the order in which they became known,
    values: np.ndarray  # their labels
    folds: np.ndarray  # and their inner folds.
    order: np.ndarray  # Every row: fold by fold, and by cutoff within a fold.
    known: np.ndarray  # How many labels are known before each one's cutoff; or one count for all.
    own_fold: np.ndarray  # The fold that each run of those rows may not learn from,
    ends: np.ndarray  # and where the run ends.
    eras: np.ndarray  # The label that begins each era. Empty, if labels are taken as they are.


class Items(NamedTuple):
    """Each row's codes, such as a patient's diagnoses, are `codes[low:high]`."""

    codes: np.ndarray  # int32, in [0, size)
    size: int
    low: np.ndarray = np.empty(0, np.int64)  # Both are empty where each row has one code.
    high: np.ndarray = np.empty(0, np.int64)


@supervised
def target_encode(
    table: pd.DataFrame,
    labels: Sequence[Labels],
    columns: Categories = None,
    smoothing: float = 10.0,
    crosses: int = 1,
    detrend: bool = True,
) -> Iterator[pd.DataFrame]:
    """Target encoding: the mean label of each row's category, out of fold or from the past.

    The value is (sum of the category's labels + smoothing x prior) / (their number + smoothing).
    The prior is the mean of all the labels that the row may learn from.

    Args:
        table: The rows that get the new columns.
        labels: The target, missing in the rows to predict, or a `Labels`.
        columns: By default, every text or category column. An entry that is a list is a cross.
        smoothing: The weight of the prior, in rows.
        crosses: 2 adds every pair of the single columns, and 3 the triples as well.
        detrend: Whether a dated label counts by how many standard deviations it lies above
            the mean of its era, so that the prior is 0 and no encoding drifts with a trend. An era
            holds at least 64 labels, and at least a sixteenth as many as came before it.

    Returns:
        float32 columns `COLUMN_target` for a numeric target or the second of two classes, and
        `COLUMN_target_CLASS` for more classes.

    Examples:
        >>> table = pd.DataFrame({"shop": ["a", "a", "b", "a", "new"]})
        >>> target_encode(table, [1, 1, 4, None, None], smoothing=2).tail(2)
           shop_target
        3          1.5
        4          2.0
    """
    _check_smoothing(smoothing)
    sets = category_sets(table, columns, crosses)
    suffixes = labels[0].output_names
    names = [f"{name}_{suffix}" for name in sets for suffix in suffixes]
    check_size("target_encode", len(table), len(names), "encode fewer columns")
    items = [Items(codes.astype(np.int32), size) for _, codes, size in codes_of(table, sets)]

    def encode(schedule: _Schedule, block: np.ndarray, at: int) -> None:
        encode = _encode_by_eras if len(schedule.eras) else _encode
        encode(items[at], schedule, float(smoothing), block[at], np.empty((0, 0), np.float32))

    for fold in labels:
        block = np.empty((len(sets), len(suffixes), len(table)), np.float32)
        if fold.known is None:
            in_parallel(partial(_by_folds(fold, float(smoothing)), items, block), range(len(sets)))
        else:
            in_parallel(partial(encode, _schedule(fold, detrend), block), range(len(sets)))
        yield block_frame(block.reshape(len(names), len(table)).T, names, table.index)


def encode_items(
    items: Items, labels: Labels, smoothing: float, encoded: np.ndarray, detrend: bool = True
) -> np.ndarray:
    """Fill in `encoded`, float32 (outputs, items), and give the prior of each row (outputs, rows).

    An item has the label, inner fold and times of its row. The prior is the mean over all the
    items that it may learn from; where there are none, both results are NaN.
    """
    _check_smoothing(smoothing)
    if len(items.codes) and not 0 <= items.codes.min() <= items.codes.max() < items.size:
        raise ValueError(f"codes must lie between 0 and {items.size - 1}")
    prior = np.empty((len(encoded), len(labels.values)), np.float32)
    schedule = _schedule(labels, detrend)
    encode = _encode_by_eras if len(schedule.eras) else _encode
    encode(items, schedule, float(smoothing), encoded, prior)
    return prior


def _by_folds(labels: Labels, smoothing: float) -> Callable[[list[Items], np.ndarray, int], None]:
    """`_encode` for undated labels and a code a row: one pass then sums every inner fold."""
    count, outputs = int(labels.inner_folds.max(initial=0)) + 1, len(labels.output_names)
    own_fold = np.where(labels.visible, labels.inner_folds, count)  # The last stands for none.
    values = np.nan_to_num(labels.values)

    def encode(items: list[Items], block: np.ndarray, at: int) -> None:
        cells = own_fold * items[at].size + items[at].codes

        def of_other_folds(amounts: np.ndarray | None) -> np.ndarray:
            sums = np.bincount(cells, amounts, (count + 1) * items[at].size).reshape(count + 1, -1)
            # The folds before and after: to take one from a total would leave a trace of it.
            others = np.zeros(sums.shape)
            sums[:-1].cumsum(axis=0, out=others[1:])
            others[:-2] += sums[-2:0:-1].cumsum(axis=0)[::-1]
            return others

        rows = of_other_folds(None)
        for output in range(outputs):
            sums = of_other_folds(values if outputs == 1 else values == output)
            with np.errstate(invalid="ignore"):
                mean = sums.sum(axis=1, keepdims=True) / rows.sum(axis=1, keepdims=True)
                shrunk = np.where(rows > 0, (sums + smoothing * mean) / (rows + smoothing), mean)
            shrunk.astype(np.float32).take(cells, out=block[at, output], mode="clip")

    return encode


def _check_smoothing(smoothing: float) -> None:
    if isinstance(smoothing, str) or not 0 <= smoothing < np.inf:
        raise ValueError(f"smoothing must be a number of rows, 0 or more, not {smoothing!r}")


def _schedule(labels: Labels, detrend: bool) -> _Schedule:
    values, visible = labels.values, labels.visible
    folds, own_fold = labels.inner_folds.astype(np.int16), labels.own_folds.astype(np.int16)
    eras = np.empty(0, np.int64)
    if labels.known is None or labels.cutoff is None:
        train, order = np.flatnonzero(visible), np.argsort(own_fold, kind="stable")
        known = np.array([len(train)], np.int64)
    else:
        times = labels.known
        cutoff = np.where(np.isnan(labels.cutoff), -np.inf, labels.cutoff)
        train = np.flatnonzero(visible & ~np.isnan(times))
        train = train[np.argsort(times[train], kind="stable")]
        order = np.lexsort((cutoff, own_fold))
        known = np.searchsorted(times[train], cutoff[order])
        eras = _eras(times[train]) if detrend else eras
    sizes = np.bincount(own_fold - _NO_FOLD)
    runs = np.flatnonzero(sizes)
    values = values[train].astype(np.float64, copy=False)
    ends = sizes[runs].cumsum()
    return _Schedule(train, values, folds[train], order, known, runs + _NO_FOLD, ends, eras)


def _eras(times: np.ndarray) -> np.ndarray:
    """Where each begins among the sorted `times`, and where the last ends. Equal times share one.

    No later time has a say in where an era ends, as it would in quantiles.
    """
    starts = [0]
    while starts[-1] < len(times):
        last = min(starts[-1] + max(_SHORTEST_ERA, int(starts[-1] * _ERA_SHARE)), len(times)) - 1
        starts.append(int(np.searchsorted(times, times[last], side="right")))
    return np.array(starts, np.int64)


@inline
def _span(low: np.ndarray, high: np.ndarray, row: int) -> tuple[int, int]:
    return (low[row], high[row]) if len(low) else (row, row + 1)


@kernel
def _encode(
    items: Items, schedule: _Schedule, smoothing: float, encoded: np.ndarray, prior: np.ndarray
) -> None:
    """Each run sums its labels afresh. Taking a fold from a total would leave a trace of its
    labels in the rounding. The sums follow the rows' order, wherever their items are stored."""
    codes, size, low, high = items
    train, values, folds, order, known, own_fold, ends, _ = schedule
    outputs = len(encoded)
    start = 0
    for run in range(len(ends)):
        sums = np.zeros((size, outputs + 1))  # The last column counts.
        totals, means = np.zeros(outputs), np.full(outputs, np.nan)
        learnt = seen = 0
        for place in range(start, ends[run]):
            ready = known[min(place, len(known) - 1)]
            if learnt < ready:
                for position in range(learnt, ready):
                    if folds[position] != own_fold[run]:
                        label = values[position]
                        output, amount = (0, label) if outputs == 1 else (int(label), 1.0)
                        first, last = _span(low, high, train[position])
                        for item in range(first, last):
                            sums[codes[item], output] += amount
                            sums[codes[item], outputs] += 1
                            totals[output] += amount
                        seen += last - first
                learnt = ready
                for output in range(outputs):
                    means[output] = totals[output] / seen
            first, last = _span(low, high, order[place])
            for output in range(outputs):
                mean = means[output]
                for item in range(first, last):
                    rows = sums[codes[item], outputs]
                    shrunk = (sums[codes[item], output] + smoothing * mean) / (rows + smoothing)
                    encoded[output, item] = shrunk if rows else mean
                if len(prior):
                    prior[output, order[place]] = mean
        start = ends[run]


class _Era(NamedTuple):
    """The labels known so far of the latest era, each less `origin`, against cancellation."""

    sums: np.ndarray  # (codes, outputs + 1). The last column counts.
    totals: np.ndarray  # over all codes
    squares: np.ndarray
    origin: np.ndarray  # the era's first label, for a numeric target


@inline
def _excess(era: _Era, code: int, output: int) -> float:
    """The sum of a code's labels in the era, each in standard deviations above the era's mean."""
    if not era.sums[code, -1]:
        return 0.0
    mean = era.totals[output] / era.totals[-1]
    variance = era.squares[output] / era.totals[-1] - mean * mean
    above = era.sums[code, output] - era.sums[code, -1] * mean
    return float(above / np.sqrt(variance)) if variance > 0 else 0.0


@inline
def _learn(era: _Era, codes: np.ndarray, first: int, last: int, label: float) -> None:
    if not era.totals[-1]:
        era.origin[0] = label
    output, amount = (0, label - era.origin[0]) if len(era.squares) == 1 else (int(label), 1.0)
    for item in range(first, last):
        era.sums[codes[item], output] += amount
        era.sums[codes[item], -1] += 1
        era.totals[output] += amount
        era.totals[-1] += 1
        era.squares[output] += amount * amount


@kernel
def _close(era: _Era, items: Items, train: np.ndarray, closed: np.ndarray) -> None:
    """Add the era's excesses and counts to `closed`, and empty it. Only its own codes are read."""
    for row in train:
        first, last = _span(items.low, items.high, row)
        for item in range(first, last):
            code = items.codes[item]
            for output in range(len(era.squares)):
                closed[code, output] += _excess(era, code, output)
                era.sums[code, output] = 0
            closed[code, -1] += era.sums[code, -1]
            era.sums[code, -1] = 0
    era.totals.fill(0)
    era.squares.fill(0)


@kernel
def _encode_by_eras(
    items: Items, schedule: _Schedule, smoothing: float, encoded: np.ndarray, prior: np.ndarray
) -> None:
    """As `_encode`, with each label measured against those of its era that the row may see."""
    codes, size, low, high = items
    train, values, folds, order, known, own_fold, ends, eras = schedule
    outputs = len(encoded)
    start = 0
    for run in range(len(ends)):
        closed = np.zeros((size, outputs + 1))
        era = _Era(np.zeros_like(closed), np.zeros(outputs + 1), np.zeros(outputs), np.zeros(1))
        learnt = number = 0
        mean = np.nan
        for place in range(start, ends[run]):
            for position in range(learnt, known[place]):
                if position == eras[number + 1]:
                    _close(era, items, train[eras[number] : position], closed)
                    number += 1
                first, last = _span(low, high, train[position])
                if folds[position] != own_fold[run] and first < last:
                    _learn(era, codes, first, last, values[position])
                    mean = 0.0
            learnt = known[place]
            first, last = _span(low, high, order[place])
            for output in range(outputs):
                for item in range(first, last):
                    code = codes[item]
                    rows = closed[code, -1] + era.sums[code, -1]
                    excess = closed[code, output] + _excess(era, code, output)
                    encoded[output, item] = excess / (rows + smoothing) if rows else mean
                if len(prior):
                    prior[output, order[place]] = mean
        start = ends[run]
