"""Statistics across the columns of each row."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from features.steps import rowwise

# fmin and fmax skip missing values and, unlike nanmin and nanmax, do not warn about an empty row.
_STATISTICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sum": lambda values: values.sum(axis=1, where=~np.isnan(values)),
    "min": lambda values: np.fmin.reduce(values, axis=1),
    "max": lambda values: np.fmax.reduce(values, axis=1),
    "nonzero": lambda values: ((values > 0) | (values < 0)).sum(axis=1),
    "missing": lambda values: np.isnan(values).sum(axis=1),
}


@rowwise
def row_statistics(
    table: pd.DataFrame, statistics: Sequence[str], columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """Summarise `columns` (by default every number column) in each row, skipping missing values.

    >>> row_statistics(pd.DataFrame({"a": [1, 0], "b": [2, 5]}), ["sum", "nonzero"])
       row_sum  row_nonzero
    0      3.0            2
    1      5.0            1
    """
    if unknown := [name for name in statistics if name not in _STATISTICS]:
        raise ValueError(f"unknown statistics {unknown}; choose from {', '.join(_STATISTICS)}")
    numbers = table.select_dtypes("number") if columns is None else table[list(columns)]
    if numbers.columns.empty:
        raise ValueError("there are no number columns to summarise")
    values = numbers.to_numpy(dtype=np.float64, na_value=np.nan)
    return pd.DataFrame(
        {f"row_{name}": _STATISTICS[name](values) for name in statistics}, index=table.index
    )
