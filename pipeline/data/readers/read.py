"""Reads data files into data frames of numbers, times and text.

A format's reader gives `Cells`: columns that are still text wherever the format has no types.
`column_types` then types each column from all the files at once.
"""

from collections import Counter
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from features._core.threads import in_parallel
from pipeline.data.readers.cells import Cells, Column
from pipeline.data.readers.column_types import type_column
from pipeline.data.readers.columns import Roles, name_key, respell, twins_among
from pipeline.data.readers.companions import companion_of
from pipeline.data.readers.files import DataFile, find_file
from pipeline.data.readers.formats import list_files, read_cells
from pipeline.data.readers.rows import check_rows
from pipeline.errors import UserError
from pipeline.settings.reading import Reading

__all__ = ["DataFile", "Roles", "find_file", "list_files", "name_key", "read_tables", "respell"]


def read_tables(files: Sequence[DataFile], roles: Roles, options: Reading) -> list[pd.DataFrame]:
    """Read files into one schema: a column has one spelling and one type in all that hold it."""
    tables = in_parallel(lambda file: read_cells(file, roles, options), files)
    match_words(tables, roles)
    _align(tables)
    twins = set[str]().union(*(twins_among(table.columns) for table in tables))
    for table in tables:
        check_rows(table, roles)

    def key_of(name: str) -> str:
        return name if name_key(name) in twins else name_key(name)

    # Backwards, so that the first file's spelling prevails.
    names = {key_of(name): name for table in tables[::-1] for name in table.columns}
    orders = [list(map(key_of, table.columns)) for table in tables]
    columns: dict[str, Column] = {}
    for table in tables:
        for name, values in table.columns.items():
            key = key_of(name)
            column = columns.setdefault(key, Column(names[key], [], name_key(name) in twins))
            column.parts.append((table, values))
        table.columns = {}  # so that each column's text is freed as soon as it is typed

    def typed(key: str) -> dict[str, dict[Cells, pd.Series]]:
        column = columns.pop(key)
        values = type_column(column, roles, options)
        column.log_notes()
        made = {column.name: column.split(values)}
        companion = companion_of(column, values, roles, options)
        if companion is not None and key_of(companion.name) not in names:
            made[companion.name] = companion.split(companion.values)
        return made

    keys = list(columns)
    series = dict(zip(keys, in_parallel(typed, keys), strict=True))
    return [
        pd.DataFrame(
            {name: parts[table] for key in order for name, parts in series[key].items()}, copy=False
        )
        for table, order in zip(tables, orders, strict=True)
    ]


def match_words(tables: list[Cells], roles: Roles) -> None:
    """`Passenger Id` is `PassengerId`, unless one file has both."""

    def letters(name: str) -> str:
        return name_key(name).replace("_", "").replace("-", "")

    configured = [*roles.ids, *roles.labels, *roles.expected]
    known = [*configured, *(name for table in tables for name in table.columns)]
    spellings = {letters(name): name for name in reversed(known)}
    counts = [Counter(map(letters, table.columns)) for table in tables]
    twins = {key for counted in counts for key, count in counted.items() if count > 1}

    def matched(name: str) -> str:
        other = spellings[letters(name)]
        return name if letters(name) in twins or name_key(other) == name_key(name) else other

    for table in tables:
        table.columns = {matched(name): values for name, values in table.columns.items()}


def _align(tables: list[Cells]) -> None:
    """Where columns are known by number, the numbers must mean the same in every file."""
    headless = [table for table in tables if table.headless]
    if len({len(table.columns) for table in headless}) > 1:
        widths = ", ".join(f"{table.file} has {len(table.columns)}" for table in headless)
        raise UserError(f"Without headers, columns cannot be matched: {widths}. Add headers.")
    sparse = [table for table in tables if table.sparse]
    features = {name for table in sparse for name in table.columns if name.startswith("f")}
    for table in sparse:
        zeros = pa.chunked_array([pa.repeat(0.0, len(table))])
        for name in sorted(features, key=lambda name: int(name[1:])):
            table.columns[name] = table.columns.pop(name, zeros)
