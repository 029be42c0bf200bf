import functools

import numpy as np
import pytest

from pipeline import UserError


@pytest.fixture
def run(run_shop):
    return functools.partial(run_shop, model="gbt")


def test_stored_runs_blend_without_training(run, monkeypatch):
    first, second = (run(gbt={"eta": eta}, output_dir=f"{eta}/job") for eta in (0.1, 0.3))
    monkeypatch.delattr("boosting.cv")
    folders = [first.output_dir, second.output_dir]
    both = run(blend={"method": "mean", "fallback": False, "runs": folders, "train": False})
    assert list(both.metrics["models"]) == ["0.1/job/gbt", "0.3/job/gbt"]
    a, b, mean = (each.submission["small"] for each in (first, second, both))
    np.testing.assert_allclose(mean, (a + b) / 2, rtol=1e-6)


def test_all_takes_each_comparable_model_once(run, caplog):
    first = run(gbt={"eta": 0.1})
    run(gbt={"eta": 0.1})
    run(seed=1)
    blended = run(blend={"runs": "all"})
    assert set(blended.metrics["models"]) == {"gbt", f"{first.output_dir.name}/gbt"}
    assert "differs from this run in folds" in caplog.text


def test_what_differs_is_named(run, edit):
    stored = {"runs": [run().output_dir]}
    with pytest.raises(UserError, match="differs from this run in folds"):
        run(blend=stored, seed=1)
    edit("train", lambda table: table.assign(weight=table["weight"].replace("1.5", "1.6")))
    with pytest.raises(UserError, match=r"data \(train\)"):
        run(blend=stored)
    with pytest.raises(UserError, match="no stored run shares"):
        run(blend={"runs": "all", "train": False})
