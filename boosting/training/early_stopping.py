"""The training loop, which decides when to stop and which round to keep, for any back end."""

import math
from collections.abc import Sequence
from dataclasses import replace

from boosting.backends.base import Backend, TakeTurn, curves_of
from boosting.metrics.direction import ideal_predictions, maximize_by_trial
from boosting.model.data import Curves
from boosting.params import Params
from boosting.problem import Problem, Scores
from boosting.training.callbacks import Callback, Progress, checked_callbacks, print_every

__all__ = ["EarlyStopping", "Scores", "kept_rounds"]


class EarlyStopping:
    """Follows the folds' mean scores on these eval sets. The last metric on the last set decides.

    Without `early_stopping_rounds` it keeps every round, and only a callback can stop it.
    """

    def __init__(
        self, params: Params, eval_sets: Sequence[str], callbacks: Sequence[Callback] = ()
    ) -> None:
        self.history: Scores = []
        self.kept_rounds = 0
        self.best_score: float | None = None
        self._params, self._eval_sets, self._callbacks = params, eval_sets, callbacks
        metrics = params.metrics
        self._names = [f"{name}-{metric.name}" for name in eval_sets for metric in metrics]
        maximize = metrics[-1].maximize if params.maximize is None else params.maximize
        self._sign = -1 if maximize else 1
        self._is_interrupted = False

    @property
    def curves(self) -> Curves:
        return curves_of(self._params, self._eval_sets, self.history)

    def run(self, scores: Sequence[Scores], take_turn: TakeTurn) -> None:
        """Train to the end. `take_turn(rounds)` brings each fold's `scores` nearer to that many."""
        while self._remaining() > 0:
            take_turn(len(self.history) + self._remaining())
            while self._remaining() > 0 and (done := len(self.history)) < min(map(len, scores)):
                columns = zip(*(own[done] for own in scores), strict=True)
                self._record([math.fsum(column) / len(scores) for column in columns])

    def _remaining(self) -> int:
        """The rounds that are still needed, unless one of them is the best so far."""
        last, patience = self._params.num_round, self._params.early_stopping_rounds
        if patience:
            last = min(last, max(1, self.kept_rounds) + patience)
        return 0 if self._is_interrupted else last - len(self.history)

    def _record(self, scores: list[float]) -> None:
        self.history.append(scores)
        patience, best = self._params.early_stopping_rounds, self.best_score
        if not patience or best is None or math.isnan(best) or self._sign * (scores[-1] - best) < 0:
            self.kept_rounds, self.best_score = len(self.history), scores[-1] if scores else None
        named = dict(zip(self._names, scores, strict=True))
        progress = Progress(len(self.history) - 1, self._params.num_round, named)
        self._is_interrupted = any([callback(progress) for callback in self._callbacks])


def kept_rounds(params: Params, scores: Scores) -> int:
    """How many rounds early stopping would have kept, had it seen these scores of one eval set."""
    stopping = EarlyStopping(replace(params, num_round=len(scores)), ["valid"])
    stopping.run([scores], lambda _: None)
    return stopping.kept_rounds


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
