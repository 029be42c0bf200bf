"""The audit finds a planted example of each fault, and none in clean data."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import features
from features import Labels
from pipeline import UserError
from pipeline.audit.checks import audit, leak_tests
from pipeline.config import read_settings
from pipeline.featurize.main_rows import MainRows
from pipeline.store.folders import find_folders
from pipeline.tables import Tables

N_TRAIN, N_TEST = 900, 400
DATED = {"competition": {"time": "t"}, "cv": {"scheme": "forward", "n_folds": 2, "period": 150}}


def step(name, **args):
    return {"step": f"{__file__}:{name}" if name in globals() else name, "args": args}


def world(seed=0, **columns):
    """`columns` replace those of train and test, stacked."""
    random, n = np.random.default_rng(seed), N_TRAIN + N_TEST
    rows = pd.DataFrame({"id": random.permutation(n), "x": random.normal(size=n)})
    rows = rows.assign(shop=random.choice(list("abcdefgh"), n), z=random.random(n).round(2))
    rows = rows.assign(y=(rows["x"] + random.normal(size=n) > 0).astype(int)).assign(**columns)
    visits = rows[["id", "shop"]].sample(3 * n, replace=True, random_state=seed, ignore_index=True)
    visits = visits.assign(spent=random.random(3 * n), seen=random.permutation(3 * n) / 3)
    test = rows[N_TRAIN:].drop(columns="y").reset_index(drop=True)
    return Tables(rows[:N_TRAIN], test, side={"visits": visits})


def timed():
    return world(t=np.arange(N_TRAIN + N_TEST))


def check(raw, steps=None, run=audit, competition=None, **keys):
    roles = {"name": "toy", "task": "binary", "target": "y", "id": "id", "metric": "auc"}
    given = {"cv": {"scheme": "stratified", "n_folds": 3}, "blend": {"method": "mean"}, "n_jobs": 1}
    given |= {"tables": {"visits": {"known": "seen"} if competition else {}}}
    given |= {"features": {"mine": steps}, "competition": roles | (competition or {})}
    return {finding.check: finding for finding in run(read_settings(given | keys), raw)}


def alarms(found):
    return {name: f.status for name, f in found.items() if f.status in ("warning", "failed")}


ENCODE = step("target_encode", columns="shop")
SPENT = step("aggregate", source="visits", by="id", statistics={"spent": ["sum", "std"]})


@pytest.mark.parametrize("seed", range(3))
def test_clean_data_raises_no_alarm(seed):
    found = check(world(seed), [SPENT, ENCODE])
    assert not alarms(found)
    assert [name for name in found if found[name].status == "skipped"] == ["later facts"]


def test_a_clean_forecast_drifts_in_nothing_and_leaks_nothing():
    recent = step("aggregate", source="visits", by="shop", statistics={"spent": "mean"}, windows=9)
    assert {f.status for f in check(timed(), [recent, ENCODE], **DATED).values()} == {"passed"}


@features.rowwise
def shop_mean(table, column):
    return table.groupby("shop")[[column]].transform("mean").add_prefix("mean_")


def unmarked_mean(table):
    return shop_mean(table, "x")


def n_rows(table):
    return pd.DataFrame({"n": len(table)}, table.index)


def latest(table, source, cutoff, side):
    visits = source.table.sort_values("seen")
    places = visits["seen"].searchsorted(cutoff, side) - 1
    spent = np.where(places < 0, np.nan, visits["spent"].to_numpy()[places])
    return pd.DataFrame({"latest": spent}, table.index)


def position(table, source, by):
    (key,) = by
    first = source.table[key].drop_duplicates()
    return table[key].map(pd.Series(first.index, first)).to_frame("position")


def key_itself(table, source, by):
    return table[next(iter(by))].astype(int).to_frame("key")


def unseeded(table):
    return pd.DataFrame({"noise": np.random.default_rng().random(len(table))}, table.index)


@pytest.mark.parametrize("keys", [{}, DATED])
def test_a_row_that_gets_its_own_label_back(keys):
    found = check(timed(), [ENCODE, step("shop_mean", column="shop_target")], leak_tests, **keys)
    assert found["own label"].status == "failed"
    assert found["own label"].columns == {"mine": ["mean_shop_target"]}
    assert found["held-out labels"].status == "passed"


def test_a_column_made_from_an_outcome(monkeypatch):
    raw = world(won=lambda rows: rows["y"])
    columns = {"y": "won > 0", "hint": "won * 2"}
    monkeypatch.setattr(MainRows, "hidden", {"id", "y", "won"})
    found = check(raw, None, leak_tests, {"columns": columns})
    assert found["own label"].columns == {"columns": ["hint"]}


@pytest.mark.parametrize("keys", [{}, DATED])
def test_held_out_labels_that_reach_a_step(keys, monkeypatch):
    monkeypatch.setattr(Labels, "only", lambda labels, _: labels)
    found = check(timed(), ENCODE, leak_tests, **keys)
    assert alarms(found) == {"held-out labels": "failed"}


def test_a_forecast_that_sees_past_its_origin(monkeypatch):
    keys = DATED | {"cv": {"scheme": "origin", "n_folds": 1, "horizon": 200}}
    lag = step("as_of", source="history", by="shop", columns="y")
    assert not alarms(check(timed(), lag, leak_tests, **keys))
    monkeypatch.setattr(MainRows, "cutoff", property(lambda rows: rows.time))
    assert alarms(check(timed(), lag, leak_tests, **keys)) == {"held-out labels": "failed"}


@pytest.mark.parametrize("name", ["unmarked_mean", "n_rows"])
def test_later_main_rows_unless_the_scope_is_stated(name):
    assert alarms(check(timed(), step(name), leak_tests, **DATED)) == {"later facts": "failed"}
    declared = [step(name) | {"scope": "all"}, step("row_statistics", statistics="sum")]
    found = check(timed(), declared, leak_tests, **DATED)
    assert not alarms(found) and "Exempt: mine" in found["later facts"].cause


@pytest.mark.parametrize(("side", "expected"), [("left", {}), ("right", {"later facts": "failed"})])
def test_a_side_row_known_at_the_cutoff_itself(side, expected):
    steps = step("latest", source="visits", side=side)
    assert alarms(check(timed(), steps, leak_tests, **DATED)) == expected


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (step("position", source="visits", by="id"), {"side tables' order": "failed"}),
        (step("key_itself", source="visits", by="id"), {"id": "failed"}),
        (step("unseeded"), {"repeatable": "failed"}),
    ],
)
def test_order_ids_and_chance(steps, expected):
    assert alarms(check(world(), steps, leak_tests)) == expected


def test_ties_that_the_order_breaks_are_a_warning():
    last = step("as_of", source="visits", by="shop", columns="spent")
    found = check(
        timed(), last, leak_tests, tables={"visits": {"known": "floor(seen / 50)"}}, **DATED
    )
    assert alarms(found) == {"side tables' order": "warning"}


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_side_table_that_holds_the_outcome(task):
    raw = world() if task == "binary" else world(y=lambda rows: np.exp(rows["z"] * 9 + rows["x"]))
    refunds = raw.train[["id"]].assign(refund=raw.train["y"] * 5 + raw.train["z"] / 100)
    keys = {"tables": {"refunds": {}}, "cv": {"scheme": "plain", "n_folds": 3}}
    raw, steps = replace(raw, side={"refunds": refunds}), step("lookup", source="refunds", by="id")
    finding = check(raw, steps, audit, {"task": task, "metric": "rmse"}, **keys)["lone predictor"]
    assert (finding.status, finding.columns) == ("failed", {"mine": ["refunds_refund"]})


def test_a_known_that_is_too_early():
    start = pd.Timestamp("2024-01-01")
    raw = world(t=start + pd.to_timedelta(np.arange(N_TRAIN + N_TEST), "h"))
    visits = raw.side["visits"]
    visits["seen"] = start + pd.to_timedelta(visits["seen"] // 24, "D")
    visits["closed"] = visits["seen"] + pd.Timedelta(days=3)
    cv = {"scheme": "forward", "n_folds": 2, "period": "week"}
    cause = check(raw, SPENT, audit, {"time": "t"}, cv=cv)["availability"].cause
    assert "from midnight" in cause and "'closed'" in cause
    found = check(raw, SPENT, tables={"visits": {"known": "seen"}})
    assert "with no cutoff" in found["availability"].cause


def test_drift_names_the_column():
    found = check(world(z=lambda rows: rows["z"] + 0.4 * (rows.index >= N_TRAIN)))
    assert alarms(found) == {"drift": "warning"} and found["drift"].columns == {"columns": ["z"]}


def test_signal_in_the_id_and_in_the_order_of_rows():
    raw = world()
    by_label = raw.train.sort_values("y", ignore_index=True)
    orders = {
        "the rows of train": replace(raw, train=by_label),
        "the id": world(id=lambda rows: rows["id"] + 10_000 * rows["y"]),
        "the rows of visits": replace(raw, side={"visits": by_label[["id"]].assign(spent=1.0)}),
    }
    for name, tables in orders.items():
        cause = check(tables, SPENT)["order signal"].cause
        assert [each for each in orders if each in cause] == [name]
    by_feature = raw.train.sort_values("x", ignore_index=True)
    assert not alarms(check(replace(raw, train=by_feature)))


@pytest.mark.parametrize("n_test", [0, N_TEST])
def test_duplicates_across_folds(n_test):
    raw = world()
    copies = pd.concat([raw.train, raw.train[:200].assign(id=lambda rows: rows["id"] + 5000)])
    raw = replace(raw, train=copies.reset_index(drop=True), test=raw.test[:n_test])
    assert check(raw)["duplicates"].status == "warning"
    assert check(raw, cv={"scheme": "group", "group": "x"})["duplicates"].status == "passed"
    few = world(x=1, z=0)  # Twins by chance.
    assert check(replace(few, test=few.test[:n_test]))["duplicates"].status == "passed"


ROW = np.arange(N_TRAIN + N_TEST)
YEARS = np.where(ROW < N_TRAIN, 2001 + ROW % 3 * 2, 2002 + ROW % 2 * 2)


@pytest.mark.parametrize(
    ("column", "remedy", "time", "cv"),
    [
        (pd.to_datetime(ROW, unit="D"), "cv=forward", "t", {"scheme": "forward", "period": "year"}),
        (
            pd.to_datetime(YEARS.astype(str)),
            "cv=period",
            "t",
            {"scheme": "period", "period": "year"},
        ),
        (
            [chr(0x4E00 + n) for n in ROW // 10],
            "cv=stratified_group cv.group=t",
            None,
            {"scheme": "group", "group": "t"},
        ),
    ],
)
def test_folds_that_do_not_mirror_test(column, remedy, time, cv):
    raw, keys = world(t=column), {"tables": {}}
    finding = check(replace(raw, side={}), **keys)["fold scheme"]
    assert finding.status == "warning" and finding.remedy.startswith(remedy)
    found = check(
        replace(raw, side={}), None, audit, {"time": time}, cv=cv | {"n_folds": 2}, **keys
    )
    assert found["fold scheme"].status == "passed"


def test_big_tables_are_sampled(monkeypatch):
    monkeypatch.setattr("pipeline.audit.checks.MOST_TRAIN_ROWS", 300)
    monkeypatch.setattr("pipeline.audit.checks.MOST_TEST_ROWS", 100)
    found = check(timed(), [SPENT, ENCODE, step("unmarked_mean")], leak_tests, **DATED)
    assert found["id"].cause.startswith("400 row")
    assert found["later facts"].columns == {"mine": ["mean_x"]} and len(alarms(found)) == 1


def test_the_command_writes_files_that_are_no_run(run_shop, capsys):
    result = run_shop(command="audit")
    assert {path.name for path in result.output_dir.iterdir()} == {
        f"audit.{suffix}" for suffix in ("html", "md", "csv")
    }
    assert "'weight'" in capsys.readouterr().out  # It settles the size, which is worth a warning.
    assert list(pd.read_csv(result.output_dir / "audit.csv")["status"]) == [*result.table["status"]]
    assert not find_folders(run_shop().settings)[1:]


def test_a_leak_ends_the_command_with_an_error(shop, run_shop):
    labels = pd.read_csv(shop / "train.csv", dtype=str).rename(columns={"size": "box"})
    labels[["id", "box"]].to_csv(shop / "boxes.csv", index=False)
    with Path("configs/competition/shop.yaml").open("a") as config:
        config.write("tables: {boxes: {}}\n")
        config.write("features: {box: {step: lookup, args: {source: boxes, by: id}}}\n")
    with pytest.raises(UserError, match="audit failed: 'lone predictor'"):
        run_shop(command="audit", output_dir="first")
    assert "boxes_box" in Path("first/audit.html").read_text()
    command = [sys.executable, Path(__file__).parents[2] / "run.py", "competition=shop"]
    ended = subprocess.run([*command, "command=audit"], capture_output=True, text=True)
    assert ended.returncode == 1 and "Remedy for lone predictor" in ended.stdout
