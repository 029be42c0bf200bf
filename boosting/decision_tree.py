"""Single decision trees, with scikit-learn's interface. See docs/decision-trees.md."""

from __future__ import annotations  # Keeps the signatures short in `help`.

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from boosting.arrays import Array
from boosting.growers.exact.grower import SortedGrower
from boosting.growers.exact.sorted_columns import sort_table
from boosting.growers.exact.workspace import ENTROPY, ERRORS, SQUARES, SplitRules
from boosting.growers.params import UNLIMITED, Growth, growth_of
from boosting.jit.compiler import kernel
from boosting.jit.team import assemble
from boosting.model.inspection import dump_forest
from boosting.model.model import Model
from boosting.params import Params
from boosting.sklearn_base import TableEstimator, documented, encode_classes
from boosting.table.encoding import Schema, Table, TableLike, read_table, take_rows
from boosting.table.labels import read_labels
from boosting.threads import thread_count
from boosting.trees.forest import LEAF, Forest
from boosting.trees.predictor import Predictor

_REGRESSION = {"squared_error": SQUARES}
_CLASSIFICATION = {
    "gini": SQUARES,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "misclassification": ERRORS,
}
_ENTRIES_PER_THREAD = 2**16
_SLACK = 1e-12  # A decrease that just equals the least must pass, however it was rounded.
_ARGUMENTS = """Args:
    criterion: What a split reduces. The regressor has "squared_error". The classifier has "gini",
        "entropy" (or "log_loss") and "misclassification".
    max_depth: The most splits above a leaf.
    min_samples_split: The rows that a node needs to be split: a count, or a fraction of all rows.
    min_samples_leaf: The rows that each leaf needs, likewise.
    max_leaf_nodes: Split the best leaf first, until there are this many.
    min_impurity_decrease: What a split must remove: its node's decrease in impurity, times the
        node's share of the weight.
    n_jobs: The number of threads. By default, all cores.
"""


