"""Choosing and fitting a model's derived columns, on its training rows alone.

A column that is fitted to labels is cross-fitted: the training rows are dealt into parts, and each
part gets its values from the others. Nothing is subtracted, so a row's label cannot change a bit
of its own values.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, groupby
from typing import Any, NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.backends.factory import make_backend
from boosting.data.dataset import DerivedFeatures, Features
from boosting.objectives.objective import Link
from boosting.objectives.registry import DEFAULT_OBJECTIVES
from boosting.params import Params
from boosting.table.derived import (
    Arithmetic,
    Derived,
    Formula,
    LinearScores,
    Statistics,
    dense_columns,
    evaluate,
)
from boosting.table.encoding import Schema, Table
from boosting.table.kinds import CATEGORY, MAX_LEVELS, NUMBER
from boosting.table.labels import Labels
from boosting.training.early_stopping import boost
from boosting.training.setup import make_problem

SCREENED_ROWS = 8_000
MANY_LEVELS = 8
_PARTS = 10
_PRIOR_ROWS = 2.0  # A mean is drawn towards that of all rows, as if by so many more.
_STATISTIC_BINS = 32  # With finer ones, trees tell a row's part by its value, and so its label.
_RANGES = 16  # For a number whose values repeat too seldom to serve as categories ...
_ROWS_PER_VALUE = 16  # ... which is less often than this.
_SOURCES = 64  # Only the most useful columns are considered.
_STATISTIC_CLASSES, _SCORE_CLASSES = 5, 32  # The commonest classes get a column each.
_SCORE_ROWS = 2**16
_PILOT = {"eta": 0.25, "max_depth": 4, "max_bin": 32, "max_cat_to_onehot": MAX_LEVELS}
_TASKS = {Link.LOGIT: "binary", Link.SOFTMAX: "multiclass"}


def derive(
    features: Features, labels: Labels, training: Array, outputs: int, params: Params
) -> Features:
    """With the columns that `params` ask for, if the table offers any."""
    if not params.derivations:
        return features
    fitted = _Derivation(features, labels, np.flatnonzero(training), outputs, params).fit()
    derived, parts = Derived(tuple(each.formula for each in fitted)), [features]
    names = derived.own_schema(features.schema).labels
    for is_coarse, run in groupby(fitted, lambda each: isinstance(each.formula, Statistics)):
        table = np.concatenate([each.values for each in run]).T
        own, names = names[: table.shape[1]], names[table.shape[1] :]
        bins = min(params.max_bin, _STATISTIC_BINS) if is_coarse else params.max_bin
        schema = Schema(own, (NUMBER,) * len(own), {})
        parts.append(Features(schema, table, replace(params, max_bin=bins)))
    return DerivedFeatures(parts, derived, params) if fitted else features


class _Fitted(NamedTuple):
    formula: Formula
    values: Array  # float32 (column, row), cross-fitted for the training rows


class _Rows(NamedTuple):
    """A table, and what is known of its training rows."""

    table: Table
    training: Array
    y: Array
    weight: Array  # Their mean is 1.
    parts: Array

    def sample(self, size: int, random: np.random.Generator) -> "_Rows":
        """A table of training rows only."""
        kept = np.sort(random.permutation(len(self.y))[:size])
        known = self.y[kept], self.weight[kept], self.parts[kept]
        return _Rows(self.table[self.training[kept]], np.arange(len(kept)), *known)


class _Derivation:
    def __init__(
        self, features: Features, labels: Labels, training: Array, outputs: int, params: Params
    ) -> None:
        self._schema, self._outputs, self._params = features.schema, outputs, params
        self._is_free = features.directions == 0  # A derived column would defy a constraint.
        self._random, known = np.random.default_rng(params.seed % 2**64), labels.take(training)
        units = np.arange(len(training)) if known.qid is None else known.qid
        distinct, units = np.unique(units, return_inverse=True)
        parts = (self._random.permutation(len(distinct)) % _PARTS)[units]
        weight = np.ones(len(parts)) if known.weight is None else known.weight / known.weight.mean()
        self._rows = _Rows(features.table, training, known.y, weight, parts)
        self._sample = self._rows.sample(SCREENED_ROWS, self._random)

    @np.errstate(all="ignore")
    def fit(self) -> list[_Fitted]:
        params, fitted = self._params, list[_Fitted]()
        if params.target_statistics:
            many = np.flatnonzero((self._schema.level_counts >= MANY_LEVELS) & self._is_free)
            fitted += [self._statistics(self._rows, (column,)) for column in many]
        if params.target_crosses:
            fitted += self._crosses(params.target_crosses, fitted)
        if params.arithmetic_columns and len(self._numbers) > 1:
            fitted += self._arithmetic(params.arithmetic_columns)
        if params.linear_scores and len(self._numbers) > 1:
            fitted.append(self._linear_scores())
        return fitted

    @cached_property
    def _useful(self) -> Array:
        """The columns that may be sources, the most useful first."""
        gains = self._gains(self._schema, self._sample.table, 30, 0.5)
        order = np.argsort(-gains, kind="stable")
        return np.asarray(order[self._is_free[order]][:_SOURCES])

    @cached_property
    def _numbers(self) -> dict[int, tuple[float, float]]:
        """The centre and the spread of each useful column that has over two numbers."""
        columns = dense_columns(self._sample.table, self._useful)
        found = {}
        for column, values in zip(self._useful.tolist(), columns, strict=True):
            finite = values[np.isfinite(values)]
            is_varied = column not in self._schema.levels and len(np.unique(finite)) > 2
            if is_varied and 0 < (spread := finite.std()) < np.inf:
                found[column] = finite.mean(), spread
        return found

    def _arithmetic(self, count: int) -> list[_Fitted]:
        formulas = []
        for pair in combinations([*self._numbers][: _breadth(count)], 2):
            ratio = self._numbers[pair[0]][1] / self._numbers[pair[1]][1]
            factor = 1.0 if 0.25 < ratio < 4 else ratio  # Like spreads suggest the same unit.
            for operation, each in enumerate([factor, factor, 1.0, 1.0]):
                formulas.append(Arithmetic(np.array(pair), np.array([operation]), np.array([each])))
        offered = evaluate(formulas, self._sample.table).T[:, None]
        kept = [formulas[place] for place in self._best(offered, count)]
        return list(map(_Fitted, kept, evaluate(kept, self._rows.table).T[:, None]))

    def _crosses(self, count: int, present: list[_Fitted]) -> list[_Fitted]:
        """Among pairs, triples of the very best columns, and numbers taken for categories."""
        best = self._useful[: _breadth(count)].tolist()
        crosses: list[tuple[int, ...]] = [(n,) for n in best if n not in self._schema.levels]
        crosses += [*combinations(best, 2), *combinations(best[: _breadth(count) // 2], 3)]
        offered = [self._statistics(self._sample, each).values[:-1] for each in crosses]
        rivals = [self._statistics(self._sample, each.formula.sources).values for each in present]
        kept = self._best(offered, count, rivals)
        return [self._statistics(self._rows, crosses[place]) for place in kept]

    def _statistics(self, rows: _Rows, sources: Any) -> _Fitted:
        """The mean of each target, and last the count."""
        sources, nothing = np.array(sources), np.empty(0)
        edges = np.concatenate([self._edges(column) for column in sources.tolist()])
        formula = Statistics(sources, edges, nothing, nothing)
        every, places = np.unique(
            formula.keys_of(dense_columns(rows.table, sources)), return_inverse=True
        )
        cells, shape = rows.parts * len(every) + places[rows.training], (_PARTS, len(every))

        def totals(amounts: Array) -> Array:
            return _without_each(np.bincount(cells, amounts, math.prod(shape)).reshape(shape))

        weights, statistics = totals(rows.weight), []
        for target in self._targets(rows, _STATISTIC_CLASSES):
            sums = totals(rows.weight * target)
            priors = np.nan_to_num(sums.sum(axis=1) / weights.sum(axis=1))[:, None]
            statistics.append(np.float32((sums - priors * weights) / (weights + _PRIOR_ROWS)))
        sides = np.full(len(places), _PARTS)
        sides[rows.training] = rows.parts
        values = [np.asarray(each)[sides, places] for each in statistics]
        lookups = [np.asarray(each)[-1] for each in statistics]
        lookups.append(np.bincount(places[rows.training], minlength=len(every)))
        values.append(lookups[-1][places] - (sides < _PARTS))  # Of other rows, as for a new one.
        is_known = weights[-1] > 0
        known = np.pad(np.array(lookups, np.float32)[:, is_known], [(0, 0), (0, 1)])
        formula = formula._replace(keys=every[is_known], values=known)
        return _Fitted(formula, np.array(values, np.float32))

    def _edges(self, column: int) -> Array:
        if column in self._schema.levels:
            distinct = np.arange(len(self._schema.levels[column]), dtype=float)
        else:
            values = dense_columns(self._sample.table, np.array([column]))[0]
            values = np.sort(values[np.isfinite(values)])
            distinct = np.unique(values)
            if len(distinct) > max(_RANGES, len(values) // _ROWS_PER_VALUE):
                distinct = np.unique(values[np.linspace(0, len(values) - 1, _RANGES).astype(int)])
        return np.append(distinct[:-1] / 2 + distinct[1:] / 2, np.inf)

    def _linear_scores(self) -> _Fitted:
        """Ridge regressions, which for classes point as the linear discriminants do."""
        centres, spreads = np.array([*self._numbers.values()]).T
        formula = LinearScores(np.array([*self._numbers]), centres, spreads, np.empty(0))
        rows = self._rows.sample(_SCORE_ROWS, self._random)
        inputs = formula.standardised(dense_columns(rows.table, formula.sources))
        both = np.vstack([np.ones(len(rows.y)), inputs, self._targets(rows, _SCORE_CLASSES)])
        size, moments = len(inputs) + 1, []
        for part in range(_PARTS):
            own = both[:, rows.parts == part]
            moments.append(
                np.einsum("ir,jr->ij", own * rows.weight[rows.parts == part], own[:size])
            )
        penalty = np.diag(np.append(1e-9, np.ones(len(inputs))))
        *partial, whole = (
            formula._replace(weights=_solved(each[:size] + penalty, each[size:])[:, 1:])
            for each in _without_each(np.array(moments))
        )
        values = evaluate([whole], self._rows.table).T
        for part, each in enumerate(partial):
            own = self._rows.training[self._rows.parts == part]
            values[:, own] = evaluate([each], self._rows.table[own]).T
        return _Fitted(whole, values)

    def _targets(self, rows: _Rows, most: int) -> Array:
        if self._outputs == 1:
            return rows.y[None]
        sizes = np.bincount(self._sample.y.astype(int), minlength=self._outputs)
        return np.asarray(rows.y == np.sort(np.argsort(-sizes, kind="stable")[:most])[:, None])

    def _best(self, offered: Any, count: int, rivals: Sequence[Array] = ()) -> list[int]:
        """The places of the blocks of columns that add most to the sample's and to `rivals`."""
        if len(offered) <= count:
            return list(range(len(offered)))
        own = dense_columns(self._sample.table, self._useful).astype(np.float32)
        table = np.concatenate([own, *rivals, *offered]).T
        known = self._schema.levels
        levels = {n: known[each] for n, each in enumerate(self._useful.tolist()) if each in known}
        kinds = tuple(CATEGORY if n in levels else NUMBER for n in range(table.shape[1]))
        gains = self._gains(Schema(None, kinds, levels), table, 45, 0.3)
        gains = gains[-len(offered) * len(offered[0]) :].reshape(len(offered), -1).sum(axis=1)
        return sorted(np.argsort(-gains, kind="stable")[:count].tolist())

    def _gains(self, schema: Schema, table: Table, trees: int, share: float) -> Array:
        """Each column's total gain in a small model of the sample."""
        task, rows = _TASKS.get(self._params.loss.link, "regression"), self._sample
        params = Params.parse(
            _PILOT,
            objective=DEFAULT_OBJECTIVES[task],
            num_round=min(trees, max(4, 3 * trees // self._outputs)),
            colsample_bynode=share,
            seed=self._params.seed,
            nthread=self._params.nthread,
            device="cpu",
        )
        labels, everything = Labels(rows.y, rows.weight), np.ones(len(rows.y), bool)
        features = [Features(schema, table, params)]
        backend = make_backend(
            [make_problem(params, features, labels, everything, self._outputs, [])]
        )
        model = backend.model(0, boost(backend).kept_rounds, 0, None)
        return np.array([*model.importance("total_gain").values()])


def _breadth(count: int) -> int:
    """How many columns to combine, so that there are several candidates for each that is kept."""
    return max(8, math.ceil(2 * math.sqrt(count)))


def _without_each(sums: Array) -> Array:
    """From a sum for each part: the sum of the other parts, and then that of all."""
    totals = np.zeros((len(sums) + 1, *sums.shape[1:]))
    totals[1:] = sums.cumsum(axis=0)
    totals[:-2] += sums[:0:-1].cumsum(axis=0)[::-1]
    return totals


def _solved(moments: Array, products: Array) -> Array:
    """`products` over the positive definite `moments`. LAPACK's rounding differs among machines."""
    system = np.hstack([moments, products.T])
    for place in range(len(moments)):
        pivot = system[place] / system[place, place]
        system -= system[:, place, None] * pivot
        system[place] = pivot
    return np.ascontiguousarray(system[:, len(moments) :].T)
