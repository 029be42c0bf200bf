"""Reads data files into data frames of numbers, times and text.

A format's reader gives `Cells`: columns that are still text wherever the format has no types.
`column_types` then types each column from all the files at once.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from features._core.threads import in_parallel
from pipeline.data.column_names import name_key, name_letters, spelling_of, twins_among
from pipeline.data.readers.auxiliary import auxiliary_column
from pipeline.data.readers.cells import Cells, Column, NoRows, Roles, count
from pipeline.data.readers.column_types import as_id, needs_text, type_column
from pipeline.data.readers.data_file import FORMATS, WORKBOOKS, DataFile, as_utf8
from pipeline.data.readers.delimited import read_delimited
from pipeline.data.readers.files import all_files, listed_name
from pipeline.data.readers.folders import shards_of
from pipeline.data.readers.layout import is_regular
from pipeline.data.readers.libsvm import is_libsvm, read_libsvm
from pipeline.data.readers.parsed_files import ParsedFiles
from pipeline.data.readers.stacking import Stacker
from pipeline.data.readers.typed import is_arrow, read_arrow, read_sheet
from pipeline.errors import UserError
from pipeline.settings.reading import Reading

_TOTALS = ("total", "totals", "grand total")

_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_SPLIT = re.compile(r"(^|\.)(train|test|valid|validation|vali|dev)$")  # as in rank.train
_PREVIEW = 2**18  # bytes


def read_tables(
    files: Sequence[DataFile], roles: Roles, options: Reading, is_read_again: bool = False
) -> list[pd.DataFrame]:
    """Read files into one schema: a column has one spelling and one type in all that hold it."""
    parsed = ParsedFiles(keeps=is_read_again)
    tables = in_parallel(lambda file: read_cells(file, roles, options, parsed), files)
    match_words(tables, roles)
    _align(tables)
    twins = set[str]().union(*(twins_among(table.columns) for table in tables))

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
    doubts = in_parallel(lambda column: needs_text(column, roles, options), columns.values())
    unsure = list(compress(columns, doubts))
    for table, order in zip(tables, orders, strict=True):
        _restore_text(table, order, {key: columns[key] for key in unsure})
        check_rows(table, roles)
    for table in tables:
        table.columns = {}  # so that each column's text is freed as soon as it is typed

    def typed(key: str) -> dict[str, dict[Cells, pd.Series]]:
        column = columns.pop(key)
        if column.is_parsed:
            return {column.name: column.split(column.values)}
        values = type_column(column, roles, options)
        column.log_notes()
        made = {column.name: column.split(values)}
        auxiliary = auxiliary_column(column, values, roles, options)
        if auxiliary is not None and key_of(auxiliary.name) not in names:
            made[auxiliary.name] = auxiliary.split(auxiliary.values)
        return made

    keys = list(columns)
    series = dict(zip(keys, in_parallel(typed, keys), strict=True))
    pa.default_memory_pool().release_unused()  # NumPy cannot use what Arrow has freed.
    return [
        pd.DataFrame(
            {name: parts[table] for key in order for name, parts in series[key].items()}, copy=False
        )
        for table, order in zip(tables, orders, strict=True)
    ]


def _restore_text(table: Cells, keys: list[str], columns: dict[str, Column]) -> None:
    """Of these columns, where it was parsed as numbers. `keys` are those of the table's own."""
    pairs = zip(keys, table.columns.items(), strict=True)
    parsed = [(key, name) for key, (name, values) in pairs if values.type != pa.string()]
    chosen = [place for place, (key, _) in enumerate(parsed) if key in columns]
    if table.written is None or not chosen:
        return
    for place, text in zip(chosen, table.written(chosen), strict=True):
        key, name = parsed[place]
        table.columns[name], column = text, columns[key]
        column.parts = [(each, text if each is table else own) for each, own in column.parts]


def match_words(tables: list[Cells], roles: Roles) -> None:
    """`Passenger Id` is `PassengerId`, unless one file has both."""
    configured = [*roles.ids, *roles.categorical, *roles.expected]
    known = [*configured, *(name for table in tables for name in table.columns)]
    spellings = {name_letters(name): name for name in reversed(known)}
    counts = [Counter(map(name_letters, table.columns)) for table in tables]
    twins = {key for counted in counts for key, count in counted.items() if count > 1}

    def matched(name: str) -> str:
        other = spellings[letters := name_letters(name)]
        return name if letters in twins or name_key(other) == name_key(name) else other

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
        problem = f"an id is repeated in {table.file.stem}: {ids[row].as_py()!r}"
        raise table.error(row, f"{problem} is also on {place}.")


def read_cells(
    file: DataFile, roles: Roles, options: Reading, parsed: ParsedFiles | None = None
) -> Cells:
    """With `parsed`, plain numbers come as numbers, so ask of each column if it `needs_text`."""
    if file.path.is_dir() or roles.paths:
        return _read_shards(file, roles, options)
    return _read_file(file, roles, options, parsed)


def read_shard(file: DataFile, roles: Roles, options: Reading) -> Cells | None:
    """None for one without rows, as parallel writers leave."""
    with suppress(NoRows):
        return _read_file(file, roles, options, None) or None
    return None


def _read_shards(table: DataFile, roles: Roles, options: Reading) -> Cells:
    stacker, files = Stacker(table, roles, options), iter(shards_of(table, tells=True))

    def read(file: DataFile) -> Cells | None:
        return read_shard(file, stacker.roles, stacker.options)

    if (first := next(filter(None, map(read, files)), None)) is None:
        raise table.error("it has no rows.")
    stacker.meet(first)  # which tells how to read the others
    parts = [first, *filter(None, in_parallel(read, files))]
    for part in parts:
        stacker.meet(part)
        _check_total(part)
    return stacker.stacked(parts, stacker.kinds)


def _read_file(file: DataFile, roles: Roles, options: Reading, parsed: ParsedFiles | None) -> Cells:
    content = file.read_bytes()
    if _PICKLE.match(content):
        raise file.error("it is a pickle, which could run code. Save it as Parquet or CSV.")
    if is_arrow(content):
        return read_arrow(content, file)
    if file.format in WORKBOOKS:
        return read_sheet(content, file, roles, options)
    content = as_utf8(content, file, options.encoding)

    def again() -> bytes:
        """For a message that needs a line's number; cheaper than holding every file until then."""
        return as_utf8(file.read_bytes(), file, options.encoding, quiet=True)

    if is_libsvm(content):
        return read_libsvm(content, file, again)
    return read_delimited(content, file, roles, options, again, parsed)


def list_files(location: Path) -> list[DataFile]:
    """The tables in a folder or a zip, by stem, each in the form that `find_file` prefers."""
    tables: dict[str, DataFile] = {}
    for file in all_files(location):
        folder, _, _ = listed_name(file, location).lower().rpartition("/")
        if (stem := f"{folder}/{file.stem}".lstrip("/")) not in tables and _is_table(file):
            tables[stem] = file
    return [tables[stem] for stem in sorted(tables)]


def _is_table(file: DataFile) -> bool:
    if file.format in FORMATS or file.path.is_dir():
        return True
    is_bare = file.compression and "." not in file.stem  # as train.gz is
    if not (file.format or is_bare or _SPLIT.search(file.stem)):
        return False
    start = file.read_bytes(_PREVIEW).replace(b"\0", b"")  # The encoding is of no account here.
    return is_libsvm(start) or is_regular(start)
