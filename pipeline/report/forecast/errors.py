"""The error of a prediction on parts of the validated rows."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from boosting.metrics import Truth
from boosting.metrics.metric import RowMean
from pipeline.data.target import Target
from pipeline.evaluation.scores import is_defined
from pipeline.experiment import Experiment

FINAL, NAIVE = "final prediction", "naive baseline"
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True, eq=False)
class Errors:
    """A part lists places in `valid`, and must have some weight."""

    experiment: Experiment
    valid: np.ndarray  # rows of the models' table
    predictions: Mapping[str, np.ndarray]  # of those rows, under FINAL and perhaps NAIVE

    @cached_property
    def actual(self) -> Target:
        return self.experiment.scorer.target.take(self.valid)

    @cached_property
    def weight(self) -> np.ndarray:
        return np.ones(len(self.valid)) if self.actual.weight is None else self.actual.weight

    @property
    def has_loss(self) -> bool:
        """A ranking's scores mean nothing row by row."""
        return self.experiment.settings.competition.task != "ranking"

    def on_parts(self, parts: Sequence[np.ndarray]) -> tuple[pd.DataFrame, str]:
        """A row for each part and a column for each prediction, and the name of the measure.

        Parts are there to be compared, so if one has no score, all get their mean loss.
        """
        scores = pd.DataFrame(map(self._scores, parts), columns=list(self.predictions), dtype=float)
        if not self.has_loss or scores.notna().all(axis=None):
            return scores, self.experiment.scorer.metric.name
        for name in self.predictions:
            losses, measure = self.losses(name)
            scores[name] = [np.average(losses[part], weights=self.weight[part]) for part in parts]
        return scores, f"mean {measure}"

    def losses(self, name: str) -> tuple[np.ndarray, str]:
        """Of each row, and what they are called. A right prediction has none."""
        y, predicted = self.actual.values, self.predictions[name]
        metric = self.experiment.scorer.metric
        if self.actual.classes is not None:
            return self._class_losses(predicted)
        is_plain_square = metric.is_squared_error and not metric.on_log_scale
        if is_plain_square or not isinstance(mean := metric.function, RowMean):
            return (y - predicted) ** 2, "squared error"
        setting = mean.setting_for(Truth(y, self.weight), *getattr(metric, "settings", ()))
        with np.errstate(all="ignore"):  # A likelihood is not 0 at best, so its best is taken off.
            excess = mean.loss(y, predicted, setting) - 1.0 * mean.loss(y, y, setting)
        return np.where(self.weight > 0, excess, 0), f"{metric.name} loss"

    def _class_losses(self, predicted: np.ndarray) -> tuple[np.ndarray, str]:
        y, is_binary = self.actual.values, predicted.ndim == 1
        if self.experiment.scorer.metric.judges == "decisions":
            threshold = self.experiment.layout.decision_point
            chosen = predicted > threshold if is_binary else predicted.argmax(axis=1)
            return (chosen != y).astype(float), "misclassification"
        own = abs(1 - y - predicted) if is_binary else predicted[np.arange(len(y)), y]
        return -np.log(np.clip(own, _LEAST_PROBABILITY, 1)), "log loss"

    def _scores(self, part: np.ndarray) -> list[float]:
        scorer, actual = self.experiment.scorer, self.actual.take(part)
        # R² of equal labels is 0 or 1 by convention, which says nothing about the error.
        needs_spread = getattr(scorer.metric.function, "needs_all_labels", False)
        # The user's own metric may fail in any way on a handful of rows.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            if (not needs_spread or np.ptp(actual.values)) and is_defined(scorer.metric, actual):
                rows = self.valid[part]
                return [scorer.on_rows(rows, each[part]) for each in self.predictions.values()]
        return [math.nan] * len(self.predictions)
