"""A side table's files, read whole if they are small, and otherwise in typed chunks."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import xxhash

from features._core.threads import in_parallel
from features._core.times import offset_name
from pipeline.cache.fingerprints import digest, own_code
from pipeline.data.column_names import respell
from pipeline.data.out_of_core import batches
from pipeline.data.out_of_core.batches import BatchTyper, Reader, TypeChanged, Values
from pipeline.data.out_of_core.budget import Budget
from pipeline.data.out_of_core.shards import table_reader
from pipeline.data.readers.auxiliary import offsets_of
from pipeline.data.readers.cells import Cells, Roles, check_same_columns
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.folders import path_values, shards_of
from pipeline.data.readers.read import check_rows, match_words, read_tables
from pipeline.errors import listing
from pipeline.settings.reading import Reading

logger = logging.getLogger(__name__)

_SAMPLED_ROWS = 20_000
_RUN = 8  # rows


@dataclass(eq=False)
class LargeTable:
    readers: list[Reader]
    roles: Roles
    options: Reading
    spellings: list[str]  # of train's columns
    budget: Budget
    is_list: bool = False  # of files that need not share all their columns
    _typers: dict[str, BatchTyper] = field(default_factory=dict)
    _local: set[str] = field(default_factory=set)  # columns of times with offsets

    def __post_init__(self) -> None:
        self._stamps = self._stamped()

    @property
    def rows(self) -> int:
        """An estimate."""
        return sum(reader.rows for reader in self.readers)

    @property
    def size(self) -> float:
        """An estimate, in bytes."""
        return sum(reader.size for reader in self.readers)

    @property
    def columns(self) -> list[str]:
        return list(self._names[self.readers[0]])

    @property
    def files(self) -> list[DataFile]:
        """As they were given, so a folder is one."""
        return [reader.file for reader in self.readers]

    @cached_property
    def content_hash(self) -> str:
        return content_hash(self.files, self.roles)

    def read_from(self, files: list[DataFile]) -> "LargeTable":
        """Other files, which are read as these are."""
        readers = []
        for file in files:
            if (reader := table_reader(file, self.roles, self.options)) is None:
                raise file.error("it cannot be read in parts, as the run's table was.")
            readers.append(reader)
        is_list = self.is_list or len(files) > 1
        return LargeTable(readers, self.roles, self.options, self.spellings, self.budget, is_list)

    @property
    def digest(self) -> str:
        """Of all that the chunks depend on."""
        return digest(self.content_hash, self.roles, self.options, self.spellings, own_code())

    def chunks(self, is_wanted: Callable[[str], bool]) -> Iterator[pd.DataFrame]:
        """Indexed by row number. After `TypeChanged`, the chunks so far are void."""
        names = [name for name in self.columns if is_wanted(name)] or self.columns[:1]
        self._sample([name for name in names if name not in self._typers])
        start = 0
        for reader, rows, cells in self._batches(names):
            typed = in_parallel(partial(self._typed, reader, rows, cells), names)
            index = pd.RangeIndex(start, start := start + len(rows))
            columns = {}
            for name, column in zip(names, typed, strict=True):
                columns[name] = column
                if isinstance(column.dtype, pd.DatetimeTZDtype) and not self.options.literal:
                    columns |= self._offsets(reader, cells, name, is_first=not index.start)
            yield pd.DataFrame(columns, copy=False).set_axis(index)

    def _offsets(
        self, reader: Reader, cells: Cells, name: str, is_first: bool
    ) -> dict[str, np.ndarray]:
        """As in a small table, a column has them if a time in the first file is not in UTC."""
        offsets = offsets_of(cells.columns[name]).to_numpy()
        if name not in self._local and reader is self.readers[0] and np.nan_to_num(offsets).any():
            self._local.add(name)
            if not is_first:
                raise TypeChanged
        return {offset_name(name): offsets} if name in self._local else {}

    def sample(self, share: float) -> tuple[pd.DataFrame, float]:
        """About this share of the rows, from all over the table, and the share that they are.

        They come in short runs, so that a file sorted by its key shows that the key repeats.
        """
        typers = {name: BatchTyper(name, self.roles, self.options) for name in self.columns}
        random, total = np.random.default_rng(0), 0
        for reader, rows, cells in self._batches(self.columns):
            runs = -(-len(rows) // _RUN)
            is_chosen = random.permutation(runs) < share * runs
            chosen, total = np.flatnonzero(is_chosen.repeat(_RUN)[: len(rows)]), total + len(rows)
            for name, values in cells.columns.items():
                typers[name].add_sample(reader, Values(rows[chosen], values.take(chosen)))
        frame = pd.DataFrame({name: typer.typed_samples() for name, typer in typers.items()})
        return frame, len(frame) / total

    def _typed(self, reader: Reader, rows: np.ndarray, cells: Cells, name: str) -> pd.Series:
        return self._typers[name].typed(reader, Values(rows, cells.columns[name]))

    def _sample(self, names: list[str]) -> None:
        typers = {name: BatchTyper(name, self.roles, self.options) for name in names}
        random, stride = np.random.default_rng(0), self.rows // _SAMPLED_ROWS + 1
        for reader, rows, cells in self._batches(names) if names else ():
            for name, values in cells.columns.items():
                # At random, since a column may repeat with the very period of a fixed step.
                chosen = random.choice(len(rows), -(-len(rows) // stride), replace=False)
                if values.null_count:  # The sample of a sparse column needs values too.
                    present = np.flatnonzero(values.is_valid())
                    chosen = np.r_[chosen, random.permutation(present)[: len(chosen)]]
                chosen = np.unique(chosen)
                typers[name].add_sample(reader, Values(rows[chosen], values.take(chosen)))
        self._typers |= typers

    def _batches(self, names: list[str]) -> Iterator[tuple[Reader, np.ndarray, Cells]]:
        for reader in self.readers:
            stored, first = {name: self._names[reader][name] for name in names}, 0
            for cells in reader.batches(stored.values(), self.budget.part / 2):
                if len(cells):
                    columns = {name: cells.columns[own] for name, own in stored.items()}
                    rows = np.arange(first, first := first + len(cells))
                    last = replace(batches.located(reader, rows), columns=columns)
                    yield reader, rows, last
            check_rows(last, self.roles)
        if self._stamped() != self._stamps:
            raise self.readers[0].file.error("it changed during the run. Run again.")

    @cached_property
    def _names(self) -> dict[Reader, dict[str, str]]:
        """From each column's name in the table to its name in each file."""
        starts = [reader.start for reader in self.readers]
        heads = [replace(cells, columns={name: name for name in cells.columns}) for cells in starts]
        match_words(heads, self.roles)
        frames = [pd.DataFrame([head.columns]) for head in heads]
        frames = _alike(frames, [head.file for head in heads], self.spellings, self.is_list)
        return {r: frame.iloc[0].to_dict() for r, frame in zip(self.readers, frames, strict=True)}

    def _stamped(self) -> list[tuple[int, int]]:
        states = (file.path.stat() for table in self.files for file in shards_of(table))
        return [(state.st_size, state.st_mtime_ns) for state in states]


