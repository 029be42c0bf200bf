"""The blend stage: one prediction from those of several models. See docs/blends.md."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.blend.criterion import Criterion
from pipeline.blend.cross_fit import Fit, Job, Method, Pool
from pipeline.blend.options import checked_blend
from pipeline.blend.postprocess import Step, choose_steps, decided
from pipeline.blend.stack import METHODS, has_learner, stack
from pipeline.cache.fingerprints import digest, own_code
from pipeline.cache.stage_cache import Cache
from pipeline.errors import UserError
from pipeline.evaluation.comparison import Candidates
from pipeline.evaluation.nested_selection import advisers, best, has_skill, unless_luck
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.scores import Scorer
from pipeline.settings import Settings

Variant = tuple[str, ...]  # The names of a method, and of the steps that follow it.


@dataclass(frozen=True, eq=False)
class Blended:
    predictions: Predictions  # The final ones. No fold's were fitted or chosen on its own score.
    method: str  # What predicts test, for people: "mean", or "gbt alone", say.
    weights: dict[str, float]  # By member, where the method has any.
    threshold: float | None = None  # For the record: the predictions are already shifted by it.


def blend_members(
    members: Mapping[str, Predictions], scorer: Scorer, settings: Settings
) -> Blended:
    settings = replace(settings, blend=checked_blend(settings))
    members, goal = _distinct(members, settings), Criterion.of(scorer, settings)
    steps = choose_steps(goal, len(members) > 1)
    if len(members) == 1 and not steps and goal.ratings is None:
        ((name, predictions),) = members.items()
        return Blended(predictions, f"{name} alone", {name: 1.0})
    compute = partial(_blend, members, scorer, goal, steps)
    if has_learner(settings):  # Those are cached as models are, under their own code.
        return compute()
    metric = scorer.metric if goal.kind == "own" else scorer.metric.name
    code = own_code("pipeline", "boosting/metrics")
    key = (members, scorer.target, scorer.plan, metric, settings.blend, settings.competition, code)
    return Cache.of(settings).get("blend", key, compute)


def blend_new_rows(
    members: Mapping[str, Predictions],
    new: Mapping[str, np.ndarray],
    method: str,
    final: Predictions,
    scorer: Scorer,
    settings: Settings,
) -> np.ndarray:
    """The members' `new` predictions, blended by the `method` that gave a run its `final` ones."""
    settings = replace(settings, blend=checked_blend(settings))
    members, goal = _distinct(members, settings), Criterion.of(scorer, settings)
    steps = choose_steps(goal, len(members) > 1)
    methods = _methods(goal, members) | _loners(members)
    name = max((name for name in methods if method.startswith(name)), key=len)
    both = [replace(each, test=np.concatenate([each.test, new[n]])) for n, each in members.items()]
    fit = _for_test(Pool(both, scorer, goal), methods[name], steps, name)[method]
    then = decided(goal, final.test)
    again, fresh = np.split(decided(goal, fit.wanted), [len(then)])
    # A stacker that is a model is not stored, and another release may train it a little otherwise.
    if not has_learner(settings) and not np.allclose(again, then):
        raise UserError(
            "The blend no longer comes out as stored. command=replay says what changed."
        )
    return fresh


def _blend(
    members: Mapping[str, Predictions], scorer: Scorer, goal: Criterion, steps: list[Step]
) -> Blended:
    plan, methods = scorer.plan, _methods(goal, members)
    advising = [advisers(plan, split) for split in range(len(plan.folds))]
    loners = _loners(members) if goal.settings.blend.fallback or not methods else {}
    raw = Candidates[str](scorer, lambda name: members[name.removesuffix(" alone")].valid)

    def best_member(splits: list[int]) -> list[str]:
        return [best(raw, list(loners), splits)] if loners else []

    leaders = (name for splits in (plan.tuning, *advising) for name in best_member(splits))
    tried = methods | {name: loners[name] for name in leaders}
    pool = Pool(list(members.values()), scorer, goal)
    pooled: dict[Variant, np.ndarray] = {}
    with threadpool_limits(1, "blas"):  # Sums then come out the same on any machine size.
        for places, job in pool.held_out():
            for name, method in tried.items():
                for variant, fit in _finished(job, method(job), steps, (name,)):
                    pooled.setdefault(variant, pool.blank())[places] = decided(goal, fit.wanted)
    finished = Candidates[Variant](scorer, lambda variant: pool.by_split(pooled[variant]))

    def choose(splits: list[int]) -> Variant:
        names = [*methods, *best_member(splits)]
        variants = [variant for variant in pooled if variant[0] in names]
        default = best(finished, [each for each in variants if each[0] == names[0]], splits)
        leader = best(finished, variants, splits)
        # Where the members have learnt something, they differ by more than chance patterns.
        if leader == default or has_skill(finished, default, splits):
            return leader
        return unless_luck(finished, leader, default, splits)

    chosen = choose(plan.tuning)
    valid = list(finished.valid(chosen))  # An inner split keeps these.
    for split, splits in enumerate(advising):
        valid[split] = finished.valid(choose(splits))[split].copy()
    fit = _for_test(pool, tried[chosen[0]], steps, chosen[0])[", ".join(chosen)]
    weights = {} if fit.weights is None else dict(zip(members, fit.weights.tolist(), strict=True))
    predictions = Predictions(valid, decided(goal, fit.wanted))
    return Blended(predictions, ", ".join(chosen), weights, fit.threshold)


def _for_test(pool: Pool, method: Method, steps: list[Step], name: str) -> dict[str, Fit]:
    """Each variant of the method, under the name that a run records."""
    job = pool.for_test()
    with threadpool_limits(1, "blas"):
        return {", ".join(v): fit for v, fit in _finished(job, method(job), steps, (name,))}


def _distinct(members: Mapping[str, Predictions], settings: Settings) -> Mapping[str, Predictions]:
    """A model of this run counts once, even if it is stored too."""
    if not settings.blend.runs:
        return members
    first = {digest(members[name]): name for name in reversed(list(members))}
    return {name: each for name, each in members.items() if name in first.values()}


def _methods(goal: Criterion, members: Collection[str]) -> dict[str, Method]:
    """Simplest first."""
    if len(members) == 1:
        return {}
    known, method = METHODS | {"stack": stack}, goal.settings.blend.method
    if method != "auto":
        return {method: known[method]}
    names = ["rank" if goal.task == "ranking" and goal.kind == "order" else "mean", "weights"]
    if goal.has_classes and goal.kind == "logloss":
        names.append("stack")
    elif goal.kind == "rmsle":
        names[0] = "geometric"
    return {name: known[name] for name in names}


def _loners(members: Collection[str]) -> dict[str, Method]:
    return {f"{name} alone": partial(_alone, number) for number, name in enumerate(members)}


def _alone(member: int, job: Job) -> Fit:
    return Fit(job.known[member], job.wanted[member], np.eye(len(job.known))[member])


def _finished(
    job: Job, fit: Fit, steps: list[Step], names: Variant
) -> Iterator[tuple[Variant, Fit]]:
    """After all the steps: without each optional one, and with it."""
    if not steps:
        yield names, fit
        return
    step, *rest = steps
    if step.is_optional:
        yield from _finished(job, fit, rest, names)
    yield from _finished(job, step.apply(job, fit), rest, (*names, step.name))
