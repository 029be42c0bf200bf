"""Reads the formats whose cells have types: Parquet, Feather and workbooks."""

import csv
import io
import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.readers.cells import Cells, Place, Roles, check_distinct
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.delimited import read_delimited
from pipeline.data.readers.numbers import EXACT
from pipeline.errors import check_choice
from pipeline.settings.reading import Reading

logger = logging.getLogger(__name__)

_TICKS_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def is_arrow(content: bytes) -> bool:
    return content.startswith((b"PAR1\x15", b"ARROW1\0"))


def read_arrow(content: bytes, file: DataFile) -> Cells:
    import pyarrow.parquet

    source = pa.BufferReader(content)
    with file.failing_on(pa.ArrowException, OSError):
        if content.startswith(b"PAR1"):
            table = pyarrow.parquet.ParquetFile(source).read()
        else:
            table = pa.ipc.open_file(source).read_all()
    return arrow_cells(table, file, 0, len(table))


def arrow_cells(table: pa.Table, file: DataFile, first: int, total: int) -> Cells:
    """`table` holds the rows from `first` on, of the `total` in the file."""
    # Of pandas' index, a named one is data, and may be kept as a range's bounds alone.
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, str) and index.startswith("__index_level_"):
            table = table.drop_columns(index) if index in table.column_names else table
        elif isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            numbers = range(index["start"], index["stop"], index["step"])
            if len(numbers) == total:
                values = numbers.start + numbers.step * np.arange(first, first + len(table))
                table = table.add_column(0, str(index["name"]), pa.array(values))
    check_distinct(table.column_names, file)
    columns = {}
    for name, values in zip(table.column_names, table.columns, strict=True):
        try:
            columns[name.strip()] = _plain(values)
        except pa.ArrowException as error:
            problem = f"holds {values.type}, not numbers, times or text."
            raise file.error(problem, column=name) from error
    return Cells(file, columns, lambda row: Place(file, row=row + 1), decimal_marks={"point"})


def _plain(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """As int64, float64, bool, a timestamp or text."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    kind = values.type
    if pa.types.is_boolean(kind):
        return values
    if pa.types.is_integer(kind) and (pc.max(values).as_py() or 0) < 2**63:
        return values.cast(pa.int64())
    if pa.types.is_floating(kind):
        return values.cast(pa.float64())
    if pa.types.is_duration(kind):
        ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, _TICKS_A_SECOND[kind.unit])
    if pa.types.is_date(kind):
        return values.cast(pa.timestamp("us"))
    if pa.types.is_timestamp(kind):
        return values.cast(pa.timestamp("us", kind.tz), safe=False)
    return values.cast(pa.string())


def read_sheet(content: bytes, file: DataFile, roles: Roles, options: Reading) -> Cells:
    """A sheet has titles and stray words as CSV has, so it is read as CSV."""
    buffer = io.StringIO()
    rows = _chosen_sheet(content, file, options.sheet)
    csv.writer(buffer).writerows(
        [_cell_text(cell, options.decimal) for cell in row] for row in rows
    )
    text = buffer.getvalue().encode()
    cells = read_delimited(text, file, roles, replace(options, separator=","), lambda: text)
    if cells.decimal_marks:  # Commas in text cells say nothing of the numbers written above.
        cells.decimal_marks.add("point")
    filled = [at + 1 for at, row in enumerate(rows) if any(str(cell).strip() for cell in row)]
    numbers = filled[-len(cells) :]
    return replace(cells, place=lambda row: Place(file, row=numbers[row]))


def _chosen_sheet(content: bytes, file: DataFile, name: str | None) -> list[list[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook

    with file.failing_on(CalamineError):
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if name is not None:
            check_choice(f"read.sheet (a sheet of {file})", name, book.sheet_names)
        sheets = [
            book.get_sheet_by_name(each, load_merged_cells=False)
            for each in ([name] if name else book.sheet_names)
        ]
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if len(sheets) > 1:
        logger.warning("%s: read its largest sheet, %r. See read.sheet.", file, sheet.name)
    return sheet.to_python(skip_empty_area=False)


def _cell_text(cell: object, decimal: str | None) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < EXACT:  # A workbook holds every number as a float.
        return f"{cell:.0f}"
    return str(cell).replace(".", ",") if decimal == "comma" else str(cell)
