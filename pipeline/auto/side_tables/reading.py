"""Reads a side table to profile it: a sample of a large one, and past its damaged columns."""

from typing import Any

import pandas as pd

from pipeline.auto.inputs.folder import Folder
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.joins import Keyed
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_names import TIME_WORDS, words
from pipeline.data.out_of_core.table import LargeTable, read_side
from pipeline.data.readers.column_types import StrayWord
from pipeline.data.readers.columns import is_among
from pipeline.data.readers.companions import companions
from pipeline.data.readers.read import Roles
from pipeline.settings.reading import Reading

_MOST_SAMPLED_ROWS = 1_000_000
_MOST_DAMAGED = 5  # columns; each costs another reading


def open_side(
    folder: Folder, files: list[str], name: str, rows: MainTable, given: dict[str, Any]
) -> SideTable:
    """`given` is what the user set under the table's name."""
    config: dict[str, Any] = {"file": files if len(files) > 1 else files[0]}
    labels = [*(rows.draft.asked("competition.categorical") or []), *given.get("categorical", [])]
    options, damaged, notes = Reading(**given.get("read", {})), list[str](), []
    sources, spellings = [folder.files[file] for file in files], list(rows.train.columns)
    while True:
        try:
            roles = Roles([rows.id], [*labels, *damaged], keeps_words=False)
            table = read_side(sources, roles, options, spellings, folder.budget)
            frame, share = _sampled(table) if isinstance(table, LargeTable) else (table, 1.0)
            break
        except StrayWord as error:
            column = str(error.column)
            # Without its key or its time, a table could be joined wrongly or too early.
            is_vital = is_among(column, spellings) or TIME_WORDS & set(words(column))
            if is_vital or "categorical" in given or len(damaged) == _MOST_DAMAGED:
                raise
            damaged.append(column)
            config["categorical"] = damaged
            notes.append(f"Left out a column of tables.{name}: {error}")
    if share < 1:
        notes.append(f"tables.{name} is too large to load, and was judged by {len(frame):,} rows.")
    rows.draft.notes += notes
    frame = frame.drop(columns=[*damaged, *companions(frame.columns) & set(frame)])
    return SideTable(Keyed(name, frame, share=share), config)


def _sampled(table: LargeTable) -> tuple[pd.DataFrame, float]:
    return table.sample(min(table.budget.table / table.size, _MOST_SAMPLED_ROWS / table.rows))
