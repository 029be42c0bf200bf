import numpy as np
import pandas as pd
import pytest

import pipeline
from pipeline import UserError

KEYS = {"task": "regression", "metric": "rmse", "target": "price", "targets": ["price", "volume"]}


def test_each_target_is_learnt_without_the_others(shop, run_shop, edit):
    noise = np.random.default_rng(0).normal(size=180)
    edit("train", lambda t: t.assign(price=t["weight"].astype(float) + noise, volume=noise))
    edit("test", lambda table: table.assign(volume=0))
    edit("sample_submission", lambda table: table[["id"]].assign(volume=0, price=0))
    keys = {"competition": KEYS, "cv": "plain", "model": "gbt", "output_dir": "out"}
    run = run_shop(**keys)

    written = pd.read_csv("out/submission.csv", dtype={"id": str})
    assert list(written) == ["id", "volume", "price"]
    weights = pd.read_csv(shop / "test.csv", dtype={"id": str}).set_index("id")["weight"]
    assert np.corrcoef(weights[written["id"]], written["price"])[0, 1] > 0.8
    assert list(run.oof) == ["fold", "price", "volume"]
    assert min(run.metrics["targets"].values()) > 0.9  # Either would give the other's noise away.

    assert run_shop(**keys).submission.equals(run.submission)
    with pytest.raises(UserError, match="never overwritten"):
        run_shop(seed=1, **keys)
    assert len(pipeline.run(command="replay", run="out")) == 2
    predicted = pipeline.run(command="predict", run="out", data_dir=shop)
    assert predicted.submission.equals(run.submission)
