"""`competition=auto`: from a folder of files to an ordinary competition config.

Its decisions lie under the user's own settings, and each follows from those before it.
"""

import sys
from collections.abc import Mapping
from typing import Any

from pipeline.auto.columns.encodings import add_encodings
from pipeline.auto.decisions import Draft
from pipeline.auto.forecast.history import add_history, stacked_rows
from pipeline.auto.inputs.files import choose_files
from pipeline.auto.inputs.folder import Folder
from pipeline.auto.inputs.ids import choose_id
from pipeline.auto.inputs.task import choose_goal
from pipeline.auto.main_table import as_the_run_reads, profile_rows, with_given_columns
from pipeline.auto.models import size_models
from pipeline.auto.side_tables.select_tables import find_sides, named_tables
from pipeline.auto.side_tables.steps import add_joins
from pipeline.auto.validation import choose_folds, reconsider_folds
from pipeline.data.readers.files import find_table
from pipeline.errors import check_choice


def work_out(given: Mapping[str, Any]) -> Draft:
    """`given` holds what the user set, nested as in the config. Prints each decision."""
    draft = Draft(given)
    folder = Folder.of(draft)
    draft.decide("competition.name", folder.label, "the folder's, for naming runs")
    tables, others = choose_files(folder)
    _check_tables(folder, others)
    id_name = choose_id(draft, tables)
    tables = as_the_run_reads(draft, tables)
    targets = choose_goal(draft, with_given_columns(draft, tables), id_name)
    rows = profile_rows(folder, tables, id_name, targets)
    panel = choose_folds(rows)
    add_joins(rows, sides := find_sides(folder, others, rows, tables.sample))
    reconsider_folds(rows, sides)
    add_encodings(rows)
    if panel is not None:
        add_history(rows, panel)
    size_models(rows, len(rows.train) if panel is None else stacked_rows(rows, panel))
    _check_left_out(draft)
    print("competition=auto decided as follows. Any key can be overridden.", file=sys.stderr)
    print(*(f"  {line}" for line in draft.summary()), sep="\n", file=sys.stderr)
    return draft


def _check_tables(folder: Folder, files: list[str]) -> None:
    """A misspelt name would otherwise leave the real table as it is."""
    for name, table in folder.draft.asked("tables", {}).items():
        if table is None or not (table.get("file") or find_table(folder.location, f"{name}.csv")):
            check_choice("tables", name, named_tables(files))


def _check_left_out(draft: Draft) -> None:
    """A misspelt `features.x=null` would otherwise leave the real x in."""
    for name, value in draft.asked("features", {}).items():
        if value is None:
            check_choice("features", name, draft.decided.get("features", {}))
