import numpy as np
import pytest
from scipy import sparse

import boosting
from tests.boosting.reference import walk
from tests.boosting.tables import few_valued, labels_for, mixed


@pytest.mark.parametrize("objective", ["reg:squarederror", "multi:softprob"])
@pytest.mark.parametrize("rows", [1, 40, 700])
def test_every_batch_size_equals_a_naive_walk(objective, rows):
    frame, signal = mixed(0, 1500)
    frame["real"] = np.random.default_rng(0).normal(size=len(frame)) + signal
    model = boosting.train(
        {"objective": objective, "max_depth": 9}, frame, labels_for(objective, signal), num_round=3
    )
    table = model.schema.encode(frame.iloc[-rows:])
    expected = model.start[:, None] + walk(model.body, table, len(model.start))
    np.testing.assert_allclose(model.margins(table), expected, rtol=0, atol=1e-12)


def test_every_layout_gives_the_same_bits():
    X, y = few_valued(1, 1300, 10, missing=0.02, zeros=0.6)
    X[::50, 0], X[1::50, 1] = np.inf, -np.inf
    model = boosting.train({}, X, y, num_round=20)
    expected = model.predict(X)
    spaced = np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3]
    backwards = X[::-1, ::-1].copy()[::-1, ::-1]
    for same in (
        X.astype(float),
        np.asfortranarray(X),
        spaced,
        backwards,
        X.astype(">f4"),
        X.tolist(),
    ):
        assert np.array_equal(model.predict(same), expected)
    for form in sparse.csr_array, sparse.csc_matrix, sparse.coo_array:
        assert np.array_equal(model.predict(form(X)), expected)
        assert np.array_equal(model.predict(form(X[:9])), expected[:9])
    assert model.predict(X[:0]).shape == (0,)


def test_a_model_without_splits_predicts_its_start():
    X, y = few_valued(2)
    for params in {"num_round": 0}, {"gamma": 1e9}:
        np.testing.assert_allclose(boosting.train(params, X, y + 3).predict(X), 3, atol=1e-4)


def test_a_range_of_rounds():
    X, y = few_valued(3)
    long, short = (boosting.train({}, X, y, num_round=rounds) for rounds in (9, 4))
    assert np.array_equal(long.predict(X, iteration_range=(0, 4)), short.predict(X))
    with pytest.raises(ValueError, match="9 rounds"):
        long.predict(X, iteration_range=(0, 10))
