"""Learners that fit one split at a time. Each fit has one thread, so none depends on `n_jobs`."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from threading import Event, Lock
from typing import Any

from threadpoolctl import threadpool_limits

from pipeline.executors.factory import Executor
from pipeline.featurize.dataset import Dataset
from pipeline.models.learner import (
    SeedResult,
    TrainingRows,
    combined,
    find_learner,
    predict,
    predicting_splits,
)
from pipeline.models.specs import ModelSpec


@dataclass(eq=False)
class Crew:
    """Threads that the splits of all the seeds of one model share."""

    spec: ModelSpec
    data: Dataset
    predicts_test: bool  # or else only validate
    executor: Executor
    threads: int
    pool: ThreadPoolExecutor
    limits: ExitStack
    halt: Event = field(default_factory=Event)
    _lock: Lock = field(default_factory=Lock)
    _fit: Callable[[TrainingRows], Any] | None = None

    def train(self, offset: int) -> SeedResult:
        """With the seed that lies `offset` after the first."""
        with self._lock:
            if self._fit is None:  # Not sooner: what is cached needs no library.
                self._fit = find_learner(self.spec.learner).prepare(self.spec)
                self.limits.enter_context(threadpool_limits(1, "blas"))
        plan = self.data.plan
        count = len(plan.splits if self.predicts_test else plan.validated)
        halt = None if self.executor.is_remote else self.halt
        work = partial(_train_split, self._fit, self.data, self.predicts_test, halt)
        seed = (self.spec.seed + offset) % 2**32
        jobs = [self.pool.submit(self.executor.call, work, split, seed) for split in range(count)]
        parts = [job.result() for job in jobs]
        return combined(parts, sum(part.seconds for part in parts) / min(count, self.threads))


def _train_split(
    fit: Callable[[TrainingRows], Any],
    data: Dataset,
    predicts_test: bool,
    halt: Event | None,
    split: int,
    seed: int,
) -> SeedResult:
    if halt is None:  # On a worker. Its other tasks need the limit too, so it is never lifted.
        threadpool_limits(1, "blas")
    start = time.perf_counter()
    table, (rows, held) = data.features.train.of(split), data.plan.splits[split]
    if data.target.weight is not None:
        rows = rows[data.target.weight[rows] > 0]
    if not len(rows):
        raise ValueError("All training rows of a fold have zero weight")
    with threadpool_limits(1, "openmp"):  # a limit of the calling thread alone
        model = fit(TrainingRows(table.iloc[rows], data.target.take(rows), seed, halt or Event()))
        valid = [predict(model, table.iloc[held], data.target)] if len(held) else []
        if not predicts_test or split not in predicting_splits(data.plan):
            return SeedResult(valid, seconds=time.perf_counter() - start)
        test = predict(model, data.features.test.of(split), data.target)
    files, importance = {split: model.encode()}, [model.importance()]
    return SeedResult(valid, test, files, importance, time.perf_counter() - start)


@contextmanager
def assemble(
    spec: ModelSpec, data: Dataset, predicts_test: bool, executor: Executor
) -> Iterator[Crew]:
    threads = executor.slots if executor.is_remote else spec.threads
    with ExitStack() as limits:
        crew = Crew(
            spec, data, predicts_test, executor, threads, ThreadPoolExecutor(threads), limits
        )
        try:
            yield crew
        finally:
            crew.halt.set()
            crew.pool.shutdown(wait=not executor.is_remote, cancel_futures=True)
