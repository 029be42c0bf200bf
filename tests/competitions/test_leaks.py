"""No shipped config and no step leaks, and each config runs from raw files to a submission."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conf
import features
import pipeline
from pipeline.audit.checks import leak_tests
from pipeline.commands.dispatch import execute
from pipeline.config import compose, read_settings
from pipeline.data.load import raw_tables
from pipeline.experiment import prepare
from pipeline.tables import Tables
from tests.competitions import stand_ins

CONFIGS = Path(conf.__file__).parent / "competition"
SHIPPED = sorted({path.stem for path in CONFIGS.glob("*.yaml")} - {"auto"})


@pytest.fixture(params=SHIPPED)
def shipped(request, workdir):
    """The name, and the overrides that give it small tables."""
    name = request.param
    if hasattr(stand_ins, f"load_{name}"):
        return name, [f"competition.loader={stand_ins.__name__}.load_{name}", "n_jobs=1"]
    (folder := workdir / "data" / name).mkdir(parents=True)
    stand_ins.write(name, folder)
    return name, ["n_jobs=1"]


def test_a_shipped_config_does_not_leak(shipped):
    name, overrides = shipped
    settings = compose([f"competition={name}", *overrides])
    found = {finding.check: finding for finding in leak_tests(settings)}
    order = found.pop("side tables' order")
    assert order.status != "failed" and "Not tested" not in order.cause, order
    needed = ["own label", "held-out labels"]
    needed += ["later facts"] if settings.competition.time or settings.competition.cutoff else []
    for check, finding in found.items():
        assert finding.status in ("passed", "passed" if check in needed else "skipped"), finding


def test_a_shipped_config_runs_from_raw_files(shipped):
    name, overrides = shipped
    run = pipeline.run(name, *overrides, "model=gbt", "gbt.num_round=3", cache_gb=0)
    raw = raw_tables(run.settings)
    oof = pd.read_parquet(run.output_dir / "oof.parquet")
    assert len(oof) == len(raw.train) and np.isfinite(run.metrics["cv_score"])
    assert len(oof.dropna()) == oof["fold"].count() > 0
    if len(raw.test):
        submission = pd.read_csv(run.output_dir / "submission.csv", dtype={0: str})
        assert len(submission) == len(raw.test) and submission.notna().all(axis=None)
        if raw.sample is not None:
            assert list(submission) == list(raw.sample)
            assert list(submission.iloc[:, 0]) == list(raw.sample.iloc[:, 0])


@features.cross_fitted
def best_of_shop(table, train, target):
    return table["shop"].map(target.groupby(train["shop"]).max()).to_frame("best")


@features.rowwise
def doubled(table):
    return table[["a"]].add_prefix("twice_") * 2


@features.pooled
def centred(table, fit):
    return (table[["a"]] - table.loc[fit, "a"].mean()).add_prefix("centred_")


def step(name, scope=None, **args):
    return {"step": name, "args": args, "scope": scope}


NUMBERS, VISITS = {"columns": ["a", "b"]}, {"source": "visits", "by": "id"}
STATISTICS = ["count", "distinct", "sum", "mean", "std", "min", "max", "median", "first", "last"]
EVERY_STEP = {
    "aggregate": step(
        "aggregate",
        source="visits",
        by="shop",
        statistics={"spent": [*STATISTICS, "trend"], "*": "time_since"},
        windows=["all", "20d"],
    ),
    "as_of": step("as_of", source="visits", by="shop", columns="spent", age=True),
    "calendar_parts": step("calendar_parts", column="day", parts=["weekday"]),
    "class_distances": step("class_distances", neighbours=[1, 2], **NUMBERS),
    "count": step("count", "train", columns="shop"),
    "cross": step("cross", columns=["shop", "size"]),
    "cross_fitted": step(f"{__file__}:best_of_shop"),
    "derive": step("derive", columns={"ratio": "a / b"}),
    "event_table": step(
        "event_table", source="visits", by="shop", numbers="spent", kinds={"code": "p"}, most=12
    ),
    "group_statistics": step("group_statistics", "all", by="shop", **NUMBERS),
    "hashed": step("hashed", columns="shop"),
    "lag": step("lag", source="main", by="shop", columns="a", lags="1d", statistic="mean"),
    "lag_table": step(
        "lag_table",
        source="visits",
        by="shop",
        column="spent",
        step="1d",
        windows="14d",
        time="day",
    ),
    "log": step("log", **NUMBERS),
    "lookup": step("lookup", source="shops", by="shop"),
    "nearby": step("nearby", "all", by="shop", time="day", columns="a", windows="7d", leads="1d"),
    "nearest": step("nearest", source="visits", coordinates=["a", "b"], columns="spent"),
    "one_hot": step("one_hot", "all", columns="size"),
    "ordinal": step("ordinal", order=["S", "M", "L"], columns="size"),
    "pivot": step("pivot", "train", column="code", **VISITS),
    "pooled": step(f"{__file__}:centred", "train"),
    "row_statistics": step("row_statistics", statistics=["sum", "max"]),
    "rowwise": step(f"{__file__}:doubled"),
    "svd": step("svd", "all", components=1, **NUMBERS),
    "target_encode": [
        step("target_encode", columns=["shop", "size"], crosses=2),
        step("derive", columns={"lift": "shop_target - size_target"}),
    ],
    "target_encode_children": step("target_encode_children", columns="code", **VISITS),
    "target_statistics": step("target_statistics", columns="shop", statistics=["std", "q75"]),
    "tfidf": step("tfidf", "train", **NUMBERS),
    "transform": step("transform", "all", transformer="sklearn.decomposition.PCA", **NUMBERS),
    "transform_with_target": step(
        "transform_with_target", transformer="sklearn.naive_bayes.GaussianNB", **NUMBERS
    ),
}
HISTORY = step("aggregate", source="history", by="shop", statistics={"y": "mean", "paid": "last"})
LEARNERS = {"class_distances", "cross_fitted", "history", "target_encode", "target_encode_children"}
LEARNERS |= {"target_statistics"}
DATED = {"time": "day", "known": "day + INTERVAL 2 DAY"}
FORWARD = {"scheme": "forward", "n_folds": 1, "period": "month"}
SCHEMES = {
    "stratified": ({}, {"scheme": "stratified", "n_folds": 2, "refit": True}),
    "one cutoff": ({"cutoff": "DATE '2024-03-01'"}, {"scheme": "plain", "n_folds": 2}),
    "dated groups": (DATED, {"scheme": "group", "group": "shop", "n_folds": 2}),
    "forward": (DATED, FORWARD | {"gap": "3d"}),
    "rolling": (DATED, FORWARD | {"rolling": True}),
    "origin": (DATED, {"scheme": "origin", "n_folds": 1, "n_origins": 3, "refit": True}),
}


def shop_tables():
    whole, real, one_of = stand_ins.whole, stand_ins.real, stand_ins.one_of
    shared = {"shop": stand_ins.named("shop ", 8), "a": real(1, 50), "b": real(1, 50)}
    columns = shared | {"size": one_of(*"SML"), "day": whole(0, 139)}
    rows = stand_ins.table(200, columns | {"id": stand_ins.serial(), "y": whole(0, 1)})
    rows = rows.assign(day=pd.to_datetime(rows["day"], unit="D", origin="2024-01-01"))
    rows["paid"] = rows["y"] * rows["a"]
    visits = stand_ins.table(900, shared | {"id": whole(1, 200), "code": one_of(*"pqrst")})
    visits["spent"] = np.random.default_rng(0).gamma(2, 9, 900)
    visits["at"] = pd.date_range("2023-12-20", periods=900, freq="4h")
    shops = pd.DataFrame({"shop": rows["shop"].unique(), "floor": range(8)})
    is_test = rows["day"] >= "2024-05-01"
    train, test = rows[~is_test], rows[is_test].drop(columns=["y", "paid"])
    side = {"visits": visits, "shops": shops}
    return Tables(train.reset_index(drop=True), test.reset_index(drop=True), side=side)


def settings_of(competition, cv, **keys):
    roles = {"name": "all", "task": "binary", "target": "y", "id": "id", "metric": "auc"}
    given = {"competition": roles | competition, "cv": cv, "blend": {"method": "mean"}}
    return read_settings(given | {"n_jobs": 1, "cache_gb": 0} | keys)


def test_every_step_is_tested():
    assert set(EVERY_STEP) == set(features.__all__) - {"Labels", "Source"}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_no_step_leaks(scheme):
    competition, cv = SCHEMES[scheme]
    steps = EVERY_STEP | ({"history": HISTORY} if "time" in competition else {})
    if "time" not in competition:  # They need a time of the row's own.
        steps = {name: each for name, each in steps.items() if name != "lag"}
    if not competition:
        steps |= {"aggregate": step("aggregate", statistics={"spent": STATISTICS}, **VISITS)}
        del steps["as_of"]
    if scheme in ("one cutoff", "dated groups", "rolling"):  # Only the labels shown differ.
        steps = {name: each for name, each in steps.items() if name in LEARNERS}
    tables = {"visits": {"known": '"at"'}, "shops": {"static": True}}
    groups = {
        name: [each | {"prefix": f"{name}_"}] if isinstance(each, dict) else each
        for name, each in steps.items()
    }
    for finding in leak_tests(
        settings_of(competition, cv, tables=tables, features=groups), shop_tables()
    ):
        is_undated = finding.check == "later facts" and not competition
        assert finding.status == ("skipped" if is_undated else "passed"), finding


def noise():
    random, n = np.random.default_rng(0), 20_000
    ids = np.arange(n).astype(str)
    levels = random.integers(10_000, size=n).astype(str)
    train = pd.DataFrame({"id": ids, "level": levels, "y": random.integers(2, size=n)})
    items = pd.DataFrame({"id": np.repeat(ids, 3), "code": random.integers(10_000, size=3 * n)})
    return Tables(train, train[:0], side={"items": items})


def test_noise_with_ten_thousand_levels_scores_as_chance(workdir):
    groups = {
        "encoded": step("target_encode", columns="level", smoothing=1),
        "children": step("target_encode_children", source="items", by="id", columns="code"),
    }
    settings = settings_of(
        {"loader": f"{__file__}:noise"},
        {"scheme": "stratified", "n_folds": 3},
        tables={"items": {}},
        features=groups,
        model={"gbt": {}},
        gbt={"num_round": 20, "eta": 0.3},
    )
    assert execute(settings).metrics["cv_score"] == pytest.approx(0.5, abs=0.015)

    # A leak within the training rows alone would spoil the model, and leave its score at chance.
    data = prepare(settings).dataset(groups)
    for split, fold in enumerate(data.plan.folds):
        table = data.features.train.of(split).iloc[fold.train]
        assert table.corrwith(pd.Series(data.target.values)).abs().max() < 0.05
