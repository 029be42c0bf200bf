"""Plain questions about a column's values, and samples of them that answer sooner."""

import numpy as np
import pandas as pd

_START = 100  # rows, which settle most questions


def is_whole(column: pd.Series) -> bool:
    if column.dtype.kind != "f":
        return column.dtype.kind in "iu"
    values = as_array(column)
    return not any((np.floor(part) < part).any() for part in (values[:_START], values))


def is_constant(column: pd.Series) -> bool:
    """A missing value counts as one."""
    return len(column.array[:_START].unique()) == 1 and column.nunique(dropna=False) == 1


def empty_columns(table: pd.DataFrame) -> list[str]:
    """Those without any value."""
    suspects = table.columns[table.iloc[0].isna()] if len(table) else table.columns
    return [name for name in suspects if pd.isna(table[name].array).all()]


def as_array(numbers: pd.Series) -> np.ndarray:
    """NaN where missing. On a wide table, pandas' own methods cost more to call than to run."""
    if isinstance(numbers.dtype, np.dtype):
        return np.asarray(numbers.values)
    return np.asarray(numbers.to_numpy(np.float64, na_value=np.nan))


def share_outside(numbers: pd.Series, others: pd.Series) -> float:
    """Of those that are present, the share outside the range of `others`; 0 if there are none."""
    values, known = as_array(numbers), as_array(others)
    if not (present := np.count_nonzero(values == values)) or not len(known):
        return float(present > 0)
    inside = np.count_nonzero((values >= np.fmin.reduce(known)) & (values <= np.fmax.reduce(known)))
    return float((present - inside) / present)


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


def are_years(column: pd.Series) -> bool:
    return bool(is_whole(column) and column.count() and column.dropna().between(1800, 2200).all())


def is_halved(train: float, test: float, sampled: float = 1.0) -> bool:
    """Of the shares of rows that have something. A rare thing may be scarcer by chance."""
    return bool(test < train / 2 and train - test > 0.25 * sampled)
