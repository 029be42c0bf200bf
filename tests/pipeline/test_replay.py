import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pipeline
from pipeline import UserError
from pipeline.store import open_run

FIXTURES = Path(__file__).parent / "fixtures"
STEP = "def mine(table):\n    return table[['weight']].add_suffix('_2') {}\n"


def replay(folder, **keys):
    return pipeline.run(command="replay", run=folder, **keys)


@pytest.fixture
def run(run_shop, workdir):
    (workdir / "steps.py").write_text(STEP.format("* 2"))
    features = {"mine": {"step": "steps.py:mine"}}
    return run_shop("model=[gbt,gbt_shallow]", "competition.drop=[weight]", features=features)


def test_identical_from_another_directory_and_without_the_cache(run, tmp_path, monkeypatch):
    shutil.rmtree("runs/.cache")
    monkeypatch.chdir(tmp_path)
    result = replay(run.output_dir, n_jobs=1)
    assert (result.metrics["cv_score"], result.changes) == (run.metrics["cv_score"], [])
    assert Path.cwd() == tmp_path and not list(tmp_path.rglob(".cache"))


def test_changed_data_is_named(run, edit):
    edit("train", lambda table: table.assign(weight=table["weight"][::-1].array))
    with pytest.raises(UserError, match=r"(?s)first in model gbt \(by.*Changed: data \(train\)"):
        replay(run.output_dir)


def test_changed_code_and_versions_are_named(run, workdir):
    path = run.output_dir / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["versions"]["numpy"] = "1.0"
    path.write_text(json.dumps(manifest))
    assert "numpy (1.0 to" in replay(run.output_dir).changes[0]
    (workdir / "steps.py").write_text(STEP.format(".clip(2.5)"))
    with pytest.raises(UserError, match=r"code \(steps.py:mine\), features \(mine\)"):
        replay(run.output_dir)


def test_an_edited_submission_is_found(run):
    path = run.output_dir / "submission.csv"
    path.write_text(path.read_text().replace(",0.", ",1.", 1))
    with pytest.raises(UserError, match=r"first in submission\.csv"):
        replay(run.output_dir)


def test_a_blend_of_stored_runs_replays_after_more_were_added(run_shop):
    run_shop("model=gbt", gbt={"eta": 0.1})
    blend = run_shop("blend.runs=all", "blend.train=false")
    run_shop("model=gbt", gbt={"eta": 0.5})
    assert replay(blend.output_dir).metrics["models"] == blend.metrics["models"]


def test_format_1_replays_into_a_copy_of_todays_format(shop):
    copy = open_run(replay(FIXTURES / "format_1", output_dir="copy").output_dir)
    assert list(copy.members()) == ["gbt", "gbt_shallow"]


def test_format_2_still_opens_replays_and_predicts(run_shop, workdir):
    folder = shutil.copytree(FIXTURES / "format_2", workdir / "runs" / "shop" / "old")
    assert not [change for change in replay(folder).changes if change.startswith("data")]
    predicted = pipeline.run(command="predict", run=folder).submission.set_index("id")
    np.testing.assert_allclose(
        predicted, open_run(folder).submission().set_index("id").astype(float)
    )
    run_shop("model=gbt")
    assert list(run_shop(command="leaderboard")["table"]) == [1, 1]


def test_a_run_must_be_named():
    with pytest.raises(UserError, match="needs run=FOLDER"):
        pipeline.run(command="replay")
    with pytest.raises(UserError, match="not a run folder"):
        replay("nowhere")
