"""A choice among functions by a number, for kernels.

A kernel that took the function as an argument would be compiled for each, and not be cached.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any


def switch(functions: Sequence[Callable[..., Any]]) -> Callable[..., Any]:
    """A function `f(code, *arguments)` that gives `functions[code](*arguments)`, written out as
    the chain of tests that Numba can compile."""
    count = len(inspect.signature(functions[0]).parameters)
    arguments = ", ".join(f"argument_{place}" for place in range(count))
    scope: dict[str, Any] = {f"case_{code}": each for code, each in enumerate(functions)}
    *earlier, last = (f"return {name}({arguments})" for name in scope)
    tests = [f"if code == {code}: {call}" for code, call in enumerate(earlier)]
    scope["__name__"] = __name__
    exec("\n    ".join([f"def chosen(code, {arguments}):", *tests, last]), scope)
    chosen: Callable[..., Any] = scope["chosen"]
    return chosen
