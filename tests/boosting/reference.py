"""A naive booster that follows the documented semantics, as an oracle for the fast one."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import count

import numpy as np

from boosting.growers.sampling import THRESHOLDS
from boosting.jit.hashing import derive
from boosting.trees.forest import LEAF


@dataclass
class Node:
    rows: np.ndarray
    depth: int
    path: int
    value: float
    low: float
    high: float
    split: tuple | None = None
    gain: float = 0.0
    children: tuple = ()


def hashed(key, counter):
    with np.errstate(over="ignore"):
        return derive(np.int64(key), np.int64(counter))


class NaiveTree:
    searches = True

    def __init__(self, X, g, h, params, categorical=(), directions=None):
        self.X, self.g, self.h, self.p, self.categorical = X, g, h, params, categorical
        self.directions = np.zeros(X.shape[1]) if directions is None else directions
        limit = params.max_delta_step or np.inf
        self.root = self.node(np.arange(len(X)), 0, 0, -limit, limit)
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

    def leaf(self, rows, low, high, prior=0.0):
        """(value, score)"""
        g, h = self.g[rows].sum(), self.h[rows].sum() + self.p.reg_lambda + prior
        value = np.clip(-np.sign(g) * max(abs(g) - self.p.reg_alpha, 0) / h, low, high)
        return value, -(2 * g * value + h * value**2 + 2 * self.p.reg_alpha * abs(value))

    def restraints(self, rows, feature):
        """The least hessian of a child, and what is added to lambda."""
        mean = self.h[rows].mean()
        prior = self.p.cat_smooth * mean * (feature in self.categorical)
        return max(self.p.min_child_weight, self.p.min_child_samples * mean, prior, 1e-9), prior

    def candidates(self, node, feature):
        rows, (least, prior) = node.rows, self.restraints(node.rows, feature)
        x = self.X[rows, feature]
        values = np.unique(x[~np.isnan(x)])
        if feature in self.categorical:
            heavy = {v for v in values if self.h[rows[x == v]].sum() >= least}
            most, count = self.p.max_cat_threshold, self.categorical[feature]
            values = [v for v in values if v in heavy or not most <= v < count - most]
            ranks = {v: self.leaf(rows[x == v], node.low, node.high, prior)[0] for v in heavy}
            values.sort(key=lambda v: ranks.get(v, 0))
            sizes = range(1, min(len(values), self.p.max_cat_threshold) + 1)
            sets = [order[:size] for order in (values, values[::-1]) for size in sizes]
            if self.categorical[feature] < self.p.max_cat_to_onehot:
                sets = [[v] for v in values]
            return [
                np.isin(x, chosen) | np.isnan(x) & also for chosen in sets for also in (False, True)
            ]
        sides = [x <= v for v in values]
        if self.p.extra_trees:
            with_missing = [side | np.isnan(x) for side in (x < -np.inf, *sides)]
            choices = [sides, with_missing][: 1 + np.isnan(x).any()]
            return [side for each in choices for side in self.drawn(node, feature, each, least)]
        return sides + [side | np.isnan(x) for side in sides if np.isnan(x).any()]

    def drawn(self, node, feature, sides, least):
        """The side, if any, that comes nearest to a random share of the node's hessians."""
        h = self.h[node.rows]
        key = reduce(hashed, (self.p.seed, 0, THRESHOLDS, node.path, feature), 0)
        wanted = key % 2**32 / 2**32 * h.sum()
        allowed = [side for side in sides if min(h[side].sum(), h[~side].sum()) >= least]
        return sorted(allowed, key=lambda side: abs(h[side].sum() - wanted))[:1]

    def try_split(self, node, feature, left):
        """(gain, split). The gain is minus infinity if the split is not allowed."""
        sides = node.rows[left], node.rows[~left]
        least, prior = self.restraints(node.rows, feature)
        if min(self.h[side].sum() for side in sides) < least:
            return -np.inf, None
        (a, first), (b, second) = (self.leaf(side, node.low, node.high, prior) for side in sides)
        if (b - a) * self.directions[feature] < 0:
            return -np.inf, None
        gain = first + second - self.leaf(node.rows, node.low, node.high)[1]
        return gain, (feature, sides, (a + b) / 2)

    def search(self, node, features):
        for feature in features:
            for left in self.candidates(node, feature):
                gain, split = self.try_split(node, feature, left)
                if gain > node.gain + 1e-9:
                    node.gain, node.split = gain, split

    def node(self, rows, depth, path, low, high):
        node = Node(rows, depth, path, self.leaf(rows, low, high)[0], low, high, gain=-np.inf)
        if self.searches and not depth == self.p.max_depth > 0:
            self.search(node, range(self.X.shape[1]))
        return node

    def divide(self, node):
        feature, sides, middle = node.split
        below, above, same = (node.low, middle), (middle, node.high), (node.low, node.high)
        bounds = {1: (below, above), -1: (above, below), 0: (same, same)}[self.directions[feature]]
        # A split above the last bin is stored the other way round, with missing values left.
        x = self.X[:, feature]
        is_last = feature not in self.categorical and np.nanmax(x) in x[sides[0]]
        paths = [hashed(node.path, side ^ is_last) for side in (0, 1)]
        children = zip(sides, paths, bounds, strict=True)
        node.children = [self.node(rows, node.depth + 1, path, *b) for rows, path, b in children]
        for child in node.children:
            rows = len(node.rows) * self.h[child.rows].sum() / self.h[node.rows].sum()
            mean = np.average([child.value, node.value], weights=[rows, self.p.path_smooth])
            child.value = np.clip(mean, child.low, child.high)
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


