import numpy as np
import pandas as pd
import pytest

from pipeline import UserError
from pipeline.data.target import make_target
from pipeline.settings.competition import Competition
from pipeline.submission import SubmissionLayout, check_submission, make_submission, plan_submission
from pipeline.tables import Tables

TEST_IDS = pd.Series(["1", "02"], name="id")
LAYOUT = SubmissionLayout(["Id", "y"], pd.Series(["02", "1"], name="Id"), ["y"], TEST_IDS)
THREE = np.array([[0.1, 0.2, 0.7], [0.6, 0.3, 0.1]])
TWO = np.array([0.25, 0.75])


def layout_for(classes, columns, metric="logloss", **keys):
    task = "binary" if len(classes) == 2 else "multiclass"
    test = pd.DataFrame({"id": TEST_IDS, "day": pd.to_datetime(["2020-01-01", "2020-01-02"])})
    sample = test[::-1].reset_index(drop=True).reindex(columns=["id", *columns], fill_value=0)
    tables = Tables(pd.DataFrame({"y": classes}), test, sample)
    competition = Competition("c", task, "y", "id", metric, **keys)
    return plan_submission(tables, competition, make_target(tables.train["y"], task))


def submit(classes, columns, **keys):
    prediction = TWO if len(classes) == 2 else THREE
    submission = make_submission(layout_for(classes, columns, **keys), TEST_IDS, prediction)
    assert list(submission) == ["id", *columns]
    return submission.set_index("id").loc["1"].tolist()


def test_rows_are_matched_by_id():
    submission = make_submission(LAYOUT, TEST_IDS, np.array([0.1, 0.2]))
    assert submission.to_dict("list") == {"Id": ["02", "1"], "y": [0.2, 0.1]}


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_must_be_finite(value):
    for layout in (LAYOUT, layout_for(["a", "b"], ["y"], submit="label")):
        with pytest.raises(UserError, match="no finite prediction for ids '02'"):
            make_submission(layout, TEST_IDS, np.array([0.1, value]))


@pytest.mark.parametrize(
    ("table", "message"),
    [({"y": [0, 0], "Id": ["02", "1"]}, "columns"), ({"Id": ["1", "02"], "y": [0, 0]}, "ids")],
)
def test_columns_and_ids_must_be_the_samples(table, message):
    with pytest.raises(UserError, match=message):
        check_submission(pd.DataFrame(table), LAYOUT)


@pytest.mark.parametrize(
    ("classes", "columns", "expected"),
    [
        ([0, 1, 2], ["predict_2", "predict_0", "predict_1"], [0.7, 0.1, 0.2]),
        ([1, 2, 11], ["Class_11", "Class_1", "Class_2"], [0.7, 0.1, 0.2]),
        (["Class_1", "Class_2", "Class_3"], ["3", "2", "1"], [0.7, 0.2, 0.1]),
        (["a", "b c", "d"], ["P(D)", "P(b_c)", "P(a)"], [0.7, 0.2, 0.1]),
        (["A", "a", "b"], ["b", "a", "A"], [0.7, 0.2, 0.1]),
        ([0.0, 1.0], ["predict_1", "predict_0"], [0.25, 0.75]),
        (["no", "yes"], ["no", "yes"], [0.75, 0.25]),
        ([0, 1], ["day", "y"], ["2020-01-01", 0.25]),
        ([0, 1, 2], ["p1", "day", "p0", "p2"], [0.2, "2020-01-01", 0.1, 0.7]),
        ([0, 1], ["fold", "y"], [0, 0.25]),
        ([0, 1], ["Predicted", "fold"], [0.25, 0]),
        (["01", "02", "03"], ["class"], ["03"]),
    ],
)
def test_columns_are_matched_by_name(classes, columns, expected):
    assert submit(classes, columns) == expected


@pytest.mark.parametrize(
    ("classes", "columns"),
    [
        ([0, 1, 2], ["Class_1", "Class_2", "Class_3"]),
        ([0, 1], ["p10", "p11"]),
        ([0, 1], ["low", "high"]),
        ([0, 1, 2], ["p0", "p1"]),
        ([0, 1, 2], ["p0", "p1", "p2", "p3"]),
    ],
)
def test_columns_are_never_guessed(classes, columns):
    with pytest.raises(UserError, match="a column for each class"):
        submit(classes, columns)


def test_labels_are_the_metrics_decisions():
    assert submit(["N", "Y"], ["y"], submit="label") == ["N"]
    assert submit(["N", "Y"], ["y"], submit="label", metric="error@0.2") == ["Y"]
    named = layout_for(["N", "Y"], ["y"], submit="label").name_columns(np.array([np.nan, 0.9]))
    assert named["y"].fillna("missing").tolist() == ["missing", "Y"]
    assert submit(["N", "Y"], ["y"], metric="f1") == ["N"]
    assert submit(["N", "Y"], ["Y", "N"], metric="accuracy") == [0, 1]
    assert submit([0, 1, 2], ["p2", "p1", "p0"], metric="kappa") == [1, 0, 0]


def test_labels_are_flags_where_the_sample_shows_flags():
    test = pd.DataFrame({"id": TEST_IDS})
    tables = Tables(pd.DataFrame({"y": ["No", "Yes"]}), test, test.assign(y=[1, 0]))
    competition = Competition("c", "binary", "y", "id", "accuracy")
    layout = plan_submission(tables, competition, make_target(tables.train["y"], "binary"))
    assert make_submission(layout, TEST_IDS, TWO)["y"].tolist() == ["0", "1"]


def test_a_run_submits_labels(run_shop, edit, shop):
    edit("sample_submission", lambda table: table[["id"]].assign(Size="small"))
    run = run_shop(model="gbt", **{"competition.metric": "accuracy"})
    written = pd.read_csv(run.output_dir / "submission.csv").set_index("id")["Size"]
    weight = pd.read_csv(shop / "test.csv").set_index("id")["weight"]
    assert written.to_dict() == weight.map({1.5: "small", 2.5: "medium", 3.5: "large"}).to_dict()
    assert run.oof["Size"].tolist() == pd.read_csv(shop / "train.csv")["size"].tolist()
