"""Reads a Parquet or delimited file a batch of rows at a time."""

import codecs
import io
import re
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import pyarrow as pa

from pipeline.data.readers.cells import Cells
from pipeline.data.readers.columns import Roles
from pipeline.data.readers.delimited import body_rows, checked_layout, delimited_cells
from pipeline.data.readers.files import TEXTS, DataFile
from pipeline.data.readers.layout import FileLayout
from pipeline.data.readers.libsvm import is_libsvm
from pipeline.data.readers.text import lines_of
from pipeline.data.readers.typed import arrow_cells, is_arrow
from pipeline.errors import UserError
from pipeline.settings.reading import Reading

_GLANCE_ROWS, _GLANCE_BYTES = 2**12, 2**18
_LONGEST_ROW = 2**23


@dataclass(frozen=True, eq=False)
class Parquet:
    file: DataFile

    @cached_property
    def rows(self) -> int:
        return int(self._open().metadata.num_rows)

    @cached_property
    def start(self) -> Cells:
        return next(self._batches(None, _GLANCE_ROWS))

    @property
    def size(self) -> float:
        """An estimate, in memory."""
        return self.rows * _row_bytes(self.start, self.start.columns) if self.rows else 0

    def batches(self, names: Collection[str], size: float) -> Iterator[Cells]:
        return self._batches(names, int(size / _row_bytes(self.start, names)) + 1)

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def _batches(self, names: Collection[str] | None, rows: int) -> Iterator[Cells]:
        with self._open() as reader:
            stored = reader.schema_arrow.names
            wanted = [name for name in stored if names is None or name.strip() in names]
            first = 0
            try:
                for batch in reader.iter_batches(rows, columns=wanted or stored[:1]):
                    table = pa.table(batch).replace_schema_metadata(reader.schema_arrow.metadata)
                    yield arrow_cells(table, self.file, first, self.rows)
                    first += len(batch)
            except (pa.ArrowException, OSError) as error:
                raise UserError(f"Cannot read {self.file}: {error}") from error

    def _open(self) -> Any:
        from pyarrow.parquet import ParquetFile

        try:  # Unbuffered, it would read a whole row group at once.
            return ParquetFile(self.file.path, buffer_size=2**20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"Cannot read {self.file}: {error}") from error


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
            start = self.file.read_bytes(_GLANCE_BYTES)
            return size * len(start) / len(zlib.compress(start))
        return size

    @cached_property
    def rows(self) -> int:
        """An estimate."""
        return int(self.size * len(self.start) / len(self._first_block)) + 1

    @cached_property
    def start(self) -> Cells:
        return delimited_cells(self._first_block, self._layout, self.file, self.roles, self.place)

    def batches(self, names: Collection[str], size: float) -> Iterator[Cells]:
        top = "".join(islice(lines_of(self._first_block), self._layout.body[0].line - 1)).encode()
        lines = 0  # that lie between the top and this block
        for number, block in enumerate(self._blocks(int(size) + len(top))):
            block = block if number else block[len(top) :]
            if not block:
                continue
            try:
                cells = delimited_cells(
                    top + block, self._layout, self.file, self.roles, self.place
                )
            except UserError as error:
                moved = re.sub(r"(?<=, line )\d+", partial(_later, lines), str(error), count=1)
                raise UserError(moved) from error
            # A column without a name is left out of a block in which it is blank.
            blank = pa.chunked_array([pa.nulls(len(cells), pa.string())])
            yield replace(cells, columns={name: cells.columns.get(name, blank) for name in names})
            lines += block.count(b"\n") or block.count(b"\r")

    def place(self, row: int) -> str:
        lines = (line for block in self._blocks(_LONGEST_ROW) for line in lines_of(block))
        return f"line {next(islice(body_rows(lines, self._layout), row, None)).line}"

    @cached_property
    def _first_block(self) -> bytes:
        return next(self._blocks(_GLANCE_BYTES), b"")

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
                raise UserError(
                    f"{self.file} is not {text.encoding} ({error}), and is too large for its "
                    "encoding to be found. Set read.encoding."
                ) from error
            if rest:
                yield rest


Reader = Parquet | Delimited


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


def placed(cells: Cells, reader: Reader, first: int) -> Cells:
    """A batch whose messages count rows from the start of the file."""
    return replace(cells, place=lambda row: reader.place(first + row))


def _row_bytes(cells: Cells, names: Collection[str]) -> float:
    return float(sum(cells.columns[name].nbytes for name in names) / len(cells))


def _later(lines: int, number: re.Match[str]) -> str:
    return str(int(number[0]) + lines)


def _last_row_end(text: bytes) -> int:
    """After the last line break outside quotes; 0 if there is none yet."""
    mark = b"\n" if b"\n" in text else b"\r"
    last = end = text.rfind(mark, 0, -1) + 1
    quotes = text.count(b'"', 0, end)
    while quotes % 2 and last - end < _LONGEST_ROW:
        later, end = end, text.rfind(mark, 0, end - 1) + 1
        quotes -= text.count(b'"', end, later)
    return last if quotes % 2 else end  # No row is that long, so the quote is part of a value.
