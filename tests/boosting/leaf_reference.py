"""The leaves of a model's trees, fitted naively with NumPy."""

import numpy as np
import pandas as pd

from boosting.trees.forest import LEAF
from boosting.trees.linear_forest import LinearForest


def smooth_table(seed, rows):
    """(frame, signal): numbers with gaps and heavy tails, and a text column."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    codes = random.integers(3, size=rows)
    signal = frame.eval("a * b + c - abs(d)").to_numpy() + codes + random.normal(size=rows) / 5
    frame = frame.assign(d=frame["d"] ** 3).mask(random.random(frame.shape) < 0.07)
    return frame.assign(kind=np.array(["x", "y", "z"])[codes]), signal


def paths(tree, table, place=0, rows=None, path=()):
    """For each leaf: its rows, and the distinct columns above it."""
    node, rows = tree.nodes[place], np.arange(len(table)) if rows is None else rows
    if node["feature"] == LEAF:
        return [(rows, list(dict.fromkeys(path)))]
    values, levels = table[rows, node["feature"]], tree.levels[node["level_start"] :]
    listed = np.isin(values, levels[: node["level_count"]])
    left = listed if node["level_count"] else values < node["threshold"]
    left, path = np.where(np.isnan(values), node["missing_left"], left), (*path, node["feature"])
    sides = (node["left"], rows[left]), (node["left"] + 1, rows[~left])
    return [leaf for child, own in sides for leaf in paths(tree, table, child, own, path)]


def leaf_output(trees, place, row):
    terms = trees.terms[trees.term_starts[place] : trees.term_starts[place + 1]]
    deviations = row[terms["feature"]].clip(terms["low"], terms["high"]) - terms["centre"]
    return trees.forest.nodes["value"][place] + np.nansum(terms["slope"] * deviations)


def fence(values, weight):
    known = np.isfinite(values)
    low, high = np.quantile(
        values[known], [0.02, 0.98], weights=weight[known], method="inverted_cdf"
    )
    return low - (high - low) / 4, high + (high - low) / 4


def derivatives(model, margins, y):
    predictions = model.objective.transform(margins).T.reshape(margins.shape)
    if model.objective.is_multiclass:
        is_class = np.arange(len(margins))[:, None] == y
        return predictions - is_class, 2 * predictions * (1 - predictions)
    is_logistic = model.objective.is_classification
    return predictions - y, predictions * (1 - predictions) if is_logistic else 1 + 0 * margins


def fit_leaf(params, columns, fences, g, h):
    """A function from rows, in these columns, to the leaf's outputs."""
    limit = params.max_delta_step or np.inf
    pull = -np.sign(g.sum()) * max(abs(g.sum()) - params.reg_alpha, 0)
    value = np.clip(pull / (h.sum() + params.reg_lambda), -limit, limit)
    columns = columns.clip(*fences.T)
    known = ~np.isnan(columns)
    low = columns.min(axis=0, where=known, initial=np.inf)
    high = columns.max(axis=0, where=known, initial=-np.inf)
    used = low < high
    if not used.any():
        return lambda rows: params.eta * value
    low, high, columns = low[used], high[used], columns[:, used]
    centre = h @ np.nan_to_num(columns) / (h @ known[:, used])
    design = np.nan_to_num(columns - centre)
    moments = design.T @ (design * h[:, None])
    ridge = params.linear_lambda * np.diag(moments.diagonal()) / h.sum()
    slopes = np.linalg.solve(moments + ridge, -design.T @ g)
    reach = abs(slopes) @ np.maximum(high - centre, centre - low)
    slopes *= min(1, (limit - abs(value)) / reach) if reach else 0
    return lambda rows: (
        params.eta * (value + np.nan_to_num(rows[:, used].clip(low, high) - centre) @ slopes)
    )


def refitted_margins(model, X, y, weight, new):
    """The margins of the `new` rows, had the model's splits got their leaves from these rows."""
    params, forest, outputs = model.params, LinearForest.of(model.body).forest, len(model.start)
    table = np.vstack([model.schema.encode(X), model.schema.encode(new)]).astype(float)
    margins, count = np.repeat(model.start[:, None], len(table), axis=1), len(y)
    fences = np.array([fence(column[:count], weight) for column in table.T])
    for number in range(forest.tree_count):
        if not (output := number % outputs):
            g, h = (each * weight for each in derivatives(model, margins[:, :count], y))
        for rows, path in paths(forest.slice(number, number + 1), table):
            used = [n for n in path if params.linear_tree and n not in model.schema.levels][:8]
            own = rows[rows < count]
            leaf = fit_leaf(
                params, table[own][:, used], fences[used], g[output, own], h[output, own]
            )
            margins[output, rows] += leaf(table[rows][:, used])
    return margins[:, count:].T.squeeze()
