"""Functions named in a config: `package.module.function`, or `path/to/file.py:function`."""

import os
import pkgutil
import sys
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from importlib.util import cache_from_source, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from pipeline.errors import UserError

_STARTED = time.time()
PACKAGES = ["boosting", "competitions", "conf", "features", "pipeline"]


class Home(NamedTuple):
    """Where the config found an object. A partial or a closure does not itself say."""

    name: str
    file: str | None


_homes: dict[int, Home] = {}  # by id, while the object lives
_folders: set[Path] = set()  # of the files that were loaded by path


def find_function(key: str, name: str) -> Callable[..., Any]:
    """The function that the config names under `key`."""
    function: Callable[..., Any] = find_object(key, name)
    if not callable(function):
        raise UserError(f"{key}: {name!r} is not a function.")
    return function


def find_object(key: str, name: str) -> Any:
    file, _, attribute = name.rpartition(":")
    _forget_edited_modules()
    try:
        if file.endswith(".py"):
            module = load_file(Path(file).expanduser().resolve())
            value = getattr(module, attribute)
        else:
            value, place = pkgutil.resolve_name(name), file or name
            while place not in sys.modules:
                place = place.rpartition(".")[0]
            module, attribute = sys.modules[place], name
    except (ImportError, AttributeError, ValueError, OSError, SyntaxError) as error:
        raise UserError(f"{key}: cannot import {name!r}: {error}") from error
    with suppress(TypeError):  # A compiled function takes no weak reference, and needs no home.
        weakref.finalize(value, _homes.pop, id(value), None)
        _homes[id(value)] = Home(attribute, getattr(module, "__file__", None))
    return value


def home_of(value: Any) -> Home | None:
    return _homes.get(id(value))


def name_or_function(key: str, value: Any) -> Any:
    """Load the objectives or metrics that name a function. The engine's names have no dot."""
    if isinstance(value, list):
        return [name_or_function(key, each) for each in value]
    is_function = isinstance(value, str) and "." in value.partition("@")[0]
    return find_function(key, value) if is_function else value


def _forget_edited_modules() -> None:
    """In a notebook, or old code's results would be cached under the edited file's digest."""
    folders = tuple(os.path.join(folder, "") for folder in (Path.cwd(), *_folders))
    ours = {"__main__", *PACKAGES}
    files = {
        name: file
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and file.startswith(folders)
        and name.partition(".")[0] not in sys.stdlib_module_names
        and "site-packages" not in file
        and name.partition(".")[0] not in ours
    }
    if any(os.path.exists(file) and os.path.getmtime(file) > _STARTED for file in files.values()):
        for name in files:
            _forget_bytecode(files[name])
            del sys.modules[name]


def _forget_bytecode(file: str) -> None:
    """Python would take it for current after an edit of the same length in the same second."""
    with suppress(OSError):
        os.unlink(cache_from_source(file))


def load_file(path: Path) -> ModuleType:
    # Named after its whole path, so that a user's features.py never collides with our package.
    spec = spec_from_file_location(str(path).replace(".", "_"), path)
    assert spec is not None and spec.loader is not None  # as for any path that ends in .py
    if str(path.parent) not in sys.path:  # Last, so that its neighbours hide no package.
        sys.path.append(str(path.parent))
    _folders.add(path.parent)
    _forget_bytecode(str(path))
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
