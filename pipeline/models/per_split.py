"""Learners that fit one split at a time. Each fit has one thread, so none depends on `n_jobs`."""

import time
from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from threading import Event, Lock
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from pipeline.data.target import Target
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import Learner, ModelSpec, TrainingJob
from pipeline.models.results import FittedModel, SeedResult, combined, predict


class TrainingRows(NamedTuple):
    """All that one fit is shown: the training rows of a split."""

    table: pd.DataFrame
    target: Target
    seed: int
    halt: Event  # Set when the result is no longer wanted.


class PerSplitLearner(Learner):
    """Splits and seeds are fitted side by side, on threads or on a cluster's workers."""

    @abstractmethod
    def fit(self, spec: ModelSpec, rows: TrainingRows) -> FittedModel:
        """The same rows and seed must give the same model."""

    def refit(
        self, spec: ModelSpec, model: FittedModel, rows: Callable[[], TrainingRows]
    ) -> FittedModel:
        """The model that is to predict test. It may now learn from its validation rows too."""
        return model

    def prepared(self, spec: ModelSpec) -> Self:
        """Called on the driver before the first fit, and so never for a model that is cached."""
        return self

    def train(self, job: TrainingJob) -> list[SeedResult]:
        spec, plan, executor = job.spec, job.data.plan, job.executor
        threads = executor.slots if executor.is_remote else spec.threads
        count = len(plan.splits if job.predicts_test else plan.validated)
        # Enough seeds are under way to keep every thread busy.
        seeds = ThreadPoolExecutor(max(spec.threads, executor.slots) // len(plan.validated) + 2)
        fits, limits, lock, halt = ThreadPoolExecutor(threads), ExitStack(), Lock(), Event()

        @cache
        def learner() -> PerSplitLearner:
            prepared = self.prepared(spec)  # first, as only a loaded library can be limited
            limits.enter_context(threadpool_limits(1, "blas"))
            return prepared

        def train_seed(offset: int) -> SeedResult:
            with lock:
                task = partial(_train_split, learner(), job.for_worker())
            seed, stop = seed_of(spec, offset), None if executor.is_remote else halt
            futures = [fits.submit(executor.call, task, n, seed, stop) for n in range(count)]
            result = combined([future.result() for future in futures])
            return replace(result, seconds=result.seconds / min(count, threads))

        with limits:
            try:
                return list(seeds.map(partial(job.cached, train_seed), range(spec.seeds)))
            finally:
                halt.set()
                for pool in (fits, seeds):
                    pool.shutdown(wait=not executor.is_remote, cancel_futures=True)


def seed_of(spec: ModelSpec, offset: int) -> int:
    return (spec.seed + offset) % 2**32


def training_rows(
    data: Dataset, split: int, seed: int, halt: Event, with_valid: bool = False
) -> TrainingRows:
    """Less those of weight 0."""
    fold = data.plan.splits[split]
    rows = np.concatenate(fold) if with_valid else fold.train
    if data.target.weight is not None:
        rows = rows[data.target.weight[rows] > 0]
    if not len(rows):
        raise ValueError("All training rows of a fold have zero weight")
    table = data.features.train.of(split).iloc[rows]
    return TrainingRows(table, data.target.take(rows), seed, halt)


def _train_split(
    learner: PerSplitLearner, job: TrainingJob, split: int, seed: int, halt: Event | None
) -> SeedResult:
    if halt is None:  # On a worker. Its other tasks need the limit too, so it is never lifted.
        threadpool_limits(1, "blas")
    start, data = time.perf_counter(), job.data
    rows = partial(training_rows, data, split, seed, halt or Event())
    with threadpool_limits(1, "openmp"):  # a limit of the calling thread alone
        model = learner.fit(job.spec, rows())
        table, held = data.features.train.of(split), data.plan.splits[split].valid
        valid = [predict(model, table.iloc[held], data.target)] if len(held) else []
        if valid and job.predicts_test and split in data.predicting_splits:
            model = learner.refit(job.spec, model, partial(rows, with_valid=True))
        return replace(job.result(split, model, valid), seconds=time.perf_counter() - start)
