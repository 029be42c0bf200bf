"""Features of the main table's own columns, and the columns that models do without."""

from collections import Counter
from itertools import combinations
from typing import Any

from features.encoders.calendar import calendar_parts
from features.encoders.text import term_splitter
from pipeline.auto.columns.compounds import split_compounds
from pipeline.auto.columns.trends import add_trend
from pipeline.auto.columns.unused import drop_unused, find_unused
from pipeline.auto.decisions import step
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.periods import cutoff_of
from pipeline.data.column_kinds import is_code_name, naive, number_in
from pipeline.data.column_names import quoted
from pipeline.errors import listing
from pipeline.settings.validation import ORDERED

# The days that each part takes to come round.
_CYCLES = {"minute_of_day": 1, "weekday": 7, "day": 365, "day_of_year": 365, "year": 365}
_MOST_PLAIN_LEVELS = 64  # of a category that trees split on directly
_FEWEST_ENCODED_LEVELS = 8
_MOST_CROSSED = 8
_FEWEST_ROWS_TO_CROSS = 3000


def add_encodings(rows: MainTable) -> None:
    split_compounds(rows)
    find_unused(rows)
    add_trend(rows)
    _add_dates(rows)
    _add_orders(rows)
    _add_text(rows)
    _add_categories(rows)
    _add_row_statistics(rows)
    drop_unused(rows)


def pooled(rows: MainTable, name: str, args: dict[str, Any]) -> dict[str, Any]:
    """Under a cutoff, a step that looks across rows must not see those that come later."""
    if not cutoff_of(rows):
        return step(name, args)
    return step(name, args, scope="train" if rows.draft.get("cv.scheme") in ORDERED else "all")


def may_encode(rows: MainTable) -> bool:
    """A forecast has its lags instead, and a ranking's grades hold only within a query."""
    draft = rows.draft
    return bool(draft.get("cv.scheme") != "origin" and draft.get("competition.task") != "ranking")


