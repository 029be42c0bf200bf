"""Sources that come one partition at a time. One that is in memory is a single partition."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from features._core.keys import group_codes
from features._core.results import with_match_rate
from features._ranges.join import Join
from features._ranges.matching import By
from features.expressions import Expression
from features.source import Source


class PartitionedSource(Source, ABC):
    """Too large to hold. Its `table` is empty."""

    @abstractmethod
    def partitions(self, table: pd.DataFrame, by: By) -> Iterator[tuple[np.ndarray, Source]]:
        """Positions in `table`, each once, with all the source rows that they may match."""

    @abstractmethod
    def stored(self, arrays: Iterable[np.ndarray]) -> np.ndarray:
        """These arrays end to end, in a writable array that needs no memory."""


@dataclass(frozen=True, eq=False)
class PartitionedJoin:
    """A table's join to a source, partition by partition, as often as it is asked for."""

    table: pd.DataFrame
    source: Source | pd.DataFrame
    by: By
    where: Expression | None
    cutoff: Expression | None

    def __iter__(self) -> Iterator[tuple[np.ndarray | slice, Join]]:
        """Rows of the table, and their join."""
        if not isinstance(self.source, PartitionedSource):
            yield slice(None), self._whole
            return
        for rows, source in self.source.partitions(self.table, self.by):
            table, cutoff = self.table.iloc[rows], rows_of(self.cutoff, rows)
            yield rows, Join.of(table, source, self.by, self.where, cutoff)

    def stored(self, arrays: Iterable[np.ndarray]) -> np.ndarray:
        """Arrays that grow with the source, end to end, and kept where the source is."""
        if isinstance(self.source, PartitionedSource):
            return self.source.stored(arrays)
        (only,) = arrays
        return only

    @cached_property
    def _whole(self) -> Join:
        return Join.of(self.table, self.source, self.by, self.where, self.cutoff)


class CategoryCodes:
    """Numbers the distinct rows of frames that come one after another, as if they were one."""

    def __init__(self) -> None:
        self.values = pd.DataFrame()

    def codes(self, frame: pd.DataFrame) -> np.ndarray:
        """-1 for a row without any value."""
        own, size = group_codes(frame, list(frame))
        examples = np.full(size, -1)
        examples[own] = np.arange(len(own))
        used = np.flatnonzero(examples >= 0)
        known, distinct = len(self.values), frame.iloc[examples[used]]
        both = stacked([self.values, distinct] if self.values.shape[1] else [distinct])
        numbers = pd.factorize(group_codes(both, list(both))[0])[0]
        self.values = both[~pd.Index(numbers).duplicated()].reset_index(drop=True)
        codes = np.empty(size, np.int32)
        codes[used] = np.where(distinct.isna().all(axis=1), -1, numbers[known:])
        return codes[own]


def by_partition(step: Callable[..., pd.DataFrame], argument: str) -> Callable[..., pd.DataFrame]:
    """A row-wise step that takes a `PartitionedSource` as `argument`, to which `by` leads."""

    def run(table: pd.DataFrame, **arguments: Any) -> pd.DataFrame:
        places, results, matched = [], [], np.zeros(len(table), bool)
        for rows, source in arguments[argument].partitions(table, arguments["by"]):
            own = {name: rows_of(value, rows) for name, value in arguments.items()}
            results.append(step(table.iloc[rows], **own | {argument: source}))
            matched[rows] = results[-1].attrs.pop("match_rate").rows
            places.append(rows)
        result = stacked(results).take(np.argsort(np.concatenate(places))).set_axis(table.index)
        return with_match_rate(result, matched)

    return run


def rows_of(value: Any, rows: np.ndarray) -> Any:
    """Of an argument that has a value for each row. Any other stays as it is."""
    return value.iloc[rows] if isinstance(value, pd.Series) else value


def widest(first: Any, second: Any) -> Any:
    """The type of a column whose partitions have these. A missing value makes integers floats."""
    for dtype in (first, second):
        if first == second or (dtype.kind in "iu" and not isinstance(dtype, np.dtype)):
            return dtype  # Nullable integers are those that floats cannot hold.
    if first.kind in "biuf" and second.kind in "biuf":
        return np.dtype(np.float64) if "f" in (first.kind, second.kind) else np.dtype(np.int64)
    return pd.concat([pd.Series(dtype=first), pd.Series(dtype=second)]).dtype


def stacked(frames: list[pd.DataFrame]) -> pd.DataFrame:
    dtypes = dict(frames[0].dtypes)
    for frame in frames[1:]:
        dtypes = {name: widest(dtypes[name], dtype) for name, dtype in frame.dtypes.items()}
    return pd.concat([frame.astype(dtypes) for frame in frames], ignore_index=True)
