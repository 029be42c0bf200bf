"""Named tuples by address. By value, a tuple of thirty arrays is copied on every call."""

from typing import Any

import numpy as np
from numba import typeof
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, unbox

from boosting.arrays import Array
from boosting.jit.compiler import kernel
from boosting.jit.intrinsics import instruction, pointer


class ReferenceType(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target.instance_class.__name__}")

    @property
    def key(self) -> Any:
        return self.target

    @property
    def mangling_args(self) -> Any:
        return "Reference", (self.target,)


@register_model(ReferenceType)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: ReferenceType) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@instruction
def reference(value: Any) -> Any:
    """Stands for a named tuple, in reading its fields, until the calling function returns."""
    if isinstance(value, ReferenceType):
        return value, lambda _, __, address: address
    return ReferenceType(value), lambda _, builder, whole: cgutils.alloca_once_value(builder, whole)


class Pinned:
    """A named tuple that Python gives to kernels again and again. They get a reference to it.

    Numba would otherwise unpack each of its arrays at every call, which takes longer than a small
    table's whole round.
    """

    def __init__(self, value: Any) -> None:
        self.value, kind = value, typeof(value)
        self._numba_type_ = ReferenceType(kind)
        self._memory = np.empty(_words_for(value), np.int64)
        self.address = _pin(value, self._memory)


def _words_for(value: Any) -> int:
    """Numba holds an array as five words, its shape and its strides."""
    if isinstance(value, tuple):
        return sum(map(_words_for, value))
    return 5 + 2 * value.ndim if isinstance(value, np.ndarray) else 1


@instruction
def _write(value: Any, memory: Any) -> Any:
    def emit(context: Any, builder: Any, whole: Any, address: Any) -> Any:
        builder.store(whole, builder.bitcast(address, whole.type.as_pointer()))
        return builder.ptrtoint(address, context.get_value_type(types.intp))

    return types.intp, emit


@kernel
def _pin(value: Any, memory: Array) -> Any:
    return _write(value, pointer(memory, 0))


@unbox(ReferenceType)
def _unbox_pinned(kind: ReferenceType, pinned: Any, c: Any) -> Any:
    number = c.pyapi.object_getattr_string(pinned, "address")
    address = c.pyapi.long_as_voidptr(number)
    c.pyapi.decref(number)
    return NativeValue(c.builder.bitcast(address, c.context.get_value_type(kind)))


def _field_type(kind: ReferenceType, name: str) -> Any:
    field = kind.target[kind.target.fields.index(name)]
    return ReferenceType(field) if isinstance(field, types.BaseNamedTuple) else field


@infer_getattr
class _Fields(AttributeTemplate):
    key = ReferenceType

    def generic_resolve(self, kind: ReferenceType, name: str) -> Any:
        return _field_type(kind, name) if name in kind.target.fields else None


@lower_getattr_generic(ReferenceType)
def _read_field(context: Any, builder: Any, kind: ReferenceType, address: Any, name: str) -> Any:
    place = kind.target.fields.index(name)
    field = builder.gep(address, [cgutils.int32_t(0), cgutils.int32_t(place)], inbounds=True)
    return field if isinstance(_field_type(kind, name), ReferenceType) else builder.load(field)
