"""Training on real worker processes gives the model of one machine, bit for bit."""

import logging
import time
from itertools import pairwise

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

import boosting
from boosting import EvalSet
from boosting.distributed import WorkerLost
from tests.boosting.tables import few_valued, labels_for, mixed, same_trees, skewed

ROWS = 45_000  # Enough blocks for four workers.
UNEVEN = (9_000, 0, 11_001, 7, 12_992, 12_000)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=tmp_path_factory.mktemp("dask"),
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def with_workers(client, count):
    client.cluster.scale(count)
    client.wait_for_workers(count, timeout=60)
    return client


def numbers(seed, rows=ROWS):
    """Continuous, few-valued and mostly zero columns, all with gaps."""
    X, signal = few_valued(seed, rows, 10)
    random = np.random.default_rng(seed)
    X[:, :3] += random.normal(size=(rows, 3))
    X[:, 4:9] *= random.random((rows, 5)) < 0.2
    return X, signal


def spread(values, sizes=UNEVEN):
    if not isinstance(values, pd.DataFrame):
        return da.from_array(values, (sizes, *values.shape[1:]))
    parts = [values.iloc[start:stop] for start, stop in pairwise(np.cumsum([0, *sizes]))]
    return dd.from_map(lambda number: parts[number], range(len(parts)), meta=values.iloc[:0])


def assert_same(model, expected):
    assert same_trees(model, expected)
    assert np.array_equal(model.start, expected.start)
    assert (model.schema, model.params) == (expected.schema, expected.params)
    assert model.evals_result == expected.evals_result
    assert (model.num_round, model.best_score) == (expected.num_round, expected.best_score)


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_any_number_of_workers_gives_the_same_model(client, workers, caplog):
    X, y = numbers(0, 150_000)  # More rows than the cuts sample.
    weight = np.random.default_rng(0).random(len(y)) * (np.arange(len(y)) % 50 > 0)
    params = {"num_round": 3, "subsample": 0.7, "colsample_bynode": 0.6}
    parts = da.from_array(X, (150_000 // (workers + 3), 4)), da.from_array(y, 70_000)
    with caplog.at_level(logging.DEBUG, "boosting.distributed"):
        model = boosting.train_distributed(
            params, *parts, weight=weight, client=with_workers(client, workers)
        )
    assert_same(model, boosting.train(params, X, y, weight=weight))
    (traffic,) = (each.args for each in caplog.records if each.name == "boosting.distributed")
    assert traffic["workers"] == workers
    assert traffic["exchanges"] == 3 * (6 + 3) + 1  # A level of nodes takes one.


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "binary:logistic", "scale_pos_weight": 2.3, "colsample_bytree": 0.5},
        {"objective": "multi:softprob", "subsample": 0.5, "colsample_bylevel": 0.5, "nthread": 2},
        {"objective": "reg:pseudohubererror", "grow_policy": "prune", "gamma": 30},
        {"objective": "count:poisson", "grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0},
        {"objective": "reg:pseudohubererror", "huber_slope": 0.01, "max_depth": 2},
        {"max_leaves": 11, "max_bin": 1000, "alpha": 3, "base_score": 0.1},
        {"monotone_constraints": (1, -1, 0, 1), "max_depth": 9, "missing": 2.0},
        {"objective": "binary:logistic", "lambda": 0, "min_child_weight": 0},  # Wide sums.
        {"objective": "multi:softmax", "booster": "dart", "rate_drop": 0.5, "max_depth": 3},
    ],
    ids=lambda params: "-".join(params),
)
def test_settings(client, params):
    X, signal = numbers(1)
    y, params = labels_for(params.get("objective", ""), signal), {"num_round": 3, **params}
    model = boosting.train_distributed(params, spread(X), spread(y), client=client)
    assert_same(model, boosting.train(params, X, y))


