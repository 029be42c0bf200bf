"""Arrays on the device, and launches that find their arguments among them by name."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from boosting.arrays import Array
from boosting.cuda.simt import SIMULATED, Kernel, cuda

_BLOCKS_PER_PROCESSOR = 8
_USABLE = 0.9  # The rest of the free memory is for code, graphs and rounding up.


class Blank(NamedTuple):
    """An array that kernels write before they read it."""

    shape: tuple[int, ...]
    dtype: DTypeLike = np.int64

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


Arrays = dict[str, Array | Blank]


def free_bytes() -> float:
    context = cuda.current_context()
    if not SIMULATED:  # Numba puts off freeing what nobody holds any more.
        context.memory_manager.deallocations.clear()
    return float(_USABLE * context.get_memory_info().free)


def require_room(needed: float, what: str) -> None:
    if needed > (free := free_bytes()):
        raise ValueError(
            f"{what} needs {needed / 2**20:,.1f} MiB of GPU memory, but {free / 2**20:,.1f} MiB "
            "are free. Use device=cpu."
        )


def full_grid() -> int:
    """Enough blocks to fill the device."""
    if SIMULATED:
        return 2
    return int(_BLOCKS_PER_PROCESSOR * cuda.get_current_device().MULTIPROCESSOR_COUNT)


class Memory:
    """Copies wait for all launches before them, and launches for all copies before them."""

    def __init__(self, **settings: Any) -> None:
        """`settings` are numbers, or named tuples of them, for any kernel that names them."""
        self._named = settings
        self._lengths: dict[str, int] = {}
        self._grid = full_grid()
        self._stream = self._target = self._graph = None
        if not SIMULATED:
            from cuda.core import Device

            gpu = Device(int(cuda.get_current_device().id))
            gpu.set_current()
            self._stream = self._target = gpu.create_stream()

    def put(self, arrays: Arrays) -> None:
        """Allocate, in place of any arrays of the same names."""
        self._wait()
        self._graph = None  # It holds the old addresses.
        for name, array in arrays.items():
            self._named.pop(name, None)
            self._lengths[name] = array.shape[0]
            if isinstance(array, Blank) or not array.size:
                # An empty array would have no address, and Numba cannot pass that to a kernel.
                shape = tuple(max(1, int(size)) for size in array.shape)
                self._named[name] = cuda.device_array(shape, array.dtype)
            else:
                self._named[name] = cuda.to_device(array)
        self._wait()

    def __contains__(self, name: str) -> bool:
        return name in self._named

    def alias(self, name: str, other: str, dtype: DTypeLike | None = None) -> None:
        """Another name for an array, or for its bytes as another type."""
        array = self._named[other]
        self._named[name] = array if dtype is None else array.view(dtype)

    def discard(self, name: str) -> None:
        self._wait()
        self._named.pop(name, None)

    def close(self) -> None:
        """Free everything, once the launches that use it are over."""
        self._wait()
        self._graph, self._named = None, {}

    def length(self, name: str) -> int:
        return self._lengths[name]

    def write(self, name: str, values: Array, start: int = 0) -> None:
        """Overwrite a run of an array's elements."""
        if len(values):
            self._wait()
            self._run(name, start, len(values)).copy_to_device(np.require(values, None, ["C", "W"]))
            self._wait()  # A copy from pageable memory may return before it has arrived.

    def read_into(self, name: str, values: Array, start: int) -> None:
        """The reverse of `write`."""
        self._wait()
        self._run(name, start, len(values)).copy_to_host(values)

    def _run(self, name: str, start: int, count: int) -> Any:
        array = self._named[name]
        return array.reshape(array.size)[start : start + count]

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        if start == stop:
            return np.empty(0, self._named[name].dtype)
        self._wait()
        return np.asarray(self._named[name][start:stop].copy_to_host())

    def launch(self, kernel: Kernel, tasks: int | None = None, **given: Any) -> None:
        """`tasks` is the most blocks that can have work."""
        if tasks != 0:
            named = self._named | given
            grid = self._grid if tasks is None else min(tasks, self._grid)
            kernel.launch(grid, self._target, *(named[name] for name in kernel.parameters))

    def repeat(self, launches: Callable[[], None], times: int) -> None:
        """Replay the launches as a CUDA graph. They must be the same in every call."""
        for _ in range(times):
            if self._graph is not None:
                self._graph.launch(self._stream)
                continue
            launches()  # Any compiling and loading happens here, outside the capture.
            if self._stream is not None:
                self._capture(launches)

    def _capture(self, launches: Callable[[], None]) -> None:
        from cuda.core import Device

        with cuda.defer_cleanup():
            self._target = builder = Device().create_graph_builder().begin_building()
            try:
                launches()
            finally:
                self._target = self._stream
                builder.end_building()
        self._graph = builder.complete()

    def _wait(self) -> None:
        """For these two streams only: waiting for the device would break another's capture."""
        if self._stream is not None:
            self._stream.sync()
            cuda.default_stream().synchronize()
