import numpy as np
import pandas as pd
import pytest
import xxhash

from features import cross, hashed, one_hot, ordinal


def test_ordinal_with_a_shared_order():
    table = pd.DataFrame({"a": ["good", None, "poor"], "b": pd.Categorical(["poor", "good", None])})
    found = ordinal(table, ["poor", "good"])
    np.testing.assert_array_equal(found, [[1, 0], [np.nan, 1], [0, np.nan]])
    assert ordinal(table, [None, "poor", "good"], "a")["a_ordinal"].tolist() == [2, 0, 1]
    assert ordinal(pd.DataFrame({"n": [3.0, 1.0]}), {"n": [3, 1]})["n_ordinal"].tolist() == [0, 1]


def test_ordinal_mistakes():
    table = pd.DataFrame({"a": ["good", "superb"]})
    with pytest.raises(ValueError, match=r"'a' holds \['superb'\]"):
        ordinal(table, ["poor", "good"])
    with pytest.raises(ValueError, match="twice"):
        ordinal(table, ["good", "superb", "good"])
    with pytest.raises(ValueError, match="must be a list"):
        ordinal(table, {"a": "good"})


def test_one_hot_agrees_with_pandas():
    table = pd.DataFrame(np.random.default_rng(0).choice(list("qrsp"), (50, 2)), columns=["a", "b"])
    expected = pd.get_dummies(table, prefix_sep="=", dtype=np.float32)
    pd.testing.assert_frame_equal(one_hot(table), expected)


def test_one_hot_skips_rare_and_unseen_values():
    found = one_hot(pd.DataFrame({"a": list("xxyzzx")}), min_count=2, fit=np.arange(6) < 3)
    assert found.to_dict("list") == {"a=x": [1, 1, 0, 0, 0, 1]}


def test_results_past_the_limit_are_refused(monkeypatch):
    table = pd.DataFrame({"id": range(40_000)})
    with pytest.raises(ValueError, match=r"one_hot of 'id' would take 6\.0 GiB"):
        one_hot(table, "id")
    monkeypatch.setenv("FOLDWISE_STEP_GIB", "0.001")
    with pytest.raises(ValueError, match=r"limit of 0\.001 GiB"):
        hashed(table, "id", indicators=True)


@pytest.mark.parametrize("dtype", ["int64", "float32", "Int8", "category", "str", "object"])
def test_hashes_depend_on_the_value_alone(dtype):
    found = hashed(pd.DataFrame({"a": [7, 1, 7]}).astype(dtype), "a", buckets=1000)
    expected = [xxhash.xxh64_intdigest(text) % 1000 for text in (b"7", b"1", b"7")]
    assert found["a_hash"].tolist() == expected


def test_hashed_indicators_count_each_column_once():
    table = pd.DataFrame({"a": ["x", "y", "x"], "b": ["x", None, "x"]})
    found = hashed(table, buckets=500, indicators=True).to_numpy()
    assert found.sum(axis=1).tolist() == [2, 2, 2]
    assert found.max() == 1
    assert (found[0] == found[2]).all() and (found[0] != found[1]).any()


def test_crosses_are_equal_only_where_their_values_are():
    values = ["a", "a|", "|a", "", "\\", "\\|", "|", "(missing)", None]
    table = pd.MultiIndex.from_product([values, values], names=["p", "q"]).to_frame(index=False)
    found = cross(table)["p_x_q"]
    assert found.is_unique
    assert cross(table[::-3])["p_x_q"].equals(found[::-3])
    assert list(cross(table.assign(r=1), ["p", "q", "r"], crosses=3))[-1] == "p_x_q_x_r"
    with pytest.raises(ValueError, match="at least two"):
        cross(table, ["p"])
