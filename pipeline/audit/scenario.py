"""A competition's tables, or a changed copy of them, with the same folds and times."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from features.labels import Labels
from pipeline.cache.stage_cache import Cache
from pipeline.data.derived_columns import complete_tables
from pipeline.data.tables import Tables
from pipeline.featurize.blocks import Block, FeatureSet, FoldColumns
from pipeline.featurize.calls import StepCall
from pipeline.featurize.main_rows import MainRows
from pipeline.featurize.stage import Featurizer
from pipeline.folds.stage import Fold, FoldPlan

Recordings = dict[tuple[str, int], list[pd.DataFrame]]  # By group and step: a frame for each call.


@dataclass(frozen=True, eq=False)
class Scenario:
    original: MainRows
    raw: Tables  # Before the config's derived columns, so that those follow any change.
    plan: FoldPlan
    original_rows: np.ndarray  # Each row's place in `original.table`.
    labelled_as: np.ndarray  # For each row of train, the original row whose label it has.
    renamed: pd.Series | None = None  # From each original id to its new one.
    recordings: Recordings = field(default_factory=dict)

    @classmethod
    def of(cls, rows: MainRows, raw: Tables) -> "Scenario":
        return cls(rows, raw, rows.plan, np.arange(len(rows.table)), np.arange(len(raw.train)))

    @cached_property
    def rows(self) -> MainRows:
        original, competition = self.original, self.original.settings.competition
        tables = complete_tables(self.raw, competition)
        labels = original.tables.train[competition.target]
        tables.train[competition.target] = labels.array[self.labelled_as]
        target = original.target.take(self.labelled_as)
        rows = _ScenarioRows(original.settings, tables, target, self.plan)
        vars(rows).update(scenario=self, hidden=original.hidden, timeline=self._clock())
        return rows

    @cached_property
    def featurizer(self) -> Featurizer:
        return Featurizer(self.rows, Cache(Path(), 0), checks_lookahead=False)

    @cached_property
    def features(self) -> FeatureSet:
        """Computed afresh. The results of steps with a stated scope are recorded."""
        return self._computed(self._recording)

    def features_beside(self, base: "Scenario") -> FeatureSet:
        """With the steps of a stated scope held at `base`'s results, which tests all others."""
        _ = base.features

        def replay(call: StepCall, key: tuple[str, int]) -> Callable[..., pd.DataFrame]:
            rows, turns = np.searchsorted(base.original_rows, self.original_rows), count()
            return lambda *_, **__: (
                base.recordings[key][next(turns)].take(rows).reset_index(drop=True)
            )

        return self._computed(replay)

    @property
    def model_rows(self) -> np.ndarray:
        """Of the rows that `features` has."""
        return self.original_rows[self.rows.first_kept :]

    def keeping(self, train: np.ndarray, test: np.ndarray) -> "Scenario":
        """With only these rows. One that is repeated is in no fold the second time."""
        plan, n_train = self.plan, len(self.raw.train)
        moved = _new_positions(train, n_train)
        if plan.origins is None:
            original_rows = np.r_[train, n_train + test]
            groups = None if plan.groups is None else plan.groups[train]
            plan = replace(plan, rows=np.arange(len(train)), groups=groups)
        else:
            copies = np.flatnonzero(moved[plan.rows] >= 0)
            beyond = np.r_[copies, len(plan.rows) + test]
            original_rows, origins = np.r_[train, n_train + beyond], _taken(plan.origins, beyond)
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
        raw = replace(
            self.raw, train=_taken(self.raw.train, train), test=_taken(self.raw.test, test)
        )
        return self.having(
            raw=raw,
            plan=plan,
            original_rows=self.original_rows[original_rows],
            labelled_as=self.labelled_as[train],
        )

    def having(self, **changes: Any) -> "Scenario":
        return replace(self, recordings={}, **changes)

    def _clock(self) -> Any:
        timeline, n_train = self.original.timeline, len(self.raw.train)
        train, test = (
            self.original_rows[:n_train],
            self.original_rows[len(self.original_rows) - len(self.raw.test) :],
        )
        n_copies = len(self.original.table) - timeline.n_train - len(self.original.tables.test)
        both = np.r_[train, test - n_copies]
        time, cutoff = _taken(timeline.time, both), _taken(timeline.cutoff, both)
        known = _taken(timeline.known, train)
        return replace(timeline, time=time, cutoff=cutoff, known=known, n_train=n_train)

    def _recording(self, call: StepCall, key: tuple[str, int]) -> Callable[..., pd.DataFrame]:
        def record(*args: Any, **kwargs: Any) -> pd.DataFrame:
            self.recordings.setdefault(key, []).append(result := call.function(*args, **kwargs))
            return result

        return record

    def _computed(self, stand_in: Callable[[StepCall, tuple[str, int]], Any]) -> FeatureSet:
        settings = self.original.settings
        with _without_notices():
            featurizer = self.featurizer
            for group, calls in featurizer.calls.items():
                for number, call in enumerate(calls):
                    if call.step.scope is not None:
                        function = wraps(call.function)(stand_in(call, (group, number)))
                        calls[number] = replace(call, function=function)
            features = featurizer.features(settings.groups)
            if (baseline := featurizer.baseline()) is not None:
                columns = FoldColumns(pd.DataFrame({"competition.baseline": baseline}), [])
                features.blocks["baseline of the target"] = Block(columns)
        return features


class _ScenarioRows(MainRows):
    scenario: Scenario

    @cached_property
    def fold_labels(self) -> list[Labels]:
        """Inner folds are drawn by row number, so they too must be held fixed."""
        inner_folds = self.scenario.original.fold_labels[0].inner_folds[self.scenario.original_rows]
        return [replace(view, inner_folds=inner_folds) for view in super().fold_labels]

    def as_ids(self, keys: pd.Series) -> pd.Series:
        ids, renamed = super().as_ids(keys), self.scenario.renamed
        return ids if renamed is None else ids.astype("str").map(renamed).astype("str")


def _new_positions(kept: np.ndarray, size: int) -> np.ndarray:
    original_rows = np.full(size, -1)
    rows, first = np.unique(kept, return_index=True)
    original_rows[rows] = first
    return original_rows


def _taken(values: Any, rows: np.ndarray) -> Any:
    return None if values is None else values.take(rows).reset_index(drop=True)


@contextmanager
def _without_notices() -> Iterator[None]:
    """They would be repeated for each copy, and speak of rows that the user does not have."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
