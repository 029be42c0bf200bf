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
from dataclasses import replace
from functools import partial
from itertools import islice
from threading import Lock
from typing import NamedTuple

import numpy as np
import optuna
from optuna.samplers import RandomSampler, TPESampler

from pipeline.cache.fingerprints import digest, own_code
from pipeline.evaluation.comparison import Candidates
from pipeline.evaluation.nested_selection import best, held_out_score, selection_folds, unless_luck
from pipeline.executors.factory import open_executor
from pipeline.executors.local import ClusterError, Executor
from pipeline.experiment import Experiment
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import ModelSpec
from pipeline.progress import ProgressBar
from pipeline.search.space import grid_points
from pipeline.search.trial import OutOfTime, Trial, run_trial
from pipeline.search.tuning_plan import TuningPlan
from pipeline.settings.models import ModelParams
from pipeline.user_code.functions import name_or_function

logger = logging.getLogger(__name__)

_RANDOM_TRIALS = 10  # that TPE draws, before it has anything to learn from


class _Running(NamedTuple):
    params: ModelParams
    tell: Callable[[Trial], None]
    to_beat: float  # as things stood then
    outcome: Future[Trial]


class Tuner:
    def __init__(self, search: TuningPlan, experiment: Experiment, data: Dataset, bar: ProgressBar):
        self._search, self._experiment, self._data, self._bar = search, experiment, data, bar
        self._tune = experiment.settings.tune
        self._sign = -1 if experiment.scorer.metric.maximize else 1
        self._deadline, self._lock = math.inf, Lock()
        metric = name_or_function("competition.metric", experiment.settings.competition.metric)
        self._study = digest(own_code(), data.digest, experiment.scorer.target, metric)
        self.trials: list[Trial] = []
        self.best = 0  # the winner's place among the trials; the first wins a tie
        self.candidates = Candidates[int](experiment.scorer, lambda n: self.trials[n].valid)

    def run(self) -> None:
        with open_executor(self._experiment.settings) as executor:
            start = time.monotonic()
            self._bar.start_stage("the current config")
            self.trials.append(self._outcome({}, self._search.subject.spec, math.inf, executor))
            self._deadline = start + 60 * (self._tune.minutes or math.inf)
            with suppress(OutOfTime):
                self._try_all(executor)

    def held_out_score(self) -> float:
        """Of each fold under the trial that the others prefer, if its lead is more than luck."""
        rivals = max(1, len(self.trials) - 1)
        return held_out_score(
            self.candidates,
            lambda splits: unless_luck(self.candidates, self._leader(splits), 0, splits, rivals),
        )

    def _leader(self, splits: list[int]) -> int:
        kept = [number for number, trial in enumerate(self.trials) if trial.valid]
        return best(self.candidates, kept, splits)

    def _forget_losers(self) -> None:
        """Predictions are large, and are needed only of the trials that lead on some folds."""
        plan = self._experiment.plan
        leaders = {self._leader(selection_folds(plan, split)) for split in range(len(plan.folds))}
        for number, trial in enumerate(self.trials):
            if number not in {0, self.best, *leaders}:
                self.trials[number] = replace(trial, valid=[])

    def _try_all(self, executor: Executor) -> None:
        """Trials may run side by side, but are judged in order, so that timing decides nothing."""
        proposals, running = islice(self._proposals(), self._search.trials), deque[_Running]()
        while (number := len(self.trials)) <= self._search.trials:
            score = self.trials[self.best].score
            self._bar.start_stage(f"trial {number} of {self._search.trials} (best {score:.5f})")
            at_once = self._at_once(number, executor)
            for params, tell in islice(proposals, max(0, at_once - len(running))):
                to_beat = self._to_beat(params)
                job = partial(self._attempt, params, to_beat)
                running.append(_Running(params, tell, to_beat, executor.start(job, at_once)))
            trial = self._judged(first := running.popleft(), executor)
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
        random = min(most, _RANDOM_TRIALS + 1 - number)
        return max(random, self._experiment.settings.executor.trials)

    def _judged(self, running: _Running, executor: Executor) -> Trial:
        """As if it had begun now, against the best of all the trials before it."""
        trial, to_beat = running.outcome.result(), self._to_beat(running.params)
        if to_beat == running.to_beat:
            return trial
        if (pruned := trial.pruned(to_beat)) or trial.state == "complete":
            return pruned or trial
        return self._attempt(trial.params, to_beat, executor)

    def _proposals(self) -> Iterator[tuple[ModelParams, Callable[[Trial], None]]]:
        """Parameters, each with the function to tell how they did."""
        space, seed = self._search.space, self._experiment.settings.seed
        if self._tune.method == "grid":
            for point in grid_points(space, self._tune.points, seed):
                yield point, lambda _: None
            return
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        tpe = partial(TPESampler, n_startup_trials=_RANDOM_TRIALS)
        sampler = tpe(seed=seed) if self._tune.method == "tpe" else RandomSampler(seed)
        study = optuna.create_study(sampler=sampler)

        def tell(asked: optuna.Trial, trial: Trial) -> None:
            if trial.score is not None:
                study.tell(asked, self._sign * trial.score)
            else:  # TPE ranks these below every complete trial, and so learns to avoid them.
                asked.report(trial.loss, 0)
                study.tell(asked, state=optuna.trial.TrialState.PRUNED)

        while True:
            asked = study.ask()
            point = {name: values.draw(name, asked) for name, values in space.items()}
            yield point, partial(tell, asked)

    def _spec(self, params: ModelParams) -> ModelSpec:
        with self._lock:  # Users' files are loaded again for each spec.
            return self._search.subject.with_params(self._search.fixed, params).spec

    def _to_beat(self, params: ModelParams) -> float:
        is_pruned = self._tune.prune and not {"eval_metric", "objective"} & set(params)
        return self.trials[self.best].loss if is_pruned else math.inf

    def _attempt(self, params: ModelParams, to_beat: float, executor: Executor) -> Trial:
        try:
            return self._outcome(params, self._spec(params), to_beat, executor)
        except (OutOfTime, ClusterError):
            raise
        except Exception as error:  # Any estimator may be tuned, and fail in any way.
            return Trial(params, "failed", error=str(error) or type(error).__name__)

    def _outcome(
        self, params: ModelParams, spec: ModelSpec, to_beat: float, executor: Executor
    ) -> Trial:
        def compute() -> Trial:
            if (seconds := self._deadline - time.monotonic()) < 0:
                raise OutOfTime
            train = partial(run_trial, params, spec.on(executor), self._data)
            if executor.is_remote and executor.width == 1:
                trial = executor.call(train, to_beat, seconds)
            else:
                trial = train(to_beat, seconds, executor.rounds(self._bar), executor)
            if trial.state == "pruned":
                return trial
            score = float(np.mean(self._experiment.scorer.fold_scores(trial.valid)))
            return replace(trial, score=score)

        key = [self._study, spec.cache_key(), spec.seeds, params, to_beat]
        return self._experiment.cache.get("trial", key, compute)
