import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from features import Labels, transform, transform_with_target


def numbers(rows=150):
    values = np.random.default_rng(0).normal(size=(rows, 3))
    return pd.DataFrame(values, columns=list("abc"), index=range(rows, 0, -1))


def test_a_transformer_learns_from_the_fit_rows_and_is_left_alone():
    table, scaler, fit = numbers(5000), StandardScaler(), np.arange(5000) < 100
    found = transform(table, scaler, fit=fit, prefix="z")
    assert list(found) == ["z_a", "z_b", "z_c"] and not hasattr(scaler, "mean_")
    np.testing.assert_allclose(found, scaler.fit(table[fit]).transform(table), rtol=1e-6)


def test_text_sparse_output_and_lists_for_tuples():
    table = pd.DataFrame({"note": ["red car", None]})
    name = "sklearn.feature_extraction.text.CountVectorizer"
    found = transform(table, name, "note", {"ngram_range": [2, 2]})
    assert found.to_dict("list") == {"countvectorizer_red car": [1, 0]}


def test_seeds_are_fixed_and_unnamed_outputs_numbered():
    name = "sklearn.random_projection.GaussianRandomProjection"
    first, second = (transform(numbers(), name, params={"n_components": 2}) for _ in range(2))
    assert first.equals(second)
    model = make_pipeline(StandardScaler(), FunctionTransformer(np.abs))
    assert list(transform(numbers(), model, ["a"])) == ["pipeline_0"]


@pytest.mark.parametrize(
    ("model", "classes", "method"),
    [(Ridge(), 0, "predict"), (LogisticRegression(), 2, "predict_proba"),
     (LinearDiscriminantAnalysis(), 3, "predict_proba")],
)  # fmt: skip
def test_predictions_agree_with_cross_val_predict(model, classes, method):
    table, target = numbers(), np.random.default_rng(1).integers(classes or 50, size=150)
    labels = Labels.of(target, classes=range(classes) or None)
    expected = cross_val_predict(
        model, table, target, cv=PredefinedSplit(labels.inner_folds), method=method
    )
    expected = expected[:, 1:] if classes == 2 else expected.reshape(150, -1)
    np.testing.assert_allclose(transform_with_target(table, labels, model), expected, atol=1e-5)


def test_a_class_that_an_inner_fold_lacks_keeps_its_column():
    target = ["a"] + ["b", "c"] * 20
    found = transform_with_target(numbers(41), target, LogisticRegression(), prefix="p")
    assert list(found) == ["p_target_a", "p_target_b", "p_target_c"]
    assert found["p_target_a"].iloc[0] == 0
    np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-6)


def test_a_supervised_transformer():
    table, name = numbers(), "sklearn.feature_selection.SelectKBest"
    found = transform_with_target(table, (table["b"] > 0) * 1, name, params={"k": 1})
    np.testing.assert_allclose(found["selectkbest_b"], table["b"], rtol=1e-6)
    noise = np.random.default_rng(0).integers(2, size=150)
    wide = pd.DataFrame(np.random.default_rng(1).normal(size=(150, 30))).add_prefix("c")
    with pytest.raises(ValueError, match="different columns for different inner folds"):
        transform_with_target(wide, noise, name, params={"k": 5})


def test_mistakes():
    table = numbers()
    for transformer, params, message in [
        ("sklearn.decomposition.PCB", None, "cannot import"),
        ("sklearn.decomposition.PCA", {"size": 1}, "params of PCA"),
        ("math.sqrt", None, "not a scikit-learn estimator"),
        ("sklearn.manifold.TSNE", None, "no transform method"),
        ("sklearn.preprocessing.TargetEncoder", None, "use transform_with_target"),
    ]:
        with pytest.raises(ValueError, match=message):
            transform(table, transformer, params=params)
    with pytest.raises(ValueError, match="needs classes"):
        transform_with_target(table, table["a"], LogisticRegression())
    with pytest.raises(ValueError, match="needs a numeric target"):
        transform_with_target(table, list("abc") * 50, Ridge())
