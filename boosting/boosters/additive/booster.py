"""A generalised additive model: a smooth shape for each feature, fitted by backfitting."""

from typing import NamedTuple

import numpy as np

from boosting.arrays import Array, aligned, offsets
from boosting.boosters.additive.backfitting import (
    BLOCKS,
    Cycle,
    Shapes,
    add_shapes,
    backfit,
    weigh_bins,
)
from boosting.boosters.additive.shape_trees import forest_of, shapes_of
from boosting.boosters.additive.smoother import SCRATCH_ROWS, SPARE_BINS
from boosting.boosters.base import Treeless
from boosting.growers.gradients import NOT_FINITE, as_floats
from boosting.jit.team import Team
from boosting.objectives.objective import Link
from boosting.problem import Problem
from boosting.trees.forest import Forest

_MOST_BINS = 1024  # The smoother's condition number grows with the fourth power of the bins.
_TUNING_ROUNDS = 10  # After these the penalties are fixed, and so the problem is convex.
_LEAST_TUNING = 0.2
_TOLERANCE = 1e-7  # A smaller fall in the loss of a row, relative to the noise, is convergence.
_LONGEST_STEP = 10.0  # On a logarithmic scale, a quadratic says nothing about what lies further.
_MOST_STRETCH = 4.0
_LEAST_RIDGE = 1e-6
# Where tuning starts: for numbers as a share of the hessian sum, for levels in rows.
_FIRST_SMOOTHING, _FIRST_RIDGE = 1e-5, 10.0


class _LastStep(NamedTuple):
    """The step that a round took, and the gradients from which it set out."""

    gradients: Array
    moved: Array
    steps: Array
    step_pulls: Array


