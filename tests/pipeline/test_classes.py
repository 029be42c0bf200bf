"""The positive class, and the spellings of one class."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import pipeline
from pipeline import UserError
from pipeline.data.classes import in_one_spelling
from pipeline.data.target import read_targets
from pipeline.settings.competition import Competition
from pipeline.tables import Tables
from tests.pipeline.competition_support import auto, lay_out, measurements, predicted_again, written


def classes_of(labels, columns=("y",), metric="auc", target="y", known=None, **keys):
    test = pd.DataFrame({"id": ["1", "2"]})
    sample = test.assign(**dict.fromkeys(columns, 0.5))
    tables = Tables(pd.DataFrame({target: labels}), test, sample, known)
    found, _ = read_targets(tables, Competition("c", "binary", target, "id", metric, **keys))
    assert list(found.classes[found.values]) == list(labels)
    return list(found.classes)


def with_labels(positive, negative):
    table = measurements()
    return table.assign(won=np.where(table["won"], positive, negative))


@pytest.mark.parametrize(
    "classes",
    [
        *([0, 1], [-1, 1], [0.0, 1.0], [False, True], ["no", "YES"], ["n", "Y"], ["f", "T"]),
        *(["false", "TRUE"], ["other", "1"], ["negative", "Positive"], ["none", "damaged"]),
        *(["not spam", "Spam"], ["No_Claim", "Claim"], ["non-toxic", "TOXIC"]),
        *(["NonBuyer", "Buyer"], ["is not late", "is late"], ["nofraud", "fraud"]),
    ],
)
def test_what_is_certain(classes):
    assert classes_of(classes) == classes_of(classes[::-1]) == classes


@pytest.mark.parametrize(
    "labels",
    [["cat", "dog"], [1, 2], ["F", "M"], ["N", "S"], ["x", "y"], ["note", "te"], [-1, 0]],
)
def test_what_is_not_certain_stops_where_it_matters(labels):
    for keys in (
        {},
        {"metric": "f1"},
        {"metric": "error@0.3"},
        {"metric": "aucpr", "columns": labels},
    ):
        keys["columns"] = list(map(str, keys.get("columns", "y")))
        with pytest.raises(UserError, match=r"Set competition\.positive"):
            classes_of(labels, **keys)
    assert classes_of(labels, positive=labels[0]) == labels[::-1]
    assert classes_of(labels, positive=str(labels[1]).upper()) == labels
    for metric in ("accuracy", "mcc", "kappa"):
        assert classes_of(labels, metric=metric) == labels
    assert classes_of(labels, list(map(str, labels)), "logloss") == labels


@pytest.mark.parametrize(
    ("column", "classes"),
    [
        ("cat", ["dog", "cat"]),
        ("P(Cat)", ["dog", "cat"]),
        ("y_cat", ["dog", "cat"]),
        ("prob_0", [1, 0]),
        ("not_late", ["late", "not late"]),
    ],
)
def test_the_sample_may_name_the_class(column, classes):
    assert classes_of(sorted(classes), [column]) == classes


def test_a_targets_name_names_only_a_word():
    assert classes_of(["fraud", "legit"], ["is_fraud"], target="is_fraud") == ["legit", "fraud"]
    assert classes_of([0, 1], ["target_0"], target="target_0") == [0, 1]


def test_a_given_class_must_exist():
    assert classes_of(["No", "Yes"], positive=False) == ["Yes", "No"]  # as YAML reads `no`
    with pytest.raises(UserError, match="no class 'cow'"):
        classes_of(["cat", "dog"], positive="cow")
    with pytest.raises(UserError, match="must list each"):
        classes_of(["cat", "dog"], classes=["cat", "cow"])


@pytest.mark.parametrize(
    ("labels", "sample", "expected"),
    [
        (
            ["oak", "Oak", "Oak", "ASH", "red  fir", "Red_Fir", "Red_Fir"],
            None,
            {"Oak", "ASH", "Red_Fir"},
        ),
        (["oak", "Oak", "Oak", "Ash"], {"y": ["oak"]}, {"oak", "Ash"}),
        (["Oak", "Ash"], {"y": ["OAK", "ASH"]}, {"OAK", "ASH"}),
        (["1", "1.0", "1", "10"], None, {"1", "10"}),
        (["A", "A-", "A+", "1 2", "12"], None, {"A", "A-", "A+", "1 2", "12"}),
        (["AA", "Aa", "aa"], None, {"AA", "Aa", "aa"}),
        (["a", "A", "b"], {"a": [0], "A": [0], "b": [0]}, {"a", "A", "b"}),
        ([*"abcdefghijABCDEFGHIJ"], None, {*"abcdefghijABCDEFGHIJ"}),
    ],
)
def test_spellings_of_one_class(labels, sample, expected):
    assert (
        set(in_one_spelling(pd.Series(labels), None, sample and pd.DataFrame(sample))) == expected
    )


def test_a_solution_may_spell_its_labels_otherwise():
    train, test = pd.DataFrame({"y": ["Late", "Not late"]}), pd.DataFrame({"id": ["1", "2"]})
    tables = Tables(train, test, test_target=pd.Series(["not  late", "LATE"]))
    _, known = read_targets(tables, Competition("c", "binary", "y", "id", "auc"))
    assert list(known.values) == [0, 1]


@pytest.mark.parametrize("run", [auto, written])
def test_the_named_class_is_submitted_now_and_later(run, capsys):
    table = with_labels("Lapsed", "Renewed")
    table.loc[::9, "won"] = table["won"][::9].str.upper()
    truth = lay_out(table, {"p_lapsed": 0.5})["won"].str.lower() == "lapsed"
    result = run()
    assert roc_auc_score(truth, result.submission["p_lapsed"]) > 0.9
    assert "Lapsed" in capsys.readouterr().err
    pipeline.run(command="replay", run=result.output_dir, n_jobs=1)
    Path("given/sample_submission.csv").unlink()
    pd.testing.assert_frame_equal(predicted_again(result), result.submission)


def test_f1_scores_and_submits_the_given_class():
    truth = lay_out(with_labels("Lapsed", "Renewed"), {"won": "Renewed"})["won"]
    result = written("f1", "competition.positive=lapsed")
    assert f1_score(truth, result.submission["won"], pos_label="Lapsed") > 0.8
    actual, folds = pd.read_csv("given/train.csv")["won"], result.oof.groupby("fold")["won"]
    scores = [f1_score(actual[each.index], each, pos_label="Lapsed") for _, each in folds]
    assert result.metrics["cv_score"] == pytest.approx(np.mean(scores))


def test_each_target_has_a_positive_class_of_its_own():
    table = with_labels("Late", "Not late")
    table["pet"] = np.where(table["z"] > 0, "cat", "dog")
    test = lay_out(table, {"won": 0.5, "pet": 0.5}, hidden=["won", "pet"])
    with pytest.raises(UserError, match=r"'pet'.*a class for each target"):
        auto()
    submission = auto("auc", "competition.positive=[null,cat]").submission
    assert roc_auc_score(test["won"] == "Late", submission["won"]) > 0.9
    assert roc_auc_score(test["pet"] == "cat", submission["pet"]) > 0.9


@pytest.mark.parametrize("run", [auto, written])
def test_a_sample_with_more_columns(run):
    truth = lay_out(measurements(), {"Usage": "Public", "won": 0.5, "batch": 7})["won"]
    submission = run().submission
    assert submission[["Usage", "batch"]].drop_duplicates().to_numpy().tolist() == [["Public", 7]]
    assert roc_auc_score(truth, submission["won"]) > 0.9
