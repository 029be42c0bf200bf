"""The executor whose tasks run on Dask, and its connection to a cluster."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any
from weakref import WeakSet

import cloudpickle
from distributed import Client, KilledWorker, LocalCluster, get_worker

from pipeline.cache.fingerprints import own_code
from pipeline.errors import UserError, listing
from pipeline.executors.local import ClusterError, Executor, Item, Result
from pipeline.executors.shipping import Shipper
from pipeline.settings import Settings
from pipeline.settings.executor import Execution

_JOBS_PER_SLOT = 2  # so that a worker never waits for the driver
_LOOPBACK = "127.0.0.1"
_OTHER_CODE = (
    "workers must have the driver's Foldwise code and library versions, unlike {}. "
    "Install the same there, and restart them."
)


class Cluster:
    def __init__(self, client: Client, threads: int) -> None:
        self.slots: int = sum(client.nthreads().values())
        self.threads = threads
        self._client, self._shipper = client, Shipper(client)
        self._waiting: WeakSet[Future[Any]] = WeakSet()
        self._lock, self._is_closed = Lock(), False

    def new_dict(self) -> object:
        """One that lives on a worker for as long as the driver holds this handle."""
        return self._client.submit(_Kept, pure=False)

    def run(
        self,
        task: Callable[..., Any],
        arguments: tuple[Any, ...],
        kept: object = None,
        worker: str | None = None,
    ) -> tuple[Any, str]:
        """The result, and the worker that gave it. `worker` is only a preference."""
        try:
            with self._lock:
                if self._is_closed or self._client.status != "running":
                    raise CancelledError
                wish = {"workers": [worker], "allow_other_workers": True} if worker else {}
                pool = self._client.get_executor(pure=False, **wish)
                future = pool.submit(
                    _perform, own_code(), self._shipper.pack(task, arguments), kept
                )
                self._waiting.add(future)
            result: tuple[Any, str] = future.result()
            return result
        except KilledWorker as error:
            raise ClusterError(
                f"executor: {error.allowed_failures + 1} workers died on one task. "
                "They may have too little memory for it."
            ) from error
        except CancelledError as error:
            raise ClusterError("executor: the connection to the scheduler was lost.") from error

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for future in list(self._waiting):
            future.cancel()
        if self._client.status == "running" and self._client.cluster is None:  # It outlives us.
            self._shipper.recall()


class Remote(Executor):
    """Each job is a thread that mostly waits for its tasks."""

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


@contextmanager
def connect(settings: Settings) -> Iterator[Cluster]:
    options = settings.executor
    with ExitStack() as stack:
        if options.address:
            client = _join(options, stack)
        else:
            client = _start(options.workers or max(1, settings.threads // options.threads), stack)
        answers = client.run(_code, on_error="return")
        if others := [worker for worker, code in answers.items() if code != own_code()]:
            raise UserError(_OTHER_CODE.format(listing(others)), key="executor")
        cluster = Cluster(client, options.threads)
        stack.callback(cluster.close)
        yield cluster


def _start(workers: int, stack: ExitStack) -> Client:
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=_LOOPBACK,
        dashboard_address=None,
        # Even without a dashboard it serves its health, by default on a port that may be taken.
        scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
        local_directory=stack.enter_context(tempfile.TemporaryDirectory()),
        memory_limit=0,  # An equal share each would kill a worker while the machine has room.
        silence_logs=logging.CRITICAL,
    )
    return stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))


def _join(options: Execution, stack: ExitStack) -> Client:
    try:
        client = Client(options.address, timeout=options.timeout, set_as_default=False)
    except (OSError, ValueError) as error:
        problem = f"no Dask scheduler answers at {options.address!r}: {error}"
        raise UserError(problem, key="executor.address") from error
    stack.callback(client.close)
    try:
        client.wait_for_workers(wanted := options.workers or 1, options.timeout)
    except TimeoutError as error:
        place, found = repr(options.address), len(client.nthreads())
        problem = f"the scheduler at {place} has {found} workers, and the run needs {wanted}."
        raise UserError(problem, key="executor.address") from error
    return client


class _Kept(dict[str, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return _Kept, ()  # Work in progress does not travel. A task that moves does it again.


def _code() -> str:
    return own_code()


def _perform(code: str, packed: bytes, kept: _Kept | None) -> tuple[object, str]:
    """On a worker, which may have joined since the others were checked."""
    address = get_worker().address
    if code != own_code():
        raise ClusterError("executor: " + _OTHER_CODE.format(listing([address])))
    task, arguments = cloudpickle.loads(packed)
    return task(*arguments) if kept is None else task(kept, *arguments), address
