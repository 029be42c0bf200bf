"""Objectives for classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boosting.arrays import BLOCK_ROWS, Array
from boosting.jit.compiler import inline
from boosting.jit.vectors import Vector
from boosting.metrics.domain import Domain
from boosting.objectives.derivatives import MIN_HESSIAN, Pair, exp, on_grid
from boosting.objectives.objective import RARE, Link, Objective

_MOST_CLASSES = 10_000


@dataclass(frozen=True, kw_only=True)
class Logistic(Objective):
    scale_pos_weight: float

    name, metric, xgboost_group = "reg:logistic", "rmse", "reg_loss"
    link, labels = Link.LOGIT, Domain("from 0 to 1", 0, 1, "[]")

    @staticmethod
    @inline
    def derivatives(margin: Vector, y: Vector, setting: float, kink_width: float) -> Pair:
        p = 1.0 / (exp(-margin) + 1.0)
        return on_grid(p - y), max(on_grid(p * (1.0 - p)), MIN_HESSIAN)

    def training_weight(self, y: Array, weight: Array | None) -> Array | None:
        if self.scale_pos_weight == 1:
            return weight
        return np.where(y == 1, self.scale_pos_weight, 1.0) * (1.0 if weight is None else weight)


class BinaryLogistic(Logistic):
    name, metric = "binary:logistic", "logloss"


class Softmax(Objective):
    name, metric, xgboost_group = "multi:softprob", "mlogloss", "softmax_multiclass"
    link = Link.SOFTMAX

    def output_count(self, y: Array) -> int:
        outputs = self.num_class or int(np.clip(y.max() + 1, 2, _MOST_CLASSES))
        self.check_labels(y, outputs)
        return outputs

    def check_labels(self, y: Array, outputs: int) -> None:
        self._require(y, Domain(f"whole numbers from 0 to {outputs - 1}", 0, outputs, "[)", True))

    def label_sums(self, y: Array, weight: Array | None, outputs: int) -> Array:
        """Each class's weight."""
        blocks = [slice(start, start + BLOCK_ROWS) for start in range(0, len(y), BLOCK_ROWS)]
        weights = [None if weight is None else weight[block] for block in blocks]
        labels = [y[block].astype(np.intp) for block in blocks]
        return np.array([np.bincount(*each, outputs) for each in zip(labels, weights, strict=True)])

    def start_from_sums(self, sums: Array) -> Array:
        totals = sums.sum(axis=0)
        logarithms = np.log(np.maximum(totals / totals.sum(), RARE))
        return np.asarray(logarithms - logarithms.mean())

    def xgboost_parameters(self, outputs: int) -> dict[str, Any]:
        return {"num_class": outputs}


class LikeliestClass(Softmax):
    name = "multi:softmax"

    def predict(self, margins: Array) -> Array:
        return np.asarray(margins.argmax(axis=0))
