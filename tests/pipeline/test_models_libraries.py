"""XGBoost, LightGBM and CatBoost stop early as the engine does. An absent library is skipped."""

import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from boosting.metrics import get_metric
from pipeline import UserError
from pipeline.cache.stage_cache import Cache
from pipeline.folds.plan import Fold
from pipeline.models.preprocessing import Preprocessor
from pipeline.models.specs import choose_models
from pipeline.models.stage import check_model, validate_model
from tests.pipeline.member_support import NO_CACHE, everything, train

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "a": RANDOM.normal(size=360),
        "b": np.where(RANDOM.random(360) < 0.2, np.nan, RANDOM.exponential(size=360)),
        "kind": [*RANDOM.choice(["x", "y", "z", None], 355), *["only in test"] * 5],
    }
)
Y = (5 + X["a"] + 2 * (X["kind"] == "x") + RANDOM.normal(0, 1, 360)).to_numpy()
WEIGHT = RANDOM.permutation(np.resize([0.5, 1.5], 300))
TASKS = {
    "regression": (Y, "mae", metrics.mean_absolute_error),
    "binary": (
        1 * (Y > 5.5),
        "auc",
        lambda *given, **more: -metrics.roc_auc_score(*given, **more),
    ),
    "multiclass": (np.digitize(Y, [5, 6.3]), "logloss", metrics.log_loss),
}
LIMIT, PATIENCE = 60, 4
SMALL = {
    "xgboost": {"n_estimators": LIMIT, "max_depth": 2},
    "lightgbm": {"n_estimators": LIMIT, "num_leaves": 4},
    "catboost": {"iterations": LIMIT, "depth": 3},
}


@pytest.fixture(params=SMALL)
def name(request):
    pytest.importorskip(request.param)
    return request.param


@pytest.fixture
def ready(toy, name):
    """The spec and the data for a small model of the library."""

    def prepare(task="regression", params=(), table=X, y=None, model=(), competition=(), **keys):
        labels, metric, _ = TASKS[task]
        table = table.assign(id=np.arange(len(table)))
        quick = {"learning_rate": 0.3, "early_stopping_rounds": PATIENCE}
        competition = {"task": task, "metric": metric} | dict(competition)
        experiment = toy(
            table.assign(y=labels if y is None else y)[:300],
            table[300:].reset_index(drop=True),
            competition=competition,
            model={"m": {"like": name, "params": SMALL[name] | quick | dict(params)} | dict(model)},
            **{"gbt": {"eval_metric": competition["metric"]}, "cv": {"scheme": "plain"}} | keys,
        )
        spec, data = choose_models(experiment.settings)["m"], experiment.dataset(["columns"])
        check_model("m", spec, data)
        return spec, data

    return prepare


def stored(member):
    return [member.fitted.learner.decode(file).model for file in member.fitted.seeds[0].values()]


def rounds_in(model):
    if hasattr(model, "get_booster"):
        return model.get_booster().num_boosted_rounds()
    return model.booster_.current_iteration() if hasattr(model, "booster_") else model.tree_count_


def plain_fit(name, spec, data, rows):
    """The library alone, to the limit. `result(table)(rounds)` gives its predictions."""
    kind = getattr(pytest.importorskip(name), spec.estimator.partition(".")[2])
    params = {
        k: v for k, v in spec.params.items() if k not in ("early_stopping_rounds", "stops on")
    }
    threads = {"thread_count" if name == "catboost" else "n_jobs": 1}
    model = kind(**params, **threads, random_state=spec.seed)
    table, known = data.features.train.of(0).iloc[rows], data.target.take(rows)
    native = Preprocessor.fit(table, "native")
    categories = {"cat_features": list(native.schema.levels)} if name == "catboost" else {}
    model.fit(native(table), known.values, sample_weight=known.weight, **categories)

    def on(table):
        inputs = native(table)

        def after(n):
            limit = {
                "xgboost": {"iteration_range": (0, n)},
                "lightgbm": {"num_iteration": n},
                "catboost": {"ntree_end": n},
            }[name]
            found = getattr(model, "predict_proba", model.predict)(inputs, **limit)
            return found[:, 1] if found.shape[1:] == (2,) else found

        return after

    return on


