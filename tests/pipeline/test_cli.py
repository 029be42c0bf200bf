import json
import logging
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pipeline.progress import progress_bar
from pipeline.settings.root import COMMANDS

RUN = Path(__file__).resolve().parents[2] / "run.py"


def foldwise(*args, python=()):
    command = [sys.executable, *python, RUN, *args]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_help_loads_nothing_heavy():
    result = foldwise("--help", python=["-X", "importtime"])
    assert "otto" in result.stdout.partition("\ncompetition: ")[2]
    assert all(f"command={name}" in result.stdout for name in COMMANDS if name != "run")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "hydra" in imported
    assert not imported & {"numba", "numpy", "pandas", "sklearn"}


def test_help_is_hydras_own_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for group in ("model", "mine/inner"):
        Path("configs", group).mkdir(parents=True)
        Path("configs", group, "own.yaml").write_text("{}")
    ours = foldwise("competition=otto", "--help").stdout
    assert "mine/inner: own" in ours and "name: otto" in ours
    # With any other flag, Hydra prints it.
    assert ours == foldwise("competition=otto", "--help", "--config-name=config").stdout


def test_cfg_shows_the_config_and_writes_nothing(workdir):
    result = foldwise("--cfg", "job", "competition=otto", "gbt.alpha=3")
    assert yaml.safe_load(result.stdout)["gbt"]["alpha"] == 3
    assert not list(workdir.iterdir())


def test_multirun_gives_each_job_its_own_folder(shop, workdir):
    args = ["--config-dir", "configs", "competition=shop", "model=gbt", "output_dir='[red]x'"]
    result = foldwise("--multirun", *args, "gbt.lambda=1,50")
    assert result.returncode == 0, result.stderr
    folders = sorted((workdir / "[red]x").iterdir())
    light, heavy = (json.loads((f / "metrics.json").read_text())["cv_score"] for f in folders)
    assert light < heavy
    assert f"{light:.5f}" in result.stdout
    assert str(folders[1] / "submission.csv") in result.stdout


def test_a_sweep_outlives_a_failed_job_and_a_rerun_skips_what_finished(run_shop, workdir):
    first = foldwise("--multirun", "competition=shop", "model=gbt", "gbt.eta=0.3,-1,0.1")
    assert first.returncode == 1 and "Traceback" not in first.stderr
    assert first.stderr.index("Job 1 failed") < first.stderr.index("Job 2 (")
    assert "1 of 3 jobs failed" in first.stderr
    second = foldwise("--multirun", "competition=shop", "model=gbt", "gbt.eta=0.1,0.2,0.3")
    assert second.returncode == 0 and second.stderr.count("Already finished") == 2
    assert list(run_shop(command="leaderboard")["changes"]) == ["", "gbt.eta=0.2", "gbt.eta=0.1"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["competition=oto"], "otto"),
        (["seed=1,2"], "--multirun"),
        (["--config-dir", "nowhere"], "nowhere"),
        (["competition=otto"], "competition=otto data=synthetic"),
    ],
)
def test_mistakes_exit_without_a_traceback(args, message, workdir):
    result = foldwise(*args)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert not list(workdir.iterdir())


def test_engine_notices_are_printed_once_and_verbatim(capsys):
    for _ in range(2):
        with progress_bar():
            logging.getLogger("boosting").warning("compiling [/once] :smile:")
    assert capsys.readouterr().err.splitlines().count("compiling [/once] :smile:") == 2


def test_own_metric_from_a_file_named_like_one_of_our_packages(shop, workdir):
    (workdir / "pipeline.py").write_text("def rows(y, prediction):\n    return len(y)\n")
    args = ["--config-dir", "configs", "competition=shop", "output_dir=out"]
    result = foldwise(
        *args,
        "model=[gbt,dart]",
        "competition.metric=pipeline.py:rows",
        "competition.maximize=false",
    )
    assert result.returncode == 0, result.stderr
    scores = json.loads((workdir / "out" / "metrics.json").read_text())["models"]
    assert scores == {"gbt": 60, "dart": 60}
