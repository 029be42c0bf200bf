"""Makes one table's cells of those of many files, so that each column is typed only once."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import pyarrow as pa

from pipeline.data.column_names import name_letters
from pipeline.data.readers.cells import Cells, Place, Roles, check_same_columns, joined
from pipeline.data.readers.column_types import as_text
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.folders import path_values
from pipeline.settings.reading import Reading


@dataclass(eq=False)
class Stacker:
    """It must `meet` every file before it stacks any. It keeps none of their rows."""

    table: DataFile
    roles: Roles  # These two are for reading the next file.
    options: Reading
    kinds: dict[str, pa.DataType] = field(default_factory=dict)  # by column
    _first: DataFile | None = None
    _spellings: dict[str, str] = field(default_factory=dict)
    _marks: set[str] = field(default_factory=set)

    def meet(self, cells: Cells) -> None:
        columns = self._columns(cells)
        if self._first is None:
            self._first, self.kinds = cells.file, {n: values.type for n, values in columns.items()}
            self._spellings = {name_letters(name): name for name in columns}
            # A file of a few rows may not show its header by itself.
            self.roles = self.roles._replace(expected=[*self.roles.expected, *cells.columns])
            self.options = replace(self.options, header=False) if cells.headless else self.options
        check_same_columns([self._first, cells.file], [self.kinds, columns])
        self._marks |= cells.decimal_marks
        for name, values in columns.items():
            if values.type != self.kinds[name]:
                self.kinds[name] = pa.string()

    def name_of(self, own: str) -> str:
        """The table's name for a file's column."""
        return own if own in self.kinds else self._spellings.get(name_letters(own), own)

    def stacked(self, parts: Sequence[Cells], names: Iterable[str]) -> Cells:
        starts = list(accumulate(map(len, parts), initial=0))
        tables, places = list(map(self._columns, parts)), [part.place for part in parts]

        def place(row: int) -> Place:
            number = bisect_right(starts, row) - 1
            return places[number](row - starts[number])

        columns = {name: joined([self._cast(name, own[name]) for own in tables]) for name in names}
        return replace(
            parts[0], file=self.table, columns=columns, place=place, decimal_marks=self._marks
        )

    def _cast(self, name: str, values: pa.ChunkedArray) -> pa.ChunkedArray:
        return values if values.type == self.kinds[name] else as_text(values, self.options.decimal)

    def _columns(self, cells: Cells) -> dict[str, pa.ChunkedArray]:
        """A file's own column comes before that of its path."""
        columns = {self.name_of(name): values for name, values in cells.columns.items()}
        if len(columns) < len(cells.columns):  # Two of its names differ only in their spelling.
            columns = dict(cells.columns)
        for name, value in path_values(self.table, cells.file, self.roles.paths).items():
            if (name := self.name_of(name)) not in columns:
                repeated = pa.repeat(pa.scalar(value, pa.string()), len(cells))
                columns[name] = pa.chunked_array([repeated])
        return columns
