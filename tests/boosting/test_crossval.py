import weakref

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit

import boosting
from boosting.data import dataset
from boosting.metrics import get_metric
from tests.boosting.tables import few_valued, labels_for, mixed

PARAMS = {"num_round": 8, "max_depth": 3, "min_child_weight": 5}
FOLDS = list(KFold(3, shuffle=True, random_state=0).split(np.arange(600)))


@pytest.mark.parametrize(
    "objective", ["reg:squarederror", "reg:absoluteerror", "binary:logistic", "multi:softprob"]
)
def test_each_fold_equals_a_fit_on_its_rows(objective):
    frame, signal = mixed(0, levels=(3, 12))
    y, weight = labels_for(objective, signal), np.random.default_rng(0).uniform(0.5, 2, 600)
    result = boosting.cv(PARAMS, frame, y, FOLDS, weight=weight, objective=objective)
    for train, valid in FOLDS:
        alone = boosting.train(
            PARAMS, frame.iloc[train], y[train], weight=weight[train], objective=objective
        )
        np.testing.assert_allclose(result.oof[valid], alone.predict(frame.iloc[valid]), atol=1e-6)
    each = [model.predict(frame) for model in result.models]
    np.testing.assert_allclose(result.predict(frame), np.mean(each, axis=0))


@pytest.mark.parametrize(
    "params",
    [{}, {"booster": "dart", "rate_drop": 0.3}, {"booster": "gblinear"}, {"booster": "additive"}]
    + [{"tree_method": method} for method in ("approx", "exact", "local")]
    + [
        {"objective": "reg:quantileerror"},
        {"objective": lambda y, m: (m - y + y.mean(), y * 0 + 1)},
    ],
)
def test_held_out_labels_have_no_effect(params):
    X, y = few_valued(1)
    valid = FOLDS[0][1]
    changed = y.copy()
    changed[valid] = 1e9
    one, other = (
        boosting.cv(params, X, labels, FOLDS, num_round=4).oof[valid] for labels in (y, changed)
    )
    assert np.array_equal(one, other)


def test_each_fold_sees_its_own_columns_only():
    frame, y = mixed(2, levels=(3,))
    random = np.random.default_rng(2)
    own = [
        pd.DataFrame(
            {
                "hint": np.round(y + random.normal(size=600)),
                "kind": random.choice(list("pqrst"), 600),
            }
        )
        for _ in FOLDS
    ]
    result = boosting.cv(PARAMS, frame, y, FOLDS, fold_columns=own)
    tests = []
    for (train, valid), columns in zip(FOLDS, own, strict=True):
        whole = frame.join(columns)
        alone = boosting.train(PARAMS, whole.iloc[train], y[train])
        np.testing.assert_allclose(result.oof[valid], alone.predict(whole.iloc[valid]), atol=1e-6)
        tests.append(alone.predict(whole))
    np.testing.assert_allclose(result.predict(frame, own), np.mean(tests, axis=0), atol=1e-6)
    with pytest.raises(ValueError, match="3 tables"):
        result.predict(frame)


def test_one_round_count_comes_from_the_mean_curve(many_cores):
    X, y = few_valued(3)
    result, *others = (
        boosting.cv({"early_stopping_rounds": 4}, X, y, FOLDS, nthread=n) for n in (1, 2, 7)
    )
    curve = result.curves["rmse"]
    assert {model.best_iteration for model in result.models} == {np.argmin(curve)}
    assert len(curve) == result.best_iteration + 5
    scores = [get_metric("rmse")(y[valid], result.oof[valid]) for _, valid in FOLDS]
    assert np.mean(scores) == pytest.approx(min(curve))
    assert all(
        np.array_equal(result.oof, other.oof) and other.curves == result.curves for other in others
    )


def test_a_lone_fold_does_not_pick_its_own_round_count():
    X, y = few_valued(4)
    fold, changed = [(np.arange(400), np.arange(400, 600))], np.append(y[:400], -y[400:])
    one, other = (
        boosting.cv({"early_stopping_rounds": 5, "eta": 0.1}, X, labels, fold)
        for labels in (y, changed)
    )
    assert 3 < one.best_iteration < 99
    assert np.array_equal(one.oof, other.oof, equal_nan=True)


def test_repeats_are_averaged_and_unvalidated_rows_are_nan():
    X, y = few_valued(5)
    repeated = boosting.cv(PARAMS, X, y, RepeatedKFold(n_splits=2, n_repeats=2, random_state=0))
    halves = [boosting.cv(PARAMS, X, y, repeated.folds[n : n + 2]).oof for n in (0, 2)]
    np.testing.assert_allclose(repeated.oof, np.mean(halves, axis=0))
    forward = boosting.cv(PARAMS, X, y, TimeSeriesSplit(3))
    assert np.array_equal(np.isnan(forward.oof), np.arange(600) < 150)


def test_a_count_of_folds_is_stratified():
    X, _ = few_valued(6)
    y = np.arange(600) < 20
    folds = boosting.cv(PARAMS, X, y, 5, objective="binary:logistic").folds
    assert [(len(valid), y[valid].sum()) for _, valid in folds] == [(120, 4)] * 5


@pytest.mark.parametrize(
    ("folds", "extra", "message"),
    [
        ([([0, 1, 2], [2, 3])], {}, "would leak: it validates a row"),
        ([([0, 1], [2, 3])], {"qid": np.arange(600) // 3}, "would leak: it validates a query"),
        ([([0, 1], [600])], {}, "from 0 to 599"),
        ([([], [1])], {}, "both training and validation"),
        ([], {}, "no folds"),
        (1, {}, "from 2 to 600"),
        (FOLDS, {"fold_columns": [np.ones((5, 1))] * 3}, "has 5 rows"),
    ],
)
def test_bad_folds_are_named(folds, extra, message):
    with pytest.raises(ValueError, match=message):
        boosting.cv(PARAMS, *few_valued(7), folds, **extra)


@pytest.mark.parametrize("later", [{"max_bin": 16}, {"booster": "gblinear"}, {"max_depth": 2}])
def test_a_large_frame_is_encoded_again_when_its_values_are_needed(monkeypatch, later):
    X, y = mixed(0)
    own = [X[["a"]].add_prefix("own_") + fold for fold in range(3)]

    def results():
        bins, stopping = boosting.Bins(X), {"early_stopping_rounds": 3}
        fits = [boosting.cv(stopping | p, bins, y, 3, fold_columns=own) for p in ({}, later)]
        return [fit.oof for fit in fits]

    expected = results()
    monkeypatch.setattr("boosting.data.dataset._KEPT_BYTES", 0)
    np.testing.assert_array_equal(results(), expected)


def test_bins_let_go_of_a_large_frames_copy(monkeypatch):
    monkeypatch.setattr("boosting.data.dataset._KEPT_BYTES", 0)
    X, y = mixed(0)
    bins, tables, read_table = boosting.Bins(X), [], dataset.read_table

    def noting(*given, **named):
        schema, table = read_table(*given, **named)
        tables.append(weakref.ref(table))
        return schema, table

    monkeypatch.setattr(dataset, "read_table", noting)
    boosting.cv({"num_round": 2}, bins, y, 3)
    assert [table() for table in tables] == [None]
