"""The key that folds keep whole is no feature, and still joins side tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.pipeline.competition_support import auto, lay_out, measurements, predicted_again


@pytest.mark.parametrize("rows_each", [1, 3])
def test_new_farms_get_what_a_side_table_knows_of_them(rows_each):
    farms = measurements(200).assign(farm=[f"f{n * 37 % 200}" for n in range(200)])
    fields = farms.loc[farms.index.repeat(4), ["farm", "won"]]
    soil = pd.concat([farms[["farm", "x"]].assign(x=farms["x"] + n / 9) for n in range(rows_each)])
    truth = lay_out(fields.assign(area=np.random.default_rng(1).random(800)), soil=soil)["won"]
    result = auto()
    assert result.settings.cv.group == "farm"
    assert roc_auc_score(truth, result.submission["won"]) > 0.9
    pd.testing.assert_frame_equal(predicted_again(result), result.submission)
