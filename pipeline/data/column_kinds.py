"""What a column holds, judged by its name and values and never by the target."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from features.encoders.text import UNSPACED
from pipeline.auto.inputs.ids import names_rows
from pipeline.data.column_names import quoted, words
from pipeline.featurize.row_counters import is_counter

_CODE_WORDS = {"id", "code", "zip", "zipcode", "postcode", "type", "class", "category", "cat"}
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
    "jan feb mar apr may jun jul aug sep oct nov dec",
    "january february march april may june july august september october november december",
]
_ABSENT = ["na", "n/a", "none"]
_PROBES = 5000
_FEWEST_CODES = 8


@dataclass(frozen=True)
class Kind:
    """`name` is constant, id, date, text, category, code or number."""

    name: str
    levels: int = 0
    order: list[str] | None = None  # of a category of grades
    is_numbered: bool = False  # of a category such as "location 118"


def kind_of(column: pd.Series, counts_rows: bool | None = None) -> Kind:
    """`counts_rows` is judged from the column alone, unless train and test have told."""
    if is_counter(column, column.iloc[:0]) if counts_rows is None else counts_rows:
        return Kind("id", column.nunique())
    start = column.iloc[:_PROBES]
    if column.dtype.kind == "f" and not is_whole(start) and start.nunique() > 1:
        return Kind("number", start.nunique())  # Counting all of a long column's values is slow.
    counts = column.value_counts(sort=False)
    levels, present = len(counts), int(counts.sum())
    if levels + (present < len(column)) <= 1:
        return Kind("constant", levels)
    if column.dtype.kind == "M":
        return Kind("date", levels)
    if column.dtype.kind in "biuf":
        return Kind(_number_kind(column, counts), levels)
    labels = pd.Series(counts.index.astype("str"))
    probes = labels.iloc[:: max(1, levels // _PROBES)]
    if levels > 50 and _is_text(str(column.name), probes, levels / present):
        return Kind("text", levels)
    if levels > 20 and levels > 0.95 * present:
        return Kind("id", levels)
    is_numbered = levels > 2 and bool(labels.str.fullmatch(r"\D+\d{1,9}").all())
    is_numbered = is_numbered and labels.str.rstrip("0123456789").nunique() == 1
    return Kind("category", levels, _order(labels.tolist()), is_numbered)


def number_in(column: str) -> str:
    """SQL for the number that ends a label."""
    return f"TRY_CAST(regexp_extract({quoted(column)}, '[0-9]+$') AS INT)"


def is_code_name(name: str) -> bool:
    return bool(_CODE_WORDS & set(words(name)[-1:]))


def naive(times: pd.Series) -> pd.Series:
    """On the column's own wall clock."""
    return times.dt.tz_localize(None)


def is_whole(column: pd.Series) -> bool:
    return column.dtype.kind in "iu" or (column.dtype.kind == "f" and not (column % 1).any())


def numeric_dates(table: pd.DataFrame) -> dict[str, str]:
    """SQL for each column that is named as a date and holds 20240131 or 240131."""
    found = {}
    for name, column in table.items():
        if "date" in words(name) and is_whole(column) and column.notna().any():
            digits = column.dropna().drop_duplicates().astype("int64").astype("str")
            for length, spelling in ((8, "%Y%m%d"), (6, "%y%m%d")):
                dates = pd.to_datetime(digits, format=spelling, errors="coerce")
                are_dates = (digits.str.len() == length).all() and dates.notna().all()
                if are_dates and (dates.dt.day > 12).any():  # 201103 may be a month.
                    found[name] = f"strptime({quoted(name)}::BIGINT::TEXT, '{spelling}')"
    return found


def _is_text(name: str, labels: pd.Series, distinct: float) -> bool:
    """`distinct` is the share of values that differ. Names of places have words too, but repeat."""
    labels = labels.astype(object)  # To Arrow's patterns, only ASCII has letters.
    # About two characters make a word of Chinese or Japanese.
    n_words = labels.str.count(r"[^\W\d]{2,}") + labels.str.count(UNSPACED) / 2
    if n_words.mean() >= (2.5 if distinct > 1 / 4 else 8):
        return True
    # A sequence of DNA, a molecule or a host name is one long word, and rarely repeats.
    letters = labels.str.count(f"[A-Za-z]|{UNSPACED}").mean()
    return bool(not names_rows(name) and distinct > 0.8 and letters >= 8)


def _number_kind(column: pd.Series, counts: pd.Series) -> str:
    if not is_whole(column):
        return "number"
    name, levels, present = str(column.name), len(counts), counts.sum()
    if levels > 20 and levels > 0.95 * present:
        return "id" if names_rows(name) else "number"
    if is_code_name(name) and levels > 2:
        return "code"
    if levels < _FEWEST_CODES or present - counts.max() < 8 * levels:
        return "number"
    # Neighbouring amounts are about equally common. Neighbouring codes have nothing in common.
    heights = np.log(counts.sort_index().to_numpy(float))
    return "code" if np.square(np.diff(heights)).mean() >= 0.6 * heights.var() else "number"


def _order(labels: list[str]) -> list[str] | None:
    """The labels from low to high, if they are all grades of one scale."""
    plain = {label: re.sub(r"[\s_-]+", " ", label.casefold()) for label in labels[:20]}
    for scale in _SCALES if 2 < len(labels) <= 20 else []:
        grades = [*_ABSENT, *scale.split("," if "," in scale else " ")]
        if set(plain.values()) <= set(grades):
            return sorted(labels, key=lambda label: grades.index(plain[label]))
    return None
