"""Tests that need a device: a GPU (`make gpu`), or the simulator (`test_without_gpu.py`)."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import boosting
from boosting.cuda import memory, plan, session, tables
from boosting.cuda.simt import SIMULATED, TILE_ROWS
from boosting.trees.forest import NODE
from tests.boosting.tables import skewed

# Enough for several tiles, for stored histograms and for blocks' own.
IS_SLOW = SIMULATED or "FOLDWISE_SANITIZING" in os.environ
ROWS = 100 if SIMULATED else 5_000 if IS_SLOW else 20_000
BASE = {"num_round": 2 if IS_SLOW else 40, "max_depth": 2 if SIMULATED else 6}
BASE |= {"max_bin": 16 if SIMULATED else 256, "min_child_weight": 0.3}


def numbers(rows=ROWS, seed=0):
    """Smooth, partly missing, mostly zero and mostly missing columns; and a noisy signal."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    X[:, 2] *= random.random(rows) < 0.3
    signal = X[:, 0] - X[:, 1] + 2 * X[:, 2] + 0.3 * random.normal(size=rows)
    X[random.random(rows) < 0.2, 1] = np.nan
    is_missing = random.random(rows) < 0.6
    X[is_missing, 3] = np.nan
    return X, signal + 2 * is_missing


def with_categories(rows=ROWS, levels=12):
    X, signal = numbers(rows)
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"number": X[:, 0]})
    for name, count in ("few", 3), ("many", levels):
        codes = random.integers(-1, count, rows)
        frame[name] = pd.Categorical.from_codes(codes, range(count))
        signal = signal + 4 * random.normal(size=count + 1)[codes]
    return frame, signal


def labels(objective, signal):
    if objective.startswith(("multi", "rank")):
        return np.digitize(signal, [0, 2])
    if "logistic" in objective:
        return (signal > 1).astype(float)
    if objective in ("count:poisson", "reg:tweedie", "reg:gamma"):
        return np.ceil(np.exp(signal / 3))
    return signal


def assert_same_model(found, expected):
    assert (expected.body.nodes["left"] > 0).any()
    for field in NODE.names:
        np.testing.assert_array_equal(found.body.nodes[field], expected.body.nodes[field], field)
    for own, other in zip(found.body[1:], expected.body[1:], strict=True):
        np.testing.assert_array_equal(own, other)
    assert found.evals_result.keys() == expected.evals_result.keys()
    for name, curves in expected.evals_result.items():
        for metric, curve in curves.items():
            np.testing.assert_allclose(
                found.evals_result[name][metric], curve, 1e-9, 0, True, metric
            )


def train_on_both(params, X, y, **keywords):
    found, expected = (
        boosting.train(BASE | params, X, y, device=device, **keywords) for device in ("cuda", "cpu")
    )
    assert_same_model(found, expected)
    return found


def cv_on_both(params, X, y, folds=2, **keywords):
    found, expected = (
        boosting.cv(BASE | params, X, y, folds, device=device, **keywords)
        for device in ("cuda", "cpu")
    )
    for own, other in zip(found.models, expected.models, strict=True):
        assert_same_model(own, other)
    np.testing.assert_allclose(found.oof, expected.oof, 1e-12, 1e-12)
    return found


def spread(y, prediction, sample_weight=None):
    return np.std(prediction)


