"""Features of the main table's own columns: its dates, categories, texts and counts."""

from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd

from features.encoders.calendar import calendar_parts
from features.encoders.text import term_splitter
from pipeline.auto.frequency import DAY, WEEK, Frequency
from pipeline.auto.main_table import MainTable
from pipeline.auto.unused_columns import drop_unused, find_unused
from pipeline.data.column_names import is_code_name
from pipeline.data.sql import in_days, number_in, quoted
from pipeline.data.values import evenly, naive
from pipeline.errors import listing
from pipeline.settings.features import MAIN, Step

_STRETCHES = 6
# The days that each part takes to come round.
_CYCLES = {"minute_of_day": 1, "weekday": 7, "day": 365, "day_of_year": 365, "year": 365}

_SEPARATORS = "/|_-:"
_FEWEST_VALUES = 30  # With fewer, models learn each value whole.
_MOST_PARTS = 4
_MOST_COLUMNS = 10
_PROBES = 5000
_MOST_PLAIN_VALUES = 64  # of a category that trees split on directly
_FEWEST_ENCODED_VALUES = 8
_MOST_CROSSED = 8
_FEWEST_ROWS_TO_CROSS = 3000


def add_encodings(main: MainTable) -> None:
    split_compounds(main)
    find_unused(main)
    add_trend(main)
    add_dates(main)
    _add_recent_readings(main)
    add_orders(main)
    _add_text(main)
    add_categories(main)
    _add_row_statistics(main)
    drop_unused(main)


