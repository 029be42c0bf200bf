"""Smoothed means of the target by category, from only the labels that each row may see."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd

from features.labels import Labels
from features.limits import check_size
from features.selection import Categories, block_frame, category_sets, codes_of
from features.steps import Supervised
from features.threads import in_parallel

_NO_PART = -1


class _Plan(NamedTuple):
    """Who learns from whom. It is the same for every column."""

    teachers: np.ndarray  # The labelled rows, in the order in which they became known,
    values: np.ndarray  # their labels
    parts: np.ndarray  # and their parts.
    pupils: np.ndarray  # Every row: part by part, and by cutoff within a part.
    known: np.ndarray  # How many teachers are known before each pupil's cutoff; or one for all.
    barred: np.ndarray  # The part that each run of pupils may not learn from,
    ends: np.ndarray  # and where the run ends.


class Items(NamedTuple):
    """Each row's codes, such as a patient's diagnoses, are `codes[low:high]`."""

    codes: np.ndarray  # int32, in [0, size)
    size: int
    low: np.ndarray  # Both are empty where each row has one code.
    high: np.ndarray


@Supervised
def target_encode(
    table: pd.DataFrame,
    views: Sequence[Labels],
    columns: Categories = None,
    smoothing: float = 10.0,
    crosses: int = 1,
) -> Iterator[pd.DataFrame]:
    """The mean target of each row's category, with `smoothing` rows' worth of the overall mean.

    >>> table = pd.DataFrame({"shop": ["a", "a", "b", "a", "new"]})
    >>> target_encode(table, [1, 1, 4, None, None], smoothing=2).tail(2)
       shop_target
    3          1.5
    4          2.0
    """
    _check_smoothing(smoothing)
    sets = category_sets(table, columns, crosses)
    suffixes = output_names(views[0])
    names = [f"{name}_{suffix}" for name in sets for suffix in suffixes]
    check_size("target_encode", len(table), len(names), "encode fewer columns")
    coded = [(codes.astype(np.int32), count) for codes, count in codes_of(table, sets.values())]

    def encode(plan: _Plan, block: np.ndarray, position: int) -> None:
        items = Items(*coded[position], np.empty(0, np.int64), np.empty(0, np.int64))
        _encode(items, plan, float(smoothing), block[position], np.empty((0, 0), np.float32))

    for labels in views:
        block = np.empty((len(sets), len(suffixes), len(table)), np.float32)
        in_parallel(partial(encode, _plan(labels), block), range(len(sets)))
        yield block_frame(block.reshape(len(names), len(table)).T, names, table.index)


def output_names(labels: Labels) -> list[str]:
    """A suffix for each class; only one for an amount, or for the second of two classes."""
    if labels.classes is None or len(labels.classes) <= 2:
        return ["target"]
    return [f"target_{name}" for name in labels.classes]


def encode_items(items: Items, labels: Labels, smoothing: float, encoded: np.ndarray) -> np.ndarray:
    """Fill in `encoded`, float32 (outputs, items), and give the prior of each row (outputs, rows).

    An item has the label, part and times of its row. The prior is the mean over all the items that
    it may learn from; where there are none, both results are NaN.
    """
    _check_smoothing(smoothing)
    if len(items.codes) and not 0 <= items.codes.min() <= items.codes.max() < items.size:
        raise ValueError(f"codes must lie between 0 and {items.size - 1}")
    prior = np.empty((len(encoded), len(labels.values)), np.float32)
    _encode(items, _plan(labels), float(smoothing), encoded, prior)
    return prior


def _check_smoothing(smoothing: float) -> None:
    if isinstance(smoothing, str) or not 0 <= smoothing < np.inf:
        raise ValueError(f"smoothing must be a number of rows, 0 or more, not {smoothing!r}")


def _plan(labels: Labels) -> _Plan:
    values, visible, parts = labels.values, labels.visible, labels.parts.astype(np.int16)
    barred = np.where(visible & labels.by_parts, parts, np.int16(_NO_PART))
    if labels.known is None or labels.cutoff is None:
        teachers, pupils = np.flatnonzero(visible), np.argsort(barred, kind="stable")
        known = np.array([len(teachers)], np.int64)
    else:
        times = labels.known
        cutoff = np.where(np.isnan(labels.cutoff), -np.inf, labels.cutoff)
        teachers = np.flatnonzero(visible & ~np.isnan(times))
        teachers = teachers[np.argsort(times[teachers], kind="stable")]
        pupils = np.lexsort((cutoff, barred))
        known = np.searchsorted(times[teachers], cutoff[pupils])
    sizes = np.bincount(barred - _NO_PART)
    runs = np.flatnonzero(sizes)
    values = values[teachers].astype(np.float64, copy=False)
    return _Plan(
        teachers, values, parts[teachers], pupils, known, runs + _NO_PART, sizes[runs].cumsum()
    )


@numba.njit(cache=True, nogil=True, forceinline=True)
def _span(low: np.ndarray, high: np.ndarray, row: int) -> tuple[int, int]:
    return (low[row], high[row]) if len(low) else (row, row + 1)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _encode(
    items: Items, plan: _Plan, smoothing: float, encoded: np.ndarray, prior: np.ndarray
) -> None:
    """Each run sums its labels afresh. Taking a part from a total would leave a trace of its
    labels in the rounding. The sums follow the rows' order, wherever their items are stored."""
    codes, size, low, high = items
    teachers, values, parts, pupils, known, barred, ends = plan
    outputs = len(encoded)
    start = 0
    for run in range(len(ends)):
        sums = np.zeros((size, outputs + 1))  # The last column counts.
        totals, means = np.zeros(outputs), np.full(outputs, np.nan)
        learnt = seen = 0
        for place in range(start, ends[run]):
            ready = known[min(place, len(known) - 1)]
            if learnt < ready:
                for lesson in range(learnt, ready):
                    if parts[lesson] != barred[run]:
                        label = values[lesson]
                        output, amount = (0, label) if outputs == 1 else (int(label), 1.0)
                        first, last = _span(low, high, teachers[lesson])
                        for item in range(first, last):
                            sums[codes[item], output] += amount
                            sums[codes[item], outputs] += 1
                            totals[output] += amount
                        seen += last - first
                learnt = ready
                for output in range(outputs):
                    means[output] = totals[output] / seen
            first, last = _span(low, high, pupils[place])
            for output in range(outputs):
                mean = means[output]
                for item in range(first, last):
                    rows = sums[codes[item], outputs]
                    shrunk = (sums[codes[item], output] + smoothing * mean) / (rows + smoothing)
                    encoded[output, item] = shrunk if rows else mean
                if len(prior):
                    prior[output, pupils[place]] = mean
        start = ends[run]
