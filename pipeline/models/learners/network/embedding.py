"""From a table to a network's inputs: the preprocessed columns, and a learnt vector for some.

All vectors are rows of one table. A number lies between two of its column's quantiles, and gets a
mix of their vectors. A level of a many-valued category has its own.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pipeline.models.learners.network.params import NetworkParams
from pipeline.models.preprocessing import Preprocessor

_MOST_UNITS = 160  # of all the vectors of a row, so a wide table gets shorter ones, or none
_MOST_INDICATORS = 16  # of a category whose levels have vectors
_MOST_LEVELS = 16_384  # of all columns
_FEWEST_ROWS = 3  # of a level with a vector of its own
_TRUSTED_ROWS = 30  # A level with so many rows learns at half speed.
_CURVE_GAIN, _LEVEL_GAIN = 1.2, 4.0
_SAMPLED_ROWS = 50_000  # for quantiles


class Inputs(NamedTuple):
    plain: np.ndarray  # (row, input)
    places: np.ndarray  # (row, embedded column): where in the table of vectors


@dataclass(frozen=True, eq=False)
class Embedding:
    preprocessor: Preprocessor
    width: int  # of a vector
    knots: list[tuple[int, list[float]]]  # a plain input, and its quantiles
    levels: list[tuple[int, list[int]]]  # a column, and the sorted codes that have a vector

    @classmethod
    def fit(cls, table: pd.DataFrame, inputs: str, params: NetworkParams) -> Self:
        if not (width := vector_width(params, table.shape[1])):
            return cls(Preprocessor.fit(table, inputs), 0, [], [])
        preprocessor = Preprocessor.fit(table, inputs, _MOST_INDICATORS)
        sample = table.iloc[:: len(table) // _SAMPLED_ROWS + 1]
        shares = np.linspace(0, 1, params.bins + 1)
        numbers = sum(1 + each.is_flagged for each in preprocessor.numbers)
        ranked = np.sort(np.asarray(preprocessor(sample, np.float32))[:, :numbers], axis=0)
        quantiles = map(np.unique, ranked[np.rint(shares * (len(sample) - 1)).astype(int)].T)
        knots = [(n, each.tolist()) for n, each in enumerate(quantiles) if len(each) > 2]
        schema = preprocessor.schema
        many = [n for n, levels in schema.levels.items() if len(levels) > _MOST_INDICATORS]
        codes = schema.encode(table) if many else np.empty((0, 0))
        levels = [(n, _frequent(codes[:, n], _MOST_LEVELS // len(many))) for n in many]
        return cls(preprocessor, width, knots, levels)

    @property
    def edges(self) -> list[int]:
        """Where each column's vectors start. A category's first is for all its other levels."""
        sizes = [len(each) for _, each in self.knots] + [len(each) + 1 for _, each in self.levels]
        return list(accumulate(sizes, initial=0))

    def __call__(self, table: pd.DataFrame) -> Inputs:
        plain, starts = np.asarray(self.preprocessor(table, np.float32)), iter(self.edges)
        places = np.empty((len(table), len(self.knots) + len(self.levels)), np.float32)
        columns = iter(places.T)
        for column, knots in self.knots:
            own = next(starts) + np.arange(len(knots))
            next(columns)[:] = np.interp(plain[:, column], knots, own)
        codes = self.preprocessor.schema.encode(table) if self.levels else np.empty((0, 0))
        for column, known in self.levels:
            found = pd.Index(known, dtype=float).get_indexer(pd.Index(codes[:, column]))
            next(columns)[:] = next(starts) + 1 + found
        return Inputs(plain, places)

    def gains(self, training: Inputs) -> np.ndarray:
        """How fast each vector learns. One more row ends the table, as the last one's neighbour."""
        edges, curves = self.edges, len(self.knots)
        found = training.places[:, curves:].astype(np.int32).ravel()
        counts = np.bincount(found, minlength=edges[-1] + 1)
        gains = _LEVEL_GAIN * counts / (counts + _TRUSTED_ROWS)
        sizes = np.diff(edges[: curves + 1])
        gains[: edges[curves]] = np.repeat(_CURVE_GAIN / np.sqrt(sizes), sizes)
        return gains.astype(np.float32)

    def describe(self) -> dict[str, Any]:
        vectors = {"width": self.width, "knots": self.knots, "levels": self.levels}
        return {"design": self.preprocessor.describe(), **vectors}

    @classmethod
    def read(cls, described: dict[str, Any]) -> Self:
        """A network of 0.2.0 has no vectors."""
        width, knots, levels = map(described.get, ("width", "knots", "levels"))
        return cls(Preprocessor.read(described["design"]), width or 0, knots or [], levels or [])


def vector_width(params: NetworkParams, columns: int) -> int:
    return min(params.embedding, _MOST_UNITS // max(1, columns))


def _frequent(codes: np.ndarray, most: int) -> list[int]:
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64))
    commonest = np.argsort(-counts, kind="stable")[:most]
    return sorted(commonest[counts[commonest] >= _FEWEST_ROWS].tolist())
