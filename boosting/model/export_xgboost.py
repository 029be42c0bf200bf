"""A model as XGBoost's JSON. XGBoost works in float32; what that would change is refused."""

import json
import os
from typing import Any

import numpy as np

from boosting.arrays import Array, offsets
from boosting.linear import Linear
from boosting.model.data import ModelData
from boosting.model.file_format import replace_file
from boosting.model.inspection import is_float32_edge, split_levels
from boosting.objectives.objective import Link
from boosting.table.encoding import Schema
from boosting.trees.forest import LEAF, Forest
from boosting.trees.linear_forest import LinearForest
from boosting.trees.topology import by_output, tree_means, tree_of_nodes

Json = dict[str, Any]

_VERSION = [3, 2, 0]
_NO_PARENT = 2**31 - 1
_INT64_LEVELS = 15  # XGBoost's code for this type of category.
_TOLERANCE = 1e-3  # The most rounding to accept, as a part of how much the margins vary.
_LARGEST_MARGIN = {Link.LOGIT: 13.8, Link.LOG: 87.0}  # Of a base_score that XGBoost keeps as it is.


def export_xgboost(model: ModelData, path: str | os.PathLike[str], sparse: bool) -> None:
    try:
        document = {"learner": _learner(model, sparse), "version": _VERSION}
    except ValueError as error:
        raise ValueError(f"XGBoost would not predict as this model does: {error}") from None
    # XGBoost does not decode \u escapes.
    replace_file(path, json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode())


def _learner(model: ModelData, sparse: bool) -> Json:
    schema, outputs, body = model.schema, len(model.start), model.body
    if isinstance(body, LinearForest):
        raise ValueError("it has no linear leaves, which linear_tree makes")
    if model.derived.formulas:
        raise ValueError(
            f"it cannot derive the columns of {' and '.join(model.params.derivations)}"
        )
    if any(None in levels for levels in schema.levels.values()):
        raise ValueError(
            "it cannot take a missing value for a category, as min_category_count does"
        )
    if schema.missing is not None:
        raise ValueError(f"its file cannot say that {schema.missing:g} means missing; use NaN")
    _check_columns(schema, isinstance(body, Linear), sparse)
    base_score = _base_score(model)
    if isinstance(body, Linear):
        _check_offset(*_linear_sizes(body, model.start))
        if outputs > 1:  # XGBoost's gblinear gives every class the first one's base_score.
            body, base_score = body._replace(bias=body.bias + base_score), np.zeros(outputs)
        weights = _floats(np.append(body.weights, body.bias))
        booster = {
            "name": "gblinear",
            "model": {"weights": weights, "boosted_rounds": model.num_round},
        }
    else:
        _check_thresholds(body, schema)
        _check_offset(*_forest_sizes(body, model.start))
        booster = {"name": "gbtree", "model": _forest(body, schema, outputs, sparse)}
    types = ["c" if column in schema.levels else "float" for column in range(len(schema))]
    return {
        "attributes": {},
        "feature_names": schema.names or [],
        "feature_types": types if schema.names else [],
        "gradient_booster": booster,
        "learner_model_param": {
            "base_score": json.dumps(_floats(base_score), separators=(",", ":")),
            "boost_from_average": "0",
            "num_class": str(outputs if outputs > 1 else 0),
            "num_feature": str(len(schema)),
            "num_target": "1",
        },
        "objective": _objective(model),
    }


def _objective(model: ModelData) -> Json:
    loss = model.objective
    if loss.xgboost_group is None:
        raise ValueError(f"it has no objective {loss.name}")
    settings = {key: str(value) for key, value in loss.xgboost_parameters(len(model.start)).items()}
    return {"name": loss.name, f"{loss.xgboost_group}_param": settings}


def _base_score(model: ModelData) -> Array:
    """XGBoost keeps the start as a prediction, except for softmax."""
    if (link := model.objective.link) not in _LARGEST_MARGIN:
        return model.start
    (start,), score = model.start, link.transform(model.start[:, None])
    if (
        abs(start) > _LARGEST_MARGIN[link]
        or abs(link.to_margin(float(np.float32(score[0]))) - start) > _TOLERANCE
    ):
        raise ValueError(f"its starting margin, {start:g}, is too extreme for float32")
    return score


def _check_columns(schema: Schema, is_linear: bool, sparse: bool) -> None:
    for column, label in enumerate(schema.labels):
        if any(character < " " and character not in "\t\n\r" for character in label):
            raise ValueError(f"it cannot read the control character in column name {label!r}")
        if column in schema.levels and (sparse or is_linear):
            holder = "a sparse matrix" if sparse else "its gblinear"
            raise ValueError(f"{holder} cannot hold categorical columns, such as {label!r}")
        if schema.levels.get(column) == []:
            raise ValueError(f"categorical column {label!r} has no levels. Drop it before training")


def _check_thresholds(forest: Forest, schema: Schema) -> None:
    nodes = forest.nodes
    numeric = (nodes["feature"] != LEAF) & (nodes["level_count"] == 0)
    if len(wrong := nodes[numeric & ~is_float32_edge(nodes["threshold"])]):
        raise ValueError(
            f"column {schema.labels[wrong['feature'][0]]!r} is split at {wrong['threshold'][0]}, "
            "between values that float32 cannot tell apart. Subtract an offset before training"
        )


