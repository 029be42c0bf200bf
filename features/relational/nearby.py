"""What a series' own columns hold just before and after each row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from features._core.arguments import Columns, existing, fit_mask, number_columns
from features._core.keys import as_list
from features._core.times import Duration, Times, duration_name
from features._ranges.windows import positive
from features.relational.aggregates import aggregate
from features.relational.lags import lag
from features.source import Source
from features.steps import pooled, traits


@traits(options=["windows", "leads"], takes_copies=True)
@pooled
def nearby(
    table: pd.DataFrame,
    by: str | Sequence[str] | None,
    time: str,
    columns: Columns,
    windows: Duration | Sequence[Duration],
    leads: Duration | Sequence[Duration] = (),
    fit: np.ndarray | None = None,
) -> pd.DataFrame:
    """Recent means and later values of columns that are known in advance, such as promotions.

    Args:
        table: The rows that get the new columns. Those of one key and time count as their mean.
        by: The columns that name a series. None is one series.
        time: The column of each row's time.
        columns: The numbers to take.
        windows: Durations, over each of which the mean is taken up to the row, but without it.
        leads: Durations after the row, at which the value is taken, or else the row's own.
        fit: A boolean mask, by default of all rows. Those in it see no others.

    Returns:
        Columns such as `price_mean_7d` and `price_lead_1d`.

    Examples:
        >>> nearby(pd.DataFrame({"day": [1, 2, 3], "price": [4, 6, 9]}), None, "day", "price", 2, 1)
           price_mean_2  price_lead_1
        0           NaN           6.0
        1           4.0           9.0
        2           5.0           9.0
    """
    values, places = number_columns(table, columns), existing(table, [*as_list(by or ()), time])
    names, is_fit = [name for name in values if name not in places], fit_mask(table, fit)
    rows = table[[*places, *names]].reset_index(drop=True)
    own, others = (rows[mask].groupby(places).mean() for mask in (is_fit, ~is_fit))

    def around(rows: pd.DataFrame, series: pd.DataFrame) -> pd.DataFrame:
        source = Source(series.reset_index(), static=True, time=time)
        made = [aggregate(rows, source, by, dict.fromkeys(names, "mean"), windows, anchor=time)]
        for lead in as_list(leads):
            positive(Times.of(rows[time], "the time"), lead, "a lead")
            back = f"-{lead}" if isinstance(lead, str) else -lead
            later = lag(rows, source, by, names, [back], time=time).set_axis(names, axis=1)
            later = later.fillna(rows[names].astype(float))  # Only test would have such gaps.
            made.append(later.set_axis([f"{n}_lead_{duration_name(lead)}" for n in names], axis=1))
        return pd.concat(made, axis=1)

    both = pd.concat([own[~own.index.isin(others.index)], others])
    parts = [around(rows[is_fit], own), around(rows[~is_fit], both)]
    return pd.concat(parts).sort_index().set_axis(table.index)
