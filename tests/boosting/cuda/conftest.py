"""Makes the simulator quicker and stricter, and notes what it launches."""

import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest


def _describe(argument):
    """A stand-in of the same Numba type."""
    if not hasattr(argument, "copy_to_host"):
        return argument
    assert argument.is_c_contiguous() and argument.size
    return np.zeros((1,) * argument.ndim, argument.dtype)


def _soil(array):
    """Fresh memory is not zero on a GPU."""
    array.reshape(-1).view(np.uint8)[:] = 0x5B


@pytest.fixture(scope="session", autouse=os.environ.get("NUMBA_ENABLE_CUDASIM") == "1")
def strict_simulator():
    from numba.cuda.simulator.kernelapi import FakeCUDAShared

    from boosting.cuda.simt import Kernel, cuda

    launches, launch, start_shared = {}, Kernel.launch, FakeCUDAShared.__init__

    def noting_launch(kernel, grid, stream, *arguments):
        described = tuple(map(_describe, arguments))
        kinds = tuple(getattr(each, "dtype", type(each)) for each in described)
        launches[kernel.function.__module__, kernel.function.__name__, kinds] = described
        launch(kernel, grid, stream, *arguments)

    def soiled_array(shape, dtype):
        _soil(array := np.empty(shape, dtype))
        return cuda.to_device(array)

    def soiled_shared(shared, size):
        start_shared(shared, size)
        _soil(shared._dynshared)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # The simulator polls its threads, and they wait for their turn.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Kernel, "launch", noting_launch)
        patch.setattr(cuda, "device_array", soiled_array)
        patch.setattr(FakeCUDAShared, "__init__", soiled_shared)
        yield
    sys.setswitchinterval(interval)
    if path := os.environ.get("FOLDWISE_LAUNCHES"):
        Path(path).write_bytes(pickle.dumps(launches))
