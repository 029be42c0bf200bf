"""Times as plain numbers that kernels can compare."""

from typing import Any

import numpy as np
import pandas as pd


def instants(**columns: Any) -> list[np.ndarray]:
    """Each column as floats, NaN where missing: microseconds for dates, else its own numbers.

    The columns are to be compared, so they must be of one kind. Their keywords name them in errors.
    """
    series = {name: pd.Series(column) for name, column in columns.items()}
    kinds = {name: _kind(name, column) for name, column in series.items()}
    if len(set(kinds.values())) > 1:
        found = ", ".join(f"{name} holds {kind}" for name, kind in kinds.items())
        raise ValueError(f"times cannot be compared: {found}")
    return [_floats(column) for column in series.values()]


def _kind(name: str, column: pd.Series) -> str:
    if column.dtype.kind == "M":
        return "dates with a time zone" if column.dt.tz else "dates without a time zone"
    if column.dtype.kind in "iuf":
        return "numbers"
    raise ValueError(f"{name} must hold dates or numbers, not {column.dtype}")


def _floats(column: pd.Series) -> np.ndarray:
    if column.dtype.kind != "M":
        return column.to_numpy(np.float64, na_value=np.nan)
    ticks = column.to_numpy("datetime64[us]")
    return np.where(np.isnat(ticks), np.nan, ticks.view(np.int64))
