"""A source whose pieces are made anew whenever it is spilled or gathered."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from features._core.keys import key_pairs
from features._core.threads import thread_count
from features._ranges.matching import By
from features.relational.partitions import PartitionedSource, widest
from features.source import Source
from pipeline.data.out_of_core.batches import TypeChanged
from pipeline.data.out_of_core.budget import Budget
from pipeline.data.out_of_core.spill import SortedParts, Spill, key_hashes

Item = TypeVar("Item")
Pieces = Callable[[], Iterator[Source]]  # Their tables are indexed by row number.

KNOWN, _TIME = "\tits known", "\tits time"  # names that no file gives a column


@dataclass(frozen=True, eq=False, kw_only=True)
class LargeSource(PartitionedSource):
    """Its `known` only tells whether its pieces have one."""

    pieces: Pieces
    rows: int  # an estimate, from above
    budget: Budget
    has_cutoff: bool
    is_used: Callable[[str], bool]  # Whether a step may read the column.
    _variants: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def mapped(self, change: Callable[[Source], Source]) -> "LargeSource":
        return replace(self, pieces=_settled(self.pieces, change))

    def joined(
        self, other: "LargeSource", by: By, combine: Callable[[Source, Source], Source], once: bool
    ) -> "LargeSource":
        """`combine` gets a piece and the rows that it may match. `once`: one row for each key."""
        ours, theirs = list(key_pairs(by)), list(key_pairs(by).values())

        def pairs() -> Iterator[tuple[Source, Source]]:
            parts = other._sorted_parts(theirs, once)
            spill = self._spilled(ours, lambda _: True, parts.spill.count)
            for buckets in parts.spill.parts():
                wanted = (key_hashes(frame, ours, self.name) for frame in spill.frames(buckets))
                part = other._unpacked(parts.part(buckets, wanted))
                for frame in spill.frames(buckets):
                    yield self._unpacked(frame), part

        return replace(self, pieces=_settled(lambda: _ahead(pairs()), lambda two: combine(*two)))

    def partitions(self, table: pd.DataFrame, by: By) -> Iterator[tuple[np.ndarray, Source]]:
        hashes = key_hashes(table, list(key_pairs(by)), "the table")
        parts = self._sorted_parts(list(key_pairs(by).values()), False)
        order, starts = parts.spill.arranged(hashes)

        def part(buckets: range) -> tuple[np.ndarray, Source]:
            rows = np.sort(order[starts[buckets.start] : starts[buckets.stop]])
            return rows, self._unpacked(parts.part(buckets, iter([hashes[rows]])))

        yield from _ahead(map(part, parts.spill.parts()))
        pa.default_memory_pool().release_unused()  # which the models will need

    def stored(self, arrays: Iterable[np.ndarray]) -> np.ndarray:
        with (path := self.budget.new_file()).open("wb") as file:
            for array in arrays:
                array.tofile(file)
        return np.asarray(np.memmap(path, array.dtype)) if path.stat().st_size else array

    @cached_property
    def whole(self) -> Source:
        """For a step that cannot work in parts."""
        advice = "This step needs them at once; only Foldwise's steps with a key in `by` do not"
        while True:
            with suppress(TypeChanged):
                frames, size = [], 0
                for piece in self.pieces():
                    frames.append(_packed(piece, self.is_used))
                    size += frames[-1].memory_usage().sum()
                    what = f"The rows of {self.name}"
                    self.budget.check_fits(size, what, f"{advice}. Narrow the table with `where`")
                return self._unpacked(pd.concat(frames).sort_index().reset_index(drop=True))

    def _sorted_parts(self, keys: list[str], once: bool) -> SortedParts:
        if (label := (once, *keys)) not in self._variants:
            spill = self._spilled(keys, lambda name: name in keys or self.is_used(name))
            time = KNOWN if self.has_cutoff and self.known else None
            self._variants[label] = SortedParts(spill, time, once)
        return self._variants[label]

    def _spilled(self, keys: list[str], is_kept: Callable[[str], bool], count: int = 0) -> Spill:
        while True:
            with suppress(TypeChanged):
                frames = _ahead(_packed(piece, is_kept) for piece in self.pieces())
                first = next(frames)
                width = max(first.memory_usage().sum() / max(len(first), 64), 8 * first.shape[1])
                # Buckets are a fraction of a part, so that uneven ones still pack well.
                buckets = count or int(3 * width * self.rows / self.budget.part) + 1
                spill = Spill(keys, self.name, self.budget, buckets)
                spill.write(first, chain([first], frames))
                return spill

    def _unpacked(self, frame: pd.DataFrame) -> Source:
        table = frame.drop(columns=[KNOWN, _TIME], errors="ignore")
        return Source(table, frame.get(KNOWN), self.static, frame.get(_TIME), self.name)


def with_table(
    source: Source, change: Callable[[pd.DataFrame], pd.DataFrame], label: str
) -> Source:
    """The source with a row-wise change. A large one is spilled once for each `label`."""
    if not isinstance(source, LargeSource):
        return replace(source, table=change(source.table))
    if label not in source._variants:
        source._variants[label] = source.mapped(lambda piece: with_table(piece, change, label))
    return source._variants[label]


def _packed(piece: Source, is_kept: Callable[[str], bool]) -> pd.DataFrame:
    times = {KNOWN: piece.known, _TIME: piece.time}
    table = piece.table[[name for name in piece.table if is_kept(name)]]
    return table.assign(**{name: each for name, each in times.items() if each is not None})


def _settled(items: Callable[[], Iterator[Item]], make: Callable[[Item], Source]) -> Pieces:
    """Pieces whose columns have the types that they would have in one piece.

    Whole numbers with a null are floats, say, and a later expression can tell the difference.
    """
    dtypes: dict[str, Any] = {}

    def inputs() -> Iterator[Item]:
        try:
            yield from items()
        except TypeChanged:
            dtypes.clear()
            raise

    def pieces() -> Iterator[Source]:
        for piece in map(make, inputs()):
            frame, before = _packed(piece, lambda _: True), dict(dtypes)
            for name, dtype in frame.dtypes.items():
                dtypes[name] = widest(dtypes.get(name, dtype), dtype)
            if before and before != dtypes:
                raise TypeChanged
            narrower = [name for name, own in frame.dtypes.items() if own != dtypes[name]]
            frame = frame.astype({name: dtypes[name] for name in narrower})
            table = frame[piece.table.columns]
            yield replace(piece, table=table, known=frame.get(KNOWN), time=frame.get(_TIME))

    return pieces


def _ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The next item is made while the last is used."""
    if thread_count() == 1:
        yield from items
        return
    context = copy_context()  # which holds the limit on threads

    def following() -> Item | None:
        return context.run(lambda: next(items, None))

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(following)
        while (item := coming.result()) is not None:
            coming = pool.submit(following)
            yield item
