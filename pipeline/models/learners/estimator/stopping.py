"""An estimator of XGBoost, LightGBM or CatBoost that stops early, by the engine's own rules.

Each split has one unbroken fit, which waits between rounds. Its trees are therefore those of a
plain fit. Training on from a finished model would draw other random rows and columns.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from threading import Event
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import boosting
from boosting.metrics import Metric, find_built_in
from boosting.metrics.truth import Truth
from boosting.problem import Scores
from pipeline.executors.local import Result
from pipeline.models.learner import ModelSpec, TrainingJob
from pipeline.models.learners.boosting import lockstep
from pipeline.models.learners.boosting.parameters import model_params
from pipeline.models.learners.estimator.libraries import PATIENCE, Library, Round, Watched
from pipeline.models.learners.estimator.model import EstimatorModel, Unfitted, refusals
from pipeline.models.learners.estimator.paused import Paused
from pipeline.models.params import layered
from pipeline.models.per_split import TrainingRows, seed_of, training_rows
from pipeline.models.results import SeedResult, predict
from pipeline.settings import Settings
from pipeline.settings.models import ModelParams

WATCHED_METRIC = "stops on"  # Among a spec's parameters, where no class can have this name.

_METRIC_KEYS = "eval_metric", "maximize", "ndcg_exp_gain"

Prepare = Callable[[ModelSpec, TrainingRows], Unfitted]


def watched_metric(settings: Settings, name: str, own: ModelParams) -> ModelParams:
    """The engine's parameters that name it. A model's own wins, if the engine knows that name."""
    shared = {key: value for key, value in settings.gbt.items() if key in _METRIC_KEYS}
    named = str(own.get("eval_metric")).lower()
    chosen = {"eval_metric": named} if find_built_in(named) else {}
    params = model_params(replace(settings, gbt=shared), name, chosen)
    return {key: value for key, value in params.items() if key in (*_METRIC_KEYS, "objective")}


def stopping_params(library: Library, spec: ModelSpec) -> ModelParams:
    """The engine's parameters with which it would stop as this model should."""
    limits = {"num_round": library.most_rounds(spec.params), PATIENCE: spec.params[PATIENCE]}
    return layered(spec.params.get(WATCHED_METRIC, {}), limits)


def train_seed(library: Library, prepare: Prepare, job: TrainingJob, offset: int) -> SeedResult:
    params = stopping_params(library, job.spec)
    spec = replace(
        job.spec, params=layered(job.spec.params, library.limited_to(params["num_round"]))
    )
    recipe = _Recipe(library, partial(prepare, spec), seed_of(spec, offset))
    return lockstep.with_chosen_rounds(
        job, params, partial(_cross_validate, recipe), partial(_refit, recipe)
    )


class _Recipe(NamedTuple):
    library: Library
    prepare: Callable[[TrainingRows], Unfitted]
    seed: int


def _cross_validate(
    recipe: _Recipe, job: TrainingJob, params: ModelParams, splits: list[int]
) -> SeedResult:
    parsed = boosting.Params.parse(params)
    metrics = parsed.metrics if parsed.early_stopping_rounds else []
    begin = partial(_SplitFits, recipe, job.for_worker(), metrics)
    return lockstep.cross_validate_in_step(
        job, parsed, splits, begin, _SplitFits.finish, waits_for_each=True
    )


def _refit(recipe: _Recipe, job: TrainingJob, params: ModelParams, _: np.ndarray) -> SeedResult:
    return _cross_validate(recipe, job, params, [len(job.data.plan.validated)])


class _SplitFit:
    def __init__(self, recipe: _Recipe, job: TrainingJob, metrics: list[Metric], split: int):
        self.scores: Scores = []
        self._sizes: list[int] = []  # of the model, after each round
        self._library, self._metrics, data = recipe.library, metrics, job.data
        rows = training_rows(data, split, recipe.seed, Event())
        self._model, inputs, labels, extras = recipe.prepare(rows)
        held = data.plan.splits[split].valid
        if metrics:
            known = data.target.take(held)
            self._truth = Truth(known.values, known.weight, known.query)
        table = data.features.train.of(split).iloc[held] if metrics else rows.table.iloc[:2]
        self._latest = Round(np.ones((len(table), 1)), 0)  # as it stays, with only one class
        self._fit: Paused[Round] | None = None
        if (estimator := self._model.model) is not None:
            watched = self._model.preprocessor(table), np.resize(labels, len(table))

            def fit(go_on: Callable[[Round], bool]) -> None:
                arguments = {"X": inputs, "y": labels, **extras}
                with threadpool_limits(1, "openmp"), refusals():
                    recipe.library.fit(estimator, arguments, Watched(*watched, go_on))

            self._fit = Paused(fit)

    def add_round(self) -> None:
        """A fit that has given up keeps its last score."""
        self._latest = (self._fit and self._fit.next_round()) or self._latest
        if self._fit and not self._latest.size:
            raise ValueError("it made no round")
        predicted = self._model.restored(self._latest.outputs, len(self._latest.outputs))
        self.scores.append([metric.score(self._truth, predicted) for metric in self._metrics])
        self._sizes.append(self._latest.size)

    def model_after(self, rounds: int) -> EstimatorModel:
        """This ends the training."""
        if self._fit is None:
            return self._model
        self._fit.stop()
        with refusals():
            short = self._library.cut(self._model.model, self._sizes[rounds - 1])
        return replace(self._model, model=short)


class _SplitFits:
    """Those of one process. As many work at once as the job has threads."""

    def __init__(self, recipe: _Recipe, job: TrainingJob, metrics: list[Metric], splits: list[int]):
        self._threads, self._halt = job.spec.threads, Event()
        fits = self._map(partial(_SplitFit, recipe, job, metrics), splits)
        self._fits = dict(zip(splits, fits, strict=True))

    def train(self, rounds: int) -> list[Scores]:
        def advance(split: int) -> Scores:
            while len((fit := self._fits[split]).scores) < rounds and not self._halt.is_set():
                fit.add_round()
            return fit.scores

        return self._map(advance, self._fits)

    def finish(
        self, job: TrainingJob, own_rounds: dict[int, int], ending: lockstep.Ending
    ) -> list[SeedResult]:
        def result(split: int) -> SeedResult:
            after, data = cache(self._fits.pop(split).model_after), job.data
            held = data.features.train.of(split).iloc[data.plan.splits[split].valid]
            with threadpool_limits(1, "openmp"):
                valid = [predict(after(own_rounds[split]), held, data.target)] if len(held) else []
                return job.result(split, after(ending.rounds), valid)

        return self._map(result, own_rounds)

    def _map(self, task: Callable[[int], Result], splits: Iterable[int]) -> list[Result]:
        with ThreadPoolExecutor(self._threads) as pool:
            try:
                return list(pool.map(task, splits))
            except BaseException:
                self._halt.set()
                raise
