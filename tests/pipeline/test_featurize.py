import numpy as np
import pandas as pd
import pytest

from pipeline import UserError
from pipeline.models.learner import ModelSpec
from pipeline.models.registry import find_learner
from pipeline.models.stage import validate_model

TRAIN = pd.DataFrame(
    {"id": [10, 20], "y": [0, 1], "x": [1, 2], "spare": 100, "outcome": 7, "kind": ["b", "c"]}
)
TEST = pd.DataFrame({"kind": ["a"], "x": [3], "spare": 100, "id": [30], "y": [1]})
SUM = {"step": "features.row_statistics", "args": {"statistics": ["sum"]}}
VISITS = pd.DataFrame({"id": [10, 10, 30], "day": [0, 1, 1], "visit": [1, 2, 3]})
DAYS = pd.DataFrame({"t": range(12), "shop": "a", "y": np.arange(12) * 10.0})


def step(name, **args):
    return {"step": name, "args": args}


def features_of(experiment):
    return experiment.dataset(experiment.settings.groups).features


def all_rows(experiment, column, split=0):
    features = features_of(experiment)
    return [*features.train.of(split)[column], *features.test.of(split)[column]]


def test_id_target_and_train_only_columns_reach_neither_steps_nor_models(toy, caplog):
    experiment = toy(TRAIN, TEST, competition={"drop": ["spare"]}, features={"sum": SUM})
    assert features_of(experiment).groups == {"columns": ["x", "kind"], "sum": ["row_sum"]}
    assert all_rows(experiment, "row_sum") == [1, 2, 3]
    assert "only train has them: 'outcome'" in caplog.text


@pytest.mark.parametrize("column", ["id", "y", "outcome"])
def test_nor_do_they_by_an_expression(toy, column):
    columns = {"first": f"{column}::INT + 1", "second": "first * 2", "fair": "x * 2"}
    names = features_of(toy(TRAIN, TEST, competition={"columns": columns})).train.names
    assert names == ["x", "spare", "kind", "fair"]
    with pytest.raises(UserError, match=f"'{column}' is an id or an outcome"):
        features_of(toy(TRAIN, TEST, features={"a": step("derive", columns=columns)}))


@pytest.mark.parametrize("test", [None, TEST.assign(outcome=7)])
def test_what_the_target_is_made_from_is_hidden(toy, test):
    competition = {"columns": {"half": "outcome / 2", "y": "half + x"}}
    assert features_of(toy(TRAIN, test, competition=competition)).train.names == ["spare", "kind"]


def test_train_and_test_share_category_codes(toy):
    features = features_of(toy(TRAIN, TEST))
    codes = [side.shared["kind"].cat.codes for side in (features.train, features.test)]
    assert [*codes[0], *codes[1]] == [1, 2, 0]


def test_an_empty_column_takes_the_other_tables_type(toy):
    features = features_of(toy(TRAIN, TEST.assign(kind=np.nan)))
    assert list(features.test.shared["kind"].cat.categories) == ["b", "c"]


def test_composite_ids_are_joined_and_split(toy):
    train = pd.DataFrame({"shop": "a_1", "day": pd.date_range("2024-01-01", periods=2), "y": 1.0})
    parts = {"id_parts": ["shop", "day"]}
    joined = toy(train, train[["shop", "day"]], competition=parts).tables.test
    assert list(joined["id"]) == ["a_1_2024-01-01", "a_1_2024-01-02"]
    split = toy(train, joined[["id"]], competition=parts).tables.test
    pd.testing.assert_frame_equal(split[joined.columns], joined)


def test_later_steps_and_groups_build_on_earlier_ones(toy):
    double = step("derive", columns={"double": "x * 2"}) | {"hidden": True}
    groups = {
        "a": [double, step("derive", columns={"next": "double + 1"})],
        "b": step("derive", columns={"sum": "double + next"}) | {"needs": "a", "prefix": "b_"},
    }
    experiment = toy(TRAIN, TEST, features=groups, without=["a", "columns"])
    assert features_of(experiment).groups == {"b": ["b_sum"]}
    assert all_rows(experiment, "b_sum") == [5, 9, 13]


def test_the_scope_says_which_rows_are_counted(toy):
    counts = {"features": {"n": step("count", columns="shop")}}
    test = DAYS[:3].assign(id=range(3))
    assert set(all_rows(toy(DAYS, test, **counts), "shop_count")) == {15}
    counts["features"]["n"]["scope"] = "train"
    experiment = toy(DAYS, test, **counts)
    found = np.array(all_rows(experiment, "shop_count", split=1))
    assert set(found[experiment.plan.folds[1].train]) == {6}
    assert set(found[experiment.plan.folds[1].valid]) == {7}  # the training rows, and itself


