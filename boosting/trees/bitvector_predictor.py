"""Prediction for blocks of 512 rows, one bit for each.

Number a tree's leaves from left to right, and let beyond[i] be the rows whose leaf is i or later.
A split over leaves [low, high) whose right child starts at `middle` gives

    beyond[middle] = beyond[low] where the row goes right, else beyond[high].

Consecutive Gray codes differ in one bit, so XORs of these masks spell each row's leaf in them.
"""

from typing import NamedTuple

import numpy as np

from boosting.arrays import WORD, Array, Record, aligned, offsets
from boosting.jit.compiler import helper, inline, kernel
from boosting.jit.hashing import derive
from boosting.jit.intrinsics import (
    Pointer,
    pointer,
    pointer_as,
    prefetch,
    record_at,
    stack_array,
    widen,
)
from boosting.jit.vectors import (
    Vector,
    convert,
    from_bits,
    load,
    reinterpret,
    splat,
    store,
    to_bits,
    where,
)
from boosting.table.encoding import Table, is_sparse, strided
from boosting.trees.forest import LEAF, Forest

_WORDS = 8
BLOCK_ROWS = _WORDS * WORD
_LINE = 16  # float32 values in a cache line.
_PLANES = 32 * _WORDS

STEP = np.dtype([(name, np.int32) for name in ("test", "count", "low", "middle", "high")])


class Program(NamedTuple):
    """A mask holds the rows that go left. First come one for each test, then for each categorical
    feature one for its missing values and one for each level."""

    thresholds: Array  # Of the distinct numeric tests, by feature.
    missing_left: Array
    test_starts: Array  # Per feature.
    level_starts: Array  # Per feature: its range of masks.
    steps: Array  # STEP: a numeric one reads mask `test`; any other ORs `count` of `members`.
    members: Array
    step_starts: Array  # Per tree.
    values: Array  # Leaf values by Gray code.
    value_starts: Array
    most_leaves: int


def compile_program(forest: Forest) -> Program:
    nodes = forest.nodes
    features, level_counts = nodes["feature"], nodes["level_count"]
    width, splits = int(features.max()) + 1, int((features != LEAF).sum())
    tests, first_users = np.empty(len(nodes), np.int64), np.empty(splits, np.int64)
    seen = np.full(1 << (2 * splits + 1).bit_length(), -1, np.int32)
    highest = np.zeros(width, np.int64)
    distinct = nodes[first_users[: _find_tests(forest, seen, tests, first_users, highest)]]
    order = np.argsort(distinct["feature"], kind="stable")
    leaves = (np.diff(forest.node_starts) + 1) // 2
    value_starts = offsets(2 ** np.ceil(np.log2(leaves)).astype(np.int64))
    program = Program(
        distinct["threshold"][order],
        distinct["missing_left"][order],
        offsets(np.bincount(distinct["feature"], minlength=width)),
        offsets(highest) + len(distinct),
        np.empty(splits, STEP),
        np.empty(int(level_counts.sum()) + np.count_nonzero(level_counts), np.int32),
        offsets(leaves - 1),
        np.zeros(value_starts[-1]),
        value_starts,
        int(leaves.max()),
    )
    _write_steps(
        forest, tests, np.argsort(order), np.empty((2, 2 * leaves.max()), np.int64), program
    )
    return program


def sweep(program: Program, table: Table, start: int, stop: int, margins: Array) -> None:
    """Add the outputs for rows `start` to `stop` to `margins`."""
    masks = aligned(int(program.level_starts[-1]) * _WORDS, np.int64)
    beyond = aligned((program.most_leaves + 1) * _WORDS, np.int64)
    if is_sparse(table):
        stored = slice(table.indptr[start], table.indptr[stop])
        starts = table.indptr[start : stop + 1].astype(np.int64) - stored.start
        listed = (
            starts,
            table.indices[stored].astype(np.int64),
            table.data[stored].astype(np.float64),
        )
        _sweep_sparse(program, *listed, start, masks, beyond, margins)
        return
    with np.errstate(over="ignore"):
        rounded = program.thresholds.astype(table.dtype)
    # Rounded up, so that the comparison in the table's own precision is exact.
    thresholds = np.where(rounded < program.thresholds, np.nextafter(rounded, np.inf), rounded)
    block = aligned(BLOCK_ROWS, table.dtype, zeroed=True)
    _sweep_dense(program, thresholds, *strided(table), start, stop, block, masks, beyond, margins)


