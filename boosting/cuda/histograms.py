"""Histograms of the nodes with many rows: the smaller sibling's is built, the other's subtracted.

Cells are the CPU's, and so are integers: no order of addition can change them.
"""

from typing import Any

import numpy as np

from boosting.arrays import Array, Record
from boosting.cuda import simt
from boosting.cuda.blocks import add_in_halves, joined_halves
from boosting.cuda.records import TO_BUILD, Sizes, find_task, queue_size, queued
from boosting.cuda.simt import SIMULATED, THREADS, TILE_ROWS, device, kernel
from boosting.cuda.tiles import four_rows
from boosting.jit.intrinsics import widen

BUILD_THREADS = 2 * THREADS
# A block sums a group of features in shared memory, with a line of 32 int32 for each bin: the low
# halves of the group's cells, and then their high halves. That is one for each of its 32 banks.
GROUP_FEATURES, _LINE = 16, 32
_LINES = 12 if SIMULATED else 256  # Any higher bins are added in global memory.
WORD_FEATURES = 4  # A thread reads the bins of so many features at once.
_WORDS = GROUP_FEATURES // WORD_FEATURES
_STEP = BUILD_THREADS // _WORDS  # The rows that a block adds at once.


@device
def _stretch(part: int, sizes: Sizes, tree: Record) -> range:
    """This thread's cells in a part of a histogram. Only a wide tree uses the second plane."""
    start = part * TILE_ROWS
    return simt.thread_range(start, min(start + TILE_ROWS, sizes.cells * (1 + tree.wide)))


