"""The columns and expressions that may say when a row happens."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pipeline.clock import MOST_UNDATED
from pipeline.errors import UserError
from pipeline.folds.lookalikes import as_numbers
from pipeline.folds.measured.keys import is_named_as_key, label_parts
from pipeline.folds.measured.sample import Sample
from pipeline.folds.measured.shares import SIGMAS
from pipeline.names import PERIODS, is_time_name, quoted, words

_MOST_TIMES, _MOST_TEXTS, _PROBES = 8, 20, 500
_STRAYS = 0.01  # the share of train's times that may be mistakes
# From 1990 to 2100: seconds, and their thousandths down to nanoseconds; 202403; 20240301.
_CLOCK_RANGES = [(6.3e8 * 1000**n, 4.1e9 * 1000**n) for n in range(4)]
_CLOCK_RANGES += [(199_001, 210_012), (19_900_101, 21_001_231)]
# The first day of a year's part. Each has the letters that mark it in a label such as 2024Q3.
_STARTS = {
    "month": ("[-/. ]|[-_ ]?[Mm]", "make_date({year}, {part}, 1)"),
    "quarter": ("[-_ ]?[Qq]", "make_date({year}, 3 * {part} - 2, 1)"),
    "week": ("[-_ ]?[Ww]", "make_date({year}, 1, 1) + 7 * ({part} - 1)"),
}
_MONTH_NAMES = "['%B', '%b']"
# Other dates in labels: 20240301_a, March 2024 and 03/2024.
_LAYOUTS = {
    r"(?:^|\D)((?:19|20)\d{6})(?:\D|$)": "'%Y%m%d'",
    r"^([A-Za-z]{3,9}[ -]\d{4})$": "['%B %Y', '%b %Y', '%B-%Y', '%b-%Y']",
    r"^(\d\d?[-/.]\d{4})$": "['%m/%Y', '%m-%Y', '%m.%Y']",
}
_UNITS = {"yr": "year", "mo": "month", "wk": "week", "qtr": "quarter"}
_UNITS |= {unit: unit for unit in PERIODS}
_PARTS_IN_A_YEAR = {"month": 12, "quarter": 4, "week": 53}


@dataclass(frozen=True, eq=False)
class Time:
    expression: str
    column: pd.Series  # over the sample's table
    values: np.ndarray  # as numbers; NaN for a blank
    is_certain: bool  # by its type or name. Otherwise it may order folds, but is no cutoff.

    @classmethod
    def of(cls, expression: str, sample: Sample, is_certain: bool = True) -> "Time":
        if expression in sample.table or expression not in sample.train:
            column = sample.column(expression)
        else:  # Test lacks it.
            column = sample.train[expression].reset_index(drop=True).reindex(sample.table.index)
        if column.dtype.kind not in "Miuf":
            raise UserError(
                f"The time {expression!r} must hold dates or numbers, not {column.dtype}."
            )
        return cls(expression, column, as_numbers(column), is_certain)

    @property
    def is_date(self) -> bool:
        return bool(self.column.dtype.kind == "M")


def end_of(values: np.ndarray) -> float:
    """The last of some times, but for a few strays."""
    known = values[~np.isnan(values)]
    return float(np.quantile(known, 1 - _STRAYS, method="higher")) if len(known) else -np.inf


def find_times(sample: Sample) -> list[Time]:
    """The likeliest first."""
    table, n_train = sample.table, sample.n_train
    dates = [Time.of(name, sample) for name, kind in table.dtypes.items() if kind.kind == "M"]
    # Of several moments in a row's life, the first is the safe one to predict at.
    dates.sort(key=lambda time: (_blanks(time, n_train) > 0.05, -end_of(-time.values[:n_train])))
    spelled = [Time.of(expression, sample) for expression in _spelled_dates(sample)]
    times = [*dates, *spelled, *sorted(_numbers(sample), key=_finest_first)]
    times = [time for time in times if _blanks(time, n_train) <= MOST_UNDATED]
    times = [time for time in times if not np.isinf(time.values).any()]
    return [time for time in times if time.column.iloc[:n_train].nunique() > 1][:_MOST_TIMES]


def _blanks(time: Time, n_train: int) -> float:
    parts = np.split(np.isnan(time.values), [n_train])
    return max(float(part.mean()) for part in parts if len(part))


def _finest_first(time: Time) -> tuple[bool, int]:
    return not time.is_certain, -time.column.nunique()


def _spelled_dates(sample: Sample) -> Iterator[str]:
    """SQL for dates that are spread over several columns, or lie inside labels."""
    table = sample.table
    yield from _dates_in_parts(table)
    for name in (n for n, kind in table.dtypes.items() if kind.kind in "iuf" and is_time_name(n)):
        if _are_months(table[name].dropna().drop_duplicates()):
            digits = f"{quoted(name)}::INT"
            yield _STARTS["month"][1].format(year=f"{digits} // 100", part=f"{digits} % 100")
    for name in table.select_dtypes(["str", "category"]).columns[:_MOST_TEXTS]:
        labels, column = table[name].dropna().drop_duplicates().astype("str"), quoted(name)
        if labels.iloc[:200].str.contains(day_pattern := r"\d{4}-\d\d-\d\d").mean() > 0.9:
            yield f"TRY_CAST(regexp_extract({column}, '{day_pattern}') AS DATE)"
        for pattern, layout in _LAYOUTS.items():
            if labels.iloc[:200].str.extract(pattern)[0].notna().mean() > 0.9:
                date = f"try_strptime(regexp_extract({column}, '{pattern}', 1), {layout})"
                if sample.column(date).count() > 0.9 * table[name].count():
                    yield date
        if _are_seasons(labels):
            yield f"TRY_CAST(left({column}, 4) AS INT)"
            continue
        for word, (mark, start) in _STARTS.items():
            pattern = rf"([12]\d\d\d)(?:{mark})(\d\d?)"
            if labels.str.fullmatch(pattern).mean() > 0.9:
                year, part = (
                    f"TRY_CAST(regexp_extract({column}, '{pattern}', {n}) AS INT)" for n in (1, 2)
                )
                if sample.column(part).dropna().between(1, _PARTS_IN_A_YEAR[word]).all():
                    yield start.format(year=year, part=part)


def _dates_in_parts(table: pd.DataFrame) -> Iterator[str]:
    """Of columns whose names differ only in their unit, as `YrSold` and `MoSold` do."""
    families: dict[tuple[str, ...], dict[str, str]] = {}
    for name in table:
        parts = [word for word in words(name) if word not in ("of", "number", "num", "no")]
        units = [_UNITS[word] for word in parts if word in _UNITS]
        if len(units) == 1 or units in (["day", "month"], ["week", "year"], ["month", "year"]):
            stem = tuple(word for word in parts if word not in _UNITS)
            families.setdefault(stem, {}).setdefault(units[0], name)
    for family in families.values():
        if not (year := _whole(table, family.get("year"), 1000, 2999)):
            continue
        found = {u: _whole(table, family.get(u), 1, most) for u, most in _PARTS_IN_A_YEAR.items()}
        if not found["month"] and _names_months(table, name := family.get("month", "")):
            found["month"] = f"month(try_strptime({quoted(name)}::TEXT, {_MONTH_NAMES}))"
        if (day := _whole(table, family.get("day"), 1, 31)) and found["month"]:
            yield f"make_date({year}, {found['month']}, 1) + ({day} - 1)"
        elif unit := next((u for u in ("week", "month", "quarter") if found[u]), None):
            yield _STARTS[unit][1].format(year=year, part=found[unit])


def _whole(table: pd.DataFrame, name: str | None, least: int, most: int) -> str | None:
    if name is None or table[name].dtype.kind not in "iuf":
        return None
    fits = table[name].dropna().isin(range(least, most + 1)).all()
    return f"{quoted(name)}::INT" if fits else None


def _names_months(table: pd.DataFrame, name: str) -> bool:
    if name not in table:
        return False
    starts = table[name].dropna().drop_duplicates().astype("str").str[:3].str.lower()
    return bool(starts.str.fullmatch("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec").all())


def _are_months(numbers: pd.Series) -> bool:
    """Such as 202403."""
    are_dates = numbers.between(190_001, 210_012).all() and (numbers % 100).isin(range(1, 13)).all()
    return bool(are_dates and (numbers % 100).nunique() > 1)


def _are_seasons(labels: pd.Series) -> bool:
    """Such as 1999/00 or 1999-2000."""
    years = labels.iloc[:200].str.extract(r"^([12]\d\d\d)[-/](\d\d|\d{4})$").astype(float)
    return bool(len(years) > 1 and ((years[1] - years[0]) % 100 == 1).all())


def _numbers(sample: Sample) -> Iterator[Time]:
    """Those that are named as times, and those in which test goes on from where train ends."""
    table, n_train = sample.table, sample.n_train
    numbers = table.select_dtypes("number", exclude="timedelta")
    train, test = (
        part.iloc[:: max(1, len(part) // _PROBES)].astype(float)
        for part in (numbers.iloc[:n_train], numbers.iloc[n_train:])
    )
    is_later = test.quantile(0.5, interpolation="lower") > train.quantile(
        0.9, interpolation="lower"
    )
    sources = {name: name for name in numbers if is_later[name] or is_time_name(name)}
    for name in filter(is_time_name, table.select_dtypes(["str", "category"]).columns):
        if table[name].dropna().astype("str").str.fullmatch(r"\D*\d{1,18}").mean() > 0.9:
            sources[f"TRY_CAST(regexp_extract({quoted(name)}, '[0-9]+$') AS BIGINT)"] = name
    sources |= {f"TRY_CAST({part} AS BIGINT)": "" for part in label_parts(sample)}
    for expression, name in sources.items():
        time = Time.of(expression, sample)
        train, test = np.split(time.values, [n_train])
        if is_time_name(name):
            yield time
        elif len(test) and (test > end_of(train)).mean() > 0.5 and not is_named_as_key(name):
            least, most = -end_of(-train), end_of(train)
            if any(low <= least and most <= high for low, high in _CLOCK_RANGES):
                yield time
            elif not sample.counts_rows(time.column) and _target_wanders(train, sample.outcomes):
                yield Time.of(expression, sample, is_certain=False)


def _target_wanders(values: np.ndarray, outcomes: np.ndarray) -> bool:
    """Whether successive values have like targets, as days have and patients' numbers have not."""
    means = pd.Series(outcomes).rank().groupby(values).mean()
    if len(means) < 3 or means.iloc[1:].nunique() < 2 or means.iloc[:-1].nunique() < 2:
        return False
    return bool(means.autocorr() * np.sqrt(len(means)) > SIGMAS - 1)
