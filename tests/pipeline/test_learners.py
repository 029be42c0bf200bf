"""A learner is one new file, and each shipped one reads what earlier releases stored."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline import UserError
from pipeline.models import learners
from pipeline.models.registry import learner_names
from pipeline.models.stored import load_stored_model

FIXTURES = Path(__file__).parent / "fixtures"
# From the first 100 rows of table.csv, by 0.2.0 or else by the release that added the learner.
RELEASED = FIXTURES / "members_1"
STORED = sorted(index.parent.name for index in RELEASED.glob("*/member.json"))
CONFIG = """\
# @package _global_
defaults: [{override /cv: plain}]
competition: {name: line, task: regression, target: y, id: id, metric: rmse, drop: [b]}
cv: {n_folds: 3}
features: {more: {step: derive, args: {columns: {more: b}}}}
gbt: {num_round: 5, max_depth: 2}
"""
RIDGE = {"ridge": {"learner": "ridge"}}


@pytest.fixture
def run(workdir, monkeypatch):
    """With one more file among the learners, and a target that is linear with noise of 0.1."""
    monkeypatch.setattr(learners, "__path__", [*learners.__path__, str(FIXTURES / "learners")])
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(330, 3)), columns=["a", "b", "y"])
    table = table.assign(id=table.index, y=table.eval("2 * a + b + y / 10"))
    (folder := workdir / "data/line").mkdir(parents=True)
    table[:300].to_csv(folder / "train.csv", index=False)
    table[300:].drop(columns="y").to_csv(folder / "test.csv", index=False)
    table[300:][["id", "y"]].to_csv(folder / "sample_submission.csv", index=False)
    (workdir / "configs/competition").mkdir(parents=True)
    (workdir / "configs/competition/line.yaml").write_text(CONFIG)

    def call(*overrides, **values):
        values = {"model": RIDGE, "config_dir": "configs", "n_jobs": 1} | values
        return pipeline.run("line", *overrides, **values)

    return call


def test_a_new_learner_is_blended_stored_and_predicts_again(run):
    result = run(model=RIDGE | {"gbt": {"seeds": 1}})
    assert result.metrics["models"]["ridge"] == pytest.approx(0.1, abs=0.02)
    assert result.metrics["blend"]["weights"]["ridge"] > 0.9
    again = pipeline.run("line", "command=predict", run=result.output_dir, config_dir="configs")
    pd.testing.assert_frame_equal(again.submission, result.submission)


def test_a_new_learner_is_a_stacker(run):
    stack = ["blend=stack", "blend.levels=[{learner:ridge}]", "blend.fallback=false"]
    halves = {name: RIDGE["ridge"] | {"groups": [name]} for name in ("columns", "more")}
    metrics = run(*stack, model=halves).metrics
    assert metrics["blend"]["method"] == "stack"
    assert metrics["cv_score"] < 0.3 < min(metrics["models"].values())


def test_a_new_learner_is_tuned_in_its_own_space_and_ablated(run):
    timid = {"ridge": {"learner": "ridge", "params": {"alpha": 1e4}}}
    tuned = run("command=tune", "tune.trials=3", model=timid)
    assert "alpha" in tuned.table and tuned.best_score < tuned.current_score / 2
    assert set(run("command=ablate").table["verdict"]) == {"helps"}


def test_a_new_learner_joins_autos_preset(run):
    change = "++preset.change.ridge={learner:ridge}"
    result = pipeline.run("auto", "preset=quick", change, data_dir="data/line", n_jobs=1)
    assert result.metrics["models"]["ridge"] < result.metrics["models"]["gbt"]


def test_a_new_learner_trains_on_a_cluster(run):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(1, 1, dashboard_address=None, **local) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        client.run(exec, f"import {learners.__name__} as to; to.__path__ = {learners.__path__}", {})
        remote = run("executor=dask", f"executor.address='{workers.scheduler_address}'", cache_gb=0)
    pd.testing.assert_frame_equal(remote.submission, run(cache_gb=0).submission)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model": {"m": {"learner": "rigde"}}}, "Model m: learner: .* Did you mean 'ridge'"),
        ({"model": {"m": {"learner": "ridge", "params": {"alfa": 1}}}}, "Did you mean 'alpha'"),
        ({"model": {"m": {"learner": "ridge", "inputs": "frame"}}}, "learner=ridge takes scaled"),
        ({"competition.base_margin": "a"}, "learner=ridge cannot start from"),
        ({"command": "tune", "tune": {"max_rounds": 5}}, "tune.max_rounds is for boosted"),
    ],
)
def test_what_a_new_learner_cannot_do_is_refused_by_name(run, values, message):
    with pytest.raises(UserError, match=message):
        run(**values)


def test_only_the_learners_in_use_are_imported():
    program = """if True:
        import sys
        from pipeline.config import compose
        from pipeline.models.specs import choose_models

        choose_models(compose(["model=[gbt,linear]"]))
        print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    used = {name for name in learner_names() if f"{learners.__name__}.{name}" in loaded}
    assert used == {"boosting", "estimator"} and "sklearn" not in loaded


def test_every_learner_has_a_stored_model_among_the_fixtures():
    assert {load_stored_model(RELEASED / name).learner.name for name in STORED} == set(
        learner_names()
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", STORED)
def test_a_model_that_an_earlier_release_stored_predicts_the_same(toy, name):
    shutil.copy(RELEASED / "own.py", "own.py")
    task, stored = name.partition("-")[0], load_stored_model(RELEASED / name)
    table = pd.read_csv(RELEASED / "table.csv").rename(columns={task: "y"})
    table = table[["id", "a", "b", "kind", "y"]]
    experiment = toy(
        table[:100],
        table[100:].drop(columns="y").reset_index(drop=True),
        competition={"task": task, "metric": "rmse" if task == "regression" else "logloss"},
        cv={"scheme": "plain", "n_folds": 2, "refit": 2 in stored.seeds[0]},
    )
    with np.load(RELEASED / "predictions.npz") as expected:
        # The last digits of a net or a kernel machine depend on the processor.
        np.testing.assert_allclose(
            stored.predict(experiment.dataset(stored.groups)),
            expected[name],
            rtol={"network": 1e-5, "kernel": 1e-3}.get(stored.learner.name, 1e-12),
        )
