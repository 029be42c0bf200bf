"""Runs on side tables that are read in parts, against the same runs in memory."""

import gc
import shutil

import numpy as np
import pandas as pd
import pytest

import pipeline
from competitions import claims
from pipeline import UserError
from pipeline.config import read_settings
from pipeline.data.out_of_core.budget import Budget, memory_limit
from pipeline.data.out_of_core.spill import Spill
from pipeline.data.out_of_core.table import LargeTable
from pipeline.experiment import prepare

SMALL = 0.0008  # GiB
START = pd.Timestamp("2020-01-01")
TABLES = {
    "kinds": {"static": True},
    "visits": {
        "known": "day + INTERVAL 1 DAY",
        "time": "day",
        # `late` has gaps only near the end of the file, and its text tells 1 from 1.0.
        "columns": {"late": "CASE WHEN visit < 3900 THEN visit % 3 END", "text": "late::VARCHAR"},
        "where": "visit % 11 > 0",
        "steps": [
            {
                "step": "aggregate",
                "args": {"source": "notes", "by": "visit", "statistics": {"*": "count"}},
            }
        ],
    },
    "notes": {
        "parent": {"table": "visits", "by": "visit"},
        "steps": [{"step": "lookup", "args": {"source": "kinds", "by": "code"}}],
    },
    "homes": {"static": True},
    "rare": {"parent": {"table": "visits", "by": "visit"}},
}


def step(name, source, by="id", scope=None, **arguments):
    return {"step": name, "args": {"source": source, "by": by, **arguments}, "scope": scope}


STEPS = [
    step("lookup", "homes"),
    step("as_of", "visits", columns=["cost", "text", "notes_count"], age=True),
    step("lag", "visits", by="ward", columns="cost", lags=["3d"], statistic="sum"),
    step(
        "aggregate",
        "visits",
        by=["id", "ward"],
        statistics={"cost": ["sum", "std", "q30", "last", "trend"], "text": "distinct"},
        windows=["all", "30d"],
    ),
    step("aggregate", "notes", statistics={"cost * code": ["mean", "first"]}),
    step("aggregate", "rare", statistics={"cost": "sum"}),
    step("aggregate", "rare", statistics={"code": "sum"}, through="visits", through_by="visit"),
    step("aggregate", "visits", by=None, statistics={"cost": "mean"}),
    step(
        "pivot",
        "notes",
        scope="train",
        column="code",
        max_columns=7,
        values="cost",
        statistic="sum",
    ),
    step("pivot", "notes", scope="all", column="kinds_kind", min_support=3),
    step(
        "target_encode_children",
        "notes",
        columns=["code", ["kinds_kind", "text"]],
        statistics=["mean", "excess", "top2"],
    ),
]


@pytest.fixture
def clinic(workdir):
    """Its keys are skewed, some are missing, and some are on one side only."""
    random = np.random.default_rng(0)

    def days(count):
        return START + pd.to_timedelta(random.integers(90, size=count), "D")

    main = pd.DataFrame({"id": range(150), "day": days(150), "ward": random.integers(4, size=150)})
    main["y"], main["kind"] = random.normal(size=150), random.choice(list("abc"), 150)
    owners = random.choice([*range(10, 170), *[12] * 30, np.nan], 4000)
    visits = pd.DataFrame({"visit": range(4000), "id": owners, "day": days(4000)})
    visits = visits.assign(ward=random.integers(5, size=4000), cost=random.lognormal(size=4000))
    visits["id"] = visits["id"].astype("Int64")
    visits.loc[::97, "day"] = pd.NaT
    notes = pd.DataFrame(random.integers([4200, 40], size=(7000, 2)), columns=["visit", "code"])
    homes = pd.DataFrame({"id": random.permutation(6000) + 5, "rooms": random.normal(size=6000)})
    folder = workdir / "clinic"
    (folder / "notes").mkdir(parents=True)
    main[:120].to_csv(folder / "train.csv", index=False)
    main[120:].drop(columns=["y", "kind"]).to_csv(folder / "test.csv", index=False)
    visits.to_csv(folder / "visits.csv.gz", index=False)
    for number, rows in enumerate([slice(3000), slice(0), slice(3000, None)]):
        notes[rows].to_parquet(folder / "notes" / f"part-{number}.parquet")
    homes.to_parquet(folder / "homes.parquet")
    notes[:200].to_csv(folder / "rare.csv", index=False)
    kinds = pd.DataFrame({"code": range(38), "kind": random.choice(list("wxyz"), 38)})
    kinds.to_csv(folder / "kinds.csv", index=False)
    return folder