class Backfitting(Treeless):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        if self.params.max_bin > _MOST_BINS:
            raise ValueError(f"booster='additive' takes a max_bin of at most {_MOST_BINS}")
        training, *others = problem.features
        self._cuts = cuts = training.cuts
        self._columns = [training.columns, *(each.with_cuts(cuts).columns for each in others)]
        starts = offsets(cuts.bin_counts)
        self._covers, values = np.zeros(starts[-1]), np.zeros((self.outputs, starts[-1]))
        weigh_bins(training.columns, starts, self.weight, self.weight.sum(), self._covers)
        if isinstance(problem.earlier, Forest):
            values = shapes_of(problem.earlier, self.outputs, cuts)
        self._shapes = Shapes(
            starts,
            cuts.levels < 0,
            _shares(self._covers, starts),
            values,
            *np.zeros((3, *values.shape)),
            *np.zeros((2, self.outputs, len(cuts.levels))),
        )
        widest, workers = int(cuts.bin_counts.max()), training.threads
        self._cycle = Cycle(
            0.0,
            0.0,
            np.empty((self.outputs, 2)),
            aligned(self.margins[0].shape, np.float64, zeroed=True),
            aligned((workers, 2 * BLOCKS * widest), np.float64),
            aligned((workers, SCRATCH_ROWS * (widest + SPARE_BINS)), np.float64),
        )
        self._last: _LastStep | None = None
        self._history = [values.copy()]  # Ends at convergence.
        self._tuned, self._is_converged = 0.0, False

    def step(self, team: Team, iteration: int) -> None:
        if self._is_converged:
            return
        # The last round's line search has left the derivatives at the present margins.
        pairs = self.gradients.pairs if iteration else self.derivatives(team, self.margins[0], 0)
        shapes, totals = self._shapes, self._cycle.totals
        for part in 0, 1:
            totals[:, part] = np.einsum("or->o", as_floats(pairs)[..., part], dtype=np.float64)
        if not np.isfinite(totals).all():
            raise ValueError(NOT_FINITE)
        if not totals[:, 1].any():  # As in a ranking whose queries have nothing to put in order.
            self._is_converged = True
            return
        noise = self._noise(pairs)
        is_tuning = self.params.smoothing is None and self._tuned < _TUNING_ROUNDS
        if is_tuning or not iteration:
            self._set_penalties(iteration)
        cycle = self._cycle._replace(noise=noise if is_tuning else 0.0)
        backfit(team, self._columns[0], shapes, cycle, pairs)
        least_gain = _TOLERANCE * noise * self.training_rows
        gradients = as_floats(pairs)[..., 0].copy()
        self._bend(gradients)
        length = self._search(team, iteration, least_gain)
        self._is_converged = not (length or is_tuning or self._last)
        self._last = None
        if length and not is_tuning and self.params.eta >= 1:
            taken = cycle.moved, shapes.steps, shapes.step_pulls
            self._last = _LastStep(gradients, *(length * part for part in taken))
        # A shortened step counts for less: the fit is still too far off to judge its noise.
        self._tuned += max(length, _LEAST_TUNING) if length else 1
        steps = length * shapes.steps
        shapes.values[:] += steps
        for columns, margins in zip(self._columns[1:], self.margins[1:], strict=True):
            add_shapes(team, columns, shapes.starts, steps, margins)
        self._history.append(shapes.values.copy())

    def body(self, rounds: int) -> Forest:
        values = self._history[min(rounds, len(self._history) - 1)]
        return forest_of(values - self._history[0], self._covers, self._cuts)

    def _set_penalties(self, iteration: int) -> None:
        """Settings count in average rows, so that the scale of weights and labels is no matter."""
        params, shapes = self.params, self._shapes
        mass = float(self._cycle.totals[:, 1].mean())
        row = mass / self.training_rows
        ridge = max(params.reg_lambda, _LEAST_RIDGE) * row
        self._cycle = self._cycle._replace(ridge=ridge)
        if params.smoothing is not None:
            shapes.strengths[:] = np.where(shapes.is_numeric, params.smoothing * row, ridge)
        elif not iteration:
            first = _FIRST_SMOOTHING * mass, _FIRST_RIDGE * row
            shapes.strengths[:] = np.where(shapes.is_numeric, *first)

    def _noise(self, pairs: Array) -> float:
        """The dispersion: the variance of a sum of gradients, for each unit of its hessian."""
        labels = self.problem.labels.y
        is_classifier = self.problem.loss.is_classification and not self.params.obj
        if is_classifier and (labels == np.floor(labels)).all():
            # Known for classes, where an estimate would fall to zero as they came apart.
            return float(np.square(self.weight).sum() / self.weight.sum())
        gradients = as_floats(pairs)[..., 0]
        squares = _dot(gradients, gradients)
        fitted = self._shapes.freedoms.sum() / self.outputs / self.training_rows
        return float(squares / self._cycle.totals[:, 1].sum() / max(1 - fitted, 0.1))

    def _bend(self, gradients: Array) -> None:
        """Make the cycle's step conjugate to the last one.

        Plain cycles creep where features are correlated, each undoing part of the others' work.
        """
        last, shapes, moved = self._last, self._shapes, self._cycle.moved
        if last is None:
            return
        change = gradients - last.gradients
        overlap = _dot(change, moved) + _dot(last.step_pulls, shapes.steps)
        curvature = _dot(change, last.moved) + _dot(last.step_pulls, last.steps)
        if not overlap < 0 < curvature:
            return
        for part, earlier in zip((moved, shapes.steps, shapes.step_pulls), last[1:], strict=True):
            part -= overlap / curvature * earlier

    def _search(self, team: Team, iteration: int, least_gain: float) -> float:
        """Move the training margins along the step, halved while it overshoots by much.

        Returns the length, or 0 if there is nothing to gain. Only slopes are needed, so a user's
        objective is served as well.
        """
        moved, shapes, margins = self._cycle.moved, self._shapes, self.margins[0]
        pull, stiffness = _dot(shapes.pulls, shapes.steps), _dot(shapes.step_pulls, shapes.steps)

        def slope(length: float) -> float:
            pairs = self.derivatives(team, margins + length * moved, iteration)
            return _dot(as_floats(pairs)[..., 0], moved) + pull + length * stiffness

        fall, longest = -_dot(as_floats(self.gradients.pairs)[..., 0], moved) - pull, np.inf
        if not np.isfinite(fall):
            raise ValueError(NOT_FINITE)
        if self.problem.loss.link is not Link.IDENTITY:
            longest = _LONGEST_STEP / np.abs(moved).max(where=self.weight > 0, initial=1e-9)
        length = min(self.params.eta, longest)
        if self._last is not None and fall > 0:
            # Conjugate steps need the line's minimum, which a secant all but finds.
            rise = fall + slope(length)
            if rise < np.inf:
                length = min(length * fall / max(rise, fall / _MOST_STRETCH), longest)
        while length * fall > least_gain:
            if slope(length) <= fall / 2:
                margins += length * moved
                return length
            length /= 2
        self.derivatives(team, margins, iteration)
        return 0.0


def _dot(left: Array, right: Array) -> float:
    """Without BLAS, whose sums depend on its threads."""
    return float(np.einsum("ij,ij->", left, right, dtype=np.float64))


def _shares(covers: Array, starts: Array) -> Array:
    """Each bin's share of the rows in which its feature is not missing."""
    present = covers.copy()
    present[starts[:-1]] = 0
    totals = np.repeat(np.add.reduceat(present, starts[:-1]), np.diff(starts))
    return np.asarray(present / np.where(totals > 0, totals, 1))
