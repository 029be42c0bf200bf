"""What drifts with time: the target's level, and the length of the past that rows can count."""

import numpy as np
import pandas as pd

import features
from pipeline.auto.decisions import step
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.periods import cutoffs
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_names import quoted
from pipeline.settings.validation import ORDERED

_STRETCHES = 6
_PROBES = 2000
_GROWTH = 1.3


def add_trend(rows: MainTable) -> None:
    """Encodings leave a trend out, so models get the time itself, and with it the latest level.

    Without a trend they would only learn stretches of the past by heart.
    """
    draft, time = rows.draft, rows.draft.get("competition.time")
    if draft.get("cv.scheme") != "forward" or time not in rows.both:
        return
    early = rows.train[rows.train[time].rank(method="min", pct=True) <= 0.5]  # before the folds
    if _trends(early[time], early[rows.targets[0]]):
        value = f"epoch({quoted(time)}) / 86400" if early[time].dtype.kind == "M" else quoted(time)
        clock = step("derive", {"columns": {rows.free_name("trend"): value}})
        draft.decide("features.trend", clock, "the time, as the target's level moves on with it")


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


def is_growing(rows: MainTable, side: SideTable) -> bool:
    """Whether test's rows have more children than train's, as they look back on a longer past."""
    root = side.root
    known = root.config.get("known")
    if not known or not len(rows.test) or rows.draft.get("cv.scheme") not in ORDERED:
        return False
    probes = np.unique(np.linspace(0, len(rows.train) - 1, _PROBES, dtype=int))
    later = np.unique(np.linspace(len(rows.train), len(rows.both) - 1, _PROBES, dtype=int))
    by, source = root.links[0].by, features.Source(root.table.frame, known)
    if rows.id in by:
        return False
    train, test = (
        features.aggregate(
            rows.both.iloc[each], source, by, {"*": "count"}, cutoff=cutoffs(rows).iloc[each]
        )["count"].mean()
        for each in (probes, later)
    )
    return bool(test > _GROWTH * train)
