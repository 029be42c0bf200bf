"""Sets of rows, and how a split parts them.

A set is a list of (first row, mask) pairs, one for each word of 64 rows that it touches. One vector
comparison splits a whole word, so large nodes cost far less than a step for each row, and small
ones no more.
"""

from typing import NamedTuple

import numpy as np

from boosting.arrays import WORD, Record
from boosting.data.binned_columns import NARROW, SPARSE, BinnedColumns, column_data
from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import (
    Pointer,
    count_bits,
    lowest_bit,
    pointer_as,
    prefetch,
    stack_array,
    widen,
)
from boosting.jit.sorting import count_below
from boosting.jit.vectors import (
    can_compress,
    compress,
    convert,
    first_lanes,
    from_bits,
    lane_numbers,
    load,
    look_up,
    splat,
    store,
    to_bits,
)

LIST_SLACK = 2 * WORD  # `list_rows` may write this far past its limit.
_AHEAD = 24
_TABLE = 2**16 + WORD
_SMALL_TABLE = 512  # Bins whose bits fit one vector.


class BinTest(NamedTuple):
    """Which bins of a feature go left."""

    feature: int
    last_bin: int  # Numeric: bins 1 to this.
    missing_left: bool
    levels: Pointer  # Categorical: the codes that do ...
    level_count: int  # ... and how many there are.


class ChildSizes(NamedTuple):
    """Lengths of the two sets that a split makes."""

    left_words: int
    right_words: int
    left_rows: int


@inline
def bin_test(split: Record, last_bin: int, levels: Pointer) -> BinTest:
    return BinTest(
        widen(split.feature), last_bin, split.missing_left, levels, widen(split.level_count)
    )


@inline
def _deal(
    left: Pointer, right: Pointer, parts: ChildSizes, first: int, mask: int, passed: int
) -> ChildSizes:
    """Append a word's rows to each side, without a branch: an empty entry is overwritten later."""
    to_left, to_right = mask & passed, mask & ~passed
    left[2 * parts.left_words], left[2 * parts.left_words + 1] = first, to_left
    right[2 * parts.right_words], right[2 * parts.right_words + 1] = first, to_right
    return ChildSizes(
        parts.left_words + (to_left != 0),
        parts.right_words + (to_right != 0),
        parts.left_rows + count_bits(to_left),
    )


@helper
def partition(
    columns: BinnedColumns, test: BinTest, rows: Pointer, words: int, right: Pointer
) -> ChildSizes:
    """Keep in `rows` those that go left, and move the others to `right`."""
    column, data = columns.info[test.feature], column_data(columns, test.feature)
    if column.storage == SPARSE:
        return _partition_sparse(column, pointer_as(data, np.int64), test, rows, words, right)
    if column.storage == NARROW:
        return _partition_dense(data, test, rows, words, right)
    return _partition_dense(pointer_as(data, np.uint16), test, rows, words, right)


@inline
def _partition_dense(
    bins: Pointer, test: BinTest, rows: Pointer, words: int, right: Pointer
) -> ChildSizes:
    if test.level_count and test.levels[test.level_count - 1] + 2 < _SMALL_TABLE:
        return _partition_few_levels(bins, test, rows, words, right)
    if test.level_count:
        return _partition_levels(bins, test, rows, words, right)
    parts = ChildSizes(0, 0, 0)
    # Subtracting 1 wraps the missing bin round to the top, and so sends it right.
    low = 0 if test.missing_left else 1
    for entry in range(words):
        first, mask = rows[2 * entry], rows[2 * entry + 1]
        prefetch(bins, rows[2 * min(entry + _AHEAD, words - 1)])
        passed = to_bits(load(bins, first, WORD) - low <= test.last_bin - low)
        parts = _deal(rows, right, parts, first, mask, passed)
    return parts


