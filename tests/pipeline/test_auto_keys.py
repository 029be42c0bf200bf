"""Auto's typed keys, and its use of a metric's traits."""

from dataclasses import fields, replace
from inspect import get_annotations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from boosting.metrics import get_metric, names
from pipeline.auto import keys
from pipeline.auto.configure import work_out
from pipeline.settings.competition import Competition, Files
from pipeline.settings.features import Parent, Step, Table
from pipeline.settings.validation import Validation


@pytest.mark.parametrize(
    ("section", "settings"),
    [
        (keys.FileKeys, Files),
        (keys.CompetitionKeys, Competition),
        (keys.ValidationKeys, Validation),
        (keys.TableKeys, Table),
    ],
)
def test_each_key_is_a_setting(section, settings):
    assert set() < set(get_annotations(section)) <= {field.name for field in fields(settings)}


def test_decisions_lie_under_the_users_settings():
    given = {"competition": {"time": None}, "features": {"a": None}, "tables": {"t": {"time": "x"}}}
    config = keys.ConfigBuilder(given)
    assert config.competition.time.decide("day", "by its type") is None
    assert config.competition.id.decide("key", "by its name") == "key"
    assert not config.add_features("a", Step("count"), "why")
    assert config.add_features("b", [Step("count", {"columns": ["c"]}, hidden=True)], "why")
    config.table("t").decide(Table("t.csv", parent=Parent("p", {"k": "k"})), "why")
    assert config.values == {
        "competition": {"time": None, "id": "key"},
        "tables": {"t": {"file": "t.csv", "parent": {"table": "p", "by": {"k": "k"}}, "time": "x"}},
        "features": {
            "a": None,
            "b": [{"step": "count", "hidden": True, "args": {"columns": ["c"]}}],
        },
    }
    assert list(config.summary())[:2] == [
        "competition.time=null: as given",
        "competition.id=key: by its name",
    ]


@pytest.mark.parametrize("like", ["mae", "rmsle", "auc", "f1", "ndcg"])
def test_a_new_metric_is_treated_as_one_with_the_same_traits(monkeypatch, like):
    new = replace(get_metric(like), name=f"new_{like}")
    monkeypatch.setattr(names, "METRICS", (*names.METRICS, new))
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.random(200), "query": np.arange(200) // 5})
    Path("given").mkdir()
    table.assign(target=random.integers(2, size=200)).to_csv("given/train.csv", index=False)

    def decided(metric):
        values = work_out({"data_dir": "given", "competition": {"metric": metric}}).values
        del values["competition"]["metric"]
        return values

    assert decided(new.name) == decided(like) != decided("rmse")
