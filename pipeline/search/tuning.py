"""A search over one model's parameters.

It keeps no state of its own. The sampler is seeded and each trial's outcome is in the stage cache,
so the same search again passes through its finished trials at once, and goes on from there.
"""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.trial import TrialState

import boosting
from boosting.training.loop import Callback
from pipeline.cache.fingerprints import digest, own_code
from pipeline.cache.stage_cache import Cache
from pipeline.errors import UserError, blaming
from pipeline.evaluation.comparison import Candidates
from pipeline.evaluation.nested_selection import advisers, best, held_out_score, unless_luck
from pipeline.executors.factory import LOCAL, ClusterError, Executor, open_executor
from pipeline.experiment import Experiment
from pipeline.featurize.dataset import Dataset
from pipeline.models.learners.boosting.early_stopping import with_stopping_metric
from pipeline.models.stage import ModelSpec, check_model, identity, validate_model
from pipeline.progress import ProgressBar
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
from pipeline.user_code.functions import name_or_function

logger = logging.getLogger(__name__)

_TRIALS, _ROUNDS, _PATIENCE = 30, 5000, 50
_BLIND_TRIALS = 10  # that TPE draws at random, before it has anything to learn from


@dataclass(frozen=True, eq=False)
class Trial:
    params: dict[str, Any]  # what it changes in the current config
    state: str  # "complete", "pruned" or "failed"
    score: float | None = None
    rounds: int | None = None  # that it ran, the wait for early stopping included
    seconds: float | None = None
    error: str = ""
    valid: list[np.ndarray] = field(default_factory=list, repr=False)
    # The best of its learning curve up to each round, as something to minimise.
    losses: list[float] = field(default_factory=list, repr=False)

    @property
    def loss(self) -> float:
        return self.losses[-1] if self.losses else math.inf


class _Begun(NamedTuple):
    params: dict[str, Any]
    tell: Callable[[Trial], None]
    to_beat: float  # as things stood then
    outcome: Future[Trial]


class _Hopeless(Exception):
    pass


class _OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class TuningPlan:
    """What to try, checked before any data is read."""

    subject: Subject
    space: Space
    fixed: dict[str, Any]  # in every trial but the first, which is the current config
    trials: int

    @classmethod
    def of(cls, subject: Subject, tune: Tuning) -> "TuningPlan":
        space = read_space(tune.space or _default_space(subject))
        fixed: dict[str, Any] = {}
        rounds = tune.max_rounds or (None if tune.space else _ROUNDS)
        if rounds and (engine := _engine_params(subject.spec)):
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
        check_model(name, self.subject.spec, data)
        for key, values in self.space.items():
            with blaming(f"tune.space.{key}"):
                check_model(name, self.subject.with_params({key: values.points(2)[-1]}).spec, data)


