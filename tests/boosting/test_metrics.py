import itertools
import pickle
from functools import partial

import numpy as np
import pytest
import xgboost
from sklearn import metrics as sk

from boosting.metrics import Metric, Truth, get_metric


def sample(task, weighted, rows=600, seed=0):
    """Labels, predictions with ties that float32 holds exactly, and weights."""
    rng = np.random.default_rng(seed)
    weight = rng.integers(0, 9, rows) / 4 if weighted else None
    if task == "classes":
        y = rng.choice(4, rows, p=[0.1, 0.2, 0.3, 0.4])
        shares = (np.eye(4)[y] + 3) / 13
        return y, np.asfortranarray((rng.multinomial(28, shares) + 1) / 32), weight
    if task == "numbers":
        y = rng.integers(1, 9, rows)
        return y, y * rng.integers(8, 25, rows) / 16, weight
    p = rng.integers(1, 64, rows) / 64
    if task == "soft":
        return rng.binomial(4, p) / 4, p, weight
    return (rng.random(rows) < p ** (3 if task == "rare" else 0.5)).astype(int), p, weight


def on_classes(function, **options):
    def score(y, p, sample_weight):
        chosen = p.argmax(axis=1) if p.ndim == 2 else (p > 0.5).astype(int)
        return function(y, chosen, sample_weight=sample_weight, **options)

    return score


def rounded_kappa(y, p, sample_weight):
    chosen = np.rint(p).clip(1, 8)
    return sk.cohen_kappa_score(y, chosen, weights="quadratic", sample_weight=sample_weight)


def smape(y, p, sample_weight):
    return np.average(abs(y - p) / ((abs(y) + abs(p)) / 2), weights=sample_weight)


SKLEARN = [
    ("rmse", "numbers", sk.root_mean_squared_error),
    ("rmsle", "numbers", sk.root_mean_squared_log_error),
    ("mae", "numbers", sk.mean_absolute_error),
    ("mape", "numbers", sk.mean_absolute_percentage_error),
    ("smape", "numbers", smape),
    ("r2", "numbers", sk.r2_score),
    ("quantile", "numbers", sk.mean_pinball_loss),
    ("quantile@0.9", "numbers", partial(sk.mean_pinball_loss, alpha=0.9)),
    ("gamma-deviance", "numbers", sk.mean_gamma_deviance),
    ("kappa", "numbers", rounded_kappa),
    ("qwk", "classes", on_classes(sk.cohen_kappa_score, weights="quadratic")),
    ("kappa", "binary", on_classes(sk.cohen_kappa_score)),
    ("auc", "binary", sk.roc_auc_score),
    ("auc", "rare", sk.roc_auc_score),
    ("auc", "classes", partial(sk.roc_auc_score, multi_class="ovr", average="weighted")),
    ("f1", "binary", on_classes(sk.f1_score)),
    ("f1", "classes", on_classes(sk.f1_score, average="macro")),
    *(
        (name, task, oracle)
        for task in ("binary", "classes")
        for name, oracle in [
            ("logloss", sk.log_loss),
            ("mlogloss", sk.log_loss),
            ("error", on_classes(sk.zero_one_loss)),
            ("merror", on_classes(sk.zero_one_loss)),
            ("accuracy", on_classes(sk.accuracy_score)),
            ("mcc", on_classes(sk.matthews_corrcoef)),
        ]
    ),
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "task", "oracle"), SKLEARN)
def test_metrics_match_scikit_learn(name, task, oracle, weighted):
    y, p, weight = sample(task, weighted, rows=40_000)
    metric, truth = pickle.loads(pickle.dumps(get_metric(name))), Truth(y, weight)
    expected = pytest.approx(oracle(y, p, sample_weight=weight), rel=1e-9)
    assert metric.name == name
    assert metric(y, p, weight) == expected
    for layout in p, np.ascontiguousarray(p), np.repeat(p, 2, axis=0)[::2]:
        assert metric.score(truth, layout) == expected
    assert (metric(y, p, weight) > metric(y, p[::-1], weight)) == metric.maximize
    if task == "binary":
        assert metric(y, np.column_stack([1 - p, p]), weight) == expected


