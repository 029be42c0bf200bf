"""A model's free-form parameters, which the config gives in layers."""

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
