"""What a run was made from, and how that differs between runs."""

import hashlib
import platform
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Required, TypedDict

import numpy as np
import pandas as pd

from pipeline.cache.fingerprints import (
    PURE_PACKAGES,
    digest,
    is_knowable,
    keyed_texts,
    named_files,
    own_code,
    package_code,
    version,
)
from pipeline.data.out_of_core.table import LargeTable
from pipeline.data.readers.folders import PATH_COLUMNS
from pipeline.data.tables import Tables
from pipeline.errors import UserError
from pipeline.evaluation.scores import Scorer
from pipeline.folds.plan import Fold
from pipeline.settings import Settings
from pipeline.user_code.functions import find_object, home_of

if TYPE_CHECKING:  # Opening a run needs no feature steps.
    from pipeline.experiment import Experiment

FORMAT_VERSION = 2  # of the run folder; raise it when a file's meaning changes

_PACKAGES = ["foldwise", "duckdb", "hydra-core", "numba", "numpy", "pandas", "pyarrow"]
_PACKAGES += ["scikit-learn", "scipy", "xgboost", "xgboost-cpu", "lightgbm", "catboost"]
_OWN_PACKAGES = ("boosting", "competitions", "features", "pipeline")
_FUNCTION_KEYS = {"step", "loader", "synthetic", "solution", "metric", "eval_metric", "objective"}
_FUNCTION_KEYS |= {"obj", "learner", "estimator", "classifier", "regressor", "name", "transformer"}
# These say where a run happens, or belong to other commands. None changes its predictions.
_INCIDENTAL = {"command", "run", "data_dir", "output_dir", "runs_dir", "cache_dir", "cache_gb"}
_INCIDENTAL |= {"memory_gb", "n_jobs", "executor", "ablate", "discover", "tune", "audit"}

ColumnHashes = dict[str, dict[str, str]]  # by table and column


class Manifest(TypedDict, total=False):
    """What a run's manifest.json holds. Older runs lack keys that are not required."""

    format_version: Required[int]
    created: Required[str]
    competition: Required[str]
    data: str
    data_hashes: Required[dict[str, str]]  # by table
    folds_hash: Required[str]
    labels_hash: str
    metric_probe: str
    config_hash: str
    code_hashes: dict[str, str]
    versions: Required[dict[str, str | None]]  # by package
    commit: str | None
    working_dir: str
    test_rows: int
    outputs: list[str]  # the submission's columns of predictions
    submits_labels: bool
    column_hashes: ColumnHashes
    folder_in_working_dir: str | None  # From here on, the keys are added when the run is saved.
    feature_hashes: dict[str, str]  # by feature group
    sample_columns: list[str] | None


def make_manifest(given: Settings, experiment: "Experiment", raw: Tables) -> Manifest:
    """`given` is from before folds were measured, and `raw` before the config added columns."""
    settings, target, cache = experiment.settings, experiment.scorer.target, experiment.cache
    columns = column_hashes(raw)
    main = {"train": raw.train, "test": raw.test, "sample": raw.sample}
    main = {name: table for name, table in main.items() if table is not None}
    # Column hashes tell fractions exactly, but take other numbers for floats.
    key = [columns, [(t.dtypes.tolist(), t.select_dtypes(exclude="float")) for t in main.values()]]
    data_hashes = cache.get(
        "hashes",
        [key, raw.sample],
        lambda: {name: _hash_table(table) for name, table in main.items()},
    )
    foldwise = digest(own_code(), package_code("competitions"))
    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "competition": settings.competition.name,
        "data": settings.data,
        "data_hashes": {name: digest(each) for name, each in columns.items()} | data_hashes,
        "folds_hash": _hash_folds(experiment.plan.folds),
        "labels_hash": digest(target.values, target.weight, target.query),
        "metric_probe": _probe(experiment.scorer),
        "config_hash": config_hash(given),
        "code_hashes": {"Foldwise": foldwise, **_users_code(settings)},
        "versions": {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
        "commit": _commit(),
        "working_dir": str(Path.cwd()),
        "test_rows": len(raw.test),
        "outputs": experiment.layout.outputs,
        "submits_labels": experiment.layout.labels is not None,
        "column_hashes": columns,
    }


def essential(config: Mapping[str, object]) -> dict[str, object]:
    """The part of a config that the predictions depend on."""
    return {key: value for key, value in config.items() if key not in _INCIDENTAL}


def config_hash(settings: Settings) -> str:
    return digest(essential(asdict(settings)))


def is_fully_recorded(settings: Settings) -> bool:
    """Whether the manifest covers every input, as it cannot where a user's code declares none."""
    return is_knowable(list(_named_code(settings).values()))


