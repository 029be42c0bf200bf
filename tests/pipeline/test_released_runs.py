"""The steps of a run that 0.2.0 stored still compute what its models learnt from."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from pipeline.config import read_settings
from pipeline.data.load import checked_tables
from pipeline.experiment import prepare
from pipeline.store.migration import as_trained
from pipeline.tables import Tables


def test_steps_see_dropped_columns_the_time_and_later_rows():
    config = yaml.safe_load((Path(__file__).parent / "fixtures/format_2/config.yaml").read_text())
    roles = {"task": "regression", "target": "y", "metric": "rmse", "time": "t", "drop": ["spare"]}
    config["competition"] |= roles
    config["cv"]["scheme"] = "plain"
    Path("own.py").write_text(
        "def last(table): return (table.t.max() - table[['t']]).add_suffix('0')"
    )
    copy = {"step": "derive", "args": {"columns": {"copy": "spare"}}, "hidden": True}
    total = {"step": "row_statistics", "args": {"statistics": "sum"}}
    config["features"] = {"a": [copy, total], "b": {"step": "own.py:last"}, "c": None}
    train = pd.DataFrame({"t": range(30), "spare": 100, "x": 0.5, "y": np.arange(30.0)})

    settings = read_settings(as_trained(config, None))
    tables = checked_tables(Tables(train, train[:0]), settings.competition)
    made = prepare(settings, tables=tables).dataset("ab").features.train.shared
    assert list(made["row_sum"]) == list(train["t"] + 200.5)
    assert list(made["t0"]) == list(29 - train["t"])
