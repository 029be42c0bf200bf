"""The space of candidates.

Each has a cost, minus the log of its chance beforehand: the higher, the later it is tried and the
more it must show. A column's chance falls with its rank, and each operation adds a cost of its own.
"""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from pipeline.discovery import kernels
from pipeline.discovery.candidates import (
    Candidate,
    Formula,
    Grouped,
    Offered,
    Term,
    name_of,
    numbers_of,
)
from pipeline.discovery.kernels import PROPOSAL, Operands

FAMILIES = (
    "arithmetic",
    "coordinates",
    "digits",
    "crosses",
    "counts",
    "groups",
    "targets",
    "offers",
)
MOST_POINTS = 6  # Each two of them make a distance.

Point = Sequence[str]  # the columns of two coordinates
Key = tuple[Term, ...]

_STATISTICS = {
    kernels.MEAN: "mean",
    kernels.DIFFERENCE: "difference",
    kernels.RELATIVE: "ratio",
    kernels.STD: "std",
    kernels.MIN: "min",
    kernels.MAX: "max",
}
_OPERAND_SECONDS, _ROW_SECONDS, _PROPOSAL_SECONDS = 0.1e-3, 10e-9, 0.3e-6
_SPARE = 16  # places for the numbers and the keys that the search itself makes
_ROUNDED_LEVELS = (6, 24)
_FEW_CELLS = 12  # A cross of so few is a category of its own, and needs no target encoding.
_ANGLES = np.radians([angle for angle in range(15, 180, 15) if angle != 90])
_ANCHORS = 24
_MOST_PROPOSALS = 200_000
_AXES = [("lat", "lon"), ("lat", "lng"), ("lat", "long"), ("latitude", "longitude"), ("x", "y")]


def find_points(columns: Collection[str]) -> list[Point]:
    """Pairs of names that differ only in a word such as `lat` and `lon`."""
    words = {
        tuple(re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())): name
        for name in columns
    }
    twins = (
        (name, words.get(tuple(second if word == first else word for word in spelt)))
        for spelt, name in words.items()
        for first, second in _AXES
        if first in spelt
    )
    return [(name, twin) for name, twin in twins if twin]


def is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "biuf"


def _rounded(values: np.ndarray, digits: int) -> np.ndarray:
    """To so many significant digits, so that names stay short and spell the very constants."""
    distinct, places = np.unique(np.nan_to_num(values, posinf=0, neginf=0), return_inverse=True)
    return np.array([float(f"{each:.{digits}g}") for each in distinct])[places].reshape(
        values.shape
    )


def _proposed(kind: object, cost: object, **fields: object) -> np.ndarray:
    """One for each combination that the fields broadcast to."""
    fields = {"kind": kind, "cost": cost, **fields}
    shape = np.broadcast_shapes(*map(np.shape, fields.values()))  # type: ignore[arg-type]
    proposals = np.zeros(shape, PROPOSAL)
    for name, values in fields.items():
        proposals[name] = values
    return proposals.ravel()


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, PROPOSAL), *parts])


