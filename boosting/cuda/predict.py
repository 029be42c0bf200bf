"""A forest's margins for raw rows. Trees are added in order, so the result is the CPU's."""

import numpy as np

from boosting.arrays import Array
from boosting.cuda.formulas import goes_left
from boosting.cuda.memory import Memory, require_room
from boosting.cuda.simt import grid_range, kernel
from boosting.cuda.tables import CHUNK_CELLS, Chunk, send_chunks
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
        memory.launch(walk_forest, chunk=chunk)
    margins[:] = memory.read("margins")


@kernel()
def walk_forest(
    chunk: Chunk,
    values: Array,
    nodes: Array,
    levels: Array,
    node_starts: Array,
    level_starts: Array,
    margins: Array,
) -> None:
    start, rows, _, row_step, column_step = chunk
    for task in grid_range(rows * len(margins)):
        output, row = task // rows, task % rows
        margin = margins[output, start + row]
        for tree in range(output, len(node_starts) - 1, len(margins)):
            root, own_levels = node_starts[tree], levels[level_starts[tree] :]
            node = nodes[root]
            while node.feature != LEAF:
                value = np.float64(values[row * row_step + node.feature * column_step])
                node = nodes[root + node.left + (0 if goes_left(node, own_levels, value) else 1)]
            margin += node.value
        margins[output, start + row] = margin
