"""Columns whose names differ only in case or spacing."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from pipeline.data.readers.cells import Roles
from tests.pipeline.competition_support import auto, lay_out, measurements, predicted_again, written
from tests.pipeline.reading_support import read_all


def test_twins_match_exactly_and_others_loosely():
    roles = Roles(ids=["id"], categorical=["v"], unique=["id"])
    texts = "id,ID,v,V,Net Mass\n01,7,1,2,3\n02,7,1,2,3\n", "V,ID,id,net_mass\n4,8,03,5\n"
    train, test = read_all(*texts, roles=roles)
    assert train.iloc[0].to_dict() == {"id": "01", "ID": 7, "v": "1", "V": 2, "Net Mass": 3}
    assert test.iloc[0].to_dict() == {"V": 4, "ID": 8, "id": "03", "Net Mass": 5}


@pytest.mark.parametrize("run", [auto, written])
def test_twins_of_the_target_and_the_id_are_features(run):
    table = measurements().rename(columns={"x": "Won", "z": "KEY"})
    table["won"] = (table["Won"] > table["KEY"]).astype(int)
    truth = lay_out(table)["won"]
    result = run()
    assert list(result.submission) == ["key", "won"]
    assert roc_auc_score(truth, result.submission["won"]) > 0.9
    pd.testing.assert_frame_equal(predicted_again(result), result.submission)


def test_steps_and_side_tables_keep_twins_apart():
    table = measurements()
    side = pd.DataFrame({"key": table.index, "v": table["x"] + 9 * table["z"], "V": 9 * table["z"]})
    truth = lay_out(table[["won"]].assign(V=np.arange(400) % 3, v=np.arange(400) % 2), gauges=side)
    config = """
tables: {gauges: {static: true, columns: {gap: v - V}}}
features:
  joined: {step: lookup, args: {source: gauges, by: key, columns: [gap]}}
  own: {step: derive, args: {columns: {both: v * V}}}
"""
    run = written(config=config)
    assert roc_auc_score(truth["won"], run.submission["won"]) > 0.9
    pd.testing.assert_frame_equal(predicted_again(run), run.submission)
