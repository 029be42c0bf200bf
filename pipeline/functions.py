"""Functions named in a config: `package.module.function`, or `path/to/file.py:function`."""

import os
import pkgutil
import sys
import time
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from pipeline.errors import UserError

_STARTED = time.time()
PACKAGES = ["boosting", "competitions", "conf", "features", "pipeline"]


def find_function(key: str, name: str) -> Callable[..., Any]:
    """The function that the config names under `key`."""
    file, _, attribute = name.rpartition(":")
    _forget_edited_modules()
    try:
        if file.endswith(".py"):
            function = getattr(load_file(Path(file).expanduser().resolve()), attribute)
        else:
            function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, OSError, SyntaxError) as error:
        raise UserError(f"{key}: cannot import {name!r}: {error}") from error
    if not callable(function):
        raise UserError(f"{key}: {name!r} is not a function.")
    return function


def name_or_function(key: str, value: Any) -> Any:
    """Load the objectives or metrics that name a function. The engine's names have no dot."""
    if isinstance(value, list):
        return [name_or_function(key, each) for each in value]
    is_function = isinstance(value, str) and "." in value.partition("@")[0]
    return find_function(key, value) if is_function else value


def _forget_edited_modules() -> None:
    """In a notebook, or old code's results would be cached under the edited file's digest."""
    folder, ours = os.path.join(os.getcwd(), ""), {"__main__", *PACKAGES}
    files = {
        name: file
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and file.startswith(folder)
        and "site-packages" not in file
        and name.partition(".")[0] not in ours
    }
    if any(os.path.exists(file) and os.path.getmtime(file) > _STARTED for file in files.values()):
        for name in files:
            del sys.modules[name]


def load_file(path: Path) -> ModuleType:
    # Named after its whole path, so that a user's features.py never collides with our package.
    spec = spec_from_file_location(str(path).replace(".", "_"), path)
    assert spec is not None and spec.loader is not None  # as for any path that ends in .py
    if str(path.parent) not in sys.path:  # Last, so that its neighbours hide no package.
        sys.path.append(str(path.parent))
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
