"""What a back end is given for each model that it trains."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from boosting.arrays import Array
from boosting.data.dataset import Features
from boosting.linear import Linear
from boosting.metrics import Truth
from boosting.objectives.objective import Objective, Units
from boosting.params import Params
from boosting.table.labels import Labels
from boosting.trees.linear_forest import Trees

Scores = list[list[float]]  # For each round: by eval set, then by metric.


@dataclass(frozen=True)
class EvalRows:
    """Rows to score after each round."""

    name: str
    table: int  # Which of the problem's tables they are in.
    rows: Array | slice
    labels: Labels  # Of those rows only.

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.labels.y, self.labels.weight, self.labels.qid)


@dataclass(frozen=True, eq=False)
class Problem:
    params: Params
    features: list[Features]  # The first is trained on; any others are only predicted.
    labels: Labels  # Of the first.
    training: Array  # bool: its rows to learn from. The labels of the others must have no effect.
    start: Array  # The model's margin for each output before any round.
    margins: list[Array]  # For each table, float64 (output, padded row). Training updates them.
    eval_sets: Sequence[EvalRows] = ()
    first_round: int = 0  # Rounds that an earlier model has already made.
    earlier: Trees | Linear | None = None  # What it learnt.
    units: Units = field(default_factory=Units)

    @cached_property
    def outputs(self) -> int:
        return len(self.start)

    @cached_property
    def loss(self) -> Objective:
        return self.params.loss

    @cached_property
    def weight(self) -> Array | None:
        """What multiplies the loss of each row of the first table, or None for 1."""
        weight = self.loss.training_weight(self.labels.y, self.labels.weight)
        if self.units.loss_weight == 1:
            return weight
        return (np.ones(len(self.training)) if weight is None else weight) * self.units.loss_weight

    def first_tree(self, iteration: int) -> int:
        """The number of a round's first tree in the whole model, which seeds its sampling."""
        return (self.first_round + iteration) * self.outputs

    def margins_of(self, table: int, rows: Array | slice) -> Array:
        """As they stand, shaped (output, row)."""
        margins = self.margins[table]
        if isinstance(rows, slice):
            return margins[:, : self.features[table].rows][:, rows]
        return margins.take(rows, axis=1)  # Indexing would store them by row, which is slow.

    def predictions(self, table: int, rows: Array | slice) -> Array:
        return self.loss.transform(self.margins_of(table, rows))
