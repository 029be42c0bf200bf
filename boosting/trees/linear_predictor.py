"""The margins of trees with linear leaves: the plain predictor finds the leaves."""

from functools import cached_property

import numpy as np

from boosting.arrays import Array
from boosting.jit.compiler import kernel
from boosting.jit.intrinsics import pointer, record_at, row_of, widen
from boosting.table.encoding import Table, is_sparse, strided
from boosting.threads import for_ranges
from boosting.trees.bitvector_predictor import BLOCK_ROWS
from boosting.trees.linear_forest import LinearForest, deviation
from boosting.trees.predictor import Predictor
from boosting.trees.topology import with_numbered_nodes

_TREES = 256  # Their leaves for one task's rows stay in the cache.
_TASK_ROWS = 2 * BLOCK_ROWS


class LinearPredictor:
    def __init__(self, trees: LinearForest) -> None:
        self.trees = trees

    @cached_property
    def _parts(self) -> list[tuple[int, LinearForest, Predictor]]:
        firsts = range(0, self.trees.tree_count, _TREES)
        parts = {first: self.trees.slice(first, first + _TREES) for first in firsts}
        return [(n, each, Predictor(with_numbered_nodes(each.forest))) for n, each in parts.items()]

    def add_to(self, margins: Array, table: Table, threads: int) -> None:
        """Add the trees' outputs to `margins`, shaped (output, at least the table's rows)."""
        parts = self._parts

        def add(start: int, stop: int) -> None:
            block = table[start:stop]
            for first, trees, finder in parts:
                leaves = np.zeros((trees.tree_count, stop - start))
                finder.add_to(leaves, block, 1)
                add_linear_leaves(trees, leaves, block, margins, first, start)

        for_ranges(add, table.shape[0], _TASK_ROWS, threads)


def add_linear_leaves(
    trees: LinearForest,
    leaves: Array,
    table: Table,
    margins: Array,
    first_tree: int = 0,
    first_row: int = 0,
) -> None:
    """Given the number of each row's leaf within each tree, as float64 (tree, row)."""
    dense = table.toarray() if is_sparse(table) else table
    _add(trees, leaves, *strided(dense), len(dense), first_tree, first_row, margins)


@kernel
def _add(
    trees: LinearForest,
    leaves: Array,
    table: Array,
    row_step: int,
    column_step: int,
    rows: int,
    first_tree: int,
    first_row: int,
    margins: Array,
) -> None:
    terms = pointer(trees.terms, 0)
    for tree in range(len(leaves)):
        root, found = trees.forest.node_starts[tree], row_of(leaves, tree)
        nodes, starts = pointer(trees.forest.nodes, root), pointer(trees.term_starts, root)
        sums = pointer(row_of(margins, (first_tree + tree) % len(margins)), first_row)
        for row in range(rows):
            leaf, values = widen(found[row]), pointer(table, row * row_step)
            total = record_at(nodes, leaf).value
            for place in range(starts[leaf], starts[leaf + 1]):
                term = record_at(terms, place)
                value = np.float64(values[term.feature * column_step])
                total += term.slope * deviation(value, term.centre, term.low, term.high)
            sums[row] += total
