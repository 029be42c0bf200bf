"""Learners that fit one split at a time. Each fit has one thread, so none depends on `n_jobs`."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from threading import Event, Lock
from typing import Any

from threadpoolctl import threadpool_limits

from pipeline.dataset import Dataset
from pipeline.models.learners import Lesson, Trained, find_learner, mean, predict, predicting_splits
from pipeline.models.recipes import Recipe


@dataclass(eq=False)
class Crew:
    """Threads that the splits of all the seeds of one model share."""

    recipe: Recipe
    data: Dataset
    whole: bool  # or else only validate
    pool: ThreadPoolExecutor
    limits: ExitStack
    halt: Event = field(default_factory=Event)
    _lock: Lock = field(default_factory=Lock)
    _fit: Callable[[Lesson], Any] | None = None

    def train(self, offset: int) -> Trained:
        """With the seed that lies `offset` after the first."""
        with self._lock:
            if self._fit is None:  # Not sooner: what is cached needs no library.
                self._fit = find_learner(self.recipe.learner).prepare(self.recipe)
                self.limits.enter_context(threadpool_limits(1, "blas"))
        plan = self.data.plan
        count = len(plan.splits if self.whole else plan.validated)
        jobs = [self.pool.submit(self._train_split, split, offset) for split in range(count)]
        parts = [job.result() for job in jobs]
        tests = [part.test for part in parts if part.test is not None]
        return Trained(
            [valid for part in parts for valid in part.valid],
            mean(tests) if tests else None,
            {split: file for part in parts for split, file in part.files.items()},
            [each for part in parts for each in part.importance],
            sum(part.seconds for part in parts) / min(count, self.recipe.threads),
        )

    def _train_split(self, split: int, offset: int) -> Trained:
        assert self._fit is not None
        start, data = time.perf_counter(), self.data
        table, (rows, held) = data.features.train.of(split), data.plan.splits[split]
        if data.target.weight is not None:
            rows = rows[data.target.weight[rows] > 0]
        if not len(rows):
            raise ValueError("All training rows of a fold have zero weight")
        seed = (self.recipe.seed + offset) % 2**32
        with threadpool_limits(1, "openmp"):  # a limit of the calling thread alone
            model = self._fit(Lesson(table.iloc[rows], data.target.take(rows), seed, self.halt))
            valid = [predict(model, table.iloc[held], data.target)] if len(held) else []
            if not self.whole or split not in predicting_splits(data.plan):
                return Trained(valid, seconds=time.perf_counter() - start)
            test = predict(model, data.features.test.of(split), data.target)
        files, importance = {split: model.encode()}, [model.importance()]
        return Trained(valid, test, files, importance, time.perf_counter() - start)


@contextmanager
def assemble(recipe: Recipe, data: Dataset, whole: bool) -> Iterator[Crew]:
    with ExitStack() as limits:
        crew = Crew(recipe, data, whole, ThreadPoolExecutor(recipe.threads), limits)
        try:
            yield crew
        finally:
            crew.halt.set()
            crew.pool.shutdown(cancel_futures=True)
