"""The row of a table that each of another's leads to, however their keys are spelt."""

import numpy as np
import pandas as pd

from pipeline.data.values import is_whole

_START = 30  # rows, in which most columns share a value


def spelled(column: pd.Series) -> pd.Series:
    """Alike for 7, 7.0 and "7", and for a time in any unit."""
    if column.dtype.kind == "M":
        column = column.dt.tz_convert(None) if column.dt.tz else column
        return column.dt.as_unit("us")
    return column.astype("Int64").astype("str") if is_whole(column) else column.astype("str")


def matched_rows(parent: pd.DataFrame, table: pd.DataFrame, by: dict[str, str]) -> np.ndarray:
    """For each of the parent's rows, the last of the table's with its key, or -1."""
    ours, theirs = np.zeros(len(parent), np.int64), np.zeros(len(table), np.int64)
    for left, right in by.items():
        codes, distinct = pd.factorize(table[right])
        own, own_distinct = pd.factorize(parent[left])
        offered, wanted = (spelled(pd.Series(each)) for each in (distinct, own_distinct))
        found = np.append(pd.Index(offered).get_indexer(wanted), -1)[own]
        ours = np.where((ours < 0) | (found < 0), -1, ours * len(distinct) + found)
        theirs = np.where((theirs < 0) | (codes < 0), -2, theirs * len(distinct) + codes)
    last = pd.Series(np.arange(len(table)), theirs).groupby(level=0).last()
    return last.reindex(ours, fill_value=-1).to_numpy()


def is_among(values: pd.Series, others: pd.Series | pd.Index) -> np.ndarray:
    """As `isin`, which walks a text argument in Python."""
    return pd.Index(others).unique().get_indexer(values) >= 0


def are_disjoint(values: pd.Series, others: pd.Series) -> bool:
    """Whether some of `values` are present, and none of those is among the others."""
    starts = (set(column.array[:_START].dropna().tolist()) for column in (values, others))
    if set.intersection(*starts):
        return False
    return bool(len(values := values.dropna()) and not is_among(values, others).any())
