"""Functions named in a config: `package.module.function`, or `path/to/file.py:function`."""

import pkgutil
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from pipeline.errors import UserError
from pipeline.user_code.declarations import content_of, declared_inputs
from pipeline.user_code.modules import current_modules, load_file


class Home(NamedTuple):
    """Where the config found an object. A partial or a closure does not itself say."""

    name: str
    file: str | None
    # Of the file and the declared inputs. Taken on import, since an edit may come during a run.
    content: str
    is_declared: bool


_homes: dict[int, Home] = {}  # by id, while the object lives


def find_function(key: str, name: str) -> Callable[..., Any]:
    """The function that the config names under `key`."""
    if not callable(function := find_object(key, name)):
        raise UserError(f"{name!r} is not a function.", key=key)
    return function


def find_object(key: str, name: str) -> Any:
    file, _, attribute = name.rpartition(":")
    try:
        with current_modules():
            if file.endswith(".py"):
                module = load_file(Path(file).expanduser().resolve())
                value = getattr(module, attribute)
            else:
                value, place = pkgutil.resolve_name(name), file or name
                while place not in sys.modules:
                    place = place.rpartition(".")[0]
                module, attribute = sys.modules[place], name
    except (ImportError, AttributeError, ValueError, OSError, SyntaxError) as error:
        raise UserError(f"cannot import {name!r}: {error}", key=key) from error
    home = _home(key, attribute, value, module)
    with suppress(TypeError):  # A compiled function takes no weak reference, and needs no home.
        weakref.finalize(value, _homes.pop, id(value), None)
        _homes[id(value)] = home
    return value


def home_of(value: object) -> Home | None:
    return _homes.get(id(value))


def name_or_function(key: str, value: Any) -> Any:
    """Load the objectives or metrics that name a function. The engine's names have no dot."""
    if isinstance(value, list):
        return [name_or_function(key, each) for each in value]
    is_function = isinstance(value, str) and "." in value.partition("@")[0]
    return find_function(key, value) if is_function else value


def _home(key: str, name: str, value: object, module: ModuleType) -> Home:
    origin = sys.modules.get(getattr(value, "__module__", None) or "", module)
    own, defining = (getattr(each, "__file__", None) for each in (module, origin))
    files = [each for each in (own, defining) if each and Path(each).is_file()]
    inputs = declared_inputs(value)
    try:
        content = content_of([*files, *(inputs or [])])
    except OSError as error:
        raise UserError(f"cannot read an input of {name}: {error}", key=key) from error
    # A notebook's code has no file, so an edit to it could not be seen.
    return Home(name, own, content, inputs is not None and len(files) == 2)
