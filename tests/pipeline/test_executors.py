"""Real worker processes on loopback, against the local executor."""

import logging
import socket
import sys
from contextlib import closing
from dataclasses import asdict

import numpy as np
import pandas as pd
import psutil
import pytest

import pipeline
from pipeline import UserError
from pipeline.config import compose, read_settings
from pipeline.executors import factory
from pipeline.executors.local import ClusterError
from pipeline.models.stored import load_stored_model
from pipeline.store.manifest import config_hash

distributed = pytest.importorskip("distributed")

from pipeline.executors import cluster, shipping  # noqa: E402

CONFIG = """\
# @package _global_
defaults: [{override /cv: plain}, {override /blend: mean}]
competition: {name: toy, task: regression, target: y, id: id, metric: rmse, drop: [s, n]}
cv: {n_folds: 3}
features:
  signal: {step: derive, args: {columns: {signal: s}}}
  noise: {step: derive, args: {columns: {noise: n}}}
  means: {step: target_encode, args: {columns: [kind]}}
gbt: {num_round: 200, eta: 0.3, max_depth: 3, subsample: 0.8, early_stopping_rounds: 5}
"""
MINE = """\
import os
from pathlib import Path

import numpy as np
from neighbour import SHIFT

calls = []


def squares(margin, y):
    calls.append(1)
    if len(calls) == 25 and os.getpid() != {driver} and Path({fuse!r}).exists():
        try:
            Path({fuse!r}).unlink()
        except FileNotFoundError:  # The other worker was first.
            pass
        else:
            os._exit(1)
    return margin - y + SHIFT, np.ones(len(y))


class Mean:
    def fit(self, X, y):
        self.value = np.mean(y) + SHIFT

    def predict(self, X):
        return np.full(len(X), self.value)


class Broken(Mean):
    def fit(self, X, y):
        raise RuntimeError("no luck")
"""
MEMBERS = {
    "gbt": {"seeds": 2},
    "dart": {"like": "dart", "params": {"num_round": 12}},
    "linear": {"like": "linear"},
    "tree": {"like": "decision_tree"},
    "net": {"like": "neural_net", "seeds": 2, "params": {"layers": [8], "epochs": 2}},
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        ) as workers,
        distributed.Client(workers, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture
def dask(client):
    address = client.scheduler.address
    return ["executor=dask", f"executor.address='{address}'", "executor.workers=2"]


@pytest.fixture
def run(workdir, monkeypatch):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(1500, 4)), columns=list("absn"))
    table = table.assign(id=table.index, kind=random.choice(list("uvwxyz"), len(table)))
    table["day"] = table.index // 300
    table["y"] = table.eval("2 * a + b + s") + (table["kind"] == "x") + random.normal(size=1500)
    (folder := workdir / "data" / "toy").mkdir(parents=True)
    table[:1200].to_csv(folder / "train.csv", index=False)
    table[1200:].drop(columns="y").to_csv(folder / "test.csv", index=False)
    table[1200:][["id", "y"]].to_csv(folder / "sample_submission.csv", index=False)
    (workdir / "configs/competition").mkdir(parents=True)
    (workdir / "configs/competition/toy.yaml").write_text(CONFIG)

    (workdir / "code").mkdir()
    source = MINE.format(driver=psutil.Process().pid, fuse=str(workdir / "fuse"))
    (workdir / "code/mine.py").write_text(source)
    (workdir / "code/neighbour.py").write_text("SHIFT = 0.25")
    monkeypatch.setattr(sys, "path", [*sys.path])

    def call(*overrides, model=None, **values):
        values = {"cache_gb": 0, "model": model or {"gbt": {"seeds": 1}}} | values
        return pipeline.run("toy", *overrides, config_dir="configs", **values)

    yield call
    sys.modules.pop("neighbour", None)


@pytest.fixture
def tasks(monkeypatch):
    """The name of each task that is sent, and the worker that did it."""
    seen, real = [], cluster.Cluster.run

    def spy(self, task, *arguments):
        result, worker = real(self, task, *arguments)
        seen.append((getattr(task, "func", task).__name__, worker))
        return result, worker

    monkeypatch.setattr(cluster.Cluster, "run", spy)
    return seen


def assert_same(first, second):
    for name in ("submission.csv", "oof.parquet"):
        assert (first.output_dir / name).read_bytes() == (second.output_dir / name).read_bytes()
    assert first.metrics["models"] == second.metrics["models"]


def workers_of(tasks, name):
    return {worker for task, worker in tasks if task == name}


