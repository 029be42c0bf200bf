"""Reads one CSV file into a data frame."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from pipeline.errors import UserError, listing
from pipeline.reading.columns import Roles, name_key, type_columns
from pipeline.reading.files import DataFile
from pipeline.reading.libsvm import is_libsvm, read_libsvm
from pipeline.settings.reading import Reading

logger = logging.getLogger(__name__)

_SEPARATORS = ",;\t|"
_LINE = re.compile(r"[^\r\n]+")
_HEADER_WITHIN = 2**16  # characters


def read_tables(files: Sequence[DataFile], roles: Roles, options: Reading) -> list[pd.DataFrame]:
    """Read files into one schema."""
    return [_read_table(file, roles, options) for file in files]


def _read_table(source: DataFile, roles: Roles, options: Reading) -> pd.DataFrame:
    if is_libsvm(raw := source.read_bytes()):
        return read_libsvm(raw).to_pandas()
    try:
        content = raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{source} is not UTF-8 text (byte {error.start}). Save it so.") from error
    header = _find_header(content, roles.expected, source)
    text_keys = roles.text_keys
    try:
        separator = max(_SEPARATORS, key=header[0].count)
        names = next(csv.reader([header[0]], delimiter=separator))
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content[header.start() :].encode()),
            # On one thread, an error names its row. The files are read side by side instead.
            read_options=pyarrow.csv.ReadOptions(use_threads=False),
            parse_options=pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types={name: pa.string() for name in names if name_key(name) in text_keys}
            ),
        )
    except (csv.Error, pa.ArrowInvalid) as error:
        raise UserError(f"{source} is not a regular table. {error}") from error
    return type_columns(_named_columns(table, source), roles, str(source), options.missing)


def _find_header(content: str, keys: Collection[str], source: DataFile) -> re.Match[str]:
    """The first line that names a key column. Whatever stands above it is a title."""
    wanted = {name_key(key) for key in keys}
    for line in _LINE.finditer(content):
        if line.start() > _HEADER_WITHIN:
            break
        if not wanted or wanted & {
            name_key(cell.strip('" ')) for cell in re.split(f"[{_SEPARATORS}]", line[0])
        }:
            if title := content[: line.start()].strip(_SEPARATORS + " \r\n"):
                logger.warning("%s: skipped the text above the header, %r.", source, title[:60])
            return line
    raise UserError(
        f"{source} has no header that names {' or '.join(map(repr, keys))}, with commas, "
        f"semicolons, tabs or bars between the names. It begins {content[:60]!r}."
    )


def _named_columns(table: pa.Table, source: DataFile) -> pa.Table:
    """Drop the nameless empty columns that spreadsheets leave; the rest need distinct names."""
    named = []
    for index, name in enumerate(table.column_names):
        if name.strip():
            named.append(index)
        elif table.column(index).null_count < len(table):
            raise UserError(f"{source}: column {index + 1} has values but no name.")
    table = table.select(named)
    counts = Counter(map(name_key, table.column_names))
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise UserError(f"{source}: more than one column is named {listing(repeated)}.")
    return table.rename_columns([name.strip() for name in table.column_names])
