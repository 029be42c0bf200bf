"""Whether one set of out-of-fold predictions is better than another on the same folds."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from pipeline.errors import UserError
from pipeline.evaluation.scores import Part, Scorer, joined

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


@dataclass(frozen=True)
class Shuffled(Generic[Name]):
    """A candidate's predictions, dealt out again among the rows of each part."""

    name: Name


class Candidates(Generic[Name]):
    """Named predictions for the validated splits, compared on all folds or on some `splits`.

    No part of the folds is scored twice, so the same question can be put for each fold in turn.
    """

    def __init__(self, scorer: Scorer, valid: Callable[[Name], Sequence[np.ndarray]]) -> None:
        self.scorer, self.valid = scorer, valid
        self._scores: dict[tuple[Name | Shuffled[Name], Part], float] = {}
        self._jackknives: dict[tuple[Name | Shuffled[Name], Part], np.ndarray] = {}

    def score(self, name: Name | Shuffled[Name], splits: Iterable[int] | None = None) -> float:
        return float(np.mean([self._score(name, part) for part in self.scorer.parts(splits)]))

    def difference(self, a: Name, b: Name, splits: Iterable[int] | None = None) -> Difference:
        """The interval allows for the luck of the validation rows and for that of training.

        A jackknife over blocks of rows measures the first. The folds' differences vary through
        both, but a few folds often agree by chance, so they may only ever widen the interval.
        """
        parts = self.scorer.parts(splits)
        repeats = self._repeats(parts)
        differences = np.array([self._score(a, part) - self._score(b, part) for part in parts])
        variances, freedoms = np.transpose(
            [_variance(self._jackknife(a, part) - self._jackknife(b, part)) for part in parts]
        )
        return fold_difference(differences, repeats, variances.mean(), freedoms.sum() / repeats)

    def standard_error(self, a: Name, b: Name | Shuffled[Name], splits: Iterable[int]) -> float:
        """The standard error that the rows give to a lead of `a`, if `b` is really its equal.

        It is then no more than that of two scores like `a`'s. So a few wild predictions of `b`'s,
        which dominate both the lead and its variance, do not pass for luck.
        """
        parts = self.scorer.parts(splits)
        pairs = [(self._jackknife(a, part), self._jackknife(b, part)) for part in parts]
        paired = np.mean([_variance(first - second)[0] for first, second in pairs])
        own = np.mean([_variance(first)[0] for first, _ in pairs])
        return float(np.sqrt(min(paired, 2 * own) * self._repeats(parts) / len(parts)))

    def _repeats(self, parts: list[Part]) -> int:
        plan = self.scorer.plan
        return len({part[0] * plan.repeats // len(plan.folds) for part in parts})

    def _predicted(self, name: Name | Shuffled[Name], part: Part) -> np.ndarray:
        if isinstance(name, Shuffled):
            return np.random.default_rng(part).permutation(self._predicted(name.name, part))
        return joined(part, self.valid(name))

    def _score(self, name: Name | Shuffled[Name], part: Part) -> float:
        if (name, part) not in self._scores:
            rows = self.scorer.rows(part)
            self._scores[name, part] = self.scorer.on_rows(rows, self._predicted(name, part))
        return self._scores[name, part]

    def _jackknife(self, name: Name | Shuffled[Name], part: Part) -> np.ndarray:
        """The score without each block of rows in turn. NaN where the rest have none."""
        if (name, part) not in self._jackknives:
            scorer, plan = self.scorer, self.scorer.plan
            rows, predicted = scorer.rows(part), self._predicted(name, part)
            count = max(_FEWEST_BLOCKS, _BLOCKS * len(part) * plan.repeats // len(plan.folds))
            blocks = _blocks(scorer, rows, count)
            scores = np.full(count, np.nan)
            for block in np.unique(blocks) if blocks.any() else []:
                kept = blocks != block
                with suppress(UserError), warnings.catch_warnings(action="ignore"):
                    scores[block] = scorer.on_rows(rows[kept], predicted[kept])
            self._jackknives[name, part] = scores
        return self._jackknives[name, part]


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


def _variance(jackknife: np.ndarray) -> tuple[float, int]:
    """Of a value, from its jackknife; and the degrees of freedom."""
    values = jackknife[~np.isnan(jackknife)]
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
