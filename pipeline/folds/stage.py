"""The folds stage. It comes before features, so that those can be fitted inside each fold."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from boosting.training.splits import inner_split
from pipeline.data.tables import Tables
from pipeline.data.target import Target
from pipeline.data.timeline import read_timeline
from pipeline.errors import UserError
from pipeline.folds.groups import find_groups, kept_apart
from pipeline.folds.joins import named_columns, with_joined
from pipeline.folds.plan import Fold, FoldPlan
from pipeline.folds.schemes import MOST_FOLDS, fold_timeline, shuffled_folds, unshuffled_plan
from pipeline.settings import Settings
from pipeline.settings.validation import SHUFFLED


def make_plan(settings: Settings, tables: Tables, target: Target) -> FoldPlan:
    cv, rows, train = settings.cv, np.arange(len(tables.train)), _fold_columns(settings, tables)
    groups = find_groups(cv, train, settings.competition.query, settings.seed)
    timeline = fold_timeline(cv, train, read_timeline(tables, settings.competition))
    if cv.scheme in SHUFFLED:
        folds = shuffled_folds(cv, target, groups, settings.seed)
        plan = FoldPlan(folds, rows, cv.repeats, final=rows)
    else:
        plan = unshuffled_plan(cv, train, timeline, groups)
    if len(plan.folds) > MOST_FOLDS:
        raise UserError(f"cv gives {len(plan.folds)} folds; the limit is {MOST_FOLDS}.")
    if len(plan.folds) == 1:
        units = rows if groups is None else groups
        if plan.is_ordered:
            units = pd.factorize(timeline.train_time, sort=True)[0]
        lone = plan.folds[0].train
        inner = [Fold(*inner_split(lone, units[plan.rows[lone]], plan.is_ordered, settings.seed))]
        if groups is not None and plan.origins is None:
            inner = kept_apart(inner, groups)
        plan = replace(plan, inner=inner[0])
    for number, fold in enumerate(plan.validated):
        name = "The inner split" if fold is plan.inner else f"Fold {number}"
        _check_fold(name, Fold(plan.rows[fold.train], plan.rows[fold.valid]), target, groups)
    whole = None if groups is None else groups[plan.rows]
    return replace(plan, final=plan.final if cv.refit else None, groups=whole)


def read_groups(settings: Settings, tables: Tables) -> np.ndarray | None:
    """The group of each row of train, numbered from 0. A group is never split."""
    train = _fold_columns(settings, tables)
    return find_groups(settings.cv, train, settings.competition.query, settings.seed)


def _fold_columns(settings: Settings, tables: Tables) -> pd.DataFrame:
    text = named_columns(asdict(settings.cv))
    return with_joined(tables.train, tables.side, settings.cv.joins, lambda name: name in text)


def _check_fold(name: str, fold: Fold, target: Target, groups: np.ndarray | None) -> None:
    if not len(fold.train) or not len(fold.valid):
        raise UserError(f"{name} has no rows to {'validate' if len(fold.train) else 'train'} on.")
    if groups is not None and (split := np.isin(groups[fold.valid], groups[fold.train])).any():
        what = "group" if target.query is None else "query"
        raise UserError(
            f"{name} would split the {what} of data row {fold.valid[split][0] + 1} "
            "between training and validation. cv=group keeps them whole."
        )
