"""What training gives: a fitted model for each split, and the predictions of one seed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pipeline.data.target import Target


class FittedModel(ABC):
    """What a learner has learnt from the training rows of one split."""

    @abstractmethod
    def predict(self, table: pd.DataFrame) -> np.ndarray:
        """Shaped (rows, *Target.prediction_shape). Of two classes, the second's probability."""

    @abstractmethod
    def encode(self) -> bytes:
        """Its stored file, which `Learner.decode` must read in every later release."""

    def predict_from(
        self, table: pd.DataFrame, margin: np.ndarray | None, threads: int | None
    ) -> np.ndarray:
        """To override where a model can start from a base margin, or use several threads."""
        return self.predict(table)

    def importance(self) -> dict[str, float]:
        """By column, on any scale."""
        return {}


@dataclass(frozen=True, eq=False)
class SeedResult:
    """The work of one seed, as it is cached. Predictions are on the scale that models learn."""

    valid: list[np.ndarray]
    test: np.ndarray | None = None
    files: dict[int, bytes] = field(default_factory=dict)  # the models, by split
    importance: list[dict[str, float]] = field(default_factory=list)  # of each of them
    seconds: float = 0.0
    rounds: int | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)


def combined(parts: list[SeedResult]) -> SeedResult:
    """The work on several splits, as one."""
    tests = [part.test for part in parts if part.test is not None]
    return SeedResult(
        [valid for part in parts for valid in part.valid],
        mean(tests) if tests else None,
        {split: file for part in parts for split, file in part.files.items()},
        [each for part in parts for each in part.importance],
        sum(part.seconds for part in parts),
    )


def mean(predictions: list[np.ndarray]) -> np.ndarray:
    return np.asarray(sum(predictions) / len(predictions))


def predict(
    model: FittedModel,
    table: pd.DataFrame,
    target: Target,
    margin: np.ndarray | None = None,
    threads: int | None = None,
) -> np.ndarray:
    """Checked predictions, also where there is no row, which most models refuse."""
    shape = (len(table), *target.prediction_shape)
    if not len(table):
        return np.empty(shape)
    predicted = np.asarray(model.predict_from(table, margin, threads), np.float64)
    if predicted.shape != shape:
        raise ValueError(f"its predictions have the shape {predicted.shape}, not {shape}")
    if not np.isfinite(predicted).all():
        raise ValueError("some of its predictions are not finite numbers")
    return predicted
