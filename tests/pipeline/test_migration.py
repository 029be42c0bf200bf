"""A run of 0.2.0 keeps the meaning that its config had."""

import numpy as np
import pandas as pd
import pytest
import yaml

from pipeline import UserError
from tests.pipeline.competition_support import lay_out, measurements, predicted_again, written


def test_an_earlier_run_predicts_as_it_did_and_is_not_blended_upside_down():
    table = measurements().assign(line=np.r_[:300, :100], day=45_000 + np.arange(400) % 70)
    table["won"] = np.where(table["won"], "Late", "Not late")
    table["z"] = np.where(table.index % 5, table["z"], np.resize(["lost", "void", "-"], 400))
    lay_out(table)
    as_then = [
        "competition.classes=as_written",
        "competition.counters=[]",
        "competition.read.literal=true",
    ]
    old = written("auc", *as_then)
    config = yaml.safe_load((path := old.output_dir / "config.yaml").read_text())
    for key in ("classes", "counters", "positive", "maximize"):
        del config["competition"][key]
    del config["competition"]["read"]["literal"]
    path.write_text(yaml.safe_dump(config))

    pd.testing.assert_frame_equal(predicted_again(old), old.submission)
    assert written().submission["won"].corr(old.submission["won"]) < -0.9
    with pytest.raises(UserError, match="differs from this run in labels"):
        written("auc", *as_then[1:], f"blend.runs={old.output_dir}")
