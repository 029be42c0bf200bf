"""A search over one model's parameters.

It keeps no state of its own. The sampler is seeded and each trial's outcome is in the stage cache,
so the same search again passes through its finished trials at once, and goes on from there.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

import boosting
from boosting.fit import metrics_of
from pipeline.dataset import Dataset
from pipeline.display import ProgressBar
from pipeline.errors import UserError, blaming
from pipeline.experiment import Experiment
from pipeline.fingerprints import digest, own_code
from pipeline.functions import name_or_function
from pipeline.models import Recipe, _identity, check_model, validate_model
from pipeline.search.pruning import is_hopeless
from pipeline.search.space import (
    LINEAR_SPACE,
    TREE_SPACE,
    Space,
    grid_points,
    grid_size,
    read_space,
)
from pipeline.search.subject import Subject
from pipeline.settings.search import Tuning

logger = logging.getLogger(__name__)

_TRIALS, _ROUNDS, _PATIENCE = 30, 5000, 50


@dataclass(frozen=True, eq=False)
class Trial:
    params: dict[str, Any]  # what it changes in the current config
    state: str  # "complete", "pruned" or "failed"
    score: float | None = None
    rounds: int | None = None  # that it ran, the wait for early stopping included
    seconds: float | None = None
    loss: float = math.inf  # the best of its learning curve, as something to minimise
    error: str = ""
    valid: list[np.ndarray] = field(default_factory=list, repr=False)


class _Hopeless(Exception):
    pass


class _OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Search:
    """What to try, checked before any data is read."""

    subject: Subject
    space: Space
    fixed: dict[str, Any]  # in every trial but the first, which is the current config
    trials: int

    @classmethod
    def of(cls, subject: Subject, tune: Tuning) -> "Search":
        space = read_space(tune.space or _default_space(subject))
        fixed: dict[str, Any] = {}
        rounds = tune.max_rounds or (None if tune.space else _ROUNDS)
        if rounds and (engine := _engine_params(subject.recipe)):
            patience = max(engine.early_stopping_rounds, _PATIENCE)  # A small eta needs it.
            fixed = {"num_round": rounds, "early_stopping_rounds": patience}
        elif rounds:
            raise UserError(f"tune.max_rounds is for boosted models, and {subject.name} is not.")
        trials = tune.trials or _TRIALS
        if tune.method == "grid":
            size = grid_size(space, tune.points)
            trials = size if tune.space and not tune.trials else min(trials, size)
        for name, values in space.items():
            with blaming(f"tune.space.{name}"):
                for value in values.points(2):
                    subject.with_params({name: value})
        return cls(subject, space, fixed, trials)

    def check(self, data: Dataset) -> None:
        """Also that the model has each parameter, which only an estimator itself can say."""
        name = self.subject.name
        check_model(name, self.subject.recipe, data)
        for key, values in self.space.items():
            with blaming(f"tune.space.{key}"):
                check_model(
                    name, self.subject.with_params({key: values.points(2)[-1]}).recipe, data
                )


class Tuner:
    def __init__(self, search: Search, experiment: Experiment, data: Dataset, bar: ProgressBar):
        self._search, self._experiment, self._data, self._bar = search, experiment, data, bar
        self._tune = experiment.settings.tune
        self._sign = -1 if experiment.scorer.metric.maximize else 1
        self._deadline = math.inf
        metric = name_or_function("competition.metric", experiment.settings.competition.metric)
        code = own_code("boosting", "pipeline/models", "pipeline/search")
        self._study = digest(code, data.digest, experiment.scorer.target, metric)
        self.trials: list[Trial] = []
        self.best = 0  # the winner's place among the trials; the first wins a tie

    def run(self) -> None:
        start = time.monotonic()
        self._bar.start_stage("the current config")
        self.trials.append(self._outcome({}))
        self._deadline = start + 60 * (self._tune.minutes or math.inf)
        for params, tell in islice(self._proposals(), self._search.trials):
            number = len(self.trials)
            best = self.trials[self.best].score
            self._bar.start_stage(f"trial {number} of {self._search.trials} (best {best:.5f})")
            try:
                trial = self._outcome(params)
            except _OutOfTime:
                return
            except Exception as error:  # Any estimator may be tuned, and fail in any way.
                logger.warning("Trial %d failed with %s: %s", number, params, error)
                trial = Trial(params, "failed", error=str(error) or type(error).__name__)
            tell(trial)
            if trial.score is not None and self._sign * (trial.score - (best or 0)) < 0:
                self.best = number
            self.trials.append(trial if self.best == number else replace(trial, valid=[]))

    def _proposals(self) -> Iterator[tuple[dict[str, Any], Callable[[Trial], None]]]:
        """Parameters, each with the function to tell how they did."""
        space, seed = self._search.space, self._experiment.settings.seed
        if self._tune.method == "grid":
            for point in grid_points(space, self._tune.points, seed):
                yield point, lambda _: None
            return
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        samplers = {"random": optuna.samplers.RandomSampler, "tpe": optuna.samplers.TPESampler}
        study = optuna.create_study(sampler=samplers[self._tune.method](seed=seed))

        def tell(trial: Trial) -> None:
            if trial.score is not None:
                study.tell(asked, self._sign * trial.score)
            else:  # TPE ranks these below every complete trial, and so learns to avoid them.
                asked.report(trial.loss, 0)
                study.tell(asked, state=TrialState.PRUNED)

        while True:
            asked = study.ask()
            yield {name: values.draw(name, asked) for name, values in space.items()}, tell

    def _outcome(self, params: dict[str, Any]) -> Trial:
        subject, to_beat = self._search.subject, math.inf
        recipe = subject.recipe
        if self.trials:
            recipe = subject.with_params(self._search.fixed, params).recipe
            if self._tune.prune and not {"eval_metric", "objective"} & set(params):
                to_beat = self.trials[self.best].loss
        key = [self._study, _identity(recipe), recipe.seeds, params, to_beat]
        return self._experiment.cache.get(
            "trial", key, lambda: self._train(params, recipe, to_beat)
        )

    def _train(self, params: dict[str, Any], recipe: Recipe, to_beat: float) -> Trial:
        start, engine = time.monotonic(), _engine_params(recipe)
        losses: list[float] = []

        def check_time() -> None:
            if time.monotonic() > self._deadline:
                raise _OutOfTime

        def on_round(state: boosting.Progress) -> None:
            self._bar.show_round(state)
            check_time()
            # The curve is the first seed's. It counts its rounds from 0 again for the others.
            if engine and state.scores and state.iteration == len(losses):
                score = [*state.scores.values()][-1]
                losses.append(min([*losses[-1:], -score if maximize else score]))
                if is_hopeless(losses, state.num_round, to_beat):
                    raise _Hopeless

        maximize = engine and metrics_of(engine)[-1].maximize
        check_time()
        try:
            # The trial is cached as a whole, as cached predictions would come without a curve.
            no_cache = replace(self._experiment.cache, limit=0)
            valid = validate_model(recipe, self._data, no_cache, on_round)
            score = float(np.mean(self._experiment.scorer.fold_scores(valid)))
            trial = Trial(params, "complete", score, valid=valid)
        except _Hopeless:
            trial = Trial(params, "pruned")
        loss = losses[-1] if losses else math.inf
        seconds = time.monotonic() - start
        return replace(trial, rounds=len(losses) or None, seconds=seconds, loss=loss)


def _engine_params(recipe: Recipe) -> boosting.Params | None:
    return boosting.Params.parse(recipe.params) if recipe.learner == "boosting" else None


def _default_space(subject: Subject) -> dict[str, Any]:
    engine = _engine_params(subject.recipe)
    if engine and (engine.grows_trees or engine.booster == "gblinear"):
        return TREE_SPACE if engine.grows_trees else LINEAR_SPACE
    raise UserError(
        f"Model {subject.name} has no default space. Give its parameters, as in "
        "'tune.space={NAME: [1, 2, 4], OTHER: {low: 0.1, high: 10.0, log: true}}'."
    )
