"""A trained model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.cpu.predict import Predictor
from boosting.dataset import finite_numbers
from boosting.linear import Linear
from boosting.objectives import OBJECTIVES, Objective
from boosting.params import Params
from boosting.table import Schema, Table
from boosting.threads import thread_count
from boosting.trees import Forest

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
    ) -> Array:
        """Values or probabilities: (row,), or (row, class) for a multiclass objective."""
        margins = self.margins(self.schema.encode(X), base_margin, iteration_range)
        if output_margin:
            return np.asarray(margins[0] if len(margins) == 1 else margins.T)
        if self.params.objective == "multi:softmax":
            return np.asarray(margins.argmax(axis=0))
        return self.objective.transform(margins)

    def margins(
        self, table: Table, base_margin: Any = None, iteration_range: tuple[int, int] | None = None
    ) -> Array:
        """(output, row), for a table that the schema has encoded."""
        margins = initial_margins(self.start, table.shape[0], base_margin)
        predictor = self._predictor if iteration_range is None else self._part(*iteration_range)
        predictor.add_to(margins, table, thread_count(self.params.nthread))
        return margins

    @cached_property
    def _predictor(self) -> Predictor | Linear:
        return Predictor(self.body) if isinstance(self.body, Forest) else self.body

    def _part(self, start: int, stop: int) -> Predictor:
        if self.params.booster not in ("gbtree", "dart") or not isinstance(self.body, Forest):
            raise ValueError(f"A {self.params.booster} model cannot be cut into rounds")
        stop = stop or self.num_round
        if not 0 <= start <= stop <= self.num_round:
            raise ValueError(f"iteration_range must lie within the model's {self.num_round} rounds")
        return Predictor(self.body.slice(start * len(self.start), stop * len(self.start)))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_predictor"}


def initial_margins(start: Array, rows: int, base_margin: Any) -> Array:
    """(output, row): `base_margin` if there is one, which replaces `start`."""
    margins = np.empty((len(start), rows))
    if base_margin is None:
        margins[:] = start[:, None]
        return margins
    given = finite_numbers(base_margin, "base_margin", rows, wide=True)
    if given.size != margins.size:
        raise ValueError(
            f"base_margin has shape {given.shape}, but the model has {len(start)} outputs"
        )
    margins[:] = given.T
    return margins
