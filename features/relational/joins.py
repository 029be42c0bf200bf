"""Columns from one row of another table: by key, by time or by place."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from features._core.columns import named, new_columns, take
from features._core.keys import as_list, key_pairs
from features._core.times import Duration
from features._ranges.matching import By
from features._ranges.nearest_point import closest, distances, points
from features._ranges.ranges import Ranges
from features._ranges.windows import Windows
from features.expressions import Expression, evaluate
from features.relational.link import Link
from features.source import Source
from features.steps import rowwise

Columns = str | Sequence[str] | None  # Names or expressions; by default, all but the keys.


@rowwise
def lookup(
    table: pd.DataFrame,
    source: Source | pd.DataFrame,
    by: By,
    columns: Columns = None,
    where: Expression | None = None,
    cutoff: Expression | None = None,
) -> pd.DataFrame:
    """The columns of the one source row with each row's key.

    >>> planes = pd.DataFrame({"tail": ["N1", "N2"], "seats": [55, 180]})
    >>> lookup(pd.DataFrame({"plane": ["N2", "N9"]}), planes, {"plane": "tail"})
       seats
    0  180.0
    1    NaN
    """
    link = Link.of(table, source, by, where, cutoff)
    _check_unique(link, list(key_pairs(by).values()))
    rows = link.eligible.first_rows()
    return new_columns(table, _fetch(link, by, columns, rows), rows >= 0)


@rowwise
def as_of(
    table: pd.DataFrame,
    source: Source | pd.DataFrame,
    by: By = None,
    columns: Columns = None,
    tolerance: Duration | None = None,
    delay: Duration | None = None,
    where: Expression | None = None,
    cutoff: Expression | None = None,
    age: bool = False,
) -> pd.DataFrame:
    """The latest row known before `cutoff - delay`, and at most `tolerance` before that.

    >>> weather = Source(pd.DataFrame({"hour": [1, 2, 3], "wind": [5, 7, 9]}), known="hour")
    >>> as_of(pd.DataFrame({"at": [1, 3]}), weather, columns="wind", cutoff="at", age=True)
       wind  age
    0   NaN  NaN
    1   7.0  1.0
    """
    link = Link.of(table, source, by, where, cutoff)
    if link.cutoff is None:
        raise ValueError("as_of needs a cutoff")
    if delay is not None and link.cutoff.length(delay) < 0:
        raise ValueError(f"a delay cannot be negative, as {delay!r} is")
    rows = _window(link, Windows(tolerance, delay, link.cutoff)).last_rows()
    found = list(_fetch(link, by, columns, rows))
    if age:
        ages = link.cutoff.values - take(pd.Series(link.clock.values), rows)
        found.append(("age", ages / link.clock.unit))
    return new_columns(table, found, rows >= 0)


@rowwise
def nearest(
    table: pd.DataFrame,
    source: Source | pd.DataFrame,
    coordinates: By,
    columns: Columns = None,
    by: By = None,
    metric: str = "haversine",
    where: Expression | None = None,
    cutoff: Expression | None = None,
    max_distance: float | None = None,
    tolerance: Duration | None = None,
) -> pd.DataFrame:
    """The closest source row, and its `distance`: in kilometres from (latitude, longitude).

    >>> stations = pd.DataFrame({"x": [0, 10], "y": [0, 0], "name": ["west", "east"]})
    >>> nearest(pd.DataFrame({"x": [7], "y": [4]}), stations, ["x", "y"], metric="euclidean")
       name  distance
    0  east       5.0
    """
    link, axes = Link.of(table, source, by, where, cutoff), key_pairs(coordinates)
    ours = points([evaluate(table, axis) for axis in axes], metric)
    theirs = points([link.source.evaluate(axis) for axis in axes.values()], metric)
    ranges = link.eligible if tolerance is None else _window(link, Windows(tolerance))
    ranges = ranges.keeping(np.isfinite(theirs).all(axis=1)[ranges.rows])
    ranges = ranges._replace(high=np.where(np.isfinite(ours).all(axis=1), ranges.high, ranges.low))
    positions, squares = closest(ours, theirs[ranges.rows], ranges)
    rows, distance = ranges.rows_at(positions), distances(squares, metric)
    if max_distance is not None:
        rows[distance > max_distance] = -1
    found = _fetch(link, [*key_pairs(by).values(), *axes.values()], columns, rows)
    distance[rows < 0] = np.nan
    return new_columns(table, [*found, ("distance", distance)], rows >= 0)


def _window(link: Link, windows: Windows) -> Ranges:
    (ranges,) = windows.of(link).values()
    return ranges


def _fetch(link: Link, by: By, columns: Columns, rows: np.ndarray) -> Iterator[tuple[str, Any]]:
    available = link.source.table.columns
    if columns is None:
        columns = [name for name in available if name not in key_pairs(by).values()]
    for column in as_list(columns):
        expression, name = named(column, available)
        yield name, take(link.source.evaluate(expression), rows)


def _check_unique(link: Link, names: list[str]) -> None:
    keys = link.source.table[names]
    keys = (keys if link.wanted is None else keys[link.wanted]).dropna()
    if not names and len(keys) > 1:
        raise ValueError(
            f"a lookup with no key needs one row of {link.source.name}, not {len(keys)}"
        )
    if names and len(repeated := keys[keys.duplicated()].drop_duplicates()):
        examples = repeated.head(3).astype(str).agg(", ".join, axis=1)
        raise ValueError(
            f"{link.source.name} has several rows for {len(repeated):,} of its keys in "
            f"{', '.join(names)}, such as {'; '.join(examples)}: add a key or `where`, "
            "or use aggregate or as_of"
        )
