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
from pipeline.models.learner import Lesson
from pipeline.models.learners.boosting import learner as boosted
from pipeline.models.specs import ModelSpec


@dataclass(frozen=True, eq=False)
class Tree:
    model: boosting.Model  # One tree, whose leaves hold their own places.
    values: np.ndarray  # The prediction of each node.

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.values[self.model.predict(table).astype(np.intp)])

    def importance(self) -> dict[str, float]:
        return self.model.importance("total_gain")

    def encode(self) -> bytes:
        tree = as_array(boosted.Boosted(self.model).encode())
        return pack({}, {"tree": tree, "values": self.values})


def decode(content: bytes) -> Tree:
    arrays = unpack(content)[1]
    return Tree(boosted.decode(arrays["tree"].tobytes()).model, arrays["values"])


def check(recipe: ModelSpec, data: Dataset) -> None:
    _tree(recipe, data.target).fit([[0], [1]], [0, 1])  # values are checked by a fit


def prepare(recipe: ModelSpec) -> Callable[[Lesson], Tree]:
    return partial(_fit, recipe)


def _fit(recipe: ModelSpec, lesson: Lesson) -> Tree:
    table, known = lesson.table, lesson.target
    tree = _tree(recipe, known).fit(table, known.values, known.weight)
    numbered = tree.tree_.with_values(np.arange(len(tree.tree_.nodes)))
    model = boosting.Model(boosting.Params(nthread=1), tree.schema_, np.zeros(1), numbered, 1)
    if known.classes is None:
        return Tree(model, np.array(tree.tree_.nodes["value"]))
    # Each leaf gets one more row, with the root's shares: a probability of 0 ruins a log loss.
    shares = tree.class_shares_
    rows = np.bincount(tree.apply(table), minlength=len(shares))[:, None]
    smoothed = np.zeros((len(shares), len(known.classes)))
    smoothed[:, tree.classes_] = (rows * shares + shares[0]) / (rows + 1)
    is_unseen = ~np.isin(np.arange(len(known.classes)), tree.classes_)
    smoothed = with_unseen(smoothed, is_unseen, len(table))
    return Tree(model, smoothed if known.prediction_shape else smoothed[:, 1])


def _tree(recipe: ModelSpec, target: Target) -> Any:
    is_number = target.classes is None
    kind = boosting.DecisionTreeRegressor if is_number else boosting.DecisionTreeClassifier
    return kind(n_jobs=1).set_params(**recipe.params)
