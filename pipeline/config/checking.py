"""Checks a composed config against `Settings`, and words the libraries' refusals for users."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from difflib import get_close_matches
from typing import Any, cast

import yaml
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from pipeline.errors import UserError, check_choice
from pipeline.settings import Settings
from pipeline.settings.competition import Competition
from pipeline.settings.interpolation import as_text
from pipeline.settings.validation import MEASURED, Validation

AUTO = "competition=auto"


@dataclass(frozen=True)
class PendingConfig:
    """A config with `competition=auto`, whose competition is still to be worked out from data."""

    given: Mapping[str, object]  # what the user set, nested as in the config
    composed: Mapping[str, object]  # all keys, with their interpolations not yet resolved
    n_jobs: int

    def completed(self, decisions: Mapping[str, object], commented_yaml: str) -> Settings:
        """The settings, with these decisions laid over the composed keys."""
        with as_user_errors():
            values = _plain(OmegaConf.merge(self.composed, as_text(decisions)), resolve=False)
            # The user's own groups come last, so that they may need auto's.
            order = dict.fromkeys(cast(Mapping[str, object], decisions.get("features", {})))
            values["features"] = order | values["features"]
            return replace(_typed(values), commented=commented_yaml)


Config = Settings | PendingConfig


def checked(config: DictConfig, overrides: Sequence[str]) -> Config:
    """Every key and type is checked, those added with a `+` too."""
    with as_user_errors():
        values = _plain(config, resolve=False)
        if AUTO not in overrides:
            return _typed(values)
        tables = {name: table for name, table in values.pop("tables").items() if table is not None}
        known = OmegaConf.merge(Settings, values, {"tables": tables})  # A misspelt key fails here.
        return PendingConfig(_given(config, overrides), values, known.n_jobs)


def read_settings(values: Mapping[str, object]) -> Settings:
    """From plain values, such as those of a stored run's config.yaml."""
    # Never its executor: a scheduler answers with pickles, so only the user may name one.
    kept = {key: value for key, value in values.items() if key != "executor"}
    with as_user_errors():
        return _typed(as_text(kept))


def _typed(values: Mapping[str, object]) -> Settings:
    return cast(Settings, OmegaConf.to_object(OmegaConf.merge(Settings, values)))


def _given(config: DictConfig, overrides: Sequence[str]) -> dict[str, object]:
    given = OmegaConf.create()
    for key in (override.partition("=")[0].lstrip("+") for override in overrides):
        # Of a chosen scheme, such as cv=forward, the details are still to be worked out.
        for each in {"cv": ["cv.scheme", "cv.repeats"], "competition": []}.get(key, [key]):
            if (value := OmegaConf.select(config, each, default=...)) is not ...:
                OmegaConf.update(given, each, as_text(_plain(value)), force_add=True)
    if OmegaConf.select(given, "cv.scheme") == MEASURED:
        del given.cv.scheme
    return dict(_plain(given))


def _plain(value: Any, resolve: bool = True) -> Any:
    return OmegaConf.to_container(value, resolve=resolve) if OmegaConf.is_config(value) else value


@contextmanager
def as_user_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise _refusal(error) from error


def _refusal(error: BaseException) -> UserError:
    """The library's message without the parts that speak of its internals."""
    cause = error.__cause__ or error.__context__
    if isinstance(error, OverrideParseException):
        return UserError(
            f"Cannot read the argument {error.override!r}. Write key=value, and quote a value "
            "that holds special characters: \"data_dir='Otto (2015)'\"."
        )
    if isinstance(error, MissingMandatoryValue):
        return UserError("it is not set.", key=error.full_key)
    if isinstance(error, ConfigKeyError) and error.full_key == "competition.competition":
        return UserError("The first line of a competition's file must be: # @package _global_")
    if isinstance(error, ConfigAttributeError | ConfigKeyError):
        return UserError(f"there is no such key. {_nearest_key(error)}", key=error.full_key)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        check_choice(group, option, error.options)
    if isinstance(error, OmegaConfBaseException):
        return UserError(str(error).splitlines()[0], key=error.full_key or None)
    if isinstance(cause, OmegaConfBaseException):
        return _refusal(cause)
    return UserError(str(error).partition("Config search path:")[0].strip())


def _nearest_key(error: OmegaConfBaseException) -> str:
    parent, dot, name = str(error.full_key).rpartition(".")
    owner = error.object_type if is_dataclass(error.object_type) else Settings
    keys = {field.name: f"{parent}{dot}{field.name}" for field in fields(owner)}
    if not parent:  # The user may have left out the group, as in metric=auc.
        for group, kind in (("cv", Validation), ("competition", Competition)):
            keys = {field.name: f"{group}.{field.name}" for field in fields(kind)} | keys
    nearest = get_close_matches(name, keys, n=1)
    return f"Did you mean {keys[nearest[0]]!r}?" if nearest else "`foldwise --help` lists them."
