"""Columns between the reader and their types, which can still say where a value came from."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.column_names import is_name_among
from pipeline.data.readers.data_file import DataFile
from pipeline.errors import UserError, listing

logger = logging.getLogger(__name__)

Values = TypeVar("Values", pa.ChunkedArray, np.ndarray)

_SAMPLED = 40  # values from each of a column's start, middle and end


class Roles(NamedTuple):
    """What the config knows of the columns. A file need not have any of them."""

    ids: Sequence[str] = ()  # text, exactly as written
    categorical: Sequence[str] = ()  # text, whatever they look like
    expected: Sequence[str] = ()  # names that help to find the header
    unique: Sequence[str] = ()  # ids that each row has, and no other row of its file
    classes: Sequence[str] = ()  # those of `categorical` that go back into the submission
    keeps_words: bool = True  # that stand among numbers, in a column of their own
    paths: Sequence[str] = ()  # the columns to make of each file's name or folder


class NoRows(UserError):
    """A file is empty, or only a header. Among the files of a folder, that is no mistake."""


class Place(NamedTuple):
    """Where a row stands: on a line of text, or in a row of a sheet or a binary file."""

    file: DataFile
    line: int | None = None
    row: int | None = None


@dataclass(eq=False)
class Cells:
    """One file's columns."""

    file: DataFile
    columns: dict[str, pa.ChunkedArray]
    place: Callable[[int], Place]  # of a row; slow, and so only for messages
    separator: str = ""
    decimal_marks: set[str] = field(default_factory=set)  # those that its first rows prove
    headless: bool = False
    sparse: bool = False  # a feature that it never mentions is zero
    # Where numbers were parsed directly: the text of some of them, by their places among those.
    written: Callable[[list[int]], list[pa.ChunkedArray]] | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def error(self, row: int, problem: str, column: str | None = None) -> UserError:
        file, line, number = self.place(row)
        return UserError(problem, file=str(file), line=line, row=number, column=column)


@dataclass
class Column:
    """One column of all the files, end to end."""

    name: str
    parts: list[tuple[Cells, pa.ChunkedArray]]
    has_twin: bool = False  # Another column's name differs only in case or spacing.
    notes: list[str] = field(default_factory=list)  # for the user, on how it was read

    def is_among(self, names: Collection[str]) -> bool:
        return self.name in names if self.has_twin else is_name_among(self.name, names)

    @property
    def values(self) -> pa.ChunkedArray:
        return joined([values for _, values in self.parts])

    @property
    def is_parsed(self) -> bool:
        """Whether every file's text was parsed directly, and as one type of number."""
        kinds = {values.type if table.written else pa.string() for table, values in self.parts}
        return len(kinds) == 1 and pa.string() not in kinds

    def map(self, change: Callable[[pa.ChunkedArray], pa.ChunkedArray]) -> "Column":
        return replace(self, parts=[(table, change(values)) for table, values in self.parts])

    def sample(self) -> list[str]:
        return [value for _, values in self.parts for value in sample(values)]

    def error(self, wrong: pa.ChunkedArray, problem: str) -> UserError:
        """About the first value that is present and `wrong`."""
        row = pc.index(pc.and_(wrong, self.values.is_valid()), True).as_py()
        for table, values in self.parts:
            if row < len(values):
                shown = str(values[row].as_py())[:80]
                return table.error(row, f"holds {shown!r}, {problem}", self.name)
            row -= len(values)
        raise AssertionError("The mask is longer than the column.")

    def unreadable(self, wrong: pa.ChunkedArray, what: str) -> UserError:
        advice = "Correct it, add it to read.missing, or list the column in categorical."
        return self.error(wrong, f"which is not {what}. {advice}")

    def log_notes(self) -> None:
        for note in self.notes:
            logger.warning("%s: column %r %s.", self.parts[0][0].file, self.name, note)

    def cut(self, values: Values) -> Iterator[tuple[Cells, Values]]:
        """Each file with its rows of `values`, which are as many as the column's."""
        start = 0
        for table, own in self.parts:
            yield table, values[start : start + len(own)]
            start += len(own)

    def split(self, typed: pa.ChunkedArray) -> dict[Cells, pd.Series]:
        """Give each file its rows of the typed column."""
        if pa.types.is_integer(typed.type) and typed.null_count:
            typed = typed.cast(pa.float64(), safe=False)  # in the files without nulls too
        if pa.types.is_string(typed.type):
            return {table: pd.Series(part, dtype="str") for table, part in self.cut(typed)}
        if typed.type in (pa.int64(), pa.float64()):
            # The files' rows stay end to end, so that they can be stacked without a copy.
            return {table: pd.Series(part, copy=False) for table, part in self.cut(_array(typed))}
        # A lone chunk would come as a view, which is read-only.
        return {t: pd.Series(p.to_pandas(), copy=p.num_chunks == 1) for t, p in self.cut(typed)}


def joined(arrays: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for array in arrays for chunk in array.chunks], arrays[0].type)


def _array(numbers: pa.ChunkedArray) -> np.ndarray:
    """With NaN for null. A lone chunk would come as a view, which is read-only."""
    return np.require(numbers.to_numpy(), requirements="W")


def sample(values: pa.ChunkedArray) -> list[str]:
    """A few values that are present, to rule out a type without a pass over the column."""
    starts = sorted({0, len(values) // 2, max(0, len(values) - _SAMPLED)})
    found = [value for start in starts for value in values.slice(start, _SAMPLED).to_pylist()]
    present = [value for value in found if value is not None]
    return present or values.drop_null().slice(0, _SAMPLED).to_pylist()


def without(values: pa.ChunkedArray, unwanted: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(unwanted, None, values) if pc.any(unwanted).as_py() else values


def unmarked(text: pa.ChunkedArray, markers: Collection[str]) -> pa.ChunkedArray:
    """Without spaces around the values, and null where they are blank or among the markers."""
    text = pc.utf8_trim_whitespace(text)
    return without(text, pc.is_in(text, pa.array(["", *map(str.strip, markers)])))


def map_distinct(
    text: pa.ChunkedArray, change: Callable[[str], object], kind: pa.DataType
) -> pa.ChunkedArray:
    """Calls `change` once for each distinct value."""
    distinct = text.unique().drop_null()
    return pa.array(map(change, distinct.to_pylist()), kind).take(pc.index_in(text, distinct))


def cast_all(column: Column, *kinds: pa.DataType) -> pa.ChunkedArray | None:
    """The column as the first of these types as which Arrow reads every value."""
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            # A cast that fails is far slower than one that succeeds, so it had better fail early.
            for _, values in column.parts:
                values.slice(0, _SAMPLED).cast(kind)
            return pa.chunked_array([chunk.cast(kind) for chunk in column.values.chunks], kind)
    return None


def count(mask: pa.ChunkedArray) -> int:
    return pc.sum(mask).as_py() or 0


def check_distinct(names: Iterable[str], file: DataFile) -> None:
    if repeated := [name for name, count in Counter(map(str.strip, names)).items() if count > 1]:
        raise file.error(f"more than one column is named {listing(repeated)}.")


def check_same_columns(files: Sequence[DataFile], columns: Sequence[Iterable[str]]) -> None:
    """Of files that are to be stacked."""
    for file, names in zip(files, columns, strict=True):
        if odd := sorted(set(names) ^ set(columns[0])):
            raise file.error(f"it and {files[0]} do not share the columns {listing(odd)}.")
