"""What the boosters that grow no trees have in common."""

import numpy as np

from boosting.arrays import Array, padded
from boosting.boosters.base import Booster
from boosting.growers.gradients import as_floats
from boosting.jit.team import Team
from boosting.objectives import derivatives as losses
from boosting.objectives.base import OBJECTIVES, setting_of
from boosting.problem import Problem

_KINK_WIDTH = 0.1  # As a share of the median absolute error.


class Treeless(Booster):
    """A booster that takes Newton steps on a fixed set of coefficients."""

    def __init__(self, problem: Problem) -> None:
        if problem.features[0].directions.any():
            raise ValueError(
                f"booster={problem.params.booster!r} cannot honour monotone_constraints"
            )
        super().__init__(problem)
        self.loss = losses.GIVEN if self.params.obj else OBJECTIVES[self.params.objective].loss
        self.weight = padded(problem.training * (1.0 if problem.weight is None else problem.weight))
        self.training_rows = int(problem.training.sum())

    def derivatives(self, team: Team, margins: Array, iteration: int) -> Array:
        """As `Gradients.at`, but with a curvature for the losses that have none of their own."""
        if self.loss not in (losses.ABSOLUTE, losses.QUANTILE, losses.HUBER):
            return self.gradients.at(team, margins, iteration)
        # Reweighted least squares: the parabola that touches the loss, with its kink rounded off.
        errors, setting = self.errors(margins), setting_of(self.params)
        sizes = np.abs(errors[self.weight > 0])
        width = _KINK_WIDTH * (max(np.median(sizes), 1e-3 * sizes.mean()) or 1.0)
        floats = as_floats(self.gradients.pairs)[0]
        if self.loss == losses.HUBER:  # A small slope is as good as a kink.
            sizes, weight = np.hypot(errors, setting), self.weight * setting
            floats[:, 0] = weight * (errors / sizes)
            floats[:, 1] = weight / np.maximum(sizes, width)
            return self.gradients.pairs
        hessians = 0.5 / np.maximum(np.abs(errors), width)
        weight = self.weight * (2 if self.loss == losses.ABSOLUTE else 1)
        floats[:, 0] = weight * (errors * hessians + 0.5 - setting)
        floats[:, 1] = weight * hessians
        return self.gradients.pairs

    def errors(self, margins: Array) -> Array:
        return np.asarray(margins[0] - padded(self.problem.labels.y))
