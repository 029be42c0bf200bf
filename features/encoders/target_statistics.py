"""What a category's labels have in common beyond their mean."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from features._core.keys import as_list
from features._core.results import block_frame, check_size
from features._ranges.matching import Keys
from features._ranges.statistics import Statistic
from features._ranges.windows import summarise_groups
from features.encoders.categories import Categories, category_sets, codes_of
from features.labels import Labels
from features.steps import supervised, traits

_STATISTICS = ("median", "std", "min", "max", "distinct")


@traits(options=["statistics"])
@supervised
def target_statistics(
    table: pd.DataFrame,
    labels: Sequence[Labels],
    columns: Categories = None,
    statistics: str | Sequence[str] = ("median", "std"),
    crosses: int = 1,
) -> Iterator[pd.DataFrame]:
    """Statistics of the labels in each row's category, out of fold or from the past.

    Unlike the mean of `target_encode` they are not smoothed, so they suit categories of many rows.
    A category with no label to learn from has a `distinct` of 0, and the rest missing.

    Args:
        table: The rows that get the new columns.
        labels: The target, missing in the rows to predict, or a `Labels`.
        columns: By default, every text or category column. An entry that is a list is a cross.
        statistics: Any of `median`, `std`, `min`, `max`, `distinct`, and quantiles such as `q90`.
            Classes have only `distinct`, the number of them.
        crosses: 2 adds every pair of the single columns, and 3 the triples as well.

    Returns:
        float32 columns `COLUMN_target_STATISTIC`.

    Examples:
        >>> table = pd.DataFrame({"shop": ["a", "a", "a", "b", "a"]})
        >>> target_statistics(table, [1, 2, 9, 4, None], statistics=["median", "max"]).tail(1)
           shop_target_median  shop_target_max
        4                 2.0              9.0
    """
    wanted = _checked(statistics, labels[0])
    sets = category_sets(table, columns, crosses)
    names = [f"{name}_target_{statistic}" for name in sets for statistic in wanted]
    check_size("target_statistics", len(table), len(names), "list fewer columns or statistics")
    groups = [(codes.astype(np.int32), size) for _, codes, size in codes_of(table, sets)]
    for fold in labels:
        block = np.full((len(sets), len(wanted), len(table)), np.nan, np.float32)
        for fit, rows in fold.splits():
            for results, (codes, size) in zip(block, groups, strict=True):
                keys = Keys(codes[rows], codes[fit], size + 1)
                found = dict(summarise_groups(keys, [("", fold.values[fit])], wanted).columns)
                results[:, rows] = [found[name] for name in wanted]
        yield block_frame(block.reshape(len(names), len(table)).T, names, table.index)


def _checked(statistics: str | Sequence[str], labels: Labels) -> list[str]:
    if not (wanted := list(dict.fromkeys(map(str, as_list(statistics))))):
        raise ValueError("the list of statistics is empty")
    for name in wanted:
        if name not in _STATISTICS and Statistic(name).quantile is None:
            choices = ", ".join(_STATISTICS)
            raise ValueError(f"unknown statistic {name!r}; choose from {choices}, or q0 to q100")
        if name != "distinct" and len(labels.classes or ()) > 2:
            raise ValueError(f"classes have no {name}; use distinct, or the step target_encode")
    return wanted
