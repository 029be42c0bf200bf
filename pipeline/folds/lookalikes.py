"""Rows as points, their nearest neighbours, and the pairs of rows that look alike.

A point holds a row's ranks, which is how trees see it. They are small whole numbers, so that every
distance is exact in float32, and any machine finds the same pairs.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

MOST_COLUMNS = 64
_RANKS = 500
_QUERIES_AT_ONCE = 64
_PART_ROWS, _PASSES = 512, 4


def as_points(table: pd.DataFrame, n_train: int) -> np.ndarray:
    """Numbers are ranked among the first `n_train` rows. A label gets an arbitrary rank."""
    points = np.empty(table.shape, np.float32)
    for place, (_, column) in enumerate(table.items()):
        if column.dtype.kind in "biufM":
            points[:, place] = _ranks(as_numbers(column), n_train)
        else:
            hashes = pd.util.hash_pandas_object(column, index=False).to_numpy()
            points[:, place] = hashes % _RANKS
    return points - _RANKS // 2


def as_numbers(column: pd.Series) -> np.ndarray:
    """NaN where missing. Dates are seconds."""
    if column.dtype.kind == "M":
        return np.asarray((column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds())
    return np.asarray(column.to_numpy(np.float64, na_value=np.nan))


def nearest(points: np.ndarray, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each of `rows`, the nearest row of `among`."""
    others = points[among]
    halves, found = np.square(others).sum(axis=1) / 2, np.empty(len(rows), np.intp)
    for start in range(0, len(rows), _QUERIES_AT_ONCE):
        part = slice(start, start + _QUERIES_AT_ONCE)
        closeness = points[rows[part]] @ others.T
        closeness -= halves
        found[part] = closeness.argmax(axis=1)
    return np.asarray(among[found])


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row: the root mean square difference, as a share of all ranks."""
    return np.asarray(np.sqrt(np.square(first - second).mean(axis=1, dtype=float)) / _RANKS)


def close_pairs(points: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Enough of the pairs within `radius` to connect each cluster, in near-linear time.

    Each row is paired with the nearest row before it in its part of the space. Every pass cuts the
    space, and orders the rows, anew.
    """
    random, pairs = np.random.default_rng(0), []
    later = np.triu(np.full((_PART_ROWS, _PART_ROWS), np.inf, np.float32))
    for _ in range(_PASSES):
        for part in compact_parts(points, random.permutation(len(points)), _PART_ROWS, random):
            own, size = points[part], len(part)
            remoteness = np.square(own).sum(axis=1) / 2 - own @ own.T + later[:size, :size]
            found = remoteness.argmin(axis=1)
            is_close = distances(own, own[found]) <= radius
            pairs.append(np.stack([part[is_close], part[found[is_close]]]))
    first, second = np.hstack(pairs)
    return first, second


def compact_parts(
    points: np.ndarray, rows: np.ndarray, most: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """`rows`, halved across random directions until no part has more than `most`."""
    if len(rows) <= most:
        yield rows
        return
    first, second = points[random.choice(rows, 2, replace=False)]
    order = np.argsort(points[rows] @ (first - second), kind="stable")
    for half in np.array_split(order, 2):
        yield from compact_parts(points, rows[np.sort(half)], most, random)


def _ranks(values: np.ndarray, n_train: int) -> np.ndarray:
    values = np.where(np.isnan(values), -np.inf, values)
    known = np.sort(values[: n_train : max(1, n_train // 100_000)])
    edges = known[(2 * np.arange(_RANKS) + 1) * len(known) // (2 * _RANKS)]
    below = edges.searchsorted(values)
    nearest_edge = np.minimum(below, _RANKS - 1)
    past_ties = edges.searchsorted(edges, "right")[nearest_edge]
    return np.where(edges[nearest_edge] == values, (below + past_ties) // 2, below)
