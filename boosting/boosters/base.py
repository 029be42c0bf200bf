"""What the CPU's back end asks of a booster, and the gradients that every booster has."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from boosting.arrays import Array, aligned, padded
from boosting.growers.gradients import Targets, TreeBatch, as_floats, fill_gradients_kernel
from boosting.jit.team import Team
from boosting.model.data import Body
from boosting.objectives.registry import GIVEN, SOFTMAX, code_of
from boosting.params import Params
from boosting.problem import Problem
from boosting.table.labels import finite_numbers

_BATCH_CLASSES = 8  # Many classes take turns with the memory for their gradients.
_KINK_WIDTH = 0.1  # As a share of the median absolute error.


class Booster(ABC):
    def __init__(self, problem: Problem) -> None:
        self.problem, self.params = problem, problem.params
        self.margins, self.outputs = problem.margins, problem.outputs
        self.gradients = Gradients(problem)

    @abstractmethod
    def step(self, team: Team, iteration: int) -> None:
        """Make round `iteration`, counted from 0, and bring all margins up to date."""

    def advance(self, team: Team, iteration: int, most: int) -> Iterator[list[Array]]:
        """Make up to `most` rounds, in a moment. Yields the eval sets' margins after each."""
        self.step(team, iteration)
        yield [self.problem.margins_of(each.table, each.rows) for each in self.problem.eval_sets]

    @abstractmethod
    def body(self, rounds: int) -> Body:
        """What had been learnt after `rounds` steps, even if more were made since."""


def batch_size(params: Params, outputs: int) -> int:
    """How many outputs have their gradients in memory at a time."""
    is_softmax = code_of(params.loss) == SOFTMAX
    are_apart = params.grows_trees and params.multi_strategy == "one_output_per_tree"
    in_batches = is_softmax and are_apart and outputs > 2 * _BATCH_CLASSES
    return _BATCH_CLASSES if in_batches else outputs


class Gradients:
    """The objective's derivatives on a problem's training rows."""

    def __init__(self, problem: Problem) -> None:
        params, labels, (outputs, size) = problem.params, problem.labels, problem.margins[0].shape
        code = code_of(problem.loss)
        self.pairs = aligned((batch_size(params, outputs), size), np.int64)
        self.normalisers = aligned((2, size if code == SOFTMAX else 0), np.float64)
        self._problem = problem
        self.targets = Targets(
            code,
            problem.loss.setting,
            problem.units.kink_width,
            padded(labels.y),
            np.empty(0) if problem.weight is None else padded(problem.weight),
            np.packbits(padded(problem.training, bool), bitorder="little"),
            params.subsample if params.grows_trees else 1.0,
            params.seed,
        )
        self._derive = self._from_user if params.obj else None
        if code == GIVEN and not params.obj:
            from boosting.objectives.lambdamart import PairwiseDerivatives

            self._derive = PairwiseDerivatives(problem.loss, labels, problem.training)

    def at(self, team: Team, margins: Array, iteration: int, first_output: int = 0) -> Array:
        """`pairs`, freshly filled as `growers.gradients` describes, from that output on."""
        first, second = self._derive(team, margins) if self._derive else (margins, margins)
        batch = TreeBatch(self._problem.first_tree(iteration), first_output, self.normalisers)
        fill_gradients_kernel(team, self.targets, first, second, batch, self.pairs)
        if first_output:  # The last batch may not be full.
            self.pairs[len(margins) - first_output :] = 0
        return self.pairs

    def _from_user(self, team: Team, margins: Array) -> tuple[Array, Array]:
        rows, function = np.flatnonzero(self._problem.training), self._problem.params.obj
        assert function
        given = margins[0, rows] if len(margins) == 1 else margins[:, rows].T
        result = np.zeros((2, *margins.shape))
        gradient, hessian = function(self._problem.labels.y[rows], given)
        named = {"gradient": gradient, "hessian": hessian}
        for target, (name, values) in zip(result, named.items(), strict=True):
            if np.size(values) != given.size:
                raise ValueError(
                    f"The objective's {name} has shape {np.shape(values)}, not {given.shape}"
                )
            shaped = np.reshape(values, given.shape)
            target[:, rows] = finite_numbers(shaped, f"The objective's {name}", len(rows), True).T
        if (result[1] < 0).any():
            raise ValueError("The objective's hessian must not be negative")
        return result[0], result[1]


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
