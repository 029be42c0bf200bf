"""Exact nearest rows under several sets of visible rows at once.

A float32 matrix product only bounds each distance from below. A pair that it cannot rule out is
measured in float64, so that the answer does not depend on blocks, threads or the BLAS library.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from features._core.compiler import kernel

QUERY_BLOCK = 512
_REFERENCE_BLOCK = 2048
_LANES = 32
_FOLDED = 4
_UNDERFLOW = 1e-30


class Points(NamedTuple):
    values: np.ndarray  # (rows, columns)
    units: np.ndarray  # In a fold in which it is visible, a row may not meet its own unit.
    visible: np.ndarray  # (rows, folds)


class Nearest(NamedTuple):
    """Both are (queries, folds, depth), nearest first; infinite where there are too few rows."""

    squares: np.ndarray  # squared distances
    ranks: np.ndarray  # The rows' places in the references, which also break ties.


class _References(NamedTuple):
    factors: np.ndarray  # This block's side of the product.
    points: Points
    ranks: np.ndarray
    penalties: np.ndarray


class NeighbourIndex:
    """The `references` among `points`, in cells that are searched separately."""

    def __init__(
        self,
        points: Points,
        references: np.ndarray,
        cells: list[np.ndarray] | None = None,
        penalties: np.ndarray | None = None,
    ) -> None:
        """Each cell lists places in `references`. `penalties`, (references, folds) and never
        negative, are added to the squared distances."""
        self._points = points
        shape = (len(references), points.visible.shape[1])
        self._penalties = np.zeros(shape) if penalties is None else penalties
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
            for cell in cells or [np.arange(len(references))]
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

    def _block(self, references: np.ndarray, ranks: np.ndarray) -> _References:
        points, scaled, lengths = self._take(references[ranks])
        penalties = np.ascontiguousarray(self._penalties[ranks])
        lengths += penalties.min(axis=1) * self._scale**2 * self._shortened
        factors = np.ascontiguousarray(np.vstack([scaled.T, lengths]), np.float32)
        return _References(factors, points, ranks.astype(np.int32), penalties)


@partial(kernel, fastmath={"reassoc"})
def _select(
    scores: np.ndarray,
    lengths: np.ndarray,
    scale: float,
    queries: Points,
    block: _References,
    found: Nearest,
) -> None:
    """Merge a block into `found`. A score plus its query's length bounds the scaled square.

    The innermost loops call nothing, as a call would count references to its arrays.
    """
    squares, ranks = found
    query_values, query_units, query_visible = queries
    _, (values, units, visible), block_ranks, penalties = block
    folds, last = squares.shape[1], squares.shape[2] - 1
    flags, places = np.zeros(_REFERENCE_BLOCK, np.uint8), np.empty(_REFERENCE_BLOCK + 1, np.uint32)
    for query in range(len(scores)):
        row, offset = scores[query], _UNDERFLOW - lengths[query]
        widest = 0.0  # Beyond this, no fold has a use for a row.
        for fold in range(folds):
            widest = max(widest, squares[query, fold, last])
        # With nothing found yet, the few best come first, so that they rule out the rest.
        low = np.float32(-np.inf)
        high = _guess(row) if widest == np.inf else np.float32(widest * scale + offset)
        while low < high:
            for number in range(_between(row, low, high, flags, places)):
                place = places[number]
                if row[place] > widest * scale + offset:
                    continue
                plain = 0.0
                for column in range(values.shape[1]):
                    plain += (query_values[query, column] - values[place, column]) ** 2
                rank, related = block_ranks[place], units[place] == query_units[query]
                widest = 0.0
                for fold in range(folds):
                    if visible[place, fold] and not (related and query_visible[query, fold]):
                        slot, square = last, plain + penalties[place, fold]
                        while slot >= 0:
                            other, other_rank = squares[query, fold, slot], ranks[query, fold, slot]
                            if other < square or (other == square and other_rank < rank):
                                break
                            if slot < last:
                                squares[query, fold, slot + 1] = other
                                ranks[query, fold, slot + 1] = other_rank
                            slot -= 1
                        if slot < last:
                            squares[query, fold, slot + 1] = square
                            ranks[query, fold, slot + 1] = rank
                    widest = max(widest, squares[query, fold, last])
            low, high = high, np.float32(widest * scale + offset)


@kernel
def _guess(row: np.ndarray) -> np.float32:
    """A score that about `_LANES` rows beat. Any value is correct, and a good one is faster."""
    least = np.full(_LANES * _FOLDED, row[0], np.float32)
    for start in range(0, len(row), len(least)):
        part = row[start : start + len(least)]
        for lane in range(len(part)):
            least[lane] = min(least[lane], part[lane])
    total = np.float32(0)
    for lane in range(_LANES):
        best = least[lane]
        for fold in range(1, _FOLDED):
            best = min(best, least[fold * _LANES + lane])
        total += best
    return np.float32(total / _LANES)


@kernel
def _between(
    row: np.ndarray, low: np.float32, high: np.float32, flags: np.ndarray, places: np.ndarray
) -> int:
    """List the places whose score lies in (low, high]. They are few, so flags go eight at a time,
    and nothing branches on one."""
    for place in range(len(row)):
        flags[place] = (row[place] > low) & (row[place] <= high)
    words = flags.view(np.uint64)
    count = np.uint64(0)
    for word in range((len(row) + 7) // 8):
        bits = words[word]
        if bits:
            for byte in range(8):
                places[count] = 8 * word + byte
                count += (bits >> np.uint64(8 * byte)) & np.uint64(1)
    return np.int64(count)  # type: ignore[return-value]