@kernel
def _find_tests(
    forest: Forest,
    seen: Array,
    tests: Array,
    first_users: Array,
    highest: Array,
) -> int:
    """Number the distinct numeric tests, and find how many masks each categorical feature needs."""
    count = 0
    nodes, levels, node_starts, level_starts = forest
    for tree in range(len(node_starts) - 1):
        for index in range(node_starts[tree], node_starts[tree + 1]):
            node = nodes[index]
            if node.feature == LEAF:
                continue
            if node.level_count:
                last = levels[level_starts[tree] + node.level_start + node.level_count - 1]
                highest[node.feature] = max(highest[node.feature], last + 2)
                continue
            slot = derive(reinterpret(node.threshold, np.int64), node.feature) & (len(seen) - 1)
            while seen[slot] >= 0 and not _is_same_test(node, nodes[first_users[seen[slot]]]):
                slot = (slot + 1) & (len(seen) - 1)
            if seen[slot] < 0:
                seen[slot], first_users[count] = count, index
                count += 1
            tests[index] = seen[slot]
    return count


@inline
def _is_same_test(one: Record, other: Record) -> bool:
    same_place = one.feature == other.feature and one.threshold == other.threshold
    return same_place and one.missing_left == other.missing_left


@kernel
def _write_steps(
    forest: Forest,
    tests: Array,
    renumbered: Array,
    scratch: Array,
    program: Program,
) -> None:
    sizes, lows = pointer(scratch, 0), pointer(scratch, scratch.shape[1])
    written = member = 0
    nodes, levels, node_starts, level_starts = forest
    for tree in range(len(node_starts) - 1):
        root, count = node_starts[tree], node_starts[tree + 1] - node_starts[tree]
        for index in range(count - 1, -1, -1):
            node = nodes[root + index]
            sizes[index] = 1 if node.feature == LEAF else sizes[node.left] + sizes[node.left + 1]
        lows[0] = 0
        for index in range(count):
            node, low = nodes[root + index], lows[index]
            if node.feature == LEAF:
                program.values[program.value_starts[tree] + (low ^ low >> 1)] = node.value
                continue
            step, middle = program.steps[written], low + sizes[node.left]
            lows[node.left], lows[node.left + 1], written = low, middle, written + 1
            step.low, step.middle = low * _WORDS, middle * _WORDS
            step.high, step.count = (low + sizes[index]) * _WORDS, 0
            if not node.level_count:
                step.test = renumbered[tests[root + index]] * _WORDS
                continue
            step.test, step.count = member, node.level_count + node.missing_left
            missing = program.level_starts[node.feature]
            listed = pointer(levels, level_starts[tree] + node.level_start)
            for place in range(step.count):
                mask = missing + 1 + listed[place] if place < node.level_count else missing
                program.members[member + place] = mask * _WORDS
            member += step.count


