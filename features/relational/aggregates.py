"""Statistics of each row's children in another table, as of the row's cutoff."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from features._core.keys import as_list
from features._core.results import new_columns
from features._core.times import Duration
from features._ranges.join import Join, table_times
from features._ranges.matching import By, Keys
from features._ranges.windows import Aggregation, Windows, summarise, summarise_groups
from features.expressions import Expression
from features.source import Source, as_source
from features.steps import rowwise, traits


@traits(by_key=True, options=["statistics", "windows", "half_lives"])
@rowwise
def aggregate(
    table: pd.DataFrame,
    source: Source | pd.DataFrame,
    by: By,
    statistics: Mapping[str, str | Sequence[str]],
    windows: Duration | Sequence[Duration | None] | None = None,
    offset: Duration | None = None,
    anchor: Expression | None = None,
    half_lives: Duration | Sequence[Duration] = (),
    where: Expression | None = None,
    cutoff: Expression | None = None,
    through: Source | pd.DataFrame | None = None,
    through_by: By = None,
    through_where: Expression | None = None,
    then: str | Sequence[str] = ("mean", "max"),
) -> pd.DataFrame:
    """Summarise each row's child rows in a side table, over all the past or over windows of time.

    The statistics are `count`, `distinct`, `sum`, `mean`, `std` (of a sample), `min`, `max`,
    `median` and the quantiles `q0` to `q100`. If the source has a time, there are also `first`,
    `last`, `trend` (the least-squares slope), `time_since` and `time_since_first` (up to the
    anchor), and the exponentially weighted `ewm`, `ewm_sum` and `ewm_count`. Missing values are
    skipped. With no rows, counts and sums are 0 and the others are missing.

    Args:
        table: The rows that get the new columns.
        source: The side table: a `Source`, or a data frame if there is no cutoff.
        by: The key: a column, a list, or a mapping to `source`'s names. None matches every row.
        statistics: From the source's columns or SQL expressions to their statistics. `"*"` stands
            for the rows, and takes `count`, `time_since`, `time_since_first` and `ewm_count`.
        windows: Durations such as `7d`, or `all`. Each ends at `anchor - offset`, or at the cutoff
            if that is earlier, and includes its beginning but not its end.
        offset: A duration by which the windows are moved back.
        anchor: A column or SQL expression from which windows count back. By default, the cutoff.
        half_lives: For the `ewm` statistics, the durations in which a row's weight halves.
        where: An SQL condition that the source's rows must meet.
        cutoff: When each row is predicted, as a column or SQL. Only rows known before then count.
        through: A middle table. `by` then leads to it, and each of its rows gets the statistics.
        through_by: The key that leads from `through` to `source`.
        through_where: An SQL condition that the rows of `through` must meet.
        then: The statistics that summarise the results of each row's middle rows.

    Returns:
        Columns such as `count_7d`, `amount_ewm_3d` and `amount_mean_3w_offset_51w`. An expression
        `amount > 0` is named `amount_gt_0`, unless it ends in `AS name`.

    Examples:
        >>> loans = pd.DataFrame({"account": [1, 1, 2], "day": [5, 9, 9]})
        >>> payments = pd.DataFrame({"account": 1, "day": [1, 5, 7], "amount": [10, 20, 60]})
        >>> aggregate(loans, Source(payments, known="day"), "account",
        ...           {"*": "count", "amount": "mean"}, cutoff="day")
           count  amount_mean
        0      1         10.0
        1      3         30.0
        2      0          NaN
    """
    source = as_source(source)
    if not isinstance(statistics, Mapping) or not statistics:
        raise ValueError("statistics must map columns to statistics, such as {amount: [mean, max]}")
    requests = [Aggregation.of(source, column, names) for column, names in statistics.items()]
    spans = Windows(windows, offset, table_times(table, anchor, "the anchor"), half_lives)
    if through is None:
        if through_by is not None or through_where is not None:
            raise ValueError("through_by and through_where need `through`")
        join = Join.of(table, source, by, where, cutoff)
        return new_columns(table, *summarise(join, requests, spans))
    if not through_by:
        raise ValueError("give `through_by`, the key that leads from `through` to the source")
    upper = Join.of(table, through, by, through_where, cutoff)
    lower = Join.of(upper.source.table, source, through_by, where, upper.cutoff)
    parents, rows = upper.eligible.pairs()
    lower = lower.regrouped(lower.keys._replace(table=lower.keys.table[rows]), parents)
    spans = replace(spans, anchor=spans.anchor and spans.anchor.take(parents))
    inner = summarise(lower, requests, spans)
    keys = Keys.of_parents(parents, len(table))
    return new_columns(table, *summarise_groups(keys, inner.columns, as_list(then)))