def experiment(folder, memory_gb, steps, tables=TABLES, competition=None, **keys):
    own = {"name": "clinic", "task": "regression", "target": "y", "id": "id", "metric": "rmse"}
    config = {
        "competition": own | {"files": {"sample": None}} | (competition or {}),
        "cv": {"scheme": "plain", "n_folds": 2},
        "blend": {},
        "tables": tables,
        "features": {"made": [each | {"prefix": f"s{n}_"} for n, each in enumerate(steps)]},
        "data_dir": str(folder),
        "memory_gb": memory_gb,
        "cache_gb": 0,
    }
    return prepare(read_settings(config | keys))


def made(*arguments, **keys):
    return experiment(*arguments, **keys).featurizer.features(["made"]).blocks["made"]


@pytest.mark.parametrize(
    ("competition", "steps", "n_jobs"),
    [
        ({"time": "day"}, STEPS, 2),
        ({"task": "multiclass", "target": "kind", "metric": "logloss"}, [STEPS[4], STEPS[-1]], 1),
    ],
)
def test_features_are_the_same_bits(clinic, competition, steps, n_jobs, monkeypatch):
    monkeypatch.setattr(Budget, "part", 70_000)  # A few parts are quicker than many.
    parted = experiment(clinic, SMALL, steps, competition=competition, n_jobs=n_jobs)
    large = [name for name, table in parted.tables.side.items() if isinstance(table, LargeTable)]
    assert large == ["visits", "notes", "homes"]
    found = parted.featurizer.features(["made"]).blocks["made"]
    expected = made(clinic, None, steps, competition=competition)
    assert found.notes == expected.notes
    assert expected.columns.of(0).nunique().gt(1).all()
    for split in range(2):
        own, other = found.columns.of(split), expected.columns.of(split)
        pd.testing.assert_frame_equal(own, other, check_exact=True)


def test_only_the_columns_that_are_named_are_read(clinic):
    visits = pd.read_csv(clinic / "visits.csv.gz").astype({"ward": object})
    visits.loc[3000, "ward"] = "1O"
    visits.to_csv(clinic / "visits.csv.gz", index=False)
    made(clinic, SMALL, [step("aggregate", "visits", statistics={"cost": "sum"})], {"visits": {}})
    with pytest.raises(UserError, match=r"visits.csv.gz, line 3002: column 'ward' holds '1O'"):
        made(
            clinic, SMALL, [step("aggregate", "visits", statistics={"WARD": "sum"})], {"visits": {}}
        )


def test_a_word_among_numbers_is_a_gap_as_in_a_small_table(clinic, caplog):
    visits = pd.read_csv(clinic / "visits.csv.gz").astype({"cost": object})
    visits.loc[3000, "cost"] = "pending"
    visits.to_csv(clinic / "visits.csv.gz", index=False)
    steps = [step("aggregate", "visits", statistics={"cost": "sum"})]
    found = made(clinic, SMALL, steps, {"visits": {}})
    assert caplog.text.count("as missing where it holds 'pending'") == 1
    assert found.digest == made(clinic, 10, steps, {"visits": {}}).digest


def test_what_cannot_be_split_is_refused_unless_nothing_needs_it(clinic):
    owners = np.r_[np.arange(150), np.full(40_000, 999)]
    pd.DataFrame({"id": owners, "cost": 1.5}).to_parquet(clinic / "bills.parquet")
    total, tables = step("aggregate", "bills", statistics={"cost": "sum"}), {"bills": {}}
    assert (made(clinic, SMALL, [total], tables).columns.shared == 1.5).all(axis=None)
    with pytest.raises(UserError, match=r"rows of bills take more .* key in `by`.* memory_gb"):
        made(clinic, SMALL, [step("aggregate", "bills", None, statistics={"cost": "sum"})], tables)
    pd.DataFrame({"id": owners % 992, "cost": 1.5}).to_parquet(clinic / "bills.parquet")
    with pytest.raises(UserError, match="rows of bills with the key '7' take more"):
        made(clinic, SMALL, [total], tables)
    with pytest.raises(UserError, match=r"memory_gb:? must be positive"):
        made(clinic, 0, [total], tables)


