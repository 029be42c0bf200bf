"""The models stage: cross-validate each model, and predict the test rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import boosting
from boosting.loop import Callback
from boosting.objectives import output_count
from pipeline.errors import UserError, check_choice
from pipeline.featurize import Features
from pipeline.folds import Fold
from pipeline.predictions import Predictions
from pipeline.target import Target


class Dataset(NamedTuple):
    """What every model of a run is given."""

    features: Features
    target: Target
    folds: list[Fold]
    train_margin: np.ndarray | None
    test_margin: np.ndarray | None


def check_model(name: str, learner: str, params: dict[str, Any], data: Dataset) -> None:
    """Refuse a model that does not suit the data, before any other has been trained."""
    with _blaming(name):
        if learner == "decision_tree":
            if data.train_margin is not None:
                raise ValueError("a decision tree cannot start from competition.base_margin")
            _tree(params, data.target).fit([[0], [1]], [0, 1])  # values are checked by a fit
            return
        parsed = boosting.Params.parse(params)
        if output_count(parsed, data.target.values) != np.prod(data.target.prediction_shape):
            raise ValueError("num_class is not the target's number of classes")
        if isinstance(parsed.monotone_constraints, dict):
            for column in parsed.monotone_constraints:
                check_choice("a key of monotone_constraints", column, data.features.train.columns)


def train_model(
    name: str, learner: str, params: dict[str, Any], data: Dataset, on_round: Callback
) -> Predictions:
    with _blaming(name):
        if learner == "decision_tree":
            return _grow_trees(params, data)
        return _boost(params, data, on_round)


def _boost(params: dict[str, Any], data: Dataset, on_round: Callback) -> Predictions:
    result = boosting.cv(
        params,
        data.features.train,
        data.target.values,
        data.folds,
        weight=data.target.weight,
        qid=data.target.query,
        base_margin=data.train_margin,
        callbacks=[on_round],
    )
    return Predictions(result.oof, result.predict(data.features.test, base_margin=data.test_margin))


def _grow_trees(params: dict[str, Any], data: Dataset) -> Predictions:
    train, test, shape = data.features.train, data.features.test, data.target.prediction_shape
    oof, total = np.full((len(train), *shape), np.nan), np.zeros((len(test), *shape))
    for fold in data.folds:
        table, known = train.iloc[fold.train], data.target.take(fold.train)
        tree = _tree(params, known).fit(table, known.values, known.weight)
        values = _node_values(tree, table, known)
        oof[fold.valid] = values[tree.apply(train.iloc[fold.valid])]
        total += values[tree.apply(test)]
    return Predictions(oof, total / len(data.folds))


def _node_values(tree: Any, table: pd.DataFrame, known: Target) -> np.ndarray:
    if known.classes is None:
        return np.asarray(tree.tree_.nodes["value"])
    # Each leaf gets one more row, with the root's shares: a probability of 0 ruins a log loss.
    shares = tree.class_shares_
    counted = None if known.weight is None else known.weight > 0
    rows = np.bincount(tree.apply(table), counted, len(shares))[:, None]
    smoothed = (rows * shares + shares[0]) / (rows + 1)
    return np.asarray(smoothed if known.prediction_shape else smoothed[:, 1])


def _tree(params: dict[str, Any], target: Target) -> Any:
    if target.classes is None:
        return boosting.DecisionTreeRegressor().set_params(**params)
    return boosting.DecisionTreeClassifier().set_params(**params)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (UserError, ValueError) as error:  # the engine refuses with a ValueError
        raise UserError(f"Model {name}: {error}") from error
