"""Two ways to compile a function: `kernel` for Python callers, and `inline` for kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first call, cache on disk, and release the GIL while running."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    dispatcher = numba.njit(function, nogil=True, **_OPTIONS, **options)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Merged into kernels of the same file, whose cache watches no other. Unlike a kernel, it is
    not compiled again for each constant that it is given."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    return function
