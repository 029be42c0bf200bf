"""The folds of one boosted model on several workers, which still stop at one round.

Workers advance their folds a stretch at a time and return the scores. The engine's early stopping
reads their mean on the driver, so it decides as it would in `boosting.cv`.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

import boosting
from boosting.problem import Scores
from boosting.training.cross_validation import FoldTrainer, cv_stopping
from pipeline.executors.local import Result
from pipeline.models.learner import TrainingJob
from pipeline.models.learners.boosting.early_stopping import held_out_rounds
from pipeline.models.learners.boosting.model import BoostedModel
from pipeline.models.results import SeedResult, combined

# Rounds in a stretch: enough to pay for the trip, and few enough for `on_round` to stop them.
_FEWEST, _MOST_WATCHED = 16, 100

Begin = Callable[[list[int]], FoldTrainer]  # On a worker, for its splits.


def cross_validate_remotely(
    job: TrainingJob, params: boosting.Params, splits: list[int], begin: Begin
) -> SeedResult:
    executor, on_round = job.executor, job.on_round
    groups = np.array_split(splits, min(executor.width, len(splits)))
    actors = [(executor.actor(), group.tolist()) for group in groups]
    scores: list[Scores] = [[] for _ in splits]

    def on_each_split(task: Callable[..., list[Result]], *arguments: object) -> list[Result]:
        answers = executor.map(lambda actor, _: actor[0](task, begin, actor[1], *arguments), actors)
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
    own = held_out_rounds(params, job.data.plan, splits, [np.array(s[:scored]) for s in scores])
    counts, ending = dict(zip(splits, own, strict=True)), (rounds, scored, stopping.best_score)
    parts = on_each_split(_finish, job.for_worker(), counts, ending)
    return replace(combined(parts), rounds=rounds, curves=stopping.curves.get("valid", {}))


def _advance(
    kept: dict[str, FoldTrainer], begin: Begin, splits: list[int], done: int, limit: int
) -> list[Scores]:
    """Training is deterministic, so a worker that takes over starts again and arrives here too."""
    if not kept:
        kept["trainer"] = begin(splits)
    return [scores[done:limit] for scores in kept["trainer"].train(limit)]


def _finish(
    kept: dict[str, FoldTrainer],
    begin: Begin,
    splits: list[int],
    job: TrainingJob,
    own_rounds: dict[int, int],  # after which each split predicts its own rows
    ending: tuple[int, int, float | None],  # the rounds kept and scored, and the best score
) -> list[SeedResult]:
    _advance(kept, begin, splits, 0, ending[1])
    trainer, parts = kept["trainer"], []
    for place, split in enumerate(splits):
        valid = trainer.predict_valid(place, own_rounds[split])
        parts.append(job.result(split, BoostedModel(trainer.model(place, *ending)), [valid]))
    return parts
