"""Columns that only number a file's rows.

In a file that is sorted by its target, such a column predicts every fold and nothing of test.
"""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from pipeline.data.column_names import is_named_as_key, is_time_name, words
from pipeline.data.values import as_array, share_outside
from pipeline.settings.competition import Competition

_COUNTING = {"id", "index", "idx", "row", "rownum", "rowid", "line", "record", "serial", "seq"}
_COUNTING |= {"sequence", "counter", "no", "nr", "num", "number", "unnamed", "sno"}
_RANKING = {"rank", "ranking", "place", "position", "standing"}
_NUMBERED = r"\D{0,12}[0-9]{1,15}"
_FEWEST_ROWS = 20
_PROBES = 1000
_IN_ORDER = 0.95  # the share of steps that go one way; a few rows may be out of place
_SURPRISING_TIES = 8


def find_counters(
    competition: Competition, train: pd.DataFrame, test: pd.DataFrame, group: str | None = None
) -> list[str]:
    """A column that the config computes is meant as it is. `group` is the folds' key."""
    if competition.counters is not None:
        return competition.counters
    spared = {*competition.columns, *competition.targets, competition.target, competition.time}
    pairs = ((ours, test[name]) for name, ours in train.items() if name in test)
    return [
        ours.name
        for ours, theirs in pairs
        if ours.name not in spared
        if is_counter(ours, theirs)
        or _counts_batches(ours, theirs)
        or _numbers_anew(ours, theirs, ours.name == group)
    ]


def is_counter(train: pd.Series, test: pd.Series) -> bool:
    """Whether train's values follow its order, and say nothing about the rows of test."""
    if not _is_in_order(_numbers(train, _PROBES)):  # Most columns end here.
        return False
    ours, theirs = _numbers(train), _numbers(test)
    if len(ours) < max(_FEWEST_ROWS, _IN_ORDER * len(train)) or not _is_in_order(ours):
        return False
    name, is_dense = set(words(str(train.name))), _is_too_dense_to_differ(ours)
    if not is_dense and (ours % 1).any():
        return False
    is_timed = is_time_name(str(train.name))
    if not len(theirs):
        return is_dense and not (is_timed or name & _RANKING)
    if len(np.unique(theirs)) < _IN_ORDER * len(theirs):
        return False
    low, high = np.quantile(ours, [0.02, 0.98])
    if np.mean((theirs < low) | (theirs > high)) > 0.5 and not np.isin(theirs, ours).mean() > 0.5:
        return not is_timed  # It carries on, as a time does too.
    if _starts_again(ours, theirs, is_dense):
        return True
    # Test was drawn from among train's rows, so what the column tells holds for test too.
    return is_dense and bool(name & _COUNTING) and not (is_timed or name & _RANKING)


def is_measured(train: pd.Series, test: pd.Series) -> bool:
    """Of a column that could serve as the id: whether a rank or an amount would be lost so."""
    if is_counter(train, test) or len(train) < _FEWEST_ROWS:
        return False
    name = set(words(str(train.name)))
    return bool(name & _RANKING) or not _is_too_dense_to_differ(_numbers(train))


def _counts_batches(train: pd.Series, test: pd.Series) -> bool:
    """As `row // 8` does in both files, which is a counter of the batches."""
    start = _numbers(train, _PROBES)
    size = int(np.argmax(start != start[0])) if len(start) else 0
    if size < 2 or not 0 < len(test) < 0.7 * len(train) or is_time_name(str(train.name)):
        return False
    firsts = [column.iloc[::size] for column in (train, test)]
    are_even = (
        np.array_equal(_numbers(first).repeat(size)[: len(column)], _numbers(column))
        for first, column in zip(firsts, (train, test), strict=True)
    )
    return is_counter(*firsts) and all(are_even) and _numbers(test)[0] == start[0]


def _numbers_anew(train: pd.Series, test: pd.Series, is_key: bool) -> bool:
    """Whether it numbers rows or patients, say, in any order, and test's lie beyond train's."""
    name = str(train.name)
    if {train.dtype.kind, test.dtype.kind} - set("iuf"):
        return False
    if share_outside(test, train) < _IN_ORDER or is_time_name(name) or _RANKING & set(words(name)):
        return False
    distinct = np.unique(ours := _numbers(train))
    if len(distinct) < _FEWEST_ROWS or (distinct % 1).any():
        return False
    return is_key or is_named_as_key(name) or _is_too_dense_to_differ(ours)


def _numbers(column: pd.Series, most: int | None = None) -> np.ndarray:
    """Of the first `most` rows. Also those of labels such as `0042` and `row 42`."""
    is_text = column.dtype.kind == "O" and column.dtype == "str"
    if is_text and _are_numbered(column.array[:_FEWEST_ROWS]):
        column = column.iloc[:most]
        column = column.where(column.str.fullmatch(_NUMBERED)).str.replace(r"\D", "", regex=True)
        column = column.astype(np.float64)
    if column.dtype.kind not in "iuf":
        return np.empty(0)
    values = as_array(column)[:most].astype(np.float64, copy=False)
    return np.asarray(values[np.isfinite(values)])


def _are_numbered(labels: Iterable[object]) -> bool:
    return all(isinstance(each, str) and re.fullmatch(_NUMBERED, each, re.A) for each in labels)


def _is_in_order(values: np.ndarray) -> bool:
    steps = np.diff(values)
    is_directed = max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)) >= _IN_ORDER * len(
        steps
    )
    # The step within each of several series rises too, but its values recur.
    return bool(len(steps) and is_directed and len(pd.unique(values)) >= _IN_ORDER * len(values))


def _is_too_dense_to_differ(values: np.ndarray) -> bool:
    """Measurements that lay so close together would often be equal."""
    distinct = np.unique(values)
    places = np.ptp(distinct) / np.diff(distinct).min() + 1
    expected_ties = len(values) ** 2 / (2 * places)
    return bool(expected_ties >= _SURPRISING_TIES + 4 * (len(values) - len(distinct)))


def _starts_again(train: np.ndarray, test: np.ndarray, is_dense: bool) -> bool:
    """Test uses train's numbers again, or goes through a part of their range at train's pace."""
    if is_dense and np.isin(test, train).mean() > 0.1:
        return True
    if len(test) < _FEWEST_ROWS or not _is_in_order(test):
        return False
    reach = np.mean((train >= test.min()) & (train <= test.max()))
    overshoot = np.mean((test < train.min()) | (test > train.max()))
    return bool(reach < 0.7 or overshoot > 0.3)
