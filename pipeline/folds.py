"""The folds stage: which rows train each fold, and which rows score it."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.errors import UserError, check_choice, listing
from pipeline.settings import Validation
from pipeline.target import Target

logger = logging.getLogger(__name__)

_PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


class Fold(NamedTuple):
    train: np.ndarray
    valid: np.ndarray


def make_folds(cv: Validation, target: Target, times: pd.Series | None, seed: int) -> list[Fold]:
    if cv.scheme == "forward":
        folds = _forward_folds(cv, times)
    else:
        if times is not None:
            logger.warning("Shuffled folds train on the future; cv=forward gives an honest score.")
        folds = _shuffled_folds(cv, target, seed)
    for number, fold in enumerate(folds):
        _check_fold(number, fold, target)
    return folds


def fold_of_each_row(folds: list[Fold], n_rows: int) -> pd.Series:
    """The fold that validates each row; null where none does."""
    numbers = pd.Series(pd.NA, index=range(n_rows), dtype="Int32")
    for number, fold in enumerate(folds):
        numbers.iloc[fold.valid] = number
    return numbers


def _check_fold(number: int, fold: Fold, target: Target) -> None:
    if target.classes is not None:
        counts = np.bincount(target.values[fold.train], minlength=len(target.classes))
        if len(unseen := target.classes[counts == 0]):
            raise UserError(f"Fold {number} has no training row of {listing(unseen)}.")
    if target.query is not None:
        split = np.isin(target.query[fold.valid], target.query[fold.train])
        if split.any():
            raise UserError(
                f"Fold {number} would split the query of data row {fold.valid[split][0] + 1} "
                "between training and validation. cv=group keeps queries whole."
            )


def _shuffled_folds(cv: Validation, target: Target, seed: int) -> list[Fold]:
    # Imported here: it is slow to load, and forward folds do without it.
    from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

    # Always shuffled: competition files are often sorted by the target.
    if len(target.values) < cv.n_folds:
        raise UserError(f"Train has {len(target.values)} rows, too few for {cv.n_folds} folds.")
    if target.query is None and cv.scheme == "group":
        raise UserError("Group folds need competition.query, the column that names the groups.")
    if target.query is not None:
        if cv.scheme != "group":
            raise UserError(f"cv={cv.scheme} would split queries between folds. Set cv=group.")
        if (queries := target.query.max() + 1) < cv.n_folds:
            raise UserError(f"Train has {queries} queries, too few for {cv.n_folds} folds.")
    if cv.scheme == "stratified":
        if target.classes is None:
            raise UserError("Stratified folds need classes. For regression, set cv=plain.")
        if len(rare := target.classes[np.bincount(target.values) < cv.n_folds]):
            raise UserError(f"These classes have fewer rows than cv.n_folds: {listing(rare)}.")
    kind = {"plain": KFold, "stratified": StratifiedKFold, "group": GroupKFold}[cv.scheme]
    splitter = kind(cv.n_folds, shuffle=True, random_state=seed)
    return [Fold(*rows) for rows in splitter.split(target.values, target.values, target.query)]


def _forward_folds(cv: Validation, times: pd.Series | None) -> list[Fold]:
    if times is None:
        raise UserError("Forward folds need competition.time, the name of a time column.")
    if not pd.api.types.is_datetime64_any_dtype(times) or times.isna().any():
        raise UserError(f"competition.time: {times.name!r} must hold a date in every row.")
    period = str(cv.period)
    check_choice("cv.period", period, _PERIODS)
    # Periods follow the column's own wall clock.
    rank, periods = pd.factorize(
        times.dt.tz_localize(None).dt.to_period(_PERIODS[period]), sort=True
    )
    if len(periods) <= cv.n_folds:
        raise UserError(
            f"{cv.n_folds} forward folds need {cv.n_folds + 1} {period}s; train has {len(periods)}."
        )
    return [
        Fold(np.flatnonzero(rank < validated), np.flatnonzero(rank == validated))
        for validated in range(len(periods) - cv.n_folds, len(periods))
    ]
