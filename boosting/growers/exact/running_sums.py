"""Running sums over the distinct values that one column takes in one node."""

from typing import NamedTuple

from boosting.arrays import Record
from boosting.growers.exact.sorted_columns import ROW
from boosting.growers.exact.workspace import LOOKAHEAD
from boosting.jit.compiler import inline
from boosting.jit.intrinsics import Pointer, prefetch


class RunningSums(NamedTuple):
    """By place, over all places up to it. Place 0 is for missing values, even if there are none."""

    g: Pointer
    h: Pointer
    marks: Pointer  # The place's rank << 32 | the sum of rows.
    plane: int  # The distance from `g` to `h`.


class Tally(NamedTuple):
    sums: RunningSums
    places: int
    entries: Pointer
    listed: int  # How many of the node's rows have an entry.
    common: int  # The place of the others, or `places` if there are no others.


@inline
def tally_column(
    entries: Pointer,
    size: int,
    column: Record,
    node: Record,
    statistics: Pointer,
    sums: RunningSums,
) -> Tally:
    """Read the column's entries, with which the `size` given ones start."""
    g, h, marks, _ = sums
    g[0], h[0], marks[0] = 0, 0, column.missing << 32
    common, listed = _accumulate(entries, 0, size, column.common, statistics, sums, 0)
    if column.common != column.missing:
        g[common + 1], h[common + 1] = g[common], h[common]
        marks[common + 1] = column.common << 32 | listed
        common += 1
    last, listed = _accumulate(entries, listed, size, column.end, statistics, sums, common)
    rest_g, rest_h, rest_rows = node.g - g[last], node.h - h[last], node.rows - listed
    if rest_rows:
        for place in range(common, last + 1):
            g[place] += rest_g
            h[place] += rest_h
            marks[place] += rest_rows
    elif common:
        for place in range(common, last):
            g[place], h[place], marks[place] = g[place + 1], h[place + 1], marks[place + 1]
        last -= 1
    return Tally(sums, last + 1, entries, listed, common if rest_rows else last + 1)


@inline
def _accumulate(
    entries: Pointer,
    at: int,
    size: int,
    end: int,
    statistics: Pointer,
    sums: RunningSums,
    place: int,
) -> tuple[int, int]:
    """Go on from entry `at` and from `place` up to the rank `end`. Returns where both then are."""
    g, h, previous = sums.g[place], sums.h[place], sums.marks[place] & ~ROW
    while at < size and entries[at] < end << 32:
        prefetch(statistics, 2 * (entries[at + LOOKAHEAD] & ROW))
        rank, row = entries[at] & ~ROW, entries[at] & ROW
        g, h = g + statistics[2 * row], h + statistics[2 * row + 1]
        place, previous, at = place + (rank != previous), rank, at + 1
        sums.g[place], sums.h[place], sums.marks[place] = g, h, rank | at
    return place, at


@inline
def rank_at(tally: Tally, place: int) -> int:
    return tally.sums.marks[place] >> 32


@inline
def rows_up_to(tally: Tally, place: int) -> int:
    return tally.sums.marks[place] & ROW if place >= 0 else 0


@inline
def note_threshold(best: Record, tally: Tally, place: int, missing_left: bool) -> None:
    """Make `best` the split that sends the values up to `place` left."""
    if place == tally.places - 1:
        # No threshold lies above every number, so part missing from present the other way round.
        place, missing_left = 0, True
    best.below, best.above = rank_at(tally, place), rank_at(tally, place + 1)
    best.missing_left, best.level_count = missing_left, 0
