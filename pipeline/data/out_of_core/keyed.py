"""A spilled source, from which the rows that some keys may match are taken part by part."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from features._core.keys import group_codes
from features._core.times import Times
from features._ranges.matching import Keys
from features._ranges.ranges import Ranges
from features.relational.partitions import stacked
from pipeline.data.out_of_core.budget import Budget
from pipeline.data.out_of_core.spill import Spill, key_hashes
from pipeline.errors import listing


class Keyed:
    """A key's rows are in the file's order; with a `clock`, in its order first.

    That is the order in which steps would put them, so it is found once and stored.
    """

    def __init__(self, spill: Spill, budget: Budget, clock: str | None, is_parent: bool) -> None:
        self.spill, self._budget, self._clock, self._is_parent = spill, budget, clock, is_parent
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
        if self._clock is None:
            rows = Ranges.of(keys, numbers).rows
        else:
            times = Times.of(frame[self._clock], f"`known` of {self.spill.name}").values
            rows = Ranges.of(keys, np.where(np.isnan(times), np.inf, times), numbers).rows
        return frame.reset_index(drop=True).take(rows).reset_index(drop=True)
