"""What is submitted is what was scored, and labels and ids keep their meaning."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from pipeline.auto.configure import work_out
from pipeline.data.load import checked_tables
from pipeline.data.tables import Tables
from pipeline.errors import UserError
from pipeline.settings.competition import Competition
from tests.pipeline.competition_support import TEST_ROWS, auto, lay_out, measurements, written

LABELS = {"won": np.arange(TEST_ROWS) % 2}
METRICS = """
def hits(y, p):
    return ((p > 0.5) == y).mean()

def needs_its_rows(y, p):
    raise IndexError
"""


def decided(metric):
    lay_out(measurements(), LABELS)
    Path("mine.py").write_text(METRICS)
    return work_out({"data_dir": "given", "competition": {"metric": metric}})


def test_an_own_metric_of_probabilities_submits_them():
    lay_out(measurements(), LABELS)
    assert auto("sklearn.metrics.roc_auc_score").submission["won"].nunique() > 2


def test_an_own_metric_of_labels_submits_them():
    assert decided("mine.py:hits").competition.submit.value == "label"


def test_a_metric_that_cannot_be_tried_names_the_key():
    with pytest.raises(UserError, match=r"Set competition\.submit"):
        decided("mine.py:needs_its_rows")


@pytest.mark.parametrize("metric", [None, "accuracy", "auc"])
def test_a_written_config_leaves_the_form_to_its_metric(metric):
    lay_out(measurements(), LABELS)
    config = work_out({"data_dir": "given", "competition": {"metric": metric} if metric else {}})
    assert "submit" not in yaml.safe_load(config.to_yaml())["competition"]


@pytest.mark.parametrize(("metric", "warns"), [("auc", True), ("accuracy", False)])
def test_labels_under_a_metric_of_probabilities_are_warned_of(metric, warns, caplog, capsys):
    lay_out(measurements(), LABELS)
    written(metric, "competition.submit=label")
    assert ("Labels are submitted" in caplog.text + capsys.readouterr().err) == warns


@pytest.mark.parametrize("names", [(0, 1), (False, True), (1.5, 2.5), ("no", "yes")])
def test_out_of_fold_labels_compare_with_trains(names):
    table = measurements()
    lay_out(table.assign(won=np.take(names, table["won"].astype(int))), {"won": names[0]})
    oof = written("accuracy", f"competition.positive={names[1]}").oof
    assert (oof["won"] == pd.read_csv("given/train.csv")["won"]).mean() > 0.6


def test_a_loaders_sample_may_have_numbers_for_ids():
    train, test = pd.DataFrame({"key": [1, 2], "won": [0, 1]}), pd.DataFrame({"key": [3, 4]})
    raw = Tables(train, test, pd.DataFrame({"Key": [4, 3], "won": 0}))
    tables = checked_tables(raw, Competition("mine", "binary", "won", "key", "auc"))
    assert tables.sample["Key"].tolist() == ["4", "3"]
