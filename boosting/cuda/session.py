"""Training folds on the device, in turns of several rounds. The host looks only between turns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from boosting.arrays import Array, offsets
from boosting.cuda import records
from boosting.cuda.memory import Blank, Memory, free_bytes, require_room
from boosting.cuda.plan import DevicePlan
from boosting.cuda.rounds import launch_round
from boosting.cuda.tables import bin_stack, word_type
from boosting.growers.dropout import Dropout
from boosting.growers.gradients import NOT_FINITE
from boosting.problem import Problem, Scores
from boosting.trees.forest import NODE, Forest

_TYPES = {"entries": records.ENTRY, "stored_nodes": NODE, "stored_levels": np.dtype(np.uint16)}


def plan_sessions(problems: Sequence[Problem]) -> list["Session"]:
    """As few as fit in the device's memory, one at a time."""
    free, size = free_bytes(), len(problems)
    while True:
        parts = [problems[start : start + size] for start in range(0, len(problems), size)]
        plans = [DevicePlan(part, free) for part in parts]
        needed = max(plan.nbytes for plan in plans)
        if needed <= free or size == 1:
            require_room(needed, "Training on this table")
            return list(map(Session, parts, plans))
        size = min(size - 1, -(-len(problems) // (len(parts) + 1)))


class Session:
    """Folds that share launches."""

    def __init__(self, problems: Sequence[Problem], plan: DevicePlan) -> None:
        self.scores: list[Scores] = [[] for _ in problems]
        self._problems, self._plan, self._store = problems, plan, _TreeStore(plan)
        self._turns: list[list[Forest]] = []  # Each turn's trees, by fold.
        self._dropout = Dropout(problems[0])  # It is the same in all folds.

    def forest(self, fold: int, rounds: int) -> Forest:
        trees = Forest.join([turn[fold] for turn in self._turns])
        trees = trees.slice(0, rounds * self._plan.sizes.outputs)
        return trees.scaled(self._dropout.weights(rounds)) if self._dropout.drops else trees

    @contextmanager
    def on_device(self) -> Iterator[Callable[[int], None]]:
        """A function that brings all folds nearer to a number of rounds."""
        plan = self._plan
        memory = Memory(sizes=plan.sizes, loss=plan.loss, growth=plan.growth)
        try:
            memory.put(plan.arrays)
            if "trial" not in memory:
                memory.alias("trial", "margins")
            memory.alias("words", "bins", word_type(plan.arrays["bins"].dtype))
            for number, stack in enumerate(plan.stacks):
                bin_stack(memory, number, stack)
            for fold, problem in enumerate(self._problems):
                self._send_labels(memory, fold, problem)
            for start, own in self._margins():
                memory.write("margins", own, start)
            yield partial(self._take_turn, memory)
            for start, own in self._margins():
                memory.read_into("margins", own, start)
        finally:
            memory.close()

    def _send_labels(self, memory: Memory, fold: int, problem: Problem) -> None:
        """Eval sets follow the training table. They have no labels here, and do not train."""
        rows = self._plan.sizes.rows
        given = {"labels": problem.labels.y, "training": problem.training}
        if self._plan.loss.is_weighted:
            weight = problem.weight
            given["weights"] = np.ones(len(problem.training)) if weight is None else weight
        for name, values in given.items():
            memory.write(name, values, fold * rows)
            rest = np.zeros(rows - len(values), values.dtype)
            memory.write(name, rest, fold * rows + len(values))

    def _margins(self) -> Iterator[tuple[int, Array]]:
        """Each run of the problems' margins, and where it starts on the device."""
        start = 0
        for problem in self._problems:
            for output in range(problem.outputs):
                for table, margins in zip(problem.features, problem.margins, strict=True):
                    yield start, margins[output, : table.rows]
                    start += table.rows

    def _take_turn(self, memory: Memory, limit: int) -> None:
        plan, store, done = self._plan, self._store, len(self.scores[0])
        count = min(plan.turn, limit - done)
        store.make_room(memory)
        if plan.loss.drops_trees:
            self._send_drops(memory, count)
        counters = np.zeros(records.QUEUED, np.int64)
        counters[records.FIRST_ROUND] = self._problems[0].first_round + done
        counters[[records.FIRST_ENTRY, records.NODES_STORED, records.LEVELS_STORED]] = store.used
        memory.write("counters", counters)
        memory.repeat(partial(launch_round, memory, plan), count)
        counters = memory.read("counters")
        if counters[records.DIVERGED]:
            raise ValueError(NOT_FINITE)
        ends = counters[[records.NODES_STORED, records.LEVELS_STORED]].tolist()
        results = memory.read("scores", 0, count)
        self._turns.append(store.collect(memory, count, *ends))
        for fold, scores in enumerate(self.scores):
            scores += [plan.scoring.scores(fold, each) for each in results]

    def _send_drops(self, memory: Memory, rounds: int) -> None:
        drops = [self._dropout.draw() for _ in range(rounds)]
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


class _TreeStore:
    """Finished trees. DART keeps them all on the device; otherwise each turn starts afresh."""

    def __init__(self, plan: DevicePlan) -> None:
        self._plan, self._keeps = plan, plan.loss.drops_trees
        self._kept = {name: [np.empty(0, dtype)] for name, dtype in _TYPES.items()}
        self.used = [0, 0, 0]  # Of each array, when a turn starts.

    def make_room(self, memory: Memory) -> None:
        """For the largest trees that a turn could grow."""
        plan = self._plan
        most = plan.sizes.trees, plan.round_nodes, plan.round_levels
        for (name, dtype), used, each in zip(_TYPES.items(), self.used, most, strict=True):
            if name not in memory or memory.length(name) < used + plan.turn * each:
                memory.discard(name)
                blank = Blank((2 * used + plan.turn * each,), dtype)
                require_room(blank.nbytes, "Keeping the trees")
                memory.put({name: blank})
                memory.write(name, np.concatenate(self._kept[name], dtype=dtype))

    def collect(self, memory: Memory, rounds: int, nodes_end: int, levels_end: int) -> list[Forest]:
        """Each fold's trees of the turn."""
        sizes, starts = self._plan.sizes, self.used
        ends = [starts[0] + rounds * sizes.trees, nodes_end, levels_end]
        entries, nodes, levels = parts = list(map(memory.read, _TYPES, starts, ends))
        if self._keeps:
            self.used = ends
            for name, part in zip(_TYPES, parts, strict=True):
                self._kept[name].append(part)
        forests = []
        for own in entries.reshape(rounds, -1, sizes.outputs).swapaxes(0, 1):
            node_places, node_starts = _runs(own["node_start"] - starts[1], own["node_count"])
            level_places, level_starts = _runs(own["level_start"] - starts[2], own["level_count"])
            listed = _as_model_nodes(nodes, node_places)
            forests.append(Forest(listed, levels[level_places], node_starts, level_starts))
        return forests


def _runs(firsts: Array, counts: Array) -> tuple[Array, Array]:
    """The places of all runs, one after another, and where each starts among them."""
    starts = offsets(counts.ravel())
    return np.arange(starts[-1]) + np.repeat(firsts.ravel() - starts[:-1], counts.ravel()), starts


def _as_model_nodes(stored: Array, places: Array) -> Array:
    nodes = np.zeros(len(places), NODE)  # Field by field, which leaves the padding at zero.
    for name in NODE.names or ():
        nodes[name] = stored[name][places]
    nodes["level_start"][nodes["level_count"] == 0] = 0
    return nodes
