"""The race: a heat on one fold, a final on more, and a refit of the winners on all rows.

Work is counted by formula and never by the clock, so the result is the same on any machine.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boosting.arrays import Array
from boosting.auto.blend import Judge, blended
from boosting.auto.course import Course, Draft
from boosting.auto.portfolio import Configuration
from boosting.metrics import Metric, Truth
from boosting.params import Params

_LEAST_SECONDS, _PLAIN_TREES = 1.0, 6000  # The work allowed is their sum ...
_HEAT_SHARE, _RACE_SHARE = 0.3, 0.65  # ... of which the heat may use so much, and the whole race.
_CLASS_POWER = 0.6  # A round of many classes gets further than one of two.
_TYPICAL_ROUNDS = 100
_ENOUGH_ROWS, _LARGE_FOLD, _LEAST_FOLDS = 4000, 750, 3  # Rows to validate on, and folds.
_GROWTH = 0.7  # The best length of training grows as this power of the rows.
_REFINEMENT, _LEAST_ROUNDS, _MOST_ROUNDS = 4, 150, 1500


class Outcome(NamedTuple):
    finalists: dict[str, Draft]
    weights: Array  # One for each.
    scores: list[float]  # Of each alone, as `score` is of their blend.
    score: float
    eliminated: list[str]


def allowance(course: Course, effort: float) -> float:
    return effort * (
        _LEAST_SECONDS + _PLAIN_TREES * course.plain_work * course.outputs**_CLASS_POWER
    )


def race(
    course: Course, portfolio: Mapping[str, Configuration], metric: Metric, effort: float
) -> Outcome:
    allowed = allowance(course, effort)
    heats = _heats(course, portfolio, _HEAT_SHARE * allowed)
    left = _RACE_SHARE * allowed - sum(each.work for each in heats.values())
    favourites, others = _ranking(course, heats)
    # A large fold tells enough, so the favourites' variety is then worth more than further folds.
    least = 2 if len(course.folds[0].valid) >= _LARGE_FOLD else _LEAST_FOLDS
    affordable = 1 + int(left / sum(heats[name].work for name in favourites))
    finalists, folds = dict[str, Draft](), min(needed_folds(course), max(least, affordable))
    for name in favourites + others:
        if (work := heats[name].work * (folds - 1)) <= max(0, left) or not finalists:
            finalists[name], left = course.continued(heats[name], folds), left - work
    drafts = list(finalists.values())
    weights = _weights(course, drafts, metric, range(folds))
    *scores, score = _held_out_scores(course, drafts, metric, folds)
    return Outcome(finalists, weights, scores, score, [n for n in heats if n not in finalists])


def refit_params(draft: Draft, drafted: Course, whole: Course, work: float) -> Params:
    """For all rows: as far as the draft went, in as many smaller steps as `work` pays for."""
    params, folds = draft.params, range(len(draft.curves))
    rounds = draft.best_rounds(folds)
    if not params.grows_trees:
        return replace(params, num_round=rounds, early_stopping_rounds=0)
    trained = np.mean([_mass(drafted, drafted.folds[fold].train) for fold in folds])
    length = rounds * (_mass(whole, slice(None)) / trained) ** _GROWTH
    fixed = whole.work(params, 0)
    affordable = (work - fixed) / (whole.work(params, 1) - fixed)
    wanted = np.clip(_REFINEMENT * length, _LEAST_ROUNDS, _MOST_ROUNDS)
    steps = math.ceil(max(min(wanted, affordable), min(length, _MOST_ROUNDS)))
    eta = params.eta * min(2.0, float(length / steps))
    return replace(params, eta=eta, num_round=steps, early_stopping_rounds=0)


def refit_work(whole: Course, effort: float) -> float:
    return (1 - _RACE_SHARE) * allowance(whole, effort)


def _heats(course: Course, portfolio: Mapping[str, Configuration], work: float) -> dict[str, Draft]:
    """The first configuration, and in their order all others that `work` is likely to pay for."""
    heats = dict[str, Draft]()
    for name, configuration in portfolio.items():
        params = course.params(configuration)
        expected = course.work(params, min(_TYPICAL_ROUNDS, params.num_round / 2))
        if not heats or (expected <= work and all(params != e.params for e in heats.values())):
            heats[name] = course.heat(params)
            work -= heats[name].work
    return heats


def _mass(course: Course, rows: Array | slice) -> float:
    known = course.labels.take(rows)
    return float(len(known.y) if known.weight is None else known.weight.sum())


def needed_folds(course: Course) -> int:
    validated = np.cumsum([len(fold.valid) for fold in course.folds])
    return min(len(validated), max(_LEAST_FOLDS, int(validated.searchsorted(_ENOUGH_ROWS)) + 1))


def judge_of(course: Course, params: Params, metric: Metric, folds: Sequence[int]) -> Judge:
    known = course.labels.take(np.concatenate([course.folds[fold].valid for fold in folds]))
    return Judge(metric, params.loss, Truth(known.y, known.weight))


def _ranking(course: Course, heats: Mapping[str, Draft]) -> tuple[list[str], list[str]]:
    """Those that blend well, and then the rest by their own loss."""
    names, drafts = list(heats), list(heats.values())
    judge = judge_of(course, drafts[0].params, drafts[0].params.metrics[-1], [0])
    margins = [each.margins[0] for each in drafts]
    by_loss = np.argsort([judge.loss(each) for each in margins], kind="stable").tolist()
    voted = dict.fromkeys(judge.votes(margins))
    return [names[n] for n in voted], [names[n] for n in by_loss if n not in voted]


def _weights(course: Course, drafts: list[Draft], metric: Metric, folds: Sequence[int]) -> Array:
    margins = [np.hstack([each.margins[fold] for fold in folds]) for each in drafts]
    return judge_of(course, drafts[0].params, metric, folds).weights(margins)


def _held_out_scores(
    course: Course, drafts: list[Draft], metric: Metric, folds: int
) -> list[float]:
    """Of each draft and then of their blend, on the folds that had no say in their own rounds and
    weights, nor in the heat."""
    judges = {fold: course.judges(fold, folds) for fold in course.judges(0, folds)}
    if not judges:
        return [math.nan] * (len(drafts) + 1)
    parts = []
    for fold, others in judges.items():
        margins = [each.margins[fold] for each in drafts]
        parts.append([*margins, blended(_weights(course, drafts, metric, others), margins)])
    judge = judge_of(course, drafts[0].params, metric, list(judges))
    return [judge.score(np.hstack(each)) for each in zip(*parts, strict=True)]
