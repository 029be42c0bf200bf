"""Finds a delimited file's separator and header from its first rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from pipeline.data.column_names import name_key
from pipeline.data.readers.data_file import lines_of
from pipeline.data.readers.dates import DATE
from pipeline.data.readers.numbers import MISSING, NUMBER_LIKE
from pipeline.errors import UserError
from pipeline.settings.reading import Reading

SEPARATORS = "\t;|,"  # The comma loses a tie, since it may be a decimal mark.
_ROWS = 60  # that are looked at
_DECLARED = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel's first line
_LONGEST_CELL = 2**31 - 1


class Row(NamedTuple):
    line: int  # on which it starts, from 1
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


class FileLayout(NamedTuple):
    separator: str
    title: list[Row]
    header: Row | None
    body: list[Row]  # its first rows
    padded: bool = False  # with a space after each separator

    @property
    def width(self) -> int:
        return len((self.header or self.body[0]).cells)

    @property
    def names(self) -> list[str]:
        """As they are written, or else by number."""
        return self.header.cells if self.header else [f"column_{n + 1}" for n in range(self.width)]

    @property
    def first_cells(self) -> Iterator[tuple[str, ...]]:
        """Of each column."""
        return zip(*(row.cells for row in self.body), strict=False)


def rows_of(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    """The rows that are not blank."""
    csv.field_size_limit(_LONGEST_CELL)
    if separator == " ":
        lines = (line.strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError("a quote is not closed.", line=line) from error


def find_layout(content: bytes, expected: Sequence[str], options: Reading) -> FileLayout:
    lines = list(islice(lines_of(content), 10 * _ROWS))
    separator = options.separator
    if lines and (declared := _DECLARED.fullmatch(lines[0])) and declared[1].isascii():
        separator, lines[0] = separator or declared[1], "\n"
    separator = separator or _find_separator(lines)
    rows = _first_rows(lines, separator)
    if options.header is False or not rows:
        return FileLayout(separator, [], None, rows)
    wanted = set(map(name_key, expected))
    named = [row for row in rows if wanted and not wanted.isdisjoint(map(name_key, row.cells))]
    header = max(named, key=_name_count) if named else None
    header = header or _unnamed_header(rows) or (rows[0] if options.header else None)
    if header is None:
        return FileLayout(separator, [], None, rows)
    if named and _name_count(named[0]) * 2 > _name_count(header):
        header = named[0]  # A later row may hold a column's name as a value.
    at = rows.index(header)
    padded = f"{separator} " in lines[header.line - 1]
    return FileLayout(separator, rows[:at], header, rows[at + 1 :], padded)


def is_regular(start: bytes) -> bool:
    """Whether the start of a file is a table, rather than prose or a list."""
    layout = find_layout(start, [], Reading())
    width, agreeing = _usual_width(layout.body[:-1] or layout.body)  # The last may be cut short.
    fits = layout.header is None or len(layout.header.cells) == width
    return width > 1 and fits and agreeing >= 0.9 * (len(layout.body) - 1)


def _first_rows(lines: list[str], separator: str) -> list[Row]:
    with suppress(UserError):
        return list(islice(rows_of(lines, separator), _ROWS))
    return []


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The commonest number of cells, the larger in a tie, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _find_separator(lines: list[str]) -> str:
    def agreement(separator: str) -> int:
        if not any(separator in line for line in lines[:_ROWS]):
            return 0
        width, agreeing = _usual_width(_first_rows(lines, separator))
        return agreeing if width > 1 else 0

    scores = {separator: agreement(separator) for separator in SEPARATORS}
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    # Spaces also stand between words, and between a date and its time.
    last = [cell for row in _first_rows(lines, " ")[-3:] for cell in row.cells]
    numbers = sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in last)
    return " " if agreement(" ") and numbers * 2 > len(last) else ","


def _name_count(row: Row) -> int:
    """A header may leave its first column, the row labels, without a name."""
    return len(set(row.filled)) + (not row.cells[0].strip() and len(row.filled) > 1)


def _unnamed_header(rows: list[Row]) -> Row | None:
    """The fullest row above the first that holds figures where the later rows do."""
    width, _ = _usual_width(rows)
    whole = [row for row in rows if len(row.cells) == width]
    later = whole[len(whole) // 2 :][-10:]
    columns = enumerate(zip(*(row.cells for row in later), strict=True))
    figures = [index for index, cells in columns if _are_figures(cells)]
    if not figures:
        return _header_of_text(whole)
    used = max(len(row.filled) for row in later)

    def is_data(row: Row) -> bool:
        if len(row.cells) != width or len(row.filled) * 2 <= used:
            return False
        if _counts_up(row) and len(later) > 1 and not any(map(_counts_up, later)):
            return False
        return _are_figures([row.cells[index] for index in figures], all_of_them=True)

    above = list(takewhile(lambda row: not is_data(row), rows))
    names = [row for row in above if row.filled[1:] or used == 1]
    names = [row for row in names if not _are_figures(row.cells) or row is above[0]]
    # A row of another width is a title; but with no other header, it is a ragged one.
    names = [row for row in names if len(row.cells) == width] or names
    return max(names, key=_name_count, default=above[-1] if above else None)


def _header_of_text(rows: list[Row]) -> Row | None:
    """With no figures to go by, a header is told by names that do not recur as values."""
    used = max(len(row.filled) for row in rows)
    header = next(row for row in rows if len(row.filled) == used or _name_count(row) >= used)
    columns = list(zip(*(row.cells for row in rows if row.line > header.line), strict=True))
    recurring = sum(
        bool(name.strip()) and name in column
        for name, column in zip(header.cells, columns, strict=False)
    )
    return None if recurring * 2 > used else header


def _are_figures(cells: Sequence[str], all_of_them: bool = False) -> bool:
    present = [cell for cell in map(str.strip, cells) if cell and cell not in MISSING]
    found = sum(bool(NUMBER_LIKE.fullmatch(cell) or DATE.fullmatch(cell)) for cell in present)
    return found == len(present) > 0 if all_of_them else found * 2 > len(present)


def _counts_up(row: Row) -> bool:
    """As in the headers `0,1,2` and `country,2023,2024`."""
    numbers = [int(cell) for cell in row.filled if cell.isdecimal() and len(cell) < 9]
    if len(numbers) < max(2, len(row.filled) / 2) or (len(numbers) < 3 and numbers[0] < 1900):
        return False
    return all(after == before + 1 for before, after in pairwise(numbers))
