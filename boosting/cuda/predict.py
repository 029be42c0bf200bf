"""A forest's margins for raw rows. Trees are added in order, so the result is the CPU's."""

import numpy as np

from boosting.arrays import Array
from boosting.cuda.formulas import goes_left
from boosting.cuda.memory import Memory, require_room
from boosting.cuda.simt import THREADS, block, blocks, kernel, thread
from boosting.cuda.tables import CHUNK_CELLS, send_chunks
from boosting.table.encoding import Table
from boosting.trees.forest import LEAF, Forest


def add_forest(forest: Forest, margins: Array, table: Table) -> None:
    """Add the forest's outputs to `margins`, shaped (output, row)."""
    if not forest.tree_count or not margins.size:
        return
    arrays = {**forest._asdict(), "margins": margins}
    require_room(sum(array.nbytes for array in arrays.values()) + 8 * CHUNK_CELLS, "Prediction")
    memory = Memory()
    memory.put(arrays)
    for chunk in send_chunks(memory, table):
        memory.launch(walk_forest, None, **chunk)
    margins[:] = memory.read("margins")


@kernel()
def walk_forest(
    start: int,
    count: int,
    row_step: int,
    column_step: int,
    values: Array,
    nodes: Array,
    levels: Array,
    node_starts: Array,
    level_starts: Array,
    margins: Array,
) -> None:
    for task in range(block() * THREADS + thread(), count * len(margins), blocks() * THREADS):
        output, row = task // count, task % count
        margin = margins[output, start + row]
        for tree in range(output, len(node_starts) - 1, len(margins)):
            root, own_levels = node_starts[tree], levels[level_starts[tree] :]
            node = nodes[root]
            while node.feature != LEAF:
                value = np.float64(values[row * row_step + node.feature * column_step])
                node = nodes[root + node.left + (0 if goes_left(node, own_levels, value) else 1)]
            margin += node.value
        margins[output, start + row] = margin
