"""Seeded tables for the engine's tests."""

import numpy as np
import pandas as pd


def few_valued(seed, rows=600, columns=6, missing=0.1, zeros=0.0):
    """(X, signal): small integers, so that every engine sees the same split candidates."""
    random = np.random.default_rng(seed)
    X = random.integers(-3, 9, (rows, columns)).astype(np.float32)
    X[random.random(X.shape) < zeros] = 0
    signal = X[:, 0] * X[:, 1] / 15 + np.sin(X[:, 2]) + X[:, -1] / 4 + random.normal(size=rows)
    X[random.random(X.shape) < missing] = np.nan
    return X, signal - signal.mean()


def mixed(seed, rows=600, levels=(3, 12, 300)):
    """(frame, signal): numbers with gaps, and a text column for each count of levels."""
    random = np.random.default_rng(seed)
    X, signal = few_valued(seed, rows, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    for count in levels:
        codes = random.integers(count, size=rows)
        signal = signal + random.normal(size=count)[codes]
        names = pd.Series([f"level {code}" for code in codes])
        frame[f"of_{count}"] = names.mask(random.random(rows) < 0.05)
    return frame, signal


def labels_for(objective, signal):
    if objective.startswith("multi"):
        return np.digitize(signal, np.quantile(signal, [0.3, 0.6]))
    if objective in ("binary:logistic", "reg:logistic"):
        return (signal > 0.3).astype(float)
    if objective in ("count:poisson", "reg:tweedie", "reg:gamma"):
        return np.floor(np.exp(signal / 3)) + (objective == "reg:gamma")
    return signal


SKEWED = (
    *("light rows", "spread weights", "small targets", "heavy tails", "outlier"),
    *("rare event", "rare class", "rare counts"),
)


def skewed(case, rows):
    """(params, X, y, weight), where a tenth of the rows, with a 1 in the first column, is unlike
    the rest and depends on the second."""
    random = np.random.default_rng(0)
    X = np.column_stack([random.random(rows) < 0.1, random.integers(4, size=(rows, 2))]) * 1.0
    few, noise, row = X[:, 0] == 1, random.normal(size=rows), np.arange(rows)
    if case == "light rows":
        return {}, X, np.where(few, 5 + X[:, 1], noise), np.where(few, 1, 1e9)
    if case == "spread weights":
        return {}, X, X[:, 1] + noise, 10 ** random.uniform(-2, 2 + 2 * X[:, 1])
    if case == "small targets":
        return {"base_score": 0}, X, np.where(few, X[:, 1] * 1e-8, 5 + noise), None
    if case == "heavy tails":
        return {}, X, np.where(few, X[:, 1], np.exp(5 * noise)), None
    if case == "outlier":
        y = X[:, 1] + noise
        y[np.flatnonzero(~few)[0]] = 1e12
        return {"base_score": 0}, X, y, None
    event = random.random(rows) < 0.002 * (1 + X[:, 1])
    if case == "rare event":
        return {"objective": "binary:logistic"}, X, np.where(few, event, row % 2), None
    if case == "rare class":
        return {"objective": "multi:softprob"}, X, np.where(few, 2 * event, row % 3), None
    return {"objective": "count:poisson"}, X, np.where(few, event, 10**6 + row % 2), None


def same_trees(one, other):
    fields = one.body.nodes.dtype.names
    nodes = all(np.array_equal(one.body.nodes[name], other.body.nodes[name]) for name in fields)
    return nodes and np.array_equal(one.body.levels, other.body.levels)
