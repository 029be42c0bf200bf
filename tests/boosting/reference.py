"""A naive booster that follows the documented semantics, as an oracle for the fast one."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from boosting.trees.forest import LEAF


@dataclass
class Node:
    rows: np.ndarray
    depth: int
    value: float
    low: float
    high: float
    split: tuple | None = None
    gain: float = 0.0
    children: tuple = ()


class NaiveTree:
    def __init__(self, X, g, h, params, categorical=(), directions=None):
        self.X, self.g, self.h, self.p, self.categorical = X, g, h, params, categorical
        self.directions = np.zeros(X.shape[1]) if directions is None else directions
        limit = params.max_delta_step or np.inf
        self.root = self.node(np.arange(len(X)), 0, -limit, limit)
        waiting, pruning = [self.root], params.grow_policy == "prune"
        for leaves in count(1):
            waiting = [n for n in waiting if n.split and (pruning or self.is_good(n))]
            if not waiting or leaves == params.max_leaves:
                break
            gains = [n.gain for n in waiting]
            node = waiting.pop(int(np.argmax(gains)) if params.grow_policy == "lossguide" else 0)
            waiting += self.divide(node)
        if pruning:
            self.prune(self.root)

    def is_good(self, node):
        return node.gain > 1e-9 and node.gain >= self.p.gamma

    def leaf(self, rows, low, high):
        """(value, score)"""
        g, h = self.g[rows].sum(), self.h[rows].sum() + self.p.reg_lambda
        value = np.clip(-np.sign(g) * max(abs(g) - self.p.reg_alpha, 0) / h, low, high)
        return value, -(2 * g * value + h * value**2 + 2 * self.p.reg_alpha * abs(value))

    def candidates(self, rows, feature, low, high):
        x = self.X[rows, feature]
        values = np.unique(x[~np.isnan(x)])
        if feature in self.categorical:
            heavy = {v for v in values if self.h[rows[x == v]].sum() >= self.p.min_child_weight}
            most, count = self.p.max_cat_threshold, self.categorical[feature]
            values = [v for v in values if v in heavy or not most <= v < count - most]
            values.sort(key=lambda v: self.leaf(rows[x == v], low, high)[0] if v in heavy else 0)
            sizes = range(1, min(len(values), self.p.max_cat_threshold) + 1)
            sets = [order[:size] for order in (values, values[::-1]) for size in sizes]
            if self.categorical[feature] < self.p.max_cat_to_onehot:
                sets = [[v] for v in values]
            return [
                np.isin(x, chosen) | np.isnan(x) & also for chosen in sets for also in (False, True)
            ]
        sides = [x <= v for v in values]
        return sides + [side | np.isnan(x) for side in sides if np.isnan(x).any()]

    def node(self, rows, depth, low, high):
        value, score = self.leaf(rows, low, high)
        node = Node(rows, depth, value, low, high, gain=-np.inf)
        if depth == self.p.max_depth > 0:
            return node
        for feature in range(self.X.shape[1]):
            for left in self.candidates(rows, feature, low, high):
                sides = rows[left], rows[~left]
                if min(self.h[side].sum() for side in sides) < max(self.p.min_child_weight, 1e-9):
                    continue
                (a, first), (b, second) = (self.leaf(side, low, high) for side in sides)
                gain = first + second - score
                if (b - a) * self.directions[feature] >= 0 and gain > node.gain + 1e-9:
                    node.gain, node.split = gain, (feature, sides, (a + b) / 2)
        return node

    def divide(self, node):
        feature, sides, middle = node.split
        below, above, same = (node.low, middle), (middle, node.high), (node.low, node.high)
        bounds = {1: (below, above), -1: (above, below), 0: (same, same)}[self.directions[feature]]
        pairs = zip(sides, bounds, strict=True)
        node.children = [self.node(rows, node.depth + 1, *limits) for rows, limits in pairs]
        return node.children

    def prune(self, node):
        for child in node.children:
            self.prune(child)
        if not any(child.children for child in node.children) and not self.is_good(node):
            node.children = ()

    def leaves(self, node=None):
        node = node or self.root
        return [leaf for child in node.children for leaf in self.leaves(child)] or [node]

    def outputs(self):
        result = np.empty(len(self.X))
        for leaf in self.leaves():
            result[leaf.rows] = leaf.value * self.p.eta
        return result


def walk(forest, X, outputs=1):
    """Margins shaped (output, row), one row and one node at a time."""
    margins = np.zeros((outputs, len(X)))
    for number in range(forest.tree_count):
        tree = forest.slice(number, number + 1)
        for row, values in enumerate(np.asarray(X, np.float64)):
            node = tree.nodes[0]
            while node["feature"] != LEAF:
                value = values[node["feature"]]
                levels = tree.levels[node["level_start"] :][: node["level_count"]]
                left = value in levels if len(levels) else value < node["threshold"]
                left = node["missing_left"] if np.isnan(value) else left
                node = tree.nodes[node["left"] + (not left)]
            margins[number % outputs, row] += node["value"]
    return margins
