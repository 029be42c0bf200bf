"""Every parameter changes the model, or is refused by name."""

from dataclasses import fields, replace

import numpy as np
import pytest

import boosting
from boosting.objectives.registry import OBJECTIVES
from tests.boosting.tables import labels_for, mixed

X, SIGNAL = mixed(0, 700, (3, 12))
X["real"] = SIGNAL + 3 * np.random.default_rng(0).normal(size=len(X))
QID = np.arange(len(X)) // 50
CHANGES = {
    **{"base_score": 0.2, "missing": 2, "num_round": 2, "eta": 0.11, "max_bin": 3},
    **{"max_depth": 1, "max_leaves": 2, "min_child_weight": 150, "gamma": 1e6},
    **{"reg_lambda": 50, "reg_alpha": 0.9, "max_delta_step": 0.01, "subsample": 0.5},
    **{"colsample_bytree": 0.3, "colsample_bylevel": 0.3, "colsample_bynode": 0.3},
    **{"monotone_constraints": {"real": -1}, "max_cat_to_onehot": 99, "max_cat_threshold": 1},
    **{"multi_strategy": "multi_output_tree", "extra_trees": True, "min_child_samples": 150},
    **{"path_smooth": 30, "cat_smooth": 200},
    **{"tree_method": "local", "rate_drop": 0.9, "one_drop": True, "skip_drop": 0.9},
    **{"sample_type": "weighted", "normalize_type": "forest", "feature_selector": "shuffle"},
    **{"smoothing": 5.0, "scale_pos_weight": 3, "huber_slope": 0.1, "quantile_alpha": 0.8},
    **{"tweedie_variance_power": 1.1, "lambdarank_num_pair_per_sample": 1, "ndcg_exp_gain": False},
    **{"linear_tree": True, "linear_lambda": 30},
}
# These choose the setting, or how training is watched and where, and have tests of their own.
OTHERS = {
    *("booster", "objective", "obj", "num_class", "seed", "nthread", "device", "verbosity"),
    *("eval_metric", "early_stopping_rounds", "maximize", "updater", "grow_policy"),
    "refit",
    *("min_category_count", "target_statistics", "target_crosses"),
    *("arithmetic_columns", "linear_scores"),
}
SETTINGS = [
    *({"objective": name} for name in OBJECTIVES if name not in ("reg:logistic", "multi:softmax")),
    *({"tree_method": method} for method in ("approx", "exact")),
    {"tree_method": "local", "max_bin": 9},
    {"booster": "gbtree"},
    {"booster": "dart", "rate_drop": 0.4, "num_round": 9},
    *(
        {"booster": booster, "objective": objective}
        for booster in ("gblinear", "additive")
        for objective in ("reg:squarederror", "count:poisson", "binary:logistic")
    ),
]


def outcome(params):
    objective = params.get("objective", "")
    y = labels_for(objective.replace("rank", "multi"), SIGNAL)
    model = boosting.train(
        {"num_round": 3} | params, X, y, qid=QID, eval_set=[(X, y, None, None, QID)]
    )
    return model.predict(X, output_margin=True).tobytes(), model.evals_result


def test_no_parameter_is_forgotten_here():
    assert {each.name for each in fields(boosting.Params)} == OTHERS | set(CHANGES)


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda each: "-".join(map(str, each.values())))
def test_each_parameter_acts_or_is_refused(setting):
    plain, ignored = outcome(setting), []
    for name, value in CHANGES.items():
        try:
            if setting.get(name) != value and outcome(setting | {name: value}) == plain:
                ignored.append(name)
        except ValueError as error:
            assert name in str(error)
    assert not ignored


@pytest.mark.parametrize("dropout", [{"rate_drop": 0.5}, {"one_drop": True}])
def test_dropout_means_dart_unless_a_booster_is_named(dropout):
    expected = boosting.train(dropout, X, SIGNAL, booster="dart", num_round=5).predict(X)
    estimator = boosting.GBTRegressor(n_estimators=5, **dropout).fit(X, SIGNAL)
    assert np.array_equal(estimator.predict(X), expected)
    assert boosting.cv(dropout, X, SIGNAL, 2, num_round=1).models[0].params.booster == "dart"
    with pytest.raises(ValueError, match="needs booster=dart"):
        boosting.cv(dropout, X, SIGNAL, booster="gbtree")


def test_estimators_refuse_too():
    with pytest.raises(ValueError, match="scale_pos_weight=5 needs"):
        boosting.GBTClassifier(scale_pos_weight=5).fit(X, labels_for("multi", SIGNAL))
    with pytest.raises(ValueError, match="min_split_loss=2 needs"):
        boosting.GBTRegressor(booster="additive", min_split_loss=2).fit(X, SIGNAL)
    with pytest.raises(ValueError, match="importance_type"):
        boosting.GBTRegressor(booster="gblinear", importance_type="cover").fit(X, SIGNAL)
    with pytest.raises(ValueError, match="two different functions"):
        boosting.GBTRegressor(objective=min, obj=max).fit(X, SIGNAL)


def test_a_stored_model_may_hold_parameters_that_had_no_effect(tmp_path):
    model = boosting.train({"booster": "gblinear", "num_round": 3}, X, SIGNAL)
    params = replace(model.params, max_depth=3, rate_drop=0.5, huber_slope=1.0)
    replace(model, params=params).save(tmp_path / "model")
    assert boosting.load(tmp_path / "model").params == params
    refitted = boosting.GBTRegressor().load_model(tmp_path / "model").fit(X, SIGNAL)
    assert np.array_equal(refitted.predict(X), model.predict(X))


@pytest.mark.parametrize("change", [{"base_score": 3}, {"missing": -1}, {"num_class": 4}], ids=str)
def test_what_a_continued_model_has_settled_cannot_change(change):
    earlier = boosting.train({"num_round": 1}, X, SIGNAL)
    with pytest.raises(ValueError, match=f"{next(iter(change))} cannot change"):
        boosting.train(change, X, SIGNAL, init_model=earlier)


def test_base_score_serves_rows_without_a_base_margin():
    model = boosting.train({"base_score": 7, "num_round": 0}, X, SIGNAL, base_margin=SIGNAL)
    assert (model.predict(X) == 7).all()


def test_verbosity_prints_the_scores(capsys):
    for verbosity in 1, 2:
        boosting.train({"verbosity": verbosity}, X, SIGNAL, num_round=3, eval_set=[(X, SIGNAL)])
    assert capsys.readouterr().out.count("rmse") == 3