class GuidedTree(NaiveTree):
    """A root, whose splits are left to `share_splits`."""

    searches = False


def share_splits(members, depth=0):
    """Grow from `(tree, node)` pairs that all get the same split."""
    members = [(t, n) for t, n in members if t.h[n.rows].sum() >= 2 * t.p.min_child_weight]
    if not members or depth == members[0][0].p.max_depth > 0:
        return
    tree, best, top = members[0][0], None, 1e-9
    for feature, x in enumerate(tree.X.T):
        if feature in tree.categorical:
            candidates = proposed_levels(members, feature)
        else:
            values = [-np.inf, *np.unique(x[~np.isnan(x)])]
            candidates = [(x <= v) | np.isnan(x) & also for also in (False, True) for v in values]
        for left in candidates:
            gains = [own.try_split(node, feature, left[node.rows])[0] for own, node in members]
            if (total := sum(gain for gain in gains if gain >= tree.p.gamma)) > top + 1e-9:
                best, top = (feature, left), total
    if best is None:
        return
    (feature, left), sides = best, ([], [])
    for own, node in members:
        node.gain, node.split = own.try_split(node, feature, left[node.rows])
        if own.is_good(node):
            for side, child in zip(sides, own.divide(node), strict=True):
                side.append((own, child))
        else:
            h = own.h[node.rows]
            sides[int(2 * h[left[node.rows]].sum() < h.sum())].append((own, node))
    for each in [sides[0] + sides[1]] if tree.p.grow_policy == "symmetric" else sides:
        share_splits(each, depth + 1)


def proposed_levels(members, feature):
    """The best split, if any, of one tree's residuals from its nodes' own values."""
    proposals = []
    for tree in dict.fromkeys(own for own, _ in members):
        nodes, g = [node.rows for own, node in members if own is tree], tree.g.copy()
        for rows in nodes:
            g[rows] -= tree.h[rows] * g[rows].sum() / tree.h[rows].sum()
        free = replace(tree.p, reg_alpha=0.0, max_delta_step=0.0)
        pooled = GuidedTree(tree.X, g, tree.h, free, tree.categorical)
        node = pooled.node(np.concatenate(nodes), 0, 0, -np.inf, np.inf)
        pooled.search(node, [feature])
        proposals += [node] if node.split else []
    x = members[0][0].X[:, feature]
    listed = [x[node.split[1][0]] for node in sorted(proposals, key=lambda n: -n.gain)[:1]]
    return [np.isin(x, each) | np.isnan(x) & np.isnan(each).any() for each in listed]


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
