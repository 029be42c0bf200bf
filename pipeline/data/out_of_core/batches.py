"""Reads a Parquet or delimited file in batches, and types each as the whole column would be."""

import codecs
import io
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.data.column_names import is_name_among
from pipeline.data.readers.cells import Cells, Column, Roles, joined
from pipeline.data.readers.column_types import type_column
from pipeline.data.readers.data_file import TEXTS, DataFile, lines_of
from pipeline.data.readers.delimited import checked_layout, delimited_cells
from pipeline.data.readers.layout import FileLayout
from pipeline.data.readers.libsvm import is_libsvm
from pipeline.data.readers.typed import arrow_cells, is_arrow
from pipeline.errors import UserError
from pipeline.settings.reading import Reading

_PREVIEW_ROWS, _PREVIEW_BYTES = 2**12, 2**18
_LONGEST_ROW = 2**23

_ENOUGH = 20  # sampled numbers, and nothing else, for a column to be one of numbers


class Reader(Protocol):
    """`rows` and `size` are estimates. `start` has the first rows, and the places of all."""

    @property
    def file(self) -> DataFile: ...
    @property
    def rows(self) -> int: ...
    @property
    def size(self) -> float: ...
    @property
    def start(self) -> Cells: ...
    def batches(self, names: Collection[str], size: float) -> Iterator[Cells]: ...


@dataclass(frozen=True, eq=False)
class Parquet:
    file: DataFile

    @cached_property
    def rows(self) -> int:
        return int(self._open().metadata.num_rows)

    @cached_property
    def start(self) -> Cells:
        return next(self._batches(None, _PREVIEW_ROWS))

    @property
    def size(self) -> float:
        """An estimate, in memory."""
        return self.rows * _row_bytes(self.start, self.start.columns) if self.rows else 0

    def batches(self, names: Collection[str], size: float) -> Iterator[Cells]:
        return self._batches(names, int(size / _row_bytes(self.start, names)) + 1)

    def _batches(self, names: Collection[str] | None, rows: int) -> Iterator[Cells]:
        with self._open() as reader, self.file.failing_on(pa.ArrowException, OSError):
            stored = reader.schema_arrow.names
            wanted = [name for name in stored if names is None or name.strip() in names]
            first = 0
            for batch in reader.iter_batches(rows, columns=wanted or stored[:1]):
                table = pa.table(batch).replace_schema_metadata(reader.schema_arrow.metadata)
                yield arrow_cells(table, self.file, first, self.rows)
                first += len(batch)

    def _open(self) -> Any:
        from pyarrow.parquet import ParquetFile

        with self.file.failing_on(pa.ArrowException, OSError):
            # Unbuffered, it would read a whole row group at once.
            return ParquetFile(self.file.path, buffer_size=2**20, pre_buffer=False)


@dataclass(frozen=True, eq=False)
class Delimited:
    """Each block of lines is parsed below the file's own first lines, as a file would be."""

    file: DataFile
    roles: Roles
    options: Reading

    @cached_property
    def size(self) -> float:
        """Of the text, which is about that of the table."""
        size = self.file.stored_size
        if self.file.compression and size:
            start = self.file.read_bytes(_PREVIEW_BYTES)
            return size * len(start) / len(zlib.compress(start))
        return size

    @cached_property
    def rows(self) -> int:
        """An estimate."""
        return int(self.size * len(self.start) / len(self._first_block)) + 1

    @cached_property
    def start(self) -> Cells:
        return self._parsed(self._first_block)

    def batches(self, names: Collection[str], size: float) -> Iterator[Cells]:
        top = "".join(islice(lines_of(self._first_block), self._layout.body[0].line - 1)).encode()
        lines = 0  # that lie between the top and this block
        for number, block in enumerate(self._blocks(int(size) + len(top))):
            block = block if number else block[len(top) :]
            if not block:
                continue
            try:
                cells = self._parsed(top + block)
            except UserError as error:
                raise replace(error, line=error.line and error.line + lines) from error
            # A column without a name is left out of a block in which it is blank.
            blank = pa.chunked_array([pa.nulls(len(cells), pa.string())])
            yield replace(cells, columns={name: cells.columns.get(name, blank) for name in names})
            lines += block.count(b"\n") or block.count(b"\r")

    def _lines(self) -> Iterator[str]:
        return (line for block in self._blocks(_LONGEST_ROW) for line in lines_of(block))

    def _parsed(self, text: bytes) -> Cells:
        return delimited_cells(text, self._layout, self.file, self.roles, self._lines)

    @cached_property
    def _first_block(self) -> bytes:
        return next(self._blocks(_PREVIEW_BYTES), b"")

    @cached_property
    def _layout(self) -> FileLayout:
        return checked_layout(self._first_block, self.file, self.roles, self.options)

    def _blocks(self, size: int) -> Iterator[bytes]:
        """Whole rows, in UTF-8."""
        with self.file.open() as stream:
            text = io.TextIOWrapper(stream, self.options.encoding or "utf-8", newline="")
            try:
                rest = text.read(1).encode().removeprefix(codecs.BOM_UTF8)
                while more := text.read(size).encode():
                    rest += more
                    if end := _last_row_end(rest):
                        yield rest[:end]
                        rest = rest[end:]
            except UnicodeError as error:
                raise self.file.error(
                    f"it is not {text.encoding} ({error}), and is too large for its "
                    "encoding to be found. Set read.encoding."
                ) from error
            if rest:
                yield rest


