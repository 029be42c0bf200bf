"""From feature columns to what a learner takes, and back from its predictions.

Everything here is fitted on the training rows of one split.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from boosting.table.encoding import Schema, read_table
from pipeline.data.target import Target

_MOST_CATEGORIES, _MOST_INDICATORS = 64, 2048  # of one column, and of all
_SKEWED = 1.0
_FAR = 1e6  # times a column's usual distance from its median
_APART = 1e4  # times the distance of the furthest other value
_HUGE, _LARGEST = 1e19, 1e150  # whose squares fit a float32, and a float64
_FLOAT32 = float(np.finfo(np.float32).max)
_PRIOR_SHARE = 1e-3


@dataclass(frozen=True)
class NumericColumn:
    """How one column is filled and scaled."""

    column: int
    fill: float
    is_flagged: bool  # Whether a second column tells where it was missing.
    mean: float = 0.0
    spread: float = 1.0
    unit: float = 0.0  # Unless 0, distances from `fill` are put on a logarithmic scale.
    low: float | None = None
    high: float | None = None
    reach: float = np.inf  # A value so far from `fill` is a sentinel, and counts as missing.

    def is_missing(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(~((self.fill - self.reach < values) & (values < self.fill + self.reach)))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        values = np.where(self.is_missing(values), self.fill, values)
        if self.low is not None:
            values = values.clip(self.low, self.high)
        if self.unit:
            away = values - self.fill
            values = np.copysign(np.log1p(np.abs(away) / self.unit), away)
        return np.asarray((values - self.mean) / self.spread)


@dataclass(frozen=True, eq=False)
class Preprocessor:
    inputs: str
    schema: Schema
    numbers: list[NumericColumn]
    indicators: list[tuple[int, list[int]]]  # a column, and the codes that get one

    @classmethod
    def fit(cls, table: pd.DataFrame, inputs: str, most_categories: int = _MOST_CATEGORIES) -> Self:
        if inputs == "frame":
            return cls(inputs, Schema(tuple(table.columns), (), {}), [], [])
        schema, matrix = read_table(table)
        # Names and the like, in which no value repeats, teach nothing.
        unique = [n for n, levels in schema.levels.items() if len(levels) == len(table)]
        if 0 < len(unique) < len(schema):
            schema, matrix = read_table(table.drop(columns=table.columns[unique]))
        if inputs == "native":
            return cls(inputs, schema, [], [])
        coded = {} if inputs == "codes" else schema.levels
        most = min(most_categories, max(1, _MOST_INDICATORS // max(1, len(coded))))
        plain = (column for column in range(len(schema)) if column not in coded)
        numbers = [_fit_number(n, matrix[:, n].astype(np.float64), inputs) for n in plain]
        return cls(inputs, schema, numbers, [(n, _commonest(matrix[:, n], most)) for n in coded])

    @property
    def origins(self) -> list[str]:
        """The feature behind each column that the learner sees."""
        if self.inputs in ("frame", "native"):
            return list(self.schema.labels)
        columns = [each.column for each in self.numbers for _ in range(1 + each.is_flagged)]
        columns += [column for column, codes in self.indicators for _ in codes]
        return [self.schema.labels[column] for column in columns]

    def __call__(self, table: pd.DataFrame, dtype: type = np.float64) -> np.ndarray | pd.DataFrame:
        if self.inputs == "frame":
            return table[self.origins].reset_index(drop=True)
        matrix = self.schema.encode(table)
        if self.inputs == "native":
            return self._native(matrix)
        result: np.ndarray = np.empty((len(self.origins), len(table)), dtype)
        places = iter(result)
        for number in self.numbers:
            values = matrix[:, number.column].astype(np.float64)
            next(places)[:] = number(values)
            if number.is_flagged:
                next(places)[:] = number.is_missing(values)
        for column, codes in self.indicators:
            found = np.nan_to_num(matrix[:, column], nan=-1)
            for code in codes:
                next(places)[:] = found == code
        return np.ascontiguousarray(result.T)

    def _native(self, matrix: np.ndarray) -> pd.DataFrame:
        """Plain names and whole-number categories, with 0 for missing, as every booster takes."""
        columns: dict[str, object] = {}
        for place, values in enumerate(matrix.T):
            if place in self.schema.levels:
                codes = np.nan_to_num(values + 1).astype(np.int64)
                levels = np.arange(len(self.schema.levels[place]) + 1)
                columns[f"f{place}"] = pd.Categorical.from_codes(codes, levels)
            else:
                columns[f"f{place}"] = np.where(
                    np.isinf(values), np.nan, values.clip(-_FLOAT32, _FLOAT32)
                )
        return pd.DataFrame(columns)

    def describe(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def read(cls, described: dict[str, Any]) -> Self:
        columns = described["schema"]
        levels = {int(column): each for column, each in columns["levels"].items()}
        return cls(
            described["inputs"],
            Schema(tuple(columns["names"]), tuple(columns["kinds"]), levels),
            [NumericColumn(**each) for each in described["numbers"]],
            [(column, codes) for column, codes in described["indicators"]],
        )


def _fit_number(column: int, values: np.ndarray, inputs: str) -> NumericColumn:
    known = values[np.isfinite(values)].clip(-_LARGEST, _LARGEST)
    fill = float(np.median(known)) if len(known) else 0.0
    if (reach := np.inf if inputs == "codes" else _reach(known, fill)) < np.inf:
        known = known[np.abs(known - fill) < reach]
        fill = float(np.median(known))
    low, high = (float(known.min()), float(known.max())) if len(known) else (fill, fill)
    away = np.abs(known[known != fill] - fill)
    # One far value would otherwise squeeze all the others into a point.
    is_huge = max(-low, high) > _HUGE or (len(away) > 0 and away.max() > _FAR * np.median(away))
    found = NumericColumn(column, fill, len(known) < len(values), low=low, high=high, reach=reach)
    if inputs == "scaled" and len(known) and not is_huge:  # It may extrapolate.
        found = replace(found, low=-_HUGE, high=_HUGE)
    if low < high and (is_huge or (inputs == "softened" and _is_skewed(known))):
        found = replace(found, unit=float(np.quantile(away, 0.25)))
    if inputs == "codes" and not is_huge:
        return found
    curved = found(values)
    spread = float(curved.std()) if curved.min() < curved.max() else 1.0
    return replace(found, mean=float(curved.mean()), spread=spread or 1.0)


def _reach(known: np.ndarray, fill: float) -> float:
    """Well beyond the ordinary values. Infinite for a long tail, which has no such gap."""
    if not len(away := np.abs(known[known != fill] - fill)):
        return np.inf
    is_far = away > _FAR * np.median(away)
    reach = _APART * float(away[~is_far].max())
    return reach if (away[is_far] > reach).all() else np.inf


def _is_skewed(values: np.ndarray) -> bool:
    centred = values - values.mean()
    standard = centred / (centred.std() or 1.0)
    return bool(abs(np.mean(standard * standard * standard)) > _SKEWED)


def _commonest(codes: np.ndarray, most: int) -> list[int]:
    """A missing value counts as a category, with the code -1."""
    distinct, counts = np.unique(np.nan_to_num(codes, nan=-1), return_counts=True)
    return sorted(map(int, distinct[np.argsort(-counts, kind="stable")[:most]]))


def find_bounds(target: Target) -> list[float]:
    """What training shows: the labels' range, or each class's share."""
    if target.classes is None:
        return [float(target.values.min()), float(target.values.max())]
    counts = np.bincount(target.values, target.weight, len(target.classes))
    return list(map(float, counts / counts.sum()))


def bound(predicted: np.ndarray, bounds: list[float] | None) -> np.ndarray:
    """Numbers stay within the range, and no probability is 0. Two classes become one column."""
    if predicted.ndim == 1:
        return predicted if bounds is None else predicted.clip(bounds[0], bounds[1])
    if bounds is not None:
        predicted = (1 - _PRIOR_SHARE) * predicted + _PRIOR_SHARE * np.array(bounds)
    return predicted[:, 1] if predicted.shape[1] == 2 else predicted
