"""Choices made on scores. A fold is scored as the others chose, so it cannot flatter itself."""

from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np

from pipeline.evaluation.comparison import Candidates, Name, Shuffled
from pipeline.folds.plan import FoldPlan

_TIE = 1e-9  # A smaller share of the score is rounding, and the earlier candidate stays.
_RISK = 0.025  # that luck alone passes for a lead


def selection_folds(plan: FoldPlan, split: int) -> list[int]:
    """The splits that choose for this one: the other folds of its repeat, or the inner split.

    Another repeat validates the same rows again, so it has no say.
    """
    if plan.inner is not None:
        return plan.tuning
    count = len(plan.folds) // plan.repeats
    first = split - split % count
    return [other for other in range(first, first + count) if other != split]


def best(candidates: Candidates[Name], names: Sequence[Name], splits: list[int]) -> Name:
    """The first of those that score best. If these splits have no score, the first of all."""
    if len(names) == 1 or not candidates.scorer.parts(splits):
        return names[0]
    sign = -1 if candidates.scorer.metric.maximize else 1
    losses = {name: sign * candidates.score(name, splits) for name in names}
    least = min(losses.values())
    return next(name for name in names if losses[name] <= least + _TIE * abs(least))


def unless_luck(
    candidates: Candidates[Name],
    challenger: Name,
    default: Name,
    splits: list[int],
    rivals: int = 1,  # of which the challenger was the best
) -> Name:
    """The challenger if it leads by more than luck on these splits, and otherwise the default.

    Leaving a fold out does not quite suffice. The other folds' models were trained on its rows, so
    a chance pattern that they share with it would still win there, and be scored as a gain here.
    """
    if challenger == default:
        return default
    return challenger if _leads(candidates, challenger, default, splits, rivals) else default


def has_skill(candidates: Candidates[Name], name: Name, splits: list[int]) -> bool:
    """Whether it beats its own predictions shuffled, by more than luck."""
    return _leads(candidates, name, Shuffled(name), splits, 1)


def _leads(
    candidates: Candidates[Name], a: Name, b: Name | Shuffled[Name], splits: list[int], rivals: int
) -> bool:
    sign = 1 if candidates.scorer.metric.maximize else -1
    lead = sign * (candidates.score(a, splits) - candidates.score(b, splits))
    return lead > -NormalDist().inv_cdf(_RISK / rivals) * candidates.standard_error(a, b, splits)


def held_out_score(candidates: Candidates[Name], choose: Callable[[list[int]], Name]) -> float:
    """The CV score of choosing: each fold is predicted by what `choose` takes on the others."""
    plan = candidates.scorer.plan
    valid = [candidates.valid(choose(selection_folds(plan, n)))[n] for n in range(len(plan.folds))]
    return float(np.mean(candidates.scorer.fold_scores(valid)))
