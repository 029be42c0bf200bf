"""Steps whose columns are offered to the feature search."""

import shlex

import numpy as np
import pandas as pd
import pytest
import yaml

import pipeline
from features.relational import event_tables
from pipeline.errors import UserError
from tests.pipeline.competition_support import auto, lay_out, predicted_again, written

OFFER = """
tables: {orders: {}}
features:
  events:
    step: event_table
    offered: true
    args: {source: orders, by: key, numbers: [a, b, c, d], kinds: {item: [tea, jam, oil]}}
"""
FOUND = OFFER + "  found: {step: discover, needs: events, args: {work: 1}}"
WINNER = "orders_c_mean_if_item_jam"


def customers(is_noise=False):
    """Those win who pay much for jam."""
    random = np.random.default_rng(0)
    orders = pd.DataFrame(random.lognormal(size=(12_000, 4)).round(2), columns=[*"abcd"])
    orders["key"] = random.integers(1000, size=len(orders))
    orders["item"] = random.choice(["tea", "jam", "oil"], len(orders))
    paid = orders[orders["item"] == "jam"].groupby("key")["c"].mean().reindex(range(1000))
    won = random.random(1000) < 0.5 if is_noise else paid > paid.median()
    lay_out(pd.DataFrame({"x": random.random(1000), "won": won.astype(int)}), orders=orders)


def test_models_get_the_winners_alone_and_predict_recalls_them():
    customers()
    run = written(config=FOUND)
    assert run.metrics["cv_score"] > 0.97
    found = yaml.safe_load((run.output_dir / "discovered.json").read_text())["found"][0]
    assert all({"offered": WINNER} in own and len(own) < 60 for own in found)
    pd.testing.assert_frame_equal(predicted_again(run), run.submission)


def test_a_noise_target_stays_at_chance():
    customers(is_noise=True)
    assert abs(written(config=FOUND).metrics["cv_score"] - 0.5) < 0.06


def test_without_a_search_they_are_not_even_computed(monkeypatch):
    customers()
    monkeypatch.delattr(event_tables, "_Events")
    run = written(config=FOUND.replace("work: 1", "work: 0"))
    assert run.metrics["cv_score"] < 0.6


def test_a_change_to_them_repeats_a_cached_search():
    customers()
    configs = (FOUND, FOUND.replace("tea, jam, oil", "tea"))
    first, second = (written(config=each).metrics["cv_score"] for each in configs)
    assert second < first - 0.05


def test_the_command_writes_them_as_ordinary_steps():
    customers()
    result = written("logloss", "command=discover", "discover.work=2", config=OFFER)
    changes = yaml.safe_load((result.output_dir / "changes.yaml").read_text())
    step = changes["features"]["discovered"][0]
    assert step["hidden"] and WINNER.removeprefix("orders_") in step["args"]["keep"]
    _, _, folder, competition, *others = shlex.split(result.command)
    run = pipeline.run(competition.partition("=")[2], *others, config_dir=folder)
    assert run.metrics["cv_score"] == pytest.approx(result.best_score, abs=1e-12)


def test_auto_offers_an_event_table_and_a_users_group_may_need_autos():
    customers()
    mine = "+features.mine={step:derive,needs:from_orders,args:{columns:{twice:orders_count*2}}}"
    run = auto("auc", mine)
    assert [each.step for each in run.settings.steps["from_orders"] if each.offered] == [
        "event_table"
    ]
    assert WINNER in (run.output_dir / "discovered.json").read_text()


def test_a_step_that_learns_cannot_be_offered():
    customers()
    with pytest.raises(UserError, match="only a row-wise step that reads no labels"):
        written(config="features: {own: {step: target_encode, offered: true, args: {columns: x}}}")
