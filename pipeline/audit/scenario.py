"""A competition's tables, or a changed copy of them, with the same folds and times."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from features.labels import Labels
from pipeline.cache.stage_cache import Cache
from pipeline.data.derived_columns import complete_tables
from pipeline.data.tables import Tables
from pipeline.data.timeline import Timeline
from pipeline.featurize.blocks import Block, FeatureSet, FoldColumns
from pipeline.featurize.calls import StepCall
from pipeline.featurize.lookahead import take_rows
from pipeline.featurize.main_rows import MainRows
from pipeline.featurize.stage import Featurizer
from pipeline.folds.stage import Fold, FoldPlan

Recordings = dict[tuple[str, int], list[pd.DataFrame]]  # By group and step: a frame for each call.


@dataclass(frozen=True, eq=False)
class Scenario:
    original: MainRows
    raw: Tables  # Before the config's derived columns, so that those follow any change.
    plan: FoldPlan
    positions: np.ndarray  # Of each row, in `original.table`.
    labelled_as: np.ndarray  # For each row of train, the original row whose label it has.
    renamed: pd.Series | None = None  # From each original id to its new one.
    recordings: Recordings = field(default_factory=dict, init=False)

    @cached_property
    def rows(self) -> MainRows:
        original, competition = self.original, self.original.settings.competition
        tables = complete_tables(self.raw, competition)
        labels = original.tables.train[competition.target]
        tables.train[competition.target] = labels.array[self.labelled_as]
        target = original.target.take(self.labelled_as)
        rows = _ScenarioRows(original.settings, tables, target, self.plan)
        vars(rows).update(scenario=self, hidden=original.hidden, timeline=self._timeline())
        return rows

    @cached_property
    def featurizer(self) -> Featurizer:
        return Featurizer(self.rows, Cache(Path(), 0), checks_lookahead=False)

    @cached_property
    def features(self) -> FeatureSet:
        return self.features_beside(None)

    def features_beside(self, base: "Scenario | None") -> FeatureSet:
        """Computed afresh, but for steps of a stated scope. These repeat their results in `base`,
        so that all other steps are tested. Without a base, their results are recorded."""
        with _without_notices():
            featurizer = self.featurizer
            for group, calls in featurizer.calls.items():
                for number, call in enumerate(calls):
                    if call.step.scope is not None:
                        stand_in = self._stand_in(call, (group, number), base)
                        calls[number] = replace(call, function=stand_in)
            features = featurizer.features(self.original.settings.groups)
            if (scale := featurizer.target_transform()).baseline is not None:
                parts = {"competition.baseline": scale.baseline, "competition.scale": scale.unit}
                columns = FoldColumns(pd.DataFrame(parts).dropna(axis=1), [])
                features.blocks["baseline of the target"] = Block(columns)
        return features

    @property
    def model_rows(self) -> np.ndarray:
        """Of the rows that `features` has."""
        return self.positions[self.rows.first_kept :]

    def keeping(self, train: np.ndarray, test: np.ndarray) -> "Scenario":
        """With only these rows. One that is repeated is in no fold the second time."""
        plan, raw, n_train = self.plan, self.raw, len(self.raw.train)
        moved = _new_positions(train, n_train)
        if plan.origins is None:
            positions = np.r_[train, n_train + test]
            groups = None if plan.groups is None else plan.groups[train]
            plan = replace(plan, rows=np.arange(len(train)), groups=groups)
        else:
            copies = np.flatnonzero(moved[plan.rows] >= 0)
            beyond = np.r_[copies, len(plan.rows) + test]
            positions, origins = np.r_[train, n_train + beyond], take_rows(plan.origins, beyond)
            plan = replace(plan, rows=moved[plan.rows[copies]], origins=origins)
            moved = _new_positions(copies, len(self.plan.rows))

        def kept(rows: np.ndarray) -> np.ndarray:
            return np.asarray(moved[rows][moved[rows] >= 0])

        plan = replace(
            plan,
            folds=[Fold(*map(kept, fold)) for fold in plan.folds],
            inner=plan.inner and Fold(*map(kept, plan.inner)),
            final=None if plan.final is None else kept(plan.final),
        )
        raw = replace(raw, train=take_rows(raw.train, train), test=take_rows(raw.test, test))
        positions, labelled_as = self.positions[positions], self.labelled_as[train]
        return replace(self, raw=raw, plan=plan, positions=positions, labelled_as=labelled_as)

    def _timeline(self) -> Timeline:
        timeline, n_train = self.original.timeline, len(self.raw.train)
        first_test = len(self.positions) - len(self.raw.test)
        train, test = self.positions[:n_train], self.positions[first_test:]
        n_copies = len(self.original.table) - timeline.n_train - len(self.original.tables.test)
        both = np.r_[train, test - n_copies]
        time, cutoff = take_rows(timeline.time, both), take_rows(timeline.cutoff, both)
        known = take_rows(timeline.known, train)
        return replace(timeline, time=time, cutoff=cutoff, known=known, n_train=n_train)

    def _stand_in(self, call: StepCall, key: tuple[str, int], base: "Scenario | None") -> Any:
        frames = (base or self).recordings.setdefault(key, [])
        recorded = iter(frames)

        @wraps(call.function)
        def stand_in(*args: Any, **kwargs: Any) -> pd.DataFrame:
            if base:
                return take_rows(next(recorded), np.searchsorted(base.positions, self.positions))
            frames.append(call.function(*args, **kwargs))
            return frames[-1]

        return stand_in


class _ScenarioRows(MainRows):
    scenario: Scenario

    @cached_property
    def fold_labels(self) -> list[Labels]:
        """Inner folds are drawn by row number, so they too must be held fixed."""
        inner_folds = self.scenario.original.fold_labels[0].inner_folds[self.scenario.positions]
        return [replace(each, inner_folds=inner_folds) for each in super().fold_labels]

    def as_ids(self, keys: pd.Series) -> pd.Series:
        ids, renamed = super().as_ids(keys), self.scenario.renamed
        return ids if renamed is None else ids.astype("str").map(renamed).astype("str")


def _new_positions(kept: np.ndarray, size: int) -> np.ndarray:
    positions = np.full(size, -1)
    rows, first = np.unique(kept, return_index=True)
    positions[rows] = first
    return positions


@contextmanager
def _without_notices() -> Iterator[None]:
    """They would be repeated for each copy, and speak of rows that the user does not have."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
