"""A single decision tree as a learner."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import boosting
from pipeline.data.target import Target
from pipeline.evaluation.predictions import with_unseen
from pipeline.featurize.dataset import Dataset
from pipeline.models.archive import as_array, pack, unpack
from pipeline.models.learner import TrainingRows
from pipeline.models.learners.boosting import learner as boosted
from pipeline.models.specs import ModelSpec


@dataclass(frozen=True, eq=False)
class DecisionTreeModel:
    model: boosting.Model  # One tree, whose leaves hold their own places.
    values: np.ndarray  # The prediction of each node.

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.values[self.model.predict(table).astype(np.intp)])

    def importance(self) -> dict[str, float]:
        return self.model.importance("total_gain")

    def encode(self) -> bytes:
        tree = as_array(boosted.BoostedModel(self.model).encode())
        return pack({}, {"tree": tree, "values": self.values})


def decode(content: bytes) -> DecisionTreeModel:
    arrays = unpack(content)[1]
    return DecisionTreeModel(boosted.decode(arrays["tree"].tobytes()).model, arrays["values"])


def check(spec: ModelSpec, data: Dataset) -> None:
    _tree(spec, data.target).fit([[0], [1]], [0, 1])  # values are checked by a fit


def prepare(spec: ModelSpec) -> Callable[[TrainingRows], DecisionTreeModel]:
    return partial(_fit, spec)


def _fit(spec: ModelSpec, rows: TrainingRows) -> DecisionTreeModel:
    table, known = rows.table, rows.target
    tree = _tree(spec, known).fit(table, known.values, known.weight)
    numbered = tree.tree_.with_values(np.arange(len(tree.tree_.nodes)))
    model = boosting.Model(boosting.Params(nthread=1), tree.schema_, np.zeros(1), numbered, 1)
    if known.classes is None:
        return DecisionTreeModel(model, np.array(tree.tree_.nodes["value"]))
    # Each leaf gets one more row, with the root's shares: a probability of 0 ruins a log loss.
    shares = tree.class_shares_
    sizes = np.bincount(tree.apply(table), minlength=len(shares))[:, None]
    smoothed = np.zeros((len(shares), len(known.classes)))
    smoothed[:, tree.classes_] = (sizes * shares + shares[0]) / (sizes + 1)
    is_unseen = ~np.isin(np.arange(len(known.classes)), tree.classes_)
    smoothed = with_unseen(smoothed, is_unseen, len(table))
    return DecisionTreeModel(model, smoothed if known.prediction_shape else smoothed[:, 1])


def _tree(spec: ModelSpec, target: Target) -> Any:
    is_number = target.classes is None
    kind = boosting.DecisionTreeRegressor if is_number else boosting.DecisionTreeClassifier
    return kind(n_jobs=1).set_params(**spec.params)
