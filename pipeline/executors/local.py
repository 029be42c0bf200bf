"""What the stages ask of an executor, and the one that does it all in this process."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Lock
from typing import Any, TypeVar

from boosting import Progress
from pipeline.progress import ProgressBar

OnRound = Callable[[Progress], None]  # It may raise an error to give up.
Item = TypeVar("Item")
Result = TypeVar("Result")


class ClusterError(ConnectionError):
    """The cluster failed, through no fault of the model that it was training."""


class Executor:
    """A job runs on the driver, where the cache is. It hands its heavy tasks to `call`.

    Here jobs take turns, since each keeps all the cores busy with threads of its own.
    """

    is_remote = False
    slots = 1  # tasks that can run at once
    width = 1  # this job's part of them
    threads: int | None = None  # of a task, if not the run's `n_jobs`
    # Of jobs that run side by side. The first to take it tells the progress bar of them all.
    _notice: "Lock | None" = None

    def call(self, task: Callable[..., Result], *arguments: Any) -> Result:
        return task(*arguments)

    def actor(self) -> Callable[..., Any]:
        """A `call` whose tasks are first given a dict, in which each may leave work for the next.

        A task may find the dict empty again, as when its worker was lost.
        """
        kept: dict[str, Any] = {}
        return lambda task, *arguments: task(kept, *arguments)

    def start(self, job: Callable[["Executor"], Result], among: int = 1) -> Future[Result]:
        """Begin one of `among` jobs that run at once. It is given its part of this executor."""
        future: Future[Result] = Future()
        future.set_result(job(self))
        return future

    def map(self, job: Callable[[Item, "Executor"], Result], items: Sequence[Item]) -> list[Result]:
        """A job for each item. The first failure is raised at once."""
        return [job(item, self) for item in items]

    def follow(self, bar: ProgressBar, stage: str) -> OnRound | None:
        """Show that this job begins, and return its `rounds`."""
        if self._notice is None:
            bar.start_stage(stage)
        elif self._notice.acquire(blocking=False):
            bar.start_stage("training on the cluster")
        return self.rounds(bar)

    def rounds(self, bar: ProgressBar) -> OnRound | None:
        """What shows this job's rounds, if it has the bar to itself."""
        return bar.show_round if self._notice is None else None


LOCAL = Executor()
