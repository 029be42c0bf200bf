"""Everything in the API reference has a docstring that describes each of its parameters."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

REFERENCE = Path(__file__).parents[1] / "docs" / "api"
MODULE = re.compile(r"\.\. automodule:: (\S+)\n(?: +:members: (.+))?")
# An entry under `Args:` or `Attributes:`, which may describe several names at once.
ENTRY = re.compile(r"^ +([\w*]+(?:, [\w*]+)*)(?: \(.*?\))?:\s", re.MULTILINE)


def is_ours(function):
    return function.__module__.partition(".")[0] in ("boosting", "features", "pipeline")


def public_objects():
    """The functions, classes and methods that the reference shows, with their names."""
    for page in sorted(REFERENCE.glob("*.rst")):
        for path, listed in MODULE.findall(page.read_text()):
            module = import_module(path)
            for name in listed.split(", ") if listed else module.__all__:
                yield f"{path}.{name}", (found := getattr(module, name))
                if inspect.isclass(found):
                    for key, method in inspect.getmembers(found, is_method):
                        if not key.startswith("_") or key == "__call__":
                            yield f"{path}.{name}.{key}", method


def is_method(member):
    return (inspect.isfunction(member) or inspect.ismethod(member)) and is_ours(member)


def parameters(documented):
    try:
        names = inspect.signature(documented).parameters
    except ValueError:  # an exception with the built-in constructor
        return []
    return [name for name in names if name != "self" and not name.startswith("_")]


PUBLIC = dict(public_objects())


@pytest.mark.parametrize("name", PUBLIC)
def test_each_parameter_is_described(name):
    docstring = inspect.getdoc(PUBLIC[name]) or ""
    # Dataclasses and named tuples make one up from their signature.
    assert docstring and not docstring.startswith(f"{name.rpartition('.')[2]}("), "no docstring"
    if ":meta private:" not in docstring:  # which keeps it out of the reference
        described = set(re.findall(r"\w+", " ".join(ENTRY.findall(docstring))))
        missing = [each for each in parameters(PUBLIC[name]) if each not in described]
        assert not missing


@pytest.mark.parametrize("package", ["boosting", "features", "pipeline"])
def test_names_that_load_on_first_use_are_listed(package):
    """Sphinx and tab completion find them through `dir`."""
    module = import_module(package)
    assert set(module.__all__) <= set(dir(module))
