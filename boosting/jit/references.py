"""Named tuples by address. By value, a tuple of thirty arrays is copied on every call."""

from typing import Any

from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, models, register_model

from boosting.jit.intrinsics import instruction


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
    return ReferenceType(value), lambda _, builder, whole: cgutils.alloca_once_value(builder, whole)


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
