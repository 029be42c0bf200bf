import pickle

import pytest

from pipeline.errors import UserError, blaming, check_choice


def test_the_message_follows_the_attributes():
    error = UserError("holds 'x'.", file="a.csv", line=3, column="age", advice="Mend it.")
    error.line += 100
    assert error.summary == "a.csv, line 103: column 'age' holds 'x'."
    assert str(error) == f"{error.summary}\nMend it."
    assert str(UserError("no id.", key="files.test", file="a.xlsx", row=2)) == (
        "files.test: a.xlsx, row 2: no id."
    )


def test_blaming_keeps_the_place_and_the_innermost_key():
    with pytest.raises(UserError) as caught, blaming("Model a"), blaming("gbt"):
        raise UserError("is empty.", file="a.csv", column="age")
    error = caught.value
    assert (error.key, error.file, error.column) == ("gbt", "a.csv", "age")
    assert str(error) == "Model a: gbt: a.csv: column 'age' is empty."


def test_the_attributes_come_back_from_another_process():
    with pytest.raises(UserError) as caught:
        check_choice("cv.scheme", "grup", ["group"])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.key, str(copy)) == ("cv.scheme", str(caught.value))
