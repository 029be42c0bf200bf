"""Reads CSV and its kin into columns of text."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pipeline.data.column_names import is_name_among
from pipeline.data.readers.cells import Cells, Place, Roles, check_distinct
from pipeline.data.readers.data_file import DataFile, lines_of
from pipeline.data.readers.layout import FileLayout, Row, find_layout, rows_of
from pipeline.data.readers.numbers import proven_marks
from pipeline.errors import UserError
from pipeline.settings.reading import Reading

logger = logging.getLogger(__name__)

_BLOCK = 2**23  # bytes that one thread parses at a time, and so the longest row
_Lines = Callable[[], Iterable[str]]


def read_delimited(
    content: bytes, file: DataFile, roles: Roles, options: Reading, again: Callable[[], bytes]
) -> Cells:
    """`again` gives the content once more, should a message need a line's number."""
    layout = checked_layout(content, file, roles, options)
    return delimited_cells(content, layout, file, roles, lambda: lines_of(again()))


def checked_layout(content: bytes, file: DataFile, roles: Roles, options: Reading) -> FileLayout:
    layout = find_layout(content, roles.expected, options)
    if not layout.body:
        raise file.error("it has no rows.")
    if layout.title:
        title = " ".join(cell for row in layout.title for cell in row.filled)
        logger.warning("%s: skipped the text above the header, %r.", file, title[:60])
    if layout.header is None and options.header is None:
        logger.warning("%s seems to have no header. If it has, set read.header=true.", file)
    return layout


def delimited_cells(
    content: bytes, layout: FileLayout, file: DataFile, roles: Roles, lines: _Lines
) -> Cells:
    """`content` may be a block of the file, and `lines` are those of all of it."""

    def place(row: int) -> Place:
        return Place(file, line=next(islice(_body_rows(lines(), layout), row, None)).line)

    table = _without_blank_rows(_read_text(content, layout, file))
    columns = _named_columns(table, layout, roles, file)
    marks = proven_marks(zip(*(row.cells for row in layout.body), strict=False))
    return Cells(file, columns, place, layout.separator, marks, headless=layout.header is None)


def _body_rows(lines: Iterable[str], layout: FileLayout, strict: bool = False) -> Iterator[Row]:
    skipped = layout.body[0].line - 1
    lines = ("\n" if at < skipped else line for at, line in enumerate(lines))
    return rows_of(lines, layout.separator, strict)


def _read_text(content: bytes, layout: FileLayout, file: DataFile) -> pa.Table:
    separator = layout.separator
    names = [str(index) for index in range(len((layout.header or layout.body[0]).cells))]
    quoted = b'"' in content
    if quoted and content.count(b'"') % 2:  # Arrow would take all that follows for one cell.
        _check_rows(content, layout, file, len(names), strict=True)
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(_plain_body(content, layout, quoted)),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=quoted,
                invalid_row_handler=lambda row: (
                    "error" if row.text.replace(separator, "").replace('""', "").strip() else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        _check_rows(content, layout, file, len(names))
        raise file.error(f"it is not a regular table. {error}") from error


def _plain_body(content: bytes, layout: FileLayout, quoted: bool) -> pa.Buffer:
    """From the first row of data on, without the spaces that Arrow cannot skip."""
    above = islice(lines_of(content), layout.body[0].line - 1)
    start = sum(len(line.encode()) for line in above)
    separator = layout.separator.encode()
    if separator == b" ":
        spare = rb'("[^"]*")|(?<![^\r\n]) +| +(?![^ \r\n])|( ) +'
    elif quoted and content.find(separator + b' "', 0, start + 2**16) >= 0:
        spare = rb'((?<![^%b \r\n])"(?:[^"]|"")*+")|(%b) +(?=")' % ((re.escape(separator),) * 2)
    else:
        return pa.py_buffer(content)[start:]
    return pa.py_buffer(re.sub(spare, rb"\1\2", content[start:]))


def _check_rows(
    content: bytes, layout: FileLayout, file: DataFile, width: int, strict: bool = False
) -> None:
    """Arrow counts rows, which blank lines and quoted line breaks set apart from lines."""
    try:
        for row in _body_rows(lines_of(content), layout, strict):
            if len(row.cells) != width:
                raise UserError(
                    f"the row has {len(row.cells)} cells, and the "
                    f"{'header' if layout.header else 'first row'} has {width}. "
                    f"It begins {layout.separator.join(row.cells)[:60]!r}.",
                    line=row.line,
                )
    except UserError as error:
        raise replace(error, file=str(file)) from error


def _are_blank(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_is_space(values).fill_null(True)


def _without_blank_rows(table: pa.Table) -> pa.Table:
    blank = np.ones(len(table), bool)
    for values in table.columns:
        blank &= _are_blank(values).to_numpy()
        if not blank.any():
            return table
    return table.filter(~blank)


def _named_columns(
    table: pa.Table, layout: FileLayout, roles: Roles, file: DataFile
) -> dict[str, pa.ChunkedArray]:
    """Spreadsheets leave empty columns without names, and pandas and R their row labels."""
    header, columns = layout.header, []
    for index, values in enumerate(table.columns):
        numbered = f"column_{index + 1}"
        name = header.cells[index] if header else numbered
        if not name.strip():
            if pc.all(_are_blank(values)).as_py():
                continue
            if roles.expected and not is_name_among(numbered, roles.expected):
                if index:
                    raise file.error(f"column {index + 1} has values but no name.")
                logger.warning("%s: left out the row labels, which have no name.", file)
                continue
        # Spaces that the header has too are no part of an id.
        if layout.padded or name != name.strip():
            values = pc.utf8_trim_whitespace(values)
        columns.append((name.strip() or numbered, values))
    check_distinct((name for name, _ in columns), file)
    return dict(columns)