def _add_dates(rows: MainTable) -> None:
    draft, steps, spans = rows.draft, [], {}
    time, dates = draft.get("competition.time"), rows.named("date")
    is_later = draft.get("cv.scheme") in ORDERED
    rounds = 3 if draft.get("features.trend") else 1.5  # A trend looks like a season at first.
    for name in dates:
        train, test = (calendar_parts(t, name, list(_CYCLES)) for t in (rows.train, rows.test))
        days = (rows.train[name].max() - rows.train[name].min()).days
        parts = []
        for part, (label, values) in zip(_CYCLES, train.items(), strict=True):
            seen = test[label].dropna()
            # A part that has not come round again only names one stretch of the past.
            has_recurred = not is_later or days >= rounds * _CYCLES[part]
            unit = 60 if part == "minute_of_day" else 1  # A few rows cannot show every minute.
            is_shared = seen.empty or (seen // unit).isin(values // unit).mean() > 0.5
            is_shared |= part == "day_of_year"
            if values.nunique() > 1 and has_recurred and is_shared:
                parts.append(part)
        if parts := [part for part in parts if not (is_later and part == "year")]:
            steps.append(step("calendar_parts", {"column": name, "parts": parts}, prefix="on_"))
        rows.unused[name] = "models get its parts"
        is_shuffled = name != time or draft.get("cv.scheme") == "column"
        if is_shuffled and not is_later:
            spans[f"{name}_in_days"] = f"epoch({quoted(name)}) / 86400"
    ordered = sorted(dates, key=lambda name: (name != time, naive(rows.train[name]).median()))
    for first, second in list(combinations(ordered, 2))[:10]:
        spans[f"{first}_to_{second}"] = (
            f"(epoch({quoted(second)}) - epoch({quoted(first)})) / 86400"
        )
    steps += [step("derive", {"columns": spans})] * bool(spans)
    if steps:
        draft.decide("features.dates", steps, f"calendar parts and spans of {listing(dates)}")


def _add_orders(rows: MainTable) -> None:
    grades = {name: kind.order for name, kind in rows.kinds.items() if kind.order}
    if grades := {n: order for n, order in grades.items() if f"{n}_ordinal" not in rows.both}:
        why = f"{listing(grades)} are grades on a scale"
        if rows.draft.decide("features.grades", step("ordinal", {"order": grades}), why):
            rows.unused |= dict.fromkeys(grades, "models get its grade")
    if numbered := [name for name, kind in rows.kinds.items() if kind.is_numbered]:
        columns = {rows.free_name(f"{name}_number"): number_in(name) for name in numbered}
        why = f"{listing(numbered)} are numbered labels, whose order may matter"
        rows.draft.decide("features.numbers", step("derive", {"columns": columns}), why)


def _add_text(rows: MainTable) -> None:
    steps, texts = [], rows.named("text")
    for name in texts:
        share = rows.width // len(texts)
        sizes = {
            rows.free_name(f"{name}_length"): f"length({quoted(name)})",
            rows.free_name(f"{name}_words"): f"len(string_split({quoted(name)}, ' '))",
        }
        steps.append(step("derive", {"columns": sizes}))
        rows.unused[name] = "models get its words"
        probes = rows.train[name].dropna().iloc[:2000].astype("str").tolist()
        terms = term_splitter(list(dict.fromkeys(probes)), "auto", 1)
        counts = Counter(term for text in probes for term in set(terms(text)))
        common = sum(count >= 10 for count in counts.values())
        if common >= 4:
            args = {"text": name, "max_features": max(share * 3 // 4, 8), "min_count": 5}
            steps.append(pooled(rows, "tfidf", args))
        if common > share // 2:
            args = {"text": name, "components": min(max(share // 4, 2), 32, common // 2)}
            steps.append(pooled(rows, "svd", args))
    if steps:
        rows.draft.decide("features.text", steps, f"lengths and words of {listing(texts)}")


def _add_categories(rows: MainTable) -> None:
    draft, kinds = rows.draft, rows.kinds
    names = [name for name in rows.named("category", "code") if not kinds[name].order]
    names = [name for name in names if name != draft.get("competition.time")]
    codes = [name for name in rows.named("code") if is_code_name(name) and name not in rows.joined]
    if codes := [name for name in codes if kinds[name].levels <= _MOST_PLAIN_LEVELS]:
        draft.decide("competition.categorical", codes, "numbers that stand for categories")
    if not may_encode(rows):
        return
    names.sort(key=lambda name: -kinds[name].levels)
    # On a few rows, the encoding of a few levels is only a noisy copy of the category.
    fewest = _FEWEST_ENCODED_LEVELS if len(rows.train) >= _FEWEST_ROWS_TO_CROSS else 30
    singles = [name for name in names if kinds[name].levels >= fewest]
    room = max(rows.width // (rows.n_outputs + 1), 2)
    columns: list[Any] = singles[:room]
    if len(rows.train) >= _FEWEST_ROWS_TO_CROSS:
        # Numbers that merely might be codes are crossed only if little else is there.
        sure = [n for n in singles if kinds[n].name == "category" or is_code_name(n)]
        crossed = singles if len(singles) > 0.6 * len(kinds) else sure
        columns += [list(pair) for pair in combinations(crossed[:_MOST_CROSSED], 2)]
    if not (columns := columns[:room]):
        return
    what = listing(singles[:room]) + f" and {len(columns) - len(singles)} pairs of them" * (
        len(columns) > len(singles)
    )
    if not cutoff_of(rows):  # A count would take in later rows.
        count = step("count", {"columns": columns}, prefix="n_")
        draft.decide("features.counts", count, f"how common each value is, of {what}")
    encode = step("target_encode", {"columns": columns, "smoothing": 5}, prefix="mean_")
    why = f"the target's mean, fitted inside each fold, by {what}"
    if draft.decide("features.target_means", encode, why):
        for name in singles[:room]:
            if kinds[name].name == "category" and kinds[name].levels > _MOST_PLAIN_LEVELS:
                rows.unused[name] = "too many labels to split on, so models get its encodings"


def _add_row_statistics(rows: MainTable) -> None:
    """Of a block of counts, whose total and spread a tree cannot add up."""
    table = rows.train.iloc[:: max(1, len(rows.train) // 5000)]
    counts = [
        name
        for name in rows.named("number")
        if table[name].dtype.kind in "iu" and rows.kinds[name].levels > 2
        if table[name].min() == 0 and (table[name] == 0).mean() > 0.3
    ]
    if len(counts) >= max(10, 0.7 * len(rows.kinds)):
        args = {"statistics": ["sum", "max", "nonzero"], "columns": counts}
        why = f"totals over {len(counts)} columns of counts"
        rows.draft.decide("features.row_statistics", step("row_statistics", args), why)
