"""The step `discover`, which searches inside each split."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pipeline
from features._core.threads import limit_threads
from pipeline.audit.checks import leak_tests
from pipeline.errors import UserError
from pipeline.tables import Tables
from tests.pipeline.competition_support import lay_out, predicted_again, written
from tests.pipeline.discovery_support import coins, products, shops

FOUND = "features: {found: {step: discover, args: {work: 1}}}"


def found(toy, table, competition=None, args=None, step=None, test=None, **keys):
    """Each split's columns."""
    step = {"step": "discover", "args": {"work": 1.2} | (args or {})} | (step or {})
    features = keys.pop("features", {}) | {"found": step}
    table = table.assign(id=np.arange(len(table)))
    experiment = toy(table, test, competition=competition, features=features, cache_gb=0, **keys)
    columns = experiment.dataset(["found"]).features.blocks["found"].visible
    return [columns.of(split) for split in range(len(experiment.plan.splits))]


def test_it_finds_products_and_the_model_gains():
    lay_out(coins(products()))
    plain, searched = (written("logloss", config=config) for config in ("", FOUND))
    assert searched.metrics["cv_score"] < 0.6 * plain.metrics["cv_score"]


def test_it_finds_a_cross_and_a_difference_from_a_group(toy):
    for frame in found(toy, shops()):
        assert frame.filter(regex="item_x_shop").shape[1]
        assert "found_price_difference_by_maker" in frame


def test_it_finds_a_digit_and_a_distance(toy):
    random = np.random.default_rng(0)
    names = ["from_lat", "from_lon", "to_lat", "to_lon"]
    table = pd.DataFrame(random.normal(size=(1200, 4)), columns=names)
    table["price"] = random.integers(100_000, size=len(table)) / 100
    distance = np.hypot(table["from_lat"] - table["to_lat"], table["from_lon"] - table["to_lon"])
    table["y"] = distance + (np.round(table["price"] * 100) % 10 > 6)
    for frame in found(toy, table, args={"families": ["digits", "coordinates"]}):
        assert "found_digit(price;0.01)" in frame
        assert "found_distance((from_lat-to_lat);(from_lon-to_lon))" in frame


def test_held_out_labels_and_threads_change_nothing_in_a_split(toy):
    table = shops(900).assign(fold=lambda t: np.arange(len(t)) % 2)
    keys = {"cv": {"scheme": "column", "column": "fold"}}
    with limit_threads(1):
        before = found(toy, table, **keys)
    with limit_threads(2):
        after = found(toy, table.assign(y=table["y"].where(table["fold"] == 1, 0.5)), **keys)
    assert before[0].shape[1] and not after[1].shape[1]
    pd.testing.assert_frame_equal(before[0], after[0], check_exact=True)


def test_a_noise_target_leaves_the_score_at_chance():
    random = np.random.default_rng(1)
    table = pd.DataFrame(random.normal(size=(900, 30))).add_prefix("x")
    lay_out(table.assign(won=random.integers(2, size=len(table))))
    assert abs(written("auc", config=FOUND).metrics["cv_score"] - 0.5) < 0.06


@pytest.mark.parametrize(
    ("rows", "args", "keys"),
    [
        (1000, {"work": 0}, {}),
        (1000, {"work": None}, {}),
        (1000, {"work": 0.01}, {}),
        (300, {}, {}),
        (1000, {"work": None}, {"preset": {"search": 2}, "presets": {"standard": {"search": 0}}}),
    ],
)
def test_without_the_work_or_the_rows_it_trains_nothing(toy, monkeypatch, rows, args, keys):
    monkeypatch.delattr("boosting.cv")
    assert [frame.shape[1] for frame in found(toy, products(rows), args=args, **keys)] == [0, 0]


def test_the_preset_gives_the_work(toy):
    assert found(toy, products(), args={"work": None}, preset={"search": 1})[0].shape[1]


