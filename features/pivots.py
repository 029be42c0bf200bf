"""A column for each level of a child column: pivots, and bags of codes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from features.aggregates import request
from features.expressions import Expression
from features.limits import check_size
from features.link import Link
from features.matching import By, Keys
from features.ranges import Ranges
from features.selection import fit_mask
from features.series import named, new_columns, numbers_in
from features.source import Source
from features.statistics import ADDITIVE
from features.steps import pooled
from features.times import Duration, as_durations
from features.windows import Windows, summarise


@pooled
def pivot(
    table: pd.DataFrame,
    source: Source | pd.DataFrame,
    by: By,
    column: str,
    values: str | None = None,
    statistic: str = "count",
    min_support: int = 1,
    max_columns: int | None = 1000,
    windows: Duration | Sequence[Duration | None] | None = None,
    half_lives: Duration | Sequence[Duration] = (),
    where: Expression | None = None,
    cutoff: Expression | None = None,
    fit: np.ndarray | None = None,
) -> pd.DataFrame:
    """A statistic of each row's children, for each level of `column`.

    A level's support is the number of rows in `fit` that have an eligible child with it. Of the
    levels with `min_support`, the `max_columns` best supported are kept.

    >>> claims = pd.DataFrame({"patient": [1, 1, 1, 2], "code": ["b", "a", "b", "b"]})
    >>> pivot(pd.DataFrame({"patient": [1, 2]}), claims, "patient", "code")
       code_a_count  code_b_count
    0           1.0           2.0
    1           0.0           1.0
    """
    if min_support < 1 or (max_columns is not None and max_columns < 1):
        raise ValueError("min_support and max_columns must be at least 1")
    link = Link.of(table, source, by, where, cutoff)
    wanted = request(link.source, values or "*", statistic)
    expression, title = named(column, link.source.table.columns)
    codes, levels = _sorted_levels(link.source.evaluate(expression))
    firsts, cells = first_occurrences(link, codes, len(levels))
    support = _support(firsts, codes, len(levels), fit_mask(table, fit))
    best = np.argsort(-support, kind="stable")[:max_columns]
    kept = np.sort(best[support[best] >= min_support])
    layers = max(len(as_durations(windows)), 1) * max(len(as_durations(half_lives)), 1)
    advice = "raise min_support or lower max_columns"
    check_size(f"a pivot on {column!r}", len(table), len(kept) * layers, advice)
    places = np.full(len(levels), -1)
    places[kept] = np.arange(len(kept))
    owners, rows = firsts.keeping(places[codes[firsts.rows]] >= 0).pairs()
    link = link.regrouped(Keys(cells[rows], cells, int(cells.max(initial=-1)) + 2), owners)
    columns = []
    for name, found in summarise(link, [wanted], Windows(windows, half_lives=half_lives)).columns:
        block = np.full((len(kept), len(table)), 0 if statistic in ADDITIVE else np.nan, np.float32)
        with np.errstate(over="ignore"):
            block[places[codes[rows]], owners] = numbers_in(
                pd.Series(found, name=values), "a pivot"
            )
        names = [f"{title}_{_level_name(level)}_{name}" for level in levels[kept]]
        columns.append(pd.DataFrame(block.T, table.index, names, copy=False))
    result = pd.concat(columns, axis=1)
    result.attrs = new_columns(table, [], firsts.sizes).attrs
    return result


def first_occurrences(link: Link, codes: np.ndarray, size: int) -> tuple[Ranges, np.ndarray]:
    """The eligible rows with each code once, and a number for each source row's (key, code).

    A code of -1 is missing, and so is the number of a row without a key or a code.
    """
    usable = (codes >= 0) & (link.keys.source >= 0)
    cells = np.full(len(codes), -1, np.int32)
    cells[usable] = pd.factorize(link.keys.source[usable].astype(np.int64) * size + codes[usable])[
        0
    ]
    ordered = cells[link.eligible.rows]
    first = np.full(cells.max(initial=-1) + 2, len(ordered))
    np.minimum.at(first, ordered, np.arange(len(ordered)))
    kept = np.zeros(len(ordered) + 1, bool)
    kept[first[:-1]] = True
    return link.eligible.keeping(kept[:-1]), cells


def _sorted_levels(values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """By value, since the order of a column's categories may follow that of its rows."""
    codes, levels = pd.factorize(values)
    ranks, ordered = pd.factorize(pd.Index(levels.tolist()), sort=True)
    return np.append(ranks, -1)[codes], ordered


def _support(firsts: Ranges, codes: np.ndarray, size: int, fit: np.ndarray) -> np.ndarray:
    low, high = firsts.low[fit], firsts.high[fit]
    length = len(firsts.rows) + 1
    owners = np.cumsum(np.bincount(low, minlength=length) - np.bincount(high, minlength=length))
    return np.bincount(codes[firsts.rows], owners[:-1], size)


def _level_name(level: object) -> str:
    """A gap turns a column of whole numbers into floats, which must not rename its levels."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)