class Tuner:
    def __init__(self, search: TuningPlan, experiment: Experiment, data: Dataset, bar: ProgressBar):
        self._search, self._experiment, self._data, self._bar = search, experiment, data, bar
        self._tune = experiment.settings.tune
        self._sign = -1 if experiment.scorer.metric.maximize else 1
        self._deadline, self._lock = math.inf, Lock()
        metric = name_or_function("competition.metric", experiment.settings.competition.metric)
        code = own_code("boosting", "pipeline")
        self._study = digest(code, data.digest, experiment.scorer.target, metric)
        self.trials: list[Trial] = []
        self.best = 0  # the winner's place among the trials; the first wins a tie
        self.candidates = Candidates[int](experiment.scorer, lambda n: self.trials[n].valid)

    def run(self) -> None:
        with open_executor(self._experiment.settings) as executor:
            start = time.monotonic()
            self._bar.start_stage("the current config")
            self.trials.append(self._outcome({}, self._search.subject.spec, math.inf, executor))
            self._deadline = start + 60 * (self._tune.minutes or math.inf)
            with suppress(_OutOfTime):
                self._try_all(executor)

    def held_out_score(self) -> float:
        """Of each fold under the trial that the others prefer, if its lead is more than luck."""
        rivals = max(1, len(self.trials) - 1)
        return held_out_score(
            self.candidates,
            lambda splits: unless_luck(self.candidates, self._leader(splits), 0, splits, rivals),
        )

    def _leader(self, splits: list[int]) -> int:
        return best(
            self.candidates, [n for n, each in enumerate(self.trials) if each.valid], splits
        )

    def _forget_losers(self) -> None:
        """Predictions are large, and are needed only of the trials that lead on some folds."""
        plan = self._experiment.plan
        leaders = {self._leader(advisers(plan, split)) for split in range(len(plan.folds))}
        for number, trial in enumerate(self.trials):
            if number not in {0, self.best, *leaders}:
                self.trials[number] = replace(trial, valid=[])

    def _try_all(self, executor: Executor) -> None:
        """Trials may run side by side, but are judged in order, so that timing decides nothing."""
        proposals, begun = islice(self._proposals(), self._search.trials), deque[_Begun]()
        while (number := len(self.trials)) <= self._search.trials:
            score = self.trials[self.best].score
            self._bar.start_stage(f"trial {number} of {self._search.trials} (best {score:.5f})")
            at_once = self._at_once(number, executor)
            for params, tell in islice(proposals, max(0, at_once - len(begun))):
                to_beat = self._to_beat(params)
                job = partial(self._attempt, params, to_beat)
                begun.append(_Begun(params, tell, to_beat, executor.start(job, at_once)))
            trial = self._judged(first := begun.popleft(), executor)
            if trial.state == "failed":
                logger.warning("Trial %d failed with %s: %s", number, trial.params, trial.error)
            first.tell(trial)
            if trial.score is not None and self._sign * (trial.score - (score or 0)) < 0:
                self.best = number
            self.trials.append(trial)
            self._forget_losers()

    def _at_once(self, number: int, executor: Executor) -> int:
        """How many trials, from this one on, may be under way."""
        if not executor.is_remote:
            return 1
        # Trials differ in length, and workers should not wait for the earliest to be judged.
        most = min(2 * executor.slots, self._search.trials + 1 - number)
        if self._tune.method != "tpe":
            return most
        blind = min(most, _BLIND_TRIALS + 1 - number)
        return max(blind, self._experiment.settings.executor.trials)

    def _judged(self, begun: _Begun, executor: Executor) -> Trial:
        """As if it had begun now, against the best of all the trials before it."""
        trial, to_beat = begun.outcome.result(), self._to_beat(begun.params)
        if to_beat == begun.to_beat:
            return trial
        if trial.losses and (engine := _engine_params(self._spec(trial.params))):
            for done in range(1, len(trial.losses) + 1):
                if is_hopeless(losses := trial.losses[:done], engine.num_round, to_beat):
                    return Trial(trial.params, "pruned", None, done, trial.seconds, losses=losses)
        return (
            trial if trial.state == "complete" else self._attempt(trial.params, to_beat, executor)
        )

    def _proposals(self) -> Iterator[tuple[dict[str, Any], Callable[[Trial], None]]]:
        """Parameters, each with the function to tell how they did."""
        space, seed = self._search.space, self._experiment.settings.seed
        if self._tune.method == "grid":
            for point in grid_points(space, self._tune.points, seed):
                yield point, lambda _: None
            return
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        tpe = partial(optuna.samplers.TPESampler, n_startup_trials=_BLIND_TRIALS)
        samplers: dict[str, Any] = {"random": optuna.samplers.RandomSampler, "tpe": tpe}
        study = optuna.create_study(sampler=samplers[self._tune.method](seed=seed))

        def tell(asked: optuna.Trial, trial: Trial) -> None:
            if trial.score is not None:
                study.tell(asked, self._sign * trial.score)
            else:  # TPE ranks these below every complete trial, and so learns to avoid them.
                asked.report(trial.loss, 0)
                study.tell(asked, state=TrialState.PRUNED)

        while True:
            asked = study.ask()
            point = {name: values.draw(name, asked) for name, values in space.items()}
            yield point, partial(tell, asked)

    def _spec(self, params: dict[str, Any]) -> ModelSpec:
        with self._lock:  # Users' files are loaded again for each recipe.
            return self._search.subject.with_params(self._search.fixed, params).spec

    def _to_beat(self, params: dict[str, Any]) -> float:
        is_pruned = self._tune.prune and not {"eval_metric", "objective"} & set(params)
        return self.trials[self.best].loss if is_pruned else math.inf

    def _attempt(self, params: dict[str, Any], to_beat: float, executor: Executor) -> Trial:
        try:
            return self._outcome(params, self._spec(params), to_beat, executor)
        except (_OutOfTime, ClusterError):
            raise
        except Exception as error:  # Any estimator may be tuned, and fail in any way.
            return Trial(params, "failed", error=str(error) or type(error).__name__)

    def _outcome(
        self, params: dict[str, Any], spec: ModelSpec, to_beat: float, executor: Executor
    ) -> Trial:
        def compute() -> Trial:
            if (seconds := self._deadline - time.monotonic()) < 0:
                raise _OutOfTime
            train = partial(_train, params, spec.on_threads(executor.threads), self._data)
            if executor.is_remote and executor.width == 1:
                trial = executor.call(train, to_beat, seconds)
            else:
                trial = train(to_beat, seconds, executor.rounds(self._bar), executor)
            if trial.state == "pruned":
                return trial
            score = float(np.mean(self._experiment.scorer.fold_scores(trial.valid)))
            return replace(trial, score=score)

        key = [self._study, identity(spec), spec.seeds, params, to_beat]
        return self._experiment.cache.get("trial", key, compute)