@pytest.mark.parametrize("case", ["light rows", "small targets", "rare class", "rare counts"])
def test_skewed_rows_are_rounded_as_on_one_machine(client, case):
    params, X, y, weight = skewed(case, ROWS)
    params |= {"num_round": 3, "subsample": 0.8, "eta": 1}
    model = boosting.train_distributed(params, spread(X), spread(y), weight=weight, client=client)
    assert_same(model, boosting.train(params, X, y, weight=weight))


def test_a_users_metric_finds_its_direction(client):
    X, y = numbers(1)
    params = {"eval_metric": lambda y, p: -np.abs(y - p).mean(), "early_stopping_rounds": 1}
    rows = spread(X), spread(y)
    model = boosting.train_distributed(params, *rows, eval_set=[rows], num_round=3, client=client)
    assert model.num_round == 3


def test_classes_in_batches_from_base_margins(client):
    X, signal = numbers(2)
    y = np.sort(signal.argsort().argsort() % 19)  # No partition has every class.
    margins = np.random.default_rng(2).normal(size=(ROWS, 19))
    params = {"objective": "multi:softprob", "num_round": 2, "max_depth": 2, "subsample": 0.9}
    model = boosting.train_distributed(
        params, spread(X), spread(y), base_margin=spread(margins), client=client
    )
    assert_same(model, boosting.train(params, X, y, base_margin=margins))


@pytest.mark.parametrize("max_leaves", [0, 6])
def test_a_level_too_large_for_one_exchange(client, monkeypatch, max_leaves):
    monkeypatch.setattr("boosting.growers.hist.sharded.driver._EXCHANGE_BYTES", 1)
    X, signal = numbers(8)
    X[:20_000, 4:] += 1  # The partitions disagree on the commonest bins.
    y = labels_for("multi", signal)
    params = {"objective": "multi:softprob", "num_round": 1, "max_depth": 4}
    params["max_leaves"] = max_leaves
    model = boosting.train_distributed(params, spread(X), y, client=client)
    assert_same(model, boosting.train(params, X, y))


def test_equal_gains_are_taken_in_the_same_order(client):
    X = (np.arange(2**15)[:, None] >> np.arange(5) & 1).astype(float)
    y = X @ [16, 8, 4, 2, 1]
    params = {"num_round": 1, "grow_policy": "lossguide", "max_leaves": 12, "lambda": 0}
    model = boosting.train_distributed(params, da.from_array(X, (5000, 5)), y, client=client)
    assert_same(model, boosting.train(params, X, y))


