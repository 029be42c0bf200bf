import csv
import functools
import json
import pickle
import shutil
from pathlib import Path

import pytest

from pipeline import UserError

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def run_shop(run_shop):
    return functools.partial(run_shop, "model=gbt")


def test_runs_are_ranked_without_data_files_or_pickles(run_shop, shop, monkeypatch, capsys):
    slow = run_shop(output_dir="slow", gbt={"eta": 0.05})
    best = run_shop(output_dir="best")
    run_shop(output_dir="twin", competition={"categorical": ["colour"]})
    shutil.rmtree(shop)
    monkeypatch.delattr(pickle, "loads")
    monkeypatch.delattr(pickle, "load")
    board = run_shop(command="leaderboard").set_index("run")
    assert board["verdict"].to_dict() == {"best": "best", "twin": "tied", "slow": "worse"}
    row = board.loc["slow"]
    assert row["difference"] == pytest.approx(slow.metrics["cv_score"] - best.metrics["cv_score"])
    assert 0 < row["low"] < row["difference"] < row["high"]
    assert row["changes"] == "gbt.eta=0.05"
    assert "gbt.eta=0.05" in capsys.readouterr().out


def test_higher_is_better_where_the_metric_says_so(run_shop, edit):
    edit("train", lambda table: table.assign(size=table["size"].eq("large").astype(int)))
    keys = ["competition.task=binary", "competition.metric=auc", "competition.files.sample=null"]
    run_shop(*keys, "competition.drop=[weight]", output_dir="blind")
    run_shop(*keys, output_dir="sighted")
    board = run_shop(command="leaderboard")
    assert board[["run", "verdict"]].values.tolist() == [["sighted", "best"], ["blind", "worse"]]


def test_other_data_folds_or_metrics_get_tables_of_their_own(run_shop, edit):
    run_shop(output_dir="plain")
    run_shop(output_dir="derived", competition={"columns": {"double": "weight * 2"}})
    run_shop(output_dir="labels", competition={"categorical": ["weight"]})
    run_shop(output_dir="folds", seed=1)
    run_shop("competition.metric=merror", output_dir="metric")
    edit("train", lambda table: table.assign(colour=["blue", *table["colour"][1:]]))
    run_shop(output_dir="edited")
    tables = run_shop(command="leaderboard").groupby("table")["run"].agg(set).tolist()
    assert tables == [{"edited"}, {"metric"}, {"folds"}, {"plain", "derived", "labels"}]


def test_a_users_metric_is_not_run_unasked_nor_mixed_with_its_rewrite(run_shop, workdir):
    source = "def gap(y, p):\n    return {} - p[range(len(y)), y.astype(int)].mean()\n"
    for name, offset, eta in (("a", 1, 0.3), ("b", 1, 0.05), ("c", 20, 0.3)):
        (workdir / "mine.py").write_text(source.format(offset))
        run_shop("competition.metric=mine.py:gap", output_dir=name, gbt={"eta": eta})
    (workdir / "mine.py").write_text("raise SystemExit('It ran.')")
    board = run_shop(command="leaderboard").set_index("run")
    assert board["table"].to_dict() == {"c": 1, "a": 2, "b": 2}
    assert board.loc["b", "verdict"] == "worse"


def test_format_1_stands_beside_new_runs(run_shop, workdir):
    shutil.copytree(FIXTURES / "format_1", workdir / "runs" / "shop" / "old")
    assert list(run_shop(command="leaderboard")["run"]) == ["old"]
    run_shop(output_dir="new", gbt={"eta": 0.1})
    board = run_shop(command="leaderboard")
    assert board[["table", "run", "verdict"]].values.tolist() == [
        [1, "old", "best"],
        [1, "new", "worse"],
    ]


def test_damaged_and_foreign_folders_are_named_and_skipped(run_shop, workdir, capsys):
    good = run_shop().output_dir
    damage = {
        "manifest.json": "[]",
        "metrics.json": json.dumps({"metric": "logloss", "cv_score": "high"}),
        "config.yaml": "a: [",
        "folds.npz": "",
        "predictions/final.npz": "PK\x03\x04",
    }
    for number, (name, text) in enumerate(damage.items()):
        (shutil.copytree(good, good.with_name(f"bad{number}")) / name).write_text(text)
    good.with_name("holiday").mkdir()
    for _ in range(2):
        assert list(run_shop(command="leaderboard")["run"]) == [good.name]
    notices = capsys.readouterr().err
    assert notices.count("Skipped") == 2 * 6
    assert all(name in notices for name in ["holiday", *(f"bad{n}" for n in range(5))])


def test_names_stay_text_in_every_file(run_shop, workdir):
    run_shop(output_dir="=1+<b>|x")
    run_shop(command="leaderboard", output_dir="board")
    html, markdown, table = (
        (workdir / "board" / f"leaderboard.{suffix}").read_text("utf-8")
        for suffix in ("html", "md", "csv")
    )
    assert "&lt;b&gt;" in html and "<b>" not in html
    assert r"=1+\<b\>\|x" in markdown
    assert next(csv.DictReader(table.splitlines()))["run"] == "'=1+<b>|x"


def test_no_runs(run_shop):
    with pytest.raises(UserError, match="no run of shop"):
        run_shop(command="leaderboard")
