"""Runs of rows in the workers' memory, and moving the borders between them.

Tasks go to the current client, which `train_distributed` sets.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import dask
import numpy as np
from distributed import Client, Future, wait

from boosting.arrays import Array, offsets
from boosting.table.labels import Labels


class Partitions(NamedTuple):
    """Consecutive runs of rows."""

    futures: list[Future]
    bounds: Array  # Where each starts, and where the last one ends.

    @property
    def rows(self) -> int:
        return int(self.bounds[-1])

    def map(self, function: Callable[..., Any], *shared: Future) -> "Partitions":
        """`function(*shared, part)` for each part. The results stay on the workers."""
        return self._replace(futures=[run(function, *shared, part) for part in self.futures])

    def gather(self, function: Callable[[Any], Any]) -> list[Any]:
        return gather(self.map(function).futures)


def run(function: Callable[..., Any], *arguments: Any, **placement: Any) -> Future:
    """A task of this training alone. Dask leaves settings whole if `partial` binds them."""
    return Client.current().submit(function, *arguments, pure=False, **placement)


def gather(futures: list[Any]) -> list[Any]:
    return list(Client.current().gather(futures))


def share(value: Any) -> Future:
    """Send a value that many tasks need, once. Any worker can make it again from the task."""
    return run(lambda: value)


def check_table(X: Any) -> None:
    if not hasattr(X, "to_delayed") or getattr(X, "ndim", 0) != 2:
        raise ValueError(f"X must be a Dask array or data frame, with two axes, not {X!r:.60}")
    if not X.shape[1]:
        raise ValueError("X is empty: it has 0 columns")


def partitions_of(collections: Sequence[Any]) -> list[Partitions]:
    """Compute Dask collections on the cluster. Values in memory are sent there as one part."""
    client = Client.current()
    # One unoptimised graph, so that X and y come from the same shuffle, in the same order.
    lazy = [_delayed(each) for each in collections if dask.is_dask_collection(each)]
    computed = iter(client.compute([part for each in lazy for part in each], optimize_graph=False))
    counts, found = map(len, lazy), []
    for each in collections:
        if dask.is_dask_collection(each):
            found.append([next(computed) for _ in range(next(counts))])
        else:
            found.append(client.scatter([np.asanyarray(each)], hash=False))
    sizes = gather([[run(lambda part: part.shape[0], part) for part in each] for each in found])
    return [Partitions(each, offsets(np.array(n))) for each, n in zip(found, sizes, strict=True)]


def recut(
    parts: Partitions, bounds: Array, take: Callable[..., Any], join: Callable[[list[Any]], Any]
) -> Partitions:
    """The same rows between other bounds, which must differ. A run that is whole is not copied."""
    futures, old = [], parts.bounds.tolist()
    for start, stop in pairwise(bounds.tolist()):
        runs = []
        for place in range(parts.bounds.searchsorted(start, "right") - 1, len(parts.futures)):
            first, last, future = old[place], old[place + 1], parts.futures[place]
            if first >= stop:
                break
            if first < start or stop < last:
                rows = slice(max(0, start - first), stop - first)
                future = run(partial(take, rows=rows), future)
            runs += [future] if first < last else []
        futures.append(runs[0] if len(runs) == 1 else run(join, runs))
    return Partitions(futures, bounds)


def at_whole_blocks(bounds: Array, block: int) -> Array:
    """Each inner bound moved to the nearest multiple of `block`."""
    moved = np.minimum((bounds[:-1] + block // 2) // block * block, bounds[-1])
    return np.unique(np.append(moved, bounds[-1]))


def share_out(parts: Partitions, workers: list[str]) -> dict[str, list[int]]:
    """Each worker's parts, by number. A part stays where it is, unless that worker has too many."""
    wait(parts.futures)
    holders, sizes = Client.current().who_has(parts.futures), np.diff(parts.bounds).tolist()
    shares: dict[str, list[int]] = {worker: [] for worker in workers}
    loads, homeless = dict.fromkeys(workers, 0), []
    for number, (future, size) in enumerate(zip(parts.futures, sizes, strict=True)):
        home = min(set(holders[future.key]) & set(loads), key=loads.__getitem__, default=None)
        if home and (not loads[home] or loads[home] + size / 2 <= parts.rows / len(workers)):
            shares[home].append(number)
            loads[home] += size
        else:
            homeless.append(number)
    for number in homeless:
        home = min(loads, key=loads.__getitem__)
        shares[home].append(number)
        loads[home] += sizes[number]
    return {worker: sorted(numbers) for worker, numbers in shares.items()}


def block_numbers(parts: Partitions, numbers: list[int], block: int) -> Array:
    """The blocks that make up these parts."""
    first = -(-parts.bounds // block)
    return np.array([n for part in numbers for n in range(first[part], first[part + 1])], np.int64)


def join_labels(parts: Sequence[Labels]) -> Labels:
    fields = zip(*(vars(part).values() for part in parts or [Labels(np.empty(0))]), strict=True)
    y, *others = (None if each[0] is None else np.concatenate(each) for each in fields)
    return Labels(np.asarray(y), *others)


def _delayed(collection: Any) -> list[Any]:
    if hasattr(collection, "rechunk"):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return list(whole_rows.to_delayed(optimize_graph=False).ravel())
    return list(collection.to_delayed(optimize_graph=False))
