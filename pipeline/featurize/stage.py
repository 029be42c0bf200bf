"""The features stage: the columns that models see, group by group."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from features._core.keys import key_pairs
from features._core.threads import limit_threads
from pipeline.cache.fingerprints import digest, is_knowable, own_code
from pipeline.cache.stage_cache import Cache
from pipeline.data.readers.companions import companions
from pipeline.data.tables import is_among
from pipeline.errors import UserError, check_choice
from pipeline.featurize.blocks import Block, FeatureSet, FoldColumns
from pipeline.featurize.calls import StepCall
from pipeline.featurize.main_rows import MainRows
from pipeline.featurize.out_of_core import OutOfCoreSideTables
from pipeline.featurize.row_counters import with_counters_dropped
from pipeline.featurize.runner import GroupRunner, StepResult, check_call, learns_from_labels
from pipeline.featurize.withheld_columns import kept_from_models
from pipeline.settings.features import HISTORY, RAW_GROUP, RESERVED_TABLES

logger = logging.getLogger(__name__)


class Featurizer:
    """Computes a group, or takes it from the cache, when it is first asked for."""

    def __init__(
        self,
        rows: MainRows,
        cache: Cache,
        announce: Callable[[str], None] = lambda _: None,
        checks_lookahead: bool = True,  # The audit has its own tests, and reports what they find.
    ) -> None:
        rows = _without_counters(rows)
        self.rows, self._cache, self._announce = rows, cache, announce
        settings = rows.settings
        self.side_tables = OutOfCoreSideTables(
            settings.tables, rows.tables.side, rows.timeline.cutoff is not None
        )
        self._runner = GroupRunner(rows, self.side_tables, checks_lookahead)
        self._blocks: dict[str, Block] = {}
        self.calls: dict[str, list[StepCall]] = {}
        for name, steps in settings.steps.items():
            key, tables = f"features.{name}", [*settings.tables, *RESERVED_TABLES]
            for step in steps:
                for needed in step.needs:
                    check_choice(f"{key}.needs (an earlier group)", needed, self.calls)
            self.calls[name] = [StepCall.of(key, step, tables) for step in steps]
            for call in self.calls[name]:
                check_call(call, rows)
            self.side_tables.used_by += self.calls[name]

    def features(self, groups: Iterable[str]) -> FeatureSet:
        wanted = set(groups)
        names = [name for name in (RAW_GROUP, *self.calls) if name in wanted]
        blocks = {name: self._for_models(self._block(name)) for name in names}
        n_train = len(self.rows.plan.rows)
        if RAW_GROUP in blocks and not self.rows.settings.competition.read.literal:
            blocks[RAW_GROUP] = _without_new_gaps(blocks[RAW_GROUP], n_train)
        features = FeatureSet(blocks, n_train)
        if RAW_GROUP in blocks:
            _warn_of_unseen_labels(blocks[RAW_GROUP].visible.shared, features.n_train)
        return features

    def baseline(self) -> np.ndarray | None:
        """For the rows of the models' table, and then those of test."""
        if (name := self.rows.settings.competition.baseline) is None:
            return None
        columns = self._block(name if name in self.calls else RAW_GROUP).columns
        if name not in columns.names and name in self.rows.table:
            columns = self._block(RAW_GROUP).columns
        check_choice("competition.baseline (a column, and its group)", name, columns.names)
        if name not in columns.shared:
            raise UserError(
                f"competition.baseline: {name!r} is learnt anew in each fold, but must be the same "
                "in all. Columns from history are, under cv=origin or with cv.rolling=true."
            )
        values = columns.shared[name].iloc[self.rows.first_kept :]
        if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
            raise UserError(f"competition.baseline: {name!r} must be a number in every row.")
        return np.asarray(values.to_numpy(np.float64))

    def _block(self, name: str) -> Block:
        if name not in self._blocks:
            self._blocks[name] = self._raw() if name == RAW_GROUP else self._group(name)
        return self._blocks[name]

    def _raw(self) -> Block:
        table, hidden = self.rows.table, kept_from_models(self.rows.settings.competition)
        hidden |= companions(hidden)
        return Block(FoldColumns(table, []), frozenset(name for name in table if name in hidden))

    def _group(self, name: str) -> Block:
        """A user's undeclared code is always run. What follows it is keyed on its output."""
        calls = self.calls[name]
        needs = dict.fromkeys(group for call in calls for group in call.step.needs)
        needed = [self._block(group) for group in needs]
        competition = self.rows.settings.competition
        shared = [
            own_code(),
            self.rows.digest,
            sorted(competition.drop),
            competition.read.literal,
            kept_from_models(competition),
            [(block.digest, block.made_from) for block in needed],
        ]
        is_whole = is_knowable([call.code for call in calls])  # and so one entry of the cache

        def recall(call: StepCall, before: Any, compute: Callable[[], StepResult]) -> StepResult:
            if is_whole or not is_knowable(call.code):
                return compute()
            return self._cache.get("step", [shared, self._inputs_of(call), before], compute)

        def compute() -> Block:
            self._announce(f"features {name}")
            block = self._runner.group(name, calls, needed, recall)
            _ = block.digest  # so that it is stored too
            return block

        with limit_threads(self.rows.settings.threads):
            if not is_whole:
                return compute()
            key = [shared, name, [self._inputs_of(call) for call in calls]]
            return self._cache.get("features", key, compute)

    def _inputs_of(self, call: StepCall) -> list[Any]:
        """What a step is given, beyond the main columns."""
        rows, step, inputs = self.rows, call.step, call.code
        competition = rows.settings.competition
        with call.blamed(rows.table, {}):
            for table in call.tables.values():
                inputs.append(
                    rows.timeline if table in RESERVED_TABLES else self.side_tables.digest(table)
                )
            if call.tables:  # These settle which of a source's columns it is shown.
                inputs += [competition.id, competition.target, competition.targets]
                inputs += [competition.columns if HISTORY in call.tables.values() else None]
            if call.tables and competition.id in key_pairs(step.args.get("by")):
                inputs.append(rows.ids)
            if learns_from_labels(call):
                inputs += [rows.fold_labels, rows.tables.train if call.tables else None]
        return [*inputs, rows.plan if step.scope == "train" else None]

    def _for_models(self, block: Block) -> Block:
        columns = block.visible.take(slice(self.rows.first_kept, None))
        shared, *own = map(_with_categories, (columns.shared, *columns.own))
        result = replace(block, columns=FoldColumns(shared, own), hidden=frozenset())
        vars(result)["digest"] = digest(block.digest, self.rows.first_kept)  # spares a second pass
        return result


