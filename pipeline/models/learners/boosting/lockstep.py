"""The folds of one boosted model train side by side and stop at one round, whatever boosts them.

Trainers advance their folds a stretch at a time, here or on several workers, and return the scores.
The engine's early stopping reads their mean on the driver, so it decides as in `boosting.cv`.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

import boosting
from boosting.problem import Scores
from boosting.training.cross_validation import cv_stopping
from pipeline.evaluation.nested_selection import selection_folds
from pipeline.executors.local import Executor, Result
from pipeline.models.learner import TrainingJob
from pipeline.models.learners.boosting.early_stopping import held_out_rounds, with_stopping_metric
from pipeline.models.params import layered
from pipeline.models.results import SeedResult, combined
from pipeline.settings.models import ModelParams

# Rounds in a stretch: enough to pay for the trip, and few enough for `on_round` to stop them.
_FEWEST, _MOST_WATCHED = 16, 100


class RoundTrainer(Protocol):
    def train(self, rounds: int) -> list[Scores]:
        """Bring each of its splits to so many rounds, and return each one's scores so far."""


class Ending(NamedTuple):
    rounds: int  # that predict test
    scored: int  # that every split has made
    best_score: float | None


Trainer = TypeVar("Trainer", bound=RoundTrainer)
Begin = Callable[[list[int]], Trainer]  # On a worker, for its splits.
# A result for each of a trainer's splits, which predicts its own rows after the given rounds.
Finish = Callable[[Trainer, TrainingJob, dict[int, int], Ending], list[SeedResult]]


def each_seed(
    job: TrainingJob, train: Callable[[TrainingJob, int], SeedResult]
) -> list[SeedResult]:
    """`train` is told how far its seed lies after the first."""

    def one_seed(offset: int, part: Executor) -> SeedResult:
        on_round = None if offset and part.is_remote else job.on_round  # Seeds run at once.
        own = replace(job, on_round=on_round, executor=part)
        return job.cached(partial(train, own), offset)

    return job.executor.map(one_seed, range(job.spec.seeds))


def with_chosen_rounds(
    job: TrainingJob,
    params: ModelParams,
    cross_validate: Callable[[TrainingJob, ModelParams, list[int]], SeedResult],
    refit: Callable[[TrainingJob, ModelParams, np.ndarray], SeedResult],
) -> SeedResult:
    """One seed: the splits that choose the rounds, then any lone fold and refit with as many."""
    start, plan = time.perf_counter(), job.data.plan
    params = with_stopping_metric(params, job.data)
    parts = [tuned := cross_validate(job, params, plan.tuning)]
    unwatched = dict.fromkeys(["early_stopping_rounds", "eval_metric", "maximize"])
    fixed = layered(params, unwatched, {"num_round": tuned.rounds})
    if plan.inner is not None:
        parts.insert(0, cross_validate(replace(job, on_round=None), fixed, [0]))
    if job.predicts_test and plan.final is not None:
        parts.append(job.executor.call(refit, job.for_worker(), fixed, plan.final))
    seconds = time.perf_counter() - start
    return replace(combined(parts), seconds=seconds, rounds=tuned.rounds, curves=tuned.curves)


def cross_validate_in_step(
    job: TrainingJob,
    params: boosting.Params,
    splits: list[int],
    begin: Begin[Trainer],
    finish: Finish[Trainer],
    *,
    waits_for_each: bool = False,  # Whether to go on until each split's selection folds stop too.
) -> SeedResult:
    """Test is predicted after the rounds that all splits chose, and a split after the others'."""
    executor, on_round, plan = job.executor, job.on_round, job.data.plan
    groups = np.array_split(splits, min(executor.width, len(splits)))
    actors = [(executor.actor(), group.tolist()) for group in groups]
    scores: list[Scores] = [[] for _ in splits]

    def on_each_split(task: Callable[..., list[Result]], *arguments: object) -> list[Result]:
        answers = executor.map(lambda actor, _: actor[0](task, begin, actor[1], *arguments), actors)
        return [each for answer in answers for each in answer]

    def take_turn(limit: int) -> None:
        if (done := len(scores[0])) >= limit:
            return
        limit = min(limit, done + _MOST_WATCHED) if on_round else limit
        limit = min(max(limit, done + _FEWEST), params.num_round)
        for own, more in zip(scores, on_each_split(_advance, done, limit), strict=True):
            own += more

    stopping = cv_stopping(params, [on_round] if on_round else [])
    stopping.run(scores, take_turn)
    scored = len(stopping.history)
    for split in splits if waits_for_each and params.early_stopping_rounds else []:
        others = cv_stopping(params, [])
        others.run([scores[splits.index(n)] for n in selection_folds(plan, split)], take_turn)
        scored = max(scored, len(others.history))
    own = held_out_rounds(params, plan, splits, [np.array(each[:scored]) for each in scores])
    ending = Ending(stopping.kept_rounds, scored, stopping.best_score)
    counts = dict(zip(splits, own, strict=True))
    parts = on_each_split(_finish, finish, job.for_worker(), counts, ending)
    return replace(combined(parts), rounds=ending.rounds, curves=stopping.curves.get("valid", {}))


def _advance(
    kept: dict[str, Trainer], begin: Begin[Trainer], splits: list[int], done: int, limit: int
) -> list[Scores]:
    """Training is deterministic, so a worker that takes over starts again and arrives here too."""
    if not kept:
        kept["trainer"] = begin(splits)
    return [scores[done:limit] for scores in kept["trainer"].train(limit)]


def _finish(
    kept: dict[str, Trainer],
    begin: Begin[Trainer],
    splits: list[int],
    finish: Finish[Trainer],
    job: TrainingJob,
    own_rounds: dict[int, int],
    ending: Ending,
) -> list[SeedResult]:
    _advance(kept, begin, splits, 0, ending.scored)
    return finish(kept["trainer"], job, {split: own_rounds[split] for split in splits}, ending)
