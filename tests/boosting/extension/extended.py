"""Tests of the entries that `test_one_entry.py` adds to a copy of the project."""

import numpy as np
import pandas as pd
import pytest

import boosting
import pipeline
from boosting.metrics import get_metric
from tests.boosting.test_distributed import assert_same, client, numbers, spread  # noqa: F401

X, Y = numbers(0, 45_000)
FAIR = {"objective": "reg:fair", "num_round": 3}


def test_a_leaf_is_the_newton_step_of_the_new_loss():
    params = FAIR | {"num_round": 1, "max_depth": 1, "eta": 1, "lambda": 0, "base_score": 0}
    predictions = boosting.train(params, X, Y).predict(X)
    for value in np.unique(predictions):
        y = Y[predictions == value]
        assert value == pytest.approx(np.average(y, weights=1 / (1 + abs(y))), rel=1e-5)


@pytest.mark.parametrize(("metric", "best"), [(None, np.argmin), ("correlation", np.argmax)])
def test_early_stopping(metric, best):
    params = FAIR | {"num_round": 200, "eta": 1, "eval_metric": metric, "early_stopping_rounds": 3}
    model = boosting.train(params, X[:300], Y[:300], eval_set=[(X[300:], Y[300:])])
    curve = model.evals_result["validation_0"][metric or "fair"]
    assert model.best_iteration == best(curve) == len(curve) - 4
    errors = abs(model.predict(X) - Y) / 2
    expected = 4 * np.mean(errors - np.log1p(errors))
    assert get_metric("fair@2")(Y, model.predict(X)) == pytest.approx(expected)


def test_a_binary_metric_refuses_more_classes():
    assert get_metric("brier")([0, 1], [0.1, 0.7]) == pytest.approx(0.05)
    params = {"objective": "multi:softprob", "eval_metric": "brier"}
    with pytest.raises(ValueError, match="brier needs one prediction a row"):
        boosting.cv(params, X[:90], np.arange(90) % 3, num_round=1)


def test_an_export_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match="no objective reg:fair"):
        boosting.train(FAIR, X, Y).export_xgboost(tmp_path / "model.json")


@pytest.mark.parametrize("metrics", [["fair@2", "asinh"], ["correlation"]])
def test_cluster(client, metrics):  # noqa: F811
    params, rows = FAIR | {"eval_metric": metrics}, (spread(X), spread(Y))
    model = boosting.train_distributed(params, *rows, eval_set=[rows], client=client)
    assert_same(model, boosting.train(params, X, Y, eval_set=[(X, Y)]))


def test_gpu():
    from boosting.cuda.metrics import FORMULAS
    from tests.boosting.cuda import on_device

    assert get_metric("fair").function.loss in FORMULAS
    assert get_metric("asinh").function.loss not in FORMULAS
    rows, metrics = on_device.numbers(), ["fair@2", "asinh", "correlation"]
    on_device.train_on_both(FAIR | {"eval_metric": metrics}, *rows, eval_set=[rows])


def test_auto_and_blends(tmp_path):
    frame = pd.DataFrame(X[:900, :3], columns=list("abc")).assign(id=range(900))
    frame[:700].assign(target=Y[:700]).to_csv(tmp_path / "train.csv", index=False)
    frame[700:].to_csv(tmp_path / "test.csv", index=False)
    run = pipeline.run(
        "auto",
        **{"data_dir": tmp_path, "preset": "quick", "competition.metric": "fair@2"},
        **{"model": ["gbt", "linear"], "blend": "weights", "gbt.objective": "reg:fair"},
    )
    assert run.metrics["metric"] == "fair@2"
    assert run.metrics["cv_score"] < run.metrics["naive_score"]
