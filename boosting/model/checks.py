"""Checks that a model from outside is whole. Compiled code follows its indices blindly."""

import numpy as np

from boosting.arrays import Array, offsets
from boosting.linear import Linear, design_starts
from boosting.model.data import ModelData
from boosting.table.derived import Formula, Statistics
from boosting.table.encoding import Schema
from boosting.table.kinds import CATEGORY, MAX_LEVELS, NUMBER, TIME
from boosting.trees.forest import LEAF, Forest
from boosting.trees.linear_forest import LinearForest
from boosting.trees.topology import left_children, tree_of_nodes


def check_model(model: ModelData) -> None:
    """Raise a ValueError that names the first flaw. The arrays must have their proper types."""
    _check_schema(model.schema)
    require(model.params.grows_trees or not model.derived.formulas, "only trees derive columns")
    for formula in model.derived.formulas:
        _check_formula(formula, model.schema)
    schema = model.derived.whole_schema(model.schema)
    outputs, body, params = model.start.size, model.body, model.params
    fits = outputs > 1 if model.objective.is_multiclass else outputs == 1
    require(model.start.ndim == 1 and fits, "the number of outputs does not fit the objective")
    require(type(model.num_round) is int and model.num_round >= 0, "the round count is wrong")
    is_linear = isinstance(body, Linear)
    require(is_linear == params.traits.has_weights, f"it holds no {params.booster} model")
    if isinstance(body, Linear):
        _check_linear(body, schema, outputs)
        return
    if isinstance(body, LinearForest):
        require(params.grows_trees, f"it holds no {params.booster} model")
        _check_terms(body, schema)
        body = body.forest
    check_forest(body, schema, outputs)
    if params.grows_trees:
        require(body.tree_count == model.num_round * outputs, "the trees do not match the rounds")


def require(condition: object, flaw: str) -> None:
    if not (condition.all() if isinstance(condition, np.ndarray) else condition):
        raise ValueError(flaw)


def check_forest(forest: Forest, schema: Schema, outputs: int) -> None:
    check_boundaries(forest)
    require(forest.tree_count % outputs == 0, "the tree count is not a multiple of the outputs")
    nodes, features = forest.nodes, forest.nodes["feature"]
    require((features >= LEAF) & (features < len(schema)), "a split names no column")
    require(~np.isnan(nodes["threshold"]), "a threshold is not a number")
    check_children(forest)
    available = np.where(features == LEAF, -1, schema.level_counts[features])
    listed = nodes["level_count"] > 0
    require(listed == (available >= 0), "a split does not fit the kind of its column")
    _check_levels(forest, listed, available[listed])


def check_boundaries(forest: Forest) -> None:
    nodes, levels, node_starts, level_starts = forest
    require(all(part.ndim == 1 for part in forest), "an array has the wrong shape")
    require(
        len(node_starts) == len(level_starts)
        and _divides(node_starts, len(nodes))
        and _divides(level_starts, len(levels))
        and np.diff(node_starts).all(),
        "the trees' boundaries are wrong",
    )


def check_children(forest: Forest) -> None:
    splits, starts = np.flatnonzero(forest.nodes["feature"] != LEAF), forest.node_starts
    trees, left = tree_of_nodes(forest)[splits], left_children(forest)[splits]
    require((left > splits) & (left + 1 < starts[trees + 1]), "a child is out of place")
    parents = np.bincount(np.concatenate([starts[:-1], left, left + 1]), minlength=starts[-1])
    require(parents == 1, "a node has no single parent")


def _check_levels(forest: Forest, listed: Array, available: Array) -> None:
    trees, counts = tree_of_nodes(forest)[listed], forest.nodes["level_count"][listed].astype(int)
    first = forest.level_starts[trees] + forest.nodes["level_start"][listed]
    inside = (first >= forest.level_starts[trees]) & (
        first + counts <= forest.level_starts[trees + 1]
    )
    require(inside, "a split's levels are out of place")
    last = first + counts - 1
    falls = offsets(forest.levels[1:] <= forest.levels[:-1])
    require(falls[first] == falls[last], "a split's levels are out of order")
    require(forest.levels[last] < available, "a split lists a level that its column lacks")


def _check_terms(trees: LinearForest, schema: Schema) -> None:
    forest, terms, starts = trees
    is_divided = len(starts) == len(forest.nodes) + 1 and _divides(starts, len(terms))
    require(is_divided, "the leaves' terms are out of place")
    require(np.diff(starts)[forest.nodes["feature"] != LEAF] == 0, "a split has a slope")
    numeric = np.flatnonzero(schema.level_counts < 0)
    require(np.isin(terms["feature"], numeric), "a slope names no numeric column")
    for name in "slope", "centre", "low", "high":
        require(np.isfinite(terms[name]), f"a leaf's {name} is not finite")


def _divides(starts: Array, total: int) -> bool:
    ends = len(starts) > 0 and starts[0] == 0 and starts[-1] == total
    return bool(ends and (starts[1:] >= starts[:-1]).all())


def _check_linear(linear: Linear, schema: Schema, outputs: int) -> None:
    starts = design_starts(schema.level_counts)
    require(np.array_equal(linear.column_starts, starts), "the weights do not fit the columns")
    shapes = linear.weights.shape, linear.bias.shape, linear.means.shape
    require(
        shapes == ((starts[-1], outputs), (outputs,), (starts[-1],)), "an array has the wrong shape"
    )


def _check_formula(formula: Formula, schema: Schema) -> None:
    """NumPy checks the rest as it computes a row."""
    sources = formula.sources
    require(sources.ndim == 1 and sources.size, "a derived column has no sources")
    require((sources >= 0) & (sources < len(schema)), "a derived column names no column")
    row = formula.compute(np.full((len(sources), 1), np.nan))
    fits = row.shape[1:] == (1,) and formula.shares().shape == (len(row), len(sources))
    require(fits, "a derived column has the wrong shape")
    if isinstance(formula, Statistics):
        require(formula.values.shape[1:] == (len(formula.keys) + 1,), "a key has no statistics")


def _check_schema(schema: Schema) -> None:
    require(len(schema) and set(schema.kinds) <= {NUMBER, TIME, CATEGORY}, "unknown column kinds")
    if schema.names is not None:
        names = {name for name in schema.names if isinstance(name, str)}
        require(len(names) == len(schema.names) == len(schema), "the column names are wrong")
    categorical = {column for column, kind in enumerate(schema.kinds) if kind == CATEGORY}
    require(set(schema.levels) == categorical, "the levels do not fit the columns")
    for levels in schema.levels.values():
        plain = {level for level in levels if isinstance(level, str | int | float | None)}
        require(len(plain) == len(levels) <= MAX_LEVELS, "a column's levels are wrong")