@dataclass(kw_only=True, eq=False, repr=False)
class _DecisionTree(TableEstimator):
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    n_jobs: int | None = None
    tree_: Forest = field(init=False)
    schema_: Schema = field(init=False)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the total decrease in impurity."""
        check_is_fitted(self)
        splits = self.tree_.nodes[self.tree_.nodes["feature"] != LEAF]
        gains = np.bincount(splits["feature"], splits["gain"].clip(0), self.n_features_in_)
        return np.asarray(gains / (gains.sum() or 1.0))

    def get_depth(self) -> int:
        """The most splits above a leaf."""
        check_is_fitted(self)
        lefts, depth, start, stop = self.tree_.nodes["left"], 0, 0, 1
        while stop < len(lefts):  # Nodes are in level order.
            depth, start, stop = depth + 1, stop, lefts[start:stop].max() + 2
        return depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        check_is_fitted(self)
        return (len(self.tree_.nodes) + 1) // 2

    def dump(self) -> str:
        """The tree as text. A classifier's values are places in `classes_`."""
        check_is_fitted(self)
        return dump_forest(self.tree_, self.schema_, 1)

    def apply(self, X: TableLike) -> Array:
        """The place in `tree_.nodes` of each row's leaf.

        Args:
            X: The rows. A data frame's columns match by name, and an array's by position.
        """
        X = self._predict_input(X)
        return self._leaves(self.schema_.encode(X))

    def __getstate__(self) -> dict[str, Any]:
        """The tree is pickled as a `Model`, whose format later releases can read."""
        state = dict(super().__getstate__())
        if "schema_" in state:
            state["tree_"] = Model(Params(), state.pop("schema_"), np.zeros(1), self.tree_, 1)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(model := state.get("tree_"), Model):
            state = state | {"tree_": model.body, "schema_": model.schema}
        super().__setstate__(state)

    def _set_columns(self, schema: Schema) -> None:
        self.schema_ = schema
        super()._set_columns(schema)

    def _leaves(self, table: Table) -> Array:
        numbered = self.tree_.with_values(np.arange(len(self.tree_.nodes)))
        leaves = np.zeros((1, table.shape[0]))
        Predictor(numbered).add_to(leaves, table, self._threads())
        return leaves[0].astype(np.int64)

    def _grow(
        self, schema: Schema, table: Table, rules: SplitRules, labels: Array, pairs: Array
    ) -> None:
        growth, threads = self._growth(pairs[:, 1].sum()), self._threads()
        rows, directions = np.arange(len(labels)), np.zeros(len(schema))
        ordered = sort_table(table, rows, schema.level_counts, directions, threads)
        grower = SortedGrower(ordered, growth, rules)
        size = min(threads, len(ordered.entries) // _ENTRIES_PER_THREAD + 1)
        # This thread only waits, so Ctrl-C reaches it and dismisses the team.
        with ThreadPoolExecutor(1) as pool, assemble(size) as team:
            self.tree_ = pool.submit(grower.grow, team, pairs, 0, np.array(labels)).result()

    def _node_sums(self, table: Table, columns: Array, amounts: Array, width: int) -> Array:
        """(node, width): each row adds its amount to one column, in every node that it reaches."""
        cells, count = self._leaves(table) * width + columns, len(self.tree_.nodes)
        sums = np.bincount(cells, amounts, count * width).reshape(count, width)
        _sum_upwards(self.tree_.nodes["left"].copy(), sums)
        return sums

    def _threads(self) -> int:
        return thread_count(Params.parse({"n_jobs": self.n_jobs}).nthread)

    def _growth(self, total_weight: float) -> Growth:
        decrease = self.min_impurity_decrease
        if not isinstance(decrease, Real) or not decrease >= 0:
            raise ValueError(f"min_impurity_decrease must be at least 0, not {decrease!r}")
        return growth_of(Params(), constrained=False)._replace(
            max_depth=_limit("max_depth", self.max_depth, 1),
            max_leaves=_limit("max_leaf_nodes", self.max_leaf_nodes, 2),
            by_gain=True,
            gamma=float(decrease * (1 - _SLACK) * total_weight),
        )

    def _rules(self, criteria: dict[str, int], rows: int, classes: int) -> SplitRules:
        if not isinstance(self.criterion, str) or self.criterion not in criteria:
            raise ValueError(f"criterion must be one of {list(criteria)}, not {self.criterion!r}")
        leaf = _row_count("min_samples_leaf", self.min_samples_leaf, 1, rows)
        split = _row_count("min_samples_split", self.min_samples_split, 2, rows)
        return SplitRules(criteria[self.criterion], UNLIMITED, max(split, 2 * leaf), leaf, classes)


@documented(_ARGUMENTS)
class DecisionTreeRegressor(RegressorMixin, _DecisionTree):
    """A tree that minimises squared error. A node's value is the mean of its rows."""

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the tree.

        Args:
            X: An array, a data frame or a sparse matrix. It may have missing values and text.
            y: Each row's number.
            sample_weight: Each row's weight. A row of weight zero changes nothing.
        """
        schema, table, targets, weight = _read(*self._fit_input(X, y), sample_weight)
        # Scores are squares, in which a large offset would drown the differences.
        distinct = np.unique(targets)
        pairs = np.column_stack([weight * (targets - distinct[len(distinct) // 2]), weight])
        self._grow(schema, table, self._rules(_REGRESSION, len(targets), 0), targets, pairs)
        first = np.zeros(len(targets), np.int64)
        sums, weights = (self._node_sums(table, first, x, 1) for x in (weight * targets, weight))
        self.tree_ = self.tree_.with_values((sums / weights)[:, 0])
        self._set_columns(schema)
        return self

    def predict(self, X: TableLike) -> Array:
        """The mean of each row's leaf.

        Args:
            X: The rows. A data frame's columns match by name, and an array's by position.
        """
        leaves = self.apply(X)
        return np.asarray(self.tree_.nodes["value"][leaves])


@documented(_ARGUMENTS)
@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(ClassifierMixin, _DecisionTree):
    """A tree whose node values are places in `classes_`; `class_shares_` is (node, class)."""

    criterion: str = "gini"

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the tree.

        Args:
            X: An array, a data frame or a sparse matrix. It may have missing values and text.
            y: Each row's class, of any type.
            sample_weight: Each row's weight. A row of weight zero changes nothing.
        """
        X, y = self._fit_input(X, y)
        classes, codes = encode_classes(y)
        schema, table, labels, weight = _read(X, codes, sample_weight)
        rules = self._rules(_CLASSIFICATION, len(labels), len(classes))
        self._grow(schema, table, rules, labels, np.column_stack([weight, weight]))
        sums = self._node_sums(table, labels.astype(np.int64), weight, len(classes))
        self.classes_, self.class_shares_ = classes, sums / sums.sum(axis=1, keepdims=True)
        self.tree_ = self.tree_.with_values(self.class_shares_.argmax(axis=1))
        self._set_columns(schema)
        return self

    def predict_proba(self, X: TableLike) -> Array:
        """The shares of the classes in each row's leaf, in the order of `classes_`.

        Args:
            X: The rows. A data frame's columns match by name, and an array's by position.
        """
        leaves = self.apply(X)
        return np.asarray(self.class_shares_[leaves])

    def predict(self, X: TableLike) -> Array:
        """The commonest class in each row's leaf.

        Args:
            X: The rows. A data frame's columns match by name, and an array's by position.
        """
        leaves = self.apply(X)
        return np.asarray(self.classes_[self.tree_.nodes["value"][leaves].astype(np.int64)])


def _read(X: Any, y: Array, weight: Any) -> tuple[Schema, Table, Array, Array]:
    """The schema, table, labels and weights of the rows whose weight is not zero."""
    schema, table = read_table(X)
    labels = read_labels(table.shape[0], y, weight)
    if labels.weight is None:
        return schema, table, labels.y, np.ones(len(labels.y))
    kept = np.flatnonzero(labels.weight)
    if len(kept) < len(labels.y):
        schema, table = read_table(take_rows(X, kept))
    return schema, table, labels.y[kept], labels.weight[kept]


def _limit(name: str, value: Any, least: int) -> int:
    if value is None:
        return UNLIMITED
    if isinstance(value, Integral) and int(value) >= least:
        return min(int(value), UNLIMITED)
    raise ValueError(f"{name} must be None or a whole number from {least}, not {value!r}")


def _row_count(name: str, value: Any, least: int, rows: int) -> int:
    if isinstance(value, Integral):
        if int(value) >= least:
            return min(int(value), UNLIMITED)
    elif isinstance(value, Real) and 0 < float(value) <= 1:
        return max(least, math.ceil(float(value) * rows))
    raise ValueError(f"{name} must be a whole number from {least} or a fraction, not {value!r}")


@kernel
def _sum_upwards(lefts: Array, sums: Array) -> None:
    for node in range(len(lefts) - 1, -1, -1):
        if lefts[node]:
            for column in range(sums.shape[1]):
                sums[node, column] = sums[lefts[node], column] + sums[lefts[node] + 1, column]
