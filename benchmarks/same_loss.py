"""How long Foldwise and CatBoost each need to reach a loss that both can reach."""

import time
from typing import Any

import numpy as np

import boosting
from benchmarks.contenders import Foldwise
from benchmarks.harness import THREADS, duration, header, row, timed
from benchmarks.task import Task
from benchmarks.training import Tasks, warm_up

ROUNDS_FACTOR = (
    5  # CatBoost's symmetric trees are weaker, so it gets this many times the rounds ...
)
BUDGET_SECONDS = 10  # ... or this long, if that is less.
_LOSSES = {"binary": "Logloss", "multi": "MultiClass", "reg": "RMSE", "rank": "LambdaMart"}


class _Stopwatch:
    def __init__(self) -> None:
        self.start, self.laps = time.perf_counter(), list[float]()

    def after_iteration(self, _: Any) -> bool:
        self.laps.append(time.perf_counter() - self.start)
        return self.laps[-1] < BUDGET_SECONDS


def catboost_race(tasks: Tasks) -> None:
    header("case", "loss", "set by", "Foldwise", "CatBoost", "speed-up")
    for name, task in tasks:
        warm_up(task)
        train, valid = task.split()
        ours, (theirs, laps) = _our_curve(train, valid), _their_curve(train, valid)
        goal = max(ours.min(), theirs.min())
        rounds = int(np.argmax(ours <= goal)) + 1
        seconds = timed(Foldwise().fit, train.with_params(num_round=rounds), THREADS)[0]
        lap = laps[np.argmax(theirs <= goal)]
        weaker = "Foldwise" if goal == ours.min() else "CatBoost"
        row(name, f"{goal:.4g}", weaker, duration(seconds), duration(lap), f"{lap / seconds:.1f}x")


def _our_curve(train: Task, valid: Task) -> Any:
    def loss(_: Any, prediction: Any) -> float:
        return valid.loss(prediction)

    watched = boosting.EvalSet(valid.X, valid.y, qid=valid.qid)
    model = boosting.train(
        train.params, train.X, train.y, qid=train.qid, eval_set=[watched], eval_metric=loss
    )
    return np.array(model.evals_result["validation_0"]["loss"])


def _their_curve(train: Task, valid: Task) -> tuple[Any, list[float]]:
    """Its loss after each round, scored afterwards, and the time at which that round ended."""
    import catboost

    kind, params = train.params["objective"].split(":")[0], train.params
    tables = [_without_missing_levels(each.X) for each in (train, valid)]
    levels = list(train.X.select_dtypes("category")) if hasattr(train.X, "iloc") else None
    model = catboost.CatBoost(
        {
            "loss_function": _LOSSES[kind],
            "iterations": ROUNDS_FACTOR * params["num_round"],
            "learning_rate": params["eta"],
            "depth": min(params["max_depth"], 10),
            "thread_count": THREADS,
            "verbose": False,
            "allow_writing_files": False,
        }
    )
    stopwatch = _Stopwatch()
    pool = catboost.Pool(tables[0], train.y, cat_features=levels, group_id=train.qid)
    model.fit(pool, callbacks=[stopwatch])
    output = "Probability" if kind in ("binary", "multi") else "RawFormulaVal"
    stages = model.staged_predict(catboost.Pool(tables[1], cat_features=levels), output)
    return np.array([valid.loss(_all_classes(model, train, p)) for p in stages]), stopwatch.laps


def _without_missing_levels(X: Any) -> Any:
    if not hasattr(X, "iloc"):
        return X
    return X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})


def _all_classes(model: Any, train: Task, prediction: Any) -> Any:
    """CatBoost leaves out classes that its training rows lack."""
    if "num_class" not in train.params:
        return prediction
    full = np.zeros((len(prediction), train.params["num_class"]))
    full[:, np.asarray(model.classes_, int)] = prediction
    return full
