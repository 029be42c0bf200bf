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
from boosting.jit.instruction_sets import CAN_COMPRESS, compress, look_up, set_bits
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
    Vector,
    convert,
    first_lanes,
    from_bits,
    lane_numbers,
    load,
    splat,
    store,
    to_bits,
    where,
)

LIST_SLACK = 2 * WORD  # `list_rows` may write this far past its limit.
_AHEAD = 24
_PAGE = 256  # Bins that differ in their low byte only. Each has a bit in the page's two tables.
_TABLES = (2**16 + _PAGE) // 8
_ROWS_A_PAGE = 3  # Looking up a whole word in one page costs as much as so many single rows.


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


@inline
def _in_page(tables: Pointer, page: int, low_bytes: Vector) -> int:
    """The bits of a word's bins, were they all in this page."""
    lower = look_up(load(tables, 32 * page, 16), low_bytes >> 3 & 15)
    upper = look_up(load(tables, 32 * page + 16, 16), low_bytes >> 3 & 15)
    bit = look_up(splat(np.uint8(1), 16) << (lane_numbers(np.uint8, 16) & 7), low_bytes & 7)
    return to_bits(where(low_bytes < 128, lower, upper) & bit != 0)


@helper
def _partition_levels(
    bins: Pointer, test: BinTest, rows: Pointer, words: int, right: Pointer
) -> ChildSizes:
    tables = stack_array(np.uint8, _TABLES)
    pages = (test.levels[test.level_count - 1] + 1) // _PAGE + 1
    for page in range(pages + 1):  # The last stands for all higher ones.
        store(tables, 32 * page, splat(np.uint8(0), 32))
    tables[0] = test.missing_left
    for place in range(test.level_count):
        listed = test.levels[place] + 1
        tables[listed >> 3] |= 1 << (listed & 7)
    parts = ChildSizes(0, 0, 0)
    for entry in range(words):
        first, mask = rows[2 * entry], rows[2 * entry + 1]
        word, passed = load(bins, first, WORD), 0
        if pages <= 2 or pages * _ROWS_A_PAGE < count_bits(mask):
            high_bytes = convert(convert(word, np.uint16) >> 8, np.uint8)
            for page in range(pages):
                found = _in_page(tables, page, convert(word, np.uint8))
                passed |= found & to_bits(high_bytes == page)
        else:
            pending = mask
            while pending:
                row = lowest_bit(pending)
                own = min(widen(bins[first + row]), pages * _PAGE)
                passed |= (pointer_as(tables, np.int64)[own >> 6] >> (own & 63) & 1) << row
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
        if CAN_COMPRESS:
            bits = compress(lane_numbers(np.uint8, WORD), from_bits(mask, WORD))
            if end - count <= 16:
                store(listed, count, convert(first_lanes(bits, 16), np.uint32) + first)
            else:
                store(listed, count, convert(bits, np.uint32) + first)
        elif end - count > 16:
            for shift in range(0, WORD, 8):
                byte = mask >> shift & 0xFF
                store(listed, count, convert(set_bits(byte), np.uint32) + (first + shift))
                count += count_bits(byte)
        else:
            # Eight at a time, wanted or not, since a branch for each row would be mispredicted.
            while count < end:
                for step in range(8):
                    listed[count + step] = first + lowest_bit(mask)
                    mask &= mask - 1
                count += 8
        entry, count = entry + 1, end
    return entry, count
