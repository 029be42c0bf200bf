from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import compose, impute, linear_model, preprocessing
from sklearn.pipeline import make_pipeline

import boosting
from boosting.metrics import names
from boosting.metrics.metric import BuiltIn
from pipeline import UserError
from pipeline.blend.stage import blend_models
from pipeline.cache.stage_cache import Cache
from pipeline.folds.plan import Fold
from pipeline.models.learners.boosting import learner
from pipeline.models.learners.estimator import learner as estimator
from pipeline.models.specs import choose_models
from pipeline.models.stage import check_model, validate_model
from pipeline.models.stored import load_stored_model
from tests.pipeline.member_support import NO_CACHE, everything, train

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "a": RANDOM.normal(size=360),
        "b [kg]": np.where(RANDOM.random(360) < 0.2, np.nan, RANDOM.exponential(size=360)),
        "kind": RANDOM.choice(["x", "y", "z"], 360),
    }
)
Y = 5 + X["a"] + 2 * (X["kind"] == "x") + RANDOM.normal(0, 0.3, 360)
TASKS = {
    "regression": (Y, "rmse"),
    "binary": (Y > 5.5, "logloss"),
    "multiclass": (np.digitize(Y, [5, 6.3]), "logloss"),
}
FEATURES = {
    "square": {"step": "derive", "args": {"columns": {"square": "a * a"}}},
    "means": {"step": "target_encode", "args": {"columns": ["kind"]}},
}
GBT = {"eta": 0.5, "num_round": 40, "max_depth": 3, "early_stopping_rounds": 3, "subsample": 0.8}
SHIPPED = {
    "gbt": {},
    "decision_tree": {},
    "linear": {},
    "neural_net": {"layers": [32], "learning_rate": 0.02},
    "forest": {"n_estimators": 8, "max_features": 0.6},
    "extra_trees": {"n_estimators": 8, "max_features": 0.6},
    "neighbours": {},
    "xgboost": {"n_estimators": 10, "learning_rate": 0.4},
    "lightgbm": {"n_estimators": 10, "learning_rate": 0.4},
    "catboost": {"iterations": 15, "learning_rate": 0.4, "depth": 3},
}
OWN = """\
import numpy as np

class Shifted:
    def fit(self, X, y):
        self.value = np.mean(y) + {}

    def predict(self, X):
        return np.full(len(X), self.value)
"""


@pytest.fixture
def ready(toy):
    """The spec and the data for one model."""

    def prepare(model, task="regression", table=X, y=None, test=60, competition=None, **keys):
        labels, metric = TASKS[task]
        table = table.assign(id=np.arange(len(table)))
        experiment = toy(
            table.assign(y=labels if y is None else y)[:300],
            table[300 : 300 + test].reset_index(drop=True),
            competition={"task": task, "metric": metric} | (competition or {}),
            **{"model": {"m": model}, "gbt": GBT, "features": FEATURES} | keys,
        )
        spec = choose_models(experiment.settings)["m"]
        data = experiment.dataset(experiment.settings.groups)
        check_model("m", spec, data)
        return spec, data

    return prepare


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", SHIPPED)
def test_members_learn_repeat_and_reload(ready, name, task):
    if name in ("xgboost", "lightgbm", "catboost") and not find_spec(name):
        with pytest.raises(UserError, match=f"{name} is not installed"):
            ready({"like": name})
        return
    model = {"like": name, "params": SHIPPED[name], "seeds": 2 if task == "binary" else 1}
    spec, data = ready(model, task, n_jobs=3)
    member = train(spec, data)
    truth, predicted = np.asarray(TASKS[task][0], float)[300:], member.predictions.test
    expected = predicted @ np.arange(3) if task == "multiclass" else predicted
    assert np.corrcoef(truth, expected)[0, 1] > 0.7
    assert not member.importance or sum(member.importance.values()) == pytest.approx(1)
    assert set(member.importance) <= set(data.features.train.names)

    member.fitted.save(Path("stored"))
    assert np.array_equal(load_stored_model(Path("stored")).predict(data), predicted)
    alone = validate_model(*ready(model, task, n_jobs=1), NO_CACHE)
    assert np.array_equal(np.concatenate(alone), np.concatenate(member.predictions.valid))


def test_an_estimator_is_prepared_inside_each_split_as_by_scikit_learn(ready):
    weight = RANDOM.integers(1, 4, 360)
    model = {"estimator": "sklearn.linear_model.Ridge", "params": {"alpha": 30}}
    spec, data = ready(model, table=X.assign(w=weight), competition={"weight": "w"}, features={})
    filled = make_pipeline(impute.SimpleImputer(strategy="median"), preprocessing.StandardScaler())
    columns = compose.make_column_transformer(
        (filled, ["a", "b [kg]"]),
        (impute.MissingIndicator(), ["b [kg]"]),
        (preprocessing.OneHotEncoder(), ["kind"]),
    )
    member, tests = train(spec, data), []
    for (rows, held), found in zip(data.plan.folds, member.predictions.valid, strict=True):
        oracle = make_pipeline(columns, linear_model.Ridge(30))
        oracle.fit(X.iloc[rows], Y[rows], ridge__sample_weight=weight[rows] / weight[:300].mean())
        np.testing.assert_allclose(found, oracle.predict(X.iloc[held]), rtol=1e-6)
        tests.append(oracle.predict(X[300:]))
    np.testing.assert_allclose(member.predictions.test, np.mean(tests, axis=0), rtol=1e-6)


