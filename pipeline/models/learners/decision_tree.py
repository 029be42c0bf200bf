"""A single decision tree as a learner."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import boosting
from pipeline.data.target import Target
from pipeline.evaluation.predictions import with_unseen
from pipeline.featurize.dataset import Dataset
from pipeline.models.archive import as_array, pack, unpack
from pipeline.models.learner import ModelSpec
from pipeline.models.learners.boosting.model import BoostedModel
from pipeline.models.per_split import PerSplitLearner, TrainingRows
from pipeline.models.results import FittedModel


@dataclass(frozen=True, eq=False)
class DecisionTreeModel(FittedModel):
    model: boosting.Model  # One tree, whose leaves hold their own places.
    values: np.ndarray  # The prediction of each node.

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.values[self.model.predict(table).astype(np.intp)])

    def importance(self) -> dict[str, float]:
        return self.model.importance("total_gain")

    def encode(self) -> bytes:
        tree = as_array(BoostedModel(self.model).encode())
        return pack({}, {"tree": tree, "values": self.values})


class DecisionTree(PerSplitLearner):
    def fit(self, spec: ModelSpec, rows: TrainingRows) -> DecisionTreeModel:
        table, known = rows.table, rows.target
        tree = _tree(spec, known).fit(table, known.values, known.weight)
        numbered = tree.tree_.with_values(np.arange(len(tree.tree_.nodes)))
        model = boosting.Model(boosting.Params(nthread=1), tree.schema_, np.zeros(1), numbered, 1)
        if known.classes is None:
            return DecisionTreeModel(model, np.array(tree.tree_.nodes["value"]))
        # Each leaf gets one more row, with the root's shares, as a probability of 0 ruins log loss.
        shares = tree.class_shares_
        sizes = np.bincount(tree.apply(table), minlength=len(shares))[:, None]
        smoothed = np.zeros((len(shares), len(known.classes)))
        smoothed[:, tree.classes_] = (sizes * shares + shares[0]) / (sizes + 1)
        is_unseen = ~np.isin(np.arange(len(known.classes)), tree.classes_)
        smoothed = with_unseen(smoothed, is_unseen, len(table))
        return DecisionTreeModel(model, smoothed if known.prediction_shape else smoothed[:, 1])

    def decode(self, content: bytes) -> DecisionTreeModel:
        arrays = unpack(content)[1]
        tree = BoostedModel.decode(arrays["tree"].tobytes())
        return DecisionTreeModel(tree.model, arrays["values"])

    def check(self, spec: ModelSpec, data: Dataset) -> None:
        _tree(spec, data.target).fit([[0], [1]], [0, 1])  # values are checked by a fit


LEARNER = DecisionTree


def _tree(
    spec: ModelSpec, target: Target
) -> "boosting.DecisionTreeRegressor | boosting.DecisionTreeClassifier":
    is_number = target.classes is None
    kind = boosting.DecisionTreeRegressor if is_number else boosting.DecisionTreeClassifier
    return kind(n_jobs=1).set_params(**spec.params)