@kernel
def _sweep_dense(
    program: Program,
    thresholds: Array,
    table: Array,
    row_step: int,
    column_step: int,
    start: int,
    stop: int,
    block: Array,
    masks: Array,
    beyond: Array,
    margins: Array,
) -> None:
    column, bits = pointer(block, 0), pointer_as(pointer(masks, 0), np.uint16)
    for first in range(start, stop, BLOCK_ROWS):
        size = min(BLOCK_ROWS, stop - first)
        for feature in range(len(program.test_starts) - 1):
            tests = range(program.test_starts[feature], program.test_starts[feature + 1])
            low, high = program.level_starts[feature], program.level_starts[feature + 1]
            values = pointer(table, first * row_step + feature * column_step)
            if column_step < _LINE < row_step:  # In turns, ask for the rows' next cache lines.
                share = feature % _LINE * (BLOCK_ROWS // _LINE)
                for row in range(share, share + BLOCK_ROWS // _LINE):
                    prefetch(values, row * row_step + 2 * _LINE - feature % _LINE)
            for row in range(size if len(tests) or high > low else 0):
                column[row] = values[row * row_step]
            for test in tests:
                threshold, out = thresholds[test], pointer(bits, test * (BLOCK_ROWS // 16))
                if program.missing_left[test]:
                    for part in range(BLOCK_ROWS // 16):
                        out[part] = to_bits(~(load(column, 16 * part, 16) >= threshold))
                else:
                    for part in range(BLOCK_ROWS // 16):
                        out[part] = to_bits(load(column, 16 * part, 16) < threshold)
            for mask in range(low, high):
                store(masks, mask * _WORDS, splat(0, _WORDS))
            for row in range(size if high > low else 0):
                code = column[row]
                mask = low + int(code + 1 if code == code else 0.0)
                if mask < high:
                    masks[mask * _WORDS + (row >> 6)] |= 1 << (row & 63)
        _add_trees(program, pointer(masks, 0), pointer(beyond, 0), first, size, margins)


@kernel
def _sweep_sparse(
    program: Program,
    starts: Array,
    features: Array,
    values: Array,
    start: int,
    masks: Array,
    beyond: Array,
    margins: Array,
) -> None:
    """Each mask starts as a zero's outcome; a stored value then sets its own bit."""
    thresholds, words = pointer(program.thresholds, 0), pointer(masks, 0)
    for first in range(0, len(starts) - 1, BLOCK_ROWS):
        size = min(BLOCK_ROWS, len(starts) - 1 - first)
        for test in range(len(program.thresholds)):
            store(masks, test * _WORDS, splat(-widen(thresholds[test] > 0), _WORDS))
        for row in range(size):
            for at in range(starts[first + row], starts[first + row + 1]):
                feature, value = features[at], values[at]
                if feature >= len(program.test_starts) - 1:
                    break
                for test in range(program.test_starts[feature], program.test_starts[feature + 1]):
                    left = (
                        value < thresholds[test] if value == value else program.missing_left[test]
                    )
                    differs = widen(left != (thresholds[test] > 0))
                    words[test * _WORDS + (row >> 6)] ^= differs << (row & 63)
        _add_trees(program, words, pointer(beyond, 0), start + first, size, margins)


@helper
def _add_trees(
    program: Program, masks: Pointer, beyond: Pointer, first: int, size: int, margins: Array
) -> None:
    planes, codes = stack_array(np.int64, _PLANES), stack_array(np.int32, BLOCK_ROWS)
    members = pointer(program.members, 0)
    store(beyond, 0, splat(-1, _WORDS))
    for tree in range(len(program.step_starts) - 1):
        leaves = program.step_starts[tree + 1] - program.step_starts[tree] + 1
        store(beyond, leaves * _WORDS, splat(0, _WORDS))
        for index in range(program.step_starts[tree], program.step_starts[tree + 1]):
            step = record_at(program.steps, index)
            left = (
                _union(masks, pointer(members, step.test), step.count)
                if step.count
                else load(masks, step.test, _WORDS)
            )
            lower, upper = load(beyond, step.low, _WORDS), load(beyond, step.high, _WORDS)
            store(beyond, step.middle, lower & ~left | upper)
        bits = 0
        while 1 << bits < leaves:
            plane, at = splat(0, _WORDS), _WORDS << bits
            while at < leaves * _WORDS:
                plane, at = plane ^ load(beyond, at, _WORDS), at + (2 * _WORDS << bits)
            store(planes, bits * _WORDS, plane)
            bits += 1
        for word in range(_WORDS):
            code = splat(np.int32(0), WORD)
            for low in range(0, bits, 8):  # In bytes, which take a quarter of the registers.
                byte = splat(np.uint8(0), WORD)
                for bit in range(min(8, bits - low)):
                    is_set = from_bits(planes[(low + bit) * _WORDS + word], WORD)
                    byte |= where(is_set, np.uint8(1 << bit), np.uint8(0))
                code |= convert(byte, np.int32) << low
            store(codes, word * WORD, code)
        values = pointer(program.values, program.value_starts[tree])
        sums = pointer(margins, tree % len(margins) * margins.shape[1] + first)
        for row in range(size):
            sums[row] += values[codes[row]]


@inline
def _union(masks: Pointer, members: Pointer, count: int) -> Vector:
    rows = load(masks, members[0], _WORDS)
    for place in range(1, count):
        rows |= load(masks, members[place], _WORDS)
    return rows
