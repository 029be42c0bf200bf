"""Which models a run trains: those that the user names, or else a preset's."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import fields, replace
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any, TypeVar

import yaml

from pipeline.errors import UserError, blaming, check_choice
from pipeline.models.learner import Learner, ModelSpec
from pipeline.models.params import laid_over, merged
from pipeline.models.registry import find_learner
from pipeline.settings import Settings
from pipeline.settings.features import RAW_GROUP, SEARCHED_GROUP
from pipeline.settings.models import AMOUNTS, ModelKeys, ModelParams, ModelSettings, Preset

Config = TypeVar("Config", ModelSettings, Preset)

MAIN_MODEL = "gbt"


def choose_models(settings: Settings) -> dict[str, ModelSpec]:
    """Those under `model`, or else the preset's that can serve this competition."""
    preset, specs = chosen_preset(settings), {}
    for name, model in (settings.model or preset_models(preset)).items():
        is_optional = not settings.model and name != MAIN_MODEL
        is_raced = is_optional and preset.work is not None and name not in preset.change
        # A shipped member's own parameters may not go with those that the user gives `gbt`.
        with suppress(UserError) if is_raced else nullcontext():
            spec = replace(_spec(settings, preset, name, model, is_optional), is_raced=is_raced)
            if not is_optional or _serves(spec, settings):
                specs[name] = spec
    for learner in dict.fromkeys(spec.learner for spec in specs.values()):
        learner.check_shared(settings, [spec for spec in specs.values() if spec.learner == learner])
    return specs


def chosen_preset(settings: Settings) -> Preset:
    """The shipped one, with each key that the competition gives for it replaced."""
    for name in settings.presets:
        check_choice("presets", name, {*_shipped_files("preset"), settings.preset.name})
    key = f"presets.{settings.preset.name}"
    own = settings.presets.get(settings.preset.name) or {}
    with blaming(key):
        given = _read(Preset, own)
        for name, value in own.items():
            kind = type(getattr(settings.preset, name))
            if name not in AMOUNTS and not isinstance(value, kind):
                raise UserError(f"{name} must be a {kind.__name__}, not {value!r}.")
    # The models that a competition lists are all trained, unless it also limits the work.
    preset = replace(
        replace(settings.preset, work=None) if "models" in own else settings.preset, **own
    )
    _check_groups(f"{key}.without", preset.without, settings)
    return replace(preset, change=merged(given.change, settings.preset.change))


def preset_blend(settings: Settings) -> Mapping[str, Any]:
    """The keys of `blend` that the preset would have otherwise."""
    return {} if settings.model else chosen_preset(settings).blend


def preset_models(preset: Preset) -> dict[str, ModelSettings]:
    """A change to a shipped model that the preset lacks adds that model."""
    listed, models = {MAIN_MODEL: {}, **preset.models}, {}
    for name, change in preset.change.items():
        if not (isinstance(change, Mapping) and {"like", "learner", "estimator"} & set(change)):
            known = {*listed, *_shipped_files("model")}
            check_choice(f"A model of preset={preset.name}", name, known)
            listed.setdefault(name, {"like": name})
    for name, given in merged(listed, preset.change).items():
        if given is not None:
            with blaming(f"Model {name}"):
                models[name] = read_model(given)
    if MAIN_MODEL not in models:
        raise UserError(f"Every preset has {MAIN_MODEL}. To do without it, list models: model=[..]")
    return models


def _spec(
    settings: Settings, preset: Preset, name: str, given: ModelSettings, is_optional: bool
) -> ModelSpec:
    with blaming(f"Model {name}"):
        model = _completed(given)
        estimator, params = _estimator_of(model, settings.competition.task)
        learner = _learner_of(model, estimator)
        _check_groups("groups", model.groups or [], settings)
        _check_groups("without", model.without or [], settings, SEARCHED_GROUP)
        usual = [group for group in settings.groups if group not in preset.without]
        wanted = set(usual if model.groups is None else model.groups) - set(model.without or [])
        groups = [group for group in settings.groups if group in wanted]
        if not groups and not is_optional:
            raise UserError("No column is left for a model to learn from.")
    return ModelSpec(
        learner,
        learner.resolve_params(settings, name, params),
        groups,
        seeds=model.seeds or 1,
        estimator=estimator,
        inputs=model.inputs or next(iter(learner.inputs), "frame"),
        bounded=learner.is_bounded if model.bounded is None else model.bounded,
        seed=settings.seed,
        threads=settings.threads,
        is_optional=is_optional,
        is_shipped=not (given.params or given.estimator),
        most_rows=model.most_rows,
        most_columns=model.most_columns,
        cost=model.cost or 1.0,
    )


def _completed(model: ModelSettings) -> ModelSettings:
    """With what it takes from the model that it is like."""
    if model.like is None:
        return model
    check_choice("like", model.like, files := _shipped_files("model"))
    base = ModelSettings(**yaml.safe_load(files[model.like].read_text("utf-8"))[model.like])
    return replace(replace(base, **model.given()), params=laid_over(base.params, model.params))


def _estimator_of(model: ModelSettings, task: str) -> tuple[str | None, ModelParams]:
    """The name of the class for this task, if any, and the parameters that go with it."""
    if not isinstance(model.estimator, Mapping):
        return model.estimator and str(model.estimator), model.params
    kind = "classifier" if task in ("binary", "multiclass") else "regressor"
    check_choice(f"estimator, for competition.task={task}", kind, model.estimator)
    if isinstance(chosen := model.estimator[kind], dict):
        return str(chosen.get("name", "")), {**chosen.get("params", {}), **model.params}
    return str(chosen), model.params


def _learner_of(model: ModelSettings, estimator: str | None) -> Learner:
    learner = find_learner(model.learner or ("estimator" if model.estimator else "boosting"))
    if learner.takes_estimator != bool(estimator):
        raise UserError("learner=estimator and `estimator`, the name of a class, go together.")
    if not learner.inputs and (model.inputs or model.bounded):
        raise UserError(f"`inputs` and `bounded` are not for learner={learner.name}.")
    if model.inputs and model.inputs not in learner.inputs:
        choices = " or ".join(sorted(learner.inputs))
        raise UserError(f"learner={learner.name} takes {choices} inputs, not {model.inputs}.")
    return learner


def _serves(spec: ModelSpec, settings: Settings) -> bool:
    return (
        bool(spec.groups)
        and (spec.learner.takes_margin or not settings.competition.margin_columns)
        and (not settings.gbt.get("monotone_constraints") or spec.learner.can_be_monotone(spec))
    )


def _check_groups(key: str, groups: object, settings: Settings, *others: str) -> None:
    if not isinstance(groups, list):
        raise UserError(f"{key} must be a list of feature groups, not {groups!r}.")
    for group in groups:
        check_choice(
            f"{key} (a feature group)", str(group), [RAW_GROUP, *settings.features, *others]
        )


def read_model(keys: ModelKeys) -> ModelSettings:
    return _read(ModelSettings, keys)


def _read(kind: type[Config], given: object) -> Config:
    if not isinstance(given, Mapping) or not isinstance(given.get("params", {}), Mapping):
        raise UserError(f"it and its params must map keys to values, unlike {given!r}.")
    for key in given:
        check_choice("a key", str(key), [each.name for each in fields(kind)])
    return kind(**given)


def _shipped_files(group: str) -> dict[str, Traversable]:
    files = (resources.files("conf") / group).iterdir()
    return {file.name.removesuffix(".yaml"): file for file in sorted(files, key=str)}
