"""The root histograms of eight classes in one pass.

All roots cover the same rows, so a cell can hold a vector with a lane for each class, and one
addition then serves eight trees.
"""

import numpy as np

from boosting.arrays import WORD
from boosting.data.binned_rows import LANES, UNUSED
from boosting.growers.fixed_point import to_fixed_point
from boosting.growers.hist.histogram import add_rows, part_cells, part_count
from boosting.growers.hist.workspace import HistJob
from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer, pointer, row_of, stack_array
from boosting.jit.team import Team, alone, tasks
from boosting.jit.vectors import load, splat, store, to_bits, vector_pointer

_BLOCK_ROWS = 512
_BLOCK_CELLS = _BLOCK_ROWS * LANES


@helper
def build_roots(team: Team, job: HistJob) -> None:
    """Fill `Workspace.roots`, which has room for the classes where that pays."""
    batches, shares = job.work.roots.shape[:2]
    if batches:
        _convert(team, len(job.fixed.scales), (team, job))
        _build(team, batches * shares, (job,))


@inline
def has_built_root(job: HistJob, output: int) -> bool:
    return output // LANES < len(job.work.roots) and not job.fixed.scales[output].wide


@inline
def copy_root(job: HistJob, output: int, part: int, histogram: Pointer) -> None:
    roots = job.work.roots
    shares, cells = roots.shape[1:3]
    source = pointer(row_of(roots, output // LANES), output % LANES)
    for cell in part_cells(job.rows, job.layout, part, 0):
        total = 0
        for share in range(shares):
            total += source[(share * cells + cell) * LANES]
        histogram[cell] = total


@tasks
def _convert(output: int, worker: int, team: Team, job: HistJob) -> None:
    to_fixed_point(alone(team, worker), job.fixed, job.growth, output)


@tasks
def _build(task: int, worker: int, job: HistJob) -> None:
    layout, (outputs, size) = job.layout, job.fixed.pairs.shape
    shares, words = job.work.roots.shape[1], size // WORD
    first, share = task // shares * LANES, task % shares
    histogram = pointer(job.work.roots, task * layout.cells * LANES)
    for cell in range(layout.cells):
        store(histogram, cell * LANES, splat(0, LANES))
    wanted = row_of(job.work.lanes, worker)
    for group in range(layout.panel_groups):
        wanted[group] = to_bits(load(layout.features, group * LANES, LANES) != UNUSED)
    gradients, rows = stack_array(np.int64, _BLOCK_CELLS), stack_array(np.int64, WORD)
    stop = words * (share + 1) // shares * WORD
    for start in range(words * share // shares * WORD, stop, _BLOCK_ROWS):
        count = min(_BLOCK_ROWS, stop - start)
        for word in range(count // WORD):
            rows[2 * word], rows[2 * word + 1] = start + word * WORD, 0
        for lane in range(min(LANES, outputs - first)):
            own = pointer(row_of(job.fixed.pairs, first + lane), start)
            for row in range(count):
                gradients[row * LANES + lane] = own[row]
            for word in range(count // WORD):
                rows[2 * word + 1] |= job.fixed.masks[first + lane, start // WORD + word]
        by_row = vector_pointer(pointer(gradients, -start * LANES), LANES)
        cells = vector_pointer(histogram, LANES)
        for part in range(part_count(job.rows)):
            add_rows(job.rows, layout, part, 0, wanted, by_row, rows, count // WORD, cells)
