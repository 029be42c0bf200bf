"""Which labels may shape which predictions. A method sees one `BlendData`, so it cannot leak."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from boosting.metrics import Truth
from pipeline.blend.criterion import Criterion, Space
from pipeline.data.target import Target
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.scores import Scorer
from pipeline.folds.plan import Fold

_INNER_FOLDS = 5


@dataclass(frozen=True, eq=False)
class BlendData:
    """Predictions are shaped (model, row) or (model, row, class)."""

    criterion: Criterion
    train: np.ndarray  # for the rows to fit on
    target: Target  # of those rows
    inner_fold: np.ndarray  # of those rows, for a cross-validation among them
    test: np.ndarray  # for the rows to blend: a fold's, or test's
    remembered: dict[Space, "BlendOutput"] = field(default_factory=dict, init=False)

    @cached_property
    def can_fit(self) -> bool:
        """A tiny fold, or a rare class, may leave too few labels to go by."""
        labels = self.target.values
        return len(labels) > 1 and labels.min() < labels.max()

    @cached_property
    def shares(self) -> np.ndarray:
        """Each training row's share of the weight."""
        weight = np.ones(len(self.inner_fold)) if self.target.weight is None else self.target.weight
        return np.asarray(weight / weight.sum())

    @property
    def equal_weights(self) -> np.ndarray:
        return np.full(len(self.train), 1 / len(self.train))

    @property
    def folds(self) -> list[Fold]:
        held = (self.inner_fold == number for number in np.unique(self.inner_fold))
        return [Fold(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in held]

    def within(self, fold: Fold) -> "BlendData":
        train, test = (self.train.take(rows, axis=1) for rows in fold)
        target, inner_fold = self.target.take(fold.train), self.inner_fold[fold.train]
        return BlendData(self.criterion, train, target, inner_fold, test)

    def loss(self, prediction: np.ndarray) -> float:
        """The metric on the training rows, with the sign that makes less better."""
        metric = self.criterion.metric
        try:
            loss = (-1 if metric.maximize else 1) * metric.score(self._truth, prediction)
        except ValueError:  # as a user's metric may, where these rows lack a class
            return np.inf
        return loss if np.isfinite(loss) else np.inf

    @cached_property
    def _truth(self) -> Truth:
        return Truth(self.target.values, self.target.weight, self.target.query)


class BlendOutput(NamedTuple):
    """One prediction for the training rows of a `BlendData`, and one for its test rows."""

    train: np.ndarray
    test: np.ndarray
    weights: np.ndarray | None = None
    threshold: float | None = None

    def then(self, change: Callable[[np.ndarray], np.ndarray]) -> "BlendOutput":
        return self._replace(train=change(self.train), test=change(self.test))


Method = Callable[[BlendData], BlendOutput]


class OofPool:
    """The models' predictions for all validated splits, end to end."""

    def __init__(self, models: Sequence[Predictions], scorer: Scorer, criterion: Criterion) -> None:
        plan = scorer.plan
        sizes = [len(fold.valid) for fold in plan.validated]
        rows = np.concatenate([fold.valid for fold in plan.validated])
        self._criterion, self._plan, self._starts = criterion, plan, np.cumsum(sizes)[:-1]
        self._valid = np.array([np.concatenate(each.valid) for each in models], np.float64)
        self._test = np.array([each.test for each in models], np.float64)
        self._test = self._test.reshape(len(models), len(models[0].test), *self._valid.shape[2:])
        self._split = np.repeat(np.arange(len(sizes)), sizes)
        self._row = plan.rows[rows]  # of train, which a repeat or a forecast holds several times
        self._target = target = scorer.target.take(rows)
        self._unit = self._row if target.query is None else target.query
        if target.query is not None:  # A query is ranked once in each repeat.
            self._target = replace(target, query=target.query * len(sizes) + self._split)

    def held_out(self) -> Iterator[tuple[np.ndarray, BlendData]]:
        """Places in the pool, each with the data to blend them, which has none of their labels."""
        plan, split = self._plan, self._split
        per_repeat = len(plan.folds) // plan.repeats
        for number, fold in enumerate(plan.folds):
            # What the fold's own models could learn from, which honours groups, time and gaps.
            train = np.isin(self._row, plan.rows[fold.train]) & (split != number)
            if plan.inner is None:
                train &= split // per_repeat == number // per_repeat
            if plan.inner is None and plan.is_ordered:
                train &= split < number
                if not train.any():  # Unfitted, the first would score far below what test gets.
                    train = ~np.isin(self._row, plan.rows[fold.valid])
            yield self._held_out(train, split == number)
        if plan.inner is not None:
            # Blends are compared on this split, so each half of it is blended from the other.
            inner = split == len(plan.folds)
            odd = np.unique(self._unit, return_inverse=True)[1] % 2 == 1
            yield self._held_out(inner & odd, inner & ~odd)
            yield self._held_out(inner & ~odd, inner & odd)

    def for_test(self) -> BlendData:
        return self._data(np.isin(self._split, self._plan.tuning), self._test)

    def blank(self) -> np.ndarray:
        return np.full_like(self._valid[0], np.nan)

    def by_split(self, pooled: np.ndarray) -> list[np.ndarray]:
        return np.split(pooled, self._starts)

    def _held_out(self, train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, BlendData]:
        return test, self._data(train, self._valid.compress(test, axis=1))

    def _data(self, train: np.ndarray, test: np.ndarray) -> BlendData:
        weight = self._target.weight
        places = np.flatnonzero(train if weight is None else train & (weight > 0))
        # All copies of a row, and a whole query, go with the first split that holds them.
        _, first, unit = np.unique(self._unit[places], return_index=True, return_inverse=True)
        splits, split = np.unique(self._split[places][first][unit], return_inverse=True)
        inner_fold = (split if len(splits) > 1 else unit) % _INNER_FOLDS
        values = self._valid.take(places, axis=1)
        return BlendData(self._criterion, values, self._target.take(places), inner_fold, test)
