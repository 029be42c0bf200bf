"""Runs one step on the main rows, showing it only what its kind may see."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from features._core.results import MatchRate
from features.relational.partitions import by_partition
from features.source import Source
from features.steps import StepKind
from pipeline.data.derived_columns import descendants
from pipeline.data.out_of_core.source import with_table
from pipeline.data.readers.auxiliary import auxiliary_names
from pipeline.errors import UserError, check_choice
from pipeline.featurize.blocks import FoldColumns, MadeFrom, Sees, StepNote
from pipeline.featurize.calls import StepCall, mentions, missed_columns, texts_in
from pipeline.featurize.lookahead import without_later_rows
from pipeline.featurize.main_rows import ORIGIN, MainRows
from pipeline.featurize.searching import SearchGuards, SearchInputs, Winners
from pipeline.featurize.side_tables import SideTables, split_large
from pipeline.settings.features import HISTORY, MAIN, RESERVED_TABLES

_ID = "\tid"  # The id serves as a key under a name that no expression can reach.


class StepResult(NamedTuple):
    columns: FoldColumns
    note: StepNote
    dropped_inputs: frozenset[str]  # The dropped columns that went into it.
    winners: Winners | None = None  # of a search


@dataclass(frozen=True, eq=False)
class StepRunner:
    rows: MainRows
    side_tables: SideTables
    checks_lookahead: bool
    guards: SearchGuards

    def check(self, call: StepCall) -> None:
        """Refuse a step that could leak, before any is run."""
        timeline, is_pooled = self.rows.timeline, call.kind == StepKind.POOLED
        for name in call.step.uses:
            check_choice(f"{call.key}.uses (a column)", name, [*self.rows.tables.train, ORIGIN])
        if call.kind == StepKind.SEARCH:  # It keeps to the candidates that the times allow.
            return
        if timeline.flaw and (call.tables or is_pooled or call.learns_from_labels):
            raise UserError(timeline.flaw)
        if call.reads_history and call.kind != StepKind.ROWWISE:
            raise UserError(f"only a row-wise step may read {HISTORY}.", key=call.key)
        if is_pooled and call.step.scope is None and timeline.cutoff is not None:
            raise UserError(
                f"{call.step.step} learns from other rows, later ones too. Allow that with `scope: "
                f"train` or `scope: all`, or use aggregate with `source: {MAIN}` for the past.",
                key=call.key,
            )

    def cache_key(self, call: StepCall) -> list[Any]:
        """What a step is given, beyond the main columns."""
        rows, key, competition = self.rows, call.code, self.rows.settings.competition
        with call.blamed(rows.table, {}):
            for name in call.tables.values():
                key += [rows.timeline if name in RESERVED_TABLES else self.side_tables.digest(name)]
            if call.tables:  # These settle which of a source's columns it is shown.
                key += [competition.id, competition.target, competition.targets, self._cutoff(call)]
                key += [competition.columns if call.reads_history else None]
            if competition.id in call.join_keys:
                key.append(rows.ids)
            if call.kind == StepKind.SEARCH:
                key += self.guards.cache_key
            elif call.learns_from_labels:
                key += [rows.fold_labels, rows.tables.train if call.tables else None]
        return [*key, rows.plan if call.step.scope == "train" else None]

    def run(
        self, group: str, call: StepCall, inputs: FoldColumns, learnt: set[str], made_from: MadeFrom
    ) -> StepResult:
        rows, train, competition = self.rows, self.rows.tables.train, self.rows.settings.competition
        available = set(inputs.names)
        withheld = self._withheld(call, {*train, *available}, made_from)
        reasons = dict.fromkeys(train.columns, "is an id or an outcome")
        reasons |= dict.fromkeys(learnt, "was learnt, so only row-wise steps may use it")
        reasons, results = {n: why for n, why in reasons.items() if n not in available}, None
        with call.blamed(inputs.shared, reasons):
            while results is None:
                # A step may have made a column under the name of one that only train has.
                shown = inputs.drop(n for n in withheld if n in rows.table or n in made_from)
                try:
                    results = self._results(call, shown, withheld)
                except Exception as error:
                    # Only an error tells for certain that code asks for a column by name.
                    if not (asked := missed_columns(error, withheld)):
                        raise
                    withheld = [n for n in withheld if n not in {*asked, *auxiliary_names(asked)}]
        rates = _match_rates(getattr(results[0], "attrs", {}).get("match_rate"), rows)
        columns = _by_split([call.checked(each, rows.table, competition.read) for each in results])
        source, sees = call.tables.get("source"), _sees(call, rows)
        note = StepNote(group, call.step.step, source, sees, len(columns.names), *rates)
        # A key only finds rows.
        given = {*competition.drop, *made_from} - {*withheld, *texts_in(call.step.args.get("by"))}
        roots = frozenset(root for name in given for root in made_from.get(name, [name]))
        return StepResult(columns, note, roots)

    def search(self, group: str, call: StepCall, inputs: SearchInputs) -> StepResult:
        """Its columns' names begin with its group's, so that none clashes with another group's."""
        reasons = dict.fromkeys(self.rows.tables.train.columns, "is kept from models")
        reasons |= dict.fromkeys(inputs.learnt, "was learnt, so only row-wise steps may use it")
        with call.blamed(inputs.seen.shared, reasons):
            winners, frames = call.function(inputs, **call.step.args)
        prefix = f"{group}_" if call.step.prefix is None else call.step.prefix
        own = [frame.add_prefix(prefix) for frame in frames]
        columns = FoldColumns(own[0].iloc[:, :0], own if any(winners) else [])
        note = StepNote(group, call.step.step, None, "labels", len(columns.names), None)
        return StepResult(columns, note, frozenset(), winners)

    def _withheld(self, call: StepCall, columns: set[str], made_from: MadeFrom) -> list[str]:
        """The columns that models do not get, but for those that the step names among `columns`."""
        # A user's function may go by the row's time or query without asking, as in `table.get`.
        dropped = self.rows.settings.competition.drop
        guarded = self.rows.kept_from_models if call.step.is_built_in else set(dropped)
        guarded |= {name for name, roots in made_from.items() if not roots <= set(call.step.uses)}
        named = {*call.texts(), *call.step.uses}
        expressions = [text for text in call.texts() if text not in columns]
        unnamed = {name for name in guarded - named if not mentions(expressions, name)}
        return sorted(unnamed | auxiliary_names(unnamed).intersection(columns) - named)

    def _results(self, call: StepCall, inputs: FoldColumns, withheld: list[str]) -> list[Any]:
        """One that all splits share, or one for each."""
        rows, arguments = self.rows, call.timed(self._cutoff(call), self.rows.time)
        sources = {argument: name for argument, name in call.tables.items() if name != HISTORY}
        for argument, name in sources.items():
            source = _less(rows.main_source(), withheld) if name == MAIN else self.side_tables[name]
            arguments[argument] = source
        if rows.settings.competition.id in call.join_keys:
            inputs = inputs._replace(shared=inputs.shared.assign(**{_ID: rows.ids}))
            arguments |= self._keyed_by_id(call, arguments, withheld)
        large, arguments = split_large(call, arguments)
        # Copies on write, so that a step that edits its input changes nothing for the others.
        table, function = inputs.shared.copy(deep=False), call.function
        if not call.step.is_built_in:
            arguments |= {argument: _less(arguments[argument], []) for argument in sources}
        if call.kind == StepKind.SUPERVISED:
            return list(function.for_each(table, rows.fold_labels, **arguments))
        if call.kind == StepKind.POOLED:
            if call.step.scope == "train":
                masks = list(map(rows.fit_mask, range(len(rows.plan.splits))))
            elif call.traits.takes_copies:
                masks = [np.arange(len(table)) < len(table) - rows.n_new]
            else:
                masks = [rows.fit_mask()]
            return [function(table.copy(deep=False), fit=fit, **arguments) for fit in masks]
        is_timed = self.checks_lookahead and (rows.cutoff is not None or rows.timeline.flaw)
        if call.kind == StepKind.UNMARKED and call.step.scope is None and is_timed:
            return [without_later_rows(function, table, arguments, rows.cutoff)]
        if large:  # The other kinds go through the partitions themselves.
            function = by_partition(function, call.joined)
        tables = [inputs.of(split) for split in range(len(inputs.own))] or [table]
        each: list[dict[str, Any]] = [arguments]
        if readers := call.tables.keys() - sources.keys():
            histories = (_less(source, withheld) for source in rows.history_sources())
            each = [arguments | dict.fromkeys(readers, history) for history in histories]
        return [
            function(tables[n % len(tables)].copy(deep=False), **each[n % len(each)])
            for n in range(max(len(tables), len(each)))
        ]

    def _cutoff(self, call: StepCall) -> pd.Series | None:
        """A step that reads labels, or is not marked, stays at the origin."""
        tables = self.rows.settings.tables
        is_moved = any(n in tables and tables[n].reach is not None for n in call.tables.values())
        if is_moved and call.kind in (StepKind.ROWWISE, StepKind.POOLED):
            return self.rows.cutoff_for(call.tables.values())
        return self.rows.cutoff

    def _keyed_by_id(
        self, call: StepCall, arguments: dict[str, Any], withheld: list[str]
    ) -> dict[str, Any]:
        """The arguments that change so that the id is a key on both sides, and nothing else."""
        rows, competition = self.rows, self.rows.settings.competition
        name, pairs = call.tables[call.joined], call.join_keys
        if name in RESERVED_TABLES:
            raise UserError(f"{name} cannot be joined on the id.")
        source, key = arguments[call.joined], pairs.pop(competition.id)
        # Under a row's own id, and with no date, a column of the target's name is that row's label.
        # Likewise one of a dropped column's name is that column.
        labels = [competition.target, *competition.targets] if source.known is None else []
        dropped = {*competition.drop, *auxiliary_names(competition.drop)} if labels else set()
        dropped.intersection_update(withheld)

        def keyed(table: pd.DataFrame) -> pd.DataFrame:
            revealing = descendants(rows.settings.tables[name].columns, [key, *labels], table)
            ids = rows.as_ids(table[key])
            return table.drop(columns=[*revealing, *dropped], errors="ignore").assign(**{_ID: ids})

        label = f"id in {key}, without {sorted(dropped)}"
        changed = {call.joined: with_table(source, keyed, label), "by": {_ID: _ID} | pairs}
        if call.joined == "through":  # The rows below it may repeat the id.
            without_id = partial(pd.DataFrame.drop, columns=key, errors="ignore")
            changed["source"] = with_table(arguments["source"], without_id, f"no {key}")
        return changed


