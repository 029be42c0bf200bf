"""What a column holds, judged by its name and values and never by the target."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from features.encoders.text import UNSPACED
from pipeline.data.column_names import is_code_name, is_row_id_name, words
from pipeline.data.readers.dates import MONTHS
from pipeline.data.row_counters import is_counter
from pipeline.data.sql import quoted
from pipeline.data.values import as_array, evenly, is_whole

_SCALES = [
    "po fa ta gd ex",
    "terrible,very poor,very bad,poor,bad,fair,average,ok,good,very good,great,excellent",
    "none,very low,low,moderate,medium,normal,high,very high,extreme",
    "xxs xs s m l xl xxl xxxl",
    "tiny small medium large big huge",
    "never rarely seldom occasionally sometimes often frequently usually always",
    "strongly disagree,disagree,neutral,agree,strongly agree",
    "none mild moderate severe critical",
    "bronze silver gold platinum diamond",
    "monday tuesday wednesday thursday friday saturday sunday",
    " ".join(month[:3] for month in MONTHS),
    " ".join(MONTHS),
]
_ABSENT = ["na", "n/a", "none"]
_PROBES = 5000
_FEWEST_CODES = 8


KindName = Literal["constant", "id", "date", "text", "category", "code", "number"]


@dataclass(frozen=True)
class ColumnKind:
    name: KindName
    n_unique: int = 0
    order: list[str] | None = None  # of a category of grades
    is_numbered: bool = False  # of a category such as "location 118"


def kind_of(column: pd.Series, counts_rows: bool | None = None) -> ColumnKind:
    """`counts_rows` is judged from the column alone, unless train and test have told."""
    if is_counter(column, column.iloc[:0]) if counts_rows is None else counts_rows:
        return ColumnKind("id", column.nunique())
    if column.dtype.kind == "f":  # Counting all of a long column is slow.
        start = np.unique(as_array(column)[:_PROBES])
        if len(start := start[~np.isnan(start)]) > 1 and (np.floor(start) < start).any():
            return ColumnKind("number", len(start))
    counts = column.value_counts(sort=False)
    n_unique, present = len(counts), int(counts.sum())
    if n_unique + (present < len(column)) <= 1:
        return ColumnKind("constant", n_unique)
    if column.dtype.kind == "M":
        return ColumnKind("date", n_unique)
    if column.dtype.kind in "biuf":
        return ColumnKind(_number_kind(column, counts), n_unique)
    values = pd.Series(counts.index.astype("str"))
    if n_unique > 50 and _is_text(str(column.name), evenly(values, _PROBES), n_unique / present):
        return ColumnKind("text", n_unique)
    if n_unique > 20 and n_unique > 0.95 * present:
        return ColumnKind("id", n_unique)
    is_numbered = n_unique > 2 and bool(values.str.fullmatch(r"\D+\d{1,9}").all())
    is_numbered = is_numbered and values.str.rstrip("0123456789").nunique() == 1
    return ColumnKind("category", n_unique, _order(values.tolist()), is_numbered)


def of_kind(kinds: Mapping[str, ColumnKind], *names: KindName) -> list[str]:
    return [column for column, kind in kinds.items() if kind.name in names]


def numeric_dates(table: pd.DataFrame, names: list[str] | None = None) -> dict[str, str]:
    """SQL for each column that is named as a date and holds 20240131 or 240131."""
    found = {}
    for name in (name for name in (table if names is None else names) if "date" in words(name)):
        if is_whole(column := table[name]) and column.notna().any():
            digits = column.dropna().drop_duplicates().astype("int64").astype("str")
            for length, spelling in ((8, "%Y%m%d"), (6, "%y%m%d")):
                dates = pd.to_datetime(digits, format=spelling, errors="coerce")
                are_dates = (digits.str.len() == length).all() and dates.notna().all()
                if are_dates and (dates.dt.day > 12).any():  # 201103 may be a month.
                    found[name] = f"strptime({quoted(name)}::BIGINT::TEXT, '{spelling}')"
    return found


def _is_text(name: str, values: pd.Series, distinct: float) -> bool:
    """`distinct` is the share of values that differ. Names of places have words too, but repeat."""
    values = values.astype(object)  # To Arrow's patterns, only ASCII has letters.
    # About two characters make a word of Chinese or Japanese.
    n_words = values.str.count(r"[^\W\d]{2,}") + values.str.count(UNSPACED) / 2
    if n_words.mean() >= (2.5 if distinct > 1 / 4 else 8):
        return True
    # A sequence of DNA, a molecule or a host name is one long word, and rarely repeats.
    letters = values.str.count(f"[A-Za-z]|{UNSPACED}").mean()
    return bool(not is_row_id_name(name) and distinct > 0.8 and letters >= 8)


def _number_kind(column: pd.Series, counts: pd.Series) -> KindName:
    if not is_whole(column):
        return "number"
    name, n_unique, present = str(column.name), len(counts), counts.sum()
    if n_unique > 20 and n_unique > 0.95 * present:
        return "id" if is_row_id_name(name) else "number"
    if is_code_name(name) and n_unique > 2:
        return "code"
    if n_unique < _FEWEST_CODES or present - counts.max() < 8 * n_unique:
        return "number"
    # Neighbouring amounts are about equally common. Neighbouring codes have nothing in common.
    heights = np.log(counts.sort_index().to_numpy(float))
    return "code" if np.square(np.diff(heights)).mean() >= 0.6 * heights.var() else "number"


def _order(values: list[str]) -> list[str] | None:
    """The values from low to high, if they are all grades of one scale."""
    plain = {value: re.sub(r"[\s_-]+", " ", value.casefold()) for value in values[:20]}
    for scale in _SCALES if 2 < len(values) <= 20 else []:
        grades = [*_ABSENT, *scale.split("," if "," in scale else " ")]
        if set(plain.values()) <= set(grades):
            return sorted(values, key=lambda value: grades.index(plain[value]))
    return None
