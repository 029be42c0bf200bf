"""A forest's margins for raw rows.

Few rows walk down each tree. Many go 512 at a time as bit masks: each distinct test in the forest
is evaluated once for the block, and a split then costs one vector operation for all 512 rows.
Both add the trees in order, so their results are identical.
"""

from functools import cached_property

import numpy as np

from boosting.arrays import Array, Record
from boosting.jit.compiler import inline, kernel
from boosting.jit.intrinsics import Pointer, pointer, record_at, widen
from boosting.table.encoding import Table, is_sparse, strided
from boosting.threads import for_ranges
from boosting.trees.bitvector_predictor import BLOCK_ROWS, Program, compile_program, sweep
from boosting.trees.forest import LEAF, Forest

_TASK_STEPS = 2**23  # Row-tree pairs in one task: some tens of milliseconds.
_SWEEP_ROWS = 64
_SWEEP_NODES = 2**15  # The sweep visits every node, so it loses on trees larger than this.


class Predictor:
    def __init__(self, forest: Forest) -> None:
        self.forest = forest

    @cached_property
    def _program(self) -> Program:
        return compile_program(self.forest)

    def add_to(self, margins: Array, table: Table, threads: int) -> None:
        """Add the forest's outputs to `margins`, shaped (output, at least the table's rows)."""
        forest, rows = self.forest, table.shape[0]
        if not forest.tree_count:
            return
        step = min(
            _TASK_STEPS // forest.tree_count,
            max(-(-rows // (4 * threads)), 2**18 // forest.tree_count),
        )
        step = -(-max(1, step) // BLOCK_ROWS) * BLOCK_ROWS
        if rows >= _SWEEP_ROWS and len(forest.nodes) <= _SWEEP_NODES * forest.tree_count:
            program = self._program
            for_ranges(lambda a, b: sweep(program, table, a, b, margins), rows, step, threads)
            return

        def walk(start: int, stop: int) -> None:
            block = table[start:stop].toarray() if is_sparse(table) else table[start:stop]
            _walk(forest, *strided(block), start, stop, margins)

        for_ranges(walk, rows, min(step // 8, max(1, 2**22 // table.shape[1])), threads)


@inline
def goes_left(node: Record, levels: Pointer, value: float) -> bool:
    """`levels` points to the first of the node's tree."""
    if value != value:
        return node.missing_left
    if not node.level_count:
        return value < node.threshold
    low, count = widen(node.level_start), widen(node.level_count)
    while count > 1:
        half = count >> 1
        low, count = low + half * (levels[low + half] <= value), count - half
    return levels[low] == value


@kernel
def _walk(
    forest: Forest,
    table: Array,
    row_step: int,
    column_step: int,
    start: int,
    stop: int,
    margins: Array,
) -> None:
    nodes, levels, node_starts, level_starts = forest
    for tree in range(len(node_starts) - 1):
        own, own_levels = pointer(nodes, node_starts[tree]), pointer(levels, level_starts[tree])
        for row in range(stop - start):
            values, node = pointer(table, row * row_step), record_at(own, 0)
            while node.feature != LEAF:
                value = np.float64(values[node.feature * column_step])
                node = record_at(own, node.left + (not goes_left(node, own_levels, value)))
            margins[tree % len(margins), start + row] += node.value