def _without_counters(rows: MainRows) -> MainRows:
    """They count as dropped, and are settled once, so that no change by the audit moves them."""
    if rows.settings.competition.counters == []:
        return rows
    test = rows.tables.test.iloc[: len(rows.tables.test) - rows.n_new]
    settings = with_counters_dropped(rows.settings, replace(rows.tables, test=test), rows.hidden)
    competition = replace(settings.competition, counters=[])
    return replace(rows, settings=replace(settings, competition=competition))


def _without_new_gaps(block: Block, n_train: int) -> Block:
    """Trees that never met a gap in a column would take it for the highest value."""
    table = block.columns.shared
    gaps = table.iloc[n_train:].select_dtypes("floating").isna().any()
    train = table.iloc[:n_train][gaps.index[gaps]].dropna(axis=1)
    if train.empty:
        return block
    return replace(block, columns=FoldColumns(table.fillna(train.median()), []))


def _with_categories(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, column in frame.select_dtypes(["str", "object"]).items():
        try:
            frame[name] = column.astype("category")
        except TypeError as error:
            raise UserError(
                f"The feature {name!r} must hold numbers, times or text ({error}). "
                "If it is for later steps alone, give its step `hidden: true`."
            ) from error
    return frame


def _warn_of_unseen_labels(frame: pd.DataFrame, n_train: int) -> None:
    """Such as 7.0 against 7, which would leave the model blind on test alone."""
    for name, column in frame.select_dtypes("category").items():
        train, test = column.iloc[:n_train].dropna(), column.iloc[n_train:].dropna()
        if len(train) and len(test) and not is_among(test, train).any():
            message = "No label of %r in test occurs in train: %r against %r."
            logger.warning(message, name, test.iloc[0], train.iloc[0])
