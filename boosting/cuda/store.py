"""Finished trees on the device. DART keeps them all there; otherwise each turn starts afresh."""

import numpy as np

from boosting.arrays import Array, offsets
from boosting.cuda.memory import Blank, Memory, require_room
from boosting.cuda.plan import DevicePlan
from boosting.cuda.records import ENTRY
from boosting.trees.forest import NODE, Forest

_TYPES = {"entries": ENTRY, "stored_nodes": NODE, "stored_levels": np.dtype(np.uint16)}


class TreeStore:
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
