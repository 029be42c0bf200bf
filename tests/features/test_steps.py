import inspect
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import features
from features import Labels, count, cross_fitted, derive
from features.steps import traits_of


@cross_fitted
def total(table, train, target, times=1):
    assert train.index.equals(target.index)
    return pd.DataFrame({"total": target.sum() * times, "x": table["x"]})


def test_kinds():
    kinds = [traits_of(step).kind for step in (derive, count, total, lambda table: table)]
    assert kinds == ["rowwise", "pooled", "supervised", "unmarked"]


def test_a_cross_fitted_function_sees_the_other_parts():
    table = pd.DataFrame({"x": range(40)}, index=[7] * 40)
    labels = Labels.of(np.arange(40)).only(np.arange(30))
    found = total(table, labels, times=2)
    others = [
        np.nansum(labels.values[labels.inner_folds != part]) for part in labels.inner_folds[:30]
    ]
    assert found["total"].tolist() == [2 * each for each in [*others, *[435] * 10]]
    assert found["x"].equals(table["x"])


def test_rows_with_no_past_are_missing():
    labels = Labels.of(np.repeat([1, 2, 4], 40), known=np.repeat([1, 2, 3], 40))
    found = total(pd.DataFrame({"x": range(120)}), labels)
    np.testing.assert_array_equal(found["total"], np.repeat([np.nan, 40, 120], 40))


def test_mistakes():
    table = pd.DataFrame({"x": range(20)})
    with pytest.raises(ValueError, match="2 labels for 20 rows"):
        total(table, [1, 2])
    with pytest.raises(ValueError, match="the table's index"):
        total(table, table["x"][::-1])
    with pytest.raises(ValueError, match="no row has labels"):
        total(table, np.full(20, np.nan))
    with pytest.raises(ValueError, match="its input's index"):
        cross_fitted(lambda table, train, target: table.reset_index())(table, table["x"])


@pytest.mark.parametrize(
    ("step", "arguments", "message"),
    [
        ("derive", {"columns": ["x * 2"]}, "must map names to expressions"),
        ("svd", {"components": 0}, "between 1 and"),
        ("transform", {"transformer": "sklearn.decomposition.PCA", "params": [1]}, "params must"),
        ("calendar_parts", {"column": ["x"], "parts": "month"}, "one column"),
    ],
)
def test_an_argument_of_the_wrong_shape_is_explained(step, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(features, step)(pd.DataFrame({"x": [1.0, 2.0]}), **arguments)


@pytest.mark.parametrize("name", features.__all__)
def test_the_docstring_and_the_traits_name_the_real_parameters(name):
    step = Labels.of if name == "Labels" else getattr(features, name)
    parameters, traits = list(inspect.signature(step).parameters), traits_of(step)
    section = inspect.getdoc(step).partition("Args:\n")[2].partition("\n\n")[0]
    assert re.findall(r"^    (\w+): ", section, re.MULTILINE) == parameters
    assert {*traits.options, *traits.imports} <= set(parameters)


def test_help_shows_a_supervised_step_as_it_is_called():
    signature = inspect.signature(features.target_encode)
    assert signature.return_annotation is pd.DataFrame
    assert Labels in signature.parameters["labels"].annotation.__args__


def test_a_step_is_imported_on_first_use():
    code = "import sys; from features import count; print({'sklearn', 'duckdb'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
