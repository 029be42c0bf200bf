"""The CPU's own formulas, as device functions. Only what they are built from is replaced."""

import math
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from boosting.cuda.simt import SIMULATED, device
from boosting.growers import fixed_point, gain, line_search, params, sampling
from boosting.growers.hist import workspace
from boosting.jit import vectors
from boosting.objectives import derivatives as losses
from boosting.objectives import lambdamart
from boosting.trees import predictor


@device
def _where(condition: bool, chosen: Any, other: Any) -> Any:
    return chosen if condition else other


@device
def _reinterpret(value: Any, dtype: Any) -> Any:
    return value.view(dtype)


@device
def _square_root(value: float) -> Any:
    return np.float64(math.sqrt(value))


_DEVICE_FORMS = {
    id(vectors.where): _where,
    id(vectors.reinterpret): _reinterpret,
    id(vectors.square_root): _square_root,
}
_MACHINE_TYPES = {int: np.int64, float: np.float64}


@cache
def _port(function: Any) -> Callable[..., Any]:
    """The same code, in which each function that it calls is ported too."""
    scope = dict(function.__globals__)
    for name in scope.keys() & set(function.__code__.co_names):
        if id(scope[name]) in _DEVICE_FORMS:
            scope[name] = _DEVICE_FORMS[id(scope[name])]
        elif isinstance(scope[name], FunctionType):
            scope[name] = _port(scope[name])
    ported = FunctionType(function.__code__, scope)
    if not SIMULATED:
        return device(ported)
    # Python's own numbers neither wrap around nor divide by zero.
    return lambda *given: ported(*(_MACHINE_TYPES.get(type(x), lambda x: x)(x) for x in given))


exp = _port(losses.exp)
derivatives = _port(losses.derivatives)
softmax_derivatives = _port(losses.softmax_derivatives)
pair_derivatives = _port(lambdamart.pair_derivatives)
query_factor = _port(lambdamart.query_factor)

leaf_value = _port(gain.leaf_value)
leaf_score = _port(gain.leaf_score)
split_score = _port(gain.split_score)
gain_of = _port(gain.gain_of)
child_bounds = _port(gain.child_bounds)
is_worthwhile = _port(params.is_worthwhile)
penalty_of = _port(workspace.penalty_of)
output_of = _port(workspace.output_of)

derive = _port(sampling.derive)
tree_key = _port(sampling.tree_key)
is_sampled = _port(sampling.is_sampled)
keep_fraction = _port(sampling.keep_fraction)
node_features = _port(sampling.node_features)

read_cells = _port(fixed_point.read_cells)
units_for = _port(fixed_point.units_for)
dither = _port(fixed_point.dither)
round_units = _port(fixed_point.round_units)
is_faint = _port(fixed_point.is_faint)
is_starved = _port(fixed_point.is_starved)
go_wide = _port(fixed_point.go_wide)
pack_remainders = _port(fixed_point.pack_remainders)
unpack_remainders = _port(fixed_point.unpack_remainders)
widened = _port(fixed_point.widened)
fill_branches = _port(line_search.fill_branches.py_func)  # type: ignore[attr-defined]
goes_left = _port(predictor.goes_left)