@pytest.mark.parametrize("refit", [False, True])
def test_several_learners_and_seeds_give_the_local_submission(run, dask, tasks, refit):
    values = {"model": MEMBERS, "cv": {"refit": refit}}
    assert_same(run(*dask, **values), run(**values))
    assert {task for task, _ in tasks} == {"train_seed", "_train_split"}
    assert len({worker for _, worker in tasks}) == 2


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["gbt.booster=dart", "gbt.rate_drop=0.2", "gbt.early_stopping_rounds=2"],
        ["gbt.num_round=7", "gbt.early_stopping_rounds=null", "gbt.eval_metric=null"],
        ["cv=forward", "cv.n_folds=1", "cv.period=1", "competition.time=day"],
    ],
    ids=["stopped", "dart", "fixed", "lone fold"],
)
def test_the_folds_of_one_boosted_model_spread_and_stop_together(run, dask, tasks, overrides):
    remote, local = run(*dask, *overrides), run(*overrides)
    assert_same(remote, local)
    assert workers_of(tasks, "_advance")
    stored = [
        load_stored_model(next(each.output_dir.rglob("member.json")).parent)
        for each in (remote, local)
    ]
    assert stored[0].seeds == stored[1].seeds  # the models' files, which hold their curves
    if not overrides:
        assert len(workers_of(tasks, "_advance")) == 2


def test_data_is_sent_once_and_taken_back(run, dask, client, monkeypatch):
    sent, sizes = [], []
    register, pack = distributed.Client.register_plugin, shipping.Shipper.pack

    def count(self, plugin, name):
        sent.append(plugin.value)
        return register(self, plugin, name)

    def measure(*arguments):
        sizes.append(len(packed := pack(*arguments)))
        return packed

    monkeypatch.setattr(distributed.Client, "register_plugin", count)
    monkeypatch.setattr(shipping.Shipper, "pack", measure)
    run(*dask, model=MEMBERS)
    assert len(sent) == 5  # four feature groups, and the labels with the folds
    assert len(sizes) == 15 and max(sizes) < 1200 * 8 / 2  # half a column
    left = client.run(lambda dask_worker: [n for n in dask_worker.plugins if "foldwise" in n])
    assert not any(left.values())


def test_sending_is_tried_again_if_a_connection_breaks(run, dask, monkeypatch):
    register, breaks = distributed.Client.register_plugin, [OSError("Stream is closed")]

    def flaky(*arguments):
        if breaks:
            raise breaks.pop()
        return register(*arguments)

    monkeypatch.setattr(distributed.Client, "register_plugin", flaky)
    assert_same(run(*dask), run())
    breaks += [OSError("Stream is closed")] * 3
    with pytest.raises(ClusterError, match="kept breaking"):
        run(*dask)


def test_what_a_killed_driver_left_is_removed(run, dask, client):
    client.register_plugin(shipping._Data([]), name := "foldwise/Client-gone/0")
    run(*dask, "gbt.num_round=1")
    assert not any(client.run(lambda dask_worker: name in dask_worker.plugins).values())


def test_results_are_cached_on_the_driver_for_either_executor(run, dask, tasks):
    run(cache_gb=1)
    two = {"gbt": {"seeds": 2}}
    first = run(*dask, model=two, cache_gb=1)
    assert [task for task, _ in tasks] == ["train_seed"]  # the second seed
    assert_same(run(*dask, model=two, cache_gb=1), first)
    assert len(tasks) == 1


def test_users_files_reach_the_workers_and_may_be_edited(run, dask, workdir):
    model = {"mean": {"estimator": "code/mine.py:Mean"}}
    assert_same(first := run(*dask, model=model), run(model=model))
    (workdir / "code/neighbour.py").write_text("SHIFT = 10.25")
    edited = run(*dask, model=model)
    np.testing.assert_allclose(edited.submission["y"], first.submission["y"] + 10)
    with pytest.raises(UserError, match="Model bad: RuntimeError: no luck"):
        run(*dask, model={"bad": {"estimator": "code/mine.py:Broken"}, "gbt": {"seeds": 3}})


def test_a_late_import_travels_and_a_declared_variable_is_checked(run, dask, workdir, monkeypatch):
    (workdir / "code/late.py").write_text("VALUE = 7.0")
    (workdir / "code/lazy.py").write_text(
        "import pipeline\n@pipeline.reads('$FOLDWISE_TEST_VALUE')\nclass Late:\n"
        "    def fit(self, X, y): pass\n"
        "    def predict(self, X): return [__import__('late').VALUE] * len(X)\n"
    )
    model = {"late": {"estimator": "code/lazy.py:Late"}}
    assert set(run(*dask, model=model).submission["y"]) == {7}
    monkeypatch.setenv("FOLDWISE_TEST_VALUE", "1")
    with pytest.raises(ClusterError, match="VALUE, which differs on the workers"):
        run(*dask, model=model)


