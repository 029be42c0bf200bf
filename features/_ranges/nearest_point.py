"""The closest point within each range."""

import numpy as np
import pandas as pd

from features._core.arguments import one_of
from features._core.columns import numbers_in
from features._core.compiler import kernel
from features._ranges.ranges import Ranges

_EARTH_RADIUS = 6371.0088  # the mean, in kilometres
_BLOCK = 512  # Fewer points are quicker to scan than to put in a tree.


def points(axes: list[pd.Series], metric: str) -> np.ndarray:
    """As (rows, axes), in a space where the straight line ranks points as `metric` does."""
    one_of("metric", metric, ["haversine", "euclidean"])
    if not axes or (metric == "haversine" and len(axes) != 2):
        raise ValueError("give the coordinates; for haversine, a latitude and a longitude")
    values = np.column_stack([numbers_in(axis, "a coordinate") for axis in axes])
    if metric == "euclidean":
        return values
    for axis, bound in zip(axes, (90, 360), strict=True):
        if (axis.abs() > bound).any():
            raise ValueError(
                f"{axis.name!r} goes beyond {bound} degrees; give the latitude and then the "
                "longitude, or use the euclidean metric"
            )
    latitude, longitude = np.radians(values.T)
    across = np.cos(latitude)
    return np.column_stack(
        [across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)]
    )


def distances(squares: np.ndarray, metric: str) -> np.ndarray:
    line = np.sqrt(squares)
    return line if metric == "euclidean" else 2 * _EARTH_RADIUS * np.arcsin(np.minimum(line / 2, 1))


def closest(ours: np.ndarray, theirs: np.ndarray, ranges: Ranges) -> tuple[np.ndarray, np.ndarray]:
    """Each range's closest position and squared distance; the latest of the rows at one place.

    A range is a few aligned blocks, each with a k-d tree that ranges share, and two loose ends.
    """
    best = np.full(len(ours), -1), np.full(len(ours), np.inf)
    start, everyone = ranges.starts[ranges.keys], np.arange(len(ours))
    first, last = -((start - ranges.low) // _BLOCK), (ranges.high - start) // _BLOCK
    head = np.minimum(start + first * _BLOCK, ranges.high)
    _scan(ours, theirs, everyone, ranges.low, head, *best)
    _scan(ours, theirs, everyone, np.maximum(start + last * _BLOCK, head), ranges.high, *best)
    width = _BLOCK
    while (unfinished := first < last).any():
        left, right = (np.flatnonzero(unfinished & (end % 2 == 1)) for end in (first, last))
        rows = np.concatenate([left, right])
        blocks = start[rows] + width * np.concatenate([first[left], last[right] - 1])
        for block, members in pd.Series(rows).groupby(blocks).indices.items():
            asking = rows[members]
            found = block + _in_block(ours[asking], theirs[block : block + width])
            _scan(ours, theirs, asking, found, found + 1, *best)
        first, last, width = (first + 1) // 2, last // 2, 2 * width
    return best


def _in_block(ours: np.ndarray, block: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    latest = np.flatnonzero(~pd.DataFrame(block).duplicated(keep="last"))
    return np.asarray(latest[KDTree(block[latest]).query(ours)[1]])


@kernel
def _scan(
    ours: np.ndarray,
    theirs: np.ndarray,
    rows: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    positions: np.ndarray,
    squares: np.ndarray,
) -> None:
    for number, row in enumerate(rows):
        for at in range(low[number], high[number]):
            square = 0.0
            for axis in range(ours.shape[1]):
                square += (ours[row, axis] - theirs[at, axis]) ** 2
            if square < squares[row] or (square == squares[row] and at > positions[row]):
                positions[row], squares[row] = at, square
