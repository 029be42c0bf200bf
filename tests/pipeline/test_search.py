import itertools
import shlex

import numpy as np
import pandas as pd
import pytest
import yaml

import pipeline
from pipeline import UserError
from pipeline.models.learners.boosting.learner import TREE_SPACE
from pipeline.search import trial
from pipeline.search.space import Range, grid_points, read_space
from pipeline.search.trial import is_hopeless

PLANTED = """\
# @package _global_
defaults: [{override /cv: plain}]
competition: {name: planted, task: regression, target: y, id: id, metric: rmse, drop: [s, n, m]}
cv: {n_folds: 3}
features:
  signal: {step: derive, args: {columns: {signal: s}}}
  noise: {step: derive, args: {columns: {noise: n}}}
  =odd: {step: derive, args: {columns: {odd: m}}}
gbt: {num_round: 30, eta: 0.3, max_depth: 2}
"""


@pytest.fixture
def plant(workdir):
    def write(seed=0, rows=600):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(random.normal(size=(rows + 10, 5)), columns=list("absnm"))
        table.insert(0, "id", table.index)
        table["y"] = 2 * table["a"] + table["b"] + table["s"] + random.normal(0, 0.5, len(table))
        table[:rows].to_csv(folder / "train.csv", index=False)
        table[rows:].drop(columns="y").to_csv(folder / "test.csv", index=False)
        table[rows:][["id", "y"]].to_csv(folder / "sample_submission.csv", index=False)

    (folder := workdir / "raw files").mkdir()
    (workdir / "configs/competition").mkdir(parents=True)
    (workdir / "configs/competition/planted.yaml").write_text(PLANTED)
    write()
    return write


@pytest.fixture
def run(plant):
    def call(*overrides, model="gbt", **values):
        overrides = [*overrides, *([f"model={model}"] if model else [])]
        values |= {"config_dir": "configs", "data_dir": "raw files", "n_jobs": 1}
        return pipeline.run("planted", *overrides, **values)

    return call


@pytest.fixture
def trainings(monkeypatch):
    """The parameters of each trial that is trained, not taken from the cache."""
    seen, validate = [], trial.validate_model

    def spy(spec, *arguments, **keywords):
        seen.append(spec.params)
        return validate(spec, *arguments, **keywords)

    monkeypatch.setattr(trial, "validate_model", spy)
    return seen


def run_printed(result):
    _, _, folder, competition, *overrides = shlex.split(result.command)
    return pipeline.run(competition.partition("=")[2], *overrides, config_dir=folder, cache_gb=0)


def verdicts(result):
    return dict(zip(result.table["group"], result.table["verdict"], strict=True))


def outcomes(result):
    return result.table.drop(columns="seconds").sort_values("trial", ignore_index=True)


def test_dropping_a_group_scores_as_a_run_without_it(run, capsys):
    result = run("command=ablate", "gbt.colsample_bylevel=0.7")
    assert result.command in capsys.readouterr().out
    row = result.table.set_index("group").loc["signal"]
    plain = run("without=[signal]", "gbt.colsample_bylevel=0.7", cache_gb=0)
    assert row["without"] == pytest.approx(plain.metrics["models"]["gbt"])
    assert row["low"] < row["difference"] == pytest.approx(row["with"] - row["without"])
    assert "<svg" in (result.output_dir / "ablation.html").read_text()
    assert "'=odd" in (result.output_dir / "ablation.csv").read_text()
    assert run_printed(result).metrics["models"]["gbt"] == pytest.approx(result.best_score)


@pytest.mark.parametrize("method", ["drop", "add", "greedy"])
@pytest.mark.parametrize("seed", range(3))
def test_signal_helps_and_noise_does_not(run, plant, method, seed):
    plant(seed)
    result = run("command=ablate", "gbt.colsample_bytree=0.7", ablate={"method": method}, seed=seed)
    found = verdicts(result)
    assert found["signal"] == "helps"
    assert "helps" not in (found["noise"], found["=odd"])
    assert result.best_score <= result.current_score
    assert not {"signal", "columns"} & set(result.settings.without)


def test_a_gain_from_column_sampling_alone_is_noise(run, plant):
    # Half of three columns is one and half of four is two, so noise lets trees see more signal.
    plant(rows=3000)
    gbt = {"colsample_bytree": 0.5, "num_round": 12}
    result = run("command=ablate", without=["=odd"], ablate={"groups": ["noise"]}, gbt=gbt)
    assert result.table["high"].item() < 0
    assert verdicts(result) == {"noise": "noise"}


def test_groups_that_hurt_are_left_out_of_the_winner(run, plant):
    plant(rows=4000)
    gbt = {"max_depth": 14, "eta": 1, "lambda": 0, "num_round": 1}
    result = run("command=ablate", "ablate.method=add", "ablate.keep=[columns,signal]", gbt=gbt)
    hurting = {name for name, verdict in verdicts(result).items() if verdict == "hurts"}
    assert hurting and set(result.settings.without) == hurting <= {"noise", "=odd"}
    assert result.best_score < result.current_score
    assert run_printed(result).metrics["models"]["gbt"] == pytest.approx(result.best_score)


def test_greedy_takes_the_strongest_first(run):
    result = run("command=ablate", "ablate.method=greedy", model=None)
    assert list(result.table["group"][:2]) == ["columns", "signal"]
    assert set(result.settings.without) == {"noise", "=odd"}


