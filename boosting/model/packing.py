"""A forest as columns that compress well, without loss. docs/models.md has the format.

What nearly follows from other fields is kept as its distance from an estimate. A poor estimate
costs only bytes. The estimates are part of the format, so their arithmetic must never change.
"""

from collections.abc import Mapping
from typing import NamedTuple, cast

import numpy as np

from boosting.arrays import Array, offsets
from boosting.model.checks import check_boundaries, check_children, require
from boosting.trees.forest import LEAF, NODE, Forest, copy_nodes
from boosting.trees.linear_forest import TERM, LinearForest, Trees
from boosting.trees.topology import generations, left_children, tree_of_nodes

_OF_TESTS = {"feature": "<i4", "threshold": "<f8"}
_OF_LEAVES = {"leaf_value": "<f8", "leaf_cover": "<f8"}
_OF_SPLITS = {
    "test": "<u4",
    "missing_left": "|u1",
    "level_count": "<u2",
    "level_start": "<u4",
    "left": "<u4",
    "cover": "<u8",
    "value": "<u8",
    "gain": "<u8",
}
_OTHERS = {"is_split": "|u1", "levels": "<u2", "node_starts": "<i8", "level_starts": "<i8"}
COLUMNS = _OTHERS | _OF_TESTS | _OF_LEAVES | _OF_SPLITS
_OF_TERMS = {"feature": "<i4", "slope": "<f8", "centre": "<f8", "gain": "<f8"}
_BOUNDS = {"low": "<u4", "high": "<u4"}  # Places in the list of distinct bounds.
TERM_COLUMNS = {
    f"term_{name}": kind
    for name, kind in (_OF_TERMS | _BOUNDS | {"count": "|u1", "bounds": "<f8"}).items()
}
_STATISTICS = "value", "gain"  # Of splits. Neither predictions nor SHAP values use them.


class Estimates(NamedTuple):
    """How a split's value and gain are estimated from its children."""

    eta: float
    l2: float
    is_float32: bool  # Whether that type holds them all.

    @property
    def dtype(self) -> str:
        return "f4" if self.is_float32 else "f8"

    def value(self, covers: Array, values: Array, splits: Array, left: Array) -> Array:
        below = [values[side] * (covers[side] + self.l2) for side in (left, left + 1)]
        return np.asarray((below[0] + below[1]) / (covers[splits] + self.l2))

    def gain(self, covers: Array, values: Array, splits: Array, left: Array) -> Array:
        scores = values * values * (covers + self.l2)
        return np.asarray((scores[left] + scores[left + 1] - scores[splits]) / self.eta / self.eta)


@np.errstate(all="ignore")
def with_rounded_statistics(forest: Trees) -> Trees:
    """With the splits' values and gains rounded to float32, unless one is outside its range."""
    if isinstance(forest, LinearForest):
        terms = forest.terms.copy()
        terms["gain"].view(np.int64)[:] &= -(2**32)  # Six digits are left, in any range.
        return forest._replace(
            forest=cast(Forest, with_rounded_statistics(forest.forest)), terms=terms
        )
    nodes, splits = copy_nodes(forest.nodes), np.flatnonzero(forest.nodes["feature"] != LEAF)
    for name in _STATISTICS:
        exact = nodes[name][splits]
        rounded = exact.astype(np.float32)
        if not (abs(rounded - exact) <= abs(exact) * 2.0**-24).all():
            return forest
        nodes[name][splits] = rounded
    return forest._replace(nodes=nodes)


@np.errstate(all="ignore")
def pack_forest(forest: Forest, eta: float, l2: float) -> tuple[dict[str, Array], Estimates]:
    nodes, is_split = forest.nodes, forest.nodes["feature"] != LEAF
    splits, leaves = np.flatnonzero(is_split), np.flatnonzero(~is_split)
    own, left = nodes.take(splits), left_children(forest)[splits]
    covers, values = nodes["cover"].copy(), nodes["value"].copy()
    is_float32 = all((own[name].astype(np.float32) == own[name]).all() for name in _STATISTICS)
    estimates = Estimates(float(eta), float(l2), is_float32)
    family = covers, values, splits, left
    usual_left, usual_start = _usual_places(forest, splits, own["level_count"])
    columns = {
        "is_split": np.packbits(is_split),
        "levels": np.diff(forest.levels, prepend=np.uint16(0)),
        "node_starts": forest.node_starts,
        "level_starts": forest.level_starts,
        **_distinct_tests(own),
        "leaf_value": values[leaves],
        "leaf_cover": covers[leaves],
        "missing_left": own["missing_left"],
        "level_count": own["level_count"],
        "level_start": _distance(own["level_start"], usual_start, "i4"),
        "left": _distance(own["left"], usual_left, "i4"),
        "cover": _distance(own["cover"], covers[left] + covers[left + 1], "f8"),
        "value": _distance(own["value"], estimates.value(*family), estimates.dtype),
        "gain": _distance(own["gain"], estimates.gain(*family), estimates.dtype),
    }
    return columns, estimates


