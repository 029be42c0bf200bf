"""The training loop: one fit or all the folds of a cross-validation, round by round."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from boosting.jit.team import assemble
from boosting.metrics.direction import ideal_predictions, maximize_by_trial
from boosting.metrics.names import has_direction
from boosting.params import Params
from boosting.threads import thread_count
from boosting.training.state import TrainingState, metrics_of

_CELLS_PER_THREAD = 20_000  # A smaller share of a table does not pay for another thread.


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each round. It stops training by returning True."""

    iteration: int
    num_round: int
    scores: dict[str, float]  # Named like "validation_0-rmse"; in `cv`, the mean of the folds.


Callback = Callable[[Progress], bool | None]
TakeTurn = Callable[[int], None]  # Brings the fits nearer to this many rounds.


def checked_callbacks(given: Any) -> list[Callback]:
    callbacks = list(given) if isinstance(given, list | tuple) else [given]
    if not all(map(callable, callbacks)):
        raise ValueError(f"callbacks must be functions of a boosting.Progress, not {given!r}")
    return callbacks


def print_every(rounds: int) -> Callback:
    """A callback that prints the scores."""

    def report(progress: Progress) -> None:
        if progress.iteration % rounds == 0 or progress.iteration == progress.num_round - 1:
            scores = (f"{name}:{score:.5f}" for name, score in progress.scores.items())
            print(f"[{progress.iteration}]", *scores, sep="\t")

    return report


class EarlyStopping:
    """Follows the mean scores of the fits, and decides when to stop and which round was best."""

    def __init__(self, params: Params, names: list[str], callbacks: Sequence[Callback]) -> None:
        self.history: list[list[float]] = []
        self.kept_rounds = 0
        self.best_score: float | None = None
        self.last_round = params.num_round  # No fit needs to go beyond this, as things stand.
        self._params, self._names, self._callbacks = params, names, callbacks
        maximize = metrics_of(params)[-1].maximize if params.maximize is None else params.maximize
        self._sign = -1 if maximize else 1
        self._set_last_round()

    def record(self, scores: list[float]) -> None:
        self.history.append(scores)
        patience, best = self._params.early_stopping_rounds, self.best_score
        if not patience or best is None or math.isnan(best) or self._sign * (scores[-1] - best) < 0:
            self.kept_rounds, self.best_score = len(self.history), scores[-1] if scores else None
            self._set_last_round()
        named = dict(zip(self._names, scores, strict=True))
        progress = Progress(len(self.history) - 1, self._params.num_round, named)
        if any([callback(progress) for callback in self._callbacks]):
            self.last_round = len(self.history)

    def _set_last_round(self) -> None:
        if patience := self._params.early_stopping_rounds:
            self.last_round = min(self._params.num_round, max(1, self.kept_rounds) + patience)


def boost(
    fits: list[TrainingState], params: Params, callbacks: Sequence[Callback]
) -> EarlyStopping:
    """Run the fits side by side, in short turns.

    The calling thread only watches, so it can run the callbacks and answer Ctrl-C at once.
    """
    names = [f"{w.name}-{metric.name}" for w in fits[0].watches for metric in metrics_of(params)]
    if params.early_stopping_rounds and params.maximize is None:
        params = replace(params, maximize=_is_maximized(params, fits))
    printers = [print_every(1)] if params.verbosity > 1 else []
    referee = EarlyStopping(params, names, [*checked_callbacks(callbacks or ()), *printers])
    with _turns(fits, params) as take_turn:
        while len(referee.history) < referee.last_round:
            take_turn(referee.last_round)
            finished = min(len(fit.scores) for fit in fits)
            while (done := len(referee.history)) < min(finished, referee.last_round):
                columns = zip(*(fit.scores[done] for fit in fits), strict=True)
                referee.record([math.fsum(column) / len(fits) for column in columns])
    return referee


def _is_maximized(params: Params, fits: list[TrainingState]) -> bool:
    """The direction of the metric that decides early stopping."""
    metric = metrics_of(params)[-1]
    if not params.eval_metric or has_direction(params.eval_metric[-1]):
        return metric.maximize
    for fit in fits:  # A small fold may have too little variety to tell.
        truth, outputs = fit.deciding_truth, fit.booster.outputs
        ideal = ideal_predictions(truth.y, outputs if outputs > 1 else 0)
        if (found := maximize_by_trial(metric, truth.y, ideal, truth.weight)) is not None:
            return found
    metric.score(truth, ideal)  # If it is broken, its own error says more.
    raise ValueError(
        f"Early stopping cannot tell whether a higher {metric.name} is better, since right "
        "predictions score neither above wrong ones nor below. Set maximize to True or False."
    )


def _turns(fits: list[TrainingState], params: Params) -> AbstractContextManager[TakeTurn]:
    if params.device == "cuda":
        from boosting.cuda.session import turns_on_gpu

        return turns_on_gpu(fits)
    if params.device == "auto":
        logging.getLogger("boosting").info("device=auto chose the CPU.")
    return _turns_on_threads(fits, thread_count(params.nthread))


@contextmanager
def _turns_on_threads(fits: list[TrainingState], threads: int) -> Iterator[TakeTurn]:
    features = fits[0].problem.features[0]
    useful = features.rows * len(features.schema) // _CELLS_PER_THREAD
    team_size = max(1, min(threads // len(fits), useful))
    with ThreadPoolExecutor(min(threads, len(fits))) as pool, ExitStack() as stack:
        teams = {fit: stack.enter_context(assemble(team_size)) for fit in fits}
        running: dict[Future[None], TrainingState] = {}

        def take_turn(limit: int) -> None:
            for fit in sorted(fits, key=lambda fit: len(fit.scores)):
                if fit not in running.values() and len(fit.scores) < limit:
                    running[pool.submit(fit.advance, teams[fit], limit)] = fit
            for turn in wait(running, return_when=FIRST_COMPLETED).done:
                del running[turn]
                turn.result()

        yield take_turn
