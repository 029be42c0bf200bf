"""A stock model's result does not depend on the target's unit or origin."""

import pytest
from sklearn.metrics import r2_score

from tests.pipeline.competition_support import lay_out, measurements, predicted_again, written


@pytest.mark.parametrize(("unit", "origin"), [(1e-10, 0), (1, 1.7e9)])
def test_a_forest_learns_slight_differences(unit, origin):
    table = measurements()
    truth = lay_out(table.assign(won=origin + unit * table["x"]))["x"]
    run = written("rmse", "competition.task=regression", model="forest")
    assert r2_score(truth, (run.submission["won"] - origin) / unit) > 0.8
    assert predicted_again(run).equals(run.submission)