def _train(
    params: dict[str, Any],
    spec: ModelSpec,
    data: Dataset,
    to_beat: float,
    seconds: float,  # that are left, since a worker has a clock of its own
    show: Callback | None = None,
    executor: Executor = LOCAL,
) -> Trial:
    """Not yet scored."""
    start, engine = time.monotonic(), _engine_params(spec)
    losses: list[float] = []
    calls = count()

    def on_round(state: boosting.Progress) -> None:
        if show:
            show(state)
        if time.monotonic() - start > seconds:
            raise _OutOfTime
        # The curve is the first seed's. It counts its rounds from 0 again for the others.
        if engine and state.scores and next(calls) == state.iteration:
            score = [*state.scores.values()][-1]
            losses.append(min([*losses[-1:], -score if maximize else score]))
            if is_hopeless(losses, state.num_round, to_beat):
                raise _Hopeless

    maximize = engine and with_stopping_metric(spec.params, data).get("maximize")
    try:
        # The trial is cached as a whole, as cached predictions would come without a curve.
        valid = validate_model(spec, data, Cache(Path(), limit=0), on_round, executor)
        trial = Trial(params, "complete", valid=valid)
    except _Hopeless:
        trial = Trial(params, "pruned")
    return replace(
        trial, rounds=len(losses) or None, seconds=time.monotonic() - start, losses=losses
    )


def _engine_params(spec: ModelSpec) -> boosting.Params | None:
    return boosting.Params.parse(spec.params) if spec.learner == "boosting" else None


def _default_space(subject: Subject) -> dict[str, Any]:
    engine = _engine_params(subject.spec)
    if engine and (engine.grows_trees or engine.booster == "gblinear"):
        return TREE_SPACE if engine.grows_trees else LINEAR_SPACE
    raise UserError(
        f"Model {subject.name} has no default space. Give its parameters, as in "
        "'tune.space={NAME: [1, 2, 4], OTHER: {low: 0.1, high: 10.0, log: true}}'."
    )
