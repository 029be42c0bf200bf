"""Metrics that follow from the weighted mean of a formula for one row.

The formula is written once, with NumPy's elementwise functions. The CPU gives it blocks of rows, a
GPU compiles it for single rows, and a cluster's workers send only its totals.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from boosting.arrays import Array
from boosting.metrics.domain import FINITE, Domain
from boosting.metrics.truth import Truth

Values = Any  # An array on the CPU, and one number on a GPU.
RowLoss = Callable[[Values, Values, float], Values]  # Of labels, predictions and a setting.


@dataclass(frozen=True)
class RowMean:
    """A `BuiltIn`'s function: `finish(mean(loss) + mean(label_loss))`."""

    loss: RowLoss
    finish: Callable[[float], float] = float
    labels: Domain = FINITE
    label_loss: Callable[[Array], Array] | None = None  # A term in y alone, summed only once.
    setting: Callable[[Truth], float] | None = None  # Where no @ gives it.
    needs_all_labels: ClassVar[bool] = False  # Whether `result` goes beyond the above.

    def __call__(self, truth: Truth, prediction: Array, *settings: float) -> float:
        return self.result(self.mean(truth, prediction, self.setting_for(truth, *settings)), truth)

    @property
    def formulas(self) -> tuple[RowLoss, ...]:
        """For one output, and then for a column for each class if it takes those."""
        return (self.loss,)

    def setting_for(self, truth: Truth, argument: float = 0.0) -> float:
        return self.setting(truth) if self.setting else argument

    def mean(self, truth: Truth, prediction: Array, setting: float) -> float:
        truth.require_within(self.labels)
        return truth.mean(lambda y, p: self.loss(y, p, setting), truth.y, prediction)

    def result(self, mean: float, truth: Truth) -> float:
        if self.label_loss:
            mean += truth.remember(_label_mean, self.label_loss)
        return self.finish(mean)


def _label_mean(truth: Truth, loss: Callable[[Array], Array]) -> float:
    return truth.mean(loss, truth.y)