def test_the_id_is_a_key_and_no_more(toy):
    def joined(statistics):
        group = step("aggregate", source="visits", by="id", statistics=statistics)
        tables = {"visits": {"columns": {"copy": "id + 0"}}}
        return toy(TRAIN, TEST, {"visits": VISITS}, tables=tables, features={"a": group})

    assert all_rows(joined({"visit": "sum"}), "visits_visit_sum") == [3, 0, 3]
    (note,) = features_of(joined({"visit": "sum"})).notes
    assert (note.match_rate, note.test_match_rate) == (0.5, 1)
    for column in ("id", "copy", "id * 2"):
        with pytest.raises(UserError, match="column"):
            features_of(joined({column: "max"}))


def test_children_inherit_keys_and_dates_and_enrich_their_parents(toy):
    items = pd.DataFrame({"visit": [1, 2, 2, 3], "price": [1, 10, 100, 1000]})
    total = {"statistics": {"price": "sum"}}
    tables = {
        "visits": {
            "known": "day",
            "steps": [step("aggregate", source="items", by="visit", **total)],
        },
        "items": {"parent": {"table": "visits", "by": "visit"}},
    }
    groups = {
        "direct": step("aggregate", source="items", by="id", **total),
        "nested": step(
            "aggregate", source="visits", by="id", statistics={"items_price_sum": "max"}
        ),
    }
    side = {"visits": VISITS, "items": items}
    experiment = toy(TRAIN, TEST, side, {"cutoff": "x"}, tables=tables, features=groups)
    assert all_rows(experiment, "items_price_sum") == [1, 0, 1000]
    np.testing.assert_equal(all_rows(experiment, "visits_items_price_sum_max"), [1, np.nan, 1000])


@pytest.mark.parametrize(("rolling", "last"), [(False, [70] * 4), (True, [70, 80, 90, 100])])
def test_history_hides_held_out_labels_unless_they_are_declared_available(toy, rolling, last):
    cv = {"scheme": "forward", "n_folds": 2, "period": 4, "rolling": rolling}
    group = step("as_of", source="history", by="shop", columns="y")
    experiment = toy(DAYS, competition={"time": "t"}, cv=cv, features={"last": group})
    assert all_rows(experiment, "history_y", split=1)[1:] == [0, 10, 20, 30, 40, 50, 60, *last]


def test_a_forecast_sees_the_target_up_to_its_origin_and_learns_the_rest(toy):
    groups = {
        "level": [
            step("as_of", source="history", by="shop", columns="y"),
            step("derive", columns={"level": "history_y", "ahead": "t - _origin"}),
        ]
    }
    test = pd.DataFrame({"t": [12, 13, 14], "shop": "a", "id": [1, 2, 3]})
    cv = {"scheme": "origin", "n_folds": 1, "n_origins": 2, "refit": True}
    experiment = toy(DAYS, test, None, {"time": "t", "baseline": "level"}, cv=cv, features=groups)
    data = experiment.dataset(["level"])
    assert list(data.features.test.shared["level"]) == [110] * 3
    assert list(data.target.values) == list(10 * data.features.train.shared["ahead"])
    assert list(data.restore_valid(np.zeros(3), 0)) == [80] * 3
    assert experiment.scorer.naive(data.scale.baseline) == pytest.approx(np.sqrt(1400 / 3))


def test_a_transform_is_undone(toy):
    data = toy(DAYS, competition={"transform": "log1p"}).dataset(["columns"])
    np.testing.assert_allclose(data.target.values, np.log1p(DAYS["y"]))
    valid = data.plan.folds[0].valid
    np.testing.assert_allclose(data.restore_valid(data.target.values[valid], 0), DAYS["y"][valid])
    with pytest.raises(UserError, match=r"cannot take 0\.0"):
        toy(DAYS, competition={"transform": "log"})


def test_training_may_have_weights_of_its_own(toy):
    competition = {"columns": {"a": "t + 1", "b": "12 - t"}, "weight": "a", "train_weight": "b"}
    experiment = toy(DAYS, competition=competition)
    data = experiment.dataset(["columns"])
    assert list(experiment.scorer.target.weight) == [*range(1, 13)]
    np.testing.assert_allclose(data.target.weight / data.target.weight[-1], range(12, 0, -1), 1e-6)
    assert data.features.train.names == ["t", "shop"]


ENCODE, CUTOFF = step("target_encode", columns="shop"), {"cutoff": "t"}
COUNT_VISITS = step("aggregate", source="visits", by=None, statistics={"*": "count"})


