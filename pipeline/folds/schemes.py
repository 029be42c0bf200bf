"""The folds of each scheme. Those that follow time are made in `timed`."""

import warnings

import numpy as np
import pandas as pd

from features._core.times import Times
from pipeline.data.sql import evaluated
from pipeline.data.target import Target
from pipeline.data.timeline import Timeline, label_times, row_times
from pipeline.errors import UserError, blaming
from pipeline.folds.groups import kept_apart, key_codes
from pipeline.folds.plan import Fold, FoldPlan
from pipeline.folds.timed import forward_folds, origin_plan, period_folds
from pipeline.settings.validation import Validation

MOST_FOLDS = 1000


def shuffled_folds(
    cv: Validation, target: Target, groups: np.ndarray | None, seed: int
) -> list[Fold]:
    """Never in the file's order, since competition files are often sorted by the target."""
    _check_shuffled(cv, target, groups)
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


def unshuffled_plan(
    cv: Validation, train: pd.DataFrame, timeline: Timeline, groups: np.ndarray | None
) -> FoldPlan:
    rows = np.arange(len(train))
    if cv.scheme == "column":
        return FoldPlan(_given_folds(cv, train), rows, final=rows)
    with blaming(f"cv={cv.scheme}"):
        if cv.scheme == "origin":
            return origin_plan(cv, timeline)
        is_forward = cv.scheme == "forward"
        folds = forward_folds(cv, timeline) if is_forward else period_folds(cv, timeline)
    folds = folds if groups is None else kept_apart(folds, groups)
    return FoldPlan(folds, rows, is_ordered=is_forward, final=rows)


def fold_timeline(cv: Validation, train: pd.DataFrame, timeline: Timeline) -> Timeline:
    """The competition's `timeline`, unless the folds have a time of their own."""
    if cv.time is not None:
        time = row_times("cv.time", train, cv.time, "train")
        known = label_times("cv.time", train, cv.time)
        if timeline.known is not None and _kind(timeline.known) == _kind(known):
            known = known.where(known > timeline.known, timeline.known)
        timeline = Timeline(time, None, known, len(train))
    if cv.within is not None:
        keys = key_codes(evaluated("cv.within", train, cv.within))
        to_go = timeline.train_time.groupby(keys).rank(method="dense", ascending=False)
        timeline = Timeline(-to_go.astype(np.int64), None, None, len(train))
    return timeline


def _kind(times: pd.Series) -> str:
    return Times.of(times.iloc[:0], "").kind


def _given_folds(cv: Validation, train: pd.DataFrame) -> list[Fold]:
    """A fold for each value. Rows with none, or with a negative one, only ever train."""
    if cv.column is None:
        raise UserError("cv=column needs cv.column, which gives each row's fold.")
    values = evaluated("cv.column", train, cv.column)
    if values.dtype.kind in "if":
        values = values.where(values >= 0)
    codes, folds = pd.factorize(values, sort=True)
    if not 0 < len(folds) <= MOST_FOLDS:
        raise UserError(f"cv.column must give 1 to {MOST_FOLDS} folds, not {len(folds)}.")
    return [Fold.numbered(codes, n) for n in range(len(folds))]


def _check_shuffled(cv: Validation, target: Target, groups: np.ndarray | None) -> None:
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
