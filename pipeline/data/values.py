"""Plain questions about a column's values, and samples of them that answer sooner."""

import pandas as pd


def is_whole(column: pd.Series) -> bool:
    return column.dtype.kind in "iu" or (column.dtype.kind == "f" and not (column % 1).any())


def naive(times: pd.Series) -> pd.Series:
    """On the column's own wall clock."""
    return times.dt.tz_localize(None)


def are_days(times: pd.Series) -> bool:
    wall = naive(times.dropna())
    return bool((wall == wall.dt.normalize()).all())


def evenly(rows: pd.DataFrame | pd.Series, count: int) -> pd.DataFrame | pd.Series:
    """At least so many, where there are."""
    return rows.iloc[:: max(1, len(rows) // count)]


def at_random(rows: pd.DataFrame | pd.Series, count: int) -> pd.DataFrame | pd.Series:
    """The same ones every time."""
    return rows.sample(min(len(rows), count), random_state=0)
