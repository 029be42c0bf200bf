"""What every booster is given, and what the training loop asks of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from boosting.arrays import Array, aligned, padded
from boosting.data.dataset import Features, Labels, finite_numbers
from boosting.growers.gradients import Targets, TreeBatch, fill_gradients
from boosting.jit.team import Team
from boosting.model.model import Body
from boosting.objectives import derivatives
from boosting.objectives.base import OBJECTIVES, setting_of, training_weight
from boosting.objectives.units import SHARP
from boosting.params import Params

_BATCH_CLASSES = 8  # Many classes take turns with the memory for their gradients.


@dataclass(frozen=True)
class Problem:
    params: Params
    features: list[Features]  # The first is trained on; any others are only predicted.
    labels: Labels  # Of the first.
    training: Array  # bool: its rows to learn from. The labels of the others must have no effect.
    first_round: int  # Rounds that an earlier model has already made.
    earlier: Body | None = None  # What it learnt, for penalties that apply to the whole model.
    loss_weight: float = 1.0  # These two are from `units.Calibration`.
    kink_width: float = SHARP

    def training_labels(self) -> Labels:
        return self.labels if self.training.all() else self.labels.take(self.training)


class Booster(ABC):
    def __init__(self, problem: Problem, margins: list[Array]) -> None:
        """`margins`, one for each of the problem's tables, are float64 (output, padded row)."""
        self.problem, self.params, self.margins = problem, problem.params, margins
        self.outputs = len(margins[0])
        self.gradients = Gradients(problem, margins[0].shape)

    @abstractmethod
    def step(self, team: Team, iteration: int) -> None:
        """Make round `iteration`, counted from 0, and bring all margins up to date."""

    @abstractmethod
    def body(self, rounds: int) -> Body:
        """What had been learnt after `rounds` steps, even if more were made since."""


class Gradients:
    """The objective's derivatives on a problem's training rows."""

    def __init__(self, problem: Problem, shape: tuple[int, ...]) -> None:
        params, labels = problem.params, problem.labels
        objective = OBJECTIVES[params.objective]
        self.weight = training_weight(params, labels.y, labels.weight)
        if problem.loss_weight != 1:
            given = np.ones(len(labels.y)) if self.weight is None else self.weight
            self.weight = given * problem.loss_weight
        is_softmax = objective.loss == derivatives.SOFTMAX and not params.obj
        in_batches = is_softmax and params.grows_trees and shape[0] > 2 * _BATCH_CLASSES
        self.pairs = aligned((_BATCH_CLASSES if in_batches else shape[0], shape[1]), np.int64)
        self._normalisers = aligned((2, shape[1] if is_softmax else 0), np.float64)
        self._problem = problem
        self._targets = Targets(
            derivatives.GIVEN if params.obj else objective.loss,
            setting_of(params),
            problem.kink_width,
            padded(labels.y),
            np.empty(0) if self.weight is None else padded(self.weight),
            np.packbits(padded(problem.training, bool), bitorder="little"),
            params.subsample if params.grows_trees else 1.0,
            params.seed,
        )
        self._derive = self._from_user if params.obj else None
        if objective.is_ranking and not params.obj:
            from boosting.objectives.lambdamart import PairwiseDerivatives

            self._derive = PairwiseDerivatives(params, labels, problem.training)

    def at(self, team: Team, margins: Array, iteration: int, first_output: int = 0) -> Array:
        """`pairs`, freshly filled as `growers.gradients` describes, from that output on."""
        first, second = self._derive(team, margins) if self._derive else (margins, margins)
        first_tree = (self._problem.first_round + iteration) * len(margins)
        batch = TreeBatch(first_tree, first_output, self._normalisers)
        fill_gradients(team, self._targets, first, second, batch, self.pairs)
        self.pairs[len(margins) - first_output :] = 0
        return self.pairs

    def _from_user(self, team: Team, margins: Array) -> tuple[Array, Array]:
        rows, function = np.flatnonzero(self._problem.training), self._problem.params.obj
        assert function
        given = margins[0, rows] if len(margins) == 1 else margins[:, rows].T
        result = np.zeros((2, *margins.shape))
        gradient, hessian = function(self._problem.labels.y[rows], given)
        for target, values, name in zip(
            result, (gradient, hessian), ("gradient", "hessian"), strict=True
        ):
            if np.size(values) != given.size:
                raise ValueError(
                    f"The objective's {name} has shape {np.shape(values)}, not {given.shape}"
                )
            shaped = np.reshape(values, given.shape)
            target[:, rows] = finite_numbers(shaped, f"The objective's {name}", len(rows), True).T
        if (result[1] < 0).any():
            raise ValueError("The objective's hessian must not be negative")
        return result[0], result[1]
