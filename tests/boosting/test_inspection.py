import numpy as np
import pandas as pd
import pytest
import xgboost

import boosting
from boosting.arrays import offsets
from boosting.table.encoding import Schema
from boosting.table.kinds import CATEGORY, NUMBER, TIME
from boosting.trees.forest import LEAF, NODE, Forest
from tests.boosting.sample_models import (
    forest_model,
    linear_model,
    mixed_frame,
    numeric_schema,
    random_tree,
)

SCHEMA = Schema(("age", "city", "when"), (NUMBER, CATEGORY, TIME), {1: ["Lima", "Oslo", 7]})


@pytest.mark.parametrize("kind", ["weight", "gain", "cover", "total_gain", "total_cover"])
def test_importance_agrees_with_xgboost(kind, tmp_path):
    X, y = mixed_frame()
    model = boosting.train({}, X.assign(constant=1.0), y, num_round=5)
    model.export_xgboost(tmp_path / "model.json")
    expected = xgboost.Booster(model_file=tmp_path / "model.json").get_score(importance_type=kind)
    assert model.importance(kind) == pytest.approx(expected | {"constant": 0}, rel=1e-5)


def test_importance_kinds():
    schema = numeric_schema(2)
    model = forest_model([random_tree(np.random.default_rng(0), schema, 7)], schema)
    assert sum(model.importance("count").values()) == 7
    assert forest_model([], schema).importance() == {"f0": 0, "f1": 0}
    with pytest.raises(ValueError, match="total_gain"):
        model.importance("gains")


def test_a_linear_model_shows_its_weights():
    labels = ["age", "city=Lima", "city=Oslo", "city=7", "when"]
    model = linear_model(SCHEMA)
    assert model.importance() == dict(zip(labels, model.body.weights[:, 0], strict=True))
    model = linear_model(SCHEMA, "multi:softprob", 2)
    assert model.importance()["when"] == model.body.weights[4].tolist()
    lines = dict(line.split(": ") for line in model.dump().splitlines())
    assert list(lines) == ["bias", *labels]
    assert list(map(float, lines["age"].split())) == pytest.approx(model.body.weights[0], rel=1e-5)


def test_dump_names_columns_levels_and_dates():
    nodes = [
        (20180131.5, 0, 9.5, 10, 0, 1, 0, 0, True),
        (0, 0, 2, 6, 1, 3, 0, 2, False),
        (86400 * 365, 0, 1, 4, 2, 5, 0, 0, False),
        *[(0, value, 0, 2, LEAF, 0, 0, 0, False) for value in (0.25, -1, 3, 4)],
    ]
    tree = Forest(np.array(nodes, NODE), np.array([0, 2], np.uint16), offsets([7]), offsets([2]))
    assert forest_model([tree], SCHEMA).dump().splitlines() == [
        "tree 0",
        "  0: [age < 20180131.5] yes=1 no=2 missing=1 gain=9.5 cover=10",
        "    1: [city in {'Lima', 7}] yes=3 no=4 missing=4 gain=2 cover=6",
        "      3: leaf=0.25 cover=2",
        "      4: leaf=-1 cover=2",
        "    2: [when < 1971-01-01 (31536000 s)] yes=5 no=6 missing=6 gain=1 cover=4",
        "      5: leaf=3 cover=2",
        "      6: leaf=4 cover=2",
    ]
    assert "tree 3, class 1" in forest_model([tree] * 4, SCHEMA, 2).dump()


def test_dump_shows_trained_thresholds_briefly():
    y = np.repeat([0.0, 1.0], 5)
    assert "[f0 < 0.3]" in boosting.train({}, 0.2 + y[:, None] / 5, y, num_round=1).dump()
    dates = pd.DataFrame({"when": pd.to_datetime(["2024-01-01"] * 5 + [None] * 5)})
    assert "[when < -inf]" in boosting.train({}, dates, y, num_round=1).dump()


def test_dump_of_a_tree_deeper_than_the_recursion_limit():
    schema = numeric_schema(2)
    tree = random_tree(np.random.default_rng(0), schema, 1500, chain=True)
    assert forest_model([tree], schema).dump().count("leaf=") == 1501


def test_linear_labels_stay_in_place_after_a_lone_level():
    model = linear_model(Schema(("a", "b", "c"), (CATEGORY, CATEGORY, NUMBER), {0: ["x"], 1: []}))
    assert model.importance() == {"a=x": model.body.weights[0, 0], "c": model.body.weights[-1, 0]}
