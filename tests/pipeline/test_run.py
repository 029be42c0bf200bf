import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import log_loss

from pipeline import UserError
from pipeline.data.target import make_target

CLASSES = ["small", "large", "medium"]


def read(path):
    return pd.read_csv(path, dtype={"id": str})


def test_submission_follows_the_sample_by_id_and_class(shop, run_shop):
    submission = read(run_shop().output_dir / "submission.csv")
    sample = read(shop / "sample_submission.csv")
    assert list(submission) == list(sample)
    assert submission["id"].equals(sample["id"])
    weights = read(shop / "test.csv").set_index("id").loc[submission["id"], "weight"]
    expected = weights.map({1.5: "small", 2.5: "medium", 3.5: "large"})
    assert list(submission[CLASSES].idxmax(axis=1)) == list(expected)


def test_run_folder_accounts_for_the_score(shop, run_shop, workdir):
    folder = run_shop(seed=3, model="gbt").output_dir
    assert Path.cwd() == workdir
    assert list((workdir / "runs" / "shop").iterdir()) == [folder]
    oof = pd.read_parquet(folder / "oof.parquet")
    assert list(oof) == ["fold", *CLASSES]
    actual = read(shop / "train.csv")["size"]
    scores = [
        log_loss(actual[f.index], f[sorted(CLASSES)].astype("float32"))
        for _, f in oof.groupby("fold")
    ]
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["fold_scores"] == pytest.approx(scores, rel=1e-4)
    assert (
        metrics["cv_score"] == metrics["models"]["gbt"] == pytest.approx(np.mean(scores), rel=1e-4)
    )
    assert "test_score" not in metrics
    config = yaml.safe_load((folder / "config.yaml").read_text())
    assert (config["seed"], config["gbt"]["eval_metric"]) == (3, "logloss")
    assert json.loads((folder / "manifest.json").read_text())["format_version"] == 2


def test_seed_decides_the_folds_and_the_submission(run_shop):
    first, again, other = run_shop(n_jobs=1), run_shop(n_jobs=2), run_shop(seed=1)
    assert first.submission.equals(again.submission)
    assert first.manifest["folds_hash"] == again.manifest["folds_hash"]
    assert first.manifest["folds_hash"] != other.manifest["folds_hash"]
    assert first.manifest["data_hashes"] == other.manifest["data_hashes"]


def test_data_hash_follows_the_content(run_shop, edit):
    before = run_shop().manifest["data_hashes"]
    edit("train", lambda table: table.replace("red", "pink"))
    after = run_shop().manifest["data_hashes"]
    assert [name for name in before if before[name] != after[name]] == ["train"]


def test_blend_is_the_mean_of_its_models(run_shop, capsys):
    slow = "+model.gbt_shallow.params.eta=0.01"
    one, two = run_shop("model=gbt"), run_shop("model=gbt_shallow", slow)
    both = run_shop(slow, "blend=mean", "blend.fallback=false", model=["gbt", "gbt_shallow"])
    assert one.metrics["cv_score"] < two.metrics["cv_score"]
    assert both.metrics["models"] == one.metrics["models"] | two.metrics["models"]
    for table in ("oof", "submission"):
        a, b, mean = (getattr(run, table)[CLASSES] for run in (one, two, both))
        np.testing.assert_allclose(mean, (a + b) / 2, rtol=1e-6)
    assert "blend: mean" in capsys.readouterr().out


def test_binary_task_predicts_the_later_label_under_the_samples_names(shop, run_shop, edit):
    edit("train", lambda table: table.assign(size=np.where(table["size"] == "large", "Y", "N")))
    edit("sample_submission", lambda table: table[["large", "id"]].rename(columns={"id": "Id"}))
    run = run_shop("competition.task=binary", "competition.metric=auc")
    assert list(run.submission) == ["large", "Id"]
    assert list(run.oof) == ["fold", "large"]
    weights = read(shop / "test.csv").set_index("id").loc[run.submission["Id"], "weight"]
    assert list(run.submission["large"] > 0.5) == list(weights == 3.5)


def test_regression_without_a_sample(shop, run_shop, edit):
    edit("train", lambda table: table.assign(size=table["weight"].astype(float) * 10))
    run = run_shop(
        "competition.task=regression",
        "competition.metric=rmse",
        "competition.files.sample=null",
        cv="plain",
    )
    assert list(run.submission) == ["id", "size"]
    np.testing.assert_allclose(
        run.submission["size"], read(shop / "test.csv")["weight"] * 10, atol=0.5
    )


def test_letter_case_of_headers_changes_nothing(run_shop, edit):
    clean = run_shop().submission
    edit("train", lambda table: table.rename(columns=str.upper))
    edit("test", lambda table: table.rename(columns=str.title))
    assert run_shop().submission.equals(clean)


def test_classes_that_are_numbers_are_in_their_order():
    target = make_target(pd.Series(["10", "9", "-1", "9"]), "multiclass")
    assert (list(target.classes), list(target.values)) == (["-1", "9", "10"], [2, 1, 0, 1])


def with_cell(column, value):
    return lambda table: table.assign(**{column: [value, *table[column][1:]]})


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(
        "pipeline.commands.run.train_model", lambda *_: pytest.fail("training began")
    )


@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("train", with_cell("size", ""), "missing in 1 of train's rows, first in data row 1"),
        ("train", with_cell("size", "huge"), "a column for each class"),
        ("train", with_cell("id", "00001"), "repeated in train: '00001'"),
        ("train", lambda t: t.rename(columns={"size": "sizes"}), "Did you mean 'sizes'"),
        ("train", lambda t: t.assign(size="small"), "has 1 classes"),
        ("train", lambda t: t.replace("00179", "Total"), "last row of train is a total"),
        ("test", with_cell("id", ""), "row 1 of test has no id"),
        ("test", lambda t: t[1:], "ids that test lacks: '00180'"),
        ("test", lambda t: t.assign(weight="heavy"), "numbers in train but text in test"),
        ("test", lambda t: t[:0], "has no rows"),
        ("sample_submission", lambda t: t[1:], "ids that the sample submission lacks"),
        ("sample_submission", lambda t: t.drop(columns="large"), "a column for each class"),
    ],
)
def test_mistakes_in_data_stop_the_run(run_shop, edit, workdir, file, change, message):
    edit(file, change)
    with pytest.raises(UserError, match=message):
        run_shop()
    assert not (workdir / "runs").exists()


@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("gbt.max_dept=3", "max_dept"),
        ("competition.metric=aux", "competition.metric.*aux"),
        ("competition.metric=rmse", "rmse"),
        ("competition.task=binary", "has 3 classes"),
        ("competition.task=regression", "finite numbers"),
        ("competition.drop=[color]", "Did you mean 'colour'"),
        ("competition.drop=[colour,weight]", "No column is left"),
        ("competition.read.numbers=[wieght]", "Did you mean 'weight'"),
        ("cv=forward", "need competition.time"),
        ("cv.n_folds=100", "fewer rows than cv.n_folds"),
        ("+features.x.step=features.nothing", "there is no 'nothing'"),
        ("+features.x.step=features.calendar_parts", "features.x: .*parts"),
    ],
)
def test_mistakes_in_settings_stop_the_run(run_shop, override, message):
    with pytest.raises(UserError, match=message):
        run_shop(override)
