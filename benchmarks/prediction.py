"""Prediction and SHAP values, beside XGBoost's."""

import xgboost

from benchmarks.contenders import Foldwise, XGBoost
from benchmarks.harness import THREADS, duration, header, row, summary, timed
from benchmarks.training import Tasks

BATCH_ROWS, SHAP_ROWS = 200_000, 1_000


def predict(tasks: Tasks) -> None:
    header("case", "batch", "speed-up", "one row", "speed-up", "SHAP", "speed-up")
    ratios = []
    for name, task in tasks:
        train, _ = task.take(slice(0, 1_250_000)).split()
        ours, theirs = Foldwise().model(train, THREADS), XGBoost().model(train, THREADS)

        def their_shap(X: object, model: xgboost.Booster = theirs) -> object:
            return model.predict(xgboost.DMatrix(X, enable_categorical=True), pred_contribs=True)

        races = [
            (ours.predict, theirs.inplace_predict, BATCH_ROWS),
            (ours.predict, theirs.inplace_predict, 1),
            (ours.contributions, their_shap, SHAP_ROWS // task.params.get("num_class", 1)),
        ]
        cells, own = [], []
        for our_call, their_call, rows in races:
            X = task.X[:rows]
            our_call(X)
            seconds = timed(our_call, X)[0]
            own.append(timed(their_call, X)[0] / seconds)
            cells += [duration(seconds), f"{own[-1]:.1f}x"]
        ratios.append(own)
        row(name, *cells)
    print()
    for title, column in zip(("Batch", "One row", "SHAP"), zip(*ratios, strict=True), strict=True):
        print(f"{title}: {summary(column)}.")
