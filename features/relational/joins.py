"""Columns from one row of another table: by key, by time or by place."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd

from features._core.arguments import Columns
from features._core.columns import take
from features._core.keys import as_list, key_pairs
from features._core.results import new_columns
from features._core.times import Duration
from features._ranges.join import Join
from features._ranges.matching import By
from features._ranges.nearest_point import closest, distances, points
from features._ranges.windows import Windows
from features.expressions import Expression, evaluate
from features.source import Source, named_values
from features.steps import rowwise, traits


@traits(by_key=True)
@rowwise
def lookup(
    table: pd.DataFrame,
    source: Source | pd.DataFrame,
    by: By,
    columns: Columns = None,
    where: Expression | None = None,
    cutoff: Expression | None = None,
) -> pd.DataFrame:
    """Join each row to the one source row with its key. A key that the source repeats is an error.

    Args:
        table: The rows that get the new columns.
        source: The side table: a `Source`, or a data frame if there is no cutoff.
        by: The key: a column, a list of them, or a mapping from `table`'s columns to `source`'s.
        columns: The source's columns or SQL expressions to take. By default, all but the key.
        where: An SQL condition that the source's rows must meet.
        cutoff: When each row is predicted, as a column or SQL. Only rows known before then count.

    Returns:
        The columns, missing where no row matches.

    Examples:
        >>> planes = pd.DataFrame({"tail": ["N1", "N2"], "seats": [55, 180]})
        >>> lookup(pd.DataFrame({"plane": ["N2", "N9"]}), planes, {"plane": "tail"})
           seats
        0  180.0
        1    NaN
    """
    join = Join.of(table, source, by, where, cutoff)
    _check_unique(join, list(key_pairs(by).values()))
    rows = join.eligible.rows_at(join.eligible.low)
    return new_columns(table, _fetch(join, by, columns, rows), rows >= 0)


@traits(by_key=True)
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
    """An as-of join: the latest source row that was known before each row's cutoff.

    Args:
        table: The rows that get the new columns.
        source: The side table: a `Source` that says when its rows became known.
        by: The key: a column, a list, or a mapping to `source`'s names. None matches every row.
        columns: The source's columns or SQL expressions to take. By default, all but the key.
        tolerance: How long before `cutoff - delay` the row may have become known, such as `6h`.
        delay: A duration that is taken off the cutoff first.
        where: An SQL condition that the source's rows must meet.
        cutoff: When each row is predicted, as a column or SQL. It must be given.
        age: Whether to add `age`, the time from that row to the cutoff (in days, between dates).

    Returns:
        The columns, missing where no row matches.

    Examples:
        >>> weather = Source(pd.DataFrame({"hour": [1, 2, 3], "wind": [5, 7, 9]}), known="hour")
        >>> as_of(pd.DataFrame({"at": [1, 3]}), weather, columns="wind", cutoff="at", age=True)
           wind  age
        0   NaN  NaN
        1   7.0  1.0
    """
    join = Join.of(table, source, by, where, cutoff)
    if join.cutoff is None:
        raise ValueError("as_of needs a cutoff")
    if delay is not None and join.cutoff.length(delay) < 0:
        raise ValueError(f"a delay cannot be negative, as {delay!r} is")
    (window,) = Windows(tolerance, delay, join.cutoff).of(join).values()
    rows = window.rows_at(window.high - 1)
    found = list(_fetch(join, by, columns, rows))
    if age:
        ages = join.cutoff.values - take(pd.Series(join.window_time.values), rows)
        found.append(("age", ages / join.window_time.unit))
    return new_columns(table, found, rows >= 0)


@traits(by_key=True, options=["metric"])
@rowwise
def nearest(
    table: pd.DataFrame,
    source: Source | pd.DataFrame,
    coordinates: By,
    columns: Columns = None,
    by: By = None,
    metric: Literal["haversine", "euclidean"] = "haversine",
    where: Expression | None = None,
    cutoff: Expression | None = None,
    max_distance: float | None = None,
    tolerance: Duration | None = None,
) -> pd.DataFrame:
    """Join each row to the closest source row. Under a cutoff, the latest at that place wins.

    Args:
        table: The rows that get the new columns.
        source: The side table: a `Source`, or a data frame if there is no cutoff.
        coordinates: A list of columns, or a mapping from `table`'s columns to `source`'s.
        columns: The source's columns or SQL expressions. By default, all but key and coordinates.
        by: A key that the two rows must share, written as `coordinates` is.
        metric: `haversine` takes latitude and longitude in degrees, and gives kilometres.
            `euclidean` takes any number of coordinates.
        where: An SQL condition that the source's rows must meet.
        cutoff: When each row is predicted, as a column or SQL. Only rows known before then count.
        max_distance: Rows further away are no match.
        tolerance: Rows known longer than this before the cutoff are no match.

    Returns:
        The columns and `distance`, missing where no row matches.

    Examples:
        >>> stations = pd.DataFrame({"x": [0, 10], "y": [0, 0], "name": ["west", "east"]})
        >>> nearest(pd.DataFrame({"x": [7], "y": [4]}), stations, ["x", "y"], metric="euclidean")
           name  distance
        0  east       5.0
    """
    join, axes = Join.of(table, source, by, where, cutoff), key_pairs(coordinates)
    ours = points([evaluate(table, axis) for axis in axes], metric)
    theirs = points([join.source.evaluate(axis) for axis in axes.values()], metric)
    (ranges,) = [join.eligible] if tolerance is None else Windows(tolerance).of(join).values()
    ranges = ranges.keeping(np.isfinite(theirs).all(axis=1)[ranges.rows])
    ranges = ranges._replace(high=np.where(np.isfinite(ours).all(axis=1), ranges.high, ranges.low))
    positions, squares = closest(ours, theirs[ranges.rows], ranges)
    rows, distance = ranges.rows_at(positions), distances(squares, metric)
    if max_distance is not None:
        rows[distance > max_distance] = -1
    found = _fetch(join, [*key_pairs(by).values(), *axes.values()], columns, rows)
    distance[rows < 0] = np.nan
    return new_columns(table, [*found, ("distance", distance)], rows >= 0)


def _fetch(join: Join, by: By, columns: Columns, rows: np.ndarray) -> Iterator[tuple[str, Any]]:
    if columns is None:
        columns = [name for name in join.source.table if name not in key_pairs(by).values()]
    for column in as_list(columns):
        name, values = named_values(join.source, column)
        yield name, take(values, rows)


def _check_unique(join: Join, names: list[str]) -> None:
    keys, source = join.source.table[names], join.source.name
    keys = (keys if join.wanted is None else keys[join.wanted]).dropna()
    if not names and len(keys) > 1:
        raise ValueError(f"a lookup with no key needs one row of {source}, not {len(keys)}")
    if names and len(repeated := keys[keys.duplicated()].drop_duplicates()):
        examples = repeated.head(3).astype(str).agg(", ".join, axis=1)
        raise ValueError(
            f"{source} has several rows for {len(repeated):,} of its keys in {', '.join(names)}, "
            f"such as {'; '.join(examples)}: add a key or `where`, or use aggregate or as_of"
        )
