"""One fit, and cross-validation, beside XGBoost and LightGBM."""

import math
import statistics
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from lightgbm.basic import LightGBMError

from benchmarks.contenders import PEERS, Folds, Foldwise, LightGBM, XGBoost, peer_cv
from benchmarks.harness import THREADS, duration, header, once, row, summary, timed
from benchmarks.task import Task

FOLDS = 5
_WORST_LOSS = 1.1  # times XGBoost's
AS_THE_PIPELINE = {"subsample": 0.8, "colsample_bytree": 0.8, "early_stopping_rounds": 50}
_STOPPING_METRICS = {
    "binary:logistic": {"eval_metric": "auc"},
    "rank:ndcg": {"eval_metric": "ndcg@10"},
}

Tasks = Iterable[tuple[str, Task]]
Result = tuple[float, float]  # Seconds and loss.


def fit(tasks: Tasks) -> None:
    def results(task: Task) -> list[Result]:
        train, valid = task.split()
        fits = [timed(each.fit, train, THREADS) for each in (Foldwise(), *PEERS)]
        return [(seconds, valid.loss(predict(valid.X))) for seconds, predict in fits]

    _compare(tasks, results)


def cv(tasks: Tasks) -> None:
    def results(task: Task) -> list[Result]:
        metric = _STOPPING_METRICS.get(task.params["objective"], {})
        task, folds = task.with_params(**AS_THE_PIPELINE, **metric), task.folds(FOLDS)
        seconds, oof = timed(Foldwise().cv, task, folds, THREADS)
        return [(seconds, task.loss(oof)), *(_peer_cv(peer, task, folds) for peer in PEERS)]

    _compare(tasks, results)


def _peer_cv(peer: XGBoost | LightGBM, task: Task, folds: Folds) -> Result:
    try:
        seconds, oof = timed(peer_cv, peer, task, folds, THREADS, _best_set_up(peer, task, folds))
    except LightGBMError:  # With quantised gradients and sampled rows, 4.7 sometimes aborts.
        return math.inf, math.inf
    return seconds, task.loss(oof)


def _best_set_up(peer: XGBoost | LightGBM, task: Task, folds: Folds) -> int:
    """One fold at a time or one on each core, by a trial on a tenth of the rounds."""
    trial = task.with_params(num_round=task.params["num_round"] // 10)
    run = partial(once, peer_cv, peer, trial, folds, THREADS)
    return min(min(FOLDS, THREADS), 1, key=lambda at_once: run(at_once)[0])


def warm_up(task: Task) -> Any:
    """Compile before timing; `startup` measures that on its own."""
    return Foldwise().fit(task.with_params(num_round=1), THREADS)(task.X[:100])


def _compare(tasks: Tasks, results: Callable[[Task], list[Result]]) -> None:
    names = [peer.name for peer in PEERS]
    header("case", "Foldwise", *names, "speed-up", "loss", "against XGBoost", "best LightGBM")
    ratios, excesses = [], []
    for name, task in tasks:
        warm_up(task)
        found = results(task)
        losses = [loss for _, loss in found]
        # A peer that has diverged stops early, and so has not done the same work.
        times = tuple(t if loss <= _WORST_LOSS * losses[1] else math.inf for t, loss in found)
        ratios.append(min(times[1:]) / times[0])
        excesses.append(losses[0] / losses[1] - 1)
        cells = (
            f"{ratios[-1]:.1f}x",
            f"{losses[0]:.4g}",
            f"{excesses[-1]:+.2%}",
            f"{min(losses[2:]):.4g}",
        )
        row(name, *(duration(each) if each < math.inf else "failed" for each in times), *cells)
    print(f"\nSpeed-up: {summary(ratios)}.")
    print(f"Mean loss against XGBoost: {statistics.mean(excesses):+.2%}.")
