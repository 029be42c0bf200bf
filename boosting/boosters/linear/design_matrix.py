"""The design columns of a linear model, each stored in one piece."""

from typing import NamedTuple

import numpy as np

from boosting.arrays import WORD, Array, aligned, offsets, word_count
from boosting.jit.compiler import kernel
from boosting.jit.intrinsics import pointer
from boosting.linear import INFINITE, design_starts, without_missing
from boosting.table.encoding import Table, is_sparse, strided
from boosting.threads import for_ranges

LISTED = -1
_TASK_CELLS = 2**21


class DesignMatrix(NamedTuple):
    """The numbers of a dense table are stored in full; other columns list their entries."""

    places: Array  # Each design column's place in `full`, or LISTED.
    full: Array  # (place, padded row), with zeros for missing values.
    starts: Array  # Each design column's first entry in `rows` and `values`.
    rows: Array  # uint32, ascending within a column
    values: Array


def build_design(table: Table, level_counts: Array, threads: int) -> DesignMatrix:
    size = word_count(table.shape[0]) * WORD
    if is_sparse(table):
        listed = without_missing(table).tocsc()
        return DesignMatrix(
            np.full(table.shape[1], LISTED, np.int64),
            np.empty((0, size), table.dtype),
            listed.indptr.astype(np.int64),
            listed.indices.astype(np.uint32),
            listed.data,
        )
    columns, numeric = design_starts(level_counts), np.flatnonzero(level_counts < 0)
    places = np.full(columns[-1], LISTED, np.int64)
    places[columns[numeric]] = np.arange(len(numeric))
    full = aligned((len(numeric), size), table.dtype, zeroed=True)

    def transpose(start: int, stop: int) -> None:
        if not _transpose(*strided(table), numeric, start, stop, full):
            raise ValueError(INFINITE)

    for_ranges(transpose, len(table), max(WORD, _TASK_CELLS // table.shape[1]), threads)
    counts, lists = np.zeros(columns[-1], np.int64), [np.empty(0, np.uint32)]
    for feature in np.flatnonzero(level_counts > 0):
        present = np.flatnonzero(~np.isnan(table[:, feature]))
        codes = table[present, feature].astype(np.uint16)
        found = np.bincount(codes)
        counts[columns[feature] : columns[feature] + len(found)] = found
        lists.append(present[codes.argsort(kind="stable")].astype(np.uint32))
    rows = np.concatenate(lists)
    return DesignMatrix(places, full, offsets(counts), rows, np.ones(len(rows), table.dtype))


def column_means(design: DesignMatrix, weight: Array) -> Array:
    """`weight` has an entry for each padded row."""
    totals = np.zeros(len(design.places))
    totals[design.places != LISTED] = np.einsum("cr,r->c", design.full, weight)
    _add_listed(design, weight, totals)
    return np.asarray(totals / weight.sum())


@kernel
def _add_listed(design: DesignMatrix, weight: Array, totals: Array) -> None:
    for column in range(len(totals)):
        for entry in range(design.starts[column], design.starts[column + 1]):
            totals[column] += design.values[entry] * weight[design.rows[entry]]


@kernel
def _transpose(
    table: Array,
    row_step: int,
    column_step: int,
    features: Array,
    start: int,
    stop: int,
    full: Array,
) -> bool:
    """False if the table holds an infinity."""
    finite = True
    for first in range(start, stop, WORD):
        for place in range(len(features)):
            source = pointer(table, first * row_step + features[place] * column_step)
            target = pointer(full, place * full.shape[1] + first)
            for row in range(min(WORD, stop - first)):
                value = source[row * row_step]
                finite &= abs(value) != np.inf
                target[row] = value if value == value else 0.0
    return finite
