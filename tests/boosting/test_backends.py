"""The seams of training: the choice of back end, early stopping, and folds trained apart."""

import numpy as np
import pytest

import boosting
from boosting.params import Params
from boosting.table.labels import read_labels
from boosting.training.cross_validation import FoldTrainer, cv_stopping
from boosting.training.early_stopping import kept_rounds
from boosting.training.splits import inner_split


@pytest.mark.parametrize("entry", [boosting.train, boosting.cv])
def test_all_that_a_back_end_lacks_is_named_before_any_row_is_read(entry):
    with pytest.raises(ValueError, match=r"with tree_method=exact, max_leaves=4\. Use device=cpu"):
        entry({"device": "cuda", "tree_method": "exact", "max_leaves": 4}, "no table", None)


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, 6),
        ({"early_stopping_rounds": 2}, 2),
        ({"early_stopping_rounds": 3}, 5),
        ({"early_stopping_rounds": 3, "maximize": True}, 4),
    ],
)
def test_kept_rounds(settings, kept):
    assert kept_rounds(Params.parse(settings), [[3.0], [2.0], [2.0], [5.0], [1.0], [4.0]]) == kept


def test_an_inner_split_holds_out_a_fifth_of_the_units():
    rows, units = np.arange(100, 130), np.arange(30) % 10
    assert set(units[inner_split(rows, units, True, 0).valid - 100]) == {8, 9}
    train, valid = inner_split(rows, units, False, 0)
    assert len(valid) == 6 and sorted([*train, *valid]) == list(rows)
    assert set(units[valid - 100]) != {8, 9}
    assert not set(units[valid - 100]) & set(units[train - 100])


def test_folds_trained_apart_stop_and_predict_as_in_cv():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 3))
    y = X[:, 0] + random.normal(size=300)
    given = {"early_stopping_rounds": 3, "max_depth": 3}
    expected, params = boosting.cv(given, X, y, 3), Params.parse(given)
    labels, bins = read_labels(len(y), y), boosting.Bins(X)
    trainers = [FoldTrainer(params, labels, [fold], bins, None) for fold in expected.folds]
    stopping = cv_stopping(params, ())
    scores = [trainer.train(0)[0] for trainer in trainers]
    stopping.run(scores, lambda limit: [trainer.train(limit + 5) for trainer in trainers])
    assert stopping.kept_rounds == expected.best_iteration + 1 < 20
    assert stopping.curves["valid"] == expected.curves
    for trainer, predictions in zip(trainers, expected.fold_predictions, strict=True):
        np.testing.assert_array_equal(trainer.predict_valid(0, stopping.kept_rounds), predictions)
