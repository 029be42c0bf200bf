"""A column for each category of a child column: pivots, and bags of codes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from features._core.arguments import fit_mask
from features._core.columns import numbers_in
from features._core.compiler import kernel
from features._core.keys import as_list
from features._core.results import check_size, with_match_rate
from features._core.times import Duration
from features._ranges.join import Join
from features._ranges.matching import By, Keys
from features._ranges.ranges import Ranges
from features._ranges.statistics import ADDITIVE
from features._ranges.windows import Aggregation, Windows, summarise
from features.expressions import Expression
from features.relational.partitions import CategoryCodes, PartitionedJoin
from features.source import Source, named_values
from features.steps import pooled, traits


@traits(by_key=True, options=["statistic", "windows", "half_lives"])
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
    """A column for each category of the child rows, such as the count of each diagnosis code.

    Args:
        table: The rows that get the new columns.
        source: The side table: a `Source`, or a data frame if there is no cutoff.
        by: The key: a column, a list of them, or a mapping from `table`'s columns to `source`'s.
        column: The source's column or SQL expression that holds the categories.
        values: The column or SQL expression to summarise. By default, rows are counted.
        statistic: Any one of `aggregate`.
        min_support: A category is kept if this many `fit` rows have a child row with it.
        max_columns: Of those, the best supported are kept. None keeps all.
        windows: Durations that reach back from the cutoff, as in `aggregate`.
        half_lives: For the `ewm` statistics, as in `aggregate`.
        where: An SQL condition that the source's rows must meet.
        cutoff: When each row is predicted, as a column or SQL. Only rows known before then count.
        fit: A boolean mask of the rows that choose the categories. By default, all of them.

    Returns:
        float32 columns such as `code_a_count`, in the order of the categories.

    Examples:
        >>> claims = pd.DataFrame({"patient": [1, 1, 1, 2], "code": ["b", "a", "b", "b"]})
        >>> pivot(pd.DataFrame({"patient": [1, 2]}), claims, "patient", "code")
           code_a_count  code_b_count
        0           1.0           2.0
        1           0.0           1.0
    """
    if min_support < 1 or (max_columns is not None and max_columns < 1):
        raise ValueError("min_support and max_columns must be at least 1")
    partitions, levels = PartitionedJoin(table, source, by, where, cutoff), CategoryCodes()

    @lru_cache(maxsize=1)  # A source in memory is gone through once.
    def children(join: Join) -> tuple[np.ndarray, Ranges, np.ndarray]:
        title, found = named_values(join.source, column)
        codes = levels.codes(found.to_frame(title))
        return codes, *first_occurrences(join, codes, len(levels.values))

    # Support is counted over all partitions first, and the columns are filled in a second pass.
    support, fit, matched = np.zeros(0), fit_mask(table, fit), np.zeros(len(table), bool)
    for rows, join in partitions:
        codes, firsts, _ = children(join)
        own = _support(firsts, codes, len(levels.values), fit[rows])
        support = own + np.pad(support, (0, len(own) - len(support)))
        matched[rows] = firsts.sizes > 0
    ((title, seen),) = levels.values.items()
    kept = _best_levels(seen, support, min_support, max_columns)
    layers = max(len(as_list(windows)), 1) * max(len(as_list(half_lives)), 1)
    advice = "raise min_support or lower max_columns"
    check_size(f"a pivot on {column!r}", len(table), len(kept) * layers, advice)
    places = np.full(len(seen), -1)
    places[kept] = np.arange(len(kept))

    empty = 0 if statistic in ADDITIVE else np.nan
    blocks: dict[str, np.ndarray] = defaultdict(
        lambda: np.full((len(kept), len(table)), empty, np.float32)
    )
    for rows, join in partitions:
        codes, firsts, cells = children(join)
        parents, sources = firsts.keeping(places[codes[firsts.rows]] >= 0).pairs()
        cells = np.where(places[codes] >= 0, cells, np.int32(-1)) if len(places) else cells
        keys = Keys(cells[sources], cells, int(cells.max(initial=-1)) + 2)
        wanted = Aggregation.of(join.source, values or "*", statistic)
        spans = Windows(windows, half_lives=half_lives)
        targets = places[codes[sources]], np.arange(len(table))[rows][parents]
        for name, found in summarise(join.regrouped(keys, parents), [wanted], spans).columns:
            with np.errstate(over="ignore"):
                blocks[name][targets] = numbers_in(pd.Series(found, name=values), "a pivot")
    stems = [f"{title}_{_level_name(level)}" for level in seen.iloc[kept].tolist()]
    frames = [
        pd.DataFrame(block.T, table.index, [f"{stem}_{name}" for stem in stems], copy=False)
        for name, block in blocks.items()
    ]
    return with_match_rate(pd.concat(frames, axis=1), matched)


def first_occurrences(join: Join, codes: np.ndarray, size: int) -> tuple[Ranges, np.ndarray]:
    """The eligible rows with each code once, and a number for each source row's (key, code).

    A code of -1 is missing, and so is the number of a row without a key or a code.
    """
    eligible = join.eligible
    firsts, cells = _number_cells(eligible.rows, eligible.starts, codes, size)
    return eligible.keeping(firsts), cells


@kernel
def _number_cells(
    rows: np.ndarray, starts: np.ndarray, codes: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows come key by key, so a code is new to a key if its latest cell is from before it."""
    firsts, cells = np.zeros(len(rows), np.bool_), np.full(len(codes), -1, np.int32)
    latest, count = np.full(size, -1, np.int32), 0
    for key in range(len(starts) - 1):
        earlier = count
        for position in range(starts[key], starts[key + 1]):
            code = codes[rows[position]]
            if code >= 0:
                if latest[code] < earlier:
                    latest[code], firsts[position] = count, True
                    count += 1
                cells[rows[position]] = latest[code]
    return firsts, cells


def _best_levels(
    levels: pd.Series, support: np.ndarray, min_support: int, max_columns: int | None
) -> np.ndarray:
    """In the order of their values, which also settles ties: that of the rows must not."""
    ranks = pd.factorize(pd.Index(levels.tolist()), sort=True)[0]
    best = np.lexsort((ranks, -support))[:max_columns]
    best = best[support[best] >= min_support]
    return np.asarray(best[np.argsort(ranks[best])])


def _support(firsts: Ranges, codes: np.ndarray, size: int, fit: np.ndarray) -> np.ndarray:
    low, high = firsts.low[fit], firsts.high[fit]
    length = len(firsts.rows) + 1
    parents = np.cumsum(np.bincount(low, minlength=length) - np.bincount(high, minlength=length))
    return np.bincount(codes[firsts.rows], parents[:-1], size)


def _level_name(level: object) -> str:
    """A missing value turns a column of integers into floats, which must not rename them."""
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)