def reader_of(file: DataFile, roles: Roles, options: Reading) -> Reader | None:
    """None for a format that can only be read whole."""
    if is_parquet(file):
        return Parquet(file)
    if file.format not in (".csv", ".tsv", *TEXTS):
        return None
    start = file.read_bytes(2**12)  # The content decides, as it does for a small file.
    return None if is_arrow(start) or is_libsvm(start) else Delimited(file, roles, options)


def is_parquet(file: DataFile) -> bool:
    """And can be read from any place, as one in an archive cannot."""
    is_loose = not file.member and not file.compression
    return is_loose and file.format in (".parquet", ".pq") and file.read_bytes(4) == b"PAR1"


def located(reader: Reader, rows: np.ndarray) -> Cells:
    """The file's layout, for a batch of these of its rows, whose places messages can then name."""
    return replace(reader.start, place=lambda row: reader.start.place(int(rows[row])))


def _row_bytes(cells: Cells, names: Collection[str]) -> float:
    return float(sum(cells.columns[name].nbytes for name in names) / len(cells))


def _last_row_end(text: bytes) -> int:
    """After the last line break outside quotes; 0 if there is none yet."""
    mark = b"\n" if b"\n" in text else b"\r"
    last = end = text.rfind(mark, 0, -1) + 1
    quotes = text.count(b'"', 0, end)
    while quotes % 2 and last - end < _LONGEST_ROW:
        later, end = end, text.rfind(mark, 0, end - 1) + 1
        quotes -= text.count(b'"', end, later)
    return last if quotes % 2 else end  # No row is that long, so the quote is part of a value.


class TypeChanged(Exception):
    """A column is not of the type that its earlier rows were given, so they must come again."""


class Values(NamedTuple):
    """Some of one file's."""

    rows: np.ndarray
    values: pa.ChunkedArray

    def __or__(self, other: "Values") -> "Values":
        return Values(np.r_[self.rows, other.rows], joined([self.values, other.values]))


@dataclass(eq=False)
class BatchTyper:
    """A batch is typed together with samples: an even one of the column, and any batch that has
    shown what that did not, such as a missing value, a fraction or a leading zero.
    """

    name: str
    roles: Roles
    options: Reading
    samples: dict[Reader, Values] = field(default_factory=dict)
    _dtype: object = None  # of the samples
    _has_numbers: bool = False
    _has_told: bool = False  # of how the column is read, which every batch would repeat

    def add_sample(self, reader: Reader, values: Values) -> None:
        known = self.samples.get(reader)
        self.samples[reader] = values if known is None else known | values

    def typed(self, reader: Reader, batch: Values) -> pd.Series:
        if self._dtype is None:
            self._settle()
        if is_name_among(self.name, [*self.roles.ids, *self.roles.categorical]):  # always text
            return self._by_file({reader: batch}, self.options)[0]
        own = batch | self.samples[reader] if reader in self.samples else batch
        parts = {reader: own} | {key: v for key, v in self.samples.items() if key is not reader}
        series = self._by_file(parts, self.options)[0]
        if series.dtype == self._dtype:
            return series.iloc[: len(batch.rows)]
        if series.dtype == "str" and self._has_numbers:
            # What the sample missed is rare, and so a stray.
            self._by_file(parts, self._as_numbers)
        self.add_sample(reader, batch)
        self._dtype = None
        raise TypeChanged

    def typed_samples(self) -> pd.Series:
        return pd.concat(self._by_file(self.samples, self.options), ignore_index=True)

    def _settle(self) -> None:
        sample = self.typed_samples()
        self._dtype = sample.dtype
        self._has_numbers = sample.dtype.kind in "if" and sample.count() >= _ENOUGH
        if self._dtype == "str":
            try:
                self._by_file(self.samples, self._as_numbers)
            except UserError:  # They are labels, though one batch may be nearly all numbers.
                self.roles = self.roles._replace(categorical=[*self.roles.categorical, self.name])

    @property
    def _as_numbers(self) -> Reading:
        return replace(self.options, numbers=[self.name])

    def _by_file(self, parts: dict[Reader, Values], options: Reading) -> list[pd.Series]:
        column = Column(self.name, [(located(key, v.rows), v.values) for key, v in parts.items()])
        typed = type_column(column, self.roles, options)
        if column.notes and options is self.options and not self._has_told:
            self._has_told = True
            column.log_notes()
        return list(column.split(typed).values())
