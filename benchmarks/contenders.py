"""Each library's fastest way to do the same work. Binning is always inside the timed call."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from benchmarks.task import Task

Predict = Callable[[Any], Any]
FitFold = Callable[[Any, Any, int], Predict]  # From training rows, validation rows and threads.
Folds = list[tuple[Any, Any]]


class Foldwise:
    name = "Foldwise"

    def fit(self, task: Task, threads: int) -> Predict:
        return self.model(task, threads).predict  # type: ignore[no-any-return]

    def model(self, task: Task, threads: int) -> Any:
        import boosting

        return boosting.train(task.params, task.X, task.y, qid=task.qid, nthread=threads)

    def cv(self, task: Task, folds: Folds, threads: int) -> Any:
        import boosting

        return boosting.cv(task.params, task.X, task.y, folds, qid=task.qid, nthread=threads).oof


class XGBoost:
    name = "XGBoost"

    def fit(self, task: Task, threads: int) -> Predict:
        return self.model(task, threads).inplace_predict  # type: ignore[no-any-return]

    def model(self, task: Task, threads: int, valid: Task | None = None) -> Any:
        import xgboost

        params = task.params | {"nthread": threads}
        rounds, patience = params.pop("num_round"), params.pop("early_stopping_rounds", None)
        options = {"nthread": threads, "enable_categorical": True}
        if params.get("tree_method", "hist") != "hist" or params.get("booster") == "gblinear":
            return xgboost.train(params, xgboost.DMatrix(task.X, task.y, **options), rounds)
        binned = partial(xgboost.QuantileDMatrix, max_bin=params.get("max_bin"), **options)
        data = binned(task.X, task.y, qid=task.qid)
        evals = [(binned(valid.X, valid.y, qid=valid.qid, ref=data), "valid")] if valid else []
        return xgboost.train(
            params, data, rounds, evals=evals, early_stopping_rounds=patience, verbose_eval=False
        )

    def fold_fitter(self, task: Task, threads: int) -> FitFold:
        def fit(train: Any, valid: Any, own: int) -> Predict:
            model = self.model(task.take(train), own, task.take(valid))
            return partial(model.inplace_predict, iteration_range=(0, model.best_iteration + 1))

        return fit


class LightGBM:
    def __init__(self, quantised: bool) -> None:
        self.name = "LightGBM quantised" if quantised else "LightGBM"
        self._quantised = quantised

    def fit(self, task: Task, threads: int) -> Predict:
        return self._train(task, self._dataset(task, threads), threads)

    def fold_fitter(self, task: Task, threads: int) -> FitFold:
        """The table is binned once, and each fold takes a subset."""
        whole = self._dataset(task, threads).construct()
        return lambda train, valid, own: self._train(
            task, whole.subset(train), own, whole.subset(valid)
        )

    def _dataset(self, task: Task, threads: int) -> Any:
        import lightgbm

        sizes = None if task.qid is None else np.unique(task.qid, return_counts=True)[1]
        return lightgbm.Dataset(task.X, task.y, group=sizes, params=self._params(task, threads))

    def _train(self, task: Task, data: Any, threads: int, *valid: Any) -> Predict:
        import lightgbm

        model = lightgbm.train(
            self._params(task, threads), data, task.params["num_round"], list(valid)
        )
        return lambda X: model.predict(X, num_threads=threads)

    def _params(self, task: Task, threads: int) -> dict[str, Any]:
        given = task.params
        objectives = {"binary": "binary", "multi": "multiclass", "reg": "l2", "rank": "lambdarank"}
        metrics = {"auc": "auc", "ndcg@10": "ndcg"}
        classes = given.get("num_class", 0)
        return {
            "objective": objectives[given["objective"].split(":")[0]],
            "num_class": given.get("num_class", 1),
            # Its softmax hessian has the factor K / (K - 1) where XGBoost's has 2.
            "learning_rate": given["eta"] * (classes / (2 * classes - 2) if classes else 1),
            "max_depth": given["max_depth"],
            "num_leaves": min(2 ** given["max_depth"], 4096),
            "min_sum_hessian_in_leaf": given.get("min_child_weight", 1),
            "lambda_l2": 1,
            "feature_fraction_bynode": given.get("colsample_bylevel", 1),
            "use_quantized_grad": self._quantised,
            "bagging_fraction": given.get("subsample", 1),
            "bagging_freq": 1,
            "feature_fraction": given.get("colsample_bytree", 1),
            "metric": metrics.get(given.get("eval_metric", ""), ""),
            "eval_at": [10],
            "early_stopping_round": given.get("early_stopping_rounds", 0),
            "num_threads": threads,
            "verbose": -1,
        }


PEERS: list[XGBoost | LightGBM] = [XGBoost(), LightGBM(False), LightGBM(True)]


def peer_cv(peer: XGBoost | LightGBM, task: Task, folds: Folds, threads: int, at_once: int) -> Any:
    """Out-of-fold predictions, with `at_once` folds sharing the threads."""
    fit, classes = peer.fold_fitter(task, threads), task.params.get("num_class")
    oof = np.empty((len(task.y), classes) if classes else len(task.y))

    def run(fold: tuple[Any, Any]) -> None:
        oof[fold[1]] = fit(*fold, threads // at_once)(task.take(fold[1]).X)

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(run, folds))
    return oof
