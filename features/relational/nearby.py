"""What a series' own columns hold just before and after each row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from features._core.arguments import Columns, fit_mask, number_columns
from features._core.keys import as_list
from features._core.times import Duration, duration_name
from features.expressions import evaluate
from features.relational.aggregates import aggregate
from features.relational.lags import lag
from features.source import Source
from features.steps import pooled, traits


@traits(options=["windows", "leads"])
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
        leads: Durations after the row, at each of which the value is taken.
        fit: A boolean mask of the rows to take values from. By default, all of them.

    Returns:
        Columns such as `price_mean_7d` and `price_lead_1d`.

    Examples:
        >>> nearby(pd.DataFrame({"day": [1, 2, 3], "price": [4, 6, 9]}), None, "day", "price", 2, 1)
           price_mean_2  price_lead_1
        0           NaN           6.0
        1           4.0           9.0
        2           5.0           NaN
    """
    values, keys = number_columns(table, columns), as_list(by or ())
    places = [evaluate(table, name) for name in (*keys, time)]
    is_fit = fit_mask(table, fit)
    series = values[is_fit].groupby([each[is_fit] for each in places]).mean().reset_index()
    source, names = Source(series, static=True, time=time), list(values)
    made = [aggregate(table, source, by, dict.fromkeys(names, "mean"), windows, anchor=time)]
    for lead in as_list(leads):
        back = f"-{lead}" if isinstance(lead, str) else -lead
        later = lag(table, source, by, names, [back], time=time)
        made.append(later.set_axis([f"{n}_lead_{duration_name(lead)}" for n in names], axis=1))
    return pd.concat(made, axis=1)