def naive_stop(losses):
    best = 0
    for place, loss in enumerate(losses):
        if place - best > PATIENCE:
            break
        best = place if loss < losses[best] else best
    return best + 1


@pytest.mark.parametrize("task", TASKS)
def test_stopping_equals_plain_fits_that_are_cut_afterwards(ready, name, task, capfd):
    weighted = {"table": X.assign(w=np.resize(WEIGHT, 360)), "competition": {"weight": "w"}}
    spec, data = ready(task, **weighted, cv={"scheme": "plain", "n_folds": 3}, n_jobs=2)
    member, (y, metric, loss), table = train(spec, data), TASKS[task], data.features.train.of(0)
    assert capfd.readouterr() == ("", "")
    fits = [plain_fit(name, spec, data, fold.train) for fold in data.plan.folds]
    held = [fit(table.iloc[fold.valid]) for fit, fold in zip(fits, data.plan.folds, strict=True)]
    curves = np.array(
        [
            [loss(y[rows], after(n + 1), sample_weight=WEIGHT[rows]) for n in range(LIMIT)]
            for after, (_, rows) in zip(held, data.plan.folds, strict=True)
        ]
    )
    assert 1 < member.rounds == naive_stop(curves.mean(axis=0)) < LIMIT
    expected = abs(curves.mean(axis=0))[: member.rounds + PATIENCE]
    np.testing.assert_allclose(member.curves[metric], expected, rtol=1e-5)
    for fold, found in enumerate(member.predictions.valid):
        others = naive_stop(np.delete(curves, fold, axis=0).mean(axis=0))
        np.testing.assert_allclose(found, held[fold](others), rtol=1e-6, atol=1e-7)
    tests = [fit(data.features.test.of(0))(member.rounds) for fit in fits]
    np.testing.assert_allclose(member.predictions.test, np.mean(tests, axis=0), rtol=1e-6)
    assert list(map(rounds_in, stored(member))) == [member.rounds] * 3
    assert np.array_equal(member.fitted.predict(data), member.predictions.test)
    assert set(member.importance) == {"a", "b", "kind"}


def test_a_fold_is_trained_as_far_as_the_others_choose(ready, name):
    """Its own score worsens from the start, which stops the mean long before the other fold."""
    spec, data = ready(params={"learning_rate": 0.1})
    rows, first, second = np.split(np.arange(300), [200, 250])
    plan = replace(data.plan, folds=[Fold(rows, first), Fold(rows, second)])
    y = Y[:300].copy()
    y[first] = 2 * Y.mean() - Y[first]
    data = replace(data, plan=plan)
    honest = train(spec, data)
    spoilt = train(spec, replace(data, target=replace(data.target, values=y)))
    assert spoilt.rounds + PATIENCE < honest.rounds
    assert np.array_equal(spoilt.predictions.valid[0], honest.predictions.valid[0])


def test_stopping_leaves_a_noise_target_at_chance(ready, name):
    stopped, own_best = [], []
    for seed in range(6):
        y = np.random.default_rng(seed).permutation(np.arange(360) % 2)
        spec, data = ready("binary", y=y, params={"early_stopping_rounds": 15})
        valid = validate_model(spec, data, NO_CACHE)
        for (rows, held), found in zip(data.plan.folds, valid, strict=True):
            stopped.append(metrics.roc_auc_score(y[held], found))
            after = plain_fit(name, spec, data, rows)(data.features.train.of(0).iloc[held])
            own_best.append(max(metrics.roc_auc_score(y[held], after(n)) for n in (1, 3, 9, 27)))
    assert np.mean(stopped) < min(0.52, np.mean(own_best) - 0.02)


