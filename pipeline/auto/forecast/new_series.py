"""Series that are new in test: the series like them, and rows of train that stand for them."""

import numpy as np
import pandas as pd

from pipeline.auto.forecast.panels import Panel
from pipeline.data.sql import quoted

_MOST_TRAITS = 2
_LEAST_TRAINED = 0.05  # the share of new rows that models need to learn about them
_DRAWS = 10_000


def shared_traits(panel: Panel) -> list[str]:
    """The columns by which a series' level is best told from those of other series."""
    main, series = panel.main, panel.before_folds.groupby(panel.keys)
    names = [n for n in main.train if n in main.test and n in {*main.kinds, *main.unused}]
    names = [n for n in names if [n] != panel.keys and (series[n].nunique() <= 1).all()]
    levels = series[main.targets[0]].mean().rank()

    def error(groups: pd.Series | np.ndarray) -> float:
        own = levels.groupby(groups)
        others = (own.transform("sum") - levels) / (own.transform("count") - 1)
        return float((levels - others.fillna(levels.mean())).pow(2).mean())

    errors = {name: error(series[name].first()) for name in names}
    useful = [name for name in names if errors[name] < 0.95 * error(np.zeros(len(levels)))]
    return sorted(useful, key=errors.__getitem__)[:_MOST_TRAITS]


def posing_as_new(panel: Panel) -> str | None:
    """SQL for the rows that do without their series' past, so that folds have as many as test.

    Half of the series pose only for validation and the others only for training, or a model would
    know a new series by heart. None does at the end of train, from where test is forecast.
    """
    train, times = panel.main.train, panel.main.train[panel.time]
    first, last = panel.origin(panel.n_folds), panel.origin(1)
    natural = panel.new_share(train[times <= last], train[times > last])
    wanted = panel.new_share(train, panel.main.test)
    trained, validated = max(max(wanted, _LEAST_TRAINED) - natural, 0), max(wanted - natural, 0)
    if not trained:
        return None
    keys = ", ".join(map(quoted, panel.keys))
    is_reserved = f"md5_number_lower(concat_ws('|', {keys})) % 2 = 0"
    draw = f"md5_number_lower(concat_ws('|', {keys}, _origin)) % {_DRAWS}"
    early, late = (round(2 * share * _DRAWS) for share in (trained, validated))
    return (
        f"CASE WHEN {_is_before(first, panel)} THEN NOT {is_reserved} AND {draw} < {early} "
        f"ELSE {_is_before(times.max(), panel)} AND {is_reserved} AND {draw} < {late} END"
    )


def _is_before(time: pd.Timestamp | float, panel: Panel) -> str:
    limit = time - panel.frequency.size / 2
    if isinstance(limit, pd.Timestamp):
        return f"_origin::TIMESTAMP < TIMESTAMP '{limit:%Y-%m-%d %H:%M:%S.%f}'"
    return f"_origin < {limit}"
