"""No result of a user's code is taken from an earlier run, unless its inputs are declared."""

import importlib
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline import UserError

CONFIG = """\
# @package _global_
competition: {name: toy, task: regression, target: y, id: id, metric: rmse, files: {sample: null}}
cv: {scheme: plain, n_folds: 2}
gbt: {num_round: 4, early_stopping_rounds: null, max_depth: 2}
n_jobs: 1
"""
OWN = """
import os
from pathlib import Path
import numpy as np
from sklearn.base import BaseEstimator
import features
import pipeline
{prelude}

def factor():
    os.environ["CALLS"] += "."
    return {factor}

{mark}
@features.rowwise
def step(table): return (table["v"] % factor()).to_frame("z")

{mark}
def objective(margin, y): return margin - y * factor(), np.ones(len(y))

{mark}
def metric(y, p): return float(np.abs(y - p).mean() * factor())

{mark}
class Model:
    def fit(self, X, y): self.mean = np.mean(y)
    def predict(self, X): return np.full(len(X), self.mean * factor())

{mark}
class Scaler(BaseEstimator):
    def fit(self, X): return self
    def transform(self, X): return X % factor()
"""
LOOKUP = {"step": "lookup", "args": {"source": "side", "by": "id", "columns": ["z"]}}
ROLES = {
    "step": {"features": {"g": {"step": "code/own.py:step"}}},
    "side step": {
        "tables": {"side": {"steps": [{"step": "code/own.py:step"}]}},
        "features": {"g": LOOKUP},
    },
    "transformer": {
        "features": {"g": {"step": "transform", "args": {"transformer": "code/own.py:Scaler"}}}
    },
    "objective": {"gbt": {"objective": "code/own.py:objective"}},
    "metric": {"competition": {"metric": "code/own.py:metric"}},
    "estimator": {"model": {"gbt": {"learner": "estimator", "estimator": "code/own.py:Model"}}},
}
# How the code comes by its factor: at its top, and in `factor`.
WAYS = {
    "variable": ("", "int(os.environ['FACTOR'])"),
    "file": ("", "int(Path('inputs', 'factor.txt').read_text())"),
    "helper": ("from helper import FACTOR", "FACTOR"),
    "late helper": ("", "__import__('hel' + 'per').FACTOR"),
    "helper that read a file": ("import reader", "reader.FACTOR"),
}


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    monkeypatch.setenv("FACTOR", "")
    monkeypatch.setenv("CALLS", "")
    table = pd.DataFrame({"id": range(80), "v": np.random.default_rng(0).integers(0, 99, 80)})
    for folder in ("data/toy", "configs/competition", "code", "inputs"):
        Path(folder).mkdir(parents=True)
    table[:60].assign(y=table["v"] % 2 + 1.0).to_csv("data/toy/train.csv", index=False)
    table[60:].to_csv("data/toy/test.csv", index=False)
    table.to_csv("data/toy/side.csv", index=False)
    Path("configs/competition/toy.yaml").write_text(CONFIG)
    Path("code/reader.py").write_text(
        "import numpy\nFACTOR = int(numpy.loadtxt('inputs/factor.txt'))"
    )

    def with_factor(factor, role="step", way="variable", mark="", **keys):
        os.environ.update(FACTOR=str(factor), CALLS="")
        Path("inputs/factor.txt").write_text(str(factor))
        if "helper" in way.split()[-1:]:
            Path("code/helper.py").write_text(f"FACTOR = {factor}")
            os.utime("code/helper.py", (1e9, 1e9))
        prelude, expression = WAYS[way]
        Path("code/own.py").write_text(OWN.format(prelude=prelude, factor=expression, mark=mark))
        return pipeline.run("toy", "model=gbt", **ROLES[role], **keys)

    return with_factor


def entries(stage):
    return len(list(Path("runs/.cache").glob(f"{stage}-*")))


@pytest.mark.parametrize(
    ("role", "way"), [*((r, "variable") for r in ROLES), *(("step", w) for w in [*WAYS][1:])]
)
def test_a_changed_input_gives_a_new_result(run, role, way):
    first, second = (run(factor, role, way).metrics["cv_score"] for factor in (2, 3))
    assert first != second