@pytest.mark.parametrize(
    ("objective", "metrics", "is_weighted"),
    [
        ("reg:squarederror", ["rmse", "r2", "mape", "smape", spread], True),
        ("reg:absoluteerror", ["mae"], False),
        ("reg:quantileerror", ["quantile"], True),
        ("reg:pseudohubererror", ["mphe"], False),
        ("count:poisson", ["poisson-nloglik", "rmsle"], False),
        ("reg:tweedie", ["tweedie-nloglik"], True),
        ("reg:gamma", ["gamma-deviance"], False),
        ("binary:logistic", ["logloss", "auc", "error", "error@0.4", "accuracy", "f1"], False),
        ("reg:logistic", ["rmse", "auc"], True),
        ("multi:softprob", ["mlogloss", "merror", "auc"], True),
    ],
)
def test_objectives_and_metrics(objective, metrics, is_weighted):
    X, signal = numbers(3 * ROWS)
    y, random = labels(objective, signal), np.random.default_rng(0)
    weight = random.uniform(0.2, 3, len(y)) * (random.random(len(y)) > 0.1)
    rows = (X, y, weight) if is_weighted else (X, y)
    params = {"objective": objective, "eval_metric": metrics}
    params |= {"quantile_alpha": 0.3} if "quantile" in objective else {}
    params |= {"scale_pos_weight": 2} if "logistic" in objective else {}
    held = slice(0 if objective == "binary:logistic" else 2 * ROWS, None)
    train_on_both(
        params,
        X[:ROWS],
        y[:ROWS],
        weight=weight[:ROWS] if is_weighted else None,
        eval_set=[tuple(part[held] for part in rows)],
    )


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:pairwise"])
def test_ranking(objective):
    X, signal = numbers()
    qid = np.random.default_rng(0).integers(ROWS // 25, size=ROWS)
    params = {"objective": objective, "eval_metric": ["ndcg@5", "map", "ndcg-"]}
    params |= {"lambdarank_num_pair_per_sample": 4, "min_child_weight": 0.05, "eta": 20}
    cv_on_both(params | {"num_round": 2}, X, labels(objective, signal), qid=qid)


@pytest.mark.parametrize(
    "params",
    [
        {"alpha": 2, "lambda": 3, "gamma": 15, "min_child_weight": 6, "max_depth": 3},
        {"monotone_constraints": (1, 1, -1, 1), "max_delta_step": 2, "max_depth": 3},
        {"objective": "reg:absoluteerror", "monotone_constraints": (1, 1), "subsample": 0.8},
        {"subsample": 0.7, "colsample_bytree": 0.8, "colsample_bylevel": 0.7, "seed": -5},
        {"colsample_bynode": 0.5, "max_depth": 3},
        {"max_depth": 20, "num_round": 1},
    ],
    ids=lambda params: next(iter(params)),
)
def test_tree_settings(params):
    train_on_both(params, *numbers())


@pytest.mark.parametrize(
    "params", [{}, {"max_cat_threshold": 3, "min_child_weight": 7}, {"max_cat_to_onehot": 20}]
)
def test_categories(params):
    X, y = with_categories()
    model = train_on_both(params | {"max_depth": 3}, X, y)
    assert model.body.nodes["level_count"].any()
    np.testing.assert_array_equal(model.predict(X, device="cuda"), model.predict(X))


@pytest.mark.parametrize("fractions", [(0.9, 0.8, 0.2), (0.3, 1, 1), (1, 0.2, 1)])
def test_samples_of_many_columns(fractions, monkeypatch):
    if SIMULATED:  # An odd number of blocks, too, must agree on a node's best split.
        monkeypatch.setattr(plan, "full_grid", lambda: 7)
    X, y = with_categories(ROWS // 2)
    noise = np.random.default_rng(0).normal(size=(len(y), 30 if SIMULATED else 600))
    X = X.join(pd.DataFrame(y[:, None] + 9 * noise).add_prefix("noisy"))
    keys = "colsample_bytree", "colsample_bylevel", "colsample_bynode"
    train_on_both(dict(zip(keys, fractions, strict=True)) | {"max_bin": 4}, X, y)


@pytest.mark.parametrize("ties", [False, True])
def test_leaves_of_several_tiles_beside_small_ones(ties):
    rows = 6 * TILE_ROWS
    X = (np.arange(rows)[:, None] >= [TILE_ROWS // 2, 2 * TILE_ROWS]).astype(float)
    y = np.random.default_rng(0).normal(size=rows) + X @ [-2, 3]
    params = {"objective": "reg:absoluteerror", "num_round": 2, "max_depth": 2}
    model = train_on_both(params, X, y.round() if ties else y)
    assert len(set(model.predict(X))) == 3


def test_more_bins_than_a_byte_or_shared_memory_holds():
    X, y = numbers(3 * ROWS)
    train_on_both({"max_bin": 2**16, "num_round": 1}, X[:, :1].astype(np.float32), y)


def test_a_huge_target_widens_the_sums():
    X, y = numbers()
    y[0] = 1e12
    train_on_both({"base_score": 0, "max_depth": 3}, X, y)


@pytest.mark.parametrize("case", ["light rows", "small targets", "rare counts"])
def test_skewed_rows(case):
    params, X, y, weight = skewed(case, 2 * ROWS)
    train_on_both(params | {"subsample": 0.9, "eta": 1}, X, y, weight=weight)


def test_dithered_rows():
    X, y = numbers()
    weight = np.where(X[:, 0] > 0, 1, 1e-8)
    train_on_both({"num_round": 1}, X, y, weight=weight)


def test_each_fold_has_its_own_slope():
    params = {"objective": "reg:pseudohubererror", "eval_metric": "mphe", "num_round": 1}
    first, second = cv_on_both(params, *numbers()).models
    assert first.params.huber_slope != second.params.huber_slope


def test_the_host_refits_the_leaves():
    result = cv_on_both({"refit": True, "num_round": 1}, *numbers())
    assert result.models[0].body.nodes["cover"][0] == ROWS


def test_dart_over_several_turns(monkeypatch):
    monkeypatch.setattr(plan, "_LONGEST_TURN", 2)
    X, signal = numbers(ROWS // 2)
    params = {"booster": "dart", "rate_drop": 0.4, "sample_type": "weighted", "num_round": 5}
    params |= {"objective": "multi:softprob", "eval_metric": "mlogloss", "max_depth": 1}
    cv_on_both(params, X, labels("multi", signal))


def test_tables_arrive_in_chunks_in_any_layout(monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_CELLS", 4 * (ROWS // 3))
    X, y = numbers()
    model = train_on_both({"num_round": 1}, sparse.csr_matrix(X), y, base_margin=y / 2)
    for table in np.asfortranarray(X, np.float32), X[::-2], sparse.csr_matrix(X):
        np.testing.assert_array_equal(model.predict(table, device="cuda"), model.predict(table))


def test_continuing_and_saving(tmp_path):
    X, y = numbers()
    earlier = boosting.train(BASE, X, y)
    model = train_on_both({"subsample": 0.5, "num_round": 1}, X, y, init_model=earlier)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(boosting.load(tmp_path / "model").predict(X), model.predict(X))


def test_folds_with_their_own_columns_stop_early_together():
    X, y = numbers()
    own = [X[:, 2:], X[:, 3:]]
    params = {"early_stopping_rounds": 1, "eta": 2.5, "num_round": 9, "max_depth": 1}
    assert cv_on_both(params, X[:, :2], y, fold_columns=own).best_iteration < 5


def test_folds_that_do_not_fit_run_in_batches(monkeypatch):
    sizes = []

    class Large(plan.DevicePlan):
        def __init__(self, problems, free):
            super().__init__(problems, free)
            self.nbytes = 2**27 * len(problems)
            sizes.append(len(problems))

    monkeypatch.setattr(session, "DevicePlan", Large)
    monkeypatch.setattr(session, "free_bytes", lambda: 2**28)
    params = {"booster": "dart", "one_drop": True, "early_stopping_rounds": 1, "num_round": 3}
    cv_on_both(params | {"max_depth": 1}, *numbers(ROWS // 2), folds=3)
    assert sizes == [3, 2, 1]


def test_a_table_that_cannot_fit_is_an_error(monkeypatch):
    for module in memory, session:
        monkeypatch.setattr(module, "free_bytes", lambda: 2**19)
    with pytest.raises(ValueError, match=r"needs \d+\.\d MiB of GPU memory, but 0.5 MiB are free"):
        boosting.train(BASE, *numbers(50_000), device="cuda")


def test_deep_trees_need_memory_for_their_rows_only(monkeypatch):
    def note(needed, what):
        raise MemoryError(needed)

    monkeypatch.setattr(session, "require_room", note)
    with pytest.raises(MemoryError) as caught:
        boosting.train({"max_depth": 30}, *numbers(60_000), device="cuda")
    assert caught.value.args[0] < 2**29


def test_overflow_is_an_error():
    X, y = numbers(20)
    with pytest.raises(ValueError, match="Gradients overflowed"):
        boosting.train(BASE, X, y * 1e60, device="cuda", num_round=1)


@pytest.mark.skipif(IS_SLOW, reason="too large to simulate or sanitize")
@pytest.mark.parametrize("params", [{"max_depth": 8}, {"max_depth": 20, "colsample_bylevel": 0.5}])
def test_many_folds_and_classes_twice(params):
    X, signal = with_categories(60_000, levels=5000)
    params |= {"objective": "multi:softprob", "num_round": 5, "eval_metric": "mlogloss"}
    first, second = (cv_on_both(params, X, labels("multi", signal), folds=5) for _ in range(2))
    assert first.oof.tobytes() == second.oof.tobytes()
    assert first.curves == second.curves
