"""What drifts with time must not make a model worse on later rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline.config import compose
from pipeline.experiment import prepare
from pipeline.resolve import resolve

ROWS = 4000
QUICK = ["model=gbt", "gbt.num_round=60", "gbt.eta=0.15", "n_jobs=1", "competition.metric=rmse"]


def lay_out(slope, **sides):
    """Sellers come and go, and each has a level of its own."""
    random, time = np.random.default_rng(0), np.arange(ROWS) / ROWS
    seller = random.integers(150, size=ROWS) + (200 * time).astype(int)
    table = pd.DataFrame({"id": range(ROWS), "seller": [f"s{each:x}x" for each in seller]})
    table["at"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((900 * time).round(), unit="D")
    table["region"] = random.choice([f"r{each:x}x" for each in range(25)], ROWS)
    table["y"] = 2 * random.normal(size=350)[seller] + slope * time + random.normal(size=ROWS)
    Path("given").mkdir()
    table[:3600].to_csv("given/train.csv", index=False)
    table[3600:].drop(columns="y").to_csv("given/test.csv", index=False)
    for name, side in sides.items():
        side.to_csv(f"given/{name}.csv", index=False)
    return table["y"].to_numpy()[3600:]


@pytest.mark.parametrize("slope", [0, 10])
def test_target_means_help_with_or_without_a_trend(slope):
    truth = lay_out(slope)
    runs = [
        pipeline.run("auto", *QUICK, *more, data_dir="given")
        for more in ([], ["features.target_means=null", "competition.drop=[seller]"])
    ]
    assert ("trend" in runs[0].settings.features) == bool(slope)
    with_them, without = (np.sqrt(np.mean((run.submission["y"] - truth) ** 2)) for run in runs)
    assert with_them < min(1.75, 0.85 * without)


def test_no_count_grows_with_the_length_of_the_past():
    random = np.random.default_rng(1)
    calls = pd.DataFrame({"region": random.choice([f"r{each:x}x" for each in range(25)], 9000)})
    calls["on"] = pd.Timestamp("2019-09-01") + pd.to_timedelta(
        random.integers(1030, size=9000), "D"
    )
    lay_out(0, calls=calls.assign(minutes=random.random(9000), kind=random.choice([*"abc"], 9000)))
    settings = resolve(compose(["competition=auto", "data_dir=given", *QUICK]))
    columns = prepare(settings).dataset(["from_calls"]).features.blocks["from_calls"].visible.of(0)
    assert {"calls_count_90d", "calls_minutes_mean"} <= set(columns)
    assert (columns[3600:].mean() < 1.25 * columns[:3600].mean()).all()
