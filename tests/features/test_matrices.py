import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import StandardScaler

from features import log, svd, tfidf

FIT = np.arange(400) < 300


def counts(width):
    return pd.DataFrame(np.random.default_rng(0).poisson(0.7, (400, width))).add_prefix("c")


def notes():
    words = np.random.default_rng(0).zipf(1.2, (400, 12)) % 700
    return pd.DataFrame({"note": [" ".join(f"W{word}" for word in row) for row in words]})


def test_log_keeps_signs_and_missing_values():
    table = pd.DataFrame({"a": pd.array([-3, None, 9], "Int64"), "text": "x"})
    np.testing.assert_allclose(log(table)["a_log"], [-np.log(4), np.nan, np.log(10)], rtol=1e-6)


def test_tfidf_of_counts_agrees_with_scikit_learn():
    table = counts(4)
    expected = TfidfTransformer().fit(table[FIT]).transform(table).toarray()
    np.testing.assert_allclose(tfidf(table, fit=FIT), expected, rtol=1e-6)


def test_text_agrees_with_scikit_learn():
    table = notes()
    oracle = TfidfVectorizer(min_df=2).fit(table["note"][FIT])
    weights = oracle.transform(table["note"])
    found = tfidf(table, text="note", fit=FIT)
    assert list(found) == [f"note_tfidf_{word}" for word in oracle.get_feature_names_out()]
    np.testing.assert_allclose(found, weights.toarray(), rtol=1e-6)
    expected = TruncatedSVD(4, algorithm="arpack").fit(weights[FIT]).transform(weights)
    np.testing.assert_allclose(svd(table, text="note", components=4, fit=FIT), expected, atol=1e-5)


def test_max_features_keeps_the_commonest_words():
    table = pd.DataFrame({"note": ["b a c", "B c", None, "c"]})
    found = tfidf(table, text="note", max_features=2, min_count=1)
    assert list(found) == ["note_tfidf_b", "note_tfidf_c"]
    assert found.iloc[2].tolist() == [0, 0]


@pytest.mark.parametrize("width", [10, 280])
def test_svd_agrees_with_scikit_learn(width):
    table = counts(width)
    logs = np.log1p(table)
    expected = TruncatedSVD(3, algorithm="arpack").fit(logs[FIT]).transform(logs)
    np.testing.assert_allclose(svd(table, None, 3, "log", fit=FIT), expected, atol=1e-5)
    scaled = StandardScaler().fit(table[FIT]).transform(table)
    expected = PCA(3, svd_solver="full").fit(scaled[FIT]).transform(scaled)
    np.testing.assert_allclose(svd(table, None, 3, "standard", fit=FIT), expected, atol=1e-5)


def test_components_beyond_the_rank_are_zero():
    found = svd(pd.DataFrame({"a": [3, 6], "b": [4, 8], "c": [0, 0]}), components=3)
    np.testing.assert_allclose(found, [[5, 0, 0], [10, 0, 0]])


def test_mistakes():
    with pytest.raises(ValueError, match="between 1 and the 4 columns"):
        svd(counts(4))
    with pytest.raises(ValueError, match="either number `columns` or"):
        tfidf(notes(), "note", text="note")
    with pytest.raises(ValueError, match="lower `min_count`"):
        tfidf(notes(), text="note", min_count=1000)
    with pytest.raises(ValueError, match="'note' has no words"):
        tfidf(pd.DataFrame({"note": ["", "?"]}), text="note")