def _check_offset(offset: Array, spread: Array) -> None:
    rounding = np.abs(offset).max() * np.finfo(np.float32).eps
    if 0 < spread.max() * _TOLERANCE < rounding:
        raise ValueError(
            f"an offset of {np.abs(offset).max():g} is too large for float32, beside margins that "
            f"vary by about {spread.max():g}. Subtract it from the target or column before training"
        )


def _forest_sizes(forest: Forest, start: Array) -> tuple[Array, Array]:
    """For each output, the mean margin and a bound on its standard deviation."""
    values = forest.nodes["value"]
    means = tree_means(forest, values)
    deviations = np.sqrt(tree_means(forest, (values - means[tree_of_nodes(forest)]) ** 2))
    return start + by_output(means, len(start)), by_output(deviations, len(start))


def _linear_sizes(linear: Linear, start: Array) -> tuple[Array, Array]:
    """For each output, the size of the terms that add up to a margin, and a guess at its spread.

    Columns' variances are not kept, so each is taken to vary by its mean, or by 1. Where large
    terms cancel, as with epoch times, what remains of them limits the guess.
    """
    constant, weights, means = start + linear.bias, np.abs(linear.weights), np.abs(linear.means)
    remainder = np.abs(constant + linear.means @ linear.weights) + weights.sum(axis=0) + 1
    return np.abs(constant) + means @ weights, np.minimum(np.maximum(means, 1) @ weights, remainder)


def _forest(forest: Forest, schema: Schema, outputs: int, sparse: bool) -> Json:
    count = forest.tree_count
    return {
        "cats": _categories(schema),
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(count)},
        "iteration_indptr": list(range(0, count + 1, outputs)),
        "tree_info": [number % outputs for number in range(count)],
        "trees": [
            {"id": number, **_tree(forest.slice(number, number + 1), len(schema), sparse)}
            for number in range(count)
        ],
    }


def _tree(tree: Forest, features: int, sparse: bool) -> Json:
    # XGBoost sends the listed levels right, so the children of those splits trade places.
    order, swapped = np.arange(len(tree.nodes)), tree.nodes["left"][tree.nodes["level_count"] > 0]
    order[swapped], order[swapped + 1] = swapped + 1, swapped
    nodes = tree.nodes[order]
    is_split, listed, left = nodes["feature"] != LEAF, nodes["level_count"] > 0, nodes["left"]
    parents = np.full(len(nodes), _NO_PARENT)
    parents[left[is_split]] = parents[left[is_split] + 1] = np.flatnonzero(is_split)
    conditions = np.where(is_split, nodes["threshold"], nodes["value"])
    default_left = nodes["threshold"] > 0 if sparse else nodes["missing_left"] ^ listed
    return {
        "base_weights": _floats(nodes["value"]),
        "categories": [
            code for node in nodes[listed] for code in split_levels(node, tree).tolist()
        ],
        "categories_nodes": np.flatnonzero(listed).tolist(),
        "categories_segments": offsets(nodes["level_count"][listed])[:-1].tolist(),
        "categories_sizes": nodes["level_count"][listed].tolist(),
        "default_left": default_left.astype(int).tolist(),
        "left_children": np.where(is_split, left, -1).tolist(),
        "right_children": np.where(is_split, left + 1, -1).tolist(),
        "parents": parents.tolist(),
        "loss_changes": _floats(np.minimum(nodes["gain"], np.finfo(np.float32).max)),
        "split_conditions": _floats(conditions),
        "split_indices": np.where(is_split, nodes["feature"], 0).tolist(),
        "split_type": listed.astype(int).tolist(),
        "sum_hessian": _floats(nodes["cover"]),
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(features),
            "num_nodes": str(len(nodes)),
            "size_leaf_vector": "1",
        },
    }


def _categories(schema: Schema) -> Json:
    """The levels by value, with which XGBoost recodes a data frame."""
    columns = [schema.levels.get(column, []) for column in range(len(schema))]
    if not any(columns):
        return {"enc": [], "feature_segments": [], "sorted_idx": []}
    return {
        "enc": list(map(_encoding, columns, schema.labels)),
        "feature_segments": offsets(np.array([len(levels) for levels in columns])).tolist(),
        "sorted_idx": [
            code
            for levels in columns
            for code in sorted(range(len(levels)), key=levels.__getitem__)
        ],
    }


def _encoding(levels: list[Any], label: str) -> Json:
    # XGBoost 3.2 cuts a frame's UTF-8 levels by character counts, which garbles any but ASCII.
    if all(isinstance(level, str) and level.isascii() for level in levels):
        starts = offsets(np.array([len(level) for level in levels])).tolist() if levels else []
        return {"offsets": starts, "values": list("".join(levels).encode())}
    if all(type(level) is int and -(2**63) <= level < 2**63 for level in levels):
        return {"type": _INT64_LEVELS, "values": levels}
    raise ValueError(f"the levels of column {label!r} are neither all ASCII text nor all integers")


def _floats(values: Array) -> list[float]:
    """Rounded to float32, with the fewest digits that keep that value."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    if (lost := ~np.isfinite(narrow) & ~np.isinf(values)).any():
        raise ValueError(f"it holds {values[lost][0]:g}, which is beyond float32's range")
    return [float(str(value)) for value in narrow]
