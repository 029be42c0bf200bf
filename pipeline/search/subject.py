"""The one model that a search trains."""

from dataclasses import dataclass, replace
from functools import reduce

from pipeline.errors import UserError, listing
from pipeline.models.learner import ModelSpec
from pipeline.models.params import laid_over
from pipeline.models.specs import MAIN_MODEL, choose_models, chosen_preset, preset_models
from pipeline.settings import Settings
from pipeline.settings.models import ModelParams, ModelSettings


@dataclass(frozen=True)
class SearchedModel:
    name: str
    model: ModelSettings  # as a config file would hold it
    spec: ModelSpec
    settings: Settings

    @classmethod
    def of(cls, settings: Settings) -> "SearchedModel":
        """The model that the user names, or else the preset's main one."""
        models = settings.model or {MAIN_MODEL: preset_models(chosen_preset(settings))[MAIN_MODEL]}
        if len(models) > 1:
            raise UserError(f"command={settings.command} takes one model, not {listing(models)}.")
        [(name, model)] = models.items()
        return cls(name, model, choose_models(replace(settings, model=models))[name], settings)

    def with_params(self, *layers: ModelParams) -> "SearchedModel":
        """By way of the config, so that a written winner trains exactly as its trial did."""
        model = replace(self.model, params=reduce(laid_over, layers, self.model.params))
        return SearchedModel.of(replace(self.settings, model={self.name: model}))
