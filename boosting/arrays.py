"""Array types and allocation shared by the whole engine."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Record = Any  # One element of a structured array; compiled code reads its fields as attributes.

CACHE_LINE = 64
WORD = 64  # Rows are handled in words of 64, so that a set of rows is a list of bit masks.
BLOCK_ROWS = (
    8192  # Floats are summed by blocks, so machines that hold whole ones get the same sums.
)


def aligned(shape: int | tuple[int, ...], dtype: DTypeLike, zeroed: bool = False) -> Array:
    """A new array that starts on a cache line. It costs memory only where it is touched."""
    count = shape if isinstance(shape, int) else math.prod(shape)
    size = count * np.dtype(dtype).itemsize
    raw = (np.zeros if zeroed else np.empty)(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def word_count(rows: int) -> int:
    return -(-rows // WORD)


def padded(values: Array, dtype: DTypeLike = np.float64) -> Array:
    """A copy whose last axis is filled with zeros up to whole words."""
    rows = values.shape[-1]
    result = aligned((*values.shape[:-1], word_count(rows) * WORD), dtype, zeroed=True)
    result[..., :rows] = values
    return result


def block_sums(values: Array) -> Array:
    """The sum of each block of rows."""
    return np.add.reduceat(values, np.arange(0, len(values), BLOCK_ROWS))


def offsets(sizes: Array) -> Array:
    """Where consecutive runs of these sizes start, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
