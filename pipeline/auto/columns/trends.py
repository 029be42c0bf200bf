"""A target whose level drifts with time."""

import numpy as np
import pandas as pd

from pipeline.auto.main_table import MainTable
from pipeline.data.sql import in_days, quoted
from pipeline.settings.features import Step

_STRETCHES = 6


def add_trend(main: MainTable) -> None:
    """Encodings leave a trend out, so models get the time itself, and with it the latest level.

    Without a trend they would only learn stretches of the past by heart.
    """
    config, time = main.config, main.config.competition.time.value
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
