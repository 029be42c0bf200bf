"""What auto leaves to a fixed amount of work: the models, and the feature search."""

import math

from boosting.work import tree_work
from features._core.keys import as_list
from pipeline.auto.forecast.panels import Panel
from pipeline.auto.keys import ConfigBuilder
from pipeline.auto.main_table import MainTable
from pipeline.settings.features import SEARCHED_GROUP, Step

_LAG_TABLE_WIDTH = 40
_FIT_WORK = 2.5  # for each fold
_FEWEST_ROUNDS, _MOST_ROUNDS = 300, 3000
_SLOWEST_ETA, _LENGTH = 0.03, 50  # The length of training is eta times the rounds.
_STEADY = {"eta": 0.03, "num_round": 200, "early_stopping_rounds": 0}


def pace_models(main: MainTable, n_rows: int) -> None:
    """`n_rows` is how many a model trains on, which in a forecast is not train's count."""
    config = main.config
    n_columns = len(main.kinds) + sum(_width(step, main.n_outputs) for step in config.steps)
    depth = min(max(round(math.log2(n_rows) / 2.3), 4), 8)
    affordable = _FIT_WORK / (main.n_outputs * tree_work(n_rows, n_columns, depth))
    rounds = int(round(min(max(affordable, _FEWEST_ROUNDS), _MOST_ROUNDS), -2))
    params = {
        "eta": round(max(_SLOWEST_ETA, _LENGTH / rounds), 2),
        "num_round": rounds,
        "max_depth": depth,
        "subsample": 0.8,
        "colsample_bylevel": 0.4 if n_columns > 12 else 0.7,
    }
    why = f"for {n_rows:,} rows and up to about {n_columns:,} columns"
    config.gbt.decide({**(config.gbt.decided or {}), **params}, why)


def choose_members(main: MainTable, panel: Panel | None) -> None:
    """Where the folds hold only a few periods, a choice among many members would follow luck."""
    presets = main.config.presets
    if main.has_few_dates:
        smooth = {"models": {"additive": {"like": "additive"}}}
        why = "with so few dates, a smooth model may do better than trees"
        presets.decide(dict.fromkeys(("standard", "best"), smooth), why)
    elif panel is not None and (panel.is_small or panel.scarce_cycle):
        pair = {"models": {"steady": {"params": _STEADY}}}
        blend = {"blend": {"method": "mean", "fallback": False}}
        why = "these folds can hardly tell when to stop, so a model of fixed length is mixed in"
        presets.decide({"standard": pair | blend}, why)


def add_search(config: ConfigBuilder) -> None:
    """Leave it to the data which features to add, and which of auto's own to keep."""
    groups = [name for name in config.features.decided or {} if config.features[name].value]
    why = "a search for further features inside each fold, as large as the preset says"
    config.add_features(SEARCHED_GROUP, Step("discover", needs=groups), why)
    if groups:
        config.optional.decide(groups, "a preset drops any of these feature groups that hurts")


def _width(step: Step, n_outputs: int) -> int:
    """Roughly how many columns a step gives the models."""
    args = step.args
    if step.hidden or step.offered:
        return 0
    if step.step == "aggregate":
        count = sum(len(as_list(each)) for each in args["statistics"].values())
        return count * len(args.get("windows", [None]))
    if step.step == "lag_table":
        return len(args.get("keep", ())) or _LAG_TABLE_WIDTH
    if most := args.get("max_columns") or args.get("max_features") or args.get("components"):
        return int(most) // 2
    listed = next(args[key] for key in ("statistics", "columns", "parts", "order") if key in args)
    return len(listed) * (n_outputs if step.step.startswith("target_encode") else 1)
