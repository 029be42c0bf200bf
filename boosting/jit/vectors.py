"""A SIMD vector type for kernels, with Python's operators; scalars broadcast to every lane.

Everything lowers to portable LLVM IR, which becomes AVX-512, AVX2 or NEON as the machine allows.
"""

import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from boosting.jit.intrinsics import call_llvm, element_address, instruction

Vector = Any  # In annotations: a vector, or a scalar where the function serves both.


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


def _first_vector(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def selected(builder: Any, value: Any, lanes: Sequence[int], other: Any = None) -> Any:
    """The IR of a vector of these lanes of `value`, whose numbers run on into `other`."""
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(value, value if other is None else other, order)


def concatenated(builder: Any, parts: Sequence[Any]) -> Any:
    """The IR of one vector made of 1, 2, 4, ... like ones."""
    if len(parts) == 1:
        return parts[0]
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    low, high = (concatenated(builder, half) for half in halves)
    return selected(builder, low, range(2 * low.type.count), high)


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> Any:
    if isinstance(kind, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(target), None)
    scalar = context.cast(builder, value, kind, target.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return selected(builder, first, [0] * target.lanes)


def _define(function: Any, emit: Any, compares: bool = False) -> None:
    """Give `function` a meaning on vectors; `emit(builder, element type, *operands)` is its IR."""

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            vector = _first_vector(kinds)
            if vector and all(k == vector or isinstance(k, types.Number) for k in kinds):
                result = VectorType(types.boolean, vector.lanes) if compares else vector
                return signature(result, *kinds)
            return None

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        vector = _first_vector(call.args)
        pairs = zip(values, call.args, strict=True)
        operands = [_broadcast(context, builder, value, kind, vector) for value, kind in pairs]
        return emit(builder, vector.dtype, *operands)

    lower_builtin(function, VectorType)(lower)
    for kinds in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(name: str, on_floats: str, on_integers: str) -> None:
    def emit(builder: Any, dtype: Any, *operands: Any) -> Any:
        chosen = on_floats if isinstance(dtype, types.Float) else on_integers
        return getattr(builder, chosen)(*operands)

    for variant in name, "i" + name.rstrip("_"):
        if hasattr(operator, variant):
            _define(getattr(operator, variant), emit)


def _compare(builder: Any, dtype: Any, symbol: str, left: Any, right: Any) -> Any:
    if isinstance(dtype, types.Float):
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    else:
        compare = builder.icmp_signed if dtype.signed else builder.icmp_unsigned
    return compare(symbol, left, right)


def _comparison(function: Any, symbol: str) -> None:
    _define(function, lambda b, dtype, x, y: _compare(b, dtype, symbol, x, y), compares=True)


_arithmetic("add", "fadd", "add")
_arithmetic("sub", "fsub", "sub")
_arithmetic("mul", "fmul", "mul")
_arithmetic("truediv", "fdiv", "sdiv")
_arithmetic("neg", "fneg", "neg")
_arithmetic("and_", "and_", "and_")
_arithmetic("or_", "or_", "or_")
_arithmetic("xor", "xor", "xor")
_arithmetic("invert", "not_", "not_")
_arithmetic("lshift", "shl", "shl")
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.gt, ">")
_comparison(operator.ge, ">=")
_comparison(operator.eq, "==")
_comparison(operator.ne, "!=")
_define(operator.rshift, lambda b, dtype, x, y: b.ashr(x, y) if dtype.signed else b.lshr(x, y))
_define(abs, lambda b, dtype, x: call_llvm(b, "fabs", x.type, x))
_define(max, lambda b, dtype, x, y: b.select(_compare(b, dtype, ">", x, y), x, y))
_define(min, lambda b, dtype, x, y: b.select(_compare(b, dtype, "<", x, y), x, y))


@instruction
def load(memory: Any, index: Any, lanes: Any) -> Any:
    """`lanes` (a constant) elements of an array or pointer, from flat position `index`."""
    vector = VectorType(memory.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, base: Any, offset: Any, _: Any) -> Any:
        address = element_address(context, builder, memory, base, index, offset)
        pointer = builder.bitcast(address, context.get_value_type(vector).as_pointer())
        return builder.load(pointer, align=1)

    return vector, emit


@instruction
def store(memory: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, base: Any, offset: Any, value: Any) -> None:
        address = element_address(context, builder, memory, base, index, offset)
        builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)

    return types.none, emit


@instruction
def vector_pointer(memory: Any, lanes: Any) -> Any:
    """A pointer whose elements are vectors. The address must be a multiple of their size."""
    result = types.CPointer(VectorType(memory.dtype, lanes.literal_value))
    return result, lambda context, b, base, _: b.bitcast(base, context.get_value_type(result))


@instruction
def splat(scalar: Any, lanes: Any) -> Any:
    vector = VectorType(types.unliteral(scalar), lanes.literal_value)
    return vector, lambda context, b, value, _: _broadcast(context, b, value, scalar, vector)


