"""What the boosters that grow no trees have in common."""

from collections.abc import Set

import numpy as np

from boosting import losses
from boosting.arrays import Array, padded
from boosting.boosters.base import Booster, Problem
from boosting.cpu.gradients import as_floats
from boosting.jit.team import Team
from boosting.objectives import OBJECTIVES, setting_of
from boosting.params import Params

# Settings that shape trees, and then those that only one of these boosters has.
_SPECIFIC = (
    *("grow_policy", "max_depth", "max_leaves", "min_child_weight", "gamma", "max_delta_step"),
    *("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"),
    *("max_cat_to_onehot", "max_cat_threshold"),
    *("rate_drop", "skip_drop", "one_drop", "sample_type", "normalize_type"),
    *("max_bin", "smoothing", "reg_alpha", "updater", "feature_selector"),
)
_KINK_WIDTH = 0.1  # As a share of the median absolute error.


class Treeless(Booster):
    """A booster that takes Newton steps on a fixed set of coefficients."""

    def __init__(self, problem: Problem, margins: list[Array], honoured: Set[str]) -> None:
        _refuse_others(problem, honoured)
        super().__init__(problem, margins)
        self.loss = losses.GIVEN if self.params.obj else OBJECTIVES[self.params.objective].loss
        weight = self.gradients.weight
        self.weight = padded(problem.training * (1.0 if weight is None else weight))
        self.training_rows = int(problem.training.sum())

    def derivatives(self, team: Team, margins: Array, iteration: int) -> Array:
        """As `Gradients.at`, but with a curvature for the losses that have none of their own."""
        if self.loss not in (losses.ABSOLUTE, losses.QUANTILE):
            return self.gradients.at(team, margins, iteration)
        # Reweighted least squares: the parabola that touches the loss, with its kink rounded off.
        errors = self.errors(margins)
        sizes = np.abs(errors[self.weight > 0])
        width = _KINK_WIDTH * max(np.median(sizes), 1e-3 * sizes.mean(), 1e-12)
        hessians = 0.5 / np.maximum(np.abs(errors), width)
        weight = self.weight * (2 if self.loss == losses.ABSOLUTE else 1)
        floats = as_floats(self.gradients.pairs)[0]
        floats[:, 0] = weight * (errors * hessians + 0.5 - setting_of(self.params))
        floats[:, 1] = weight * hessians
        return self.gradients.pairs

    def errors(self, margins: Array) -> Array:
        return np.asarray(margins[0] - padded(self.problem.labels.y))


def _refuse_others(problem: Problem, honoured: Set[str]) -> None:
    params, defaults = problem.params, Params()
    if params.objective == "count:poisson":
        honoured = honoured | {"max_delta_step"}  # There it is the objective's own parameter.
    refused = [
        name
        for name in _SPECIFIC
        if name not in honoured and getattr(params, name) != getattr(defaults, name)
    ]
    if params.tree_method not in ("hist", "auto"):
        refused.append("tree_method")
    if problem.features[0].directions.any():
        refused.append("monotone_constraints")
    if refused:
        raise ValueError(f"booster={params.booster!r} cannot honour {', '.join(refused)}")