@pytest.mark.parametrize("name", ["linear", "neural_net", "forest"])
def test_awkward_columns(ready, name):
    table = X.assign(
        empty=np.nan,
        constant=0.1,
        endless=np.where(X["a"] > 1, np.inf, X["a"]),
        unique=[f"v{row}" for row in range(360)],
        day=pd.date_range("2020-01-01", periods=360),
        outlier=np.where(np.arange(360) == 330, 1e30, X["a"] ** 2),
    )
    member = train(*ready({"like": name, "params": SHIPPED[name]}, table=table))
    assert np.sqrt(np.mean((member.predictions.test - Y[300:]) ** 2)) < 0.7 * Y.std()


def test_seeds_are_averaged_and_cached_one_by_one(ready, monkeypatch):
    (spec, data), cache = ready({"seeds": 3}), Cache(Path("cache"), 1e9)
    singles = [replace(spec, seeds=1, params=spec.params | {"seed": n}) for n in range(3)]
    singles = [everything(train(each, data)) for each in singles]
    assert not np.array_equal(singles[0], singles[1])
    train(replace(spec, seeds=2), data, cache)
    offsets, real = [], learner.train_seed
    monkeypatch.setattr(
        learner, "train_seed", lambda *args: offsets.append(args[-1]) or real(*args)
    )
    np.testing.assert_allclose(everything(train(spec, data, cache)), np.mean(singles, axis=0))
    assert offsets == [2]


def test_the_cache_follows_only_what_a_model_uses(ready):
    cache, model = Cache(Path("cache"), 1e9), {"like": "linear", "without": ["square"]}

    def entries(model, **keys):
        train(*ready(model, **keys), cache)
        return len(list(cache.folder.glob("model-*")))

    cubed = FEATURES | {"square": {"step": "derive", "args": {"columns": {"square": "a * a * a"}}}}
    assert [entries(model), entries(model, n_jobs=1), entries(model, features=cubed)] == [1, 1, 1]
    assert entries(model | {"params": {"alpha": 1}}) == 2
    assert entries(model | {"inputs": "scaled"}) == 3
    assert entries(model, y=Y + 1) == 4


def test_a_cached_stock_model_needs_no_library(ready, monkeypatch):
    cache = Cache(Path("cache"), 1e9)
    first = train(*ready({"like": "linear"}), cache)
    monkeypatch.setattr(estimator, "find_function", lambda *_: pytest.fail("it was imported"))
    assert np.array_equal(everything(train(*ready({"like": "linear"}), cache)), everything(first))


def test_a_users_class_is_trained_again_when_it_changes(ready):
    cache, tests = Cache(Path("cache"), 1e9), []
    for shift in (0, 100):
        Path("mine.py").write_text(OWN.format(shift))
        spec, data = ready({"estimator": "mine.py:Shifted"})
        member = train(spec, data, cache)
        tests.append(member.predictions.test)
    np.testing.assert_allclose(tests[1] - tests[0], 100)
    assert np.array_equal(member.fitted.predict(data), tests[1])


def test_a_stopped_model_is_not_cached(ready):
    (spec, data), cache = ready({}), Cache(Path("cache"), 1e9)
    with pytest.raises(ZeroDivisionError):
        train(spec, data, cache, lambda progress: 1 / 0)
    assert train(spec, data, cache).rounds > 1


def test_a_refit_has_all_rows_and_the_rounds_that_the_folds_chose(ready):
    spec, data = ready({}, cv={"scheme": "plain", "n_folds": 2, "refit": True})
    member, features = train(spec, data), data.features
    assert 1 < member.rounds < GBT["num_round"]
    fixed = GBT | {"num_round": member.rounds, "early_stopping_rounds": 0}
    expected = boosting.train(fixed, features.train.of(2), Y[:300]).predict(features.test.of(2))
    assert np.array_equal(member.predictions.test, expected)
    assert list(member.fitted.seeds[0]) == [2]


def test_a_lone_folds_labels_do_not_choose_its_rounds(ready):
    spec, data = ready({}, features={})
    fold, inner = Fold(*np.split(np.arange(300), [200])), Fold(*np.split(np.arange(200), [150]))
    data = replace(data, plan=replace(data.plan, folds=[fold], inner=inner))
    noise = np.where(np.arange(300) < 200, Y[:300], RANDOM.normal(size=300))
    member = train(spec, data)
    blind = train(spec, replace(data, target=replace(data.target, values=noise)))
    assert np.array_equal(everything(member), everything(blind))
    stopped = boosting.cv(GBT, X[:300], Y[:300], [inner], is_inner=True)
    assert member.rounds == np.argmin(stopped.curves["rmse"]) + 1 < GBT["num_round"]
    assert [len(each) for each in member.predictions.valid] == [100, 50]


