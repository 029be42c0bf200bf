"""A model's free-form parameters, which the config gives in layers."""

from collections.abc import Mapping
from typing import Any

from boosting.params import ALIASES
from pipeline.settings.models import ModelParams


def layered(*layers: ModelParams) -> ModelParams:
    """Later layers win, under any alias. Null takes a parameter back to its default."""
    params: ModelParams = {}
    for layer in layers:
        replaced = {ALIASES.get(key, key) for key in layer}
        params = {key: params[key] for key in params if ALIASES.get(key, key) not in replaced}
        params |= layer
    return {key: value for key, value in params.items() if value is not None}


def laid_over(base: ModelParams, own: ModelParams) -> ModelParams:
    """Like `layered`, but nulls are kept, since they also clear the layers below."""
    nulls = {key: None for key, value in {**base, **own}.items() if value is None}
    return nulls | layered(base, own)


def merged(base: Mapping[str, Any], change: Mapping[str, Any]) -> dict[str, Any]:
    """Key by key, at every depth."""
    result = dict(base)
    for key, value in change.items():
        is_nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if is_nested else value
    return result