def test_a_lone_fold_stops_on_its_inner_split_and_a_refit_follows(ready, name):
    spec, data = ready()
    fold, inner = Fold(*np.split(np.arange(300), [200])), Fold(*np.split(np.arange(200), [150]))
    data = replace(data, plan=replace(data.plan, folds=[fold], inner=inner))
    noise = np.where(np.arange(300) < 200, Y[:300], RANDOM.normal(size=300))
    member = train(spec, data)
    blind = train(spec, replace(data, target=replace(data.target, values=noise)))
    assert np.array_equal(everything(member), everything(blind))
    assert [rounds_in(model) for model in stored(member)] == [member.rounds] < [LIMIT]

    refitted = train(spec, replace(data, plan=replace(data.plan, final=np.arange(300))))
    expected = plain_fit(name, spec, data, np.arange(300))(data.features.test.of(0))
    np.testing.assert_allclose(refitted.predictions.test, expected(member.rounds), rtol=1e-6)


def test_categories_are_split_as_sets(ready, name):
    """Alternate levels are high, so three cuts of their codes would explain next to nothing."""
    level = np.arange(360) % 10
    stumps = {
        "xgboost": {"n_estimators": 3, "max_depth": 1},
        "lightgbm": {"n_estimators": 3, "num_leaves": 2, "min_data_per_group": 5},
        "catboost": {"iterations": 3, "depth": 1},
    }[name] | {"learning_rate": 0.9}
    table = pd.DataFrame({"level": [f"level {n}" for n in level]})
    member = train(*ready(params=stumps, table=table, y=1.0 * (level % 2)))
    assert metrics.r2_score(level[300:] % 2, member.predictions.test) > 0.8


def test_seeds_differ_are_cached_and_follow_the_metric(ready):
    cache, seen = Cache(Path("cache"), 1e9), []
    sampled = {
        "colsample_bylevel" if "iterations" in ready()[0].params else "colsample_bytree": 0.5
    }
    one = train(*ready(params=sampled), cache)
    two = train(*ready(params=sampled, model={"seeds": 2}), cache, seen.append)
    assert two.rounds == one.rounds and not np.allclose(everything(one), everything(two))
    assert [state.iteration for state in seen] == list(range(len(seen))) != []
    assert list(train(*ready(params=sampled, gbt={"eval_metric": "rmse"}), cache).curves) == [
        "rmse"
    ]
    assert list(train(*ready(params={"eval_metric": "MAPE"}), cache).curves) == ["mape"]


def test_a_transformed_target_stops_on_its_own_error(ready):
    logged = train(*ready(y=np.expm1(Y), competition={"metric": "rmsle", "transform": "log1p"}))
    plain = train(*ready(competition={"metric": "rmse"}))
    assert list(logged.curves) == ["rmse"]
    np.testing.assert_allclose(np.log1p(everything(logged)), everything(plain), rtol=1e-5)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_the_curve_is_of_the_predictions_under_other_objectives(ready, name, task):
    objective = {
        "xgboost": ("count:poisson", "multi:softmax"),
        "lightgbm": ("poisson", "multiclassova"),
        "catboost": ("Poisson", "MultiClassOneVsAll"),
    }[name][task == "multiclass"]
    y, metric, _ = TASKS[task]
    spec, data = ready(task, {"objective": objective, "learning_rate": 0.1})
    member, score = train(spec, data), get_metric(metric)
    found = [
        score(y[fold.valid], member.fitted.predict_valid(data, number))
        for number, fold in enumerate(data.plan.folds)
    ]
    assert member.curves[metric][member.rounds - 1] == pytest.approx(np.mean(found), rel=1e-5)


