import numpy as np
import pandas as pd
import pytest

from pipeline import UserError
from pipeline.featurize import build_features
from pipeline.settings import Competition, FeatureGroup
from pipeline.tables import Tables

COMPETITION = Competition("toy", "binary", target="y", id="id", metric="auc", drop=["spare"])
TRAIN = pd.DataFrame(
    {"id": [10, 20], "y": [0, 1], "x": [1, 2], "spare": 100, "outcome": 7, "kind": ["b", "c"]}
)
TEST = pd.DataFrame({"kind": ["a"], "x": [3], "spare": 100, "id": [30], "y": [1]})
SUM = FeatureGroup("features.row_statistics", {"statistics": ["sum"]})


def test_id_target_and_train_only_columns_reach_neither_steps_nor_models(caplog):
    features = build_features(Tables(TRAIN, TEST), COMPETITION, {"sum": SUM})
    assert list(features.train) == list(features.test) == ["x", "kind", "row_sum"]
    assert [*features.train["row_sum"], *features.test["row_sum"]] == [101, 102, 103]
    assert "only train has them: 'outcome'" in caplog.text


def test_train_and_test_share_category_codes():
    features = build_features(Tables(TRAIN, TEST), COMPETITION, {})
    assert [*features.train["kind"].cat.codes, *features.test["kind"].cat.codes] == [1, 2, 0]


def test_an_empty_column_takes_the_other_tables_type():
    features = build_features(Tables(TRAIN, TEST.assign(kind=np.nan)), COMPETITION, {})
    assert list(features.test["kind"].cat.categories) == ["b", "c"]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": SUM, "b": SUM}, "More than one feature is named 'row_sum'"),
        ({"a": FeatureGroup("pandas.DataFrame.head", {"n": 1})}, "its input's index"),
        ({"a": FeatureGroup(SUM.step, SUM.args | {"columns": ["y"]})}, "no such column"),
    ],
)
def test_bad_steps(groups, message):
    with pytest.raises(UserError, match=message):
        build_features(Tables(TRAIN, TEST), COMPETITION, groups)
