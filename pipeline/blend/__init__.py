"""The blend stage: one prediction from those of several models. See docs/blends.md."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.blend.finishing import Step, choose_steps
from pipeline.blend.goal import Goal
from pipeline.blend.jobs import Fit, Job, Method, Pool
from pipeline.blend.options import checked_blend
from pipeline.blend.stack import METHODS, has_learner, stack
from pipeline.cache import Cache
from pipeline.fingerprints import digest, own_code
from pipeline.predictions import Predictions
from pipeline.scores import Scorer
from pipeline.settings import Settings

_TIE = 1e-9  # A smaller share of the score is rounding, and the simpler candidate stays.


@dataclass(frozen=True, eq=False)
class Blended:
    predictions: Predictions  # The final ones. No fold's were fitted on that fold's labels.
    method: str  # What was used in the end, for people: "mean", or "gbt alone", say.
    weights: dict[str, float]  # By member, where the method has any.
    threshold: float | None = None  # For the record: the predictions are already shifted by it.


def blend_members(
    members: Mapping[str, Predictions], scorer: Scorer, settings: Settings
) -> Blended:
    settings = replace(settings, blend=checked_blend(settings))
    if settings.blend.runs:  # A model of this run counts once, even if it is stored too.
        first = {digest(members[name]): name for name in reversed(list(members))}
        members = {name: each for name, each in members.items() if name in first.values()}
    goal = Goal.of(scorer, settings)
    steps = choose_steps(goal, len(members) > 1)
    if len(members) == 1 and not steps:
        ((name, predictions),) = members.items()
        return Blended(predictions, f"{name} alone", {name: 1.0})
    compute = partial(_blend, members, scorer, goal, steps)
    if has_learner(settings):  # Those are cached as models are, under their own code.
        return compute()
    metric = scorer.metric if goal.kind == "own" else scorer.metric.name
    code = own_code("pipeline", "boosting/metrics")
    key = (members, scorer.target, scorer.plan, metric, settings.blend, settings.competition, code)
    return Cache.of(settings).get("blend", key, compute)


def _blend(
    members: Mapping[str, Predictions], scorer: Scorer, goal: Goal, steps: list[Step]
) -> Blended:
    def loss(valid: list[np.ndarray]) -> float:
        splits = scorer.plan.validated
        scores = [scorer.on_rows(splits[n].valid, valid[n]) for n in scorer.plan.tuning]
        return goal.sign * float(np.mean(scores))

    methods = _methods(goal) if len(members) > 1 else {}
    if goal.settings.blend.fallback or not methods:
        best = min(members, key=lambda name: loss(members[name].valid))
        methods = {f"{best} alone": partial(_alone, list(members).index(best)), **methods}

    pool = Pool(list(members.values()), scorer, goal)
    pooled: dict[tuple[str, ...], np.ndarray] = {}
    with threadpool_limits(1, "blas"):  # Sums then come out the same on any machine size.
        for places, job in pool.held_out():
            for name, method in methods.items():
                for names, fit in _finished(job, method(job), steps, (name,)):
                    pooled.setdefault(names, pool.blank())[places] = fit.wanted
        losses = {names: loss(pool.by_split(each)) for names, each in pooled.items()}
        least = min(losses.values())
        chosen = next(names for names in losses if losses[names] <= least + _TIE * abs(least))
        job = pool.for_test()
        fit = dict(_finished(job, methods[chosen[0]](job), steps, chosen[:1]))[chosen]
    weights = {} if fit.weights is None else dict(zip(members, fit.weights.tolist(), strict=True))
    predictions = Predictions(pool.by_split(pooled[chosen]), fit.wanted)
    return Blended(predictions, ", ".join(chosen), weights, fit.threshold)


def _methods(goal: Goal) -> dict[str, Method]:
    """Simplest first. They are few, so that choosing among them cannot flatter the score much."""
    known, method = METHODS | {"stack": stack}, goal.settings.blend.method
    if method != "auto":
        return {method: known[method]}
    names = ["rank" if goal.task == "ranking" and goal.kind == "order" else "mean", "weights"]
    if goal.has_classes and goal.kind == "logloss":
        names.append("stack")
    elif goal.kind == "rmsle":
        names[0] = "geometric"
    return {name: known[name] for name in names}


def _alone(member: int, job: Job) -> Fit:
    return Fit(job.known[member], job.wanted[member], np.eye(len(job.known))[member])


def _finished(
    job: Job, fit: Fit, steps: list[Step], names: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Fit]]:
    """After all the steps: without each optional one, and with it."""
    if not steps:
        yield names, fit
        return
    step, *rest = steps
    if step.is_optional:
        yield from _finished(job, fit, rest, names)
    yield from _finished(job, step.apply(job, fit), rest, (*names, step.name))
