"""What the boosters that grow no trees have in common."""

import numpy as np

from boosting.arrays import Array, padded
from boosting.boosters.base import Booster
from boosting.growers.gradients import as_floats
from boosting.jit.team import Team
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
        self.weight = padded(problem.training * (1.0 if problem.weight is None else problem.weight))
        self.training_rows = int(problem.training.sum())

    def derivatives(self, team: Team, margins: Array, iteration: int) -> Array:
        """As `Gradients.at`, but with a curvature for the losses that have none of their own."""
        if not self.problem.loss.is_reweighted:
            return self.gradients.at(team, margins, iteration)
        errors = margins[0] - padded(self.problem.labels.y)
        sizes = np.abs(errors[self.weight > 0])
        width = _KINK_WIDTH * (max(np.median(sizes), 1e-3 * sizes.mean()) or 1.0)
        floats = as_floats(self.gradients.pairs)[0]
        floats[:, 0], floats[:, 1] = self.problem.loss.reweighted(errors, width, self.weight)
        return self.gradients.pairs
