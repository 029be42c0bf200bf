"""The folds stage. It comes before features, so that those can be fitted inside each fold."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from pipeline.clock import read_clock
from pipeline.errors import UserError, blaming, listing
from pipeline.folds.plan import Fold, Plan
from pipeline.folds.shuffled import shuffled_folds
from pipeline.folds.timed import forward_plan, origin_plan, period_folds
from pipeline.settings import Settings
from pipeline.settings.validation import ORDERED, SHUFFLED
from pipeline.tables import Tables, evaluated
from pipeline.target import Target

__all__ = ["Fold", "Plan", "make_plan", "read_groups"]

logger = logging.getLogger(__name__)

_INNER_SHARE = 0.2
_MOST_FOLDS = 1000


def make_plan(settings: Settings, tables: Tables, target: Target) -> Plan:
    cv, rows = settings.cv, np.arange(len(tables.train))
    clock, groups = read_clock(tables, settings.competition), read_groups(settings, tables)
    if cv.scheme in ORDERED:
        with blaming(f"cv={cv.scheme}"):
            plan = forward_plan(cv, clock) if cv.scheme == "forward" else origin_plan(cv, clock)
    elif cv.scheme in SHUFFLED:
        if settings.competition.time is not None:
            logger.warning("Shuffled folds train on the future; cv=forward gives an honest score.")
        plan = Plan(shuffled_folds(cv, target, groups, settings.seed), rows, cv.repeats, final=rows)
    elif cv.scheme == "period":
        plan = Plan(period_folds(cv, clock), rows, final=rows)
    else:
        plan = Plan(_given_folds(settings, tables), rows, final=rows)
    if len(plan.folds) > _MOST_FOLDS:
        raise UserError(f"cv gives {len(plan.folds)} folds; the limit is {_MOST_FOLDS}.")
    if len(plan.folds) == 1:
        units = rows if groups is None else groups
        if plan.is_ordered:
            units = pd.factorize(clock.train_time, sort=True)[0]
        plan = replace(plan, inner=_inner_fold(plan, units[plan.rows], settings.seed))
    for number, fold in enumerate(plan.validated):
        name = "The inner split" if fold is plan.inner else f"Fold {number}"
        _check_fold(name, Fold(plan.rows[fold.train], plan.rows[fold.valid]), target, groups)
    whole = None if groups is None else groups[plan.rows]
    return replace(plan, final=plan.final if cv.refit else None, groups=whole)


def read_groups(settings: Settings, tables: Tables) -> np.ndarray | None:
    """The group of each row of train, numbered from 0. A group is never split."""
    if (expression := settings.cv.group or settings.competition.query) is None:
        return None
    codes = pd.factorize(evaluated("cv.group", tables.train, expression))[0]
    if codes.min() < 0:
        raise UserError(f"cv.group: data row {codes.argmin() + 1} of train has no group.")
    return np.asarray(codes)


def _given_folds(settings: Settings, tables: Tables) -> list[Fold]:
    """A fold for each value. Rows with none, or with a negative one, only ever train."""
    if settings.cv.column is None:
        raise UserError("cv=column needs cv.column, which gives each row's fold.")
    values = evaluated("cv.column", tables.train, settings.cv.column)
    if values.dtype.kind in "if":
        values = values.where(values >= 0)
    codes, folds = pd.factorize(values, sort=True)
    if not 0 < len(folds) <= _MOST_FOLDS:
        raise UserError(f"cv.column must give 1 to {_MOST_FOLDS} folds, not {len(folds)}.")
    return [Fold(np.flatnonzero(codes != n), np.flatnonzero(codes == n)) for n in range(len(folds))]


def _inner_fold(plan: Plan, units: np.ndarray, seed: int) -> Fold:
    """The latest times of the lone fold's training rows, or a random share of their groups."""
    rows = plan.folds[0].train
    distinct = np.unique(units[rows])
    if not plan.is_ordered:
        distinct = np.random.default_rng(seed).permutation(distinct)
    held = np.isin(units[rows], distinct[-max(1, round(_INNER_SHARE * len(distinct))) :])
    return Fold(rows[~held], rows[held])


def _check_fold(name: str, fold: Fold, target: Target, groups: np.ndarray | None) -> None:
    if not len(fold.train) or not len(fold.valid):
        raise UserError(f"{name} has no rows to {'validate' if len(fold.train) else 'train'} on.")
    if target.classes is not None:
        counts = np.bincount(target.values[fold.train], minlength=len(target.classes))
        if np.count_nonzero(counts) < 2:  # With two classes left, there is something to learn.
            raise UserError(
                f"{name} has no training row of {listing(target.classes[counts == 0])}."
            )
    for what, units in (("query", target.query), ("group", groups)):
        if units is not None and (split := np.isin(units[fold.valid], units[fold.train])).any():
            raise UserError(
                f"{name} would split the {what} of data row {fold.valid[split][0] + 1} "
                "between training and validation. cv=group keeps them whole."
            )
