"""The driver's line to the shards: one Dask actor on each worker that holds rows."""

import logging
import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from boosting.arrays import Array

_POLL_SECONDS = 0.5


class WorkerLost(RuntimeError):
    """A Dask worker has gone, and its rows with it, so training cannot go on."""


class ShardHandle(NamedTuple):
    address: str
    future: Future  # Of an actor.
    blocks: Array  # The numbers of its blocks of training rows.


class Workers:
    def __init__(self, shards: list[ShardHandle]) -> None:
        self.shards = shards
        self._exchanges = self._sent = self._received = 0
        self._actors = [self._actor_of(shard) for shard in shards]

    def __len__(self) -> int:
        return len(self.shards)

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method of every shard, side by side."""
        return list(self._replies(len(self), method, arguments))

    def ask_first(self, method: str, *arguments: Any) -> Any:
        return next(self._replies(1, method, arguments))

    def add_up(self, method: str, *arguments: Any) -> tuple[Array, ...]:
        """The sums of the integer arrays with which the shards answer."""
        replies = self._replies(len(self), method, arguments)
        totals: tuple[Array, ...] = next(replies)
        for reply in replies:
            for total, part in zip(totals, reply, strict=True):
                total += part
        return totals

    def close(self) -> None:
        """Free the workers' memory now, even if a traceback keeps this object alive."""
        logging.getLogger("boosting.distributed").debug(
            "%(exchanges)d exchanges with %(workers)d workers: "
            "%(sent)d bytes sent, %(received)d received",
            {
                "exchanges": self._exchanges,
                "workers": len(self),
                "sent": self._sent,
                "received": self._received,
            },
        )
        self._actors.clear()
        for shard in self.shards:
            shard.future.cancel()

    def _replies(self, count: int, method: str, arguments: tuple[Any, ...]) -> Iterator[Any]:
        message, calls = pickle.dumps((method, arguments), protocol=5), []
        for shard, actor in zip(self.shards[:count], self._actors, strict=False):
            try:
                calls.append(actor.answer(message))
            except RuntimeError as error:
                raise _lost(shard) from error
        self._exchanges, self._sent = self._exchanges + 1, self._sent + count * len(message)
        for shard in self.shards[:count]:
            reply = self._await(shard, calls.pop(0))
            self._received += len(reply)
            yield pickle.loads(reply)

    def _await(self, shard: ShardHandle, call: Any) -> Any:
        # A call to a dead worker may never end, but the scheduler reports the loss of its actor.
        while shard.future.status == "finished":
            try:
                with suppress(TimeoutError):
                    return call.result(_POLL_SECONDS)
            except OSError as error:
                raise _lost(shard) from error
        raise _lost(shard)

    def _actor_of(self, shard: ShardHandle) -> Any:
        # A task that is tied to a dead worker would wait for ever for its return.
        client = shard.future.client
        while shard.address in client.nthreads():
            with suppress(TimeoutError), client.as_current():
                return shard.future.result(_POLL_SECONDS)
        raise _lost(shard)


def in_table_order(values: Sequence[Array], numbers: Sequence[Array]) -> Array:
    """Join what the shards hold. `numbers` tells where in the table each of their items belongs."""
    return np.asarray(np.concatenate(values)[np.concatenate(numbers).argsort(kind="stable")])


def _lost(shard: ShardHandle) -> WorkerLost:
    return WorkerLost(
        f"The Dask worker at {shard.address} was lost, and its rows with it, so training cannot "
        "go on. Its log tells why; if it ran out of memory, use more workers or larger ones."
    )