def xgboost_score(name, y, p, weight=None, group=None, **params):
    """With no trees, the predictions are the base margins."""
    if p.ndim == 2:
        params, p = {"objective": "multi:softprob", "num_class": p.shape[1]}, np.log(p)
    matrix = xgboost.DMatrix(np.zeros((len(y), 1)), y, weight=weight, group=group, base_margin=p)
    booster = xgboost.Booster({"eval_metric": name, "nthread": 1, **params}, [matrix])
    return float(booster.eval(matrix).rpartition(":")[2])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "task"),
    [
        *itertools.product(["rmse", "rmsle", "mae", "mape", "mphe", "gamma-deviance"], ["numbers"]),
        *itertools.product(["poisson-nloglik", "tweedie-nloglik@1.2"], ["numbers"]),
        *itertools.product(["logloss", "error", "error@0.75", "auc", "aucpr"], ["rare", "soft"]),
        *itertools.product(["mlogloss", "merror"], ["classes"]),
    ],
)
def test_metrics_match_xgboost(name, task, weighted):
    given = sample(task, weighted)
    assert get_metric(name)(*given) == pytest.approx(xgboost_score(name, *given), rel=1e-5)


@pytest.mark.parametrize("name", ["auc", "aucpr"])
def test_one_against_the_rest_matches_xgboost(name):
    y, p, weight = sample("classes", True)
    p = p + np.random.default_rng(1).random(p.shape) / 10
    p /= p.sum(axis=1, keepdims=True)
    expected = xgboost_score(name, y, p, weight)
    assert get_metric(name)(y, p, weight) == pytest.approx(expected, rel=1e-5)


def test_settings_after_the_at_sign():
    y, p, _ = sample("numbers", False)
    expected = xgboost_score("mphe", y, p, huber_slope=2.5)
    assert get_metric("mphe@2.5")(y, p) == pytest.approx(expected, rel=1e-5)
    expected = xgboost_score("tweedie-nloglik@1.5", y, p)
    assert get_metric("tweedie-nloglik")(y, p) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("suffix", ["", "-", "@3", "@10-"])
@pytest.mark.parametrize("stem", ["ndcg", "ndcg_linear", "map"])
def test_ranking_metrics_match_xgboost_in_any_row_order(stem, suffix, weighted):
    rng = np.random.default_rng(2)
    group = np.append(np.arange(1, 70), [129, 1000])
    qid = np.repeat(np.arange(len(group)), group)
    y = rng.integers(1, 4, len(qid)) * (rng.random(len(qid)) < 0.2)
    if weighted and "-" not in suffix:  # XGBoost leaves a query with no hit unweighted.
        y[group.cumsum() - 1] = 1
    p = rng.permutation(len(y)) - 1000.0
    weight = rng.integers(1, 5, len(group)) if weighted else None
    name, labels = stem.removesuffix("_linear") + suffix, y > 0 if stem == "map" else y
    if "@" not in name:  # XGBoost would stop at rank 32.
        name = name.removesuffix("-") + "@1000" + suffix
    expected = xgboost_score(name, labels, p, weight, group, ndcg_exp_gain=stem == "ndcg")
    rows = rng.permutation(len(y))
    by_row = weight[qid][rows] if weighted else None
    found = get_metric(stem + suffix)(y[rows], p[rows], by_row, (7 * qid[rows]).astype(str))
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", ["ndcg", "ndcg@2", "map", "map@3"])
def test_ties_score_the_mean_of_their_orders(name):
    y, p = np.array([2, 0, 1, 1, 0]), np.array([0.0, -0.0, 0.0, 1.0, 0.0])
    metric = get_metric(name)
    untied = [metric(y, p + np.array(order) / 10) for order in itertools.permutations(range(5))]
    assert metric(y, p) == pytest.approx(np.mean(untied))


