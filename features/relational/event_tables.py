"""Many summaries of each row's events, from which a feature search can choose."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, islice, pairwise

import numpy as np
import pandas as pd

from features._core.columns import numbers_in
from features._core.keys import as_list
from features._core.results import check_size, new_columns
from features._core.threads import in_parallel
from features._core.times import Duration, duration_name
from features._ranges.join import Join
from features._ranges.matching import By
from features._ranges.records import LazyColumn, Records
from features.expressions import Expression
from features.source import Source, as_source, named_values
from features.steps import rowwise, traits

_Named = Iterator[tuple[str, LazyColumn]]
_ROWS = "\trows"  # a column of ones


@traits(by_key=True, options=["windows", "kinds", "most", "keep"])
@rowwise
def event_table(
    table: pd.DataFrame,
    source: Source | pd.DataFrame,
    by: By,
    numbers: str | Sequence[str] = (),
    kinds: Mapping[str, Sequence[object]] | None = None,
    windows: Duration | Sequence[Duration] = "all",
    most: int | None = None,
    keep: Sequence[str] | None = None,
    cutoff: Expression | None = None,
) -> pd.DataFrame:
    """Summarise each row's events in hundreds of ways. docs/relational.md lists them.

    Args:
        table: The rows that get the new columns.
        source: The events: a `Source`, or a data frame if there is no cutoff.
        by: The key: a column, a list, or a mapping to `source`'s names. None matches every row.
        numbers: The source's columns or SQL expressions to summarise.
        kinds: From the source's columns to some of their values. Each value is a kind of event.
        windows: Durations before the cutoff, from the shortest on. The last may be `all`.
        most: How many columns to return at most. The plainest come first.
        keep: The names of the only columns to return.
        cutoff: When each row is predicted, as a column or SQL. Only rows known before then count.

    Returns:
        float32 columns such as `amount_sum_7d`, `amount_change_7d` and `count_7d_if_item_tea`.

    Examples:
        >>> orders = pd.DataFrame({"day": [1, 7, 8], "item": [*"aab"], "amount": [10, 20, 60]})
        >>> event_table(pd.DataFrame({"day": [9]}), Source(orders, known="day"), None, "amount",
        ...             {"item": ["a"]}, [3, "all"], cutoff="day",
        ...             keep=["amount_change_3", "amount_share_3_if_item_a"])
           amount_change_3  amount_share_3_if_item_a
        0             10.0                      0.25
    """
    if not isinstance(kinds or {}, Mapping):
        raise ValueError("kinds must map columns to their values, such as {item: [tea, jam]}")
    join = Join.of(table, as_source(source), by, None, cutoff)
    events = _Events(join, as_list(numbers), kinds or {}, as_list(windows))
    columns = dict(islice(events.columns(), None if keep else most))
    if unknown := [name for name in as_list(keep or ()) if name not in columns]:
        raise ValueError(f"cannot keep {unknown[0]!r}, which is none of the step's columns")
    names = as_list(keep or [*columns])
    check_size("the event table", len(table), len(names), "lower `most`")

    def made(name: str) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = columns[name]().astype(np.float32)
        return np.where(np.isinf(values), np.nan, values)

    matched = events.all.over(_ROWS, "count") > 0
    return new_columns(table, zip(names, in_parallel(made, names), strict=True), matched)


class _Events:
    def __init__(
        self,
        join: Join,
        numbers: list[str],
        kinds: Mapping[str, Sequence[object]],
        windows: list[Duration],
    ) -> None:
        source, self._is_timed = join.source, bool(join.cutoff and join.event_time)
        named = dict(named_values(source, each) for each in numbers)
        values = {name: numbers_in(each, "an event table") for name, each in named.items()}
        times = {role: getattr(source, role) for role in ("known", "time")}
        times = {role: each for role, each in times.items() if each is not None}
        values |= {f"\t{role}": source.evaluate(each).array for role, each in times.items()}
        table = pd.DataFrame(values | {_ROWS: np.ones(len(source.table))}, copy=False)
        own = Source(table, static=source.static, **{role: f"\t{role}" for role in times})
        join = replace(join, source=own)
        self.all, self._numbers = Records(join), list(named)
        self._windows = {
            "" if w == "all" else f"_{duration_name(w)}": w for w in windows or ["all"]
        }
        self._kinds = {}
        for column, chosen in kinds.items():
            labels = source.evaluate(column)
            for kind in as_list(chosen):
                keys = np.where(labels.isin([kind]), join.keys.source, np.int32(-1))
                narrowed = replace(join, keys=join.keys._replace(source=keys))
                self._kinds[f"_if_{column}_{kind}"] = Records(narrowed)

    def columns(self) -> _Named:
        """The plainest first."""
        yield from self._totals(self.all, "", [_ROWS, *self._numbers])
        yield from self._changes()
        for ending, records in self._kinds.items():
            yield from self._totals(records, ending, [_ROWS])
        yield from self._spreads()
        for number in self._numbers:
            for ending, records in self._kinds.items():
                yield from self._totals(records, ending, [number])
        yield from self._ratios()

    def _totals(self, records: Records, ending: str, numbers: list[str]) -> _Named:
        for number in numbers:
            start, total = ("", "count") if number == _ROWS else (f"{number}_", "sum")
            if self._is_timed:
                name = "time_since" if number == _ROWS else "last"
                yield f"{start}{name}{ending}", partial(records.over, number, name)
            for span, window in self._windows.items():
                own, whole = (partial(r.over, number, "sum", window) for r in (records, self.all))
                yield f"{start}{total}{span}{ending}", own
                if number != _ROWS:
                    yield (
                        f"{start}mean{span}{ending}",
                        partial(records.over, number, "mean", window),
                    )
                if records is not self.all:
                    yield f"{start}share{span}{ending}", partial(_ratio, own, whole)

    def _changes(self) -> _Named:
        """Of each window against the next longer one."""
        for (span, short), (_, long) in pairwise(self._windows.items()):
            for number in (_ROWS, *self._numbers):
                start = "count_" if number == _ROWS else f"{number}_"
                late, whole = (partial(self.all.over, number, "sum", w) for w in (short, long))
                yield f"{start}before{span}", partial(_difference, whole, late)
                yield f"{start}growth{span}", partial(_ratio, late, whole)
                if number != _ROWS:
                    means = (partial(self.all.over, number, "mean", w) for w in (short, long))
                    yield f"{start}change{span}", partial(_difference, *means)

    def _spreads(self) -> _Named:
        for span, window in reversed(self._windows.items()):
            for statistic in ("max", "min", "std", *["trend"] * self._is_timed):
                for name in self._numbers:
                    yield (
                        f"{name}_{statistic}{span}",
                        partial(self.all.over, name, statistic, window),
                    )

    def _ratios(self) -> _Named:
        for span, window in reversed(self._windows.items()):
            for below, above in combinations(self._numbers, 2):
                sums = (partial(self.all.over, name, "sum", window) for name in (above, below))
                yield f"{above}_per_{below}{span}", partial(_ratio, *sums)


def _difference(first: LazyColumn, second: LazyColumn) -> np.ndarray:
    return np.asarray(first() - second())


def _ratio(above: LazyColumn, below: LazyColumn) -> np.ndarray:
    return np.asarray(above() / below())
