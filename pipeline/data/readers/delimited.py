"""Reads CSV and its kin into columns of text, or of numbers where those are plain."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pipeline.data.column_names import is_code_name, is_id_name, is_name_among, is_named, name_key
from pipeline.data.readers.cells import Cells, NoRows, Place, Roles, check_distinct, without
from pipeline.data.readers.data_file import DataFile, lines_of
from pipeline.data.readers.direct_numbers import ABSENT, lost_leading_zeros, suggested_type
from pipeline.data.readers.layout import SEPARATORS, FileLayout, Row, find_layout, rows_of
from pipeline.data.readers.numbers import NUMBER_TYPES, proven_marks, trusts_points
from pipeline.data.readers.parsed_files import ParsedFiles
from pipeline.errors import UserError
from pipeline.settings.reading import Reading

logger = logging.getLogger(__name__)

_BLOCK = 2**23  # bytes that one thread parses at a time, and so the longest row
_Lines = Callable[[], Iterable[str]]


def read_delimited(
    content: bytes,
    file: DataFile,
    roles: Roles,
    options: Reading,
    again: Callable[[], bytes],
    parsed: ParsedFiles | None = None,
) -> Cells:
    """`again` gives the content once more, should a message need a line's number."""
    layout = checked_layout(content, file, roles, options)

    def lines() -> Iterable[str]:
        return lines_of(again())

    marks = _decimal_marks(layout)
    table = None
    if parsed is not None and _has_plain_style(layout, marks, options):

        def parse() -> pa.Table | None:
            kinds = _suggested_types(layout, roles, options, parsed.keeps)
            return _read_numbers(content, layout, file, kinds)

        table = parsed.get(content, (layout.separator, layout.body[0].line, *layout.names), parse)
    if table is None:
        return _cells_of(_read_text(content, layout, file), layout, marks, file, roles, lines)
    cells = _cells_of(table, layout, marks, file, roles, lines)
    numbers = [at for at, kind in enumerate(table.schema.types) if kind != pa.string()]

    def written(chosen: list[int]) -> list[pa.ChunkedArray]:
        places, names = [numbers[each] for each in chosen], layout.names
        text = _read_text(again(), layout, file, list(map(str, places)))
        return [_unpadded(text[str(place)], names[place], layout) for place in places]

    return replace(cells, written=written)


def checked_layout(content: bytes, file: DataFile, roles: Roles, options: Reading) -> FileLayout:
    layout = find_layout(content, roles.expected, options)
    if not layout.body:
        raise NoRows("it has no rows.", file=str(file))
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
    table = _read_text(content, layout, file)
    return _cells_of(table, layout, _decimal_marks(layout), file, roles, lines)


def _cells_of(
    table: pa.Table,
    layout: FileLayout,
    marks: set[str],
    file: DataFile,
    roles: Roles,
    lines: _Lines,
) -> Cells:
    def place(row: int) -> Place:
        return Place(file, line=next(islice(_body_rows(lines(), layout), row, None)).line)

    columns = _named_columns(table, layout, roles, file)
    return Cells(file, columns, place, layout.separator, marks, headless=layout.header is None)


def _decimal_marks(layout: FileLayout) -> set[str]:
    return proven_marks(layout.first_cells)


def _body_rows(lines: Iterable[str], layout: FileLayout, strict: bool = False) -> Iterator[Row]:
    skipped = layout.body[0].line - 1
    lines = ("\n" if at < skipped else line for at, line in enumerate(lines))
    return rows_of(lines, layout.separator, strict)


def _has_plain_style(layout: FileLayout, marks: set[str], options: Reading) -> bool:
    """Whether numbers and missing values are written as Arrow reads them."""
    if options.missing or layout.separator not in SEPARATORS + " ":
        return False
    return options.decimal == "point" if options.decimal else trusts_points(layout.separator, marks)


def _suggested_types(
    layout: FileLayout, roles: Roles, options: Reading, has_open_roles: bool
) -> list[pa.DataType]:
    """A column whose text turns out to be needed costs another pass over the file."""
    texts = {"", *map(name_key, [*roles.ids, *roles.categorical, *options.dates])}
    names, kinds = layout.names, []
    for name, cells in zip(names, layout.first_cells, strict=False):
        kind = pa.string() if name_key(name) in texts else suggested_type(cells)
        if has_open_roles and kind == pa.int64():
            is_label = is_id_name(name) or is_code_name(name) or is_named(name, "target", "label")
            kind = pa.string() if is_label or name in (names[0], names[-1]) else kind
        kinds.append(kind)
    return kinds


