"""Folds as checked pairs of row numbers."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from boosting.arrays import Array
from boosting.table.labels import Labels

_INNER_SHARE = 0.2


class Fold(NamedTuple):
    train: Array
    valid: Array


class Splitter(Protocol):
    """As in scikit-learn."""

    get_n_splits: Callable[..., int]
    split: Callable[..., Iterable[tuple[ArrayLike, ArrayLike]]]


Folds = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]


def read_folds(folds: Any, X: Any, labels: Labels, stratify: bool, seed: int) -> list[Fold]:
    """From (train, valid) pairs, a scikit-learn splitter, or a number of shuffled folds."""
    if isinstance(folds, numbers.Integral):
        folds = _dealt(int(folds), labels, stratify, seed)
    elif hasattr(folds, "get_n_splits"):
        folds = folds.split(X, labels.y, **({} if labels.qid is None else {"groups": labels.qid}))
    elif isinstance(folds, str) or not isinstance(folds, Iterable):
        raise ValueError(
            f"Give the folds (cv) as a whole number, a splitter or pairs, not {folds!r}"
        )
    checked = [
        _checked(number, train, valid, labels) for number, (train, valid) in enumerate(folds)
    ]
    if not checked:
        raise ValueError("There are no folds")
    return checked


def inner_split(rows: Array, units: Array, is_ordered: bool, seed: int) -> Fold:
    """Hold out a fifth of the units, such as times or groups, of which each of `rows` has one:
    the highest if they are ordered, and otherwise a random choice."""
    distinct = np.unique(units)
    if not is_ordered:
        distinct = np.random.default_rng(seed % 2**64).permutation(distinct)
    held = np.isin(units, distinct[-max(1, round(_INNER_SHARE * len(distinct))) :])
    return Fold(rows[~held], rows[held])


def inner_fold(fold: Fold, labels: Labels, seed: int) -> Fold:
    """The inner split of a fold, which is ordered if the fold validates only later rows."""
    rows = np.sort(fold.train)
    units = rows if labels.qid is None else labels.qid[rows]
    inner = inner_split(rows, units, rows[-1] < fold.valid.min(), seed)
    if not len(inner.train):
        raise ValueError("The fold has too few training rows to choose a round count from")
    return inner


def _dealt(count: int, labels: Labels, stratify: bool, seed: int) -> list[Fold]:
    """Deal shuffled rows, class by class, or whole queries."""
    units = len(labels.y) if labels.qid is None else int(labels.qid.max()) + 1
    if not 2 <= count <= units:
        raise ValueError(f"The number of folds must be from 2 to {units}, not {count}")
    order = np.random.default_rng(seed % 2**64).permutation(units)
    if stratify and labels.qid is None:
        order = order[np.argsort(labels.y[order], kind="stable")]
    hands = np.empty(units, np.int64)
    hands[order] = np.arange(units) % count
    hands = hands if labels.qid is None else hands[labels.qid]
    return [Fold(np.flatnonzero(hands != n), np.flatnonzero(hands == n)) for n in range(count)]


def _checked(number: int, train: Any, valid: Any, labels: Labels) -> Fold:
    size = len(labels.y)
    fold = Fold(*(_row_numbers(rows, size, number) for rows in (train, valid)))
    units, unit = (np.arange(size), "row") if labels.qid is None else (labels.qid, "query")
    trained = np.zeros(size, bool)
    trained[units[fold.train]] = True
    if (shared := trained[units[fold.valid]]).any():
        row = fold.valid[shared.argmax()]
        raise ValueError(
            f"Fold {number} would leak: it validates a {unit} that it trains on (row {row})"
        )
    return fold


def _row_numbers(given: Any, size: int, number: int) -> Array:
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == (size,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise ValueError(f"Fold {number} needs both training and validation rows")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= size:
        raise ValueError(f"Fold {number} must hold row numbers from 0 to {size - 1}")
    return rows.astype(np.intp)
