"""The main rows as steps see them: train, a forecast's copies of train rows, and test."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from features._core.times import Span
from features.labels import MOST_INNER_FOLDS, Labels
from features.source import Source
from pipeline.cache.fingerprints import digest
from pipeline.data.derived_columns import descendants
from pipeline.data.tables import Tables
from pipeline.data.target import Target
from pipeline.data.timeline import Timeline, just_after, read_timeline
from pipeline.errors import UserError, blaming
from pipeline.featurize.visibility import hidden_columns, row_counters, shared_columns
from pipeline.folds.stage import FoldPlan, read_groups
from pipeline.settings import Settings
from pipeline.settings.features import HISTORY, MAIN

ORIGIN = "_origin"


def spelt_as_ids(keys: pd.Series) -> pd.Series:
    """A side table's keys as text, where a number has one spelling."""
    return keys.astype("Int64").astype("str") if keys.dtype.kind in "iuf" else keys


@dataclass(frozen=True, eq=False)
class MainRows:
    settings: Settings
    tables: Tables
    target: Target
    plan: FoldPlan
    n_new: int = 0  # The last rows of test came after training, so nothing may learn from them.

    @cached_property
    def timeline(self) -> Timeline:
        return read_timeline(self.tables, self.settings.competition)

    @property
    def first_kept(self) -> int:
        """A forecast's models see only the copies. The rows before them carry the labels."""
        return 0 if self.plan.origins is None else len(self.tables.train)

    @property
    def original_tables(self) -> Tables:
        return replace(self.tables, test=self.tables.test.iloc[: -self.n_new or None])

    @cached_property
    def hidden(self) -> set[str]:
        return hidden_columns(self.settings, self.tables.train, self.original_tables.test)

    def without_counters(self) -> "MainRows":
        """They count as dropped. They are settled once, so that the audit cannot move them."""
        if (competition := self.settings.competition).counters == []:
            return self
        found = row_counters(self.settings, self.original_tables, self.hidden)
        competition = replace(competition, drop=[*competition.drop, *found], counters=[])
        return replace(self, settings=replace(self.settings, competition=competition))

    @property
    def kept_from_models(self) -> set[str]:
        """Test's times lie beyond train's, so the time column serves only folds and steps."""
        competition = self.settings.competition
        return {*competition.drop, *filter(None, (competition.time, competition.query)), ORIGIN}

    @cached_property
    def table(self) -> pd.DataFrame:
        """The columns that any step may see."""
        table = self._spread(self._originals)
        if self.plan.origins is not None:
            origins = [self.timeline.train_time, self.plan.origins]
            table[ORIGIN] = pd.concat(origins, ignore_index=True)
        return table

    @cached_property
    def ids(self) -> pd.Series:
        name, train, test = self.settings.competition.id, self.tables.train, self.tables.test
        if name not in train:
            raise UserError(f"train has no column {name!r} to join on.")
        return self._spread(pd.concat([train[name], test[name]], ignore_index=True))

    def as_ids(self, keys: pd.Series) -> pd.Series:
        return spelt_as_ids(keys)

    @cached_property
    def time(self) -> pd.Series | None:
        return None if self.timeline.time is None else self._spread(self.timeline.time)

    @cached_property
    def cutoff(self) -> pd.Series | None:
        return self.cutoff_for([HISTORY])

    def cutoff_for(self, tables: Iterable[str]) -> pd.Series | None:
        """In a forecast it is the origin, moved by as far as all these tables reach past that."""
        if self.timeline.cutoff is None:
            return None
        cutoff = self._spread(self.timeline.cutoff)
        if self.plan.origins is None:
            return cutoff
        for name in tables:
            ends, table = self.table[ORIGIN], self.settings.tables.get(name)
            if table is not None and table.reach is not None:
                with blaming(f"tables.{name}.reach"):
                    span = Span.parse(table.reach, ends.dtype.kind == "M", "the time")
                ends = ends + (span.offset() if span.unit else span.amount)
            ends = just_after(ends)
            cutoff = ends.where(ends < cutoff, cutoff)
        return cutoff

    def fit_mask(self, split: int | None = None) -> np.ndarray:
        """A mask of the rows that a label-free step learns from: those of a split, or all."""
        mask = np.zeros(len(self.table), bool)
        if split is None:
            mask[: len(self.tables.train)] = True
            mask[len(mask) - len(self.tables.test) : len(mask) - self.n_new] = True
        else:
            mask[self._training_rows(split)] = True
        return mask

    @cached_property
    def fold_labels(self) -> list[Labels]:
        """The labels that each split may see; or one set, where time alone keeps them apart."""
        timeline, n_train, size = self.timeline, len(self.tables.train), len(self.table)
        if self.cutoff is not None and timeline.known is None and self.cutoff.nunique() > 1:
            raise UserError(
                "cutoffs differ between rows, so a step that learns from labels needs "
                "competition.known (or competition.time): when each label became known."
            )
        known = None if timeline.known is None else timeline.known.reindex(range(size))
        if known is not None and (early := known < self.cutoff).any():
            raise UserError(
                f"the label of data row {early.argmax() + 1} is known before its cutoff, so the "
                "row would learn from itself. Set competition.known (by default the time) to when "
                "each label became known."
            )
        groups, classes = self.plan.groups, self.target.classes
        if self.plan.origins is not None:  # Its plan holds only the copies' groups.
            groups = read_groups(self.settings, self.tables)
        if groups is not None:  # Each unlabelled row is a group of its own.
            groups = np.r_[groups, groups.max() + 1 + np.arange(size - n_train)]
        labels = Labels.of(
            pd.Series(self.target.values, dtype=float).reindex(range(size)),
            groups=groups,
            known=known,
            cutoff=None if known is None else self.cutoff,
            n_parts=self.settings.cv.inner_folds,
            seed=self.settings.seed,
        )
        is_given = self.settings.cv.scheme == "column" and len(self.plan.folds) > 2
        if is_given and groups is None and known is None:
            # The given folds may keep groups whole, so the inner ones follow them.
            folds = self.plan.fold_of_each_row(n_train).reindex(range(size))
            apart = pd.Series(len(self.plan.folds) + np.arange(size))
            units = folds.astype(float).fillna(apart).to_numpy(np.int64)
            labels = replace(labels, groups=units, inner_folds=units % MOST_INNER_FOLDS)
        labels = replace(labels, classes=None if classes is None else tuple(map(str, classes)))
        if self.plan.origins is not None or self.settings.cv.rolling:
            return [labels]
        return [labels.only(self._training_rows(split)) for split in range(len(self.plan.splits))]

    def main_source(self) -> Source:
        """The label-free columns of train and test."""
        table, time, cutoff = self._originals, self.timeline.time, self.timeline.cutoff
        if cutoff is None:
            return Source(table.iloc[: len(table) - self.n_new], name=MAIN)
        known = cutoff if time is None else time.where(time > cutoff, cutoff)
        return Source(table, known, time=time, name=MAIN)

    def history_sources(self) -> list[Source]:
        """For each of `fold_labels`, the labelled rows with their outcomes."""
        competition, timeline, train = self.settings.competition, self.timeline, self.tables.train
        if timeline.known is None:
            advice = "Without one, use the step target_encode."
            raise UserError(f"{HISTORY} needs competition.time. {advice}")
        hidden = descendants(competition.columns, [competition.id], train, competition.time)
        table = train.drop(columns=list(hidden), errors="ignore")
        if self.target.classes is not None and len(self.target.classes) == 2:
            table[competition.target] = self.target.values
        time = timeline.known if timeline.time is None else timeline.train_time
        masks = [each.visible[: len(table)] for each in self.fold_labels]
        return [Source(table[m], timeline.known[m], time=time[m], name=HISTORY) for m in masks]

    @cached_property
    def digest(self) -> str:
        """Of what every step is given."""
        return digest(self.table, self.time, self.cutoff, self.first_kept, self.fit_mask())

    def _training_rows(self, split: int) -> np.ndarray:
        return np.asarray(self.plan.rows[self.plan.splits[split].train])

    def _spread(self, originals: pd.DataFrame | pd.Series) -> pd.DataFrame | pd.Series:
        if self.plan.origins is None:
            return originals.copy(deep=False)
        n_train = len(self.tables.train)
        rows = np.r_[:n_train, self.plan.rows, n_train : len(originals)]
        return originals.take(rows).reset_index(drop=True)

    @cached_property
    def _originals(self) -> pd.DataFrame:
        return shared_columns(self.settings.competition, self.tables, self.hidden)
