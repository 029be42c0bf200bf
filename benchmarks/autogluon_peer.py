"""AutoGluon's side of benchmarks.accuracy, run by its own Python: FOLDER METRIC SECONDS THREADS.

It is the best preset without stacking, for which the time would not suffice.
"""

import sys
from pathlib import Path

import pandas as pd
from autogluon.tabular import TabularPredictor

_GOALS = {
    "auc": ("binary", "roc_auc"),
    "logloss": ("multiclass", "log_loss"),
    "rmse": ("regression", "root_mean_squared_error"),
}


def main(folder: str, metric: str, seconds: str, threads: str) -> None:
    train, test = (pd.read_csv(Path(folder, f"{n}.csv"), index_col="id") for n in ("train", "test"))
    task, goal = _GOALS[metric]
    predictor = TabularPredictor("target", problem_type=task, eval_metric=goal, verbosity=2).fit(
        train,
        presets="best",
        dynamic_stacking=False,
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
