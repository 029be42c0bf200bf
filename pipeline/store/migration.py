"""The config of a stored run, with the keys that make it mean what it meant then."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pipeline.settings.competition import AS_WRITTEN
from pipeline.settings.features import Step

StoredConfig = Mapping[str, Any]  # as YAML gives it, in the shape of whichever release wrote it

_ARGUMENTS_OF_0_2: dict[str, StoredConfig] = {
    "target_encode": {"detrend": False},
    "target_encode_children": {"detrend": False},
    "class_distances": {"leave_out": "row", "detrend": False},
    "tfidf": {"split": "words"},
    "svd": {"split": "words"},
}


def as_trained(config: StoredConfig, classes: list[str] | None) -> StoredConfig:
    """`classes` are the run's own, in their order: new files need not settle them again."""
    if "classes" not in config["competition"]:  # The key came after 0.2.0.
        return _from_0_2(config)
    if classes is None:
        return config
    return {**config, "competition": {**config["competition"], "classes": classes}}


def _from_0_2(config: StoredConfig) -> StoredConfig:
    competition = _read_literally(config["competition"]) | {"classes": AS_WRITTEN, "counters": []}
    tables = {
        name: _read_literally(table) | {"steps": _each(_with_arguments, table.get("steps", []))}
        for name, table in config.get("tables", {}).items()
    }
    features = {
        name: _each(partial(_seeing_all, competition), _each(_with_arguments, group))
        for name, group in config.get("features", {}).items()
    }
    changed = {"competition": competition, "tables": tables, "features": features}
    return {**config, **changed, "cv": {**config["cv"], "snap": False}}


def _read_literally(owner: StoredConfig) -> dict[str, Any]:
    return {**owner, "read": {**owner.get("read", {}), "literal": True}}


def _each(change: Callable[[StoredConfig], StoredConfig], steps: Any) -> Any:
    """A group is a step, a list of them, or nothing."""
    return list(map(change, steps)) if isinstance(steps, list) else steps and change(steps)


def _with_arguments(step: StoredConfig) -> StoredConfig:
    name = step["step"].rpartition(".")[2]
    is_ours = Step(step["step"]).is_built_in or step["step"].startswith("features.")
    if not is_ours or name not in _ARGUMENTS_OF_0_2:
        return step
    return {**step, "args": {**step.get("args", {}), **_ARGUMENTS_OF_0_2[name]}}


def _seeing_all(competition: StoredConfig, step: StoredConfig) -> StoredConfig:
    """Steps saw the columns that models do not, and a user's function saw every row."""
    roles = filter(None, map(competition.get, ("time", "query")))
    step = {**step, "uses": [*competition.get("drop", []), *roles, "_origin"]}
    return step if Step(step["step"]).is_built_in else {**step, "scope": step.get("scope") or "all"}
