"""An infinity that a run computes is a missing value, as one in a file is."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline

CODE = """\
import pandas as pd
from pipeline.tables import Tables

def ratio(table):
    return (table.a / table.b).to_frame("z")

def load():
    read = [pd.read_csv(f"data/own/{name}.csv") for name in ("train", "test", "parts")]
    train, test, parts = (table.assign(z=table.a / table.b) for table in read)
    return Tables(train, test, side={"parts": parts})
"""
DERIVED = "{step: derive, args: {columns: {z: a / b}}}"
MEAN = "features: {m: {step: aggregate, args: {source: parts, by: id, statistics: {z: mean}}}}"


@pytest.mark.parametrize(
    ("competition", "rest"),
    [
        (", columns: {z: a / b}", ""),
        (", loader: 'own.py:load'", ""),
        ("", f"features: {{r: {DERIVED}}}"),
        ("", "features: {r: {step: 'own.py:ratio'}}"),
        ("", f"tables: {{parts: {{columns: {{z: a / b}}}}}}\n{MEAN}"),
        ("", f"tables: {{parts: {{steps: [{DERIVED}]}}}}\n{MEAN}"),
        (", loader: 'own.py:load'", f"tables: {{parts: {{}}}}\n{MEAN}"),
    ],
)
def test_a_division_by_zero_costs_no_signal(competition, rest):
    random = np.random.default_rng(0)
    a, b = random.normal(size=300), random.choice([-1, 1], 300)
    rows = pd.DataFrame({"id": range(300), "a": a, "b": b * (np.arange(300) % 50 > 0)})
    parts = pd.concat([rows, rows.assign(b=0)])
    Path("data/own").mkdir(parents=True)
    for name, table in {"train": rows.assign(y=a * b), "test": rows[:9], "parts": parts}.items():
        table.to_csv(f"data/own/{name}.csv", index=False)
    Path("own.py").write_text(CODE)
    Path("configs/competition").mkdir(parents=True)
    Path("configs/competition/own.yaml").write_text(
        "# @package _global_\ncompetition: {name: own, task: regression, target: y, id: id, "
        f"metric: rmse, files: {{sample: null}}{competition}}}\n{rest}"
    )
    run = pipeline.run("own", "model=gblinear", "cv=plain", "cv.n_folds=2")
    assert run.metrics["cv_score"] < 0.3
