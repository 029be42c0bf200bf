"""Tells a file's format, and whether it is a table at all."""

import re
from bisect import bisect_right
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import pyarrow as pa

from pipeline.data.readers.cells import Cells, Place, Roles, check_same_columns
from pipeline.data.readers.data_file import FORMATS, WORKBOOKS, DataFile
from pipeline.data.readers.delimited import read_delimited
from pipeline.data.readers.files import all_files, listed_name, shards_of
from pipeline.data.readers.layout import is_regular
from pipeline.data.readers.libsvm import is_libsvm, read_libsvm
from pipeline.data.readers.text import as_utf8, reread
from pipeline.data.readers.typed import is_arrow, read_arrow, read_sheet
from pipeline.settings.reading import Reading

_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_SPLIT = re.compile(r"(^|\.)(train|test|valid|validation|vali|dev)$")  # as in rank.train
_PREVIEW = 2**18  # bytes


def read_cells(file: DataFile, roles: Roles, options: Reading) -> Cells:
    if file.path.is_dir():
        return _stacked(file, [read_cells(part, roles, options) for part in shards_of(file.path)])
    content = file.read_bytes()
    if _PICKLE.match(content):
        raise file.error("it is a pickle, which could run code. Save it as Parquet or CSV.")
    if is_arrow(content):
        return read_arrow(content, file)
    if file.format in WORKBOOKS:
        return read_sheet(content, file, roles, options)
    content = as_utf8(content, file, options.encoding)
    again = partial(reread, file, options.encoding)
    if is_libsvm(content):
        return read_libsvm(content, file, again)
    return read_delimited(content, file, roles, options, again)


def _stacked(folder: DataFile, parts: list[Cells]) -> Cells:
    if not parts:
        raise folder.error("it holds no table.")
    check_same_columns([part.file for part in parts], [part.columns for part in parts])
    try:
        tables = [pa.table(part.columns) for part in parts]
        whole = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise folder.error(f"its files do not fit together: {error}") from error
    starts = list(accumulate(map(len, parts), initial=0))

    def place(row: int) -> Place:
        number = bisect_right(starts, row) - 1
        return parts[number].place(row - starts[number])

    columns = dict(zip(whole.column_names, whole.columns, strict=True))
    return replace(parts[0], file=folder, columns=columns, place=place)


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
