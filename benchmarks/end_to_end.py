"""What a user waits for: start-up, and whole competitions from the command line."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.cases import otto
from benchmarks.contenders import XGBoost
from benchmarks.harness import RUN, THREADS, duration, header, once, python, row, scratch_folder
from benchmarks.task import Task

_SMALL_FIT = "import boosting, numpy as np; X = np.random.rand(1000, 10); y = X[:, 0] > 0.5; "
_REFERENCE = {
    "objective": "multi:softprob",
    "num_class": 9,
    "num_round": 900,
    "eta": 0.04,
    "max_depth": 12,
    "colsample_bylevel": 0.2,
    "subsample": 0.9,
    "min_child_weight": 2,
    "gamma": 0.3,
    "max_bin": 64,
}

# Of leak-free pandas and LightGBM, XGBoost or CatBoost scripts, under the same validation.
_REFERENCES = {
    "flights": ("test_score", 0.748),
    "otto": ("cv_score", 0.4525),
    "west_nile": ("cv_score", 0.770),
    "telstra": ("cv_score", 0.4874),
    "amazon_access": ("cv_score", 0.9021),
    "walmart": ("cv_score", 1849),
    "bike_sharing": ("test_score", 0.396),
    "house_prices": ("cv_score", 0.1189),
    "berka": ("cv_score", 0.806),
    "mq2008": ("cv_score", 0.5046),
}


def startup() -> None:
    jobs = {
        "`train` and `predict`": ["-c", _SMALL_FIT + "boosting.train({}, X, y).predict(X)"],
        "`GBTClassifier`": ["-c", _SMALL_FIT + "boosting.GBTClassifier().fit(X, y).predict(X)"],
        "`python run.py`": [RUN, "cache_gb=0"],
        "`python run.py --help`": [RUN, "--help"],
    }
    header("new process", "first ever", "afterwards")
    for name, words in jobs.items():
        with scratch_folder() as folder:
            times = [python(*words, NUMBA_CACHE_DIR=str(folder)) for _ in range(2)]
        row(name, *map(duration, times))
    with scratch_folder():
        unchanged = [python(RUN) for _ in range(2)][-1]
    row("`python run.py`, unchanged, from the cache", "", duration(unchanged))


def shipped(data: Path, names: list[str]) -> None:
    """`otto:best` names a preset. Each run begins with an empty cache."""
    header("competition", "score", "Foldwise", "reference", "`gbt` alone", "best model", "time")
    for given in names or _REFERENCES:
        name, _, preset = given.partition(":")
        command = [RUN, f"competition={name}", f"preset={preset or 'standard'}", "output_dir=run"]
        command += [f"data_dir={data.resolve() / name}"] if (data / name).is_dir() else []
        with scratch_folder() as folder:
            seconds = python(*command)
            metrics = json.loads(Path(folder, "run/metrics.json").read_text())
        kind, reference = _REFERENCES[name]
        scores = {model: details[kind] for model, details in metrics["model_details"].items()}
        best = (max if metrics["maximize"] else min)(scores, key=metrics["models"].get)
        score = f"{'CV' if kind == 'cv_score' else 'test'} {metrics['metric']}"
        cells = [f"{metrics[kind]:.5g}", reference, f"{scores['gbt']:.5g}"]
        row(given, score, *cells, f"{best} {scores[best]:.5g}", duration(seconds))


def competition(data: Path) -> None:
    header("Otto: read, 5-fold CV, predict the test rows", "time", "out-of-fold log loss")
    command = [RUN, "competition=otto", "model=gbt", f"data_dir={data.resolve() / 'otto'}"]
    with scratch_folder() as folder:
        python(*command, "gbt.num_round=1")
        seconds = python(*command, "output_dir=timed")
        score = json.loads(Path(folder, "timed/metrics.json").read_text())["cv_score"]
        fold_of_row = pd.read_parquet(Path(folder, "timed/oof.parquet"))["fold"].to_numpy()
    row("`python run.py competition=otto model=gbt`", duration(seconds), f"{score:.4f}")
    seconds, score = once(_xgboost_script, data, fold_of_row)
    row("XGBoost on the same folds", duration(seconds), f"{score:.4f}")


def _with_row_statistics(X: Any) -> Any:
    return np.column_stack([X, X.sum(axis=1), X.max(axis=1), (X > 0).sum(axis=1)]).astype(
        np.float32
    )


def _xgboost_script(data: Path, fold_of_row: Any) -> float:
    """Folds run side by side on a core each; any left over get all cores in turn."""
    raw = otto(data)
    task = Task(_with_row_statistics(raw.X), raw.y, None, _REFERENCE)
    test = _with_row_statistics(pd.read_csv(data / "otto/test.csv.gz", index_col="id").to_numpy())
    oof, count = np.empty((len(task.y), 9)), fold_of_row.max() + 1
    at_once = min(THREADS, count)

    def run(fold: int, threads: int) -> None:
        predict = XGBoost().fit(task.take(fold_of_row != fold), threads)
        oof[fold_of_row == fold] = predict(task.X[fold_of_row == fold])
        predict(test)

    together = count - count % at_once
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(run, range(together), [THREADS // at_once] * together))
    for fold in range(together, count):
        run(fold, THREADS)
    return task.loss(oof)
