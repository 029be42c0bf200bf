"""What every model of a run is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipeline.cache.fingerprints import digest
from pipeline.data.target import Target, with_mean_one
from pipeline.errors import UserError
from pipeline.featurize.blocks import FeatureSet
from pipeline.folds.plan import FoldPlan

_Curve = Callable[[np.ndarray], np.ndarray]
_TRANSFORMS: dict[str | None, tuple[_Curve, _Curve]] = {
    None: (np.asarray, np.asarray),
    "log1p": (np.log1p, np.expm1),
    "log": (np.log, np.exp),
    "sqrt": (np.sqrt, lambda values: np.square(np.maximum(values, 0))),
}


@dataclass(frozen=True, eq=False)
class TargetTransform:
    """Models learn (transform(target) - transform(baseline)) / unit."""

    transform: str | None = None
    baseline: np.ndarray | None = None  # Of each row of the models' table, and then of test.
    unit: np.ndarray | None = None  # Likewise.

    def apply(self, values: np.ndarray) -> np.ndarray:
        """To the labels of the models' table."""
        return self.residuals(self._curved(values, "target"))

    def residuals(self, curved: np.ndarray) -> np.ndarray:
        """Of labels that are transformed already."""
        rows = np.arange(len(curved))
        residuals = np.asarray(curved - self._offset(rows))
        return residuals if self.unit is None else residuals / self.unit[rows]

    def weighted(self, target: Target) -> Target:
        """An error in a large unit counts for more."""
        if self.unit is None:
            return target
        weight = self.unit[: len(target.values)] * (1 if target.weight is None else target.weight)
        return replace(target, weight=with_mean_one(weight))

    def restore(self, prediction: np.ndarray, rows: np.ndarray) -> np.ndarray:
        residuals = prediction if self.unit is None else prediction * self.unit[rows]
        return _TRANSFORMS[self.transform][1](residuals + self._offset(rows))

    def _offset(self, rows: np.ndarray) -> np.ndarray | int:
        return 0 if self.baseline is None else self._curved(self.baseline[rows], "baseline")

    def _curved(self, values: np.ndarray, what: str) -> np.ndarray:
        with np.errstate(all="ignore"):
            curved = _TRANSFORMS[self.transform][0](values)
        if not (finite := np.isfinite(curved)).all():
            raise UserError(
                f"competition.transform={self.transform} cannot take {values[finite.argmin()]}, "
                f"a value of the {what}."
            )
        return curved


@dataclass(frozen=True, eq=False)
class Dataset:
    features: FeatureSet
    target: Target  # Over the models' table: on the scale to learn, with the training weights.
    plan: FoldPlan
    scale: TargetTransform
    train_margin: np.ndarray | None = None
    test_margin: np.ndarray | None = None

    def using(self, groups: list[str]) -> "Dataset":
        """The same with only these feature groups."""
        return replace(self, features=self.features.select(groups))

    def on_splits(self, splits: list[int]) -> "Dataset":
        """With only these validated splits, among which any inner one must be, and no refit."""
        folds = [fold for number, fold in enumerate(self.plan.folds) if number in splits]
        plan = replace(self.plan, folds=folds, repeats=1, final=None)
        return replace(self, features=self.features.on_splits(splits), plan=plan)

    @property
    def predicting_splits(self) -> list[int]:
        """The places in `plan.splits` of the models that predict test."""
        plan = self.plan
        return list(range(len(plan.folds))) if plan.final is None else [len(plan.validated)]

    def restore_valid(self, prediction: np.ndarray, split: int) -> np.ndarray:
        """From the scale that models learn to the target's own."""
        return self.scale.restore(prediction, self.plan.splits[split].valid)

    def restore_test(self, prediction: np.ndarray) -> np.ndarray:
        return self.scale.restore(prediction, len(self.plan.rows) + np.arange(len(prediction)))

    @cached_property
    def digest(self) -> str:
        """Of all the content, for the keys of the cache."""
        parts = (self.target, self.plan, self.scale, self.train_margin, self.test_margin)
        return digest(self.features.digest, *parts)
