"""Features of the main table's dates: a trend, calendar parts and the spans between them."""

from itertools import combinations

import numpy as np
import pandas as pd

from features.encoders.calendar import calendar_parts
from pipeline.auto.main_table import MainTable
from pipeline.data.sql import in_days, quoted
from pipeline.data.values import naive
from pipeline.errors import listing
from pipeline.settings.features import Step

_STRETCHES = 6
# The days that each part takes to come round.
_CYCLES = {"minute_of_day": 1, "weekday": 7, "day": 365, "day_of_year": 365, "year": 365}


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
        config.add_features("trend", step, "the time, as the target's level moves on with it")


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
            steps.append(Step("calendar_parts", {"column": name, "parts": parts}, prefix="on_"))
        main.unused[name] = "models get its parts"
        is_shuffled = name != time or config.cv.scheme.value == "column"
        if is_shuffled and not is_later:
            spans[f"{name}_in_days"] = in_days(name)
    ordered = sorted(dates, key=lambda name: (name != time, naive(main.train[name]).median()))
    for first, second in list(combinations(ordered, 2))[:10]:
        span = f"(epoch({quoted(second)}) - epoch({quoted(first)})) / 86400"
        spans[f"{first}_to_{second}"] = span
    steps += [Step("derive", {"columns": spans})] * bool(spans)
    config.add_features("dates", steps, f"calendar parts and spans of {listing(dates)}")