@instruction
def lane_numbers(dtype: Any, lanes: Any) -> Any:
    """The vector 0, 1, 2, ..."""
    vector = VectorType(dtype.instance_type, lanes.literal_value)
    numbers = list(range(vector.lanes))
    return vector, lambda context, *_: ir.Constant(context.get_value_type(vector), numbers)


@instruction
def lane(vector: Any, index: Any) -> Any:
    return vector.dtype, lambda _, builder, value, at: builder.extract_element(value, at)


@instruction
def lane_sum(vector: Any) -> Any:
    """The sum of an integer vector's lanes."""
    return vector.dtype, lambda _, b, v: call_llvm(b, "vector.reduce.add", v.type.element, v)


@instruction
def swap_lanes(vector: Any, pattern: Any) -> Any:
    """Lane `i` takes the value of lane `i ^ pattern`, for a constant pattern."""
    sources = [lane ^ pattern.literal_value for lane in range(vector.lanes)]
    return vector, lambda _, builder, value, __: selected(builder, value, sources)


@instruction
def first_lanes(vector: Any, lanes: Any) -> Any:
    result = VectorType(vector.dtype, lanes.literal_value)
    return result, lambda _, builder, value, __: selected(builder, value, range(result.lanes))


@instruction
def join(first: Any, second: Any) -> Any:
    """One vector with the lanes of both."""
    return VectorType(first.dtype, 2 * first.lanes), lambda _, b, *both: concatenated(b, both)


@instruction
def from_halves(low: Any, high: Any) -> Any:
    """The int64s whose halves have the bits of these 32-bit lanes."""
    result = VectorType(types.int64, low.lanes)
    lanes = [lane // 2 + lane % 2 * low.lanes for lane in range(2 * low.lanes)]

    def emit(context: Any, builder: Any, first: Any, second: Any) -> Any:
        return builder.bitcast(
            selected(builder, first, lanes, second), context.get_value_type(result)
        )

    return result, emit


@instruction
def largest_lane(vector: Any) -> Any:
    """Of a vector of signed integers."""
    return vector.dtype, lambda _, b, v: call_llvm(b, "vector.reduce.smax", v.type.element, v)


@instruction
def where(mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` where `mask` holds, else `other`; for scalars too."""
    result = _first_vector([chosen, other]) or types.unliteral(chosen)
    if isinstance(mask, VectorType) and not isinstance(result, VectorType):
        result = VectorType(result, mask.lanes)

    def emit(context: Any, builder: Any, condition: Any, yes: Any, no: Any) -> Any:
        if isinstance(result, VectorType):
            yes = _broadcast(context, builder, yes, chosen, result)
            no = _broadcast(context, builder, no, other, result)
        return builder.select(condition, yes, no)

    return result, emit


@instruction
def to_bits(mask: Any) -> Any:
    """A mask of up to 64 lanes as an int64, lane 0 in the lowest bit."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64, emit


@instruction
def from_bits(word: Any, lanes: Any) -> Any:
    """The mask held in the lowest `lanes` bits of an integer."""
    mask = VectorType(types.boolean, lanes.literal_value)

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        low = builder.trunc(value, ir.IntType(mask.lanes))
        return builder.bitcast(low, context.get_value_type(mask))

    return mask, emit


@instruction
def convert(vector: Any, dtype: Any) -> Any:
    """Each lane's value in another type. Floats round toward zero."""
    source, target = vector.dtype, dtype.instance_type
    widens = target.bitwidth > source.bitwidth
    if source == target:
        name = "bitcast"
    elif isinstance(source, types.Float):
        to_float = "fpext" if widens else "fptrunc"
        name = to_float if isinstance(target, types.Float) else "fptosi"
    elif isinstance(target, types.Float):
        name = "sitofp"
    else:
        name = ("sext" if source.signed else "zext") if widens else "trunc"
    result = VectorType(target, vector.lanes)
    return result, lambda context, b, v, _: getattr(b, name)(v, context.get_value_type(result))


@instruction
def reinterpret(value: Any, dtype: Any) -> Any:
    """The same bits as another type of the same width; for scalars too."""
    result = dtype.instance_type
    if isinstance(value, VectorType):
        result = VectorType(result, value.lanes)
    return result, lambda context, b, bits, _: b.bitcast(bits, context.get_value_type(result))


@instruction
def truncate(value: Any) -> Any:
    return value, lambda _, builder, x: call_llvm(builder, "trunc", x.type, x)


@instruction
def nearest_int32(vector: Any) -> Any:
    result = VectorType(types.int32, vector.lanes)
    return result, lambda context, b, x: b.fptosi(
        call_llvm(b, "rint", x.type, x), context.get_value_type(result)
    )


@instruction
def square_root(value: Any) -> Any:
    return value, lambda _, builder, x: call_llvm(builder, "sqrt", x.type, x)
