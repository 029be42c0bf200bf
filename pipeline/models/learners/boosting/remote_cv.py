"""The folds of one boosted model on several workers, which still stop at one round.

Workers advance their folds a stretch at a time and return the scores. The engine's early stopping
reads their mean on the driver, so it decides as it would in `boosting.cv`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import boosting
from boosting.training.cross_validation import FoldTrainer, cv_stopping
from boosting.training.early_stopping import Scores
from pipeline.executors.local import Executor, OnRound, Result
from pipeline.models.results import SeedResult

# Rounds in a stretch: enough to pay for the trip, and few enough for `on_round` to stop them.
_FEWEST, _MOST_WATCHED = 16, 100


class RemoteFolds(NamedTuple):
    """What a worker needs."""

    begin: Callable[[list[int]], FoldTrainer]  # for some splits
    finish: Callable[[int, boosting.Model, np.ndarray], SeedResult]  # a split, model, predictions


class Validated(NamedTuple):
    parts: list[SeedResult]  # one for each split
    rounds: int
    curves: dict[str, list[float]]


def cross_validate_remotely(
    params: boosting.Params,
    folds: RemoteFolds,
    splits: list[int],
    held_out_rounds: Callable[[list[np.ndarray]], list[int]],  # as `boosting.cv` takes it
    on_round: OnRound | None,
    executor: Executor,
) -> Validated:
    groups = np.array_split(splits, min(executor.width, len(splits)))
    seats = [(executor.seat(), group.tolist()) for group in groups]
    scores: list[Scores] = [[] for _ in splits]

    def on_each_split(task: Callable[..., list[Result]], *arguments: object) -> list[Result]:
        answers = executor.map(lambda seat, _: seat[0](task, folds, seat[1], *arguments), seats)
        return [each for answer in answers for each in answer]

    def take_turn(limit: int) -> None:
        done = len(scores[0])
        limit = min(limit, done + _MOST_WATCHED) if on_round else limit
        limit = min(max(limit, done + _FEWEST), params.num_round)
        for own, more in zip(scores, on_each_split(_advance, done, limit), strict=True):
            own += more

    stopping = cv_stopping(params, [on_round] if on_round else [])
    stopping.run(scores, take_turn)
    scored, rounds = len(stopping.history), stopping.kept_rounds
    curves = [np.array(own[:scored]) for own in scores]
    counts = dict(zip(splits, held_out_rounds(curves), strict=True))
    parts = on_each_split(_finish, rounds, counts, scored, stopping.best_score)
    return Validated(parts, rounds, stopping.curves.get("valid", {}))


def _advance(
    kept: dict[str, FoldTrainer], folds: RemoteFolds, splits: list[int], done: int, limit: int
) -> list[Scores]:
    """Training is deterministic, so a worker that takes over starts again and arrives here too."""
    if not kept:
        kept["trainer"] = folds.begin(splits)
    return [scores[done:limit] for scores in kept["trainer"].train(limit)]


def _finish(
    kept: dict[str, FoldTrainer],
    folds: RemoteFolds,
    splits: list[int],
    rounds: int,
    own_rounds: dict[int, int],  # after which each split predicts its own rows
    scored: int,
    best_score: float | None,
) -> list[SeedResult]:
    _advance(kept, folds, splits, scored, scored)
    trainer, parts = kept["trainer"], []
    for place, split in enumerate(splits):
        valid = trainer.predict_valid(place, own_rounds[split])
        parts.append(folds.finish(split, trainer.model(place, rounds, scored, best_score), valid))
    return parts