def test_ndcg_with_ties_matches_scikit_learn():
    y, p, _ = sample("numbers", False)
    expected = sk.ndcg_score(y.reshape(20, 30), p.reshape(20, 30), k=5)
    assert get_metric("ndcg_linear@5")(y, p, qid=np.arange(600) // 30) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "y", "p", "weight", "expected"),
    [
        ("rmse", [1, 2], [1, np.inf], [1, 0], 0),
        ("rmsle", [0, 0], [-5, 0], None, 0),
        ("smape", [0, 1], [0, 0], None, 1),
        ("r2", [3, 3], [3, 4], None, 0),
        ("logloss", [1, 0], [0, 1], None, -np.log(1e-15)),
        ("logloss", [1, 0], [1.5, -2], None, 0),
        ("error", [0, 1], [0, np.nan], None, np.nan),
        ("auc", [1, 1], [0, 1], None, np.nan),
        ("auc", [0, 1, 1], [-np.inf, np.inf, -np.inf], None, 0.75),
        ("auc", [0, 2], np.eye(3)[[0, 2]], None, 1),
        ("aucpr", [0, 1, 0, 0], [1, 1, 1, 1], None, 0.25),
        ("f1", [0, 0], [0, 0], None, 0),
        ("mcc", [0, 1], [1, 1], None, 0),
        ("map", [0, 1, 0], [np.inf, 0, -np.inf], None, 0.5),
        ("map", [0, 1, 0], [2, 1, 0], [0, 1, 1], 1),
    ],
)
def test_edge_cases(name, y, p, weight, expected):
    assert get_metric(name)(y, p, weight) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("rmse", ([0, 1], np.eye(2)), "rmse needs one prediction a row"),
        ("ndcg", ([0, 1], np.eye(2)), "ndcg needs one prediction a row"),
        ("rmse", ([0, 1], [1]), "y has 2 rows"),
        ("rmse", ([], []), "one label for each row"),
        ("rmse", ([np.nan], [1]), "NaN"),
        ("rmse", (["a"], [1]), "must hold numbers"),
        ("rmse", ([1], [1], [0]), "not all zero"),
        ("rmse", ([1, 2], [1, 2], [2, -1]), "not negative"),
        ("ndcg", ([1, 2], [1, 2], None, [0]), "qid has shape"),
        ("ndcg", ([-1, 2], [1, 2]), "0 or more"),
        ("rmsle", ([-1], [1]), "above -1"),
        ("logloss", ([0, 2], [0.5, 0.5]), "logloss: the labels must be from 0 to 1"),
        ("mlogloss", ([0, 2], np.eye(2)), "whole numbers from 0 to 1"),
        ("auc", ([0, 2], [0.5, 0.5]), "from 0 to 1"),
        ("kappa", ([0.5, 2], [1, 2]), "whole numbers"),
    ],
)
def test_unsuitable_input_is_refused(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        get_metric(name)(*arguments)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("log_loss", "Did you mean 'logloss'"),
        ("AUC", "Did you mean 'auc'"),
        ("ndgc@5", "Did you mean 'ndcg'"),
        ("rmse@2", "Did you mean 'rmse'"),
        ("ndcg@0", "above 0"),
        ("quantile@2", "from 0 to 1"),
        ("error@high", "threshold"),
        (3, "a name or a function"),
    ],
)
def test_wrong_names_are_explained(name, message):
    with pytest.raises(ValueError, match=message):
        get_metric(name)


def test_a_users_function():
    def worst_score(y, p):
        p -= y
        return abs(p).max()

    metric, p = get_metric(worst_score), np.array([1.0, 5.0])
    assert (metric.name, metric.maximize, metric([1, 2], p)) == ("worst_score", False, 3)
    assert p[1] == 5
    with pytest.raises(ValueError, match="worst_score must take sample_weight"):
        metric([1, 2], p, [1, 2])
    with pytest.raises(ValueError, match="must return one number"):
        get_metric(lambda y, p: ("name", 1.0))([1, 2], p)
    wrapped = Metric("mine", worst_score, maximize=True)
    assert get_metric(wrapped) is wrapped


def test_scikit_learns_functions_keep_their_direction_and_take_weights():
    given = sample("binary", True)
    metric = pickle.loads(pickle.dumps(get_metric(partial(sk.roc_auc_score, average="macro"))))
    assert (metric.name, metric.maximize) == ("roc_auc_score", True)
    assert metric(*given) == pytest.approx(get_metric("auc")(*given))
    assert not get_metric(sk.brier_score_loss).maximize


def test_traits_follow_the_argument():
    assert (get_metric("error").threshold, get_metric("error@0.3").threshold) == (None, 0.3)
    assert get_metric("quantile@0.9").on_residuals == "quantile@0.9"
    assert (get_metric("map@10-").stem, get_metric("map@10-").task) == ("map", "ranking")
    own = get_metric(lambda y, p: 0.0)
    assert not (own.is_built_in or own.has_direction or own.task or own.judges)