def test_rounds_in_which_lightgbm_finds_no_split_are_counted(ready, name):
    if name != "lightgbm":
        pytest.skip("the others add a tree in every round")
    flags = {f"rare{n}": 1.0 * (RANDOM.random(360) < 0.2) for n in range(3)}
    params = {"colsample_bytree": 0.2, "min_split_gain": 10, "early_stopping_rounds": 15}
    spec, data = ready(params=params, table=X.assign(**flags))
    member = train(spec, data)
    assert max(map(rounds_in, stored(member))) < member.rounds
    found = [
        metrics.mean_absolute_error(Y[fold.valid], member.fitted.predict_valid(data, number))
        for number, fold in enumerate(data.plan.folds)
    ]
    assert member.curves["mae"][member.rounds - 1] == pytest.approx(np.mean(found))


def test_models_that_train_all_their_rounds(ready, name, caplog):
    shipped = ready()[0].estimator
    few = {next(iter(SMALL[name])): 30}
    rescaling = {
        "xgboost": {"booster": "dart"},
        "lightgbm": {"boosting_type": "dart"},
        "catboost": {"model_shrink_rate": 0.01},
    }[name]
    Path("mine.py").write_text(f"import {name}\ndef make(**keys): return {shipped}(**keys)")
    unset = {key: value for key, value in ready(params=few)[0].params.items() if "stop" not in key}
    numbers = {"table": X[["a", "b"]], "cv": {"scheme": "plain", "n_folds": 2}}
    for keys in (
        {"params": few | {"early_stopping_rounds": 0}},
        {"params": few | {"early_stopping_rounds": None}},
        {"model": {"like": None, "estimator": shipped, "params": unset}},
        {"model": {"estimator": "mine.py:make", "params": few}},
        {"params": few | rescaling},
    ):
        assert not caplog.text
        member = train(*ready(**keys, **numbers))
        assert member.rounds is None and list(map(rounds_in, stored(member))) == [30, 30]
    assert "cannot stop early with these parameters" in caplog.text


@pytest.mark.parametrize(
    ("params", "message"),
    [({"early_stopping_rounds": -1}, "early_stopping_rounds must"), ({"subsample": 7}, "Model m")],
)
def test_mistakes(ready, name, params, message):
    with pytest.raises(UserError, match=message):
        train(*ready(params=params))


def test_fits_that_are_given_up_end_their_threads(ready):
    before = set(threading.enumerate())

    def give_up(_):
        waiting.extend(set(threading.enumerate()) - before)
        raise ZeroDivisionError

    waiting = []
    with pytest.raises(ZeroDivisionError):
        train(*ready(), on_round=give_up)
    for thread in waiting:
        thread.join(10)
    assert len(waiting) == 5 and not any(thread.is_alive() for thread in waiting)


@pytest.fixture
def run(run_shop, name):
    def call(*overrides, **values):
        words = [f"++model.{name}.params.{key}={value}" for key, value in SMALL[name].items()]
        return run_shop(f"model={name}", *words, *overrides, n_jobs=1, **values)

    return call


def test_a_run_shows_the_rounds_and_predicts_again(run, run_shop, name):
    result = run("gbt.eval_metric=merror")
    assert result.metrics["model_details"][name]["rounds"] < LIMIT
    again = run_shop(command="predict", run=result.output_dir)
    pd.testing.assert_frame_equal(again.submission, result.submission)
    off = run(f"model.{name}.params.early_stopping_rounds=0")
    assert off.metrics["model_details"][name]["rounds"] is None


def test_tuning_has_a_space_and_a_limit(run):
    tuned = run("command=tune", "tune.trials=2", "tune.max_rounds=20", "tune.prune=false")
    assert "learning_rate" in tuned.table
    assert sorted(tuned.table["rounds"]) == [20, 20, LIMIT]


def test_a_cluster_gives_the_same_predictions(run):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    words = "cv.refit=true", "gbt.eval_metric=merror", "cache_gb=0"
    with distributed.LocalCluster(
        1, 2, processes=False, protocol="tcp", dashboard_address=None, **local
    ) as workers:
        remote = run("executor=dask", f"executor.address='{workers.scheduler_address}'", *words)
    here = run(*words)
    pd.testing.assert_frame_equal(remote.submission, here.submission)
    pd.testing.assert_frame_equal(remote.oof, here.oof)