@np.errstate(all="ignore")
def unpack_forest(columns: Mapping[str, Array], estimates: Estimates) -> Forest:
    """The columns may come from anywhere, but must have the types of `COLUMNS`."""
    _check_columns(columns)
    nodes = np.zeros(len(columns["test"]) + len(columns["leaf_value"]), NODE)
    levels = np.cumsum(columns["levels"], dtype=np.uint16)
    forest = Forest(nodes, levels, columns["node_starts"], columns["level_starts"])
    check_boundaries(forest)

    is_split = np.unpackbits(columns["is_split"], count=len(nodes)).view(bool)
    splits, leaves = np.flatnonzero(is_split), np.flatnonzero(~is_split)
    require(len(splits) == len(columns["test"]), "the number of splits is wrong")
    nodes["feature"] = LEAF
    for name in _OF_TESTS:
        nodes[name][splits] = columns[name][columns["test"]]
    for name in "missing_left", "level_count":
        nodes[name][splits] = columns[name]
    usual_left, usual_start = _usual_places(forest, splits, columns["level_count"])
    nodes["left"][splits] = _at_distance(columns["left"], usual_left, "i4")
    nodes["level_start"][splits] = _at_distance(columns["level_start"], usual_start, "i4")
    check_children(forest)  # or the walk through the generations might not end

    covers, values, numbers = np.empty(len(nodes)), np.empty(len(nodes)), offsets(is_split)
    covers[leaves], values[leaves] = columns["leaf_cover"], columns["leaf_value"]
    for parents, left in reversed(list(generations(forest))):
        own = numbers[parents]
        covers[parents] = _at_distance(columns["cover"][own], covers[left] + covers[left + 1], "f8")
        usual = estimates.value(covers, values, parents, left)
        values[parents] = _at_distance(columns["value"][own], usual, estimates.dtype)
    usual = estimates.gain(covers, values, splits, left_children(forest)[splits])
    nodes["gain"][splits] = _at_distance(columns["gain"], usual, estimates.dtype)
    nodes["cover"], nodes["value"] = covers, values
    return forest


def pack_terms(trees: LinearForest) -> dict[str, Array]:
    ends = np.stack([trees.terms[name] for name in _BOUNDS]).view(np.int64)
    bounds, places = np.unique(ends, return_inverse=True)
    columns = {
        "count": np.diff(trees.term_starts)[trees.forest.nodes["feature"] == LEAF],
        "bounds": bounds.view(np.float64),
        **dict(zip(_BOUNDS, places.reshape(ends.shape), strict=True)),
        **{name: trees.terms[name] for name in _OF_TERMS},
    }
    return {f"term_{name}": column for name, column in columns.items()}


def unpack_terms(forest: Forest, columns: Mapping[str, Array]) -> LinearForest:
    """The columns may come from anywhere, but must have the types of `TERM_COLUMNS`."""
    own = {name.removeprefix("term_"): column for name, column in columns.items()}
    counts, is_leaf = np.zeros(len(forest.nodes), np.int64), forest.nodes["feature"] == LEAF
    require(len(own["count"]) == is_leaf.sum(), "the number of leaves is wrong")
    counts[is_leaf] = own["count"]
    sizes = {len(own[name]) for name in _OF_TERMS | _BOUNDS}
    require(sizes == {counts.sum()}, "the number of terms is wrong")
    terms = np.empty(counts.sum(), TERM)
    for name in _OF_TERMS | _BOUNDS:
        terms[name] = own["bounds"][own[name]] if name in _BOUNDS else own[name]
    return LinearForest(forest, terms, offsets(counts))


def _check_columns(columns: Mapping[str, Array]) -> None:
    for group in _OF_TESTS, _OF_LEAVES, _OF_SPLITS:
        require(len({len(columns[name]) for name in group}) == 1, "an array has the wrong shape")
    count = len(columns["test"]) + len(columns["leaf_value"])
    require(len(columns["is_split"]) == -(-count // 8), "the number of nodes is wrong")
    require(columns["test"] < len(columns["feature"]), "a split has no test")
    require(columns["feature"] != LEAF, "a split names no column")


def _distinct_tests(splits: Array) -> dict[str, Array]:
    """The pairs of feature and threshold, and which of them each split has."""
    cuts, cut_of_split = np.unique(splits["threshold"].view(np.int64), return_inverse=True)
    pairs = splits["feature"].astype(np.int64) * len(cuts) + cut_of_split
    pairs, test = np.unique(pairs, return_inverse=True)
    feature, cut = np.divmod(pairs, len(cuts))
    return {"feature": feature, "threshold": cuts[cut].view(np.float64), "test": test}


def _usual_places(forest: Forest, splits: Array, level_counts: Array) -> tuple[Array, Array]:
    """`left` and `level_start`, if a tree's children and levels are in the order of its splits."""
    first = np.searchsorted(splits, forest.node_starts)[tree_of_nodes(forest)[splits]]
    listed = offsets(level_counts.astype(np.int64))
    starts = np.where(level_counts > 0, listed[:-1] - listed[first], 0)
    return 2 * (np.arange(len(splits)) - first) + 1, starts


def _distance(actual: Array, estimate: Array, dtype: str) -> Array:
    """Between their bits, with 0, -1, 1, -2 numbered 0, 1, 2, 3 so that high bytes are zero."""
    steps = actual.astype(dtype).view(f"i{dtype[1]}") - _bits(estimate, dtype)
    return np.asarray((steps << 1) ^ (steps >> (8 * steps.itemsize - 1))).view(f"u{dtype[1]}")


def _at_distance(distance: Array, estimate: Array, dtype: str) -> Array:
    distance = distance.astype(f"u{dtype[1]}")
    steps = ((distance >> 1) ^ -(distance & 1)).view(f"i{dtype[1]}")
    return np.asarray(_bits(estimate, dtype) + steps).view(dtype)


def _bits(estimate: Array, dtype: str) -> Array:
    """Those of a NaN differ between processors, so it counts as 0."""
    return np.where(np.isnan(estimate), 0, estimate).astype(dtype).view(f"i{dtype[1]}")
