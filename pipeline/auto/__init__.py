"""`competition=auto`: from a folder of files to an ordinary competition config.

Its decisions lie under the user's own settings, and each follows from those before it.
"""

import sys
from collections.abc import Mapping
from typing import Any

from pipeline.auto.draft import Draft
from pipeline.auto.encodings import add_encodings
from pipeline.auto.folder import Folder, choose_files
from pipeline.auto.folds import choose_folds
from pipeline.auto.forecast import add_history, stacked_rows
from pipeline.auto.goal import choose_goal
from pipeline.auto.ids import choose_id
from pipeline.auto.joins import add_joins
from pipeline.auto.models import size_models
from pipeline.auto.rows import profile_rows, with_given_columns
from pipeline.auto.sides import find_sides, table_name
from pipeline.errors import check_choice


def work_out(given: Mapping[str, Any]) -> Draft:
    """`given` holds what the user set, nested as in the config. Prints each decision."""
    draft = Draft(given)
    folder = Folder.of(draft)
    draft.decide("competition.name", folder.label, "the folder's, for naming runs")
    tables, others = choose_files(folder)
    id_name = choose_id(draft, tables)
    targets = choose_goal(draft, with_given_columns(draft, tables), id_name)
    rows = profile_rows(folder, tables, id_name, targets)
    panel = choose_folds(rows)
    add_joins(rows, find_sides(folder, others, rows, tables.sample))
    add_encodings(rows)
    if panel is not None:
        add_history(rows, panel)
    size_models(rows, len(rows.train) if panel is None else stacked_rows(rows, panel))
    _check_left_out(draft, others)
    print("competition=auto decided as follows. Any key can be overridden.", file=sys.stderr)
    print(*(f"  {line}" for line in draft.summary()), sep="\n", file=sys.stderr)
    return draft


def _check_left_out(draft: Draft, files: list[str]) -> None:
    """A misspelt `features.x=null` would otherwise leave the real x in."""
    known = {
        "features": list(draft.decided.get("features", {})),
        "tables": [table_name(file, files) for file in files],
    }
    for section, names in known.items():
        for name, value in draft.asked(section, {}).items():
            if value is None:
                check_choice(section, name, names)