def test_a_repeated_key_is_found_even_if_no_row_has_it(clinic):
    homes = pd.read_parquet(clinic / "homes.parquet")
    pd.concat([homes, homes[homes["id"] == 5000]]).to_parquet(clinic / "homes.parquet")
    with pytest.raises(UserError, match=r"homes has several rows .* 5000"):
        made(clinic, SMALL, [step("lookup", "homes")], {"homes": {}})


def test_the_cache_follows_the_bytes_and_spills_are_removed(clinic, workdir, monkeypatch):
    def rooms():
        block = made(clinic, SMALL, [step("lookup", "homes")], {"homes": {}}, cache_gb=1)
        return block.columns.shared.iloc[-1, 0]

    homes = pd.read_parquet(clinic / "homes.parquet")
    abandoned = workdir / "runs" / ".cache" / "spill" / "run-killed"
    abandoned.mkdir(parents=True)
    for value in (1.0, 2.0):
        homes.assign(rooms=value).to_parquet(clinic / "homes.parquet")
        assert rooms() == value
    gc.collect()
    assert not list(abandoned.parent.glob("run-*"))
    monkeypatch.delattr(Spill, "write")
    assert rooms() == 2


def test_a_live_run_keeps_its_spills(tmp_path):
    first, second = Budget(1, tmp_path), Budget(1, tmp_path)
    (path := first.new_file()).touch()
    assert second.new_file().parent != path.parent
    assert path.exists()


@pytest.mark.parametrize(
    ("line", "limit"),
    [("0::/jobs/7", "jobs/memory.max"), ("4:memory:/elsewhere", "memory/memory.limit_in_bytes")],
)
def test_the_default_budget_is_the_containers(tmp_path, line, limit):
    machine = memory_limit(tmp_path)
    files = {"proc/self/cgroup": line, "sys/fs/cgroup/jobs/7/memory.max": "max"}
    for name, text in (files | {f"sys/fs/cgroup/{limit}": "4096"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory_limit(tmp_path) == 4096 < machine


def test_the_shipped_claims_run_replay_and_predict(workdir, monkeypatch):
    monkeypatch.setattr(Budget, "part", 200_000)
    assert claims.write(workdir / "claims", 20_000, 400) == pytest.approx(20_000, rel=0.05)
    keys = {"data_dir": "claims", "model": "gbt", "gbt": {"num_round": 3}, "cv": {"n_folds": 2}}
    whole = pipeline.run("claims", "competition.loader=null", **keys)
    parted = pipeline.run("claims", "competition.loader=null", memory_gb=0.0015, **keys)
    expected = (whole.output_dir / "submission.csv").read_bytes()
    assert (parted.output_dir / "submission.csv").read_bytes() == expected
    assert "tables.diagnoses.file" in (parted.output_dir / "manifest.json").read_text()
    pipeline.run(command="replay", run=parted.output_dir)

    shutil.copytree("claims", "new")
    scored = pipeline.run(command="predict", run=parted.output_dir, data_dir="new")
    assert (scored.output_dir / "submission.csv").read_bytes() == expected
    pd.read_parquet("new/diagnoses.parquet")[1:].to_parquet("new/diagnoses.parquet")
    with pytest.raises(UserError, match=r"tables\.diagnoses is too large"):
        pipeline.run(command="predict", run=parted.output_dir, data_dir="new")


def test_times_keep_their_own_clock(clinic):
    homes = pd.DataFrame({"id": range(2500)[::-1]})
    offsets = np.where(np.arange(len(homes)) < len(homes) - 20, "+00:00", "+05:00")
    homes.assign(sold=np.char.add("2020-01-01T09:00:00", offsets)).to_csv(
        clinic / "sales.csv", index=False
    )
    steps = [step("lookup", "sales", columns=["hour(sold)", "epoch(sold)"])]
    small, whole = (made(clinic, gb, steps, {"sales": {}}).columns.shared for gb in (SMALL, 10))
    pd.testing.assert_frame_equal(small, whole)
    assert set(small.iloc[:, 0].dropna()) == {9} and small.iloc[:, 1].nunique() == 2