@pytest.mark.parametrize("name", ["gbt", "linear", "neural_net", "decision_tree"])
def test_no_test_rows(ready, name):
    spec, data = ready({"like": name, "params": SHIPPED[name]}, "multiclass", test=0)
    member = train(spec, data)
    assert member.predictions.test.shape == member.fitted.predict(data).shape == (0, 3)


def test_only_columns_that_were_fitted_inside_the_folds(ready):
    member = train(*ready({"groups": ["means"]}))
    assert list(member.importance) == ["kind_target"]
    assert np.corrcoef(member.predictions.test, Y[300:])[0, 1] > 0.5


def test_a_transformed_target_stops_on_its_own_error_and_is_restored(ready):
    gbt, y = GBT | {"eval_metric": "rmsle"}, np.expm1(Y)
    logged = {"metric": "rmsle", "transform": "log1p"}
    member = train(*ready({}, y=y, competition=logged, gbt=gbt, features={}))
    assert list(member.curves) == ["rmse"]
    plain = train(*ready({}, features={}))
    np.testing.assert_allclose(np.log1p(everything(member)), everything(plain), rtol=1e-5)


def test_searches_bin_each_group_once_and_as_one_table_would_be(ready, monkeypatch):
    spec, data = ready({"params": {"colsample_bynode": 0.5, "early_stopping_rounds": 0}})
    table = data.features.train
    expected = boosting.cv(
        spec.params, table.shared, Y[:300], data.plan.folds, fold_columns=table.own
    )
    found = validate_model(spec, data, NO_CACHE)
    assert np.array_equal(np.concatenate(found), np.concatenate(expected.fold_predictions))
    monkeypatch.setattr("boosting.data.dataset.find_cuts", lambda *_: pytest.fail("binned again"))
    other = replace(spec, groups=["square", "means"], params=spec.params | {"max_depth": 2})
    validate_model(other, data, NO_CACHE)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"like": "forests"}, "Did you mean 'forest'"),
        ({"like": "forest", "params": {"trees": 3}}, "Model m: .*trees"),
        ({"like": "neighbours"}, "takes no sample_weight"),
        ({"like": "neural_net", "params": {"epoch": 3}}, "Did you mean 'epochs'"),
        ({"like": "neural_net", "params": {"dropout": 1}}, "dropout must be"),
        ({"like": "neural_net", "inputs": "frame"}, "scaled or softened"),
        ({"estimator": "sklearn.linear_model.Absent"}, "cannot import"),
        ({"estimator": "sklearn.linear_model.LogisticRegression"}, "is a classifier"),
        ({"estimator": "sklearn.preprocessing.StandardScaler"}, "has no predict"),
        ({"learner": "estimator"}, "go together"),
        ({"groups": ["sqare"]}, "Did you mean 'square'"),
        ({"groups": ["square"], "without": ["square"]}, "No column is left"),
        ({"seeds": 0}, "seeds must be"),
    ],
)
def test_mistakes(ready, model, message):
    with pytest.raises(UserError, match=message):
        ready(model, table=X.assign(w=1.0), competition={"weight": "w"})


def test_a_damaged_folder_is_named(ready):
    spec, data = ready({"like": "linear"})
    train(spec, data).fitted.save(Path("stored"))
    Path("stored/seed0-split1.zip").write_bytes(b"PK")
    with pytest.raises(UserError, match="damaged"):
        load_stored_model(Path("stored")).predict(data)
    Path("stored/seed0-split1.zip").unlink()
    with pytest.raises(UserError, match="stored does not hold"):
        load_stored_model(Path("stored"))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_metric_that_the_engine_gains_stops_training_and_weighs_a_blend(toy, monkeypatch, sign):
    def cubed(truth, prediction):
        return sign * np.mean(abs(truth.y - prediction) ** 3)

    new = BuiltIn(name=(name := f"cubed{sign}"), function=cubed, maximize=sign < 0)
    monkeypatch.setattr(names, "METRICS", (*names.METRICS, new))
    experiment = toy(
        X.assign(id=X.index, y=Y),
        competition={"metric": name},
        model={"long": {}, "short": {"params": {"num_round": 1}}},
        gbt=GBT | {"eval_metric": name, "num_round": 200},
        blend={"method": "weights", "fallback": False},
    )
    data, specs = experiment.dataset(["columns"]), choose_models(experiment.settings)
    long, short = (train(spec, data) for spec in specs.values())
    assert 1 < long.rounds == np.argmin(sign * np.array(long.curves[name])) + 1 < 200
    both = {"long": long.predictions, "short": short.predictions}
    assert blend_models(both, experiment.scorer, experiment.settings).weights["long"] > 0.7