@pytest.mark.parametrize(
    ("steps", "competition", "message"),
    [
        ([SUM, SUM], {}, "More than one feature is named 'row_sum'"),
        (step("pandas.DataFrame.head", n=1), {}, "its input's index"),
        (step("agregate"), {}, "Did you mean 'aggregate'"),
        (step("Labels"), {}, "there is no .Labels."),
        (step("count", colums="shop"), {}, "Did you mean 'columns'"),
        (step("count", columns="shops"), {}, "shop"),
        (step("count", fit=[True]), {}, "there is no .fit."),
        (step("target_encode", labels="y"), {}, "there is no .labels."),
        (SUM | {"hiden": True}, {}, "Did you mean 'hidden'"),
        (step("lookup", source="visit", by="t"), {}, "Did you mean 'visits'"),
        (COUNT_VISITS, CUTOFF, "tables.visits has no date"),
        (step("as_of", source="main", cutoff="t + 5"), CUTOFF, "the competition sets the cutoff"),
        (step("count", columns="shop"), CUTOFF, "later ones too"),
        (ENCODE, CUTOFF, "needs competition.known"),
        (ENCODE, {"time": "t", "cutoff": "t + 1"}, "known before its cutoff"),
        (step("as_of", source="history"), {"time": "t", "known": "t - 1"}, "before its cutoff"),
        (step("as_of", source="history"), {}, "history needs competition.time"),
        (step("pivot", source="history", by="shop", column="y"), {}, "only a row-wise step"),
        (
            [ENCODE, step("group_statistics", by="shop", columns="shop_target")],
            {},
            "'shop_target' was learnt",
        ),
    ],
)
def test_steps_that_are_wrong_or_could_leak(toy, steps, competition, message):
    keys = {"tables": {"visits": {}}, "features": {"a": steps}}
    with pytest.raises(UserError, match=message):
        features_of(toy(DAYS, None, {"visits": VISITS}, competition, **keys))


def test_a_feature_of_lists_is_refused_by_name(toy, workdir, monkeypatch):
    monkeypatch.syspath_prepend(workdir)
    (workdir / "words.py").write_text("split = lambda t: t['note'].str.split().to_frame('words')")
    train = pd.DataFrame({"note": ["a b", "c"], "y": [0.0, 1.0]})
    with pytest.raises(UserError, match="'words' must hold numbers"):
        toy(train, features={"a": {"step": "words.py:split"}}).dataset("a")


def test_a_baseline_column_may_share_its_name_with_a_group(toy):
    train = pd.DataFrame({"x": [1.0, 2.0], "y": [3.0, 5.0]})
    groups = {"x": {"step": "log", "args": {"columns": ["x"]}}}
    data = toy(train, competition={"baseline": "x"}, features=groups).dataset("x")
    assert list(data.target.values) == [2, 3]


def test_a_mistake_in_a_users_step_names_its_line(toy, workdir, monkeypatch):
    monkeypatch.syspath_prepend(workdir)
    (workdir / "slip.py").write_text("def step(table):\n    return table[['x']] + 'text'\n")
    train = pd.DataFrame({"x": [1.0, 2.0], "y": [0.0, 1.0]})
    with pytest.raises(UserError, match=r"features\.a: slip\.py, line 2: ") as caught:
        toy(train, features={"a": {"step": "slip.py:step"}}).dataset("a")
    assert (caught.value.key, caught.value.file, caught.value.line) == ("features.a", "slip.py", 2)


def test_a_step_that_edits_its_source_changes_nothing_for_the_others(toy, workdir):
    (workdir / "edits.py").write_text(
        "def step(table, source):\n    source.table['visit'] = 0\n    return table[['x']]\n"
    )
    total = step("aggregate", source="visits", by=None, statistics={"visit": "sum"})
    groups = {"a": step("edits.py:step", source="visits"), "b": total}
    experiment = toy(TRAIN, TEST, {"visits": VISITS}, tables={"visits": {}}, features=groups)
    assert all_rows(experiment, "visits_visit_sum") == [6] * 3


@pytest.mark.parametrize("early", ["a", None])
def test_a_split_whose_rows_give_a_step_no_column_of_its_own(toy, workdir, early):
    (workdir / "levels.py").write_text(
        "import features, pandas as pd\n@features.pooled\ndef step(table, fit):\n"
        "    seen = table['shop'][fit].dropna().unique()\n"
        "    return pd.DataFrame({f'is_{n}': table['shop'] == n for n in seen}, table.index)\n"
    )
    train = DAYS.assign(shop=pd.Series([early] * 4 + ["b"] * 8, dtype="str"))
    keys = {"cv": {"scheme": "forward", "n_folds": 2, "period": 4}}
    keys["features"] = {"a": step("levels.py:step") | {"scope": "train"}}
    experiment = toy(train, competition={"time": "t"}, **keys)
    data = experiment.dataset(["columns", "a"])
    spec = ModelSpec(find_learner("boosting"), {"num_round": 2, "n_jobs": 1}, ["columns", "a"])
    assert [len(each) for each in validate_model(spec, data, experiment.cache)] == [4, 4]
