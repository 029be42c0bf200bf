"""Composes a config from conf/, the user's own files, and overrides."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf

from pipeline.config.checking import AUTO, Config, as_user_errors, checked
from pipeline.errors import UserError
from pipeline.settings.blend import Blend
from pipeline.settings.competition import Competition
from pipeline.settings.executor import Execution
from pipeline.settings.search import Ablation, Discovery, Tuning
from pipeline.settings.validation import Validation

HYDRA_VERSION = "1.3"
# The names under these are checked later, so Hydra need not ask for a `+` before them.
_OPEN_KEYS = ["gbt", "tables", "features", "presets", "model", "without_columns"]
# Column names and expressions, as the keys of a mapping, need not fit the grammar of overrides.
_MAPPINGS = {"monotone_constraints", "columns", "tables", "features", "presets", "space"}


def compose(
    overrides: Sequence[str] = (),
    values: Mapping[str, object] | None = None,
    config_dir: str | Path | None = None,
) -> Config:
    """Compose and check a config, as the command line does. No data is read.

    Args:
        overrides: Arguments as on the command line, such as `"competition=otto"`.
        values: Python values for keys, with a dict for nested ones. They override `overrides`.
        config_dir: The folder of your own configs; by default `configs`, if there is one.

    Returns:
        The `Settings`. With `competition=auto` it is a `PendingConfig`, which whatever takes it
        completes from the data files; `pipeline.resolve.resolve` does only that.

    Raises:
        UserError: If a key is unknown, or its value is not allowed.
    """
    leaves = dict(_leaves(values or {}))
    nested = {key: value for key, value in leaves.items() if _holds_mapping(value)}
    overrides = [*overrides, *(f"{k}={_literal(leaves[k])}" for k in leaves if k not in nested)]
    if config_dir is not None:
        if not Path(config_dir).is_dir():
            raise UserError(f"{config_dir} is not a folder.", key="config_dir")
        overrides.append(f"hydra.searchpath={_literal([f'file://{Path(config_dir).resolve()}'])}")
    register(is_folder_named=config_dir is not None)
    with as_user_errors(), hydra.initialize_config_module("conf", version_base=HYDRA_VERSION):
        config = hydra.compose("config", overrides := for_command(overrides))
        for key, value in nested.items():
            merge = not key.endswith("monotone_constraints")
            plain = dict(value) if isinstance(value, Mapping) else value
            OmegaConf.update(config, key, plain, merge=merge, force_add=True)
        return checked(config, [*overrides, *nested])


class _UsersConfigs(SearchPathPlugin):
    """The working directory's `configs/`, unless the user names another folder."""

    is_wanted = True

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        folder = Path("configs").absolute()
        if self.is_wanted and folder.is_dir():
            # The user's files come first, unless one would replace our main config.
            add = search_path.append if (folder / "config.yaml").exists() else search_path.prepend
            add("configs", f"file://{folder}")


def register(is_folder_named: bool) -> None:
    """Tell Hydra where to look, and of the keys that a YAML file may leave out."""
    _UsersConfigs.is_wanted = not is_folder_named
    Plugins.instance().register(_UsersConfigs)
    typed = {"competition": Competition, "cv": Validation, "blend": Blend}
    typed |= {"ablate": Ablation, "discover": Discovery, "tune": Tuning, "executor": Execution}
    schema = OmegaConf.create({**typed, **{name: {} for name in _OPEN_KEYS}})
    for name in _OPEN_KEYS:
        OmegaConf.set_struct(schema[name], False)
    ConfigStore.instance().store("schema", schema)


def for_command(words: Sequence[str]) -> list[str]:
    """`init` always works a competition out, and a stored run has been worked out already."""
    plain = [word.replace("'", "") for word in words]
    if {"command=replay", "command=predict"} & set(plain):
        return [word for word in words if word != AUTO]
    if "command=init" not in plain:
        return list(words)
    kept = [word for word in words if word not in (AUTO, "competition=flights")]
    named = [re.sub("^competition=", "competition.name=", word) for word in kept]
    place = [word.replace("'", "") for word in named].index("command=init")
    return [*named[:place], AUTO, *named[place:]]


def _leaves(values: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and key not in _MAPPINGS:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _holds_mapping(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_mapping, value))
    return isinstance(value, Mapping)


def _literal(value: object) -> str:
    """A Python value in Hydra's override grammar, where text must be quoted to stay text."""
    if isinstance(value, str | os.PathLike):
        return QuotedString(os.fspath(value).replace("${", r"\${"), Quote.single).with_quotes()
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_literal, value))}]"
    if callable(value):
        raise UserError("A config takes a function by its name, such as 'mine.py:function'.")
    return "null" if value is None else str(value)
