import json

import numpy as np
import pandas as pd
import pytest
import yaml

import pipeline
from competitions import otto
from pipeline.config import compose
from pipeline.models.specs import choose_models

QUICK = {
    "preset": "quick",
    "gbt": {"num_round": 15, "eta": 0.4, "max_depth": 4},
    "cv": {"n_folds": 2},
}


def test_the_stand_in_is_labelled_in_every_output(workdir, capsys):
    folder = pipeline.run("otto", data="synthetic", **QUICK).output_dir
    assert "SYNTHETIC" in capsys.readouterr().out
    assert folder.name.endswith("-synthetic")
    metrics = json.loads((folder / "metrics.json").read_text())
    labelled = [
        metrics,
        json.loads((folder / "manifest.json").read_text()),
        yaml.safe_load((folder / "config.yaml").read_text()),
        pd.read_parquet(folder / "oof.parquet").attrs,
    ]
    assert [output["data"] for output in labelled] == ["synthetic"] * 4
    assert pd.read_csv(folder / "submission.csv")["id"].str.startswith("synthetic").all()
    assert metrics["cv_score"] < 0.8 * np.log(9)


def test_the_stand_in_has_the_real_columns(real_data):
    tables = otto.generate()
    files = {"train": tables.train, "test": tables.test, "sampleSubmission": tables.sample}
    for name, table in files.items():
        assert list(table) == list(pd.read_csv(real_data("otto") / f"{name}.csv.gz", nrows=0))


def test_the_real_files_give_a_valid_submission(real_data, workdir):
    run = pipeline.run("otto", data_dir=real_data("otto"), **QUICK)
    submission = pd.read_csv(run.output_dir / "submission.csv")
    sample = pd.read_csv(real_data("otto") / "sampleSubmission.csv.gz")
    assert list(submission) == list(sample)
    assert submission["id"].equals(sample["id"])
    np.testing.assert_allclose(submission[otto.CLASSES].sum(axis=1), 1, atol=1e-5)
    assert 0.5 < run.metrics["cv_score"] < 1  # a leak through the id would score near zero


@pytest.mark.parametrize("preset", ["quick", "standard", "best"])
def test_gbt_sees_only_the_counts_and_follows_the_command_line(preset):
    spec = choose_models(compose(["competition=otto", f"preset={preset}", "gbt.eta=0.3"]))["gbt"]
    assert (spec.groups, spec.params["eta"]) == (["columns", "row_statistics"], 0.3)


def test_every_member_of_the_best_preset_learns(workdir):
    specs = choose_models(compose(["competition=otto", "preset=best"]))
    brief = {"network": "{seeds:1,params:{layers:[32],epochs:6}}"}
    changes = [
        f"++preset.change.{name}={brief.get(spec.learner.name, '{seeds:1,params:{eta:0.4}}')}"
        for name, spec in specs.items()
    ]
    settings = QUICK | {"preset": "best", "blend": "weights"}
    metrics = pipeline.run("otto", *changes, data="synthetic", **settings).metrics
    assert list(metrics["models"]) == list(specs)
    assert metrics["cv_score"] < min(metrics["models"].values())
    assert max(metrics["models"].values()) < 0.8 * np.log(9)
