"""AutoGluon's side of benchmarks.autogluon, run by its own Python: FOLDER METRIC SECONDS THREADS.

It takes one table, so it gets train and test without the side tables.
"""

import sys
from pathlib import Path

import pandas as pd
from autogluon.tabular import TabularPredictor
from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config

_TREES = ("GBM", "CAT", "XGB", "RF", "XT")
_GOALS = {
    "auc": ("binary", "roc_auc"),
    "logloss": ("multiclass", "log_loss"),
    "rmse": ("regression", "root_mean_squared_error"),
}


def main(folder: str, metric: str, seconds: str, threads: str) -> None:
    train, test = (pd.read_csv(Path(folder, f"{n}.csv"), index_col="id") for n in ("train", "test"))
    task, goal = _GOALS[metric]
    defaults = get_hyperparameter_config("default")
    predictor = TabularPredictor("target", problem_type=task, eval_metric=goal, verbosity=0).fit(
        train,
        hyperparameters={name: defaults[name] for name in _TREES},
        num_bag_folds=5,
        num_stack_levels=0,
        time_limit=int(seconds),
        num_cpus=int(threads),
        num_gpus=0,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    if task == "regression":
        predicted = predictor.predict(test)
    else:
        predicted = predictor.predict_proba(test, as_multiclass=task == "multiclass")
    pd.DataFrame(predicted).to_csv("submission.csv")


if __name__ == "__main__":
    main(*sys.argv[1:])
