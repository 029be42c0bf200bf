"""The only module that knows Hydra. It turns the composed config into `Settings`."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from pipeline.errors import UserError, check_choice, exit_on_mistake
from pipeline.multirun import Sweep
from pipeline.settings import Settings
from pipeline.settings.blend import Blend
from pipeline.settings.competition import Competition
from pipeline.settings.executor import Execution
from pipeline.settings.interpolation import as_text
from pipeline.settings.search import Ablation, Tuning
from pipeline.settings.validation import MEASURED, Validation

_HYDRA_VERSION = "1.3"
_AUTO = "competition=auto"
# The names under these are checked later, so Hydra need not ask for a `+` before them.
_OPEN_KEYS = ["gbt", "tables", "features", "presets", "model"]
# Column names and expressions, as the keys of a mapping, need not fit the grammar of overrides.
_MAPPINGS = {"monotone_constraints", "columns", "tables", "features", "presets", "space"}


def run_command_line(job: Callable[[Settings, bool], object]) -> None:
    """Let Hydra read `sys.argv`. `job` is told whether it is one of the runs of a sweep."""
    sweep = Sweep()

    @exit_on_mistake()  # here too, or Hydra would add a report of its own
    def task(config: DictConfig) -> None:
        runtime = HydraConfig.get()
        if runtime.mode != RunMode.MULTIRUN:
            job(_to_settings(config, runtime.overrides.task), False)
            return
        with sweep.job(runtime.job.num, runtime.overrides.task):
            settings = _to_settings(config, runtime.overrides.task)
            if settings.output_dir is not None:
                settings.output_dir = str(Path(settings.output_dir, str(runtime.job.num)))
            job(settings, True)

    if sys.version_info >= (3, 14):
        # argparse now rejects a help text that is not a string, as one of Hydra 1.3's is.
        argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    # Makes Hydra raise errors, not print them, so that they all reach the user in one form.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    sys.argv[1:] = _for_command(sys.argv[1:])
    _register(is_folder_named=any(word.startswith(("--config-dir", "-cd")) for word in sys.argv))
    with exit_on_mistake(), _as_user_errors():
        hydra.main("pkg://conf", "config", _HYDRA_VERSION)(task)()
        sweep.check()


def compose(
    overrides: Sequence[str] = (),
    values: Mapping[str, Any] | None = None,
    config_dir: str | Path | None = None,
) -> Settings:
    """The settings that these command-line overrides, then these Python values, give."""
    leaves = dict(_leaves(values or {}))
    by_column = {key: dict(value) for key, value in leaves.items() if isinstance(value, Mapping)}
    overrides = [*overrides, *(f"{k}={_literal(leaves[k])}" for k in leaves if k not in by_column)]
    if config_dir is not None:
        if not Path(config_dir).is_dir():
            raise UserError(f"config_dir: {config_dir} is not a folder.")
        overrides.append(f"hydra.searchpath={_literal([f'file://{Path(config_dir).resolve()}'])}")
    _register(is_folder_named=config_dir is not None)
    with _as_user_errors(), hydra.initialize_config_module("conf", version_base=_HYDRA_VERSION):
        config = hydra.compose("config", overrides := _for_command(overrides))
        for key, mapping in by_column.items():
            merge = not key.endswith("monotone_constraints")
            OmegaConf.update(config, key, mapping, merge=merge, force_add=True)
        return _to_settings(config, [*overrides, *by_column])


def read_settings(values: Mapping[str, Any]) -> Settings:
    """From plain values, such as those of a stored run's config.yaml."""
    # Never its executor: a scheduler answers with pickles, so only the user may name one.
    kept = {key: value for key, value in values.items() if key != "executor"}
    with _as_user_errors():
        return _to_settings(OmegaConf.create(as_text(kept)))


class _UsersConfigs(SearchPathPlugin):
    """The working directory's `configs/`, unless the user names another folder."""

    is_wanted = True

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        folder = Path("configs").absolute()
        if self.is_wanted and folder.is_dir():
            # The user's files come first, unless one would replace our main config.
            add = search_path.append if (folder / "config.yaml").exists() else search_path.prepend
            add("configs", f"file://{folder}")


def _register(is_folder_named: bool) -> None:
    """Tell Hydra where to look, and of the keys that a YAML file may leave out."""
    _UsersConfigs.is_wanted = not is_folder_named
    Plugins.instance().register(_UsersConfigs)
    typed = {"competition": Competition, "cv": Validation, "blend": Blend}
    typed |= {"ablate": Ablation, "tune": Tuning, "executor": Execution}
    schema = OmegaConf.create({**typed, **{name: {} for name in _OPEN_KEYS}})
    for name in _OPEN_KEYS:
        OmegaConf.set_struct(schema[name], False)
    ConfigStore.instance().store("schema", schema)
    # Hydra copies the whole store for each group that --help lists, though a load copies again.
    ConfigStore.__deepcopy__ = lambda store, _: store  # type: ignore[attr-defined]


