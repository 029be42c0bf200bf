"""Shape functions as trees, and back. A shape has a value for each of its feature's bins."""

import numpy as np

from boosting.arrays import Array, offsets
from boosting.data.binning import Cuts
from boosting.jit.compiler import helper, kernel
from boosting.jit.intrinsics import Pointer, pointer, record_at
from boosting.trees.forest import LEAF, NODE, Forest
from boosting.trees.predictor import goes_left

_EMPTY_SHARE = 1e-15  # The cover of a bin that no row reached: explanations divide by covers.


def forest_of(values: Array, covers: Array, cuts: Cuts) -> Forest:
    """For each output a leaf with the intercept, then a balanced tree for each centred shape."""
    outputs, bins = len(values), cuts.bin_counts
    starts = offsets(bins)
    total = covers[: bins[0]].sum()
    means = np.add.reduceat(values * covers, starts[:-1], axis=1) / total
    node_starts = offsets(np.repeat(np.append(1, 2 * bins - 1), outputs))
    level_counts = np.repeat(np.append(0, np.maximum(cuts.levels, 0)), outputs)
    level_starts = offsets(level_counts)
    # A split lists a run of consecutive codes, so all of a tree's splits share one list.
    levels = np.arange(level_starts[-1]) - np.repeat(level_starts[:-1], level_counts)
    forest = Forest(
        np.zeros(node_starts[-1], NODE), levels.astype(np.uint16), node_starts, level_starts
    )
    intercepts = forest.nodes[:outputs]
    intercepts["feature"], intercepts["value"], intercepts["cover"] = LEAF, means.sum(axis=1), total
    centred = values - np.repeat(means, bins, axis=1)
    spans = np.empty((2 * bins.max(), 2), np.int64)
    _build(centred, np.maximum(covers, _EMPTY_SHARE * total), cuts, starts, spans, forest)
    return forest


def shapes_of(forest: Forest, outputs: int, cuts: Cuts) -> Array:
    """(output, bin): what the trees of each feature add at each bin's lower end."""
    starts = offsets(cuts.bin_counts)
    values = np.zeros((outputs, starts[-1]))
    _read(forest, cuts, starts, values)
    return values


@kernel
def _build(
    values: Array, covers: Array, cuts: Cuts, starts: Array, spans: Array, forest: Forest
) -> None:
    outputs = len(values)
    for tree in range(outputs, len(forest.node_starts) - 1):
        feature, nodes = tree // outputs - 1, pointer(forest.nodes, forest.node_starts[tree])
        first, bins = starts[feature], starts[feature + 1] - starts[feature]
        # Leaves run from left to right over the missing bin and the numbers, or over the levels
        # and the missing bin. That sends an unlisted level the way of a missing one.
        is_numeric = cuts.levels[feature] < 0
        spans[0, 0], spans[0, 1], made = 0, bins, 1
        for number in range(2 * bins - 1):
            node, low, high = record_at(nodes, number), spans[number, 0], spans[number, 1]
            if high - low == 1:
                place = first + (low if is_numeric else (low + 1) % bins)
                node.feature, node.cover = LEAF, covers[place]
                node.value = values[tree % outputs, place]
                continue
            middle = (low + high) // 2
            node.feature, node.left, node.missing_left = feature, made, is_numeric
            if not is_numeric:
                node.level_start, node.level_count = low, middle - low
            else:
                node.threshold = _lower_end(cuts, feature, middle)
            spans[made, 0], spans[made, 1] = low, middle
            spans[made + 1, 0], spans[made + 1, 1] = middle, high
            made += 2
        _sum_up(nodes, made)


@helper
def _sum_up(nodes: Pointer, count: int) -> None:
    """Inner nodes from their children. A tree's gains add up to its shape's sum of squares."""
    for number in range(count - 1, -1, -1):
        node = record_at(nodes, number)
        if node.feature != LEAF:
            left, right = record_at(nodes, node.left), record_at(nodes, node.left + 1)
            node.cover = left.cover + right.cover
            share, rise = right.cover / node.cover, right.value - left.value
            node.value, node.gain = left.value + share * rise, left.cover * share * rise * rise


@helper
def _lower_end(cuts: Cuts, feature: int, place: int) -> float:
    if place == 0:
        return np.nan
    if cuts.levels[feature] >= 0:
        return place - 1.0
    return -np.inf if place == 1 else cuts.values[cuts.starts[feature] + place - 2]


@kernel
def _read(forest: Forest, cuts: Cuts, starts: Array, values: Array) -> None:
    for tree in range(len(forest.node_starts) - 1):
        nodes = pointer(forest.nodes, forest.node_starts[tree])
        levels = pointer(forest.levels, forest.level_starts[tree])
        feature = record_at(nodes, 0).feature
        if feature != LEAF:
            for place in range(starts[feature + 1] - starts[feature]):
                node, value = record_at(nodes, 0), _lower_end(cuts, feature, place)
                while node.feature != LEAF:
                    node = record_at(nodes, node.left + (not goes_left(node, levels, value)))
                values[tree % len(values), starts[feature] + place] += node.value
