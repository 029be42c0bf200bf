"""Training fits on the device, in turns of several rounds. The host looks only between turns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import cast

import numpy as np

from boosting.arrays import Array, offsets
from boosting.boosters.dart import Dart
from boosting.boosters.gbtree import GradientBoosting
from boosting.cuda import records
from boosting.cuda.memory import Blank, Memory, free_bytes, require_room
from boosting.cuda.plan import DevicePlan
from boosting.cuda.rounds import launch_round
from boosting.cuda.store import TreeStore
from boosting.cuda.tables import bin_stack
from boosting.growers.gradients import NOT_FINITE
from boosting.training.loop import TakeTurn
from boosting.training.state import TrainingState


@contextmanager
def turns_on_gpu(fits: Sequence[TrainingState]) -> Iterator[TakeTurn]:
    """A function that brings all fits nearer to a number of rounds."""
    batches = _batches(fits)
    if len(batches) == 1:
        with batches[0].on_device() as take_turn:
            yield take_turn
        return

    def one_after_another(limit: int) -> None:
        for batch in batches:
            with batch.on_device() as take_turn:
                while batch.rounds < limit:
                    take_turn(limit)

    yield one_after_another


def _batches(fits: Sequence[TrainingState]) -> list["_Batch"]:
    """As few as fit in the device's memory."""
    free, size = free_bytes(), len(fits)
    while True:
        parts = [fits[start : start + size] for start in range(0, len(fits), size)]
        plans = [DevicePlan(part, free) for part in parts]
        needed = max(plan.nbytes for plan in plans)
        if needed <= free or size == 1:
            require_room(needed, "Training on this table")
            return list(map(_Batch, parts, plans))
        size = min(size - 1, -(-len(fits) // (len(parts) + 1)))


class _Batch:
    """Fits that share launches."""

    def __init__(self, fits: Sequence[TrainingState], plan: DevicePlan) -> None:
        self._fits, self._plan, self._store = fits, plan, TreeStore(plan)
        self._boosters = [cast(GradientBoosting, fit.booster) for fit in fits]
        self._table_starts = offsets(np.array([table.rows for table in plan.stacks[0]]))

    @property
    def rounds(self) -> int:
        return len(self._fits[0].scores)

    @contextmanager
    def on_device(self) -> Iterator[TakeTurn]:
        plan = self._plan
        memory = Memory(sizes=plan.sizes, loss=plan.loss, growth=plan.growth)
        try:
            memory.put(plan.arrays)
            if "trial" not in memory:
                memory.alias("trial", "margins")
            for number, stack in enumerate(plan.stacks):
                bin_stack(memory, number, stack)
            margins = np.empty((plan.sizes.trees, plan.sizes.rows))
            for joined, own in self._pair_margins(margins):
                joined[:] = own
            memory.write("margins", margins)
            yield partial(self._take_turn, memory)
            for joined, own in self._pair_margins(memory.read("margins")):
                own[:] = joined
        finally:
            memory.close()

    def _pair_margins(self, margins: Array) -> Iterator[tuple[Array, Array]]:
        """Views of the same rows: in the device's layout, and in their booster."""
        for fold, booster in zip(np.split(margins, len(self._fits)), self._boosters, strict=True):
            tables = np.split(fold, self._table_starts[1:-1], axis=1)
            for joined, own in zip(tables, booster.margins, strict=True):
                yield joined, own[:, : joined.shape[1]]

    def _take_turn(self, memory: Memory, limit: int) -> None:
        plan, store, done = self._plan, self._store, self.rounds
        count, outputs = min(plan.turn, limit - done), plan.sizes.outputs
        store.make_room(memory)
        if plan.loss.drops_trees:
            self._send_drops(memory, range(done, done + count))
        counters = np.zeros(records.QUEUED, np.int64)
        counters[records.FIRST_ROUND] = self._fits[0].problem.first_round + done
        counters[[records.FIRST_ENTRY, records.NODES_STORED, records.LEVELS_STORED]] = store.used
        memory.write("counters", counters)
        memory.repeat(partial(launch_round, memory, plan), count)
        counters = memory.read("counters")
        if counters[records.DIVERGED]:
            raise ValueError(NOT_FINITE)
        ends = counters[[records.NODES_STORED, records.LEVELS_STORED]].tolist()
        results = memory.read("scores", 0, count)
        for fold, forest in enumerate(store.collect(memory, count, *ends)):
            for step in range(count):
                self._boosters[fold].rounds.append(
                    forest.slice(step * outputs, (step + 1) * outputs)
                )
                self._fits[fold].scores.append(plan.scoring.scores(fold, results[step]))

    def _send_drops(self, memory: Memory, iterations: range) -> None:
        """What DART drops depends on no data, so it is drawn ahead, the same in all folds."""
        for booster in self._boosters:
            drops = [cast(Dart, booster).drop(iteration) for iteration in iterations]
        starts = offsets(np.array([len(drop.trees) for drop in drops]))
        steps, dropped = np.empty(len(drops), records.STEP), np.empty(starts[-1], records.DROPPED)
        steps["start"], steps["stop"] = starts[:-1], starts[1:]
        steps["kept"], steps["fresh"] = np.transpose([(drop.kept, drop.fresh) for drop in drops])
        trees = np.concatenate([drop.trees for drop in drops])
        dropped["iteration"], dropped["output"] = np.divmod(trees, self._plan.sizes.outputs)
        dropped["weight"] = np.concatenate([drop.weights for drop in drops])
        if "dropped" not in memory or memory.length("dropped") < len(dropped):
            memory.put({"dropped": Blank((2 * len(dropped) + 1,), records.DROPPED)})
        memory.write("steps", steps)
        memory.write("dropped", dropped)
