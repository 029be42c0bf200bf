"""The folds of one boosted model on several workers, which still stop at one round.

Workers advance their folds a stretch at a time and return the scores. The engine's own referee
reads their mean on the driver, so it decides as it would in `boosting.cv`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import boosting
from boosting.training.cross_validation import held_out_predictions
from boosting.training.loop import Callback, EarlyStopping, boost
from boosting.training.state import TrainingState, metrics_of
from pipeline.executors.factory import Executor
from pipeline.models.learner import SeedResult

# Rounds in a stretch: enough to pay for the trip, and few enough for a callback to stop them.
_FEWEST, _MOST_WATCHED = 16, 100

Scores = list[list[float]]  # by round, then by metric


class Folds(NamedTuple):
    """What a worker needs. Both functions take a split's place first."""

    params: boosting.Params
    begin: Callable[[int], tuple[TrainingState, np.ndarray]]  # and the rows that it validates
    finish: Callable[[int, boosting.Model, np.ndarray], SeedResult]


class Validated(NamedTuple):
    parts: list[SeedResult]  # one for each split
    rounds: int
    curves: dict[str, list[float]]


def cross_validate_remotely(
    folds: Folds,
    splits: list[int],
    held_out_rounds: Callable[[list[Scores]], list[int]],  # as `boosting.cv` takes it
    on_round: Callback | None,
    executor: Executor,
) -> Validated:
    groups = np.array_split(splits, min(executor.width, len(splits)))
    seats = [(executor.seat(), group.tolist()) for group in groups]

    def on_each_split(task: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
        answers = executor.map(lambda seat, _: seat[0](task, folds, seat[1], *arguments), seats)
        return [each for answer in answers for each in answer]

    params = folds.params
    is_scored = params.eval_metric or params.early_stopping_rounds
    metrics = [metric.name for metric in metrics_of(params)] if is_scored else []
    stopping = EarlyStopping(
        params, [f"valid-{name}" for name in metrics], [on_round] if on_round else []
    )
    by_round: list[tuple[list[float], ...]] = []  # each split's scores
    while (done := len(stopping.history)) < stopping.last_round:
        limit = min(stopping.last_round, done + _MOST_WATCHED) if on_round else stopping.last_round
        limit = min(max(limit, done + _FEWEST), params.num_round)
        for scores in zip(*on_each_split(_advance, done, limit), strict=True):
            if len(stopping.history) < stopping.last_round:
                by_round.append(scores)
                stopping.record(
                    [math.fsum(each) / len(splits) for each in zip(*scores, strict=True)]
                )
    history = stopping.history
    counts = held_out_rounds([[each[n] for each in by_round] for n in range(len(splits))])
    own = dict(zip(splits, counts, strict=True))
    parts = on_each_split(_finish, stopping.kept_rounds, own, len(history), stopping.best_score)
    curves = {name: [row[place] for row in history] for place, name in enumerate(metrics)}
    return Validated(parts, stopping.kept_rounds, curves)


def _reach(
    kept: dict[str, Any], folds: Folds, splits: list[int], rounds: int
) -> list[tuple[TrainingState, np.ndarray]]:
    """Training is deterministic, so a worker that takes over starts again and arrives here too."""
    begun = kept.get("begun") or [folds.begin(split) for split in splits]
    kept["begun"] = begun
    until = replace(folds.params, num_round=rounds, early_stopping_rounds=0)
    boost([fit for fit, _ in begun], until, ())
    return begun


def _advance(
    kept: dict[str, Any], folds: Folds, splits: list[int], done: int, limit: int
) -> list[Scores]:
    return [fit.scores[done:limit] for fit, _ in _reach(kept, folds, splits, limit)]


def _finish(
    kept: dict[str, Any],
    folds: Folds,
    splits: list[int],
    rounds: int,
    own_rounds: dict[int, int],  # after which each split predicts its own rows
    scored: int,
    best_score: float | None,
) -> list[SeedResult]:
    parts = []
    for split, (fit, rows) in zip(splits, _reach(kept, folds, splits, scored), strict=True):
        valid = held_out_predictions(fit, fit.model(own_rounds[split], 0, None), rows)
        parts.append(folds.finish(split, fit.model(rounds, scored, best_score), valid))
    return parts
