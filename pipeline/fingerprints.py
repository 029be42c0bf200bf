"""Digests of data and of code, from which the keys of the cache are made."""

import ast
import dataclasses
import inspect
import os
import secrets
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash

from pipeline.functions import home_of

_ROOT = Path(__file__).parents[1]
_LIBRARIES = ["duckdb", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy"]


def digest(*values: Any) -> str:
    """Of the content of arrays, frames, dataclasses, functions and plain values, however nested."""
    state = xxhash.xxh3_128()
    for part in _parts(values):
        state.update(len(part).to_bytes(8))
        state.update(part)
    return state.hexdigest()


@cache
def own_code(*folders: str) -> str:
    """Of these folders of Foldwise, and of the libraries that compute for them."""
    files = [path for folder in folders for path in sorted((_ROOT / folder).rglob("*.py"))]
    return digest([path.read_bytes() for path in files], [version(name) for name in _LIBRARIES])


@cache
def version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:  # such as Foldwise itself, in a bare checkout
        return None


def named_files(values: Any) -> list[bytes]:
    """The content of every file that a piece of config names."""
    if isinstance(values, Mapping | list | tuple):
        inner = values.values() if isinstance(values, Mapping) else values
        return [content for value in inner for content in named_files(value)]
    return [Path(values).read_bytes()] if isinstance(values, str) and os.path.isfile(values) else []


def _parts(value: Any) -> Iterator[bytes | memoryview]:
    yield type(value).__name__.encode()
    if home := home_of(value):
        yield from _parts(
            (home.name, home.file and module_code(Path(home.file), {}), _code_of(value))
        )
    elif isinstance(value, bytes):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield f"{value.dtype}{value.shape}".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    elif isinstance(value, pd.DataFrame):
        yield from _parts((len(value), list(value.items())))
    elif isinstance(value, pd.Series | pd.Index):
        yield from _parts((str(value.dtype), _values(value.array)))
    elif dataclasses.is_dataclass(value):
        yield from _parts([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, Mapping):
        yield from _parts(list(value.items()))
    elif isinstance(value, list | tuple | np.ndarray):
        yield len(value).to_bytes(8)
        for each in value:
            yield from _parts(each)
    elif callable(value):
        yield from _parts(_code_of(value))
    else:
        yield repr(sorted(value) if isinstance(value, set | frozenset) else value).encode()


def _values(array: Any) -> Any:
    """Plain arrays that determine a column."""
    if isinstance(array, pd.Categorical):
        return array.codes, array.categories
    if array.dtype.kind in "Mm":
        return array.asi8
    if isinstance(array, pd.arrays.NumpyExtensionArray):
        return np.asarray(array)
    if isinstance(array.dtype, pd.StringDtype):
        text = pa.table({"text": array.fillna("")})["text"].cast(pa.large_string())
        text = pa.concat_arrays(text.chunks or [pa.array([], pa.large_string())])  # no offset
        return array.isna(), [part.to_pybytes() for part in text.buffers()[1:] if part is not None]
    return pd.util.hash_array(np.asarray(array, object))


def _code_of(function: Any) -> Any:
    """Its name, its file, the user's modules which that imports, and the files which they name."""
    function = inspect.unwrap(getattr(function, "func", function))
    named = function if hasattr(function, "__qualname__") else type(function)
    module = sys.modules.get(named.__module__)
    path = getattr(module, "__file__", None)
    if path is None and named.__module__ == "__main__":
        return secrets.token_bytes()  # A notebook's code cannot be read, so it is never cached.
    return named.__qualname__, module_code(Path(path), {}) if path else named.__module__


def module_code(path: Path, seen: dict[Path, Any]) -> list[Any]:
    seen[path] = None
    installed = (Path(sysconfig.get_path(place)) for place in ("stdlib", "purelib", "platlib"))
    if path.is_relative_to(_ROOT / "features"):
        return [own_code("features")]
    if path.suffix != ".py" or any(map(path.is_relative_to, installed)):
        return [path.name, path.stat().st_mtime_ns]  # which any upgrade changes
    source = path.read_bytes()
    found: list[Any] = [source]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            with suppress(OSError):
                found += named_files([node.value, str(path.parent / node.value)])
        for imported in _imported_files(node, path):
            if imported not in seen:
                found += module_code(imported, seen)
    return found


def _imported_files(node: ast.AST, path: Path) -> Iterator[Path]:
    """Found without importing anything, so that imports inside functions count too."""
    names, start = [], [str(path.parent), *sys.path]
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        start = [str(path.parents[node.level - 1])] if node.level else start
    for name in names:
        places = start
        for part in name.split("."):
            if (spec := PathFinder.find_spec(part, places)) is None:
                break
            if spec.origin:
                yield Path(spec.origin)
            places = [*(spec.submodule_search_locations or [])]
