"""A trained model."""

from __future__ import annotations  # Keeps the signatures short in `help`.

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from boosting.arrays import Array
from boosting.cuda import require_gpu
from boosting.linear import Linear
from boosting.model.data import Body, ModelData
from boosting.model.inspection import dump_forest, dump_linear, importance
from boosting.objectives.objective import by_row
from boosting.params import Params
from boosting.table.encoding import Table, TableLike
from boosting.table.labels import finite_numbers
from boosting.threads import thread_count
from boosting.trees.forest import Forest
from boosting.trees.linear_forest import LinearForest
from boosting.trees.linear_predictor import LinearPredictor
from boosting.trees.predictor import Predictor
from boosting.trees.shap import tree_contributions

FilePath = str | os.PathLike[str]
AnyPredictor = Predictor | LinearPredictor | Linear


class Model(ModelData):
    """What `train` returns. After early stopping it holds only the rounds up to the best.

    Attributes:
        params: The parameters that it was trained with.
        schema: The names and kinds of its columns, and their categories.
        start: The margin of each output before any round.
        body: Its trees, or the weights of "gblinear".
        num_round: The number of rounds that it holds.
        evals_result: The score after each round, by eval set and then by metric.
        best_score: The deciding metric's score after its last round, if it was scored.
        derived: The columns that it derives from those of `schema`.
    """

    def predict(
        self,
        X: TableLike,
        *,
        output_margin: bool = False,
        base_margin: ArrayLike | None = None,
        iteration_range: tuple[int, int] | None = None,
        device: str = "cpu",
    ) -> Array:
        """Predict a value or a probability for each row.

        Args:
            X: The rows. A data frame's columns match by name, and an array's by position.
            output_margin: Whether to return the margins, before the objective's link.
            base_margin: Each row's starting margin (for each class), in place of `start`.
            iteration_range: Use only the rounds from the first number up to, but without, the
                second. A second of 0 means all the rest.
            device: "cpu" or "cuda".

        Returns:
            An array shaped (row,), or (row, class) under "multi:softprob".
        """
        margins = self.margins(self.schema.encode(X), base_margin, iteration_range, device)
        return by_row(margins) if output_margin else self.objective.predict(margins)

    def margins(
        self,
        table: Table,
        base_margin: ArrayLike | None = None,
        iteration_range: tuple[int, int] | None = None,
        device: str = "cpu",
    ) -> Array:
        """(output, row), for a table that the schema has encoded.

        :meta private:
        """
        margins = initial_margins(self.start, table.shape[0], base_margin).copy()
        table = self.derived.extend(table)
        predictor = self._predictor if iteration_range is None else self._part(*iteration_range)
        if device == "cpu" or Params.parse({"device": device}).device != "cuda":
            predictor.add_to(margins, table, thread_count(self.params.nthread))
        elif isinstance(predictor, Predictor):
            require_gpu()
            from boosting.cuda.predict import add_forest

            add_forest(predictor.forest, margins, table)
        else:
            setting = "linear_tree" if self.params.grows_trees else f"booster={self.params.booster}"
            raise ValueError(f"device=cuda cannot predict with {setting}")
        return margins

    def contributions(self, X: TableLike, base_margin: ArrayLike | None = None) -> Array:
        """Each column's SHAP value, and then the bias. Together they add up to the row's margin.

        A derived column's value is shared among the columns that it comes from.

        Args:
            X, base_margin: As in `predict`.

        Returns:
            An array shaped (row, column + 1), or (row, class, column + 1) for several classes.
        """
        table, outputs = self.derived.extend(self.schema.encode(X)), len(self.start)
        starts = initial_margins(self.start, table.shape[0], base_margin)
        if isinstance(self.body, Linear):
            parts = self.body.contributions(table)
        else:
            parts = tree_contributions(self.body, outputs, table, thread_count(self.params.nthread))
        parts = self.derived.credit_sources(parts, len(self.schema))
        parts[:, :, -1] += starts.T
        return parts[:, 0] if outputs == 1 else parts

    def importance(self, kind: str = "gain") -> dict[str, Any]:
        """A number for each column, by name. "gblinear" gives its weights, whatever the kind.

        Args:
            kind: "weight" or "count" is the number of splits on the column. "gain" and "cover"
                are means over those splits, and "total_gain" and "total_cover" are sums.
                The gains include those of the column's slopes in linear leaves.
        """
        return importance(self.body, self.schema, self.derived, kind)

    def dump(self) -> str:
        """The trees or the weights, as text."""
        if isinstance(self.body, Linear):
            return dump_linear(self.body, self.schema)
        return dump_forest(self.body, self.derived.whole_schema(self.schema), len(self.start))

    def save(self, path: FilePath) -> None:
        """Write a file for `load`, without the functions given as objective or metric.

        Args:
            path: The file, which is replaced only once the new one is complete.
        """
        from boosting.model.file_format import dumps, replace_file

        replace_file(path, dumps(self))

    @staticmethod
    def load(path: FilePath) -> Model:
        """Read a model that this release or an earlier one saved. No code is run from the file.

        Args:
            path: The file.

        Raises:
            ValueError: If the file is damaged, foreign, or of a newer format.
        """
        from boosting.model.file_format import loads

        return Model(**vars(loads(Path(path).read_bytes(), str(path))[0]))

    def export_xgboost(self, path: FilePath, *, sparse: bool = False) -> None:
        """Write the model as XGBoost's JSON.

        Args:
            path: The file. XGBoost wants its name to end in ".json".
            sparse: Whether to send missing values the way of zeros. XGBoost takes a sparse
                matrix's absent entries as missing, and then predicts them as this model does.

        Raises:
            ValueError: If XGBoost would predict otherwise.
        """
        from boosting.model.export_xgboost import export_xgboost

        export_xgboost(self, path, sparse)

    @cached_property
    def _predictor(self) -> AnyPredictor:
        return _predictor_of(self.body)

    def _part(self, start: int, stop: int) -> AnyPredictor:
        if not self.params.grows_trees or isinstance(self.body, Linear):
            raise ValueError(f"A {self.params.booster} model cannot be cut into rounds")
        stop = stop or self.num_round
        if not 0 <= start <= stop <= self.num_round:
            raise ValueError(f"iteration_range must lie within the model's {self.num_round} rounds")
        return _predictor_of(self.body.slice(start * len(self.start), stop * len(self.start)))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model's file, so that it too opens in every later release."""
        from boosting.model.file_format import dumps

        unstored = {name: getattr(self.params, name) for name in ("obj", "nthread", "eval_metric")}
        return unpickle, (dumps(self, check=False), unstored)


def _predictor_of(body: Body) -> AnyPredictor:
    if isinstance(body, LinearForest):
        return LinearPredictor(body)
    return Predictor(body) if isinstance(body, Forest) else body


def unpickle(content: bytes, unstored: dict[str, Any]) -> Model:
    """From a model's file, and the parameters that files leave out."""
    from boosting.model.file_format import loads

    data, _ = loads(content, "This pickle", check=False)
    return replace(Model(**vars(data)), params=replace(data.params, **unstored))


unpickle.__module__ = "boosting.model"
load = Model.load


def initial_margins(start: Array, rows: int, base_margin: ArrayLike | None) -> Array:
    """A view shaped (output, row): `base_margin` if there is one, which replaces `start`."""
    if base_margin is None:
        return np.broadcast_to(start[:, None], (len(start), rows))
    given = finite_numbers(base_margin, "base_margin", rows, wide=True)
    if given.size != len(start) * rows:
        raise ValueError(
            f"base_margin has shape {given.shape}, but the model has {len(start)} outputs"
        )
    return given.reshape(rows, len(start)).T
