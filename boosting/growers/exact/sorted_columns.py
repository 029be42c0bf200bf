"""A table as one ascending list of entries, `rank << 32 | row`.

Ranks number the distinct values of all columns: each column has one for missing, and then one for
each of its values in ascending order. A column's commonest value, which is zero in a sparse table,
has a rank but no entries: its rows are whichever the others leave over.
"""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array, offsets
from boosting.jit.compiler import kernel
from boosting.table.encoding import Table, is_sparse
from boosting.threads import for_ranges

ROW = 2**32 - 1  # The mask for an entry's row.
_MAX_ENTRIES = 2**31 - 1
_BATCH_CELLS = 2**19
_SAMPLE_ROWS = 256

COLUMN = np.dtype(
    [(name, np.int64) for name in ("missing", "common", "end")]  # Ranks: first, unlisted, beyond.
    + [(name, np.int64) for name in ("start", "stop")]  # Entries.
    + [("levels", np.int64), ("direction", np.float64)]
)


class SortedTable(NamedTuple):
    entries: Array
    values: Array  # float64 by rank
    owners: Array  # int32 by rank: the column.
    columns: Array  # COLUMN


def sort_table(
    table: Table, rows: Array, levels: Array, directions: Array, threads: int
) -> SortedTable:
    """The entries of `rows`, which ascend. `levels` is -1 for each numeric column."""
    chosen: Array | slice = slice(None) if len(rows) == table.shape[0] else rows
    if is_sparse(table):
        table = table[chosen].tocsc()
    columns = np.zeros(table.shape[1], COLUMN)
    columns["levels"], columns["direction"] = levels, directions

    def sort_batch(start: int, stop: int) -> tuple[Array, Array]:
        if is_sparse(table):
            values, places, starts, commons = _sparse_batch(table, start, stop)
        else:
            values, places, starts, commons = _dense_batch(table[chosen, start:stop])
        order = np.empty(len(values), np.int64)
        for first, last in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True):
            order[first:last] = values[first:last].argsort()
        entries, distinct = np.empty_like(order), np.empty(len(values) + 2 * len(commons))
        own = columns[start:stop]
        own["start"], own["stop"] = starts[:-1], starts[1:]
        _rank(values.astype(np.float64), rows[places], order, commons, own, entries, distinct)
        return entries, distinct[: own["end"][-1]].copy()

    cells = table.nnz // len(columns) if is_sparse(table) else len(rows)
    step = max(1, _BATCH_CELLS // max(1, cells))
    return _joined(for_ranges(sort_batch, len(columns), step, threads), columns, step)


def _joined(batches: list[tuple[Array, Array]], columns: Array, step: int) -> SortedTable:
    """Each batch of `step` columns has counted its entries and ranks from zero."""
    places, ranks = (offsets(np.array([len(each[part]) for each in batches])) for part in (0, 1))
    if places[-1] + 2 * len(columns) > _MAX_ENTRIES:
        raise ValueError(f"X has {places[-1]:,} values to sort; the limit is {_MAX_ENTRIES:,}")
    for (entries, _), rank in zip(batches, ranks, strict=False):
        entries += rank << 32
    batch = np.arange(len(columns)) // step
    for name in "missing", "common", "end":
        columns[name] += ranks[batch]
    for name in "start", "stop":
        columns[name] += places[batch]
    owners = np.repeat(np.arange(len(columns), dtype=np.int32), columns["end"] - columns["missing"])
    entries, values = map(np.concatenate, zip(*batches, strict=True))
    return SortedTable(entries, values, owners, columns)


def _sparse_batch(table: Table, start: int, stop: int) -> tuple[Array, Array, Array, Array]:
    """The values to list, their rows, where each column's start, and each column's common value."""
    stored = slice(table.indptr[start], table.indptr[stop])
    kept = np.flatnonzero(table.data[stored] != 0) + stored.start
    starts = kept.searchsorted(table.indptr[start : stop + 1])
    return table.data[kept], table.indices[kept], starts, np.zeros(stop - start)


def _dense_batch(part: Array) -> tuple[Array, Array, Array, Array]:
    block = np.ascontiguousarray(part.T)
    width, rows = block.shape
    commons = _commonest(block[:, :: -(-rows // _SAMPLE_ROWS)])[:, None]
    kept = np.flatnonzero((block != commons) & ~(np.isnan(block) & np.isnan(commons)))
    starts = kept.searchsorted(np.arange(width + 1) * rows)
    places = kept - np.repeat(np.arange(width) * rows, np.diff(starts))
    return block.reshape(-1)[kept], places, starts, commons[:, 0].astype(np.float64)


def _commonest(sample: Array) -> Array:
    """Only speed depends on the choice. Of equals the highest is cheapest to leave out."""
    ordered, places = np.sort(sample)[:, ::-1], np.arange(sample.shape[1])
    is_new = np.ones(ordered.shape, bool)
    is_new[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) & ~np.isnan(ordered[:, 1:])
    repeats = places - np.maximum.accumulate(places * is_new, axis=1)
    return np.asarray(ordered[np.arange(len(ordered)), repeats.argmax(axis=1)])


@kernel
def _rank(
    values: Array,
    rows: Array,
    order: Array,
    commons: Array,
    columns: Array,
    entries: Array,
    distinct: Array,
) -> None:
    rank = 0
    for index in range(len(columns)):
        column, common = columns[index], commons[index]
        column.missing = column.common = rank
        distinct[rank], start, present = np.nan, column.start, column.stop
        while present > start and np.isnan(values[start + order[present - 1]]):
            present -= 1
            entries[start + column.stop - 1 - present] = rank << 32 | rows[start + order[present]]
        is_due = not np.isnan(common)
        for place in range(start, present):
            source = start + order[place]
            if is_due and values[source] > common:
                rank, is_due = rank + 1, False
                column.common, distinct[rank] = rank, common
            rank += values[source] != distinct[rank]
            distinct[rank] = values[source]
            entries[place + column.stop - present] = rank << 32 | rows[source]
        if is_due:
            rank += 1
            column.common, distinct[rank] = rank, common
        rank += 1
        column.end = rank