def _read_numbers(
    content: bytes, layout: FileLayout, file: DataFile, kinds: list[pa.DataType]
) -> pa.Table | None:
    """None where only the text can tell what the numbers mean, or what is wrong with the file."""
    if len(kinds) < layout.width or set(kinds) == {pa.string()}:
        return None
    body, start, quoted = _plain_body(content, layout, file)
    suggested = dict(zip(map(str, range(layout.width)), kinds, strict=True))
    texts = {name: kind for name, kind in suggested.items() if kind == pa.string()}
    # To find the types itself, Arrow needs more time and memory.
    for types in (suggested, texts):
        with suppress(pa.ArrowInvalid):
            table = _parsed(body, start, quoted, layout, column_types=types, null_values=ABSENT)
            break
    else:
        return None
    if not set(table.schema.types) <= {pa.string(), *NUMBER_TYPES}:
        return None
    if lost_leading_zeros(body, start, layout.separator, table):
        return None
    columns = [without(c, pc.equal(c, "")) if c.type == pa.string() else c for c in table.columns]
    table = pa.table(columns, table.column_names)
    # A row of markers is not blank, and a last row that begins with one is no total.
    last = (values[-1].as_py() for values in columns)
    first = next((value for value in last if value is not None), None)
    is_unsure = isinstance(first, str) and not columns[0][-1].is_valid
    return None if is_unsure or _blank_rows(table).any() else table


def _read_text(
    content: bytes, layout: FileLayout, file: DataFile, only: Sequence[str] = ()
) -> pa.Table:
    """Without blank rows, unless it is `only` some columns."""
    body, start, quoted = _plain_body(content, layout, file)
    types = dict.fromkeys(map(str, range(layout.width)), pa.string())
    options = {"null_values": [""], "strings_can_be_null": True, "include_columns": only}
    try:
        table = _parsed(body, start, quoted, layout, column_types=types, **options)
    except pa.ArrowInvalid as error:
        _check_rows(content, layout, file)
        raise file.error(f"it is not a regular table. {error}") from error
    blank = _blank_rows(table)
    return table.filter(~blank) if blank.any() and not only else table


def _parsed(
    body: bytes, start: int, quoted: bool, layout: FileLayout, **conversion: object
) -> pa.Table:
    separator, names = layout.separator, list(map(str, range(layout.width)))
    return pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(body)[start:]),
        pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=quoted,
            invalid_row_handler=lambda row: (
                "error" if row.text.replace(separator, "").replace('""', "").strip() else "skip"
            ),
        ),
        pyarrow.csv.ConvertOptions(check_utf8=False, **conversion),
    )


def _plain_body(content: bytes, layout: FileLayout, file: DataFile) -> tuple[bytes, int, bool]:
    """The bytes without spaces that Arrow cannot skip, where data starts, and if it has quotes."""
    above = islice(lines_of(content), layout.body[0].line - 1)
    start = sum(len(line.encode()) for line in above)
    separator, end = layout.separator.encode(), content.rfind(b'"') + 1
    quoted = end > 0
    if content.count(b'"', 0, end) % 2:  # Arrow would take all that follows for one cell.
        _check_rows(content, layout, file, strict=True)
    if separator == b" ":
        spare = rb'("[^"]*")|(?<![^\r\n]) +| +(?![^ \r\n])|( ) +'
    elif quoted and content.find(separator + b' "', 0, start + 2**16) >= 0:
        spare = rb'((?<![^%b \r\n])"(?:[^"]|"")*+")|(%b) +(?=")' % ((re.escape(separator),) * 2)
    else:
        return content, start, end > start
    return re.sub(spare, rb"\1\2", content[start:]), 0, quoted


def _check_rows(content: bytes, layout: FileLayout, file: DataFile, strict: bool = False) -> None:
    """Arrow counts rows, which blank lines and quoted line breaks set apart from lines."""
    try:
        for row in _body_rows(lines_of(content), layout, strict):
            if len(row.cells) != layout.width:
                raise UserError(
                    f"the row has {len(row.cells)} cells, and the "
                    f"{'header' if layout.header else 'first row'} has {layout.width}. "
                    f"It begins {layout.separator.join(row.cells)[:60]!r}.",
                    line=row.line,
                )
    except UserError as error:
        raise replace(error, file=str(file)) from error


def _are_blank(values: pa.ChunkedArray) -> pa.ChunkedArray:
    is_text = values.type == pa.string()
    return pc.utf8_is_space(values).fill_null(True) if is_text else values.is_null()


def _blank_rows(table: pa.Table) -> np.ndarray:
    blank = np.ones(len(table), bool)
    for values in table.columns:
        blank &= _are_blank(values).to_numpy()
        if not blank.any():
            break
    return blank


def _named_columns(
    table: pa.Table, layout: FileLayout, roles: Roles, file: DataFile
) -> dict[str, pa.ChunkedArray]:
    """Spreadsheets leave empty columns without names, and pandas and R their row labels."""
    columns = []
    for index, (name, values) in enumerate(zip(layout.names, table.columns, strict=True)):
        numbered = f"column_{index + 1}"
        if not name.strip():
            if pc.all(_are_blank(values)).as_py():
                continue
            if roles.expected and not is_name_among(numbered, roles.expected):
                if index:
                    raise file.error(f"column {index + 1} has values but no name.")
                logger.warning("%s: left out the row labels, which have no name.", file)
                continue
        columns.append((name.strip() or numbered, _unpadded(values, name, layout)))
    check_distinct((name for name, _ in columns), file)
    return dict(columns)


def _unpadded(values: pa.ChunkedArray, name: str, layout: FileLayout) -> pa.ChunkedArray:
    """Spaces that the header has too are no part of an id."""
    is_padded = layout.padded or name != name.strip()
    return pc.utf8_trim_whitespace(values) if is_padded and values.type == pa.string() else values
