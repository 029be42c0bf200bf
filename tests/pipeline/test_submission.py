import numpy as np
import pandas as pd
import pytest

from pipeline import UserError
from pipeline.submission import Layout, check_submission, make_submission

LAYOUT = Layout(["Id", "y"], pd.Series(["02", "1"], name="Id"), ["y"])
TEST_IDS = pd.Series(["1", "02"], name="id")


def test_rows_are_matched_by_id():
    submission = make_submission(LAYOUT, TEST_IDS, np.array([0.1, 0.2]))
    assert submission.to_dict("list") == {"Id": ["02", "1"], "y": [0.2, 0.1]}


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_must_be_finite(value):
    with pytest.raises(UserError, match="no finite prediction for ids '02'"):
        make_submission(LAYOUT, TEST_IDS, np.array([0.1, value]))


@pytest.mark.parametrize(
    ("table", "message"),
    [({"y": [0, 0], "Id": ["02", "1"]}, "columns"), ({"Id": ["1", "02"], "y": [0, 0]}, "ids")],
)
def test_columns_and_ids_must_be_the_samples(table, message):
    with pytest.raises(UserError, match=message):
        check_submission(pd.DataFrame(table), LAYOUT)
