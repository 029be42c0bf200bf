"""What the rows that share a row's category have in common."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from features._core.arguments import Columns, existing, fit_mask, number_columns, some_of
from features._core.results import block_frame, check_size, unique_names
from features._ranges.matching import Keys
from features._ranges.windows import summarise_groups
from features.encoders.categories import Categories, category_sets, codes_of
from features.steps import pooled, traits

_AGAINST_THE_MEAN = ("difference", "ratio")
_STATISTICS = ("mean", "std", "min", "max", "median", "sum", "distinct", *_AGAINST_THE_MEAN)


@traits(options=["statistics"])
@pooled
def group_statistics(
    table: pd.DataFrame,
    by: Categories,
    columns: Columns = None,
    statistics: str | Sequence[str] = ("mean", "std"),
    crosses: int = 1,
    fit: np.ndarray | None = None,
) -> pd.DataFrame:
    """Statistics over the rows that share a row's category, as `groupby().transform()` gives.

    Missing values are skipped, but a missing category is a group like any other. A group with no
    `fit` row has a `sum` and `distinct` of 0, and the rest missing.

    Args:
        table: The rows that get the new columns.
        by: The columns to group by, each on its own. An entry that is a list is a cross.
        columns: Those to summarise. By default, every numeric column.
        statistics: Any of `mean`, `std`, `min`, `max`, `median`, `sum`, `distinct`, and the row's
            `difference` from or `ratio` to the mean. Alone, `distinct` also takes text.
        crosses: 2 also groups by every pair of the single columns, and 3 by the triples as well.
        fit: A boolean mask of the rows to learn from. By default, all of them.

    Returns:
        float32 columns `COLUMN_STATISTIC_by_GROUP`.

    Examples:
        >>> table = pd.DataFrame({"shop": ["a", "a", "b"], "price": [1, 3, 5]})
        >>> group_statistics(table, "shop", "price", ["mean", "difference"])
           price_mean_by_shop  price_difference_by_shop
        0                 2.0                      -1.0
        1                 2.0                       1.0
        2                 5.0                       0.0
    """
    fit = fit_mask(table, fit)
    if not (statistics := some_of("statistic", statistics, _STATISTICS)):
        raise ValueError("the list of statistics is empty")
    any_type = statistics == ["distinct"] and columns is not None
    chosen = table[existing(table, columns or ())] if any_type else number_columns(table, columns)
    sets = category_sets(table, by, crosses)
    described = {key: [name for name in chosen if name not in sets[key]] for key in sets}
    names = unique_names(
        f"{column}_{statistic}_by_{key}"
        for key in sets
        for column in described[key]
        for statistic in statistics
    )
    if not names:
        raise ValueError("there are no columns to describe, other than those in `by`")
    check_size("group_statistics", len(table), len(names), "list fewer columns or statistics")
    block = np.empty((len(names), len(table)), np.float32)
    targets = iter(block)
    for key, codes, size in codes_of(table, sets):
        # By codes, as a missing key makes a group here but matches nothing in a join.
        keys = Keys(codes.astype(np.int32), np.where(fit, codes, -1).astype(np.int32), size + 1)
        for column in described[key]:
            for values in _describe(chosen[column], keys, statistics):
                next(targets)[:] = values
    return block_frame(block.T, names, table.index)


def _describe(column: pd.Series, keys: Keys, statistics: list[str]) -> list[np.ndarray]:
    is_any_type = statistics == ["distinct"]
    values = column.array if is_any_type else column.to_numpy(np.float64, na_value=np.nan)
    needed = [*dict.fromkeys("mean" if name in _AGAINST_THE_MEAN else name for name in statistics)]
    found = dict(summarise_groups(keys, [("", values)], needed).columns)
    if "mean" in found:
        with np.errstate(invalid="ignore"):  # Infinite values have no difference.
            found["difference"] = values - found["mean"]
            found["ratio"] = values / np.where(found["mean"] == 0, np.nan, found["mean"])
    return [found[name] for name in statistics]
