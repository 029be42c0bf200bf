"""Rows as points, their nearest neighbours, and the pairs of rows that look alike.

A point holds a row's ranks, which is how trees see it. They are small whole numbers, so that
distances between whole rows are exact in float32, and any machine finds the same pairs. Two rows
with different blanks are compared in the columns that both have, and their distance is that at
which whole rows would be as unlikely to meet by chance.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

MOST_COLUMNS = 64
_RANKS = 500
_STRANGERS = _RANKS**2 / 6  # the mean square difference of two random ranks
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
            points[:, place] = np.where(column.isna(), np.nan, hashes % _RANKS)
    return points - _RANKS // 2


def as_numbers(column: pd.Series) -> np.ndarray:
    """NaN where missing. Dates are seconds."""
    if column.dtype.kind == "M":
        return np.asarray(
            (column - pd.Timestamp("1970", tz="UTC" if column.dt.tz else None)).dt.total_seconds()
        )
    return column.to_numpy(np.float64, na_value=np.nan)


def nearest(points: np.ndarray, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each of `rows`, the nearest row of `among`.

    Candidates with the same blanks rank by their squares alone, so only the best of each such run
    needs the costly correction for blanks.
    """
    patterns = np.isnan(points[among]) @ (1 << np.arange(points.shape[1], dtype=np.uint64))
    among, patterns = among[order := np.argsort(patterns, kind="stable")], patterns[order]
    starts = np.flatnonzero(np.r_[True, patterns[1:] != patterns[:-1]])
    stops, samples = np.r_[starts[1:], len(among)], points[among[starts]]
    ours, theirs = _factors(points[rows], points[among])
    found = np.empty(len(rows), np.intp)
    for first in range(0, len(rows), _QUERIES_AT_ONCE):
        part = slice(first, first + _QUERIES_AT_ONCE)
        squares = ours[part] @ theirs.T
        least = np.minimum.reduceat(squares, starts, axis=1)
        runs = _remoteness(least, points[rows[part]], samples).argmin(axis=1)
        bounds = zip(squares, starts[runs], stops[runs], strict=True)
        found[part] = [start + row[start:stop].argmin() for row, start, stop in bounds]
    return among[found]


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row: the root mean square difference, as a share of all ranks."""
    squares, width = np.nansum(np.square(first - second), axis=1, dtype=float), first.shape[1]
    is_alike = (np.isnan(first) == np.isnan(second)).all(axis=1)
    compared = np.isfinite(first - second).sum(axis=1).astype(float)
    as_if_whole = _STRANGERS * np.exp(_log_chance(squares.copy(), compared) / width)
    return np.sqrt(np.where(is_alike, squares / width, as_if_whole)) / _RANKS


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
            ours, theirs = _factors(own, own)
            found = (_remoteness(ours @ theirs.T, own, own) + later[:size, :size]).argmin(axis=1)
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
    first, second = np.nan_to_num(points[random.choice(rows, 2, replace=False)])
    order = np.argsort(_filled(points[rows]) @ (first - second), kind="stable")
    for half in np.array_split(order, 2):
        yield from compact_parts(points, rows[np.sort(half)], most, random)


def _factors(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their product holds each pair's squared distance, in the columns that both rows have."""
    has_missing = np.isnan(first).any(axis=0) | np.isnan(second).any(axis=0)

    def terms(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values = _filled(points)
        whole = np.square(values[:, ~has_missing]).sum(axis=1, keepdims=True)
        present = np.hstack([np.ones_like(whole), np.isfinite(points[:, has_missing])])
        return values, np.hstack([whole, np.square(values[:, has_missing])]), present

    (a, a_squares, a_present), (b, b_squares, b_present) = terms(first), terms(second)
    return np.hstack([-2 * a, a_squares, a_present]), np.hstack([b, b_present, b_squares])


def _remoteness(squares: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Orders the rows of `second` by their distance from each of `first`, whatever their blanks."""
    ours, theirs = (np.isfinite(points).astype(np.float32) for points in (first, second))
    if ours.all() and theirs.all():
        return squares
    compared = ours @ theirs.T
    is_alike = (compared == theirs.sum(axis=1)) & (compared == ours.sum(axis=1, keepdims=True))
    np.putmask(compared, is_alike, first.shape[1])
    return _log_chance(squares, compared)


def _log_chance(squares: np.ndarray, compared: np.ndarray) -> np.ndarray:
    """Up to a factor: that strangers are as near in so many columns. It overwrites `squares`."""
    squares += 1
    squares /= (compared + 1e-3) * _STRANGERS
    return np.multiply(np.log(squares, out=squares), compared, out=squares)


def _filled(points: np.ndarray) -> np.ndarray:
    """A missing value lies in the middle."""
    return np.where(np.isnan(points), 0, points)


def _ranks(values: np.ndarray, n_train: int) -> np.ndarray:
    known = values[: n_train : max(1, n_train // 100_000)]
    if not len(known := np.sort(known[~np.isnan(known)])):
        return np.full(len(values), np.nan)
    edges = known[(2 * np.arange(_RANKS) + 1) * len(known) // (2 * _RANKS)]
    below = edges.searchsorted(values)
    nearest_edge = np.minimum(below, _RANKS - 1)
    past_ties = edges.searchsorted(edges, "right")[nearest_edge]
    ranks = np.where(edges[nearest_edge] == values, (below + past_ties) // 2, below)
    return np.where(np.isnan(values), np.nan, ranks)
