"""`pipeline.run`: the command line's job, from Python."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack, overload

if TYPE_CHECKING:  # Everything heavy is imported late, so that `foldwise --help` is quick.
    import pandas as pd

    from pipeline.commands.audit import AuditResult
    from pipeline.commands.predict import Prediction
    from pipeline.commands.replay import Replay
    from pipeline.search.results import SearchResult
    from pipeline.store import RunResult

Nested = Mapping[str, object]  # the keys below a key


class Keys(TypedDict, total=False):
    """The config's keys. Where one takes either, a name chooses a file and a dict sets keys."""

    config_dir: str | Path | None
    competition: str | Nested
    data: Literal["real", "synthetic"]
    data_dir: str | Path | None
    output_dir: str | Path | None
    runs_dir: str | Path
    cache_dir: str | Path | None
    cache_gb: float
    memory_gb: float | None
    run: str | Path | None
    seed: int
    n_jobs: int
    device: Literal["auto", "cpu", "cuda"]
    cv: str | Nested
    tables: Nested
    features: Nested
    without: Sequence[str]
    without_columns: Mapping[str, Sequence[str]]
    optional: Sequence[str]
    preset: str | Nested
    presets: Nested
    model: str | Sequence[str] | Nested
    gbt: Nested
    blend: str | Nested
    ablate: Nested
    discover: Nested
    tune: Nested
    executor: str | Nested


@overload
def run(
    name: str = ..., /, *overrides: str, command: Literal["run"] = ..., **keys: Unpack[Keys]
) -> RunResult: ...
@overload
def run(*overrides: str, command: Literal["leaderboard"], **keys: Unpack[Keys]) -> pd.DataFrame: ...
@overload
def run(
    *overrides: str, command: Literal["ablate", "discover", "tune"], **keys: Unpack[Keys]
) -> SearchResult: ...
@overload
def run(*overrides: str, command: Literal["audit"], **keys: Unpack[Keys]) -> AuditResult: ...
@overload
def run(
    *overrides: str, command: Literal["replay"], **keys: Unpack[Keys]
) -> Replay | list[Replay]: ...
@overload
def run(*overrides: str, command: Literal["predict"], **keys: Unpack[Keys]) -> Prediction: ...
@overload
def run(*overrides: str, command: Literal["init"], **keys: Unpack[Keys]) -> Path: ...
def run(
    name: str = "flights", /, *overrides: str, command: str | None = None, **keys: Unpack[Keys]
) -> object:
    """Do what the `foldwise` command does, and return the result.

    Args:
        name: The competition: a shipped one, one of your own, or `"auto"`.
        *overrides: Arguments as on the command line, such as `"competition.metric=auc"`.
        command: What to do; by default `"run"`.
        **keys: The command line's keys, with a dict for nested ones: `gbt={"eta": 0.1}`.
            `config_dir` is the folder of your own configs; by default `configs`, if there is one.

    Returns:
        A `RunResult` for `run`, a data frame for `leaderboard`, a `SearchResult` for `ablate`,
        `discover` and `tune`, an `AuditResult` for `audit`, a `Replay` for `replay` (a list of them
        for several targets), a `Prediction` for `predict`, and the new config's path for `init`.

    Raises:
        UserError: If the settings or the data hold a mistake.
    """
    from pipeline.commands.dispatch import execute
    from pipeline.config import compose

    config_dir = keys.pop("config_dir", None)
    if isinstance(keys.get("competition"), str):  # A dict holds the competition's keys.
        name = str(keys.pop("competition"))
    values = keys if command is None else {"command": command, **keys}
    return execute(compose([f"competition={name}", *overrides], values, config_dir))
