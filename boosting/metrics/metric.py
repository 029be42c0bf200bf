"""A metric: a name, a function, and the direction in which it improves."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from boosting.metrics.truth import Truth


@dataclass(frozen=True)
class Metric:
    """`function(y_true, prediction)` is also given `sample_weight=` when there are weights."""

    name: str
    function: Callable[..., Any]
    maximize: bool = False

    def __call__(self, y: Any, prediction: Any, weight: Any = None, qid: Any = None) -> float:
        return self.score(Truth(y, weight, qid), prediction)

    def score(self, truth: Truth, prediction: Any) -> float:
        """The same as a call, and quicker when one `truth` meets many predictions."""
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


@dataclass(frozen=True)
class BuiltIn(Metric):
    """Its function is `function(truth, prediction, *settings)`."""

    settings: tuple[Any, ...] = ()
    takes_classes: bool = False  # Whether it can score a column for each class.

    def score(self, truth: Truth, prediction: Any) -> float:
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


def _takes_weights(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind_partial(sample_weight=None)
    except TypeError:
        return False
    except ValueError:  # A compiled function may have no signature; the call will tell.
        pass
    return True
