"""Rows on disk in Arrow's format, in buckets by the hash of their key, and read back in parts."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from features._core.columns import column_of
from features._core.keys import group_codes
from features._core.times import Times
from features._ranges.matching import Keys
from features._ranges.ranges import Ranges
from features.expressions import evaluate
from features.relational.partitions import stacked
from pipeline.data.out_of_core.budget import Budget
from pipeline.errors import listing

_MOST_BUCKETS = 2**16


class Spill:
    """Its frames must agree in their types. They keep their index, but not their order."""

    def __init__(self, keys: Sequence[str], name: str, budget: Budget, count: int) -> None:
        self.keys, self.name, self.count = keys, name, min(count, _MOST_BUCKETS)
        self.sizes = np.zeros(self.count)  # of the buckets, in bytes
        self.budget, self._path = budget, budget.new_file()
        self._batches: list[list[int]] = [[] for _ in range(self.count)]
        weakref.finalize(self, self._path.unlink, missing_ok=True)

    def write(self, empty: pd.DataFrame, frames: Iterable[pd.DataFrame]) -> None:
        self._schema, written = pa.Schema.from_pandas(empty, preserve_index=True), 0
        with pa.ipc.new_file(str(self._path), self._schema) as writer:
            for frame in frames:
                order, starts = self.arranged(key_hashes(frame, self.keys, self.name))
                table = pa.Table.from_pandas(frame, self._schema, preserve_index=True, nthreads=1)
                table = table.take(order).combine_chunks()
                for bucket in np.flatnonzero(np.diff(starts)):
                    (batch,) = table[starts[bucket] : starts[bucket + 1]].to_batches()
                    writer.write_batch(batch)
                    self._batches[bucket].append(written)
                    self.sizes[bucket] += batch.nbytes
                    written += 1

    def arranged(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows bucket by bucket, and where each bucket begins among them."""
        buckets = (hashes % np.uint64(self.count)).astype(np.uint16)
        starts = np.r_[0, np.bincount(buckets, minlength=self.count).cumsum()]
        return np.argsort(buckets, kind="stable"), starts

    def parts(self) -> list[range]:
        """Runs of buckets that are within the size of a part, or else are one bucket."""
        starts, filled = [0], 0.0
        for bucket, size in enumerate(self.sizes):
            if bucket and filled + size > self.budget.part:
                starts.append(bucket)
                filled = 0
            filled += size
        return list(map(range, starts, [*starts[1:], self.count]))

    def frames(self, buckets: range) -> Iterator[pd.DataFrame]:
        """At least one, and each about the size of a part at most."""
        with pa.OSFile(str(self._path)) as file:  # Mapped, it would count as our memory.
            reader, size = pa.ipc.open_file(file), 0
            batches: list[pa.RecordBatch] = []
            for number in sorted(n for bucket in buckets for n in self._batches[bucket]):
                if size > self.budget.part:
                    yield pa.Table.from_batches(batches).to_pandas()
                    batches, size = [], 0
                batches.append(reader.get_batch(number))
                size += batches[-1].nbytes
            yield pa.Table.from_batches(batches, self._schema).to_pandas()


def key_hashes(table: pd.DataFrame, keys: Sequence[str], name: str) -> np.ndarray:
    """Equal for keys that match. Missing keys match nothing, so they are spread evenly."""
    columns = {f"key{n}": _comparable(column_of(table, key, name)) for n, key in enumerate(keys)}
    frame = pd.DataFrame(columns, copy=False)
    hashes = evaluate(frame, f"hash({', '.join(columns)})").to_numpy(np.uint64)
    missing = np.logical_or.reduce([column.isna().to_numpy() for column in columns.values()])
    return np.where(missing, np.arange(len(table), dtype=np.uint64), hashes)


def _comparable(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype == object:
        column = column.convert_dtypes()
    if column.dtype.kind == "M":
        return (column.dt.tz_convert(None) if column.dt.tz else column).dt.as_unit("us")
    return column.astype(np.float64) + 0.0 if column.dtype.kind in "biuf" else column  # -0 is 0


class SortedParts:
    """A spill's parts, in which a key's rows are in the order of `time`, and then of the file.

    That is the order in which steps would put them, so it is found once and stored.
    """

    def __init__(self, spill: Spill, time: str | None, is_parent: bool) -> None:
        self.spill, self._budget, self._time, self._is_parent = spill, spill.budget, time, is_parent
        self._stored: dict[range, Path] = {}

    def part(self, buckets: range, wanted: Iterator[np.ndarray]) -> pd.DataFrame:
        """`wanted` gives the hashes of the keys that will be looked for, should that matter."""
        if self.spill.sizes[buckets].sum() > self._budget.part:
            return self._ordered(self._heavy(buckets, wanted))
        if buckets in self._stored:
            with pa.OSFile(str(self._stored[buckets])) as file:
                return pa.ipc.open_file(file).read_pandas()
        (frame,) = self.spill.frames(buckets)
        if self._is_parent:  # It is read once, and has one row for each key.
            return frame.reset_index(drop=True)
        frame, path = self._ordered(frame), self._budget.new_file()
        table = pa.Table.from_pandas(frame, nthreads=1).combine_chunks()
        with pa.ipc.new_file(str(path), table.schema) as writer:
            writer.write_table(table)
        self._stored[buckets] = path
        return frame

    def _heavy(self, buckets: range, wanted: Iterator[np.ndarray]) -> pd.DataFrame:
        """A key with very many rows is often a placeholder, which nothing looks for."""
        hashes, spill = np.concatenate([np.unique(each) for each in wanted]), self.spill
        frames, size = [], 0
        for frame in spill.frames(buckets):
            frame = frame[np.isin(key_hashes(frame, spill.keys, spill.name), hashes)]
            frames.append(frame)
            if len(frame):
                size += frame.memory_usage().sum()
                key = listing(frame[list(spill.keys)].value_counts(dropna=False).index[0])
                what = f"The rows of {spill.name} with the key {key}"
                self._budget.check_fits(size, what, "Narrow them with the table's `where`")
        return stacked(frames).set_axis(np.concatenate([frame.index for frame in frames]))

    def _ordered(self, frame: pd.DataFrame) -> pd.DataFrame:
        # No step can name such a key as a value, and as a category it is quick to match.
        hidden = [key for key in self.spill.keys if key.startswith("\t")]
        frame = frame.astype(dict.fromkeys(hidden, "category"))
        codes, size = group_codes(frame, self.spill.keys)
        keys = Keys(np.empty(0, np.int32), codes.astype(np.int32), size + 1)
        numbers = frame.index.to_numpy(np.float64)
        if self._time is None:
            rows = Ranges.of(keys, numbers).rows
        else:
            times = Times.of(frame[self._time], f"`known` of {self.spill.name}").values
            rows = Ranges.of(keys, np.where(np.isnan(times), np.inf, times), numbers).rows
        return frame.reset_index(drop=True).take(rows).reset_index(drop=True)
