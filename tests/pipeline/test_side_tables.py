"""A side table is prepared in the same way in memory and on disk."""

import numpy as np
import pandas as pd
import pytest

from pipeline.config import read_settings
from pipeline.data.out_of_core.table import LargeTable
from pipeline.experiment import prepare
from pipeline.featurize.calls import mentions
from pipeline.featurize.side_tables import SideTables
from pipeline.settings.features import Table


@pytest.mark.parametrize("memory_gb", [None, 0.0005])
def test_an_infinity_lasts_until_the_last_derived_column(workdir, memory_gb):
    pd.DataFrame({"id": range(10), "y": range(10)}).to_csv("train.csv", index=False)
    pd.DataFrame({"id": [10]}).to_csv("test.csv", index=False)
    pd.DataFrame({"id": np.arange(50_000) % 11, "n": 0}).to_csv("visits.csv", index=False)
    args = {"source": "visits", "by": "id", "statistics": {"rate": "count", "is_high": "mean"}}
    competition = {"name": "own", "task": "regression", "target": "y", "id": "id", "metric": "rmse"}
    config = {
        "competition": competition | {"files": {"sample": None}},
        "cv": {"scheme": "plain", "n_folds": 2},
        "blend": {},
        "tables": {"visits": {"columns": {"rate": "1 / n", "is_high": "rate > 5"}}},
        "features": {"a": {"step": "aggregate", "args": args}},
    }
    experiment = prepare(read_settings(config | {"data_dir": str(workdir), "memory_gb": memory_gb}))
    assert isinstance(experiment.tables.side["visits"], LargeTable) == bool(memory_gb)
    assert experiment.dataset("a").features.test.shared.to_numpy().tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("log", {"columns": "a"}, ["a"]),
        ("log", {}, ["a", "b", "mean"]),
        ("row_statistics", {"statistics": "mean", "columns": ["b"]}, ["b"]),
        ("lookup", {"source": "other", "by": "a"}, ["a"]),
        ("wrapped.py:log", {"columns": "a"}, ["a", "b", "mean"]),
    ],
)
def test_the_columns_that_a_tables_own_step_reads(workdir, name, args, expected):
    (workdir / "wrapped.py").write_text(
        "import features, functools\nlog = functools.wraps(features.log)(lambda t, columns: t)"
    )
    tables = {"own": Table(steps=[{"step": name, "args": args}]), "other": Table()}
    read_at_all = SideTables(tables, {}, has_cutoff=False).read_at_all
    assert [each for each in ("a", "b", "mean") if mentions(read_at_all("own"), each)] == expected
    assert mentions(read_at_all("other"), "b") == ("source" in args)