@pytest.mark.parametrize("role", ["step", "side step"])
def test_what_follows_a_step_is_keyed_on_its_output(run, role):
    run(2, role)
    before = entries("model"), entries("features")
    run(2, role, "file")
    assert os.environ["CALLS"] and (entries("model"), entries("features")) == before


def test_a_built_in_step_beside_the_users_is_cached_alone(toy, run, monkeypatch):
    run(2)
    steps = [{"step": "code/own.py:step"}, {"step": "count", "args": {"columns": "z"}}]
    train = pd.read_csv("data/toy/train.csv")

    def counts(factor):
        monkeypatch.setenv("FACTOR", factor)
        return set(toy(train, features={"g": steps}).dataset("g").features.train.shared["z_count"])

    assert counts("1") == {60} != counts("2")
    monkeypatch.delattr("features.encoders.groups.category_sets")
    assert counts("1") == {60}


@pytest.mark.parametrize(
    ("role", "way", "inputs"),
    [
        ("step", "file", "'inputs'"),
        ("side step", "helper", "'code/helper.py'"),
        ("objective", "file", "'inputs/factor.txt'"),
        ("estimator", "variable", "'$FACTOR'"),
    ],
)
def test_declared_code_runs_only_when_an_input_changes(run, role, way, inputs):
    scores, calls = [], []
    for factor in (2, 2, 3):
        scores.append(run(factor, role, way, f"@pipeline.reads({inputs})").metrics["cv_score"])
        calls.append(bool(os.environ["CALLS"]))
    assert calls == [True, False, True] and scores[0] == scores[1] != scores[2]


def test_mistakes_in_a_declaration(run):
    with pytest.raises(UserError, match=r"features\.g.*absent\.txt"):
        run(2, mark="@pipeline.reads('absent.txt')")
    with pytest.raises(UserError, match=r"Write @pipeline\.reads\(\)"):
        run(2, mark="@pipeline.reads")


@pytest.mark.parametrize("role", ["step", "metric"])
def test_a_finished_run_stands_only_for_the_same_results(run, role, caplog):
    run(2, role, output_dir="out")
    run(2, role, output_dir="out")
    assert "Already finished" in caplog.text
    with pytest.raises(UserError, match="never overwritten"):
        run(3, role, output_dir="out")


def test_a_finished_run_does_not_stand_for_a_column_of_another_type(run):
    mark, side = "@pipeline.reads('$FACTOR')", pd.read_csv("data/toy/side.csv")
    side.assign(note=1).to_csv("data/toy/side.csv", index=False)
    run(2, "side step", mark=mark, output_dir="out")
    side.assign(note="a").to_csv("data/toy/side.csv", index=False)
    with pytest.raises(UserError, match="never overwritten"):
        run(2, "side step", mark=mark, output_dir="out")


def test_a_search_does_not_resume_with_another_objective(run):
    tune = {"method": "grid", "space": {"max_depth": [1, 3]}}
    first, second = (run(n, "objective", command="tune", tune=tune).best_score for n in (2, 3))
    assert first != second


def test_predict_refuses_an_estimator_that_has_changed(run):
    folder = run(2, "estimator").output_dir
    pipeline.run(command="predict", run=folder)
    os.environ["FACTOR"] = "3"
    with pytest.raises(UserError, match="no longer predicts as it did"):
        pipeline.run(command="predict", run=folder)


def test_a_helper_of_the_same_name_in_another_project(run):
    first = run(2, way="helper").metrics["cv_score"]
    Path("other").mkdir()
    Path("other/own.py").write_text(Path("code/own.py").read_text())
    Path("other/helper.py").write_text("FACTOR = 3")
    other = pipeline.run("toy", "model=gbt", features={"g": {"step": "other/own.py:step"}})
    assert first != other.metrics["cv_score"] == run(3).metrics["cv_score"]


def test_a_helper_that_the_program_imported_itself_and_its_bytecode(run, monkeypatch):
    expected = run(3).metrics["cv_score"]
    run(2, way="helper")
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    monkeypatch.syspath_prepend(Path("code").absolute())
    del sys.modules["helper"]
    assert importlib.import_module("helper").FACTOR == 2
    (compiled,) = Path("code/__pycache__").iterdir()
    assert run(3, way="helper").metrics["cv_score"] == expected
    assert compiled.exists()
