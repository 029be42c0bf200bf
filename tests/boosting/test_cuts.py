import numpy as np
import pytest
from scipy import sparse

from boosting.data.binning import CutFinder, find_cuts


def cuts_of(column, max_bin=256):
    return find_cuts(column[:, None], np.array([-1]), max_bin, 1).values


def counts(column, cuts, weight=None):
    return np.bincount(np.searchsorted(cuts, column, "right"), weight)


@pytest.mark.parametrize("seed", range(20))
def test_cuts_ascend_and_leave_no_bin_empty(seed):
    random = np.random.default_rng(seed)
    column = np.round(random.standard_cauchy(random.integers(1, 3000)), random.integers(4))
    column[random.random(len(column)) < random.random() / 2] = random.choice(
        [0, 1, np.inf, -np.inf]
    )
    max_bin = int(random.choice([2, 5, 16, 256]))
    cuts, distinct = cuts_of(column, max_bin), len(np.unique(column))
    assert (np.diff(cuts) > 0).all()
    assert counts(column, cuts).min() > 0
    assert min(distinct, max_bin * 0.8) <= len(cuts) + 1 <= min(distinct, max_bin)
    assert np.array_equal(
        find_cuts(sparse.csr_array(column[:, None]), np.array([-1]), max_bin, 1).values, cuts
    )


@pytest.mark.parametrize("rows", [10_000, 400_000])
def test_bins_hold_equal_shares_and_suit_float32(rows):
    column = np.sort(np.random.default_rng(0).lognormal(size=rows))
    cuts = cuts_of(column, 64)
    np.testing.assert_allclose(counts(column, cuts), rows / 64, rtol=0.2)
    assert np.array_equal(counts(column, cuts), counts(column.astype(np.float32), cuts))


def test_a_heavy_value_gets_one_bin_and_leaves_the_others_to_the_rest():
    column = np.append(np.zeros(7000), np.random.default_rng(0).normal(size=3000))
    sizes = np.sort(counts(column, cuts_of(column, 32)))
    assert sizes[-1] == 7000
    assert len(sizes) == 32
    assert sizes[-2] < 1.5 * 3000 / 31


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_weights_move_the_cuts(form):
    column = np.random.default_rng(0).permutation(np.linspace(0, 1, 5000))
    finder = CutFinder(form(column[:, None]), np.arange(len(column)), np.array([-1]), 20, 1)
    for weight in column, (column > 0.5) * 3.0:
        cuts = finder.find(weight).values
        np.testing.assert_allclose(counts(column, cuts, weight), weight.sum() / 20, rtol=0.02)
