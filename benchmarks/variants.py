"""The other boosters, split finders and objectives, beside XGBoost's own."""

from typing import Any

import xgboost

from benchmarks.contenders import Foldwise, XGBoost
from benchmarks.harness import THREADS, duration, header, row, timed
from benchmarks.task import Task
from benchmarks.training import Tasks, warm_up

_LINEAR = {"booster": "gblinear", "eta": 0.5, "max_depth": None}
VARIANTS: dict[str, dict[str, Any]] = {
    "dart": {"booster": "dart", "rate_drop": 0.1, "num_round": 50},
    "gblinear": _LINEAR | {"updater": "coord_descent"},
    "gblinear, shotgun": _LINEAR | {"updater": "shotgun"},
    "exact": {"tree_method": "exact", "num_round": 20},
    "approx": {"tree_method": "approx", "num_round": 20},
    "lossguide": {"grow_policy": "lossguide", "max_leaves": 63, "max_depth": 0},
    "sampled": {"subsample": 0.7, "colsample_bytree": 0.5},
    "absolute error": {"objective": "reg:absoluteerror", "num_class": None},
}


def variants(tasks: Tasks) -> None:
    """Cases must be numeric: XGBoost's exact and gblinear take no categories."""
    header("case", "variant", "Foldwise", "XGBoost", "speed-up", "loss against XGBoost")
    for name, task in tasks:
        for variant, changes in VARIANTS.items():
            params = {
                key: value for key, value in (task.params | changes).items() if value is not None
            }
            train, valid = Task(task.X, task.y, task.qid, params).split()
            warm_up(train)
            ours, predict = timed(Foldwise().fit, train, THREADS)
            theirs, model = timed(XGBoost().model, train, THREADS)
            excess = (
                valid.loss(predict(valid.X)) / valid.loss(model.predict(xgboost.DMatrix(valid.X)))
                - 1
            )
            row(
                name,
                variant,
                duration(ours),
                duration(theirs),
                f"{theirs / ours:.1f}x",
                f"{excess:+.2%}",
            )
