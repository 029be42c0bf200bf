"""SQL for dates that are spread over several columns, or lie inside labels."""

from collections.abc import Iterator

import pandas as pd

from pipeline.data.column_names import PERIODS, is_time_name, words
from pipeline.data.sql import quoted
from pipeline.folds.measured.sample import Sample

_MOST_TEXTS = 20  # columns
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


def spelled_dates(sample: Sample) -> Iterator[str]:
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
