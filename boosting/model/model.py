"""A trained model."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.cuda import require_gpu
from boosting.data.dataset import finite_numbers
from boosting.linear import Linear
from boosting.model.inspection import dump_forest, dump_linear, importance
from boosting.objectives.base import OBJECTIVES, Objective
from boosting.params import Params
from boosting.table.encoding import Schema, Table
from boosting.threads import thread_count
from boosting.trees.forest import Forest
from boosting.trees.predictor import Predictor
from boosting.trees.shap import tree_contributions

Body = Forest | Linear
Curves = dict[str, dict[str, list[float]]]  # By set of rows, then by metric: a score each round.


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` returns. After early stopping it holds only the rounds up to the best."""

    params: Params
    schema: Schema
    start: Array  # The margin of each output before any round.
    body: Body = field(repr=False)
    num_round: int
    evals_result: Curves = field(default_factory=dict, repr=False)
    best_score: float | None = None

    @property
    def best_iteration(self) -> int:
        """The last round that the model holds, counted from 0."""
        return self.num_round - 1

    @property
    def objective(self) -> Objective:
        return OBJECTIVES[self.params.objective]

    def predict(
        self,
        X: Any,
        *,
        output_margin: bool = False,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        device: str = "cpu",
    ) -> Array:
        """Values or probabilities: (row,), or (row, class) for a multiclass objective."""
        margins = self.margins(self.schema.encode(X), base_margin, iteration_range, device)
        if output_margin:
            return np.asarray(margins[0] if len(margins) == 1 else margins.T)
        if self.params.objective == "multi:softmax":
            return np.asarray(margins.argmax(axis=0))
        return self.objective.transform(margins)

    def margins(
        self,
        table: Table,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        device: str = "cpu",
    ) -> Array:
        """(output, row), for a table that the schema has encoded."""
        margins = initial_margins(self.start, table.shape[0], base_margin).copy()
        predictor = self._predictor if iteration_range is None else self._part(*iteration_range)
        if device == "cpu" or Params.parse({"device": device}).device != "cuda":
            predictor.add_to(margins, table, thread_count(self.params.nthread))
        elif isinstance(predictor, Predictor):
            require_gpu()
            from boosting.cuda.predict import add_forest

            add_forest(predictor.forest, margins, table)
        else:
            raise ValueError(f"device=cuda cannot predict with booster={self.params.booster}")
        return margins

    def contributions(self, X: Any, base_margin: Any = None) -> Array:
        """Each column's Shapley value, then the bias; together they add up to the margin.

        Shaped (row, feature + 1), or (row, class, feature + 1) for a multiclass objective.
        """
        table, outputs = self.schema.encode(X), len(self.start)
        starts = initial_margins(self.start, table.shape[0], base_margin)
        if isinstance(self.body, Forest):
            parts = tree_contributions(self.body, outputs, table, thread_count(self.params.nthread))
        else:
            parts = self.body.contributions(table)
        parts[:, :, -1] += starts.T
        return parts[:, 0] if outputs == 1 else parts

    def importance(self, kind: str = "gain") -> dict[str, Any]:
        """By column: gain, cover, total_gain, total_cover or weight. A linear model's weights."""
        return importance(self.body, self.schema, kind)

    def dump(self) -> str:
        """The trees or the weights, as text."""
        if isinstance(self.body, Forest):
            return dump_forest(self.body, self.schema, len(self.start))
        return dump_linear(self.body, self.schema)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `Model.load`, without the functions given as objective or metric."""
        from boosting import storage

        storage.save(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Model":
        """Read a file that `save` wrote."""
        from boosting import storage

        return storage.read(path)[0]

    def export_xgboost(self, path: str | os.PathLike[str], *, sparse: bool = False) -> None:
        """Write XGBoost's JSON, or raise a ValueError if XGBoost would predict otherwise.

        XGBoost takes a sparse matrix's absent entries as missing. With `sparse`, the exported
        trees send missing values the way of zeros, so that it predicts such matrices as we do.
        """
        from boosting.model.export_xgboost import export_xgboost

        export_xgboost(self, path, sparse)

    @cached_property
    def _predictor(self) -> Predictor | Linear:
        return Predictor(self.body) if isinstance(self.body, Forest) else self.body

    def _part(self, start: int, stop: int) -> Predictor:
        if not self.params.grows_trees or not isinstance(self.body, Forest):
            raise ValueError(f"A {self.params.booster} model cannot be cut into rounds")
        stop = stop or self.num_round
        if not 0 <= start <= stop <= self.num_round:
            raise ValueError(f"iteration_range must lie within the model's {self.num_round} rounds")
        return Predictor(self.body.slice(start * len(self.start), stop * len(self.start)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_predictor"}


load = Model.load


def initial_margins(start: Array, rows: int, base_margin: Any) -> Array:
    """A view shaped (output, row): `base_margin` if there is one, which replaces `start`."""
    if base_margin is None:
        return np.broadcast_to(start[:, None], (len(start), rows))
    given = finite_numbers(base_margin, "base_margin", rows, wide=True)
    if given.size != len(start) * rows:
        raise ValueError(
            f"base_margin has shape {given.shape}, but the model has {len(start)} outputs"
        )
    return given.reshape(rows, len(start)).T
