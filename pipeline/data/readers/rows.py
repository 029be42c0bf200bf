"""What must hold for a file's rows, whatever the types of its columns."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.readers.cells import Cells, count
from pipeline.data.readers.column_types import as_id
from pipeline.data.readers.columns import Roles, spelling_of

_TOTALS = ("total", "totals", "grand total")


def check_rows(table: Cells, roles: Roles) -> None:
    if not len(table):
        raise table.file.error("it has no rows.")
    _check_total(table)
    for name in filter(None, (spelling_of(each, table.columns) for each in roles.unique)):
        _check_unique(table, name, as_id(table.columns[name]))


def _check_total(table: Cells) -> None:
    """The word leads the last row, and is no ordinary value of its column."""
    for values in table.columns.values():
        if (last := values[-1].as_py()) is None:
            continue
        if str(last).strip(" :").casefold() in _TOTALS and count(pc.equal(values, last)) == 1:
            problem = f"the last row of {table.file.stem} is a total, not data. Remove it."
            raise table.error(len(table) - 1, problem)
        return


def _check_unique(table: Cells, name: str, ids: pa.ChunkedArray) -> None:
    if ids.null_count:
        row = pc.index(ids.is_null(), True).as_py()
        raise table.error(row, f"data row {row + 1} of {table.file.stem} has no id ({name!r}).")
    if len(ids.unique()) < len(ids):
        row = int(pd.Series(ids, dtype="str").duplicated().argmax())
        first = table.place(pc.index(ids, ids[row]).as_py())
        place = f"line {first.line}" if first.line else f"row {first.row}"
        place += f" of {first.file.path.name}" * (first.file != table.file)
        problem = (
            f"an id is repeated in {table.file.stem}: {ids[row].as_py()!r} is also on {place}."
        )
        raise table.error(row, problem)
