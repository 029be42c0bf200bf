"""Turns the CPU's formulas into device functions. Only what they are built from is replaced."""

import builtins
import math
from collections.abc import Callable
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from boosting.cuda.simt import SIMULATED, device
from boosting.jit import vectors


@device
def _where(condition: bool, chosen: Any, other: Any) -> Any:
    return chosen if condition else other


@device
def _reinterpret(value: Any, dtype: Any) -> Any:
    return value.view(dtype)


@device
def _square_root(value: float) -> Any:
    return np.float64(math.sqrt(value))


@device
def _truncate(value: float) -> Any:
    return np.float64(np.int64(value))


@device
def _nearest_int32(value: float) -> Any:
    return np.int64((value + 1.5 * 2**52) - 1.5 * 2**52)


_DEVICE_FORMS = {
    id(vectors.truncate): _truncate,
    id(vectors.nearest_int32): _nearest_int32,
    id(vectors.where): _where,
    id(vectors.reinterpret): _reinterpret,
    id(vectors.square_root): _square_root,
}
_MACHINE_TYPES = {int: np.int64, float: np.float64}

# The elementwise functions that a metric's formula may use, for one number. `out` is ignored.
SCALAR_NUMPY = ModuleType("scalar_numpy")
vars(SCALAR_NUMPY).update(
    where=_where,
    abs=abs,
    clip=device(lambda x, low, high, out=None: min(max(x, low), high)),
    log=device(lambda x, out=None: math.log(x)),
    logical_not=device(lambda x: not x),
    maximum=max,
    minimum=min,
    **{name: getattr(np if SIMULATED else math, name) for name in ("exp", "log1p", "sqrt", "tanh")},
)


@cache
def port(function: Any, numpy: ModuleType = np) -> Callable[..., Any]:
    """The same code, in which each function that it calls is ported too, and `np` is `numpy`."""
    scope, forms = dict(function.__globals__), _DEVICE_FORMS | {id(np): numpy}
    for name in scope.keys() & set(function.__code__.co_names):
        if id(scope[name]) in forms:
            scope[name] = forms[id(scope[name])]
        elif isinstance(scope[name], FunctionType):
            scope[name] = port(scope[name], numpy)
    ported = FunctionType(function.__code__, scope)
    if not SIMULATED:
        return device(ported)
    # Python's own numbers neither wrap around nor divide by zero.
    return lambda *given: ported(*(_MACHINE_TYPES.get(type(x), lambda x: x)(x) for x in given))


def is_elementwise(function: Any) -> bool:
    """Whether it uses only `SCALAR_NUMPY`, built-ins, numbers and functions of which that holds."""
    if not isinstance(function, FunctionType) or function.__closure__:
        return False
    names = set(function.__code__.co_names) - vars(SCALAR_NUMPY).keys() - vars(builtins).keys()
    used = [function.__globals__.get(name) for name in names]
    return all(each is np or isinstance(each, int | float) or is_elementwise(each) for each in used)
