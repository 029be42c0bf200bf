"""The blend stage: one prediction from those of several models. See docs/blends.md."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.blend.criterion import Criterion
from pipeline.blend.cross_fit import BlendData, BlendOutput, Method, OofPool
from pipeline.blend.options import checked_blend
from pipeline.blend.postprocess import choose_postprocessors
from pipeline.blend.stack import METHODS, has_learner, stack
from pipeline.cache.fingerprints import digest, own_code
from pipeline.cache.stage_cache import Cache
from pipeline.errors import UserError
from pipeline.evaluation.comparison import Candidates
from pipeline.evaluation.nested_selection import best, has_skill, selection_folds, unless_luck
from pipeline.evaluation.predictions import Predictions
from pipeline.evaluation.scores import Scorer
from pipeline.settings import Settings

Variant = tuple[str, ...]  # The names of a method, and of the steps that follow it.


@dataclass(frozen=True, eq=False)
class Blended:
    predictions: Predictions  # The final ones. No fold's were fitted or chosen on its own score.
    method: str  # What predicts test, for people: "mean", or "gbt alone", say.
    weights: dict[str, float]  # By model, where the method has any.
    threshold: float | None = None  # For the record: the predictions are already shifted by it.


def blend_models(models: Mapping[str, Predictions], scorer: Scorer, settings: Settings) -> Blended:
    blender = _Blender(models, scorer, settings)
    models, settings = blender.models, blender.criterion.settings
    if len(models) == 1 and not blender.steps and blender.criterion.ratings is None:
        ((name, predictions),) = models.items()
        return Blended(predictions, f"{name} alone", {name: 1.0})
    if has_learner(settings):  # Those are cached as models are, under their own code.
        return blender.blend()
    metric = scorer.metric.name if scorer.metric.is_built_in else scorer.metric
    key = (models, scorer.target, scorer.plan, metric, settings.blend, settings.competition)
    return Cache.of(settings).get("blend", (key, own_code()), blender.blend)


def blend_new_rows(
    models: Mapping[str, Predictions],
    new: Mapping[str, np.ndarray],
    method: str,
    final: Predictions,
    scorer: Scorer,
    settings: Settings,
) -> np.ndarray:
    """The models' `new` predictions, blended by the `method` that gave a run its `final` ones."""
    blender = _Blender(models, scorer, settings)
    criterion, stored = blender.criterion, blender.models.items()
    name = max(filter(method.startswith, blender.methods | blender.singles), key=len)
    both = [replace(each, test=np.concatenate([each.test, new[n]])) for n, each in stored]
    output = blender.for_test(OofPool(both, scorer, criterion), name, method)
    then = criterion.decided(final.test)
    again, fresh = np.split(criterion.decided(output.test), [len(then)])
    # A stacker that is a model is not stored, and another release may train it a little otherwise.
    if not has_learner(criterion.settings) and not np.allclose(again, then):
        raise UserError(
            "The blend no longer comes out as stored. command=replay says what changed."
        )
    return fresh


class _Blender:
    def __init__(self, models: Mapping[str, Predictions], scorer: Scorer, settings: Settings):
        self.models, self.scorer = _distinct(models, settings), scorer
        self.criterion = Criterion(scorer, replace(settings, blend=checked_blend(settings)))
        self.steps = choose_postprocessors(self.criterion, len(self.models) > 1)
        self.methods = _methods(self.criterion) if len(self.models) > 1 else {}
        self.singles: dict[str, Method] = {
            f"{name} alone": partial(_alone, number) for number, name in enumerate(self.models)
        }

    def blend(self) -> Blended:
        plan, models, decided = self.scorer.plan, self.models, self.criterion.decided
        selecting = [selection_folds(plan, split) for split in range(len(plan.folds))]
        falls_back = self.criterion.settings.blend.fallback or not self.methods
        raw = Candidates[str](self.scorer, lambda name: models[name.removesuffix(" alone")].valid)

        def offered(splits: list[int]) -> list[str]:
            """The methods, and the model that does best on these splits."""
            return [*self.methods, *([best(raw, list(self.singles), splits)] if falls_back else [])]

        tried = dict.fromkeys(n for splits in (plan.tuning, *selecting) for n in offered(splits))
        pool = OofPool(list(models.values()), self.scorer, self.criterion)
        pooled: dict[Variant, np.ndarray] = {}
        with threadpool_limits(1, "blas"):  # Sums then come out the same on any machine size.
            for places, data in pool.held_out():
                for name in tried:
                    for variant, output in self._variants(data, name).items():
                        pooled.setdefault(variant, pool.blank())[places] = decided(output.test)
        candidates = Candidates[Variant](self.scorer, lambda each: pool.by_split(pooled[each]))

        def choose(splits: list[int]) -> Variant:
            names = offered(splits)
            variants = [variant for variant in pooled if variant[0] in names]
            default = best(candidates, [each for each in variants if each[0] == names[0]], splits)
            leader = best(candidates, variants, splits)
            # Where the models have learnt something, they differ by more than chance patterns.
            if leader == default or has_skill(candidates, default, splits):
                return leader
            return unless_luck(candidates, leader, default, splits, len(models))

        chosen = choose(plan.tuning)
        valid = list(candidates.valid(chosen))  # An inner split keeps these.
        for split, splits in enumerate(selecting):
            valid[split] = candidates.valid(choose(splits))[split].copy()
        _, test, weights, threshold = self.for_test(pool, chosen[0], method := ", ".join(chosen))
        named = {} if weights is None else dict(zip(models, weights.tolist(), strict=True))
        return Blended(Predictions(valid, decided(test)), method, named, threshold)

    def for_test(self, pool: OofPool, name: str, recorded: str) -> BlendOutput:
        """Of the method of this name, the variant as a run records it."""
        with threadpool_limits(1, "blas"):
            variants = self._variants(pool.for_test(), name)
        return {", ".join(names): output for names, output in variants.items()}[recorded]

    def _variants(self, data: BlendData, name: str) -> dict[Variant, BlendOutput]:
        """The method after all the steps: without each optional one, and with it."""
        variants: dict[Variant, BlendOutput] = {(name,): (self.methods | self.singles)[name](data)}
        for step in self.steps:
            earlier, variants = variants, {}
            for names, output in earlier.items():
                if step.is_optional:
                    variants[names] = output
                variants[*names, step.name] = step.apply(data, output)
        return variants


def _distinct(models: Mapping[str, Predictions], settings: Settings) -> Mapping[str, Predictions]:
    """A model of this run counts once, even if it is stored too."""
    if not settings.blend.runs:
        return models
    first = {digest(models[name]): name for name in reversed(list(models))}
    return {name: each for name, each in models.items() if name in first.values()}


def _methods(criterion: Criterion) -> dict[str, Method]:
    """Simplest first."""
    if (method := criterion.settings.blend.method) != "auto":
        names = [method]
    elif criterion.is_log_loss:
        names = ["mean", "weights", "stack"]
    elif criterion.metric.on_log_scale:
        names = ["geometric", "weights"]
    else:
        names = ["rank" if criterion.is_scale_free else "mean", "weights"]
    return {name: (METHODS | {"stack": stack})[name] for name in names}


def _alone(model: int, data: BlendData) -> BlendOutput:
    return BlendOutput(data.train[model], data.test[model], np.eye(len(data.train))[model])