def _for_command(words: Sequence[str]) -> list[str]:
    """`init` always works a competition out, and a stored run has been worked out already."""
    plain = [word.replace("'", "") for word in words]
    if {"command=replay", "command=predict"} & set(plain):
        return [word for word in words if word != _AUTO]
    if "command=init" not in plain:
        return list(words)
    kept = [word for word in words if word not in (_AUTO, "competition=flights")]
    named = [re.sub("^competition=", "competition.name=", word) for word in kept]
    place = [word.replace("'", "") for word in named].index("command=init")
    return [*named[:place], _AUTO, *named[place:]]


def _worked_out(config: DictConfig, overrides: Sequence[str]) -> Settings:
    """The settings of `competition=auto`: its decisions, under the user's own."""
    from pipeline.auto.configure import work_out

    given = OmegaConf.create()
    for key in (override.partition("=")[0].lstrip("+") for override in overrides):
        # Of a chosen scheme, such as cv=forward, the details are still to be worked out.
        for each in {"cv": ["cv.scheme", "cv.repeats"], "competition": []}.get(key, [key]):
            if (value := OmegaConf.select(config, each, default=...)) is not ...:
                OmegaConf.update(given, each, as_text(_plain(value)), force_add=True)
    if OmegaConf.select(given, "cv.scheme") == MEASURED:
        del given.cv.scheme
    values = _plain(config, resolve=False)
    tables = {name: table for name, table in values.pop("tables").items() if table is not None}
    OmegaConf.merge(Settings, values, {"tables": tables})  # so that a misspelt key fails first
    draft = work_out(_plain(given))
    settings = _to_settings(cast(DictConfig, OmegaConf.merge(values, as_text(draft.values))))
    return replace(settings, commented=draft.to_yaml())


def _plain(value: Any, resolve: bool = True) -> Any:
    return OmegaConf.to_container(value, resolve=resolve) if OmegaConf.is_config(value) else value


def _to_settings(config: DictConfig, overrides: Sequence[str] = ()) -> Settings:
    # The merge checks every key and type, those added with a `+` too.
    with _as_user_errors():
        if _AUTO in overrides:
            return _worked_out(config, overrides)
        typed = OmegaConf.merge(Settings, OmegaConf.to_container(config))
        return cast(Settings, OmegaConf.to_object(typed))


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and key not in _MAPPINGS:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _literal(value: Any) -> str:
    """A Python value in Hydra's override grammar, where text must be quoted to stay text."""
    if isinstance(value, str | os.PathLike):
        return QuotedString(os.fspath(value).replace("${", r"\${"), Quote.single).with_quotes()
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_literal, value))}]"
    if callable(value):
        raise UserError("A config takes a function by its name, such as 'mine.py:function'.")
    return "null" if value is None else str(value)


@contextmanager
def _as_user_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(_describe(error)) from error


def _describe(error: BaseException) -> str:
    """The library's message without the parts that speak of its internals."""
    cause = error.__cause__ or error.__context__
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read the argument {error.override!r}. Write key=value, and quote a value "
            "that holds special characters: \"data_dir='Otto (2015)'\"."
        )
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is not set."
    if isinstance(error, ConfigKeyError) and error.full_key == "competition.competition":
        return "The first line of a competition's file must be: # @package _global_"
    if isinstance(error, ConfigAttributeError | ConfigKeyError):
        return f"There is no key {error.full_key!r}. {_nearest_key(error)}"
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        check_choice(group, option, error.options)
    if isinstance(error, OmegaConfBaseException):
        message = str(error).splitlines()[0]
        return f"{error.full_key}: {message}" if error.full_key else message
    if isinstance(cause, OmegaConfBaseException):
        return _describe(cause)
    return str(error).partition("Config search path:")[0].strip()


def _nearest_key(error: OmegaConfBaseException) -> str:
    parent, dot, name = str(error.full_key).rpartition(".")
    owner = error.object_type if is_dataclass(error.object_type) else Settings
    keys = {field.name: f"{parent}{dot}{field.name}" for field in fields(owner)}
    if not parent:  # The user may have left out the group, as in metric=auc.
        for group, kind in (("cv", Validation), ("competition", Competition)):
            keys = {field.name: f"{group}.{field.name}" for field in fields(kind)} | keys
    nearest = get_close_matches(name, keys, n=1)
    return f"Did you mean {keys[nearest[0]]!r}?" if nearest else "`foldwise --help` lists them."
