"""Keys that name a period of the rows' time, such as a season, however they are spelt."""

import numpy as np
import pandas as pd

from pipeline.data.column_names import is_period_name

_MOST_OVERLAP = 1.5  # how many periods are running at a row's time, on average
_FEWEST_ROWS = 20  # in a period whose name does not say that it is one


def follow_in_time(keys: pd.DataFrame, times: pd.Series) -> bool:
    """A year's rows do, and a month's do not if train has several years."""
    ranks = times.rank(pct=True)
    groups = ranks.groupby([keys[name] for name in keys])
    is_named = all(map(is_period_name, keys)) or keys.iloc[:, 0].equals(times)
    if groups.ngroups < 2 or not (is_named or groups.ngroups <= len(keys) / _FEWEST_ROWS):
        return False
    ordered = np.sort(ranks.dropna())
    first = np.searchsorted(ordered, groups.quantile(0.01).dropna())  # A few rows may be misdated.
    last = np.searchsorted(ordered, groups.quantile(0.99).dropna(), side="right")
    return bool((last - first).sum() <= _MOST_OVERLAP * len(ordered))