@pytest.mark.parametrize(
    "keys",
    [
        {"competition": {"drop": ["a"]}},
        {"competition": {"time": "a"}},
        {"gbt": {"monotone_constraints": {"a": 1}}},
        {"args": {"columns": ["b", "c", "d"]}},
    ],
)
def test_guarded_columns_go_into_no_candidate(toy, keys):
    for frame in found(toy, products(), step={"prefix": ""}, **keys):
        assert frame.shape[1] and not frame.filter(regex=r"(?<![a-z])a(?![a-z])").shape[1]


def test_rows_without_weight_have_no_say(toy):
    table = products(1600).assign(w=lambda t: np.arange(len(t)) % 2)
    other = table.assign(y=table["y"].where(table["w"] == 1, 9 * table["a"] * table["e"]))
    given = {"competition": {"weight": "w"}, "args": {"families": ["arithmetic"]}}
    before, after = (found(toy, each, **given)[0] for each in (table, other))
    assert before.shape[1] and before.columns.equals(after.columns)


@pytest.mark.parametrize("hidden", [False, True])
def test_it_builds_on_what_models_see_of_the_needed_groups(toy, hidden):
    table = products().assign(y=lambda t: t.eval("(a + b + c) * d"))
    derived = {"step": "derive", "hidden": hidden, "args": {"columns": {"total": "a + b + c"}}}
    frame = found(toy, table, step={"needs": ["mine"]}, features={"mine": derived})[0]
    assert frame.shape[1] and frame.columns.str.contains("total").any() != hidden


def test_under_a_cutoff_nothing_is_pooled(toy):
    table = shops().assign(day=lambda t: np.arange(len(t)))
    frames = found(
        toy, table, {"time": "day"}, cv={"scheme": "forward", "n_folds": 2, "period": 200}
    )
    names = pd.concat(frames, axis=1).columns
    assert names.str.contains("item_x_shop").any() and not names.str.contains("_by_|_count").any()


