"""A metric: a function, and the traits by which training, blends and auto know how to treat it."""

from __future__ import annotations  # Keeps the signatures short in `help`.

import inspect
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from boosting.arrays import Array
from boosting.metrics.domain import FINITE, Domain
from boosting.metrics.truth import Truth

Values = Any  # An array on the CPU, and one number on a GPU.
RowLoss = Callable[[Values, Values, float], Values]  # Of labels, predictions and a setting.


def weighted_mean(y: Array, weight: Array | None) -> float:
    """:meta private:"""
    return float(np.average(y, weights=weight))


@dataclass(frozen=True)
class Metric:
    """A score for predictions. Wrap your own function in one to give it a name and a direction.

    The keyword arguments are the traits of the built-in metrics. Your own metric needs none.

    Args:
        name: What logs and learning curves call it.
        function: `function(y_true, prediction)` returns one number. It is also given
            `sample_weight=` when the rows have weights.
        maximize: Whether a higher score is better.
        has_direction: False where `maximize` is only a default, and a trial must find it.
        task: The task that a competition with this metric is taken for.
        judges: What it looks at in a prediction: "values", "probabilities", their "order", or
            the "decisions" for a class.
        is_squared_error: Whether it rises and falls with the mean squared error, on its scale.
        on_log_scale: Whether it compares log(1 + x).
        is_ordinal: Whether its classes are ratings, so that a rounded regression serves.
        ignores_prevalence: Whether the score is independent of the shares of the classes.
        threshold: The probability above which it chooses class 1, if its name fixes one.
        best_constant: `best_constant(y, weight)` is the naive prediction of a numeric target.
        on_residuals: The metric to use where a model learns a transformed target, or what a
            baseline leaves over.
        objective: The objective that minimises it, if the task's usual one does not.
        with_linear_gain: The metric that `ndcg_exp_gain=False` turns it into.
    """

    name: str
    function: Callable[..., Any]
    maximize: bool = False
    _: KW_ONLY
    has_direction: bool = True
    task: Literal["regression", "classification", "ranking"] | None = None
    judges: Literal["values", "probabilities", "order", "decisions"] | None = None
    is_squared_error: bool = False
    on_log_scale: bool = False
    is_ordinal: bool = False
    ignores_prevalence: bool = False
    threshold: float | None = None
    best_constant: Callable[[Array, Array | None], float] = weighted_mean
    on_residuals: str | None = None
    objective: str | None = None
    with_linear_gain: str | None = None
    is_built_in: ClassVar[bool] = False

    @property
    def stem(self) -> str:
        """The name without its argument: "ndcg" for "ndcg@10-"."""
        return self.name.removesuffix("-").partition("@")[0]

    def __call__(
        self,
        y: ArrayLike,
        prediction: ArrayLike,
        weight: ArrayLike | None = None,
        qid: ArrayLike | None = None,
    ) -> float:
        """Score predictions.

        Args:
            y: Each row's label.
            prediction: A number for each row, or a probability for each row and class.
            weight: Each row's weight. Rows of zero weight are ignored.
            qid: Each row's query, for the ranking metrics.
        """
        return self.score(Truth(y, weight, qid), prediction)

    def score(self, truth: Truth, prediction: ArrayLike) -> float:
        """The same as a call, and quicker when many predictions are of the same rows.

        Args:
            truth: The rows' labels, weights and queries.
            prediction: A number for each row, or a probability for each row and class.
        """
        # Copies, because the arrays may be the very ones that training goes on with.
        y, values = truth.y.copy(), truth.read(prediction).copy()
        if truth.weight is None:
            result = self.function(y, values)
        elif _takes_weights(self.function):
            result = self.function(y, values, sample_weight=truth.weight.copy())
        else:
            raise ValueError(f"The rows have weights, so {self.name} must take sample_weight=")
        try:
            return float(np.asarray(result).item())
        except (TypeError, ValueError):
            raise ValueError(f"{self.name} must return one number, not {result!r}") from None


@dataclass(frozen=True, kw_only=True)
class BuiltIn(Metric):
    """A metric that has a name. Its function is `function(truth, prediction, *settings)`.

    Args:
        aliases: Its other names.
        takes_classes: Whether it can score a column for each class. If not, it refuses them.
        argument: What may follow an @ in its name, to replace the first of `settings`.
        settings: The numbers that its function is given after the prediction.
    """

    aliases: tuple[str, ...] = ()
    takes_classes: bool = False
    argument: Domain | None = None
    settings: tuple[float, ...] = ()
    is_built_in: ClassVar[bool] = True

    def score(self, truth: Truth, prediction: ArrayLike) -> float:
        values = truth.read(prediction)
        if values.ndim == 2 and not self.takes_classes:
            raise ValueError(f"{self.name} needs one prediction a row, not shape {values.shape}")
        if math.isnan(values.min()):
            return math.nan
        try:
            with np.errstate(all="ignore"):  # An undefined or infinite score speaks for itself.
                return float(self.function(truth, values, *self.settings))
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None

    def named(self, name: str) -> Self | None:
        """This metric with the argument that `name` gives it. None if that is another's name."""
        stem, at, text = name.partition("@")
        if not at or stem != self.name or self.argument is None:
            return replace(self, name=name) if name in (self.name, *self.aliases) else None
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not self.argument.holds(value):
            raise ValueError(f"Metric {name!r} needs {self.argument.wanted} after the @")
        tuned = replace(self, name=name, settings=(value, *self.settings[1:]))
        if self.judges == "decisions":  # A threshold parts two classes only.
            return replace(tuned, threshold=value, takes_classes=False)
        return replace(tuned, on_residuals=name) if self.on_residuals == stem else tuned


@dataclass(frozen=True)
class RowMean:
    """A `BuiltIn`'s function: `finish(mean(loss) + mean(label_loss))`.

    The loss is written once, with NumPy's elementwise functions. The CPU gives it blocks of rows,
    a GPU compiles it for single rows, and a cluster's workers send only its totals.
    """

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


def _takes_weights(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind_partial(sample_weight=None)
    except TypeError:
        return False
    except ValueError:  # A compiled function may have no signature; the call will tell.
        pass
    return True
