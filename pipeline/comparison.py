"""Whether one set of out-of-fold predictions is better than another on the same folds."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from pipeline.errors import UserError
from pipeline.scores import Part, Scorer, joined

Name = TypeVar("Name", bound=Hashable)

_BLOCKS = 20  # over all the folds of a repeat
_FEWEST_BLOCKS = 6  # of one fold
_LONE_FOLD = 1.5  # One fold cannot show the luck of training, so its variance is raised this much.
_FREEDOM = 15  # about that of a paired difference


class Difference(NamedTuple):
    """The first CV score minus the second, and a 95% interval for it."""

    mean: float
    low: float
    high: float

    def verdict(self, maximize: bool) -> str:
        """Of what the first has and the second lacks: "helps", "hurts" or "noise"."""
        if self.low <= 0 <= self.high:
            return "noise"
        return "helps" if (self.mean > 0) == maximize else "hurts"

    def among(self, count: int) -> "Difference":
        """Widened, so that the intervals of this many differences hold at once (Bonferroni's)."""
        from scipy.special import stdtrit

        widening = float(stdtrit(_FREEDOM, 0.025 / count) / stdtrit(_FREEDOM, 0.025))
        margin = (self.high - self.mean) * widening
        return Difference(self.mean, self.mean - margin, self.mean + margin)


class Candidates(Generic[Name]):
    """Named predictions for the validated splits, compared on all folds or on some `splits`.

    No part of the folds is scored twice, so the same question can be put for each fold in turn.
    """

    def __init__(self, scorer: Scorer, valid: Callable[[Name], Sequence[np.ndarray]]) -> None:
        self.scorer, self.valid = scorer, valid
        self._scores: dict[tuple[Name, Part], float] = {}
        self._variances: dict[tuple[Name, Name, Part], tuple[float, int]] = {}

    def score(self, name: Name, splits: Iterable[int] | None = None) -> float:
        return float(np.mean([self._score(name, part) for part in self.scorer.parts(splits)]))

    def difference(self, a: Name, b: Name, splits: Iterable[int] | None = None) -> Difference:
        """The interval allows for the luck of the validation rows and for that of training.

        A jackknife over blocks of rows measures the first. The folds' differences vary through
        both, but a few folds often agree by chance, so they may only ever widen the interval.
        """
        plan, parts = self.scorer.plan, self.scorer.parts(splits)
        repeats = len({part[0] * plan.repeats // len(plan.folds) for part in parts})
        differences = np.array([self._score(a, part) - self._score(b, part) for part in parts])
        variances, freedoms = np.transpose([self._variance(a, b, part) for part in parts])
        return fold_difference(differences, repeats, variances.mean(), freedoms.sum() / repeats)

    def _score(self, name: Name, part: Part) -> float:
        if (name, part) not in self._scores:
            self._scores[name, part] = self.scorer.on_part(part, self.valid(name))
        return self._scores[name, part]

    def _variance(self, a: Name, b: Name, part: Part) -> tuple[float, int]:
        if (a, b, part) not in self._variances:
            scorer, plan = self.scorer, self.scorer.plan
            n_blocks = max(_FEWEST_BLOCKS, _BLOCKS * len(part) * plan.repeats // len(plan.folds))
            first, second = (joined(part, self.valid(name)) for name in (a, b))
            found = _jackknife(scorer, scorer.rows(part), first, second, n_blocks)
            self._variances[a, b, part] = found
        return self._variances[a, b, part]


def paired_difference(
    scorer: Scorer, valid_a: Sequence[np.ndarray], valid_b: Sequence[np.ndarray]
) -> Difference:
    return Candidates[int](scorer, lambda n: (valid_a, valid_b)[n]).difference(0, 1)


def fold_difference(
    differences: np.ndarray, repeats: int = 1, row_variance: float = 0, row_freedom: float = 0
) -> Difference:
    """From each fold's difference and, if known, the variance that its rows give to one."""
    from scipy.special import stdtrit

    mean, count = float(np.mean(differences)), len(differences)
    if count == 1 and not row_freedom:
        return Difference(mean, -np.inf, np.inf)
    if count == 1:
        row_variance, excess = row_variance * _LONE_FOLD, 0.0
    else:
        excess = max(0.0, float(np.var(differences, ddof=1)) - row_variance)
    if not (variance := row_variance + excess):
        return Difference(mean, mean, mean)
    parts = [(row_variance, row_freedom), (excess, count - 1)]
    freedom = 1 / sum((part / variance) ** 2 / n for part, n in parts if part)  # Satterthwaite's
    # Repeats validate the same rows again, so they do not count as more folds.
    margin = float(stdtrit(freedom, 0.975) * np.sqrt(variance * repeats / count))
    return Difference(mean, mean - margin, mean + margin)


def _jackknife(
    scorer: Scorer, rows: np.ndarray, a: np.ndarray, b: np.ndarray, n_blocks: int
) -> tuple[float, int]:
    """The variance of one fold's difference, and its degrees of freedom."""
    blocks = _blocks(scorer, rows, n_blocks)
    values = []
    for block in np.unique(blocks) if blocks.any() else []:
        kept = blocks != block
        with suppress(UserError):  # such as an AUC, when the block held every positive
            values.append(scorer.on_rows(rows[kept], a[kept]) - scorer.on_rows(rows[kept], b[kept]))
    freedom = len(values) - 1
    return (float(np.var(values)) * freedom, freedom) if freedom > 0 else (0.0, 0)


def _blocks(scorer: Scorer, rows: np.ndarray, count: int) -> np.ndarray:
    """Each row's block. Groups and queries stay whole, and in a time split so do neighbours."""
    units = np.arange(len(rows))
    groups = scorer.target.query if scorer.plan.groups is None else scorer.plan.groups
    if groups is not None:
        units = np.unique(groups[rows], return_inverse=True)[1]
    n_units = units.max() + 1
    if not scorer.plan.is_ordered:
        units = np.random.default_rng(0).permutation(n_units)[units]
    return np.asarray(units * count // n_units)
