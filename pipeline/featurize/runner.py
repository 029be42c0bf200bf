"""Runs the steps of one feature group, showing each only what its kind may see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from features._core.keys import key_pairs
from features._core.results import MatchRate
from features.source import Source
from pipeline.data.lineage import descendants
from pipeline.data.out_of_core.source import with_table
from pipeline.data.readers.companions import companions
from pipeline.errors import UserError, check_choice
from pipeline.featurize.blocks import Block, FoldColumns, StepNote, side_by_side
from pipeline.featurize.calls import StepCall
from pipeline.featurize.lookahead import without_later_rows
from pipeline.featurize.main_rows import ORIGIN, MainRows
from pipeline.featurize.out_of_core import partitioned
from pipeline.featurize.side_tables import SideTables
from pipeline.featurize.withheld_columns import (
    MadeFrom,
    dropped_inputs,
    on_request,
    unnamed_columns,
)
from pipeline.settings.features import HISTORY, MAIN

_ID = "\tid"  # The id serves as a key under a name that no expression can reach.


def learns_from_labels(call: StepCall) -> bool:
    return call.kind == "supervised" or HISTORY in call.tables.values()


def check_call(call: StepCall, rows: MainRows) -> None:
    """Refuse a step that could leak, before any is run."""
    for name in call.step.uses:
        check_choice(f"{call.key}.uses (a column)", name, [*rows.tables.train, ORIGIN])
    if rows.timeline.flaw and (call.tables or call.kind in ("pooled", "supervised")):
        raise UserError(rows.timeline.flaw)
    if HISTORY in call.tables.values() and call.kind != "rowwise":
        raise UserError(f"{call.key}: only a row-wise step may read {HISTORY}.")
    if call.kind == "pooled" and call.step.scope is None and rows.timeline.cutoff is not None:
        raise UserError(
            f"{call.key}: {call.step.step} learns from other rows, later ones too. Allow that with "
            f"`scope: train` or `scope: all`, or use aggregate with `source: {MAIN}` for the past."
        )


class StepResult(NamedTuple):
    """One step's result."""

    columns: FoldColumns
    match_rates: tuple[float | None, float | None]
    dropped_inputs: frozenset[str]


# Gives a step's result, from the step, all that its group has made so far, and a way to compute it.
Recall = Callable[[StepCall, Any, Callable[[], StepResult]], StepResult]


@dataclass(frozen=True, eq=False)
class GroupRunner:
    rows: MainRows
    side_tables: SideTables
    checks_lookahead: bool = True

    def group(
        self, name: str, calls: Sequence[StepCall], needed: Sequence[Block], recall: Recall
    ) -> Block:
        """Each step sees the main columns, the groups in `needed`, and what earlier steps made."""
        given = [FoldColumns(self.rows.table, []), *(block.columns for block in needed)]
        learnt = {column for block in needed for column in block.learnt}
        made_from = {name: roots for block in needed for name, roots in block.made_from.items()}
        made: list[FoldColumns] = []
        hidden: set[str] = set()
        notes = []
        for call in calls:
            inputs = side_by_side([*given, *made])
            if call.kind != "rowwise":
                # Across rows, a column made from others' labels would hand a row its own back.
                inputs = FoldColumns(inputs.drop(learnt).shared, [])
            compute = partial(self._step, call, inputs, learnt, made_from)
            result, rates, roots = recall(call, (made, learnt, made_from), compute)
            if learns_from_labels(call) or result.own or learnt.intersection(inputs.names):
                learnt.update(result.names)
            hidden.update(result.names if call.step.hidden else [])
            made_from |= dict.fromkeys(result.names if call.step.hidden and roots else [], roots)
            made.append(result)
            source, sees = call.tables.get("source"), _sees(call, self.rows)
            notes.append(StepNote(name, call.step.step, source, sees, len(result.names), *rates))
        columns = side_by_side(made)
        made_from = {name: roots for name, roots in made_from.items() if name in hidden}
        learnt &= set(columns.names)
        return Block(columns, frozenset(hidden), frozenset(learnt), notes, made_from)

    def _step(
        self, call: StepCall, inputs: FoldColumns, learnt: set[str], made_from: MadeFrom
    ) -> StepResult:
        train, competition = self.rows.tables.train, self.rows.settings.competition
        unnamed = unnamed_columns(call, competition, {*train, *inputs.names}, made_from)
        withheld = dict.fromkeys(train.columns, "is an id or an outcome")
        withheld |= dict.fromkeys(learnt, "was learnt, so only row-wise steps may use it")
        withheld = {key: why for key, why in withheld.items() if key not in inputs.names}

        def attempt(unnamed: list[str]) -> list[Any]:
            # A step may have made a column under the name of one that only train has.
            shown = inputs.drop(n for n in unnamed if n in self.rows.table or n in made_from)
            return self._results(call, shown, unnamed)

        with call.blamed(inputs.shared, withheld):
            results, unnamed = on_request(attempt, unnamed)
        frames = [call.checked(result, self.rows.table, competition.read) for result in results]
        rates = _match_rates(results[0].attrs.get("match_rate"), self.rows)
        return StepResult(
            _by_split(frames), rates, dropped_inputs(call, competition, unnamed, made_from)
        )

    def _results(self, call: StepCall, inputs: FoldColumns, unnamed: list[str]) -> list[Any]:
        """One that all splits share, or one for each."""
        rows, arguments = self.rows, call.timed(self.rows.cutoff, self.rows.time)
        for argument, name in call.tables.items():
            if name != HISTORY:
                is_main = name == MAIN
                source = _less(rows.main_source(), unnamed) if is_main else self.side_tables[name]
                arguments[argument] = source
        if call.tables and rows.settings.competition.id in key_pairs(arguments.get("by")):
            inputs = inputs._replace(shared=inputs.shared.assign(**{_ID: rows.ids}))
            arguments |= _keyed_by_id(call, arguments, rows, self.side_tables, unnamed)
        call, arguments = partitioned(call, arguments)
        # A copy on write, so that a step that edits its input changes nothing for the others.
        table = inputs.shared.copy(deep=False)
        if not call.step.is_built_in:
            shared = [name for name, given in call.tables.items() if given != HISTORY]
            arguments |= {name: _less(arguments[name], []) for name in shared}
        if call.kind == "supervised":
            return list(call.function.for_each(table, rows.fold_labels, **arguments))
        if call.kind == "pooled":
            splits = range(len(rows.plan.splits)) if call.step.scope == "train" else [None]
            return [
                call.function(table.copy(deep=False), fit=rows.fit_mask(split), **arguments)
                for split in splits
            ]
        is_timed = self.checks_lookahead and (rows.cutoff is not None or rows.timeline.flaw)
        if call.kind == "unmarked" and call.step.scope is None and is_timed:
            return [without_later_rows(call.function, table, arguments, rows.cutoff)]
        tables = [inputs.of(split) for split in range(len(inputs.own))] or [table]
        outcomes: list[dict[str, Source]] = [{}]
        if readers := [argument for argument, name in call.tables.items() if name == HISTORY]:
            sources = (_less(source, unnamed) for source in rows.history_sources())
            outcomes = [dict.fromkeys(readers, source) for source in sources]
        return [
            call.function(
                tables[n % len(tables)].copy(deep=False), **arguments | outcomes[n % len(outcomes)]
            )
            for n in range(max(len(tables), len(outcomes)))
        ]


