"""Exact path-dependent TreeSHAP, by quadrature.

For a leaf and a feature on its path, let `share` be the part of the cover that passes the path's
tests of that feature, and `passes` be 1 if the row passes them too, else 0. With the factor
f(t) = passes t + share (1 - t), the leaf gives feature i

    value (passes_i - share_i) * the integral over [0, 1] of the other features' factors' product.

The integrand is a polynomial, so Gauss-Legendre points give the integral exactly. One walk carries
the product of all factors down, and its sum over the leaves up. Each branch then credits its
feature with the change that it makes to (passes - share) / f; along a path these changes
telescope. The product only ever shrinks, which keeps deep trees accurate.

A linear leaf's term has a mean of 0 in the leaf, so it counts only where its own feature is known.
It is a leaf of its own, in which that feature's share is 0 and its factor therefore passes x t.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from boosting.arrays import Array, Record, aligned
from boosting.jit.compiler import inline, kernel
from boosting.jit.intrinsics import Pointer, pointer, record_at
from boosting.jit.vectors import from_bits, load, splat, store, to_bits, where
from boosting.table.encoding import Table, is_sparse
from boosting.threads import for_ranges
from boosting.trees.forest import LEAF
from boosting.trees.linear_forest import LinearForest, Trees, deviation
from boosting.trees.predictor import goes_left
from boosting.trees.topology import branch_shares, by_output, generations, tree_means

_LANES = 32  # Rows that walk a tree together.
_EVERY_ROW = 2**_LANES - 1
_TASK_STEPS = 2**22  # Nodes x points x blocks in one task, so that Ctrl-C is answered soon.
_TASK_CELLS = 2**17

# A node on the current path, with its feature's state from above. Sets of rows are bit masks.
_STEP = np.dtype(
    [
        ("node", np.int64),
        ("children_seen", np.int64),
        ("rows_left", np.int64),
        ("passes", np.int64),
        ("share", np.float64),
    ]
)


class _Rule(NamedTuple):
    points: Array
    weights: Array


class _Scratch(NamedTuple):
    path: Array  # _STEP, by depth
    products: Array  # (depth, point, lane)
    sums: Array  # (depth, point, lane): value x product, over the leaves seen below the node.
    passes: Array  # By feature
    shares: Array


def tree_contributions(trees: Trees, outputs: int, table: Table, threads: int) -> Array:
    """(row, output, feature + 1); the last entry is the forest's mean."""
    trees = LinearForest.of(trees)
    forest = trees.forest
    result = np.zeros((table.shape[0], outputs, table.shape[1] + 1))
    result[:, :, -1] = by_output(tree_means(forest, forest.nodes["value"]), outputs)
    depth = sum(1 for _ in generations(forest))
    if depth:
        rule = _gauss_legendre((min(depth, table.shape[1]) + 1) // 2)
        rounds = max(1, _TASK_STEPS * forest.tree_count // (len(forest.nodes) * depth * outputs))
        for first in range(0, forest.tree_count, rounds * outputs):
            part = trees.slice(first, first + rounds * outputs)
            _add_trees(part, rule, depth, table, threads, result[:, :, :-1])
    return result


@cache
def _gauss_legendre(count: int) -> _Rule:
    """Exact on [0, 1] up to degree 2 count - 1."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return _Rule((points + 1) / 2, weights / 2)


def _add_trees(
    trees: LinearForest, rule: _Rule, depth: int, table: Table, threads: int, result: Array
) -> None:
    forest, (rows, outputs, features) = trees.forest, result.shape
    shares, shape = branch_shares(forest), (depth + 1, len(rule.points), _LANES)

    def work(start: int, stop: int) -> None:
        blocks = -(-(stop - start) // _LANES)
        dense = np.zeros((blocks * _LANES, features))
        dense[: stop - start] = (
            table[start:stop].toarray() if is_sparse(table) else table[start:stop]
        )
        values = np.ascontiguousarray(dense.reshape(blocks, _LANES, features).transpose(0, 2, 1))
        credits = aligned((blocks, outputs, features, _LANES), np.float64, zeroed=True)
        scratch = _Scratch(
            np.empty(depth + 1, _STEP),
            aligned(shape, np.float64),
            aligned(shape, np.float64),
            np.full(features, _EVERY_ROW, np.int64),
            np.ones(features),
        )
        scratch.products[0] = 1
        _explain(trees, shares, rule, scratch, values, credits)
        by_row = credits.transpose(0, 3, 1, 2).reshape(-1, outputs, features)
        result[start:stop] += by_row[: stop - start]

    blocks = min(
        _TASK_STEPS // (len(forest.nodes) * len(rule.points)),
        _TASK_CELLS // (outputs * features * _LANES),
        rows // (4 * threads * _LANES),
    )
    for_ranges(work, rows, max(1, blocks) * _LANES, threads)


@kernel
def _explain(
    trees: LinearForest,
    shares: Array,
    rule: _Rule,
    scratch: _Scratch,
    values: Array,
    credits: Array,
) -> None:
    """`values` is (block, feature, lane), and `credits` is (block, output, feature, lane)."""
    forest, (blocks, outputs, features, _) = trees.forest, credits.shape
    for tree in range(len(forest.node_starts) - 1):
        root = forest.node_starts[tree]
        for block in range(blocks):
            _walk(
                pointer(forest.nodes, root),
                pointer(forest.levels, forest.level_starts[tree]),
                pointer(trees.terms, 0),
                pointer(trees.term_starts, root),
                pointer(shares, root),
                rule,
                scratch,
                pointer(values, block * features * _LANES),
                pointer(credits, (block * outputs + tree % outputs) * features * _LANES),
            )


@inline
def _walk(
    nodes: Pointer,
    levels: Pointer,
    terms: Pointer,
    term_starts: Pointer,
    shares: Pointer,
    rule: _Rule,
    scratch: _Scratch,
    values: Pointer,
    credits: Pointer,
) -> None:
    size, path, depth = len(rule.points) * _LANES, pointer(scratch.path, 0), 0
    step = record_at(path, 0)
    step.node, step.children_seen = 0, 0
    while depth >= 0:
        step = record_at(path, depth)
        node = record_at(nodes, step.node)
        products = pointer(scratch.products, depth * size)
        sums = pointer(scratch.sums, depth * size)
        if step.children_seen == 0:
            own = node.value if node.feature == LEAF else 0.0
            for place in range(0, size, _LANES):
                store(sums, place, load(products, place, _LANES) * own)
        if node.feature == LEAF:
            for place in range(term_starts[step.node], term_starts[step.node + 1]):
                _add_term(record_at(terms, place), rule, scratch, values, products, sums, credits)
            depth -= 1
            continue
        passes, share = pointer(scratch.passes, node.feature), pointer(scratch.shares, node.feature)
        if step.children_seen == 0:
            step.passes, step.share = passes[0], share[0]
            step.rows_left = _rows_left(node, levels, pointer(values, node.feature * _LANES))
        else:
            _ascend(step, passes[0], share[0], rule, sums, pointer(credits, node.feature * _LANES))
        if step.children_seen == 2:
            passes[0], share[0] = step.passes, step.share
            depth -= 1
            continue
        child = record_at(path, depth + 1)
        child.node, child.children_seen = node.left + step.children_seen, 0
        passes[0] = step.passes & (~step.rows_left if step.children_seen else step.rows_left)
        share[0] = step.share * shares[child.node]
        _descend(step, passes[0], shares[child.node], rule, products)
        step.children_seen += 1
        depth += 1


@inline
def _add_term(
    term: Record,
    rule: _Rule,
    scratch: _Scratch,
    values: Pointer,
    products: Pointer,
    sums: Pointer,
    credits: Pointer,
) -> None:
    """Add to its leaf's sums, and give its feature what the branches above will not credit."""
    at, share = term.feature * _LANES, scratch.shares[term.feature]
    added = term.slope * deviation(load(values, at, _LANES), term.centre, term.low, term.high)
    added = where(from_bits(scratch.passes[term.feature], _LANES), added, 0.0)
    credit = load(credits, at, _LANES)
    for point in range(len(rule.points)):
        t = rule.points[point]
        factor = t + share * (1 - t)
        others = load(products, point * _LANES, _LANES) * added / factor
        store(sums, point * _LANES, load(sums, point * _LANES, _LANES) + others * t)
        credit += others * (rule.weights[point] * share / factor)
    store(credits, at, credit)


@inline
def _rows_left(node: Record, levels: Pointer, values: Pointer) -> int:
    if node.level_count:
        rows = 0
        for row in range(_LANES):
            rows |= np.int64(goes_left(node, levels, values[row])) << row  # type: ignore[assignment]
        return rows
    numbers = load(values, 0, _LANES)
    missing = to_bits(numbers != numbers) if node.missing_left else 0
    return to_bits(numbers < node.threshold) | missing


@inline
def _descend(step: Record, passes: int, branch: float, rule: _Rule, products: Pointer) -> None:
    """Fill the next depth's products, in which the feature's factor is replaced by the child's."""
    count, share = len(rule.points), step.share * branch
    passed_before, passes_now = from_bits(step.passes, _LANES), from_bits(passes, _LANES)
    for point in range(count):
        t = rule.points[point]
        inverse, rest = 1 / (t + step.share * (1 - t)), share * (1 - t)
        ratio = where(
            passes_now, (t + rest) * inverse, where(passed_before, rest * inverse, branch)
        )
        store(products, (count + point) * _LANES, load(products, point * _LANES, _LANES) * ratio)


@inline
def _ascend(
    step: Record, passes: int, share: float, rule: _Rule, sums: Pointer, credits: Pointer
) -> None:
    """Take in the next depth's sums, and credit the feature for the branch that led there."""
    count, passes_now = len(rule.points), from_bits(passes, _LANES)
    credit = splat(0.0, _LANES)
    for point in range(count):
        t = rule.points[point]
        weight = rule.weights[point] / (t + step.share * (1 - t))
        if_passes = weight * (step.share - share) / (t + share * (1 - t))
        below = load(sums, (count + point) * _LANES, _LANES)
        credit += below * where(passes_now, if_passes, weight / (t - 1))
        store(sums, point * _LANES, load(sums, point * _LANES, _LANES) + below)
    # For a row that had already failed a test of this feature, the branch changes nothing.
    credit = where(from_bits(step.passes, _LANES), credit, 0.0)
    store(credits, 0, load(credits, 0, _LANES) + credit)
