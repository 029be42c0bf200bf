"""The features stage: the columns that models see, group by group."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from features.steps import StepKind
from pipeline.cache.fingerprints import is_knowable, own_code
from pipeline.cache.stage_cache import Cache
from pipeline.data.key_matching import are_disjoint
from pipeline.data.readers.auxiliary import auxiliary_names
from pipeline.discovery.recipes import from_plain, to_plain
from pipeline.errors import UserError, check_choice
from pipeline.featurize.blocks import Block, FeatureSet, FoldColumns, side_by_side
from pipeline.featurize.calls import StepCall
from pipeline.featurize.dataset import TargetTransform
from pipeline.featurize.main_rows import MainRows
from pipeline.featurize.runner import StepRunner
from pipeline.featurize.searching import SearchGuards, SearchInputs
from pipeline.featurize.side_tables import SideTables
from pipeline.settings.features import RAW_GROUP, RESERVED_TABLES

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
        self.rows = rows = rows.without_counters()
        self._cache, self._announce, settings = cache, announce, rows.settings
        self._blocks: dict[str, Block] = {}
        self.recalled: Mapping[str, list[Any]] = {}  # A stored run's `winners`, to use again.
        self.calls: dict[str, list[StepCall]] = {}
        self.offering: dict[str, list[StepCall]] = {}  # Their columns are for searches alone.
        for name, steps in settings.steps.items():
            key, tables = f"features.{name}", [*settings.tables, *RESERVED_TABLES]
            for needed in (needed for step in steps for needed in step.needs):
                check_choice(f"{key}.needs (an earlier group)", needed, self.calls)
            calls = [StepCall.of(key, step, tables) for step in steps]
            self.calls[name] = [call for call in calls if not call.step.offered]
            self.offering[name] = [call for call in calls if call.step.offered]
        groups = (*self.calls.values(), *self.offering.values())
        self.all_calls = [call for calls in groups for call in calls]
        has_cutoff = rows.timeline.cutoff is not None
        self.side_tables = SideTables(settings.tables, rows.tables.side, has_cutoff, self.all_calls)
        self.guards = SearchGuards(rows, self.target_transform)
        self._runner = StepRunner(rows, self.side_tables, checks_lookahead, self.guards)
        for call in self.all_calls:
            self._runner.check(call)
        if self._searches(settings.competition.baseline):
            problem = "must be the same in all folds, so its group cannot hold or need a search."
            raise UserError(problem, key="competition.baseline")

    def features(self, groups: Iterable[str]) -> FeatureSet:
        wanted = set(groups)
        names = [name for name in (RAW_GROUP, *self.calls) if name in wanted]
        blocks = {name: self._for_models(self._block(name)) for name in names}
        n_train = len(self.rows.plan.rows)
        if RAW_GROUP in blocks:
            if not self.rows.settings.competition.read.literal:
                blocks[RAW_GROUP] = _imputed_in_test(blocks[RAW_GROUP], n_train)
            _warn_of_unseen_categories(blocks[RAW_GROUP].columns.shared, n_train)
        return FeatureSet(blocks, n_train)

    def target_transform(self) -> TargetTransform:
        competition = self.rows.settings.competition
        baseline = self._numbers("competition.baseline", competition.baseline)
        unit = self._numbers("competition.scale", competition.scale)
        if unit is not None and unit.min() <= 0:
            problem = f"{competition.scale!r} must be above 0 in every row."
            raise UserError(problem, key="competition.scale")
        return TargetTransform(competition.transform, baseline, unit)

    def _numbers(self, key: str, name: str | None) -> np.ndarray | None:
        """A column of train or of the baseline's group, for the models' table and then test."""
        if name is None:
            return None
        group = str(self.rows.settings.competition.baseline)
        columns = self._block(group if group in self.calls else RAW_GROUP).columns
        if name not in columns.names and name in self.rows.table:
            columns = self._block(RAW_GROUP).columns
        check_choice(f"{key} (a column, and its group)", name, columns.names)
        if name not in columns.shared:
            raise UserError(
                f"{name!r} is learnt anew in each fold, but must be the same in all. "
                "Columns from history are, under cv=origin or with cv.rolling=true.",
                key=key,
            )
        values = columns.shared[name].iloc[self.rows.first_kept :]
        if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
            raise UserError(f"{name!r} must be a number in every row.", key=key)
        return np.asarray(values.to_numpy(np.float64))

    @property
    def winners(self) -> dict[str, list[Any]]:
        """For each search of the groups so far, what each split has found."""
        return {name: block.winners for name, block in self._blocks.items() if block.winners}

    def columns_of(self, group: str) -> list[str]:
        """The hidden ones too."""
        return self._block(group).columns.names

    def search_inputs(self, groups: list[str]) -> SearchInputs:
        """For a search that adds to these groups."""
        blocks = list(map(self._block, groups))
        learnt = {column for block in blocks for column in block.learnt}
        seen = side_by_side(block.visible for block in blocks)
        return SearchInputs(self.guards, seen, learnt, partial(self._offers, groups))

    def offered_by(self, call: StepCall, group: str) -> pd.DataFrame:
        """The step's numbers. It sees the main columns, its group's, and those that it needs."""
        needed = [self._block(name) for name in dict.fromkeys([group, *call.step.needs])]
        block = self._compute(group, [call], needed)
        made = block.columns.drop(block.learnt).shared
        return made.select_dtypes(["number", "bool"], exclude="timedelta").astype(np.float32)

    def _offers(self, groups: Iterable[str]) -> pd.DataFrame:
        calls = ((call, group) for group in groups for call in self.offering.get(group, []))
        frames = [self.rows.table.iloc[:, :0], *(self.offered_by(*each) for each in calls)]
        return side_by_side(FoldColumns(frame, []) for frame in frames).shared

    def _searches(self, group: str | None) -> bool:
        calls = self.calls.get(group or "", [])
        needs = (needed for call in calls for needed in call.step.needs)
        return any(c.kind == StepKind.SEARCH for c in calls) or any(map(self._searches, needs))

    def _block(self, name: str) -> Block:
        if name not in self._blocks:
            block = self._raw() if name == RAW_GROUP else self._group(name)
            if unwanted := self.rows.settings.without_columns.get(name):
                for column in unwanted:
                    check_choice(f"without_columns.{name} (a column)", column, block.columns.names)
                block = replace(block, hidden=block.hidden.union(unwanted))
            self._blocks[name] = block
        return self._blocks[name]

    def _raw(self) -> Block:
        table, hidden = self.rows.table, self.rows.kept_from_models
        hidden = (hidden | auxiliary_names(hidden)) & set(table)
        return Block(FoldColumns(table, []), frozenset(hidden))

    def _group(self, name: str) -> Block:
        """A user's undeclared code is always run. What follows it is keyed on its output."""
        calls, rows, competition = self.calls[name], self.rows, self.rows.settings.competition
        needs = dict.fromkeys(group for call in calls for group in call.step.needs)
        needed = [self._block(group) for group in needs]
        key = [own_code(), name, rows.digest, sorted(competition.drop), competition.read.literal]
        key += [rows.kept_from_models, [(block.digest, block.made_from) for block in needed]]
        if self._searches(name):
            offering = [call for group in needs for call in self.offering[group]]
            key += [self.recalled.get(name), self._block(RAW_GROUP).hidden]
            key += [self._block(group).digest for call in offering for group in call.step.needs]
            if not is_knowable([call.code for call in offering]):
                return self._compute(name, calls, needed)
            key += map(self._runner.cache_key, offering)
        if not is_knowable([call.code for call in calls]):
            return self._compute(name, calls, needed, key)
        key += map(self._runner.cache_key, calls)
        return self._cache.get("features", key, partial(self._compute, name, calls, needed))

    def _compute(
        self, name: str, calls: list[StepCall], needed: list[Block], step_key: object = None
    ) -> Block:
        """Each step sees the main columns, the groups in `needed`, and what earlier steps made."""
        if not any(call.step.offered for call in calls):
            self._announce(f"features {name}")
        given = [FoldColumns(self.rows.table, []), *(block.columns for block in needed)]
        learnt = {column for block in needed for column in block.learnt}
        made_from = {column: roots for block in needed for column, roots in block.made_from.items()}
        made: list[FoldColumns] = []
        hidden, notes, winners = set[str](), [], list[Any]()
        for call in calls:
            inputs = side_by_side([*given, *made])
            if call.kind not in (StepKind.ROWWISE, StepKind.SEARCH):
                # Across rows, a column made from others' labels would hand a row its own back.
                inputs = FoldColumns(inputs.drop(learnt).shared, [])
            run = partial(self._runner.run, name, call, inputs, learnt, made_from)
            if call.kind == StepKind.SEARCH:
                unseen = hidden.union(*(each.hidden for each in (self._block(RAW_GROUP), *needed)))
                stored = self.recalled[name][len(winners)] if name in self.recalled else []
                recalled = [list(map(from_plain, found)) for found in stored]
                offers = partial(
                    self._offers, dict.fromkeys(g for c in calls for g in c.step.needs)
                )
                seen = SearchInputs(self.guards, inputs.drop(unseen), learnt, offers, recalled)
                run = partial(self._runner.search, name, call, seen)
            if step_key and is_knowable(call.code):
                key = [step_key, self._runner.cache_key(call), made, learnt, made_from, hidden]
                run = partial(self._cache.get, "step", key, run)
            result, note, roots, found = run()
            winners += [[list(map(to_plain, each)) for each in found]] if found else []
            if call.learns_from_labels or result.own or learnt.intersection(inputs.names):
                learnt.update(result.names)
            if call.step.hidden:
                hidden.update(result.names)
                made_from |= dict.fromkeys(result.names if roots else [], roots)
            made.append(result)
            notes.append(note)
        columns = side_by_side(made or [FoldColumns(self.rows.table.iloc[:, :0], [])])
        made_from = {column: roots for column, roots in made_from.items() if column in hidden}
        learnt &= set(columns.names)
        block = Block(columns, frozenset(hidden), frozenset(learnt), notes, made_from, winners)
        _ = block.digest  # so that it is stored too
        return block

    def _for_models(self, block: Block) -> Block:
        columns = block.visible.take(slice(self.rows.first_kept, None)).map(_with_categories)
        return block.rearranged(columns, self.rows.first_kept)


def _imputed_in_test(block: Block, n_train: int) -> Block:
    """Trees that never met a missing value in a column would take it for the highest value."""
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


def _warn_of_unseen_categories(frame: pd.DataFrame, n_train: int) -> None:
    """Such as 7.0 against 7, which would leave the model blind on test alone."""
    for name, column in frame.select_dtypes("category").items():
        train, test = column.iloc[:n_train], column.iloc[n_train:]
        if are_disjoint(test, train) and train.count():
            message = "No label of %r in test occurs in train: %r against %r."
            logger.warning(message, name, test.dropna().iloc[0], train.dropna().iloc[0])