def _add_text(main: MainTable) -> None:
    steps, texts = [], main.of_kind("text")
    for name in texts:
        share = main.width // len(texts)
        sizes = {
            main.free_name(f"{name}_length"): f"length({quoted(name)})",
            main.free_name(f"{name}_words"): f"len(string_split({quoted(name)}, ' '))",
        }
        steps.append(Step("derive", {"columns": sizes}))
        main.unused[name] = "replaced by text features"
        probes = main.train[name].dropna().iloc[:2000].astype("str").tolist()
        terms = term_splitter(list(dict.fromkeys(probes)), "auto", 1)
        counts = Counter(term for text in probes for term in set(terms(text)))
        common = sum(count >= 10 for count in counts.values())
        if common >= 4:
            args = {"text": name, "max_features": max(share * 3 // 4, 8), "min_count": 5}
            steps.append(main.pooled("tfidf", args))
        if common > share // 2:
            args = {"text": name, "components": min(max(share // 4, 2), 32, common // 2)}
            steps.append(main.pooled("svd", args))
    main.config.add_features("text", steps, f"lengths and words of {listing(texts)}")


def _add_row_statistics(main: MainTable) -> None:
    """Of a block of counts, whose total and spread a tree cannot add up."""
    table = evenly(main.train, 5000)
    counts = [
        name
        for name in main.of_kind("number")
        if table[name].dtype.kind in "iu" and main.kinds[name].n_unique > 2
        if table[name].min() == 0 and (table[name] == 0).mean() > 0.3
    ]
    if len(counts) >= max(10, 0.7 * len(main.kinds)):
        args = {"statistics": ["sum", "max", "nonzero"], "columns": counts}
        why = f"totals over {len(counts)} columns of counts"
        main.config.add_features("row_statistics", Step("row_statistics", args), why)


def add_trend(main: MainTable) -> None:
    """Encodings leave a trend out, so models get the time itself, and with it the latest level.

    Without a trend they would only learn stretches of the past by heart.
    """
    config, time = main.config, main.time
    if config.cv.scheme.value != "forward" or not time or time not in main.both:
        return
    early = main.train[main.train[time].rank(method="min", pct=True) <= 0.5]  # before the folds
    if _trends(early[time], early[main.targets[0]]):
        value = in_days(time) if early[time].dtype.kind == "M" else quoted(time)
        step = Step("derive", {"columns": {main.free_name("trend"): value}})
        config.add_features("trend", step, "the time as a number, because the target has a trend")


def _trends(times: pd.Series, target: pd.Series) -> bool:
    """Whether a stretch's mean is better told by the last stretch than by all before it."""
    stretches = np.ceil(times.rank(pct=True) * _STRETCHES)
    if target.dtype.kind in "iuf":
        values = target.rank(pct=True).to_frame()
    else:
        values = pd.get_dummies(target, dtype=float)
    means = values.groupby(stretches).mean()
    if len(means) < 3:
        return False
    latest, overall = (
        (means - guess.shift())[2:].pow(2).mean().sum()
        for guess in (means, means.expanding().mean())
    )
    noise = values.var().sum() * len(means) / len(values)
    return bool(latest < 0.7 * overall and overall > 6 * noise)


def add_dates(main: MainTable) -> None:
    config, steps, spans = main.config, [], {}
    time, dates = main.time, main.of_kind("date")
    is_later = main.has_ordered_folds
    rounds = 3 if config.features["trend"].value else 1.5  # A trend looks like a season at first.
    for name in dates:
        train, test = (calendar_parts(t, name, list(_CYCLES)) for t in (main.train, main.test))
        days = (main.train[name].max() - main.train[name].min()).days
        step = Frequency.of(main.train[name])
        parts = []
        for part, (label, values) in zip(_CYCLES, train.items(), strict=True):
            seen = test[label].dropna()
            # A part that has not come round again only names one stretch of the past.
            has_recurred = not is_later or days >= rounds * _CYCLES[part]
            unit = 60 if part == "minute_of_day" else 1  # A few rows cannot show every minute.
            is_shared = seen.empty or (seen // unit).isin(values // unit).mean() > 0.5
            is_shared |= part == "day_of_year"
            # The weekday of a month's first day says nothing of that month.
            is_finer = step.months > 0 and (part in ("weekday", "day") or step.months >= 12)
            if (
                values.nunique() > 1
                and has_recurred
                and is_shared
                and not (is_finer and part != "year")
            ):
                parts.append(part)
        parts = [part for part in parts if not (is_later and part == "year")]
        is_sparse = name == time and main.has_few_dates and main.train[name].nunique() < days / 2
        doubtful = [part for part in parts if is_sparse and part in ("weekday", "day")]
        for own in filter(None, ([part for part in parts if part not in doubtful], doubtful)):
            args = {"column": name, "parts": own}
            steps.append(Step("calendar_parts", args, prefix="on_", offered=own is doubtful))
        main.unused[name] = "replaced by its calendar parts"
        is_shuffled = name != time or config.cv.scheme.value == "column"
        if is_shuffled and not is_later:
            spans[f"{name}_in_days"] = in_days(name)
    ordered = sorted(dates, key=lambda name: (name != time, naive(main.train[name]).median()))
    for first, second in list(combinations(ordered, 2))[:10]:
        span = f"(epoch({quoted(second)}) - epoch({quoted(first)})) / 86400"
        spans[f"{first}_to_{second}"] = span
    steps += [Step("derive", {"columns": spans})] * bool(spans)
    config.add_features("dates", steps, f"calendar parts of, and days between, {listing(dates)}")


def _add_recent_readings(main: MainTable) -> None:
    """In a single series, what its numbers have just been may matter as much as what they are."""
    time = main.time
    if not main.may_encode or time not in main.both or main.cutoff != time:
        return
    if not (times := main.both[time]).is_unique:
        return
    step = Frequency.of(times)
    is_regular = (times.sort_values().diff() / step.size).between(0.9, 1.11).mean() > 0.7
    numbers = [
        n for n in main.of_kind("number", "code") if n != time and main.kinds[n].n_unique > 2
    ]
    if is_regular and (numbers := numbers[: main.width // 4]):
        windows = [step.duration(n) for n in (3, step.steps_in(DAY) or step.steps_in(WEEK) or 12)]
        statistics = {"statistics": dict.fromkeys(numbers, "mean"), "windows": windows}
        recent = Step("aggregate", {"source": MAIN, "by": None} | statistics, prefix="recent_")
        main.config.add_features("recent", recent, f"recent means of {listing(numbers)}")


def split_compounds(main: MainTable) -> None:
    """The cabin B/12/P is a deck, a number and a side. Parts that repeat become columns."""
    query, names = main.config.competition.query.value, main.of_kind("category", "id")
    names = [n for n in names if n != query and main.kinds[n].n_unique >= _FEWEST_VALUES]
    parts = [part for n in names if main.both[n].dtype == "str" for part in _parts(main, n)]
    for name, expression in parts[:_MOST_COLUMNS]:
        main.derive(main.free_name(name), expression)


def _parts(main: MainTable, name: str) -> list[tuple[str, str]]:
    """The name and the SQL of each."""
    values = evenly(main.both[name].dropna().drop_duplicates(), _PROBES)
    for separator in _SEPARATORS:
        pieces = values.str.split(separator, n=_MOST_PARTS, expand=True, regex=False)
        if 1 < pieces.shape[1] <= _MOST_PARTS and pieces.notna().all(axis=None):
            break
    else:
        return []
    parts = []
    for number, (_, piece) in enumerate(pieces.items(), 1):
        if 1 < piece.nunique() <= len(values) / 2:
            part = f"split_part({quoted(name)}, '{separator}', {number})"
            is_number = piece.str.fullmatch("[0-9]{1,9}").all()
            parts.append((f"{name}_{number}", f"TRY_CAST({part} AS INT)" if is_number else part))
    return parts


def add_orders(main: MainTable) -> None:
    grades = {name: kind.order for name, kind in main.kinds.items() if kind.order}
    if grades := {n: order for n, order in grades.items() if f"{n}_ordinal" not in main.both}:
        why = f"{listing(grades)} are ordered categories"
        if main.config.add_features("grades", Step("ordinal", {"order": grades}), why):
            main.unused |= dict.fromkeys(grades, "replaced by its ordinal encoding")
    if numbered := [name for name, kind in main.kinds.items() if kind.is_numbered]:
        columns = {main.free_name(f"{name}_number"): number_in(name) for name in numbered}
        why = f"{listing(numbered)} end in numbers, whose order may matter"
        main.config.add_features("numbers", Step("derive", {"columns": columns}), why)


def add_categories(main: MainTable) -> None:
    config, kinds = main.config, main.kinds
    names = [n for n in main.of_kind("category", "code") if not kinds[n].order and n != main.time]
    codes = [n for n in main.of_kind("code") if is_code_name(n) and n not in main.joined]
    if codes := [name for name in codes if kinds[name].n_unique <= _MOST_PLAIN_VALUES]:
        config.competition.categorical.decide(codes, "numbers that stand for categories")
    if not main.may_encode:
        return
    if main.cutoff and config.cv.scheme.value == "period":
        many = [
            n
            for n in names
            if kinds[n].name == "category" and kinds[n].n_unique > _MOST_PLAIN_VALUES
        ]
        main.unused |= dict.fromkeys(
            many, "too many categories, and no labels precede the first period"
        )
        return
    names.sort(key=lambda name: -kinds[name].n_unique)
    # On a few rows, the encoding of a few categories is only a noisy copy of the column.
    fewest = _FEWEST_ENCODED_VALUES if len(main.train) >= _FEWEST_ROWS_TO_CROSS else 30
    singles = [name for name in names if kinds[name].n_unique >= fewest]
    room = max(main.width // (main.n_outputs + 1), 2)
    columns: list[str | list[str]] = [*singles[:room]]
    if len(main.train) >= _FEWEST_ROWS_TO_CROSS:
        # Numbers that merely might be codes are crossed only if little else is there.
        sure = [n for n in singles if kinds[n].name == "category" or is_code_name(n)]
        crossed = singles if len(singles) > 0.6 * len(kinds) else sure
        columns += [list(pair) for pair in combinations(crossed[:_MOST_CROSSED], 2)]
    if not (columns := columns[:room]):
        return
    n_pairs = len(columns) - len(singles)
    what = listing(singles[:room]) + f" and {n_pairs} pairs of them" * (n_pairs > 0)
    if not main.cutoff:  # A count would take in later rows.
        count = Step("count", {"columns": columns}, prefix="n_")
        config.add_features("counts", count, f"count encoding of {what}")
    encode = Step("target_encode", {"columns": columns, "smoothing": 5}, prefix="mean_")
    why = f"out-of-fold target encoding of {what}"
    if config.add_features("target_means", encode, why):
        for name in singles[:room]:
            if kinds[name].name == "category" and kinds[name].n_unique > _MOST_PLAIN_VALUES:
                main.unused[name] = "too many categories, so models get its encodings instead"
