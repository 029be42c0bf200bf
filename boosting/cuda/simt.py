"""Kernels, device functions and what a thread can do, on hardware and in Numba's simulator.

No other module of this package touches `cuda` inside a kernel. Every kernel strides over its tasks,
so that it is right on any number of blocks.
"""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any, TypeVar, cast
from unittest.mock import patch

import numpy as np
from numba import cuda
from numba.cuda import types
from numba.cuda.core import config

from boosting.jit.compiler import tie_to_package

vars(np).setdefault("row_stack", np.vstack)  # NumPy 2.5 dropped it; numba-cuda's compiler names it.

Function = TypeVar("Function", bound=Callable[..., Any])

SIMULATED = bool(config.ENABLE_CUDASIM)
# The simulator starts a Python thread for each of a block's, and runs on tiny tables.
THREADS = 4 if SIMULATED else 256  # A power of two.
TILE_ROWS = 64 if SIMULATED else 2048  # The rows of a task, where nothing else decides.
BLOCK_BYTES = 2 * 8 * THREADS  # The shared memory that `blocks` needs.


def device(function: Function) -> Function:
    """A function for kernels to call."""
    return function if SIMULATED else cast(Function, cuda.jit(function, forceinline=True))


def _pasted(function: Function) -> Function:
    """Merged into its caller before typing, as a function that returns a new array must be."""
    return function if SIMULATED else cast(Function, cuda.jit(function, inline="always"))


@device
def thread() -> Any:
    # Unsigned, so that the compiler drops Numba's test for a negative index from each access.
    return np.int64(np.uint16(cuda.threadIdx.x))


@device
def threads() -> Any:
    return np.int64(np.uint16(cuda.blockDim.x))


@device
def block() -> Any:
    return np.int64(np.uint32(cuda.blockIdx.x))


@device
def blocks() -> Any:
    return np.int64(np.uint32(cuda.gridDim.x))


@device
def block_range(count: int) -> range:
    """This block's share of so many tasks."""
    return range(block(), count, blocks())


@device
def thread_range(start: int, stop: int) -> range:
    """This thread's share of a range, among a block of THREADS."""
    return range(start + thread(), stop, THREADS)


@device
def grid_range(count: int) -> range:
    """This thread's share of so many tasks, among all blocks."""
    return range(block() * THREADS + thread(), count, blocks() * THREADS)


@device
def barrier() -> None:
    """All threads of the block must come here. They then see each other's writes."""
    cuda.syncthreads()


@device
def atomic_add(array: Any, index: Any, amount: Any) -> Any:
    """Returns the former value."""
    return cuda.atomic.add(array, index, amount)


@device
def compare_and_swap(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Store `value` if the place holds `expected`. Returns the former value."""
    return cuda.atomic.cas(array, index, expected, value)


@_pasted
def shared_int64() -> Any:
    """The block's shared memory, uninitialised. Its size is the kernel's `shared_bytes`."""
    return cuda.shared.array(0, types.int64)


@_pasted
def shared_int32() -> Any:
    return cuda.shared.array(0, types.int32)


@_pasted
def shared_float32() -> Any:
    return cuda.shared.array(0, types.float32)


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """Compile without fusing a multiplication into an addition, which would round otherwise than
    the CPU does. NVVM has the option, but numba-cuda does not pass it on."""
    from numba.cuda.core.compiler_lock import global_compiler_lock
    from numba.cuda.cudadrv import nvvm

    with (
        global_compiler_lock,
        patch.object(nvvm, "compile_ir", partial(nvvm.compile_ir, fma=False)),
    ):
        yield


class Kernel:
    """A processor must have the registers for `resident` blocks at once."""

    def __init__(
        self, function: Callable[..., None], threads: int, shared_bytes: int, resident: int
    ) -> None:
        self.function, self.threads, self.shared_bytes = function, threads, shared_bytes
        self.resident = resident
        self.parameters = list(inspect.signature(function).parameters)

    def launch(self, grid: int, stream: Any, *arguments: Any) -> None:
        shape = grid, self.threads, stream, self.shared_bytes
        if SIMULATED:
            cuda.jit(self._simulate)[shape](*arguments)
            return
        with exact_arithmetic(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grid size")  # Small grids are meant.
            self._dispatcher[shape](*arguments)

    def _simulate(self, *arguments: Any) -> None:
        # The simulator replaces `cuda` in the module of the function that it runs: this one.
        with np.errstate(all="ignore"):
            self.function(*arguments)

    @cached_property
    def _dispatcher(self) -> Any:
        dispatcher = cuda.jit(self.function, lto=False, launch_bounds=(self.threads, self.resident))
        with suppress(RuntimeError):  # No folder is writable: compile in each process.
            dispatcher.enable_caching()
            tie_to_package(dispatcher._cache)
        return dispatcher


def kernel(
    threads: int = THREADS, shared_bytes: int = BLOCK_BYTES, resident: int = 4
) -> Callable[[Callable[..., None]], Kernel]:
    return partial(Kernel, threads=threads, shared_bytes=shared_bytes, resident=resident)
