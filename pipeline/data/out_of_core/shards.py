"""Reads a folder's files in batches as if they were one file, however many and small they are."""

from bisect import bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from pipeline.data.out_of_core.batches import Parquet, Reader, reader_of
from pipeline.data.readers.cells import Cells, Place, Roles
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.folders import path_values, shards_of
from pipeline.data.readers.read import check_rows, read_shard
from pipeline.data.readers.stacking import Stacker
from pipeline.settings.reading import Reading

_SMALL_FILE = 2**18  # bytes, up to which it is quicker to read a file at once
_MEASURED_FILES = 4  # of each form


def table_reader(file: DataFile, roles: Roles, options: Reading) -> Reader | None:
    """None for a file that can only be read whole."""
    if file.path.is_dir() or roles.paths:
        return Shards(file, roles, options)
    return reader_of(file, roles, options)


@dataclass(frozen=True, eq=False)
class _Whole:
    file: DataFile
    start: Cells

    @property
    def rows(self) -> int:
        return len(self.start)

    @property
    def size(self) -> float:
        return _bytes_of(self.start)

    def batches(self, names: Collection[str], size: float) -> Iterator[Cells]:
        yield replace(self.start, columns={name: self.start.columns[name] for name in names})


@dataclass(frozen=True, eq=False)
class Shards:
    """No file's reader is kept, since the first rows of all files may be all of the table."""

    file: DataFile
    roles: Roles
    options: Reading
    _starts: dict[int, DataFile] = field(default_factory=dict)  # the files, by their first row

    @property
    def rows(self) -> int:
        """An estimate."""
        return int(self._estimates[0]) + 1

    @property
    def size(self) -> float:
        """An estimate, in memory."""
        return float(self._estimates[1])

    @cached_property
    def start(self) -> Cells:
        stacker, files = self._survey
        start = next(self._readers(stacker, files)).start
        return replace(stacker.stacked([start], stacker.kinds), place=self._place)

    def batches(self, names: Collection[str], size: float) -> Iterator[Cells]:
        stacker, parts, filled = self._survey[0], list[Cells](), 0.0
        for cells in self._pieces(names, size):
            parts.append(cells)
            if (filled := filled + _bytes_of(cells) + 8 * len(names) * len(cells)) >= size:
                yield stacker.stacked(parts, names)
                parts, filled = [], 0
        if parts:
            yield stacker.stacked(parts, names)

    def _pieces(self, names: Collection[str], size: float) -> Iterator[Cells]:
        (stacker, files), end = self._survey, 0
        for reader in self._readers(stacker, files):
            self._starts[end], stored = reader.file, list(reader.start.columns)
            own = [name for name in stored if stacker.name_of(name) in names] or stored[:1]
            for cells in filter(len, reader.batches(own, size)):
                yield (last := replace(cells, place=partial(self._place, first=end)))
                end += len(cells)
            check_rows(last, Roles())

    @cached_property
    def _survey(self) -> tuple[Stacker, list[DataFile]]:
        """What the files have in common, and those that have rows."""
        stacker, files = Stacker(self.file, self.roles, self.options), []
        for reader in self._readers(stacker, shards_of(self.file, tells=True)):
            stacker.meet(reader.start)
            files.append(reader.file)
        if not files:
            raise self.file.error("it has no rows.")
        return stacker, files

    @cached_property
    def _estimates(self) -> np.ndarray:
        """Rows and bytes, from a few files of each form. Larger ones are likelier among those."""
        forms: dict[str, list[DataFile]] = {}
        for file in shards_of(self.file):
            forms.setdefault(file.format + file.compression, []).append(file)
        total, stacker = np.zeros(2), Stacker(self.file, self.roles, self.options)
        for files in forms.values():
            ends = np.cumsum([file.stored_size for file in files])
            share = ends[-1] / _MEASURED_FILES
            chosen = np.searchsorted(ends, (np.arange(_MEASURED_FILES) + 0.5) * share)
            for number, count in zip(*np.unique(chosen, return_counts=True), strict=True):
                for reader in self._readers(stacker, [files[number]]):
                    n_named = len(path_values(self.file, reader.file, self.roles.paths))
                    own = np.array([reader.rows, reader.size + 8 * n_named * reader.rows])
                    total += own * count * share / reader.file.stored_size
        return total

    def _readers(self, stacker: Stacker, files: list[DataFile]) -> Iterator[Reader]:
        """Of those that have rows."""
        for file in files:
            roles, options = stacker.roles, stacker.options
            reader = reader_of(file, roles, options) if file.stored_size > _SMALL_FILE else None
            if reader is None:
                if (cells := read_shard(file, roles, options)) is not None:
                    yield _Whole(file, cells)
            elif not isinstance(reader, Parquet) or reader.rows:
                yield reader

    def _place(self, row: int, first: int = 0) -> Place:
        starts, row = list(self._starts), first + row
        start = starts[bisect_right(starts, row) - 1]
        return next(self._readers(self._survey[0], [self._starts[start]])).start.place(row - start)


def _bytes_of(cells: Cells) -> float:
    return float(sum(values.nbytes for values in cells.columns.values()))