@helper
def _partition_few_levels(
    bins: Pointer, test: BinTest, rows: Pointer, words: int, right: Pointer
) -> ChildSizes:
    bits = stack_array(np.uint16, 32)
    store(bits, 0, splat(np.uint16(0), 32))
    bits[0] = test.missing_left
    for place in range(test.level_count):
        bits[(test.levels[place] + 1) >> 4] |= 1 << ((test.levels[place] + 1) & 15)
    table, parts = load(bits, 0, 32), ChildSizes(0, 0, 0)
    for entry in range(words):
        first, mask = rows[2 * entry], rows[2 * entry + 1]
        passed = 0
        for half in range(0, WORD, 32):
            found = min(convert(load(bins, first + half, 32), np.uint16), _SMALL_TABLE - 1)
            passed |= to_bits(look_up(table, found >> 4) >> (found & 15) & 1 != 0) << half
        parts = _deal(rows, right, parts, first, mask, passed)
    return parts


@helper
def _partition_levels(
    bins: Pointer, test: BinTest, rows: Pointer, words: int, right: Pointer
) -> ChildSizes:
    goes_left = stack_array(np.uint8, _TABLE)
    beyond = test.levels[test.level_count - 1] + 2  # Every bin from here on goes right.
    for first in range(0, beyond + 1, WORD):
        store(goes_left, first, splat(np.uint8(0), WORD))
    goes_left[0] = test.missing_left
    for place in range(test.level_count):
        goes_left[test.levels[place] + 1] = 1
    parts = ChildSizes(0, 0, 0)
    for entry in range(words):
        first, mask = rows[2 * entry], rows[2 * entry + 1]
        passed = 0
        if test.level_count < 2 * count_bits(mask):
            word = load(bins, first, WORD)
            passed = to_bits(word == 0) if test.missing_left else 0
            for place in range(test.level_count):
                passed |= to_bits(word == test.levels[place] + 1)
        else:
            pending = mask
            while pending:
                bit = lowest_bit(pending)
                passed |= widen(goes_left[min(widen(bins[first + bit]), beyond)]) << bit
                pending &= pending - 1
        parts = _deal(rows, right, parts, first, mask, passed)
    return parts


@helper
def _partition_sparse(
    column: Record, stored: Pointer, test: BinTest, rows: Pointer, words: int, right: Pointer
) -> ChildSizes:
    parts = ChildSizes(0, 0, 0)
    zeros_pass = column.zero_bin <= test.last_bin
    at = count_below(stored, column.stored, rows[0] << 16)
    for entry in range(words):
        first, mask = rows[2 * entry], rows[2 * entry + 1]
        passed = -1 if zeros_pass else 0
        while at < column.stored and stored[at] < (first + WORD) << 16:
            row, found = stored[at] >> 16, stored[at] & 0xFFFF
            passes = found <= test.last_bin if found else test.missing_left
            passed ^= widen((passes != zeros_pass) & (row >= first)) << (row & (WORD - 1))
            at += 1
        parts = _deal(rows, right, parts, first, mask, passed)
    return parts


@inline
def list_rows(rows: Pointer, entry: int, stop: int, listed: Pointer, limit: int) -> tuple[int, int]:
    """Write out row numbers from `entry` on, until `limit` is met. Returns (next entry, count)."""
    count = 0
    while entry < stop and count < limit:
        first, mask = rows[2 * entry], rows[2 * entry + 1]
        end = count + count_bits(mask)
        if can_compress():
            bits = compress(lane_numbers(np.uint8, WORD), from_bits(mask, WORD))
            if end - count <= 16:
                store(listed, count, convert(first_lanes(bits, 16), np.uint32) + first)
            else:
                store(listed, count, convert(bits, np.uint32) + first)
        elif mask == -1:
            store(listed, count, lane_numbers(np.uint32, WORD) + first)
        else:
            # Eight at a time, wanted or not, since a branch for each row would be mispredicted.
            while count < end:
                for step in range(8):
                    listed[count + step] = first + lowest_bit(mask)
                    mask &= mask - 1
                count += 8
        entry, count = entry + 1, end
    return entry, count