def test_a_finished_folder_is_kept(run):
    run("command=ablate", "ablate.groups=[noise]", output_dir="out")
    with pytest.raises(UserError, match="in use"):
        run("command=tune", output_dir="out")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"ablate": {"groups": ["nose"]}}, "Did you mean 'noise'"),
        ({"ablate": {"groups": ["noise"], "keep": ["noise"]}}, "in both"),
        ({"ablate": {"keep": ["columns", "signal", "noise", "=odd"]}}, "no feature group"),
        ({"ablate": {"groups": ["noise"]}, "model": "[gbt,gblinear]"}, "one model"),
        ({"tune": {"trials": 0}}, "tune.trials"),
        ({"tune": {"space": {"max_dept": [1]}}}, "Did you mean 'max_depth'"),
        ({"tune": {"space": {"subsample": {"low": 0.5, "high": 2.0}}}}, "subsample"),
        ({"tune": {"space": {"eta": {"low": 0, "high": 1, "log": True}}}}, "tune.space.eta"),
        ({"tune": {"space": {"eta": {"low": 0.1}}}}, "two numbers"),
        ({"tune": {"space": {"eta": []}}}, "no value"),
        ({"tune": {"trials": 1}, "model": "decision_tree"}, "no default space"),
    ],
)
def test_mistakes_are_named(run, values, message):
    with pytest.raises(UserError, match=message):
        run(command=next(iter(values)), **values)


def test_the_winning_model_runs_as_printed(run):
    result = run("command=tune", "tune.trials=6", "tune.max_rounds=60", "gbt.eta=0.01")
    assert result.best_score == result.table["score"].min() < result.current_score
    assert run_printed(result).metrics["models"] == {"gbt_tuned": pytest.approx(result.best_score)}
    written = yaml.safe_load((result.output_dir / "model/gbt_tuned.yaml").read_text())
    assert set(TREE_SPACE) < set(written["gbt_tuned"]["params"])


def test_a_grid_tries_each_point_and_the_current_config_can_win(run):
    space = "tune.space={learning_rate:[0.001,0.002],max_depth:{low:1,high:3}}"
    result = run("command=tune", "tune.method=grid", space)
    tried = result.table.query("trial > 0")[["learning_rate", "max_depth"]]
    assert sorted(map(tuple, tried.to_numpy())) == [*itertools.product([0.001, 0.002], [1, 2, 3])]
    assert result.best_score == result.current_score
    assert run_printed(result).metrics["models"]["gbt_tuned"] == pytest.approx(result.best_score)


@pytest.mark.parametrize("method", ["grid", "random", "tpe"])
def test_a_resumed_search_equals_an_unbroken_one(run, plant, trainings, method):
    search = ["command=tune", f"tune.method={method}", "tune.max_rounds=40"]
    run(*search, "tune.trials=11")
    trainings.clear()
    resumed = run(*search, "tune.trials=13")
    assert len(trainings) == 2
    unbroken = run(*search, "tune.trials=13", cache_gb=0)
    pd.testing.assert_frame_equal(outcomes(resumed), outcomes(unbroken))
    assert "pruned" in set(resumed.table["state"])
    plant(seed=1)
    trainings.clear()
    run(*search, "tune.trials=2")
    assert len(trainings) == 3


def test_the_time_budget_leaves_the_current_config(run, capsys):
    result = run("command=tune", "tune.minutes=1e-9")
    assert list(result.table["state"]) == ["current"]
    assert "time budget" in capsys.readouterr().out


def test_a_failed_trial_is_reported_and_the_rest_go_on(run, capsys):
    space = {"monotone_constraints": [{"missing": 1}, {"a": 1}]}
    result = run("command=tune", tune={"method": "grid", "space": space, "prune": False})
    assert sorted(result.table["state"]) == ["complete", "current", "failed"]
    assert "missing" in "".join(result.table["error"])
    assert "failed" in capsys.readouterr().err


def test_any_model_can_be_tuned(run):
    tune = {"method": "grid", "space": {"max_depth": [1, 3, 7]}}
    result = run("command=tune", model="decision_tree", tune=tune)
    scores = result.table.query("trial > 0").set_index("max_depth")["score"]
    assert scores[1] > scores[3] > scores[7]
    [score] = run_printed(result).metrics["models"].values()
    assert score == pytest.approx(result.best_score)


@pytest.mark.parametrize("speed", [1e-4, 1e-3, 1e-2, 1e-1])
@pytest.mark.parametrize("shape", [lambda x: np.exp(-x), lambda x: (1 + x) ** -0.5])
def test_pruning_spares_a_curve_that_will_win_and_ends_one_that_will_not(speed, shape):
    curve = shape(speed * np.arange(1, 2001)).tolist()
    assert not any(is_hopeless(curve[:n], 2000, curve[-1] + 1e-3) for n in range(1, 2000))
    assert any(is_hopeless(curve[:n], 2000, curve[-1] - 0.3) for n in range(1, 1000))


def test_pruning_waits_through_a_pause():
    curve = [*np.linspace(1, 0.8, 8), *[0.8] * 40]
    assert not any(is_hopeless(curve[:n], 5000, 0.7) for n in range(1, len(curve)))


def test_the_default_space():
    assert read_space(TREE_SPACE) == {
        "eta": Range(1e-4, 1, True),
        "gamma": Range(1 / 128, 64, True),
        "max_depth": Range(1, 20),
        **dict.fromkeys(["lambda", "alpha"], Range(1 / 1024, 1024, True)),
        **dict.fromkeys(["subsample", "colsample_bytree", "colsample_bylevel"], Range(0.1, 1)),
    }
    point = next(grid_points(read_space(TREE_SPACE), 100, 0))
    assert [name for name, value in point.items() if isinstance(value, int)] == ["max_depth"]


def test_a_lone_group_is_compared_with_the_class_shares(run_shop):
    result = run_shop(command="ablate")
    assert verdicts(result) == {"columns": "helps"}
    assert result.table["without"].item() == pytest.approx(np.log(3), abs=0.02)
