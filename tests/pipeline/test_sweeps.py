"""`--multirun`, under each launcher and with a sweeper that optimises."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

RUN = Path(__file__).resolve().parents[2] / "run.py"
JOBLIB = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]

# A sweeper as Hydra's plugins write one. It prints what each job returned, and forgives failures.
SWEEPER = """
from dataclasses import dataclass

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.plugins.sweeper import Sweeper


class Trying(Sweeper):
    def __init__(self, direction):
        pass

    def setup(self, **given):
        self.launcher = Plugins.instance().instantiate_launcher(**given)

    def sweep(self, arguments):
        jobs = [[*arguments, f"gbt.eta={eta}"] for eta in (0.01, 0.3, -1)]
        results = self.launcher.launch(jobs, initial_job_idx=0)
        print("returned", [r.return_value for r in results if r.status == JobStatus.COMPLETED])


@dataclass
class Options:
    _target_: str = "hydra_plugins.trying.Trying"
    direction: str = "minimize"


ConfigStore.instance().store(group="hydra/sweeper", name="trying", node=Options)
"""


def sweep(*args):
    command = [sys.executable, RUN, "--multirun", "competition=shop", *args]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


@pytest.fixture
def optimise(shop, workdir, monkeypatch):
    (workdir / "plugins" / "hydra_plugins").mkdir(parents=True)
    (workdir / "plugins" / "hydra_plugins" / "trying.py").write_text(SWEEPER)
    monkeypatch.setenv("PYTHONPATH", str(workdir / "plugins"), prepend=os.pathsep)
    return lambda *args: sweep("hydra/sweeper=trying", "model=gbt", "output_dir=out", *args)


def test_joblib_gives_the_same_runs_and_failures_as_the_basic_launcher(shop, workdir):
    for name, launcher in {"basic": [], "joblib": JOBLIB}.items():
        result = sweep(*launcher, "gbt.eta=-1,0.3,-2,0.1", f"output_dir={name}", "cache_gb=0")
        assert result.returncode == 1 and "Traceback" not in result.stderr
        heading, *failed = result.stderr.splitlines()[-3:]
        assert heading == "Error: 2 of 4 jobs failed:"
        assert [line[:5] for line in failed] == ["Job 0", "Job 2"]
        assert sorted(path.name for path in (workdir / name).iterdir()) == ["1", "3"]
    for file in ("1/submission.csv", "3/submission.csv", "3/oof.parquet"):
        assert Path("joblib", file).read_bytes() == Path("basic", file).read_bytes()


def test_parallel_jobs_share_a_cache_and_exit_with_0(run_shop):
    result = sweep(*JOBLIB, "model=gbt", "gbt.eta=0.1,0.3")
    assert result.returncode == 0, result.stderr
    assert list(run_shop(command="leaderboard")["changes"]) == ["", "gbt.eta=0.1"]


@pytest.mark.parametrize(
    ("metric", "direction", "sign"),
    [
        ("logloss", "minimize", 1),
        ("logloss", "maximize", -1),
        ("accuracy", "minimize", -1),
        ("accuracy", "maximize", 1),
    ],
)
def test_a_sweeper_is_given_scores_that_point_its_way(optimise, metric, direction, sign):
    result = optimise(f"competition.metric={metric}", f"hydra.sweeper.direction={direction}")
    scores = [json.loads(Path(f"out/{n}/metrics.json").read_text())["cv_score"] for n in (0, 1)]
    assert f"returned {[sign * score for score in scores]}" in result.stdout
    best = (min if metric == "logloss" else max)(scores)
    last = result.stdout.splitlines()[-1]
    assert last.startswith(f"Best of 2: Job {scores.index(best)} (")
    assert last.endswith(f"CV {metric} {best:.5f}")
    assert result.returncode == 1 and "1 of 3 jobs failed" in result.stderr


def test_a_command_without_a_score_is_refused_before_it_runs(optimise):
    result = optimise("command=audit")
    assert result.returncode == 1 and "command=audit has no CV score" in result.stderr
    assert not Path("out").exists()
