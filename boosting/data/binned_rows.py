"""The binned table by rows, and the histogram that those rows add up to.

A histogram is a run of int64 cells, in groups. A numeric group interleaves eight features, one
cache line for each bin, so that one vector scans all eight. A categorical group is one feature.

A feature whose values vary is a byte of a panel, a matrix of up to 32 columns. Every other feature
is listed: each row has a list of cells, which leaves out the feature's commonest bin.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from boosting.arrays import WORD, Array, aligned, offsets, word_count
from boosting.data.binned_columns import NARROW, SPARSE, WIDE, BinnedColumns, column_data
from boosting.data.binning import Cuts
from boosting.jit.compiler import inline, kernel
from boosting.jit.intrinsics import Pointer, lowest_bit, pointer, pointer_as, widen
from boosting.jit.sorting import count_below
from boosting.jit.vectors import load, to_bits
from boosting.threads import for_ranges

LANES = 8
PANEL_GROUPS = 4
CHUNK = 8  # Uneven lists are padded to a multiple of this, with cells that nothing reads.
UNUSED = -1
IN_PANEL, LISTED, CATEGORICAL = range(3)

GROUP = np.dtype([("start", np.int64), ("lines", np.int64), ("kind", np.int64)])

_LISTED_SHARE = 0.6  # List a feature when its commonest bin holds more of the rows than this.
_EVEN_SLACK = 10  # Pad all lists to the longest if that adds at most this many cells to a row.
_SAMPLE_ROWS = 2048
_TASK_CELLS = 2**21


class HistogramLayout(NamedTuple):
    groups: Array  # GROUP: those in panels first, in panel order.
    features: Array  # int64 (group, lane): the feature there, or UNUSED.
    common: Array  # int64 (group, lane): the bin that the lists leave out.
    directions: Array  # float64 (group, lane): the monotone constraint.
    places: Array  # int64 per feature: group x LANES + lane.
    panel_groups: int
    cells: int  # The length of a histogram, whose last CHUNK cells take the padding.


class BinnedRows(NamedTuple):
    panels: Array  # uint8 (panel, row, byte)
    list_width: int  # The length of every list, if they are even; otherwise 0.
    list_starts: Array  # Of uneven lists: int64 per row, in chunks.
    lists: Array  # uint32


def plan_layout(columns: BinnedColumns, cuts: Cuts, directions: Array) -> HistogramLayout:
    bins = cuts.bin_counts
    common, share = np.empty(len(bins), np.int64), np.empty(len(bins))
    _find_common(columns, bins, np.empty(bins.max(), np.int64), common, share)
    categorical = cuts.levels >= 0
    in_panel = (columns.info["storage"] == NARROW) & ~categorical
    skewed = in_panel & (share > _LISTED_SHARE)
    if skewed.sum() > CHUNK // 2 or not in_panel.all():  # Or lists cost more than they save.
        in_panel &= ~skewed

    def in_lanes(chosen: Array) -> Array:
        """Features with about as many bins share a group, since it has lines for the most."""
        ordered = np.flatnonzero(chosen)[np.argsort(-bins[chosen], kind="stable")]
        return np.append(ordered, np.full(-len(ordered) % LANES, UNUSED)).reshape(-1, LANES)

    singles = np.full((categorical.sum(), LANES), UNUSED)
    singles[:, 0] = np.flatnonzero(categorical)
    parts = [in_lanes(in_panel), in_lanes(~in_panel & ~categorical), singles]
    features = np.concatenate(parts).astype(np.int64)
    groups = np.empty(len(features), GROUP)
    groups["kind"] = np.repeat([IN_PANEL, LISTED, CATEGORICAL], [len(part) for part in parts])
    most = bins[features[:, 0]]
    groups["lines"] = np.where(groups["kind"] == CATEGORICAL, -(-most // LANES), most)
    starts = offsets(groups["lines"] * LANES)
    groups["start"] = starts[:-1]
    used = features != UNUSED
    places = np.empty(len(bins), np.int64)
    places[features[used]] = np.flatnonzero(used)
    return HistogramLayout(
        groups,
        features,
        np.where(used, common[features], 0),
        np.where(used, directions[features], 0.0),
        places,
        len(parts[0]),
        int(starts[-1]) + CHUNK,
    )


def arrange_rows(columns: BinnedColumns, layout: HistogramLayout, threads: int) -> BinnedRows:
    width = min(layout.panel_groups, PANEL_GROUPS) * LANES
    panels = aligned((-(-layout.panel_groups // PANEL_GROUPS), columns.rows, width), np.uint8)
    step = max(1, _TASK_CELLS // len(layout.places) // WORD) * WORD
    for_ranges(partial(_fill_panels, columns, layout, panels), columns.rows, step, threads)
    if layout.panel_groups == len(layout.groups):
        return BinnedRows(panels, 0, np.empty(0, np.int64), np.empty(0, np.uint32))

    def walk(cursors: Array, lists: Array) -> None:
        share = word_count(-(-columns.rows // (2 * threads))) * WORD
        fill = partial(_fill_lists, columns, layout, cursors, lists)
        for_ranges(fill, columns.rows, max(step, min(share, 2**14)), threads)

    lengths = np.zeros(columns.rows, np.int64)
    walk(lengths, np.empty(0, np.uint32))
    if 0 < (longest := int(lengths.max())) <= lengths.mean() + _EVEN_SLACK:
        starts, cursors = np.empty(0, np.int64), np.arange(columns.rows + 1) * longest
    else:
        longest, starts = 0, offsets(-(-lengths // CHUNK))
        cursors = starts * CHUNK
    padding = np.arange(layout.cells - CHUNK, layout.cells, dtype=np.uint32)
    lists = aligned((cursors[-1] // (WORD * CHUNK) + 1, WORD * CHUNK), np.uint32)
    lists[:] = np.tile(padding, WORD)
    walk(cursors, lists.reshape(-1))
    return BinnedRows(panels, longest, starts, lists.reshape(-1))


@inline
def _read_bin(data: Pointer, storage: int, row: int) -> int:
    if storage == WIDE:
        return widen(pointer_as(data, np.uint16)[row])
    return widen(data[row])


@kernel
def _find_common(
    columns: BinnedColumns, bins: Array, counts: Array, common: Array, share: Array
) -> None:
    """Each feature's commonest bin and its share, from a sample: they only affect speed."""
    step = columns.rows // _SAMPLE_ROWS | 1
    for feature in range(len(bins)):
        column = columns.info[feature]
        common[feature], share[feature] = column.zero_bin, 1.0
        if column.storage != SPARSE:
            for place in range(bins[feature]):
                counts[place] = 0
            best = 0
            for row in range(0, columns.rows, step):
                found = _read_bin(column_data(columns, feature), column.storage, row)
                counts[found] += 1
                if counts[found] > counts[best]:
                    best = found
            common[feature], share[feature] = best, counts[best] * step / columns.rows


