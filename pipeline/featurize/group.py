"""Runs the steps of one feature group, showing each only what its kind may see."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from features.keys import key_pairs
from features.source import Source
from pipeline.errors import UserError
from pipeline.featurize.blocks import Block, Columns, StepNote, side_by_side
from pipeline.featurize.calls import Call
from pipeline.featurize.large import in_parts
from pipeline.featurize.rows import MainRows
from pipeline.featurize.sides import SideTables
from pipeline.featurize.visibility import descendants
from pipeline.partitioned.source import with_table
from pipeline.settings.features import HISTORY, MAIN

_ID = "\tid"  # The id serves as a key under a name that no expression can reach.


def learns_from_labels(call: Call) -> bool:
    return call.kind == "supervised" or HISTORY in call.tables.values()


def check_call(call: Call, rows: MainRows) -> None:
    """Refuse a step that could leak, before any is run."""
    if rows.clock.flaw and (call.tables or call.kind in ("pooled", "supervised")):
        raise UserError(rows.clock.flaw)
    if HISTORY in call.tables.values() and call.kind != "rowwise":
        raise UserError(f"{call.key}: only a row-wise step may read {HISTORY}.")
    if call.kind == "pooled" and call.step.scope is None and rows.clock.cutoff is not None:
        raise UserError(
            f"{call.key}: {call.step.step} learns from other rows, later ones too. Allow that with "
            f"`scope: train` or `scope: all`, or use aggregate with `source: {MAIN}` for the past."
        )


def run_group(
    name: str, calls: Sequence[Call], needed: Sequence[Block], rows: MainRows, sides: SideTables
) -> Block:
    """Each step sees the main columns, the groups in `needed`, and what earlier steps made."""
    given = [Columns(rows.table, []), *(block.columns for block in needed)]
    learnt = {column for block in needed for column in block.learnt}
    made: list[Columns] = []
    hidden: set[str] = set()
    notes = []
    for call in calls:
        inputs = side_by_side([*given, *made])
        # Across rows, a column made from other rows' labels would hand a row its own label back.
        usable = inputs if call.kind == "rowwise" else Columns(inputs.drop(learnt).shared, [])
        withheld = dict.fromkeys(rows.tables.train.columns, "is an id or an outcome")
        withheld |= dict.fromkeys(learnt, "was learnt, so only row-wise steps may use it")
        withheld = {key: why for key, why in withheld.items() if key not in usable.names}
        with call.blamed(usable.shared, withheld):
            results = _run(call, usable, rows, sides)
        frames = [call.checked(result, rows.table) for result in results]
        result = _by_split(frames)
        if learns_from_labels(call) or result.own or learnt.intersection(usable.names):
            learnt.update(result.names)
        hidden.update(result.names if call.step.hidden else [])
        made.append(result)
        rate, source = results[0].attrs.get("match_rate"), call.tables.get("source")
        sees = _sees(call, rows)
        notes.append(StepNote(name, call.step.step, source, sees, len(result.names), rate))
    columns = side_by_side(made)
    return Block(columns, frozenset(hidden), frozenset(learnt & set(columns.names)), notes)


def _run(call: Call, inputs: Columns, rows: MainRows, sides: SideTables) -> list[Any]:
    """One result that all splits share, or one for each."""
    arguments = call.timed(rows.cutoff, rows.time)
    for argument, name in call.tables.items():
        if name != HISTORY:
            arguments[argument] = rows.main_source() if name == MAIN else sides[name]
    if call.tables and rows.settings.competition.id in key_pairs(arguments.get("by")):
        inputs = inputs._replace(shared=inputs.shared.assign(**{_ID: rows.ids}))
        arguments |= _keyed_by_id(call, arguments, rows, sides)
    call, arguments = in_parts(call, arguments)
    # A copy on write, so that a step that edits its input changes nothing for the others.
    table = inputs.shared.copy(deep=False)
    if call.kind == "supervised":
        return list(call.function.for_each(table, rows.views, **arguments))
    if call.kind == "pooled":
        splits = range(len(rows.plan.splits)) if call.step.scope == "train" else [None]
        return [
            call.function(table.copy(deep=False), fit=rows.pool(split), **arguments)
            for split in splits
        ]
    tables = [inputs.of(split) for split in range(len(inputs.own))] or [table]
    outcomes: list[dict[str, Source]] = [{}]
    if readers := [argument for argument, name in call.tables.items() if name == HISTORY]:
        outcomes = [dict.fromkeys(readers, source) for source in rows.history_sources()]
    return [
        call.function(
            tables[n % len(tables)].copy(deep=False), **arguments | outcomes[n % len(outcomes)]
        )
        for n in range(max(len(tables), len(outcomes)))
    ]


def _keyed_by_id(
    call: Call, arguments: dict[str, Any], rows: MainRows, sides: SideTables
) -> dict[str, Any]:
    """The arguments that change so that the id is a key on both sides, and nothing else."""
    argument = "through" if "through" in call.tables else "source"
    name, pairs = call.tables[argument], key_pairs(arguments["by"])
    if name not in sides.settings:
        raise UserError(f"{name} cannot be joined on the id.")
    competition = rows.settings.competition
    source, key = arguments[argument], pairs.pop(competition.id)
    # Under a row's own id, and with no date, a column of the target's name is that row's label.
    labels = [competition.target, *competition.targets] if source.known is None else []

    def keyed(table: pd.DataFrame) -> pd.DataFrame:
        revealing = descendants(sides.settings[name].columns, [key, *labels], table)
        ids = rows.as_ids(table[key])
        return table.drop(columns=list(revealing), errors="ignore").assign(**{_ID: ids})

    changed = {argument: with_table(source, keyed, f"id in {key}"), "by": {_ID: _ID} | pairs}
    if argument == "through":  # The rows below it may repeat the id.
        changed["source"] = with_table(
            arguments["source"], lambda table: table.drop(columns=key, errors="ignore"), f"no {key}"
        )
    return changed


def _by_split(frames: list[pd.DataFrame]) -> Columns:
    """A column that came out the same in every split is kept once."""
    for frame in frames:
        frame.attrs = {}
    first, *others = frames
    if not others or first.columns.has_duplicates:
        return Columns(first, [])
    same = [n for n in first if all(n in other and first[n].equals(other[n]) for other in others)]
    own = [frame.drop(columns=same) for frame in frames]
    return Columns(first[same], own if any(frame.shape[1] for frame in own) else [])


def _sees(call: Call, rows: MainRows) -> str:
    if learns_from_labels(call):
        return "labels"
    if call.kind == "rowwise" and not (MAIN in call.tables.values() and rows.cutoff is None):
        return "own row"
    return "training rows" if call.step.scope == "train" else "all rows"
