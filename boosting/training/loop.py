"""The training loop: one model or all the folds of a cross-validation, on any back end."""

from collections.abc import Sequence
from dataclasses import replace

from boosting.backends.base import Backend
from boosting.metrics.direction import ideal_predictions, maximize_by_trial
from boosting.problem import Problem
from boosting.training.callbacks import Callback, checked_callbacks, print_every
from boosting.training.early_stopping import EarlyStopping


def boost(backend: Backend, callbacks: Sequence[Callback] = ()) -> EarlyStopping:
    """Make rounds until early stopping, a callback or `num_round` ends them."""
    params, eval_sets = backend.problems[0].params, backend.problems[0].eval_sets
    if params.early_stopping_rounds and params.maximize is None:
        params = replace(params, maximize=_is_maximized(backend.problems))
    callbacks = checked_callbacks(callbacks or ()) + [print_every(1)] * (params.verbosity > 1)
    stopping = EarlyStopping(params, [each.name for each in eval_sets], callbacks)
    with backend.turns() as take_turn:
        stopping.run(backend.scores, take_turn)
    return stopping


def _is_maximized(problems: Sequence[Problem]) -> bool:
    """The direction of the metric that decides early stopping."""
    metric = problems[0].params.metrics[-1]
    if metric.has_direction:
        return metric.maximize
    for problem in problems:  # A small fold may have too little variety to tell.
        truth, outputs = problem.eval_sets[-1].truth, problem.outputs
        ideal = ideal_predictions(truth.y, outputs if outputs > 1 else 0)
        if (found := maximize_by_trial(metric, truth.y, ideal, truth.weight)) is not None:
            return found
    metric.score(truth, ideal)  # If it is broken, its own error says more.
    raise ValueError(
        f"Early stopping cannot tell whether a higher {metric.name} is better, since right "
        "predictions score neither above wrong ones nor below. Set maximize to True or False."
    )
