"""Digests of data and of code, from which the keys of the cache are made."""

import dataclasses
import os
import secrets
import sys
from collections.abc import Iterator, Mapping
from functools import cache, partial
from importlib import metadata
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xxhash

from pipeline.user_code.declarations import content_of
from pipeline.user_code.functions import home_of
from pipeline.user_code.modules import PACKAGES, ROOT, is_users_file

_COMPUTING = ["boosting", "features", "pipeline"]
_LIBRARIES = ["duckdb", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy"]
# Their code computes from its arguments alone.
PURE_PACKAGES = {*_COMPUTING, "numpy", "scipy", "sklearn", "xgboost", "lightgbm", "catboost"}


class Unknowable(str):
    """In place of the digest of what holds a user's undeclared code. It equals no other."""


def digest(*values: object) -> str:
    """Of the content of arrays, frames, dataclasses, functions and plain values, however nested."""
    state = xxhash.xxh3_128()
    for part in _parts(values):
        if part is None:
            return Unknowable(secrets.token_hex(16))
        state.update(len(part).to_bytes(8))
        state.update(part)
    return state.hexdigest()


def is_knowable(*values: object) -> bool:
    """Whether equal digests promise equal results."""
    return all(part is not None for part in _parts(values))


@cache
def own_code() -> str:
    """Of all of Foldwise's code, and of the versions of the libraries that compute for it.

    No stage names the part that it runs, since such a list would go stale unnoticed.
    """
    return digest(list(map(package_code, _COMPUTING)), list(map(version, _LIBRARIES)))


def package_code(package: str) -> str:
    """Of the source of one of Foldwise's packages. One that is gone is an error."""
    if not (files := sorted((ROOT / package).rglob("*.py"))):
        raise FileNotFoundError(f"There is no source in {ROOT / package}.")
    return digest([path.read_bytes() for path in files])


@cache
def version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:  # such as Foldwise itself, in a bare checkout
        return None


def named_files(values: object) -> list[str]:
    """A digest of every file that a piece of config names."""
    paths = (os.path.expanduser(text) for _, text in keyed_texts(values))
    return [content_of([os.path.abspath(path)]) for path in paths if os.path.isfile(path)]


def keyed_texts(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Every text in a piece of config, with the key that it stands under."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, Mapping | list | tuple):
        for inner, each in value.items() if isinstance(value, Mapping) else zip(repeat(key), value):
            yield from keyed_texts(each, inner)


def _parts(value: Any) -> Iterator[bytes | memoryview | None]:
    """None for what cannot be known."""
    yield type(value).__name__.encode()
    if type(value) is str:  # A wide table has thousands, and they are no one's code.
        yield repr(value).encode()
    elif isinstance(value, Unknowable):
        yield None
    elif (home := home_of(value)) and home.is_declared:
        yield from _parts((home.name, home.content, own_code()))
    elif home:
        is_pure = not is_users_file(home.file or "") and _package(value) in PURE_PACKAGES
        yield from _parts((home.name, _code_of(value))) if is_pure else [None]
    elif isinstance(value, bytes):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield f"{_name_of(value.dtype)}{value.shape}".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    elif isinstance(value, pd.DataFrame):
        yield from _parts((len(value), list(value.items())))
    elif isinstance(value, pd.Series | pd.Index):
        yield from _parts((_name_of(value.dtype), _values(value.array)))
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


def _name_of(dtype: Any) -> str:
    return _numpy_name(dtype) if isinstance(dtype, np.dtype) else str(dtype)


_numpy_name = cache(str)  # NumPy takes longer to spell it than a short column takes to hash.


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
    """Code is not read to guess at its inputs: either its package is known, or it is not."""
    if isinstance(function, partial):
        return function.func, function.args, function.keywords
    if (package := _package(function)) is None or package not in PURE_PACKAGES:
        return Unknowable()
    is_closure = "<locals>" in function.__qualname__
    cells = getattr(function, "__closure__", None) if is_closure else None
    held = [getattr(function, "__self__", None), *(cell.cell_contents for cell in cells or ())]
    code = own_code() if package in PACKAGES else sys.modules[package].__version__
    return function.__module__, function.__qualname__, code, held


def _package(function: Any) -> str | None:
    """None for an instance, which may hold anything, and for a user's module of a known name."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    if module is None or not hasattr(function, "__qualname__"):
        return None
    is_users = is_users_file(getattr(module, "__file__", None) or "")
    return None if is_users else module.__name__.partition(".")[0]
