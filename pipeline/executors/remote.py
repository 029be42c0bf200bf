"""The executor whose tasks run on a cluster. Each job is a thread that mostly waits for them."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from threading import Lock
from typing import Any

from pipeline.executors.cluster import Cluster
from pipeline.executors.local import Executor, Item, Result

_JOBS_PER_SLOT = 2  # so that a worker never waits for the driver


class Remote(Executor):
    is_remote = True

    def __init__(self, cluster: Cluster, width: int) -> None:
        self.slots, self.width, self.threads = cluster.slots, width, cluster.threads
        self._cluster = cluster

    def call(self, task: Callable[..., Result], *arguments: Any) -> Result:
        result: Result = self._cluster.run(task, arguments)[0]
        return result

    def actor(self) -> Callable[..., Any]:
        kept, worker = self._cluster.new_dict(), None

        def call(task: Callable[..., Any], *arguments: Any) -> Any:
            nonlocal worker
            result, worker = self._cluster.run(task, arguments, kept, worker)
            return result

        return call

    def start(self, job: Callable[[Executor], Result], among: int = 1) -> Future[Result]:
        pool = ThreadPoolExecutor(1)
        future = pool.submit(job, self._part(among))
        pool.shutdown(wait=False)
        return future

    def map(self, job: Callable[[Item, Executor], Result], items: Sequence[Item]) -> list[Result]:
        pool, part = ThreadPoolExecutor(_JOBS_PER_SLOT * self.slots), self._part(len(items))
        try:
            futures = [pool.submit(job, item, part) for item in items]
            for future in as_completed(futures):
                future.result()
            return [future.result() for future in futures]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Leaving the cluster ends the rest.

    def _part(self, among: int) -> "Remote":
        if among <= 1:
            return self
        part = Remote(self._cluster, -(-self.width // among))
        part._notice = Lock()
        return part
