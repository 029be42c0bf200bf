"""Exact nearest rows under several sets of visible rows at once.

A float32 matrix product only bounds each distance from below. A pair that it cannot rule out is
measured in float64, so that the answer does not depend on blocks, threads or the BLAS library.
"""

from typing import NamedTuple

import numba
import numpy as np

QUERY_BLOCK = 256
_REFERENCE_BLOCK = 2048
_LANES = 16
_UNDERFLOW = 1e-30


class Points(NamedTuple):
    values: np.ndarray  # (rows, columns)
    units: np.ndarray  # In a view in which it is visible, a row may not meet its own unit.
    visible: np.ndarray  # (rows, views)


class Nearest(NamedTuple):
    """Both are (queries, views, depth), nearest first; infinite where there are too few rows."""

    squares: np.ndarray  # squared distances
    ranks: np.ndarray  # The rows' places in the references, which also break ties.


class _Block(NamedTuple):
    factors: np.ndarray  # This block's side of the product.
    points: Points
    ranks: np.ndarray


class Search:
    """The `references` among `points`, in cells that are searched separately."""

    def __init__(self, points: Points, references: np.ndarray, cells: list[np.ndarray]) -> None:
        """Each cell lists places in `references`."""
        self._points = points
        # Centred against cancellation, and scaled against overflow.
        self._centre = points.values[references].mean(axis=0)
        self._scale = 1 / (float(points.values.max() - points.values.min()) or 1.0)
        # Lengths are cut by more than float32 can err, which makes the product a lower bound.
        self._shortened = 1 - (points.values.shape[1] + 8) * 2.0**-23
        self._cells = [
            [
                self._block(references, cell[start : start + _REFERENCE_BLOCK])
                for start in range(0, len(cell), _REFERENCE_BLOCK)
            ]
            for cell in cells
        ]

    def nearest(self, rows: np.ndarray, depth: int) -> Nearest:
        """The nearest rows of each cell, which is the first axis of the result."""
        queries, scaled, lengths = self._take(rows)
        factors = np.column_stack([-2 * scaled, np.ones(len(rows))]).astype(np.float32)
        shape = (len(self._cells), *queries.visible.shape, depth)
        squares, ranks = np.full(shape, np.inf), np.zeros(shape, np.int32)
        buffer = np.empty(len(rows) * _REFERENCE_BLOCK, np.float32)
        for cell, blocks in enumerate(self._cells):
            found = Nearest(squares[cell], ranks[cell])
            for block in blocks:
                scores = buffer[: len(rows) * len(block.ranks)].reshape(len(rows), -1)
                np.matmul(factors, block.factors, out=scores)
                _select(scores, lengths, self._scale**2, queries, block, found)
        return Nearest(squares, ranks)

    def _take(self, rows: np.ndarray) -> tuple[Points, np.ndarray, np.ndarray]:
        points = Points(*(np.ascontiguousarray(field[rows]) for field in self._points))
        scaled = (points.values - self._centre) * self._scale
        return points, scaled, np.square(scaled).sum(axis=1) * self._shortened

    def _block(self, references: np.ndarray, ranks: np.ndarray) -> _Block:
        points, scaled, lengths = self._take(references[ranks])
        factors = np.ascontiguousarray(np.vstack([scaled.T, lengths]), np.float32)
        return _Block(factors, points, ranks.astype(np.int32))


@numba.njit(cache=True, nogil=True)
def _select(
    scores: np.ndarray,
    lengths: np.ndarray,
    scale: float,
    queries: Points,
    block: _Block,
    found: Nearest,
) -> None:
    """Merge a block into `found`. A score plus its query's length bounds the scaled square."""
    squares, ranks = found
    query_values, query_units, query_visible = queries
    values, units, visible = block.points
    views, last = squares.shape[1], squares.shape[2] - 1
    flags = np.zeros(_REFERENCE_BLOCK, np.uint8)
    words = flags.view(np.uint64)
    for query in range(len(scores)):
        row = scores[query]
        offset = _UNDERFLOW - lengths[query]
        limit = _widest(squares, query) * scale + offset
        # With nothing found yet, the few best come first, so that they rule out the rest.
        low, high = np.float32(-np.inf), np.float32(limit if limit < np.inf else _guess(row))
        while True:
            for place in range(len(row)):
                flags[place] = (row[place] > low) & (row[place] <= high)
            for word in range((len(row) + 7) // 8):
                if not words[word]:
                    continue
                for place in range(8 * word, 8 * word + 8):
                    if not flags[place] or row[place] > limit:
                        continue
                    square = _square(query_values, query, values, place)
                    rank, related = block.ranks[place], units[place] == query_units[query]
                    for view in range(views):
                        if not visible[place, view] or (related and query_visible[query, view]):
                            continue
                        slot = last + 1
                        while slot and (square, rank) < (
                            squares[query, view, slot - 1],
                            ranks[query, view, slot - 1],
                        ):
                            slot -= 1
                            if slot < last:
                                squares[query, view, slot + 1] = squares[query, view, slot]
                                ranks[query, view, slot + 1] = ranks[query, view, slot]
                        if slot <= last:
                            squares[query, view, slot], ranks[query, view, slot] = square, rank
                    limit = _widest(squares, query) * scale + offset
            if np.float32(limit) <= high:
                break
            low, high = high, np.float32(limit)


@numba.njit(cache=True, nogil=True, inline="always")
def _widest(squares: np.ndarray, query: int) -> float:
    """The squared distance beyond which no view has a use for a row."""
    widest = 0.0
    for view in range(squares.shape[1]):
        widest = max(widest, squares[query, view, -1])
    return widest


@numba.njit(cache=True, nogil=True, fastmath=True)
def _guess(row: np.ndarray) -> float:
    """A score that about `_LANES` rows beat. Any value is correct, and a good one is faster."""
    total = 0.0
    length = len(row) // _LANES
    for lane in range(_LANES):
        part = row[lane * length : (lane + 1) * length]
        least = row[lane * length]
        for place in range(len(part)):
            least = part[place] if part[place] < least else least
        total += least
    return total / _LANES


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _square(left: np.ndarray, first: int, right: np.ndarray, second: int) -> float:
    total = 0.0
    for column in range(left.shape[1]):
        difference = left[first, column] - right[second, column]
        total += difference * difference
    return total
