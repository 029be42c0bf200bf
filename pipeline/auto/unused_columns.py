"""The columns that models do without.

Among them are those that only spell out when a row happens. Across a split in time, a month or a
day names one stretch of the past, and models learn it by heart.
"""

import pandas as pd
import xxhash

from features._core.times import wall_clock
from pipeline.auto.main_table import MainTable
from pipeline.data.key_matching import are_disjoint, matched_rows
from pipeline.data.values import at_random, is_constant, is_halved, share_outside
from pipeline.errors import listing

_FEWEST_TWIN_VALUES = 8
_PROBES = 2000
_MOST_OUTSIDE = 0.95
_LEAST_AGREEMENT = 0.7  # A local day is not always the day in UTC.


def find_unused(main: MainTable) -> None:
    time, query = main.time, main.config.competition.query.value
    twins: dict[tuple[int, bytes], str] = {}
    calendar = calendar_columns(main) if main.has_ordered_folds else []
    for name, kind in list(main.kinds.items()):
        train, test, why = main.train[name], main.test[name], None
        if name in (time, query):
            continue
        if kind.name == "constant" or is_constant(train):
            why = "constant"
        elif kind.name == "id":
            why = "different in nearly every row"
        elif kind.name in ("category", "code") and are_disjoint(test, train):
            why = "none of test's values occurs in train"
        elif kind.name in ("number", "code") and share_outside(test, train) > _MOST_OUTSIDE:
            why = "test lies outside train's range"
        elif main.has_ordered_folds and is_halved(train.notna().mean(), test.notna().mean()):
            why = "most of test lacks it"
        elif name in calendar:
            why = "a calendar part of the time; models get only those that recur"
        elif kind.name in ("category", "code") and kind.n_unique >= _FEWEST_TWIN_VALUES:
            codes = xxhash.xxh3_128_digest(pd.factorize(main.both[name])[0].data)
            if (twin := twins.setdefault((kind.n_unique, codes), name)) != name:
                why = f"a duplicate of {twin!r}"
        if why:
            main.leave_out(name, why)
    main.kinds.pop(query or "", None)


def drop_unused(main: MainTable) -> None:
    by_reason: dict[str, list[str]] = {}
    main.unused.pop(main.time or "", None)
    for name, why in main.unused.items():
        by_reason.setdefault(why, []).append(name)
    if by_reason:
        why = "; ".join(f"{listing(names)}: {why}" for why, names in by_reason.items())
        main.config.competition.drop.decide(list(main.unused), why)


def calendar_columns(
    main: MainTable, table: pd.DataFrame | None = None, by: dict[str, str] | None = None
) -> list[str]:
    """The main table's own, or those of a side table that it looks up."""
    time, probes = main.time, at_random(main.both, _PROBES)
    if table is None:
        table = probes[main.of_kind("number", "code")]
    else:
        found = matched_rows(probes, table, by or {})
        probes, table = probes[found >= 0], table.iloc[found[found >= 0]]
    if not time or time not in probes or probes[time].dtype.kind != "M" or probes.empty:
        return []
    when = wall_clock(probes, time).dt
    parts = [when.year, when.quarter, when.month, when.isocalendar().week, when.day]
    values = [part.to_numpy(float) for part in (*parts, when.day_of_year)]

    def agrees(column: pd.Series) -> bool:
        # Beyond what a column that mostly holds one value would by chance.
        chance = column.value_counts().max() / len(column)
        best = max((column.to_numpy(float) == part).mean() for part in values)
        return bool(best - chance > _LEAST_AGREEMENT * (1 - chance))

    numbers = table.select_dtypes("number", exclude="timedelta").dropna(axis=1, how="all")
    return [name for name, column in numbers.items() if agrees(column)]
