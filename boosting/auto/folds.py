"""The rows and folds of a race, from those that the user gives."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.table.labels import Labels
from boosting.training.splits import Fold, read_folds

_FOLDS, _MOST_FOLDS = 5, 10
_LEAST_SAMPLE, _SAMPLE_SHARE = 40_000, 1 / 16


def race_rows(
    cv: Any, X: Any, labels: Labels, stratify: bool, seed: int
) -> tuple[Array, list[Fold]]:
    """The rows that drafts use, and folds of their places. The last fold given comes first, since
    among folds in time it is the most like a fit on all rows."""
    rows = weighted_rows(labels)
    if (size := max(_LEAST_SAMPLE, int(_SAMPLE_SHARE * len(rows)))) < len(rows):
        rows = np.sort(np.random.default_rng(seed).permutation(rows)[:size])
    if cv is None or isinstance(cv, int | np.integer):
        known = labels.take(rows)
        if known.qid is not None:
            known = Labels(known.y, None, np.unique(known.qid, return_inverse=True)[1])
        units = len(rows) if known.qid is None else int(known.qid.max()) + 1
        if units < 2:
            unit = "sample" if known.qid is None else "group"
            raise ValueError(f"Cross-validation needs more than 1 {unit}")
        folds = read_folds(min(_FOLDS, units) if cv is None else cv, None, known, stratify, seed)
    else:
        places = np.full(len(labels.y), -1)
        places[rows] = np.arange(len(rows))
        given = read_folds(cv, X, labels, stratify, seed)
        folds = [Fold(*(places[part][places[part] >= 0] for part in each)) for each in given]
    folds = [each for each in _few(folds) if len(each.train) and len(each.valid)]
    if not folds:
        raise ValueError("No fold has both training and validation rows of some weight")
    return rows, folds[::-1][:_MOST_FOLDS]


def weighted_rows(labels: Labels) -> Array:
    return np.arange(len(labels.y)) if labels.weight is None else np.flatnonzero(labels.weight)


def _few(folds: list[Fold]) -> list[Fold]:
    """Many small folds, as from leaving one out, are merged with their neighbours."""
    if len(folds) <= _MOST_FOLDS:
        return folds
    if np.bincount(np.concatenate([each.valid for each in folds]), minlength=1).max() > 1:
        return folds
    return [_merged([folds[n] for n in run]) for run in np.array_split(range(len(folds)), _FOLDS)]


def _merged(folds: Sequence[Fold]) -> Fold:
    train = reduce(np.intersect1d, [each.train for each in folds])
    return Fold(train, np.concatenate([each.valid for each in folds]))