def _match_rates(rate: float | None, rows: MainRows) -> tuple[float | None, float | None]:
    """Among the rows that models train on, and among test's. A user's step may give just one."""
    if not isinstance(rate, MatchRate) or len(rate.rows) != len(rows.table):
        return rate, None
    train, test = np.split(rate.rows[rows.first_kept :], [len(rows.plan.rows)])
    return float(train.mean()), float(test.mean()) if len(test) else None


def _less(source: Source, columns: list[str]) -> Source:
    return replace(source, table=source.table.drop(columns=columns, errors="ignore"))


def _by_split(frames: list[pd.DataFrame]) -> FoldColumns:
    """A column that came out the same in every split is kept once."""
    for frame in frames:
        frame.attrs = {}
    first, *others = frames
    if not others or first.columns.has_duplicates:
        return FoldColumns(first, [])
    same = [n for n in first if all(n in other and first[n].equals(other[n]) for other in others)]
    own = [frame.drop(columns=same) for frame in frames]
    if not (names := [name for frame in own for name in frame.columns[:1]]):
        return FoldColumns(first[same], [])
    # The engine takes no table without columns, so a split that learnt none gets a constant.
    filled = [
        frame if frame.shape[1] else pd.DataFrame({names[0]: 0.0}, frame.index) for frame in own
    ]
    return FoldColumns(first[same], filled)


def _sees(call: StepCall, rows: MainRows) -> Sees:
    if call.learns_from_labels:
        return "labels"
    if call.kind == StepKind.ROWWISE and not (MAIN in call.tables.values() and rows.cutoff is None):
        return "own row"
    return "training rows" if call.step.scope == "train" else "all rows"
