"""LAPACK's Cholesky routines in float32, on the lower triangles of arrays in Fortran's order.

They are called through ctypes, since SciPy's own wrappers hold the GIL and folds would take turns.
"""

from ctypes import CFUNCTYPE, c_int, c_void_p, pointer
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


def factorised(gram: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """Only the upper triangle is read. The ridges are raised if rounding outweighs them."""
    factor = np.asfortranarray(np.triu(gram).T, np.float32)
    np.fill_diagonal(factor, 1 + ridges)
    failed = _call("spotrf", len(factor), factor, len(factor))
    return factorised(gram, 4 * ridges) if failed else factor


def solved(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    solution, size = np.array(right, np.float32, order="F"), len(factor)
    _call("spotrs", size, right.shape[1], factor, size, solution, size)
    return solution


def inverse(factor: np.ndarray) -> np.ndarray:
    lower = np.array(factor, np.float32, order="F")
    _call("spotri", len(lower), lower, len(lower))
    np.fill_diagonal(whole := lower + lower.T, lower.diagonal())
    return np.asarray(whole)


def _call(name: str, *arguments: int | np.ndarray) -> int:
    """With the arguments between UPLO and INFO, which is returned."""
    info = c_int()
    pointers = [
        pointer(c_int(each)) if isinstance(each, int) else each.ctypes for each in arguments
    ]
    _routine(name, len(arguments) + 2)(b"L", *pointers, pointer(info))
    return info.value


@cache
def _routine(name: str, count: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return CFUNCTYPE(None, *[c_void_p] * count)(address)
