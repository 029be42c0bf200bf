"""What a user waits for: start-up, and whole competitions from the command line."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.cases import otto
from benchmarks.contenders import XGBoost
from benchmarks.task import Task
from benchmarks.timing import THREADS, duration, header, row

_RUN = str(Path(__file__).parents[1] / "run.py")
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
        "`python run.py`": [_RUN, "cache_gb=0"],
        "`python run.py --help`": [_RUN, "--help"],
    }
    header("new process", "first ever", "afterwards")
    for name, arguments in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            times = [_python(arguments, folder, NUMBA_CACHE_DIR=folder) for _ in range(2)]
        row(name, *map(duration, times))
    with tempfile.TemporaryDirectory() as folder:
        unchanged = [_python([_RUN], folder) for _ in range(2)][-1]
    row("`python run.py`, unchanged, from the stage cache", "", duration(unchanged))


def shipped(data: Path, names: list[str]) -> None:
    """`otto:best` names a preset. Each run begins with an empty stage cache."""
    header("competition", "score", "Foldwise", "reference", "`gbt` alone", "best model", "time")
    for given in names or _REFERENCES:
        name, _, preset = given.partition(":")
        command = [_RUN, f"competition={name}", f"preset={preset or 'standard'}", "output_dir=run"]
        command += [f"data_dir={data.resolve() / name}"] if (data / name).is_dir() else []
        with tempfile.TemporaryDirectory() as folder:
            seconds = _python(command, folder)
            metrics = json.loads(Path(folder, "run/metrics.json").read_text())
        kind, reference = _REFERENCES[name]
        scores = {model: details[kind] for model, details in metrics["model_details"].items()}
        best = (max if metrics["maximize"] else min)(scores, key=metrics["models"].get)
        score = f"{'CV' if kind == 'cv_score' else 'test'} {metrics['metric']}"
        cells = [f"{metrics[kind]:.5g}", reference, f"{scores['gbt']:.5g}"]
        row(given, score, *cells, f"{best} {scores[best]:.5g}", duration(seconds))


def competition(data: Path) -> None:
    header("Otto: read, 5-fold CV, predict the test rows", "time", "out-of-fold log loss")
    with tempfile.TemporaryDirectory() as folder:
        command = [_RUN, "competition=otto", "model=gbt", f"data_dir={data.resolve() / 'otto'}"]
        _python([*command, "gbt.num_round=1"], folder)
        seconds = _python([*command, "output_dir=timed"], folder)
        score = json.loads(Path(folder, "timed/metrics.json").read_text())["cv_score"]
        hands = pd.read_parquet(Path(folder, "timed/oof.parquet"))["fold"].to_numpy()
    row("`python run.py competition=otto model=gbt`", duration(seconds), f"{score:.4f}")
    start = time.perf_counter()
    score = _xgboost_script(data, hands)
    row("XGBoost on the same folds", duration(time.perf_counter() - start), f"{score:.4f}")


def _python(arguments: list[str], folder: str, **variables: str) -> float:
    environment = os.environ | {"PYTHONPATH": str(Path(_RUN).parent)} | variables
    start = time.perf_counter()
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def _with_row_statistics(X: Any) -> Any:
    return np.column_stack([X, X.sum(axis=1), X.max(axis=1), (X > 0).sum(axis=1)]).astype(
        np.float32
    )


def _xgboost_script(data: Path, hands: Any) -> float:
    """Folds run side by side on a core each; any left over get all cores in turn."""
    raw = otto(data)
    task = Task(_with_row_statistics(raw.X), raw.y, None, _REFERENCE)
    test = _with_row_statistics(pd.read_csv(data / "otto/test.csv.gz", index_col="id").to_numpy())
    oof, count = np.empty((len(task.y), 9)), hands.max() + 1
    at_once = min(THREADS, count)

    def run(fold: int, threads: int) -> None:
        predict = XGBoost().fit(task.take(hands != fold), threads)
        oof[hands == fold] = predict(task.X[hands == fold])
        predict(test)

    together = count - count % at_once
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(run, range(together), [THREADS // at_once] * together))
    for fold in range(together, count):
        run(fold, THREADS)
    return task.loss(oof)