def column_hashes(tables: Tables) -> ColumnHashes:
    """A column's key ends with the kind of value that it was read as."""
    named, files = {"train": tables.train, "test": tables.test}, {}
    for name, table in tables.side.items():
        if isinstance(table, LargeTable):  # It is known by its bytes, and so by another name.
            files[f"tables.{name}.file"] = {"content:bytes": table.content_hash}
        else:
            paths = table.columns.intersection(PATH_COLUMNS)  # which not every config reads
            named[f"tables.{name}"] = table.drop(columns=paths)
            named |= {f"tables.{name}.{column}": table[[column]] for column in paths}
    return {
        name: dict(_hash_column(column) for _, column in table.items())
        for name, table in named.items()
    } | files


def changed_tables(a: ColumnHashes, b: ColumnHashes) -> list[str]:
    """Among those that both runs read. Reading numbers as labels does not change a table."""

    def names(hashes: Mapping[str, str]) -> set[str]:
        return {key.rpartition(":")[0] for key in hashes}

    shared = [table for table in a if table in b]
    return [t for t in shared if names(a[t]) != names(b[t]) or changed_keys(a[t], b[t])]


def incomparable(first: Manifest, second: Manifest) -> list[str]:
    """What keeps two runs' predictions from being compared row by row; empty if nothing does."""
    if "column_hashes" in first and "column_hashes" in second:
        tables = changed_tables(first["column_hashes"], second["column_hashes"])
    else:
        tables = changed_keys(first["data_hashes"], second["data_hashes"])
    reasons = [f"data ({name})" for name in tables if name != "sample"]
    keys = {"data": "source", "folds_hash": "folds", "labels_hash": "labels or weights"}
    return reasons + [keys[key] for key in changed_keys(first, second) if key in keys]


def changes(old: Manifest, new: Manifest) -> list[str]:
    """Every input that differs, in words."""
    found = incomparable(old, new)
    before, after = (each.get("column_hashes") for each in (old, new))
    if not found and before and after and before != after:
        found.append("data (the types of its columns, or which tables are read in parts)")
    if "sample" in changed_keys(old["data_hashes"], new["data_hashes"]):
        found.append("data (sample submission)")
    for name in changed_keys(old["versions"], new["versions"]):
        found.append(f"version of {name} ({old['versions'][name]} to {new['versions'][name]})")
    code = changed_keys(old.get("code_hashes", {}), new["code_hashes"])
    return found + [f"code ({name})" for name in code]


def changed_keys(first: Mapping[str, object], second: Mapping[str, object]) -> list[str]:
    return [key for key, value in first.items() if second.get(key, value) != value]


def _probe(scorer: Scorer) -> str:
    """The score of fixed guesses, which tells one user's metric from another of the same name."""
    rows = scorer.plan.folds[0].valid
    shape = scorer.target.prediction_shape
    random = np.random.default_rng(0)
    guesses = random.dirichlet(np.ones(shape), len(rows)) if shape else random.random(len(rows))
    try:
        return f"{scorer.on_rows(rows, guesses):.6g}"
    except UserError:
        return "none"


def _hash_column(column: pd.Series) -> tuple[str, str]:
    """Whether whole numbers are floats, and which categories there are, depends on other files."""
    if column.dtype.kind in "biuf":
        return f"{column.name}:number", digest(column.to_numpy(np.float64, na_value=np.nan))[:16]
    if column.dtype.kind == "M":
        return f"{column.name}:time", digest(column.dt.as_unit("us"))[:16]
    return f"{column.name}:text", digest(column.astype("str"))[:16]


def _hash_table(table: pd.DataFrame) -> str:
    """Of the content, so that compressing or moving a file does not change it."""
    state = hashlib.sha256(repr(list(table.columns)).encode())
    state.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return state.hexdigest()


def _hash_folds(folds: list[Fold]) -> str:
    state = hashlib.sha256()
    for fold in folds:
        for rows in fold:
            state.update(np.r_[len(rows), rows].astype("<i8").tobytes())
    return state.hexdigest()


def _users_code(settings: Settings) -> dict[str, str]:
    """The files of the functions that the config names, with the inputs that they declare."""
    homes = {name: home_of(each) for name, each in _named_code(settings).items()}
    found = {name: home.content for name, home in homes.items() if home}
    return found | {"files that steps name": digest(named_files(settings.features))}


def _named_code(settings: Settings) -> dict[str, object]:
    found = {}
    for key, name in keyed_texts(essential(asdict(settings))):
        if key in _FUNCTION_KEYS and _is_users(name):
            with suppress(UserError):  # It may be mere text. If not, its own stage will object.
                found[name] = find_object(key, name)
    return found


def _is_users(name: str) -> bool:
    """Decided without an import, which would make a cached run wait for scikit-learn."""
    if ".py:" in name:
        return Path(name.rpartition(":")[0]).expanduser().is_file()
    package, dot, _ = name.partition(".")
    if not dot or not package.isidentifier() or package in {*_OWN_PACKAGES, *PURE_PACKAGES}:
        return False
    return package == "__main__" or find_spec(package) is not None


def _commit() -> str | None:
    """The working directory's commit, with `-dirty` after it if tracked files have changed."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
