import numpy as np
import pandas as pd
import pytest

from pipeline import UserError
from pipeline.folds import fold_of_each_row, make_folds
from pipeline.settings import Validation
from pipeline.target import make_target

TIMES = pd.Series(pd.date_range("2024-01-01", "2024-04-30 23:00", freq="h", tz="Asia/Tokyo"))
TIMES = TIMES.sample(frac=1, random_state=0, ignore_index=True)
NUMBERS = make_target(pd.Series(range(len(TIMES))), "regression")


def test_stratified_folds_shuffle_a_sorted_file():
    target = make_target(pd.Series(["a"] * 80 + ["b"] * 20), "binary")
    folds = make_folds(Validation("stratified", 5), target, None, seed=0)
    assert sorted(np.concatenate([fold.valid for fold in folds])) == list(range(100))
    for train, valid in folds:
        assert sorted([*train, *valid]) == list(range(100))
        assert list(np.bincount(target.values[valid])) == [16, 4]
        assert np.ptp(valid[:16]) > 16


def test_forward_folds_train_on_the_past_only():
    folds = make_folds(Validation("forward", 2, "month"), NUMBERS, TIMES, seed=0)
    for month, (train, valid) in zip([3, 4], folds, strict=True):
        assert list(valid) == list(TIMES.index[TIMES.dt.month == month])
        assert list(train) == list(TIMES.index[TIMES.dt.month < month])
    assert fold_of_each_row(folds, len(TIMES)).isna().equals(TIMES.dt.month < 3)


def test_forward_folds_need_a_period_to_train_on():
    with pytest.raises(UserError, match="need 5 months; train has 4"):
        make_folds(Validation("forward", 4, "month"), NUMBERS, TIMES, seed=0)


def test_a_class_that_a_fold_cannot_learn():
    target = make_target(TIMES.dt.month == 4, "binary")
    with pytest.raises(UserError, match="no training row of 'True'"):
        make_folds(Validation("forward", 1, "month"), target, TIMES, seed=0)


def test_shuffling_timed_rows_is_warned_of(caplog):
    make_folds(Validation("plain", 2), NUMBERS, TIMES, seed=0)
    assert "train on the future" in caplog.text