def read_side_table(
    files: list[DataFile], roles: Roles, options: Reading, spellings: list[str], budget: Budget
) -> pd.DataFrame | LargeTable:
    """The given files and folders, stacked."""
    is_list = len(files) > 1
    readers = [reader for each in files if (reader := table_reader(each, roles, options))]
    size = sum(reader.size for reader in readers)
    if len(readers) == len(files) and size > budget.table:
        logger.info("%s holds about %.2g GiB, and is read in parts.", files[0], size / 2**30)
        return LargeTable(readers, roles, options, spellings, budget, is_list)
    frames = _alike(read_tables(files, roles, options), files, spellings, is_list)
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def content_hash(tables: Sequence[DataFile], roles: Roles) -> str:
    """Of every byte: sizes and times can stay the same when a file does not."""
    state = xxhash.xxh3_128()
    for table in tables:
        for file in shards_of(table):
            # A path counts only where columns are made of it.
            state.update(f"{file.member!r}{path_values(table, file, roles.paths) or ''}".encode())
            with file.path.open("rb") as stream:
                while block := stream.read(2**22):
                    state.update(block)
    return state.hexdigest()


def _alike(
    frames: list[pd.DataFrame], files: Sequence[DataFile], spellings: Sequence[str], is_list: bool
) -> list[pd.DataFrame]:
    frames = [respell(frame, [*frames[0].columns, *spellings]) for frame in frames]
    shared = [name for name in frames[0] if all(name in frame for frame in frames)]
    if is_list and shared:  # A column that only train's part has would be empty for test.
        if lone := sorted({name for frame in frames for name in frame} - set(shared)):
            names = listing(file.name for file in files)
            logger.warning("Left out, because not all of %s have them: %s.", names, listing(lone))
        return [frame[shared] for frame in frames]
    check_same_columns(files, frames)
    return frames
