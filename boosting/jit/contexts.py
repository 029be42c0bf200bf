"""Numba's rules for typing and lowering, quicker to apply. Other code keeps Numba's own."""

import operator
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from typing import Any

from numba.core import cgutils, cpu, itanium_mangler, types, typing
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model


class _RememberingFunction(types.Function):
    """Numba tries every overload of `+` at each use, in each round of inference and in lowering."""

    def __init__(self, templates: Any) -> None:
        super().__init__(templates)
        self._signatures: dict[Any, Any] = {}

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords:
            return super().get_call_type(context, arguments, keywords)
        key = tuple(kind._code for kind in arguments)
        if key not in self._signatures:
            self._signatures[key] = super().get_call_type(context, arguments, keywords)
        return self._signatures[key]


register_model(_RememberingFunction)(models.OpaqueModel)


def _template(function: Any, describe: Callable[..., Any], lower: Callable[..., Any]) -> Any:
    class Typing(AbstractTemplate):
        key = function
        prefer_literal = True

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return None if keywords else describe(*arguments)

        def get_impl_key(self, signature: Any) -> Any:
            return lower

    lower_builtin(lower, types.VarArg(types.Any))(lower)
    return Typing


def define(function: Any, describe: Callable[..., Any], lower: Callable[..., Any]) -> None:
    """In kernels, `function` has the signature `describe(*types)` and `lower` emits its code."""
    infer_global(function, types.Function(_template(function, describe, lower)))


def _extreme(function: Any, beats: Callable[..., Any]) -> Any:
    def describe(*kinds: Any) -> Any:
        common = cpu_target.typing_context.unify_types(*map(types.unliteral, kinds))
        is_number = isinstance(common, types.Number | types.Boolean)
        return common(*[common] * len(kinds)) if is_number else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        best, *others = values
        compare = context.get_function(beats, types.boolean(*signature.args[:2]))
        for value in others:
            best = builder.select(compare(builder, (value, best)), value, best)
        return best

    return _template(function, describe, lower)


def _describe_int(kind: Any) -> Any:
    if isinstance(plain := types.unliteral(kind), types.Integer):
        return plain(plain)
    return types.intp(types.intp) if isinstance(plain, types.Float | types.Boolean) else None


# Numba compiles these from Python, to machine code, for each combination of types.
_BUILTINS = {
    min: _extreme(min, operator.lt),
    max: _extreme(max, operator.gt),
    int: _template(int, _describe_int, lambda context, builder, signature, values: values[0]),
}


def _start_range(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start, stop, step = cgutils.unpack_tuple(builder, values[0], 3)
    iterator = context.get_constant_null(signature.return_type)
    for place, field in enumerate((cgutils.alloca_once_value(builder, start), stop, step)):
        iterator = builder.insert_value(iterator, field, place)
    return iterator


def _advance_range(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    counter, stop, step = cgutils.unpack_tuple(builder, values[0], 3)
    index = builder.load(counter)
    builder.store(builder.add(index, step, flags=["nsw"]), counter)
    below, above = (builder.icmp_signed(test, index, stop) for test in "<>")
    is_valid = builder.select(builder.icmp_signed(">", step, step.type(0)), below, above)
    pair = builder.insert_value(context.get_constant_null(signature.return_type), index, 0)
    return builder.insert_value(pair, is_valid, 1)


# Numba's own loops over ranges would be a quarter of all the IR.
_LOOPS = {
    ("getiter", types.RangeType): _start_range,
    ("iternext", types.RangeIteratorType): _advance_range,
}

_remembering = cache(_RememberingFunction)
_sizes: dict[str, int] = {}


@cache
def _short_name(kind: Any) -> str:
    return sha256(itanium_mangler.mangle_type(kind).encode()).hexdigest()[:16]


class _Typing(typing.Context):
    def resolve_value_type(self, value: Any) -> Any:
        kind = super().resolve_value_type(value)
        if type(kind) is not types.Function:
            return kind
        ours = [_BUILTINS[kind.typing_key]] if kind.typing_key in _BUILTINS else []
        return _remembering((*ours, *kind.templates))


class _Lowering(cpu.CPUContext):
    def get_function(self, function: Any, signature: Any, _firstcall: bool = True) -> Any:
        if isinstance(function, str) and (lower := _LOOPS.get((function, type(signature.args[0])))):
            return lambda builder, values: lower(self, builder, signature, values)
        return super().get_function(function, signature, _firstcall)

    def mangler(self, name: str, kinds: Any, **tags: Any) -> Any:
        return super().mangler(name, [_short_name(kind) for kind in kinds], **tags)

    def get_abi_sizeof(self, kind: Any) -> Any:
        # Numba asks this for each variable, and LLVM parses a module for each answer.
        if (name := str(kind)) not in _sizes:
            _sizes[name] = super().get_abi_sizeof(kind)
        return _sizes[name]

    def pair_first(self, builder: Any, pair: Any, _: Any) -> Any:
        return builder.extract_value(pair, 0)

    def pair_second(self, builder: Any, pair: Any, _: Any) -> Any:
        return builder.extract_value(pair, 1)


def _as(kind: type, context: Any) -> Any:
    """The same registries, with other methods."""
    twin: Any = object.__new__(kind)
    vars(twin).update(vars(context))
    return twin


def quick_contexts(typing_context: Any, target_context: Any) -> tuple[Any, Any]:
    quick_typing, quick_target = _as(_Typing, typing_context), _as(_Lowering, target_context)
    quick_target.typing_context = quick_typing
    return quick_typing, quick_target
