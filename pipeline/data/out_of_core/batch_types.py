"""Gives each batch of a column the type that the whole column would get."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.data.column_names import is_name_among
from pipeline.data.out_of_core.batches import Reader, located
from pipeline.data.readers.cells import Column, Roles, joined
from pipeline.data.readers.column_types import type_column
from pipeline.errors import UserError
from pipeline.settings.reading import Reading

_ENOUGH = 20  # sampled numbers, and nothing else, for a column to be one of numbers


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
        if is_name_among(
            self.name, [*self.roles.ids, *self.roles.categorical]
        ):  # text, whatever it holds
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