@kernel
def _fill_panels(
    columns: BinnedColumns, layout: HistogramLayout, panels: Array, start: int, stop: int
) -> None:
    width, features = panels.shape[2], pointer(layout.features, 0)
    for first in range(start, stop, 8 * WORD):
        for place in range(layout.panel_groups * LANES):
            if features[place] != UNUSED:
                source = column_data(columns, features[place])
                target = pointer(panels, place // width * columns.rows * width + place % width)
                for row in range(first, min(stop, first + 8 * WORD)):
                    target[row * width] = source[row]


@kernel
def _fill_lists(
    columns: BinnedColumns,
    layout: HistogramLayout,
    cursors: Array,
    lists: Array,
    start: int,
    stop: int,
) -> None:
    """Append each row's cells at its cursor. With empty `lists`, only move the cursors."""
    features, commons = pointer(layout.features, 0), pointer(layout.common, 0)
    for place in range(layout.panel_groups * LANES, len(layout.groups) * LANES):
        if features[place] == UNUSED:
            continue
        group, column = layout.groups[place // LANES], columns.info[features[place]]
        first_cell, stride = group.start + place % LANES, 1 if group.kind == CATEGORICAL else LANES
        data = column_data(columns, features[place])
        if column.storage == SPARSE:
            entries = pointer_as(data, np.int64)
            at = count_below(entries, column.stored, start << 16)
            while at < column.stored and entries[at] >> 16 < stop:
                row, found = entries[at] >> 16, entries[at] & 0xFFFF
                _append(cursors, lists, row, first_cell + found * stride)
                at += 1
            continue
        for first in range(start, stop, WORD):
            if column.storage == WIDE:
                others = to_bits(load(pointer_as(data, np.uint16), first, WORD) != commons[place])
            else:
                others = to_bits(load(data, first, WORD) != commons[place])
            while others and first + lowest_bit(others) < stop:
                row = first + lowest_bit(others)
                found = _read_bin(data, column.storage, row)
                _append(cursors, lists, row, first_cell + found * stride)
                others &= others - 1


@inline
def _append(cursors: Array, lists: Array, row: int, cell: int) -> None:
    cursor = pointer(cursors, row)
    if len(lists):
        pointer(lists, 0)[cursor[0]] = cell
    cursor[0] += 1
