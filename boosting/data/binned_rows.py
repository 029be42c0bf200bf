"""The binned table by rows, and the histogram that those rows add up to.

A histogram is a run of int64 cells, in groups. A numeric group interleaves eight features, one
cache line for each bin, so that one vector scans all eight.
Its lines come in pairs. A categorical group is one feature.

A feature whose values vary is a byte of a panel, a matrix of up to 32 columns, and so is a bundle
of few-valued ones. Every other feature is listed: each row has a list of cells. Both a list and the
spreading of a bundle leave out each feature's commonest bin.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from boosting.arrays import WORD, Array, aligned, offsets, word_count
from boosting.data.binned_columns import NARROW, SPARSE, WIDE, BinnedColumns, column_data
from boosting.data.binning import Cuts
from boosting.data.bundles import Bundle, find_bundles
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

# The last two have a bit for each lane that holds a bundle, or that the rows list.
GROUP = np.dtype([(name, np.int64) for name in ("start", "lines", "kind", "bundles", "listed")])

_LISTED_SHARE = 0.6  # List a feature when its commonest bin holds more of the rows than this.
_LIST_COST = 1.3  # Of an entry in a list, against a byte of a panel.
_EVEN_SLACK = 10  # Pad all lists to the longest if that adds at most this many cells to a row.
_LANE_BITS = 1 << np.arange(LANES)
_SAMPLE_ROWS = 2048
_TASK_CELLS = 2**21


class HistogramLayout(NamedTuple):
    groups: Array  # GROUP: those in panels first, in panel order.
    features: Array  # int64 (group, lane): the feature there, or UNUSED.
    common: Array  # int64 (group, lane): the bin that the lists leave out.
    directions: Array  # float64 (group, lane): the monotone constraint.
    places: Array  # int64 per feature: group x LANES + lane.
    spread: Array  # uint32 (step, 2): a cell of a bundle, and the cell that it is added to.
    panel_groups: int
    cells: int  # The length of a histogram, whose last CHUNK cells take the padding.


class BinnedRows(NamedTuple):
    panels: Array  # uint8 (panel, row, byte)
    list_width: int  # The length of every list, if they are even; otherwise 0.
    list_starts: Array  # Of uneven lists: int64 per row, in chunks.
    lists: Array  # uint32


def useful_bundles(columns: BinnedColumns, cuts: Cuts, max_depth: int) -> list[Bundle]:
    """Every node pays for spreading each code, so deep trees on few rows can afford few."""
    share = _commonest_bins(columns, cuts)[1]
    is_listed = (cuts.levels >= 0) | (share > _LISTED_SHARE)
    costs = np.where(is_listed, _LIST_COST * np.where(share > _LISTED_SHARE, 1 - share, 1), 1)
    found = find_bundles(columns, cuts.bin_counts, columns.rows >> min(max_depth or 9, 9))
    return [bundle for bundle in found if costs[bundle.features].sum() > 1]


def plan_layout(
    columns: BinnedColumns, cuts: Cuts, directions: Array, bundles: Sequence[Bundle] = ()
) -> HistogramLayout:
    bins, (common, share) = cuts.bin_counts, _commonest_bins(columns, cuts)
    categorical, is_alone = cuts.levels >= 0, np.ones(len(bins), bool)
    is_alone[[feature for bundle in bundles for feature in bundle.features]] = False
    in_panel = (columns.info["storage"] == NARROW) & ~categorical & is_alone
    skewed = in_panel & (share > _LISTED_SHARE)
    if (
        skewed.sum() > CHUNK // 2 or not in_panel[is_alone].all()
    ):  # Or lists cost more than they save.
        in_panel &= ~skewed

    def in_lanes(chosen: Array, spare: int = 0) -> Array:
        """Features with about as many bins share a group, since it has lines for the most."""
        ordered = np.flatnonzero(chosen)[np.argsort(-bins[chosen], kind="stable")]
        spare += -(len(ordered) + spare) % LANES
        return np.append(ordered, np.full(spare, UNUSED)).reshape(-1, LANES)

    singles = np.full((categorical.sum(), LANES), UNUSED)
    singles[:, 0] = np.flatnonzero(categorical)
    parts = [in_lanes(in_panel, len(bundles)), in_lanes(~in_panel & ~categorical), singles]
    features = np.concatenate(parts).astype(np.int64)
    used = features != UNUSED
    sizes, holds_bundle = np.where(used, bins[features], 0), np.zeros_like(used)
    bundle_places = np.arange(len(bundles)) + in_panel.sum()
    sizes.flat[bundle_places] = [len(bundle.bins) for bundle in bundles]
    holds_bundle.flat[bundle_places] = True
    groups, most = np.empty(len(features), GROUP), sizes.max(axis=1)
    groups["kind"] = np.repeat([IN_PANEL, LISTED, CATEGORICAL], [len(part) for part in parts])
    groups["lines"] = np.where(groups["kind"] == CATEGORICAL, -(-most // LANES), most + most % 2)
    groups["bundles"] = holds_bundle @ _LANE_BITS
    groups["listed"] = (used & (is_alone & ~in_panel)[features]) @ _LANE_BITS
    starts = offsets(groups["lines"] * LANES)
    groups["start"] = starts[:-1]
    places = np.empty(len(bins), np.int64)
    places[features[used]] = np.flatnonzero(used)

    def cells(place: Array, found: Array) -> Array:
        group = groups[place // LANES]
        return (
            group["start"]
            + place % LANES
            + found * np.where(group["kind"] == CATEGORICAL, 1, LANES)
        )

    spread = [np.empty((0, 2), np.int64)]
    for place, (members, _, found) in zip(bundle_places, bundles, strict=True):
        code, member = np.nonzero(found != common[members])
        targets = cells(places[members][member], found[code, member])
        spread.append(np.column_stack([cells(place, code), targets]))
    return HistogramLayout(
        groups,
        features,
        np.where(used, common[features], 0),
        np.where(used, directions[features], 0.0),
        places,
        np.concatenate(spread).astype(np.uint32),
        len(parts[0]),
        int(starts[-1]) + CHUNK,
    )


def _commonest_bins(columns: BinnedColumns, cuts: Cuts) -> tuple[Array, Array]:
    bins = cuts.bin_counts
    common, share = np.empty(len(bins), np.int64), np.empty(len(bins))
    _find_common(columns, bins, np.empty(bins.max(), np.int64), common, share)
    return common, share


def arrange_rows(
    columns: BinnedColumns, layout: HistogramLayout, threads: int, bundles: Sequence[Bundle] = ()
) -> BinnedRows:
    width = min(layout.panel_groups, PANEL_GROUPS) * LANES
    shape = -(-layout.panel_groups // PANEL_GROUPS), columns.rows, width
    panels = aligned(shape, np.uint8, zeroed=True)
    places = np.flatnonzero(layout.groups["bundles"][:, None] & _LANE_BITS)
    for place, bundle in zip(places, bundles, strict=True):
        panels[place // width, :, place % width] = bundle.codes
    step = max(1, _TASK_CELLS // len(layout.places) // WORD) * WORD
    for_ranges(partial(_fill_panels, columns, layout, panels), columns.rows, step, threads)
    if not layout.groups["listed"].any():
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
        if not layout.groups[place // LANES].listed >> place % LANES & 1:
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
