"""Three ways to compile a function: `kernel` for Python callers, `helper` and `inline` for kernels.

Compiled code allocates nothing and raises nothing: Python owns every array and checks every input.
"""

import gc
import hashlib
import logging
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numba
from numba.core import caching, compiler, types
from numba.core.registry import cpu_target

from boosting.jit.contexts import define
from boosting.jit.passes import LeanCompiler

Function = TypeVar("Function", bound=Callable[..., Any])
Rest = ParamSpec("Rest")
Result = TypeVar("Result")

# Full collections would walk the compiler's growing graphs again and again.
_YOUNG_ONLY = 20_000, 1_000_000
_POLL_SECONDS, _PATIENCE_SECONDS = 0.05, 120


@cache
def _package_digest() -> bytes:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def tie_to_package(stored: Any) -> None:
    """Make a kernel's cache last until any source of the package changes.

    Numba watches only the kernel's own file, and misses a callee or a constant in another. It also
    unpickles a stale index before it looks at the stamp, and fails if a class has been renamed.
    """
    index = stored._cache_file
    index._source_stamp, index._version = None, (index._version, _package_digest())


@cache
def _announce_compilation() -> None:
    logging.getLogger("boosting").warning(
        "Foldwise is compiling its engine for this machine; later runs reuse the result."
    )


class _QuickCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.awaited: list[subprocess.Popen[bytes]] = []

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler and SciPy, which stored kernels do not need.
        with self._guard_against_spurious_io_errors():
            while True:
                may_arrive = any(each.poll() is None for each in self.awaited)
                if (found := self._load_overload(signature, context)) or not may_arrive:
                    return found
                time.sleep(_POLL_SECONDS)


def is_yet_to_store(dispatcher: Any) -> bool:
    """Whether a kernel has a writable cache, which holds no version of it."""
    stored = getattr(dispatcher, "_cache", None)
    return isinstance(stored, _QuickCache) and not stored._cache_file._load_index()


@contextmanager
def awaiting(process: subprocess.Popen[bytes], dispatcher: Any) -> Iterator[None]:
    """While that process runs, wait for it to store this kernel, rather than compile it twice."""
    _announce_compilation()
    patience = threading.Timer(_PATIENCE_SECONDS, process.kill)
    dispatcher._cache.awaited.append(process)
    try:
        patience.start()
        yield
    finally:
        patience.cancel()
        dispatcher._cache.awaited.remove(process)


class _KernelCompiler(LeanCompiler):
    def compile_extra(self, function: Any) -> Any:
        _announce_compilation()
        usual = gc.get_threshold()
        try:
            gc.set_threshold(*_YOUNG_ONLY)
            return super().compile_extra(function)
        finally:
            gc.set_threshold(*usual)


def kernel(function: Function) -> Function:
    """Compile on first call, cache on disk, and release the GIL while running."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    dispatcher = numba.njit(function, pipeline_class=_KernelCompiler, **options)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher._cache = _QuickCache(function)
        tie_to_package(dispatcher._cache)
    return cast(Function, dispatcher)


@cache
def compile_helper(function: Callable[..., Any], arguments: tuple[Any, ...], inlined: bool) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.no_rewrites = False
    flags.error_model = "numpy"
    flags.nrt = False
    flags.forceinline = inlined
    target = cpu_target.target_context
    return compiler.compile_extra(
        cpu_target.typing_context, target, function, arguments, None, flags, {}, None, LeanCompiler
    )


def call_helper(context: Any, builder: Any, compiled: Any, arguments: Any) -> Any:
    context.add_linking_libs([compiled.library])
    _, result = context.call_internal_no_propagate(
        builder, compiled.fndesc, compiled.signature, arguments
    )
    return result


def _register(function: Function, inlined: bool, is_optional: bool = False) -> Function:
    def describe(*arguments: Any) -> Any:
        # A constant, or a record's int32 field, would otherwise cost a compilation of its own.
        kinds = map(types.unliteral, arguments)
        plain = tuple(types.int64 if kind == types.int32 else kind for kind in kinds)
        if is_optional and plain[0] == types.none:
            return types.int64(*plain)
        return compile_helper(function, plain, inlined).signature

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if is_optional and signature.args[0] == types.none:
            return context.get_constant(types.int64, 0)
        compiled = compile_helper(function, tuple(signature.args), inlined)
        return call_helper(context, builder, compiled, arguments)

    define(function, describe, lower)
    return function


def helper(function: Function) -> Function:
    """Make a plain function callable from kernels, by position. It stays plain for Python."""
    return _register(function, inlined=False)


def inline(function: Function) -> Function:
    """A `helper` that is always merged into its caller."""
    return _register(function, inlined=True)


def optional(
    function: Callable[Concatenate[Any, Rest], Result],
) -> Callable[Concatenate[Any, Rest], Result]:
    """An `inline` whose first argument may be None. The call is then 0, and is never compiled."""
    return _register(function, inlined=True, is_optional=True)