@kernel()
def clear_histograms(
    sizes: Sizes,
    depth: int,
    counters: Array,
    queues: Array,
    trees: Array,
    nodes: Array,
    histograms: Array,
) -> None:
    stretches = (histograms.shape[1] - 1) // TILE_ROWS + 1
    for task in simt.block_range(queue_size(counters, depth, TO_BUILD)[0] * stretches):
        number, index = queued(queues, TO_BUILD, task // stretches)
        slot = nodes[number, index].slot
        for cell in _stretch(task % stretches, sizes, trees[number]):
            histograms[slot, cell] = 0


@kernel()
def subtract_histograms(
    sizes: Sizes,
    depth: int,
    counters: Array,
    queues: Array,
    trees: Array,
    nodes: Array,
    histograms: Array,
) -> None:
    stretches = (histograms.shape[1] - 1) // TILE_ROWS + 1
    for task in simt.block_range(queue_size(counters, depth, TO_BUILD)[0] * stretches):
        number, index = queued(queues, TO_BUILD, task // stretches)
        built, parent = nodes[number, index].slot, nodes[number, nodes[number, index].parent].slot
        for cell in _stretch(task % stretches, sizes, trees[number]):
            histograms[built + 1, cell] = histograms[parent, cell] - histograms[built, cell]


@device
def _add_word(lines: Array, word: Any, bits: int, amount: Any, carries: bool) -> None:
    """A warp has eight rows. They take a word's features, and the two halves, in different orders,
    so that each thread adds to another bank. No sum of h carries into the g of a packed pair."""
    lane, first = simt.thread() // _WORDS, simt.thread() % _WORDS * WORD_FEATURES
    is_flipped = not carries and lane & WORD_FEATURES != 0
    low, high = np.int32(amount), np.int32(amount >> 32)
    for step in range(WORD_FEATURES):
        place = (lane + step) % WORD_FEATURES
        found = np.uint32(widen(word) >> place * bits & (1 << bits) - 1)
        at = np.uint32(found * _LINE + first + place + (GROUP_FEATURES if is_flipped else 0))
        if found >= _LINES:
            continue
        if carries:
            add_in_halves(lines, at, at ^ GROUP_FEATURES, amount)
        else:
            simt.atomic_add(lines, at, high if is_flipped else low)
            simt.atomic_add(lines, np.uint32(at ^ GROUP_FEATURES), low if is_flipped else high)


@device
def _add_rows(lines: Array, words: Array, amounts: Array, rows: Array, carries: bool) -> None:
    """`words` is this thread's column. Neighbouring threads read one stretch of a row."""
    bits = np.iinfo(words.dtype).bits // WORD_FEATURES  # A constant, as `itemsize` is not.
    for first in range(simt.thread() // _WORDS, len(rows), 4 * _STEP):
        a, b, c, d = four_rows(rows, first, _STEP)
        found = words[a], words[b], words[c], words[d]
        added = amounts[a], amounts[b], amounts[c], amounts[d]
        _add_word(lines, found[0], bits, added[0], carries)
        _add_word(lines, found[1], bits, added[1] if first + _STEP < len(rows) else 0, carries)
        _add_word(lines, found[2], bits, added[2] if first + 2 * _STEP < len(rows) else 0, carries)
        _add_word(lines, found[3], bits, added[3] if first + 3 * _STEP < len(rows) else 0, carries)


@device
def _flush(lines: Array, count: int, features: Array, cells: Array) -> None:
    """Four threads take neighbouring bins of a feature, which fill a sector of global memory."""
    for place in range(simt.thread(), (count + 3) // 4 * 4 * GROUP_FEATURES, BUILD_THREADS):
        own, found = place >> 2 & GROUP_FEATURES - 1, place // (4 * GROUP_FEATURES) * 4 | place & 3
        if found < count and own < len(features):
            total = joined_halves(lines, found * _LINE + own, found * _LINE + own + GROUP_FEATURES)
            if total and found < features[own].bins:
                simt.atomic_add(cells, features[own].cell + found, total)


@device
def _add_high_bins(
    features: Array, table: Array, amounts: Array, rows: Array, cells: Array
) -> None:
    for own in range(len(features)):
        if features[own].bins <= _LINES:
            continue
        for at in range(simt.thread(), len(rows), BUILD_THREADS):
            found = widen(table[rows[at], own])
            if found >= _LINES:
                simt.atomic_add(cells, features[own].cell + found, amounts[rows[at]])


@kernel(BUILD_THREADS, 4 * _LINE * _LINES, resident=2)
def build_histograms(
    sizes: Sizes,
    depth: int,
    counters: Array,
    queues: Array,
    trees: Array,
    nodes: Array,
    group_bins: Array,
    features: Array,
    bins: Array,
    words: Array,
    order: Array,
    units: Array,
    histograms: Array,
) -> None:
    """A task is some of a node's rows and one group."""
    lines, groups = simt.shared_int32(), group_bins.shape[1]
    count, tasks = queue_size(counters, depth, TO_BUILD)
    for task in simt.block_range(tasks * groups):
        number, index, part = find_task(queues, TO_BUILD, count, task // groups)
        tree, node, group = trees[number], nodes[number, index], task % groups
        start, first = node.start + part * sizes.build_rows, group * GROUP_FEATURES
        rows = order[depth & 1, number, start : min(start + sizes.build_rows, node.stop)]
        own = features[tree.table, first : first + GROUP_FEATURES]
        most = group_bins[tree.table, group]
        column = words[tree.table, :, group * _WORDS + simt.thread() % _WORDS]
        for plane in range(1 + tree.wide):
            cells, amounts = histograms[node.slot, plane * sizes.cells :], units[plane, number]
            for at in range(simt.thread(), min(most, _LINES) * _LINE, BUILD_THREADS):
                lines[at] = 0
            simt.barrier()
            if tree.wide:
                _add_rows(lines, column, amounts, rows, True)
            else:
                _add_rows(lines, column, amounts, rows, False)
            simt.barrier()
            _flush(lines, min(most, _LINES), own, cells)
            if most > _LINES:
                _add_high_bins(own, bins[tree.table, :, first:], amounts, rows, cells)
            simt.barrier()