def test_frames_continuing_and_prediction(client):
    frame, y = mixed(3, ROWS)
    frame["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(ROWS), "min")
    frame.loc[:9_000, "of_12"] = None
    frame.loc[40_000:, "of_3"] = "only at the end"
    weight = np.where(np.arange(ROWS) < 9_000, 0.0, 1.5)  # All of a partition.
    params = {"num_round": 2}
    first = boosting.train_distributed(params, spread(frame), y, weight=weight, client=client)
    assert_same(first, boosting.train(params, frame, y, weight=weight))
    frame.loc[:500, "of_3"] = "new"
    model = boosting.train_distributed(params, spread(frame), y, init_model=first, client=client)
    assert_same(model, boosting.train(params, frame, y, init_model=first))
    predicted = boosting.predict_distributed(model, spread(frame))
    assert predicted.npartitions == len(UNEVEN)
    expected = pd.Series(model.predict(frame), name="prediction")
    pd.testing.assert_series_equal(client.compute(predicted).result(), expected)


def test_labels_keep_to_their_rows_through_a_shuffle(client):
    x = np.random.default_rng(4).integers(2, size=ROWS)
    frame = pd.DataFrame({"key": np.arange(ROWS) % 97, "x": x, "y": x})
    with client.as_current():
        shuffled = dd.from_pandas(frame, 5).shuffle("key", ignore_index=True, shuffle_method="p2p")
        model = boosting.train_distributed({"eta": 1}, shuffled[["x"]], shuffled.y, num_round=1)
    np.testing.assert_allclose(model.predict(frame), x, atol=1e-3)


@pytest.mark.parametrize(
    ("objective", "metrics"),
    [
        ("count:poisson", ["rmsle", "poisson-nloglik", "mae", "rmse"]),
        ("multi:softprob", ["merror", "mlogloss"]),
        ("binary:logistic", ["logloss", lambda y, p, **_: p[::1000].sum(), "auc"]),
    ],
)
def test_scores_and_early_stopping(client, objective, metrics):
    (X, signal), (other, noise) = numbers(5), numbers(6, 110_000)
    y, other_y = labels_for(objective, signal), labels_for(objective, -noise)
    weight = np.random.default_rng(5).random(len(other)) * (noise < 2)
    params = {"objective": objective, "eval_metric": metrics, "max_depth": 2}
    params["early_stopping_rounds"] = 2
    held_out = EvalSet(spread(other, (30_000, 40_000, 40_000)), other_y, weight)
    model = boosting.train_distributed(
        params, spread(X), y, eval_set=[(spread(X), y), held_out], client=client
    )
    assert_same(model, boosting.train(params, X, y, eval_set=[(X, y), (other, other_y, weight)]))
    assert model.num_round < 20
    predicted = boosting.predict_distributed(model, spread(X))
    assert predicted.chunks[0] == UNEVEN
    assert np.array_equal(client.compute(predicted).result(), model.predict(X))


@pytest.mark.parametrize(
    "setting",
    [
        {"tree_method": "exact"},
        {"tree_method": "approx"},
        {"booster": "gblinear"},
        {"device": "cuda"},
        {"objective": "rank:ndcg"},
        {"objective": "reg:absoluteerror"},
        {"grow_policy": "symmetric"},
        {"extra_trees": True},
        {"path_smooth": 2.5},
    ],
)
def test_what_cannot_be_distributed_is_named(setting):
    ((name, value),) = setting.items()
    with pytest.raises(ValueError, match=f"A cluster cannot train with .*{name}={value}"):
        boosting.train_distributed(setting, da.zeros((4, 2)), da.zeros(4))


def test_bad_input(client):
    X, y = da.ones((6, 2), chunks=3), np.array([0, 1, 0, 1, 2, 1.0])
    for message, arguments in {
        "X must be a Dask array": {"X": np.ones((6, 2))},
        "it has 0 columns": {"X": X[:, :0]},
        "y must hold a value for each row, not 'label'": {"y": "label"},
        "y has 5 rows, but X has 6": {"y": y[:5]},
        "Partition 1: y is NaN or infinite in row 1": {"y": np.where(y == 2, np.nan, y)},
        "starts at row 3: .* row 1 has 2": {"objective": "binary:logistic"},
        "All weights are zero": {"weight": np.zeros(6)},
        "Sparse partitions": {"X": X.map_blocks(sparse.csr_array)},
        "eval_set validation_0: X has 1 columns": {"eval_set": (X[:, :1], y)},
        "Gradients overflowed": {"y": y * 1e300},
    }.items():
        with pytest.raises(ValueError, match=message):
            boosting.train_distributed({}, **{"X": X, "y": y, **arguments}, client=client)


def test_a_lost_worker_is_an_error_and_the_others_are_freed(client):
    X, y = numbers(7)
    victim = max(with_workers(client, 4).nthreads())
    nanny = next(each for each in client.cluster.workers.values() if each.worker_address == victim)

    def kill(progress):
        if progress.iteration == 1:
            client.sync(nanny.process.process.kill)

    with pytest.raises(WorkerLost, match=victim):
        boosting.train_distributed({}, spread(X), y, num_round=9999, callbacks=kill, client=client)
    deadline = time.monotonic() + 20
    while any(each.actors for each in list(client.cluster.scheduler.workers.values())):
        assert time.monotonic() < deadline
        time.sleep(0.05)
