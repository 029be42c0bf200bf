"""Small competitions on disk, and quick runs of them."""

from pathlib import Path

import numpy as np
import pandas as pd

import pipeline

QUICK = [
    "data_dir=given",
    "n_jobs=1",
    "cv.n_folds=3",
    "cv.repeats=1",
    "gbt.num_round=25",
    "gbt.eta=0.3",
]
TEST_ROWS = 100


def measurements(rows=400, seed=0):
    """With a coin `won` that `x` predicts well."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 2)).round(3), columns=["x", "z"])
    return table.assign(won=(table["x"] + 0.2 * random.normal(size=rows) > 0.5).astype(int))


def lay_out(table, sample=None, hidden=("won",), **others):
    """The last rows are test, and are returned. `sample` holds the columns beside the id."""
    table = table.assign(key=np.arange(len(table)))
    train, test = table[:-TEST_ROWS], table[-TEST_ROWS:]
    layout = test[["key"]].assign(**({"won": 0.5} if sample is None else sample))
    files = {"train": train, "test": test.drop(columns=list(hidden)), "sample_submission": layout}
    Path("given").mkdir(exist_ok=True)
    for name, frame in (files | others).items():
        frame.to_csv(f"given/{name}.csv", index=False)
    return test.reset_index(drop=True)


def auto(metric="auc", *overrides):
    return pipeline.run("auto", f"competition.metric={metric}", "model=gbt", *QUICK, *overrides)


def written(metric="auc", *overrides, config="", model="gbt"):
    """Under a config of the user's own, to which `config` adds sections."""
    roles = f"competition: {{name: mine, task: binary, target: won, id: key, metric: '{metric}'}}"
    (path := Path("configs/competition/mine.yaml")).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"# @package _global_\n{roles}\n{config}\n")
    return pipeline.run("mine", f"model={model}", *QUICK, *overrides)


def predicted_again(run, folder=None):
    where = {} if folder is None else {"data_dir": folder}
    return pipeline.run(command="predict", run=run.output_dir, n_jobs=1, **where).submission