def _match_rates(rate: float | None, rows: MainRows) -> tuple[float | None, float | None]:
    """Among the rows that models train on, and among test's. A user's step may give just one."""
    if not isinstance(rate, MatchRate) or len(rate.rows) != len(rows.table):
        return rate, None
    train, test = np.split(rate.rows[rows.first_kept :], [len(rows.plan.rows)])
    return float(train.mean()), float(test.mean()) if len(test) else None


def _less(source: Source, columns: list[str]) -> Source:
    return replace(source, table=source.table.drop(columns=columns, errors="ignore"))


def _keyed_by_id(
    call: StepCall,
    arguments: dict[str, Any],
    rows: MainRows,
    side_tables: SideTables,
    unnamed: list[str],
) -> dict[str, Any]:
    """The arguments that change so that the id is a key on both sides, and nothing else."""
    argument = "through" if "through" in call.tables else "source"
    name, pairs = call.tables[argument], key_pairs(arguments["by"])
    if name not in side_tables.settings:
        raise UserError(f"{name} cannot be joined on the id.")
    competition = rows.settings.competition
    source, key = arguments[argument], pairs.pop(competition.id)
    # Under a row's own id, and with no date, a column of the target's name is that row's label.
    # Likewise one of a dropped column's name is that column.
    labels = [competition.target, *competition.targets] if source.known is None else []
    dropped = sorted({*competition.drop, *companions(competition.drop)}.intersection(unnamed))
    dropped = dropped if labels else []

    def keyed(table: pd.DataFrame) -> pd.DataFrame:
        revealing = descendants(side_tables.settings[name].columns, [key, *labels], table)
        ids = rows.as_ids(table[key])
        return table.drop(columns=[*revealing, *dropped], errors="ignore").assign(**{_ID: ids})

    label = f"id in {key}, without {dropped}"
    changed = {argument: with_table(source, keyed, label), "by": {_ID: _ID} | pairs}
    if argument == "through":  # The rows below it may repeat the id.
        changed["source"] = with_table(
            arguments["source"], lambda table: table.drop(columns=key, errors="ignore"), f"no {key}"
        )
    return changed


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


def _sees(call: StepCall, rows: MainRows) -> str:
    if learns_from_labels(call):
        return "labels"
    if call.kind == "rowwise" and not (MAIN in call.tables.values() and rows.cutoff is None):
        return "own row"
    return "training rows" if call.step.scope == "train" else "all rows"
