"""Which rows train each model, and which rows score it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd


class Fold(NamedTuple):
    train: np.ndarray
    valid: np.ndarray

    @classmethod
    def numbered(cls, fold_of_row: np.ndarray, number: int) -> "Fold":
        return cls(np.flatnonzero(fold_of_row != number), np.flatnonzero(fold_of_row == number))


@dataclass(frozen=True, eq=False)
class FoldPlan:
    """Folds number the rows of the models' table. That is train itself, except in a forecast,
    where it holds a copy of a row for each origin that the row is seen from.
    """

    folds: list[Fold]  # The scored ones, repeat after repeat.
    rows: np.ndarray  # The row of train behind each row of the models' table.
    repeats: int = 1
    is_ordered: bool = False  # Whether each fold lies after its training rows, and earlier folds.
    inner: Fold | None = None  # A split of a lone fold's training rows.
    final: np.ndarray | None = None  # The rows of a refit, which then predicts test alone.
    origins: pd.Series | None = None  # In a forecast: of each row, and then of the test rows.
    groups: np.ndarray | None = None  # Of each row, where folds keep groups whole.

    @property
    def validated(self) -> list[Fold]:
        """The splits that `Predictions.valid` follows."""
        return self.folds if self.inner is None else [*self.folds, self.inner]

    @property
    def tuning(self) -> list[int]:
        """The splits from which rounds and blend weights may be chosen."""
        return list(range(len(self.folds))) if self.inner is None else [len(self.folds)]

    @property
    def splits(self) -> list[Fold]:
        """Every set of rows that a model is trained on. Features that learn are fitted on each."""
        refit = [] if self.final is None else [Fold(self.final, np.empty(0, np.intp))]
        return [*self.validated, *refit]

    def out_of_fold(self, valid: Sequence[np.ndarray], n_train: int) -> np.ndarray:
        """A prediction for each row of train: the mean over repeats; NaN if never validated."""
        total, visits = np.zeros((n_train, *valid[0].shape[1:])), np.zeros(n_train)
        for fold, prediction in zip(self.folds, valid, strict=False):
            total[self.rows[fold.valid]] += prediction
            visits[self.rows[fold.valid]] += 1
        return (total.T / np.where(visits, visits, np.nan)).T

    def fold_of_each_row(self, n_train: int) -> pd.Series:
        """In the first repeat; null where no fold validates the row."""
        numbers = np.full(n_train, -1, np.int32)
        for number, fold in enumerate(self.folds[: len(self.folds) // self.repeats]):
            numbers[self.rows[fold.valid]] = number
        return pd.Series(pd.arrays.IntegerArray(numbers, numbers < 0))