class Proposer:
    """The numbers and the keys of some rows. A promising candidate joins them, to grow further."""

    def __init__(
        self,
        table: pd.DataFrame,
        ranked: Sequence[str],  # the columns to use, the likeliest first
        families: Collection[str],
        points: Sequence[Point],
        offers: pd.DataFrame | None = None,  # of the first rows
    ) -> None:
        self._table, self._families = table, families
        offers = pd.DataFrame() if offers is None else offers
        self._offers = offers.columns
        points = [each for each in points if all(name in table for name in each)]
        ranked = list(dict.fromkeys([*ranked, *(n for each in points for n in each)]))
        numeric = sum(is_number(table[name]) for name in ranked) + len(points) ** 2
        keyed = 1 + len(ranked) + numeric * len(_ROUNDED_LEVELS)
        self.operands = Operands(
            np.empty((numeric + _SPARE, len(table))),
            np.zeros((keyed + _SPARE, len(table)), np.int32),
            np.ones(keyed + _SPARE, np.int64),
            np.require(offers.to_numpy(np.float32).T, requirements=["C", "W"]),
        )
        self._numbers: dict[Term, tuple[float, float, float]] = {}  # cost, middle and spread
        self._keys: dict[Key, float] = {(): 0.0}
        self._digits: list[np.ndarray] = []
        for rank, name in enumerate(ranked, 1):
            self._add_column(name, math.log(rank * (1 + math.log(len(ranked)))))
        self._points = [each for each in points if all(name in self._numbers for name in each)]
        self._routes = [
            [
                self._add_number(Formula(kernels.SUM, a, b, -1.0), 1.0)
                for a, b in zip(*ends, strict=True)
            ]
            for ends in combinations(self._points, 2)
        ]
        self._given = len(self._numbers), len(self._keys)
        count = len(self._offers)
        offered = _proposed(kernels.OFFER, math.log1p(count), left=np.arange(count))
        first = _joined(
            [*self._pairs(0), *self._groups(0, 0), *self._places(), *self._digits, offered]
        )
        self._first = first[np.argsort(first["cost"], kind="stable")[:_MOST_PROPOSALS]]
        self.work = sum(self._given) * (_OPERAND_SECONDS + len(table) * _ROW_SECONDS)
        self.work += len(first) * _PROPOSAL_SECONDS

    def restart(self) -> np.ndarray:
        """The candidates that are made from the columns themselves. All parents are forgotten."""
        self._numbers = dict(list(self._numbers.items())[: self._given[0]])
        self._keys = dict(list(self._keys.items())[: self._given[1]])
        return self._first

    def grow(self, parents: Sequence[np.void]) -> np.ndarray:
        """The candidates that are made from these."""
        made = [(self.candidate(each), each["cost"]) for each in parents]
        numbers, keys = len(self._numbers), len(self._keys)
        for candidate, cost in made:
            if isinstance(candidate, Formula):
                if len(self._numbers) < len(self.operands.numbers):
                    self._add_number(candidate, cost)
            elif (
                isinstance(candidate, Grouped)
                and candidate.column is None
                and len(self._keys) < len(self.operands.codes)
            ):
                parts = {at: self._values(term) for at, term in enumerate(candidate.by)}
                codes = pd.DataFrame(parts).groupby(list(parts), sort=False, dropna=False).ngroup()
                self._add_key(candidate.by, codes.to_numpy(), cost)
        return _joined([*self._pairs(numbers), *self._groups(numbers, keys)])

    def candidate(self, proposal: np.void, most_cells: float = _FEW_CELLS) -> Candidate:
        """A cross of more cells is target encoded, where that is allowed."""
        kind, left, right, column, p, q, _ = proposal.item()
        numbers, keys = list(self._numbers), list(self._keys)
        if kind == kernels.OFFER:
            return Offered(self._offers[left])
        if kind < kernels.TARGET:
            return Formula(kind, numbers[left], numbers[right], p, q)
        by = tuple(sorted((*keys[left], *keys[right]), key=name_of))
        if kind == kernels.COUNT:
            return Grouped("count", by)
        if kind != kernels.TARGET:
            return Grouped("group_statistics", by, _STATISTICS[kind], numbers[column])
        is_small = self.operands.levels[[left, right]].prod() <= most_cells
        if "targets" not in self._families or ("crosses" in self._families and is_small and by[1:]):
            return Grouped("cross", by)
        return Grouped("target_encode", by)

    def _values(self, term: Term) -> pd.Series | np.ndarray:
        return self._table[term].array if isinstance(term, str) else numbers_of(term, self._table)

    def _add_column(self, name: str, cost: float) -> None:
        column = self._table[name]
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        if 1 < len(levels) <= len(column) / 2:
            self._add_key((name,), codes, cost)
        if not is_number(column) or len(levels) < 2:
            return
        place = self._add_number(name, cost)
        values, spread = self.operands.numbers[place], self._numbers[name][2]
        for count in _ROUNDED_LEVELS:
            if len(levels) > 2 * count and spread:
                rounded = Formula(kernels.ROUNDED, name, name, float(f"{4 * spread / count:.1g}"))
                codes = pd.factorize(self._values(rounded), use_na_sentinel=False)[0]
                self._add_key((rounded,), codes, cost + 1)
        if "digits" in self._families and len(levels) > 2 * 10 and spread:
            # From below the leading digit, which a tree can read, down to the last one written.
            top, finite = math.floor(math.log10(spread)), values[np.isfinite(values)][:256]
            powers = [float(f"1e{-power}") for power in range(top, top - 6, -1) if abs(power) < 9]
            used = [
                p for p in powers if (abs(np.round(finite * p / 10) - finite * p / 10) > 1e-4).any()
            ]
            self._digits.append(_proposed(kernels.DIGIT, cost + 4, left=place, right=place, p=used))

    def _add_number(self, term: Term, cost: float) -> int:
        if term not in self._numbers:
            values = self.operands.numbers[len(self._numbers)] = numbers_of(term, self._table)
            finite = np.sort(values[np.isfinite(values)][:2048])
            middle = spread = 0.0
            if len(finite):
                low, middle, high = finite[len(finite) * np.array([1, 3, 5]) // 6]
                spread = (high - low) / 2 or finite.std()
            self._numbers[term] = cost, float(middle), float(spread)
        return list(self._numbers).index(term)

    def _add_key(self, key: Key, codes: np.ndarray, cost: float) -> None:
        if key not in self._keys:
            self.operands.codes[len(self._keys)] = codes
            self.operands.levels[len(self._keys)] = codes.max() + 1
            self._keys[key] = cost

    def _pairs(self, start: int) -> Iterator[np.ndarray]:
        """Arithmetic of each number from `start` on with each earlier one."""
        if "arithmetic" not in self._families or not self._numbers:
            return
        costs, middles, spreads = np.array(list(self._numbers.values())).T
        a, b = np.triu_indices(len(costs), 1)
        a, b = a[b >= start], b[b >= start]
        if start:  # A formula reads better with the longer part first.
            a, b = b, a
        cost, sides = costs[a] + costs[b] + 1.5, np.array([[1.0], [-1.0]])
        yield _proposed(kernels.SUM, cost, left=a, right=b, p=sides)
        yield _proposed(kernels.PRODUCT, cost, left=a, right=b)
        yield _proposed(kernels.RATIO, cost, left=a, right=b)
        with np.errstate(all="ignore"):
            balance = _rounded(spreads[a] / spreads[b] * np.array([[1.0], [0.4], [2.5]]), 2)
        for factor, extra in zip(balance, (0.5, 1.5, 1.5), strict=True):
            is_new = (factor > 0) & ((factor < 0.7) | (factor > 1.4))
            scaled = _proposed(kernels.SUM, cost + extra, left=a, right=b, p=sides * factor)
            yield scaled[np.tile(is_new, 2)]
        # No finer than the spread calls for, so that folds agree on them.
        unit = 10 ** np.floor(np.log10(np.where(spreads > 0, spreads / 3, 1)))
        centres = _rounded(np.round(middles / unit) * unit, 6)
        centred = _proposed(kernels.PRODUCT, cost + 1, left=a, right=b, p=centres[a], q=centres[b])
        yield centred[(centres[a] != 0) | (centres[b] != 0)]

    def _groups(self, numbers: int, keys: int) -> Iterator[np.ndarray]:
        """Of the keys from `keys` on, and of the numbers from `numbers` on."""
        costs, families = np.array(list(self._keys.values())), self._families
        roots = [{t.left if isinstance(t, Formula) else t for t in key} for key in self._keys]
        pairs = ((a, b) for b in range(keys, len(roots)) for a in range(b))
        apart = [(a, b) for a, b in pairs if roots[a].isdisjoint(roots[b])]
        a, b = np.array(apart, int).reshape(-1, 2).T
        cost = costs[a] + costs[b] + 1.5
        if "targets" in families or "crosses" in families:
            is_fit = np.array(["targets" in families]) | (a > 0)
            yield _proposed(kernels.TARGET, cost, left=a, right=b)[is_fit]
        if "counts" in families:
            yield _proposed(kernels.COUNT, cost + 1, left=a, right=b)
        if "groups" in families:
            key, column = np.indices((len(costs), len(self._numbers))).reshape(2, -1)
            is_own = np.array([term in own for own in roots for term in self._numbers], bool)
            wanted = (key > 0) & ((key >= keys) | (column >= numbers)) & ~is_own
            key, column = key[wanted], column[wanted]
            cost = costs[key] + np.array([each[0] for each in self._numbers.values()])[column]
            extras = np.array([[2.5], [2.5], [3.5], [3.5], [4.5], [4.5]])
            kinds = np.array(list(_STATISTICS))[:, None]
            yield _proposed(kinds, cost + extras, right=key, column=column)

    def _places(self) -> Iterator[np.ndarray]:
        """Rotations, distances from some of the rows' points, and distances between points."""
        if "coordinates" not in self._families:
            return
        for point in self._points:
            x, y = (list(self._numbers).index(name) for name in point)
            yield _proposed(kernels.SUM, 3.0, left=x, right=y, p=_rounded(np.tan(_ANGLES), 2))
            p, q = _rounded(self.operands.numbers[[x, y], :_ANCHORS], 6)
            yield _proposed(kernels.DISTANCE, 4.0, left=x, right=y, p=p, q=q)
        for x, y in self._routes:
            yield _proposed(kernels.DISTANCE, 1.0, left=x, right=y)
