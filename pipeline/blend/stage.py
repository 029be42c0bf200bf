"""The blend stage: one prediction from those of several models. See docs/blends.md."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.blend.criterion import Criterion
from pipeline.blend.cross_fit import BlendData, BlendOutput, Method, OofPool
from pipeline.blend.options import checked_blend
from pipeline.blend.postprocess import Postprocessor, choose_postprocessors, decided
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
    members, criterion = _distinct(members, settings), Criterion.of(scorer, settings)
    steps = choose_postprocessors(criterion, len(members) > 1)
    if len(members) == 1 and not steps and criterion.ratings is None:
        ((name, predictions),) = members.items()
        return Blended(predictions, f"{name} alone", {name: 1.0})
    compute = partial(_blend, members, scorer, criterion, steps)
    if has_learner(settings):  # Those are cached as models are, under their own code.
        return compute()
    metric = scorer.metric if criterion.kind == "own" else scorer.metric.name
    code = own_code()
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
    members, criterion = _distinct(members, settings), Criterion.of(scorer, settings)
    steps = choose_postprocessors(criterion, len(members) > 1)
    methods = _methods(criterion, members) | _single_models(members)
    name = max((name for name in methods if method.startswith(name)), key=len)
    both = [replace(each, test=np.concatenate([each.test, new[n]])) for n, each in members.items()]
    output = _for_test(OofPool(both, scorer, criterion), methods[name], steps, name)[method]
    then = decided(criterion, final.test)
    again, fresh = np.split(decided(criterion, output.test), [len(then)])
    # A stacker that is a model is not stored, and another release may train it a little otherwise.
    if not has_learner(settings) and not np.allclose(again, then):
        raise UserError(
            "The blend no longer comes out as stored. command=replay says what changed."
        )
    return fresh


def _blend(
    members: Mapping[str, Predictions],
    scorer: Scorer,
    criterion: Criterion,
    steps: list[Postprocessor],
) -> Blended:
    plan, methods = scorer.plan, _methods(criterion, members)
    advising = [advisers(plan, split) for split in range(len(plan.folds))]
    singles = _single_models(members) if criterion.settings.blend.fallback or not methods else {}
    raw = Candidates[str](scorer, lambda name: members[name.removesuffix(" alone")].valid)

    def best_member(splits: list[int]) -> list[str]:
        return [best(raw, list(singles), splits)] if singles else []

    leaders = (name for splits in (plan.tuning, *advising) for name in best_member(splits))
    tried = methods | {name: singles[name] for name in leaders}
    pool = OofPool(list(members.values()), scorer, criterion)
    pooled: dict[Variant, np.ndarray] = {}
    with threadpool_limits(1, "blas"):  # Sums then come out the same on any machine size.
        for places, data in pool.held_out():
            for name, method in tried.items():
                for variant, output in _postprocessed(data, method(data), steps, (name,)):
                    pooled.setdefault(variant, pool.blank())[places] = decided(
                        criterion, output.test
                    )
    candidates = Candidates[Variant](scorer, lambda variant: pool.by_split(pooled[variant]))

    def choose(splits: list[int]) -> Variant:
        names = [*methods, *best_member(splits)]
        variants = [variant for variant in pooled if variant[0] in names]
        default = best(candidates, [each for each in variants if each[0] == names[0]], splits)
        leader = best(candidates, variants, splits)
        # Where the members have learnt something, they differ by more than chance patterns.
        if leader == default or has_skill(candidates, default, splits):
            return leader
        return unless_luck(candidates, leader, default, splits)

    chosen = choose(plan.tuning)
    valid = list(candidates.valid(chosen))  # An inner split keeps these.
    for split, splits in enumerate(advising):
        valid[split] = candidates.valid(choose(splits))[split].copy()
    output = _for_test(pool, tried[chosen[0]], steps, chosen[0])[", ".join(chosen)]
    weights = (
        {} if output.weights is None else dict(zip(members, output.weights.tolist(), strict=True))
    )
    predictions = Predictions(valid, decided(criterion, output.test))
    return Blended(predictions, ", ".join(chosen), weights, output.threshold)


def _for_test(
    pool: OofPool, method: Method, steps: list[Postprocessor], name: str
) -> dict[str, BlendOutput]:
    """Each variant of the method, under the name that a run records."""
    data = pool.for_test()
    with threadpool_limits(1, "blas"):
        return {
            ", ".join(v): output for v, output in _postprocessed(data, method(data), steps, (name,))
        }


def _distinct(members: Mapping[str, Predictions], settings: Settings) -> Mapping[str, Predictions]:
    """A model of this run counts once, even if it is stored too."""
    if not settings.blend.runs:
        return members
    first = {digest(members[name]): name for name in reversed(list(members))}
    return {name: each for name, each in members.items() if name in first.values()}


def _methods(criterion: Criterion, members: Collection[str]) -> dict[str, Method]:
    """Simplest first."""
    if len(members) == 1:
        return {}
    offered, method = METHODS | {"stack": stack}, criterion.settings.blend.method
    if method != "auto":
        return {method: offered[method]}
    names = [
        "rank" if criterion.task == "ranking" and criterion.kind == "order" else "mean",
        "weights",
    ]
    if criterion.has_classes and criterion.kind == "logloss":
        names.append("stack")
    elif criterion.kind == "rmsle":
        names[0] = "geometric"
    return {name: offered[name] for name in names}


def _single_models(members: Collection[str]) -> dict[str, Method]:
    return {f"{name} alone": partial(_alone, number) for number, name in enumerate(members)}


def _alone(member: int, data: BlendData) -> BlendOutput:
    return BlendOutput(data.train[member], data.test[member], np.eye(len(data.train))[member])


def _postprocessed(
    data: BlendData, output: BlendOutput, steps: list[Postprocessor], names: Variant
) -> Iterator[tuple[Variant, BlendOutput]]:
    """After all the steps: without each optional one, and with it."""
    if not steps:
        yield names, output
        return
    step, *rest = steps
    if step.is_optional:
        yield from _postprocessed(data, output, rest, names)
    yield from _postprocessed(data, step.apply(data, output), rest, (*names, step.name))