def test_inner_folds_keep_groups_whole_and_follow_time(toy):
    table = products(600).assign(id=range(600), day=range(600), team=np.arange(600) // 7)
    for competition, cv in [
        ({}, {"scheme": "group", "group": "team"}),
        ({"time": "day"}, {"scheme": "forward", "period": 100}),
    ]:
        guards = toy(table, competition=competition, cv=cv | {"n_folds": 2}).featurizer.guards
        rows = guards.search_rows(1, table, table)
        sample = np.random.default_rng(0).permutation(len(rows.train))
        folds = rows.inner_folds(sample, 3)
        assert len(folds) == 3
        for fold in folds:
            train, valid = (table.iloc[rows.train[sample[part]]] for part in fold)
            is_apart = set(train["team"]).isdisjoint(valid["team"])
            assert train["day"].max() < valid["day"].min() if competition else is_apart
        assert not replace(rows, groups=np.zeros(600), times=None).inner_folds(sample, 3)


DATED = {"time": "day", "known": "day + 2"}
FORWARD = {"scheme": "forward", "n_folds": 1, "period": 25}
SCHEMES = {
    "plain": ({}, {"scheme": "plain", "n_folds": 2}),
    "the folds' own time": ({}, FORWARD | {"time": "day"}),
    "dated groups": (DATED, {"scheme": "group", "group": "maker", "n_folds": 2}),
    "rolling": (DATED, FORWARD | {"rolling": True}),
    "origin": (DATED, {"scheme": "origin", "n_folds": 1, "n_origins": 8, "refit": True}),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_it_passes_the_leak_tests(toy, scheme):
    competition, cv = SCHEMES[scheme]
    table = shops().assign(id=lambda t: t.index, day=lambda t: t.index // 10)
    train, test = table[:1300], table[1300:].drop(columns="y").reset_index(drop=True)
    step = {"step": "discover", "args": {"work": 0.5, "families": ["targets", "groups"]}}
    experiment = toy(train, test, competition=competition, cv=cv, features={"found": step})
    assert "found_item_x_shop_target" in experiment.dataset(["found"]).features.groups["found"]
    findings = leak_tests(experiment.settings, Tables(train, test))
    assert {each.status for each in findings} <= {"passed", "skipped"}, findings


@pytest.mark.parametrize(
    ("competition", "gbt"),
    [
        ({"task": "multiclass", "metric": "logloss", "target": "grade", "drop": ["y"]}, {}),
        (
            {
                "task": "ranking",
                "metric": "ndcg",
                "target": "grade",
                "query": "team",
                "drop": ["y"],
            },
            {},
        ),
        ({"base_margin": "e", "target": "grade", "drop": ["y"]}, {"objective": "count:poisson"}),
        ({"baseline": "e", "drop": ["grade"]}, {}),
    ],
)
def test_it_serves_every_task_on_awkward_columns(toy, competition, gbt):
    table = products(1500).assign(team=lambda t: t.index // 10, e=lambda t: t["e"] / 10)
    table["grade"] = np.digitize(table["y"], [-0.5, 0.5, table["y"].nlargest(3).min()])
    table = table.assign(empty=np.nan, same=1, huge=1e300 * table["a"], tiny=1e-300 * table["b"])
    table = table.assign(
        flag=table["a"] > 0, gaps=table["team"].astype("Int64").mask(table["b"] > 0)
    )
    table["when"] = pd.to_datetime(table.index % 50, unit="D")
    cv = {"scheme": "group" if "query" in competition else "plain", "n_folds": 2}
    for frame in found(toy, table, competition, gbt=gbt, cv=cv):
        assert frame.columns.str.contains(r"c[^*]*\*[^*]*d|d[^*]*\*[^*]*c").any()


def test_a_baseline_cannot_need_a_search(toy):
    groups = {"found": {"step": "discover"}}
    groups["base"] = {"step": "derive", "needs": "found", "args": {"columns": {"base": "a"}}}
    with pytest.raises(UserError, match=r"competition\.baseline.*search"):
        toy(products(50).assign(id=range(50)), competition={"baseline": "base"}, features=groups)


def test_replay_searches_again_and_predict_does_not(workdir, monkeypatch):
    test = lay_out(coins(shops(1200)))
    run = written("auc", config=FOUND)
    assert pipeline.run(command="replay", run=run.output_dir, n_jobs=1).changes == []
    (workdir / "new").mkdir()
    strange = test[:20].assign(key=lambda t: t["key"] + 5000, maker="new", price=np.nan)
    pd.concat([test, strange]).drop(columns="won").to_csv("new/test.csv", index=False)
    assert any(json.loads((run.output_dir / "discovered.json").read_text())["found"][0])
    monkeypatch.delattr("pipeline.featurize.searching.Search")
    again = predicted_again(run, "new")
    np.testing.assert_allclose(again["won"][: len(test)], run.submission["won"])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"work": -1}, "work must be a number"),
        ({"work": "lots"}, "work must be a number"),
        ({"wrok": 1}, "work"),
        ({"families": ["sums"]}, "unknown family 'sums'"),
        ({"columns": ["a", "y"]}, "'y' is kept from models"),
        ({"coordinates": ["a", "b"]}, "pairs of columns"),
        ({"coordinates": [["a", "z"]]}, "no column 'z'"),
    ],
)
def test_mistakes_are_named(toy, args, message):
    with pytest.raises(UserError, match=f"features.found.*{message}"):
        found(toy, products(50), args=args)


def test_a_stored_runs_winners_stand_in_for_a_search(toy, monkeypatch):
    table = shops().assign(id=lambda t: t.index)
    keys = {"features": {"found": {"step": "discover", "args": {"work": 1}}}}
    first, second = toy(table, **keys), toy(table, **keys)
    searched = first.dataset(["found"]).features
    second.featurizer.recalled = json.loads(json.dumps(first.featurizer.winners))
    monkeypatch.delattr("boosting.cv")
    assert searched.width and second.dataset(["found"]).features.digest == searched.digest
    assert toy(table, **keys).dataset(["found"]).features.digest == searched.digest  # cached


def test_a_search_without_winners_passes_the_audit():
    lay_out(coins(products(250)))
    findings = written("auc", "command=audit", config=FOUND).findings
    assert [each.status for each in findings if each.check == "own label"] == ["passed"]
