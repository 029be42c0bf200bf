"""The audit on side tables that are read in parts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.audit import checks, sampling
from pipeline.config import read_settings
from pipeline.data.out_of_core.budget import Budget

TABLES = {"visits": {"known": "seen"}, "notes": {"parent": {"table": "visits", "by": "visit"}}}
N_TRAIN, N_VISITS = 300, 8000


@pytest.fixture(autouse=True)
def tables(monkeypatch):
    monkeypatch.setattr(sampling, "FEWEST_TRAIN_ROWS", 40)
    monkeypatch.setattr(Budget, "part", 10**6)  # A few parts are quicker than many.
    random = np.random.default_rng(0)
    main = pd.DataFrame({"id": random.permutation(400), "t": range(400), "x": random.random(400)})
    main = main.assign(shop=random.integers(3, size=400), y=random.integers(2, size=400))
    visits = main[["id", "shop", "y"]].sample(N_VISITS, replace=True, random_state=0)
    visits = visits.rename(columns={"y": "outcome"}).assign(visit=range(N_VISITS))
    visits["seen"] = random.permutation(N_VISITS) / 20 - 100
    notes = pd.DataFrame({"visit": random.integers(N_VISITS, size=20_000)})
    notes["cost"] = random.random(len(notes))
    Path("given").mkdir()
    main[:N_TRAIN].to_csv("given/train.csv", index=False)
    main[N_TRAIN:].drop(columns="y").to_csv("given/test.csv", index=False)
    visits.to_parquet("given/visits.parquet", index=False)
    notes.to_parquet("given/notes.parquet", index=False)


def settings(*steps, memory_gb=0.003):
    roles = {"name": "toy", "task": "binary", "target": "y", "id": "id", "metric": "auc"}
    return read_settings(
        {
            "competition": roles | {"time": "t", "files": {"sample": None}},
            "cv": {"scheme": "forward", "n_folds": 2, "period": 60},
            "blend": {"method": "mean"},
            "tables": TABLES,
            "features": {"mine": list(steps)},
            "data_dir": "given",
            "memory_gb": memory_gb,
            "n_jobs": 1,
        }
    )


def aggregate(source, statistics, by="id", **others):
    args = {"source": source, "by": by, "statistics": statistics}
    return {"step": "aggregate", "args": args | others}


def last_visit(table, source, cutoff):
    """Whenever it was."""
    return pd.DataFrame({"last": table["shop"].map(source.table.groupby("shop")["seen"].max())})


def statuses(*steps):
    return {finding.check: finding.status for finding in checks.audit(settings(*steps))}


@pytest.mark.parametrize(
    "step",
    [
        aggregate("notes", {"cost": "sum", "seen": "max"}),
        aggregate("notes", {"cost": "sum"}, through="visits", through_by="visit"),
    ],
)
def test_sampled_rows_have_the_features_of_the_whole_table(step):
    scenario, _, (finding,) = checks._sample(settings(step), None)
    whole, _, findings = checks._sample(settings(step, memory_gb=10), None)
    assert (finding.status, findings) == ("passed", [])
    assert f"Tested on {len(scenario.raw.train)} of 300 training rows" in finding.cause
    assert 100 < len(scenario.raw.train) < 200
    assert len(scenario.raw.side["visits"]) < N_VISITS * 0.6
    found, expected = (each.features.blocks["mine"].columns.shared for each in (scenario, whole))
    expected = expected.iloc[scenario.positions].reset_index(drop=True)
    pd.testing.assert_frame_equal(found.reset_index(drop=True), expected)
    assert found.nunique().min() > 50


def test_a_clean_config_passes():
    found = statuses(aggregate("notes", {"cost": "mean"}))
    assert {found[check] for check in ("later facts", "lone predictor", "sample")} == {"passed"}
    assert "failed" not in found.values()


def test_planted_leaks_are_found():
    later = {"step": f"{__file__}:last_visit", "args": {"source": "visits"}}
    assert statuses(aggregate("visits", {"outcome": "max"}))["lone predictor"] == "failed"
    found = {each.check: each for each in checks.leak_tests(settings(later))}
    assert found["later facts"].columns == {"mine": ["visits_last"]}


def test_keys_that_all_rows_share_are_thinned():
    scenario, _, (finding,) = checks._sample(
        settings(aggregate("visits", {"*": "count"}, "shop")), None
    )
    assert finding.status == "warning" and "random share" in finding.cause
    assert len(scenario.raw.train) == N_TRAIN
    assert N_VISITS * 0.3 < len(scenario.raw.side["visits"]) < N_VISITS * 0.6