def test_a_users_package_reaches_the_workers(run, dask, workdir, monkeypatch):
    (package := workdir / "code/my_package").mkdir()
    (package / "__init__.py").touch()
    (package / "inner.py").write_text((workdir / "code/mine.py").read_text())
    monkeypatch.syspath_prepend(workdir / "code")
    model = {"mean": {"estimator": "my_package.inner.Mean"}}
    assert_same(run(*dask, model=model), run(model=model))


def test_tpe_trials_side_by_side_repeat(run, dask):
    tune = {"trials": 14, "space": {"eta": {"low": 0.1, "high": 0.9}}}
    overrides = [*dask, "executor.trials=3", "gbt.num_round=5"]
    first, second = (run(*overrides, command="tune", tune=tune).table for _ in range(2))
    assert len(first) == 15
    pd.testing.assert_frame_equal(first.drop(columns="seconds"), second.drop(columns="seconds"))


def test_ablation_gives_the_local_table(run, dask, tasks):
    remote, local = run(*dask, command="ablate"), run(command="ablate")
    pd.testing.assert_frame_equal(remote.table, local.table, check_exact=True)
    assert len(workers_of(tasks, "train_seed")) == 2


@pytest.mark.parametrize("method", ["grid", "random", "tpe"])
def test_tuning_gives_the_local_trials(run, dask, tasks, method):
    space = {"eta": {"low": 0.001, "high": 0.5, "log": True}, "max_depth": [1, 2, 3, 4]}
    values = {"command": "tune", "tune": {"method": method, "trials": 12, "space": space}}
    poor = ["gbt.eta=0.01", "gbt.num_round=40"]  # so that the score to beat keeps moving
    remote, local = (run(*each, *poor, **values).table for each in (dask, []))
    pd.testing.assert_frame_equal(
        remote.drop(columns="seconds"), local.drop(columns="seconds"), check_exact=True
    )
    assert {"pruned", "complete"} <= set(local["state"])
    assert len(workers_of(tasks, "run_trial")) == 2


@pytest.mark.parametrize("seeds", [1, 2], ids=["folds in stretches", "whole seeds"])
def test_a_killed_worker_changes_nothing(run, dask, workdir, seeds):
    own = "gbt.objective='code/mine.py:squares'"
    (fuse := workdir / "fuse").touch()
    model = {"gbt": {"seeds": seeds}}
    assert_same(run(*dask, own, "executor.timeout=120", model=model), run(own, model=model))
    assert not fuse.exists()


def test_workers_with_other_code_are_refused(dask, client, monkeypatch):
    settings = compose([*dask, "executor.timeout=120"])
    with factory.open_executor(settings) as executor:
        monkeypatch.setattr(cluster, "own_code", lambda *_: "another")
        with pytest.raises(ClusterError, match="the driver's Foldwise code"):
            executor.call(abs, 1)  # as for a worker that joins later
    with pytest.raises(UserError, match="the driver's Foldwise code"):
        factory.open_executor(settings).__enter__()


def test_too_few_workers(run, dask):
    with pytest.raises(UserError, match="workers, and the run needs 3"):
        run(*dask, "executor.workers=3", "executor.timeout=1")


def test_an_address_that_does_not_answer(run):
    with closing(socket.socket()) as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"executor.address='tcp://127.0.0.1:{silent.getsockname()[1]}'"
        with pytest.raises(UserError, match="no Dask scheduler answers"):
            run("executor=dask", address, "executor.timeout=0.3")


def test_a_cluster_starts_by_itself_on_loopback_and_ends():
    with factory.open_executor(compose(["executor=dask", "executor.workers=1"])) as executor:
        worker = psutil.Process(executor.call(lambda: psutil.Process().pid))
        listeners = {
            each.laddr.ip
            for process in (worker, psutil.Process())
            for each in process.net_connections()
            if each.status == psutil.CONN_LISTEN
        }
        assert worker != psutil.Process() and listeners == {"127.0.0.1"}
    assert not worker.is_running()


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setattr(factory, "find_spec", lambda _: None)
    with pytest.raises(UserError, match=r"\.\[dask\]"):
        run("executor=dask")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["executor=spark"], "executor: there is no 'spark'"),
        (["executor.workers=2"], "need executor=dask"),
        (["executor=dask", "executor.threads=0"], "executor.threads:? must be more than 0"),
    ],
)
def test_bad_settings(overrides, message):
    with pytest.raises(UserError, match=message):
        compose(overrides)


def test_the_executor_is_no_part_of_a_stored_config():
    remote = compose(["executor=dask", "executor.workers=3"])
    assert config_hash(remote) == config_hash(compose())
    assert read_settings(asdict(remote)).executor.name == "local"
