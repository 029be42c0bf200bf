"""Parting a tile of rows in shared memory, so that global memory is read and written in runs.

A tile holds each row's number if it belongs to the first part, and else that number's complement.
"""

from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.cuda import simt
from boosting.cuda.blocks import scan
from boosting.cuda.simt import BLOCK_BYTES, THREADS, TILE_ROWS, device

SPAN = TILE_ROWS // THREADS  # A thread's rows in a tile.
_MARKED = BLOCK_BYTES // 4
_PARTED = _MARKED + TILE_ROWS + THREADS
TILE_BYTES = 4 * (_PARTED + TILE_ROWS)  # The shared memory that a kernel needs for this.


@device
def four_rows(rows: Array, first: int, step: int) -> tuple[Any, Any, Any, Any]:
    """Read together, so that the loads overlap. Past the end, the last row stands in."""
    last = len(rows) - 1
    return (
        np.uint32(rows[np.uint32(first)]),
        np.uint32(rows[np.uint32(min(first + step, last))]),
        np.uint32(rows[np.uint32(min(first + 2 * step, last))]),
        np.uint32(rows[np.uint32(min(first + 3 * step, last))]),
    )


@device
def mark(tile: Array, place: int, row: int, is_first: bool) -> None:
    # A gap after each thread's run keeps the runs from starting in the same bank.
    tile[np.uint32(_MARKED + place + place // SPAN)] = row if is_first else ~row


@device
def part(shared: Array, tile: Array, count: int) -> Any:
    """All threads must call, once `count` rows are marked. Returns the size of the first part."""
    simt.barrier()
    start, own, firsts = simt.thread() * SPAN, _MARKED + simt.thread() * (SPAN + 1), 0
    for step in range(SPAN):
        firsts += 1 if start + step < count and tile[own + step] >= 0 else 0
    before, total = scan(shared, firsts)
    first, second = _PARTED + before, _PARTED + total + start - before
    for step in range(SPAN):
        if start + step < count:
            row = tile[own + step]
            tile[np.uint32(first if row >= 0 else second)] = max(row, ~row)
            first, second = (first + 1, second) if row >= 0 else (first, second + 1)
    simt.barrier()
    return total


@device
def parted(tile: Array, place: int) -> Any:
    """The rows of the first part and then those of the second, each in their former order."""
    return tile[np.uint32(_PARTED + place)]
