"""Folds drawn at random. Always shuffled: competition files are often sorted by the target."""

import warnings

import numpy as np

from pipeline.data.target import Target
from pipeline.errors import UserError
from pipeline.folds.plan import Fold
from pipeline.settings.validation import Validation


def shuffled_folds(
    cv: Validation, target: Target, groups: np.ndarray | None, seed: int
) -> list[Fold]:
    _check(cv, target, groups)
    from sklearn import model_selection  # slow to load, and the other schemes do without it

    kind = {
        "plain": model_selection.KFold,
        "stratified": model_selection.StratifiedKFold,
        "group": model_selection.GroupKFold,
        "stratified_group": model_selection.StratifiedGroupKFold,
    }[cv.scheme]
    # One generator for all repeats, as in scikit-learn's own repeated splitters.
    splitter = kind(cv.count, shuffle=True, random_state=np.random.RandomState(seed))
    with warnings.catch_warnings():  # A rare class is simply absent from some folds.
        warnings.filterwarnings("ignore", "The least populated class")
        return [
            Fold(*rows)
            for _ in range(cv.repeats)
            for rows in splitter.split(target.values, target.values, groups)
        ]


def _check(cv: Validation, target: Target, groups: np.ndarray | None) -> None:
    if len(target.values) < cv.count:
        raise UserError(f"Train has {len(target.values)} rows, too few for {cv.count} folds.")
    if groups is None:
        if "group" in cv.scheme:
            raise UserError("Group folds need cv.group or competition.query to name the groups.")
    else:
        what = "groups" if target.query is None else "queries"
        if "group" not in cv.scheme:
            raise UserError(f"cv={cv.scheme} would split {what} between folds. Set cv=group.")
        if (count := groups.max() + 1) < cv.count:
            raise UserError(f"Train has {count} {what}, too few for {cv.count} folds.")
    if "stratified" in cv.scheme:
        if target.classes is None:
            raise UserError("Stratified folds need classes. For regression, set cv=plain.")
        if np.bincount(target.values).max() < cv.count:
            raise UserError(f"Every class has fewer rows than cv.n_folds, {cv.count}.")
