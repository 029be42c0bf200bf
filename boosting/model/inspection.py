"""What a model has learnt, for people to read: importances and text dumps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from boosting.arrays import Array, Record
from boosting.linear import Linear
from boosting.table.derived import Derived
from boosting.table.encoding import Schema
from boosting.table.kinds import TIME
from boosting.trees.forest import LEAF, Forest
from boosting.trees.linear_forest import LinearForest, Trees

IMPORTANCE_KINDS = "gain", "cover", "total_gain", "total_cover", "weight", "count"
_LAST_DATE = 2.5e11  # In seconds: about the year 9900.


def importance(body: Trees | Linear, schema: Schema, derived: Derived, kind: str) -> dict[str, Any]:
    if kind not in IMPORTANCE_KINDS:
        raise ValueError(f"kind must be one of {', '.join(IMPORTANCE_KINDS)}, not {kind!r}")
    if isinstance(body, Linear):
        weights = body.weights[:, 0] if len(body.bias) == 1 else body.weights
        return {label: weights[place].tolist() for label, place in _design(body, schema)}
    forest, terms, _ = LinearForest.of(body)
    is_split = forest.nodes["feature"] != LEAF
    features = forest.nodes["feature"][is_split]
    width = len(derived.whole_schema(schema))
    counts = derived.credit_sources(np.bincount(features, minlength=width), len(schema))
    scores: Array = counts
    if kind not in ("weight", "count"):
        amounts = forest.nodes[kind.removeprefix("total_")][is_split]
        totals = np.bincount(features, amounts, width)
        if kind.endswith("gain"):
            totals = totals + np.bincount(terms["feature"], terms["gain"], width)
        totals = derived.credit_sources(totals, len(schema))
        scores = totals if kind.startswith("total_") else totals / np.where(counts, counts, 1)
    return dict(zip(schema.labels, scores.astype(float).tolist(), strict=True))


def dump_forest(trees: Trees, schema: Schema, outputs: int) -> str:
    """Each tree depth first, a line for each node."""
    lines, labels, trees = [], schema.labels, LinearForest.of(trees)
    for number in range(trees.tree_count):
        tree, terms, term_starts = trees.slice(number, number + 1)
        lines.append(f"tree {number}" + (f", class {number % outputs}" if outputs > 1 else ""))
        pending = [(0, 1)]
        while pending:
            place, depth = pending.pop()
            node = tree.nodes[place]
            if node["feature"] == LEAF:
                own = terms[term_starts[place] : term_starts[place + 1]]
                text = f"leaf={node['value']:.6g}" + "".join(_term(each, labels) for each in own)
            else:
                yes, no = int(node["left"]), int(node["left"]) + 1
                text = (
                    f"[{labels[node['feature']]} {_test(node, tree, schema)}] yes={yes} no={no} "
                    f"missing={yes if node['missing_left'] else no} gain={node['gain']:.6g}"
                )
                pending += [(no, depth + 1), (yes, depth + 1)]
            lines.append(f"{'  ' * depth}{place}: {text} cover={node['cover']:.6g}")
    return "\n".join(lines)


def dump_linear(linear: Linear, schema: Schema) -> str:
    """A line for the bias and for each weight, with a number for each output."""
    rows = [("bias", linear.bias)]
    rows += [(label, linear.weights[place]) for label, place in _design(linear, schema)]
    return "\n".join(f"{label}: " + " ".join(f"{x:.6g}" for x in row) for label, row in rows)


def split_levels(node: Record, tree: Forest) -> Array:
    """The codes that go left, at a node of a forest of one tree."""
    return tree.levels[node["level_start"] :][: node["level_count"]]


def is_float32_edge(thresholds: Array) -> Array:
    """Whether `x < threshold` stays the same when both are rounded to float32."""
    with np.errstate(over="ignore"):
        below = np.nextafter(thresholds, -np.inf).astype(np.float32)
        return np.asarray((below < thresholds.astype(np.float32)) | np.isinf(thresholds))


def _term(term: Record, labels: tuple[str, ...]) -> str:
    clipped = f"clip({labels[term['feature']]}, {term['low']:.9g}, {term['high']:.9g})"
    return f" {term['slope']:+.6g}*({clipped}{-term['centre']:+.9g})"


def _test(node: Record, tree: Forest, schema: Schema) -> str:
    feature, threshold = int(node["feature"]), node["threshold"]
    if node["level_count"]:
        values = (repr(schema.levels[feature][code]) for code in split_levels(node, tree))
        return "in {" + ", ".join(values) + "}"
    if schema.kinds[feature] == TIME and abs(threshold) < _LAST_DATE:
        # The seconds are for durations, which the schema does not tell from dates.
        date = np.datetime_as_string(np.datetime64(round(threshold * 1e6), "us"), unit="auto")
        return f"< {date} ({threshold:.15g} s)"
    return f"< {threshold.astype(np.float32) if is_float32_edge(threshold) else threshold!s}"


def _design(linear: Linear, schema: Schema) -> Iterator[tuple[str, int]]:
    """A label for each numeric column and each level, and the place of its weights."""
    for column, label in enumerate(schema.labels):
        first = int(linear.column_starts[column])
        if column in schema.levels:
            for place, level in enumerate(schema.levels[column], first):
                yield f"{label}={level}", place
        else:
            yield label, first
