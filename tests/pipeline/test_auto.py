"""What competition=auto decides, on generated folders."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import pipeline
from pipeline.config import compose, read_settings
from pipeline.errors import UserError
from pipeline.resolve import resolve

QUICK = ["model=gbt", "gbt.num_round=15", "gbt.eta=0.3", "cv.repeats=1"]
START = pd.Timestamp("2020-01-01")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def table(random):
    x = random.normal(size=600).round(3)
    return pd.DataFrame({"key": range(1000, 1600), "x": x, "won": (x > 0).astype(int)})


def write(folder="given", **tables):
    Path(folder).mkdir(exist_ok=True)
    for name, frame in tables.items():
        frame.to_csv(Path(folder, f"{name}.csv"), index=False)


def lay_out(table, target="won", is_test=None, outputs=None, **sides):
    is_test = np.arange(len(table)) % 4 == 0 if is_test is None else is_test
    test = table[is_test].drop(columns=target)
    sample = test[["key"]].assign(**(outputs or {target: 0}))
    write(train=table[~is_test], test=test, sample_submission=sample, **sides)


def decide(*overrides):
    return resolve(compose(["competition=auto", "data_dir=given", *overrides]))


def run(*overrides):
    return pipeline.run("auto", *QUICK, *overrides, data_dir="given")


def days(numbers):
    return START + pd.to_timedelta(numbers, unit="D")


@pytest.mark.parametrize(
    ("labels", "outputs", "task", "submit", "metric"),
    [
        ([0, 1], {"won": 0}, "binary", "prediction", "auc"),
        ([0, 1], {"chance": 0.5}, "binary", "prediction", "auc"),
        (["no", "yes"], {"won": "no"}, "binary", "label", "accuracy"),
        (["a", "b", "c"], {"won": "a"}, "multiclass", "label", "accuracy"),
        ([1, 2, 3], {"won": 1}, "multiclass", "label", "accuracy"),
        ([0, 1, 2], {"p_0": 0, "p_1": 1, "p_2": 0}, "multiclass", "prediction", "logloss"),
        ([1, 2, 3], {"won": 1.5}, "regression", "prediction", "rmse"),
        (range(100), {"won": 0}, "regression", "prediction", "rmse"),
    ],
)
def test_task_and_layout(table, random, labels, outputs, task, submit, metric):
    lay_out(table.assign(won=random.choice(labels, 600)), outputs=outputs)
    found = decide().competition
    assert (found.id, found.target) == ("key", "won")
    assert (found.task, found.submit, found.metric) == (task, submit, metric)


def test_later_decisions_follow_overrides(table, random):
    lay_out(table.assign(won=random.choice([1, 2, 3], 600)), outputs={"won": 1})
    settings = decide("competition.metric=rmsle")
    assert (settings.competition.task, settings.competition.transform) == ("regression", "log1p")
    assert settings.cv.scheme == "plain"
    assert decide("competition.metric=mae").gbt["objective"] == "reg:absoluteerror"
    assert (
        decide("competition.metric=rmsle", "competition.transform=null").competition.transform
        is None
    )
    settings = decide("cv.group=x", "cv.n_folds=3", "gbt.max_depth=2")
    assert (settings.cv.scheme, settings.cv.n_folds) == ("stratified_group", 3)
    assert settings.gbt["max_depth"] == 2
    assert decide("cv=plain").cv.scheme == "plain"


def test_several_targets(table):
    table["lost"] = 1 - table["won"]
    lay_out(table, ["won", "lost"], outputs={"won": 0.5, "lost": 0.5})
    found = decide().competition
    assert (found.target, found.targets, found.task) == ("won", ["won", "lost"], "binary")


def test_it_stops_and_names_the_key(table):
    write(train=table.assign(spent=table["x"] * 2), test=table[["key", "x"]])
    with pytest.raises(UserError, match=r"'won', 'spent'.*Set competition\.target"):
        decide()
    assert decide("competition.target=spent").competition.task == "regression"
    with pytest.raises(UserError, match="Did you mean 'spent'"):
        decide("competition.target=spend")
    with pytest.raises(UserError, match="features: there is no 'nothing'"):
        decide("competition.target=won", "features.nothing=null")
    write("two", first=table, second=table)
    with pytest.raises(UserError, match=r"Set competition\.files\.train"):
        decide("data_dir=two")
    with pytest.raises(UserError, match="needs data_dir"):
        resolve(compose(["competition=auto"]))


def test_files_are_told_by_content_where_names_say_nothing(table):
    test = table[400:].drop(columns="won")
    write(past=table[:400], future=test, my_submission=test[["key"]].assign(won=0))
    files = decide().competition.files
    assert (files.train, files.test, files.sample) == (
        "past.csv",
        "future.csv",
        "my_submission.csv",
    )


def test_rows_without_an_id_are_numbered(table):
    write(train=table[["x", "won"]][:400], test=table[["x"]][400:])
    assert run().submission["id"].tolist() == [str(n) for n in range(200)]
    write(sample_submission=pd.DataFrame({"Row": range(1, 201), "won": 0}))
    submission = run().submission
    assert submission["Row"].tolist() == [str(n) for n in range(1, 201)]
    assert ((submission["won"] > 0.5) == table["won"][400:].to_numpy()).mean() > 0.95


def test_column_kinds(table, random):
    words = random.choice([f"word{letter}" for letter in "abcdefghijklmnop"], (600, 6))
    lay_out(
        table.assign(
            same=1,
            ticket=[f"T{n}x" for n in random.permutation(600)],
            grade=random.choice(["High", "low", "Medium"], 600),
            place=[f"place {n}" for n in random.integers(40, size=600)],
            shop_id=random.choice([10, 20, 35], 600),
            note=[" ".join(each) for each in words],
            born=days(random.integers(9000, size=600)),
        )
    )
    settings = decide()
    assert set(settings.competition.drop) == {"same", "ticket", "grade", "note", "born"}
    assert settings.competition.categorical == ["shop_id"]
    assert settings.features["grades"]["args"]["order"] == {"grade": ["low", "Medium", "High"]}
    assert settings.features["target_means"]["args"]["columns"] == ["place"]
    assert {"numbers", "text", "dates"} <= set(settings.features)
    assert settings.cv.scheme == "stratified"  # Dates that seldom repeat are apart only by chance.
    assert "grade" not in decide("features.grades=null").competition.drop
    assert run().metrics["cv_score"] > 0.95


@pytest.mark.parametrize(
    ("choose_test", "expected"),
    [
        (lambda at: at > at.quantile(0.85), {"scheme": "forward", "refit": True}),
        (lambda at: at.dt.year % 2 == 1, {"scheme": "period", "period": "year"}),
        (lambda at: at.dt.day > 19, {"scheme": "column"}),
        (lambda at: at.index % 4 == 0, {"scheme": "stratified"}),
    ],
)
def test_folds_mirror_time(random, choose_test, expected):
    at = pd.Series(days(random.integers(1460, size=4000)))
    x = random.normal(size=4000)
    table = pd.DataFrame({"key": range(4000), "at": at, "x": x, "won": (x > 0).astype(int)})
    lay_out(table, is_test=np.asarray(choose_test(at)))
    result = run()
    assert expected.items() <= asdict(result.settings.cv).items()
    assert result.metrics["cv_score"] > 0.95


def test_numbered_weeks_are_a_time(table):
    lay_out(table.assign(week=np.arange(600) // 20), is_test=np.arange(600) >= 500)
    settings = run().settings
    assert (settings.competition.time, settings.cv.scheme) == ("week", "forward")


def test_other_groups_give_an_honest_score(table, random):
    person = np.arange(600) // 6
    table = table.assign(person=person, x=random.random(100)[person])
    lay_out(table.assign(won=random.integers(2, size=100)[person]), is_test=person % 5 == 0)
    result = run()
    assert (result.settings.cv.scheme, result.settings.cv.group) == ("stratified_group", "person")
    assert result.metrics["cv_score"] < 0.75
    assert run("cv=stratified").metrics["cv_score"] > 0.9


@pytest.mark.parametrize("has_test", [True, False])
def test_a_forecast_with_composite_ids(random, has_test):
    table = pd.MultiIndex.from_product(
        [["shop_a", "shop_b", "shop_c"], [1, 2], days(range(150))], names=["shop", "item", "day"]
    ).to_frame(index=False)
    level = 50 * table["item"] + 30 * (table["day"].dt.day_of_week == 5)
    table["sold"] = level + random.normal(size=len(table))
    later = table[table["day"] >= days(136)]
    ids = later["shop"] + "_" + later["item"].astype(str) + "_" + later["day"].astype(str)
    write(sales=table.drop(later.index), sample_submission=pd.DataFrame({"Id": ids, "sold": 0}))
    if has_test:
        write(test=later.drop(columns="sold"))
    result = run()
    assert result.settings.competition.id_parts == ["shop", "item", "day"]
    assert result.settings.cv.scheme == "origin"
    assert np.abs(result.submission["sold"] - later["sold"].to_numpy()).mean() < 2


def test_side_tables_over_several_hops(table, random):
    regions = pd.DataFrame({"code": list("ABCDE"), "wealth": [1, 5, 2, 4, 3]})
    shops = pd.DataFrame({"id": range(40), "area": random.choice(regions["code"], 40)})
    orders = pd.DataFrame({"order_id": range(1500), "key": random.choice(table["key"], 1500)})
    lines = pd.DataFrame(
        {"order_id": random.integers(1500, size=4000), "price": random.random(4000)}
    )
    table["shop_id"] = random.integers(40, size=600)
    wealth = table["shop_id"].map(shops["area"].map(regions.set_index("code")["wealth"]))
    spent = lines.merge(orders).groupby("key")["price"].sum().reindex(table["key"], fill_value=0)
    table["won"] = wealth + spent.to_numpy()
    lay_out(table, regions=regions, shops=shops, orders=orders, lines=lines)
    result = run()
    assert set(result.settings.tables) == {"regions", "shops", "orders", "lines"}
    assert result.metrics["cv_score"] < 0.3 * table["won"].std()
    assert set(decide("tables.shops=null").tables) == {"orders", "lines"}


def test_children_count_only_before_the_cutoff(table, random, capsys):
    table = table.assign(asked=days(random.integers(100, 300, size=600)))
    table["won"] = random.integers(2, size=600)
    before = table.loc[table.index.repeat(3)]
    after = table[table["won"] == 1]
    events = pd.concat(
        [
            pd.DataFrame({"key": before["key"], "on": days(random.integers(90, size=1800)).values}),
            pd.DataFrame({"key": after["key"], "on": after["asked"] + pd.Timedelta(days=3)}),
        ]
    )
    lay_out(table, events=events.assign(size=1.5), undated=events[["key"]].assign(size=1.5))
    result = run()
    assert result.settings.competition.cutoff == "asked"
    assert list(result.settings.tables) == ["events"]
    assert result.metrics["cv_score"] < 0.6
    assert "Left out undated.csv: it has no date" in capsys.readouterr().err
    assert run("tables.undated.static=true").metrics["cv_score"] > 0.99


def test_tables_with_the_answers_are_left_out(table, random, capsys):
    table["won"] = random.integers(2, size=600)
    test = table[::4]
    lay_out(
        table,
        everything=table.set_axis(["n", "reading", "result"], axis=1).assign(n=range(600)),
        recoded=table[["key"]].assign(state=table["won"].map({0: "out", 1: "in"})),
        solution=test[["key", "won"]].assign(usage="Public"),
        guesses=test[["key"]].assign(guess=random.random(150)),
        submission_2=test[["key"]].assign(won=0.3),
        honest=table[["key"]].assign(flag=random.integers(2, size=600)),
    )
    settings, printed = decide(), capsys.readouterr().err
    assert list(settings.tables) == ["honest"]
    assert settings.competition.files.sample == "sample_submission.csv"
    assert "everything.csv: its column 'result' reproduces the target" in printed
    assert "recoded.csv: its column 'state' reproduces the target" in printed
    for name in ("solution", "guesses", "submission_2"):
        assert f"Left out {name}.csv" in printed


def test_init_and_the_stored_configs_repeat_the_run_whatever_the_names(table, random, capsys):
    odd = {
        'a "b" ${oc.env:HOME}': [f"n {n}" for n in random.integers(40, size=600)],
        "1e3": days(random.integers(900, size=600)),
        "x.y: #z\\${": random.choice(["low", "medium", "high"], 600),
    }
    extra = table[["key"]].assign(**{"it's ${x}": random.random(600)})
    lay_out(table.assign(**odd), **{"more (1)": extra})
    first = run()
    stored = yaml.safe_load((first.output_dir / "config.yaml").read_text())
    assert read_settings(stored).features == first.settings.features
    assert "# the sample submission's id" in (first.output_dir / "competition.yaml").read_text()

    path = pipeline.run("auto", command="init", data_dir="given")
    assert path == Path("configs/competition/given.yaml")
    assert "foldwise competition=given" in capsys.readouterr().out
    pd.testing.assert_frame_equal(pipeline.run("given", *QUICK).submission, first.submission)
    with pytest.raises(UserError, match="never overwritten"):
        pipeline.run(command="init", data_dir="given")
    assert pipeline.run("other", command="init", data_dir="given").name == "other.yaml"


@pytest.mark.parametrize(
    ("name", "scheme", "tables"),
    [
        ("west_nile", "period", ["weather"]),
        ("bike_sharing", "column", []),
        ("telstra", "stratified", ["event_type", "log_feature", "resource_type", "severity_type"]),
        ("walmart", "origin", ["features", "features_past", "stores"]),
    ],
)
def test_real_folders(real_data, name, scheme, tables):
    settings = resolve(compose(["competition=auto"], {"data_dir": real_data(name)}))
    assert (settings.cv.scheme, list(settings.tables)) == (scheme, tables)


def test_a_sample_with_a_column_for_each_part_of_the_id(table):
    table = table.assign(shop=table["key"] // 20, item=table["key"] % 20).drop(columns="key")
    test = table.sample(150, random_state=0)
    sample = test[["shop", "item"]].assign(won=0)[::-1]
    write(train=table.drop(test.index), test=test.drop(columns="won"), sample_submission=sample)
    submission = run().submission
    assert submission[["shop", "item"]].to_numpy().tolist() == sample.to_numpy()[:, :2].tolist()
    assert list(submission) == ["shop", "item", "won"]
    assert ((submission["won"] > 0.5) == test["won"][::-1].to_numpy()).mean() > 0.95


def test_odd_ids_and_flags_come_back_as_written(table):
    table = table.assign(key=table["key"].astype(str), won=table["won"] == 1)
    table.loc[4, "key"] = "1004b"
    lay_out(table, outputs={"won": False})
    submission = run().submission
    assert submission["key"].tolist() == table["key"][::4].tolist()
    assert set(submission["won"]) == {"True", "False"}


def test_times_in_an_id_join_a_daily_table(random):
    at = START + pd.to_timedelta(np.arange(1200) * 7, unit="h")
    calendar = pd.DataFrame({"day": days(range(400)), "holiday": random.integers(2, size=400)})
    holiday = calendar.set_index("day")["holiday"][at.normalize()].to_numpy()
    won = holiday ^ (random.random(1200) < 0.1)
    table = pd.DataFrame({"key": at.strftime("%d/%m/%Y %H:%M"), "x": 1.5, "won": won})
    lay_out(table, is_test=np.arange(1200) >= 1000, calendar=calendar)
    result = run()
    assert result.settings.cv.scheme == "forward"
    assert result.metrics["cv_score"] > 0.8


def test_the_default_preset_blends_several_models(table):
    lay_out(table)
    result = pipeline.run("auto", "cv.repeats=1", "cv.n_folds=2", data_dir="given")
    assert {"gbt", "kernel", "small_net", "sloped"} <= set(result.metrics["models"])


def test_numbered_times_cut_off_grandchildren_behind_an_undated_table(table, random):
    table = table.assign(day=random.integers(100, 300, size=600), won=random.integers(2, size=600))
    cards = pd.DataFrame({"card_id": range(1200), "key": np.tile(table["key"], 2)})
    before = pd.DataFrame({"card_id": random.integers(1200, size=3000), "day": range(3000)})
    after = table[table["won"] == 1]
    after = pd.DataFrame({"card_id": after.index, "day": after["day"] + 1, "fee": 9})
    lay_out(
        table, cards=cards, uses=pd.concat([before.assign(day=before["day"] % 90, fee=1), after])
    )
    result = run()
    assert result.settings.competition.cutoff == "day"
    assert [name for name in result.settings.features if "from_" in name] == ["from_uses"]
    assert result.metrics["cv_score"] < 0.6
    assert run("competition.cutoff=null").metrics["cv_score"] > 0.99
