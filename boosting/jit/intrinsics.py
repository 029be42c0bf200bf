"""Scalar machine instructions that Numba does not expose: pointers, bit counts and atomics."""

import os
import platform
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from boosting.jit.contexts import define

Pointer = Any  # Indexed like a flat array, without the test for a negative index.

# In a kernel, `int` would keep a narrow or unsigned integer's type.
widen: Callable[[Any], Any] = np.int64

_INT32 = ir.IntType(32)


def instruction(describe: Callable[..., Any]) -> Any:
    """An intrinsic from `describe(*types) -> (result type, emit(context, builder, *values))`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, emit = describe(*signature.args)
        value = emit(context, builder, *values)
        return context.get_dummy_value() if result == types.none else value

    @wraps(describe)
    def name(*_: Any) -> None:
        raise NotImplementedError(f"only compiled code can call {describe.__name__}")

    define(name, lambda *kinds: describe(*kinds)[0](*kinds), lower)
    return name


def call_llvm(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Call the overload of `llvm.<name>` for the first operand's type."""
    kind = operands[0].type
    if isinstance(kind, ir.VectorType):
        suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    else:
        suffix = "p0" if isinstance(kind, ir.PointerType) else kind.intrinsic_name
    prototype = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.{suffix}")
    return builder.call(function, operands)


def element_address(
    context: Any, builder: Any, memory: Any, base: Any, index: Any, offset: Any
) -> Any:
    if isinstance(memory, types.Array):
        base = context.make_array(memory)(context, builder, base).data
    return builder.gep(base, [context.cast(builder, offset, index, types.intp)], inbounds=True)


@instruction
def pointer(memory: Any, index: Any) -> Any:
    """A pointer to flat position `index` of a contiguous array, or of another pointer."""

    def emit(context: Any, builder: Any, base: Any, offset: Any) -> Any:
        return element_address(context, builder, memory, base, index, offset)

    return types.CPointer(memory.dtype), emit


@instruction
def row_of(array: Any, index: Any) -> Any:
    """A pointer to `array[index]`."""

    def emit(context: Any, builder: Any, whole: Any, number: Any) -> Any:
        parts = context.make_array(array)(context, builder, whole)
        stride = builder.extract_value(parts.strides, 0)
        offset = builder.mul(context.cast(builder, number, index, types.intp), stride)
        address = builder.gep(builder.bitcast(parts.data, cgutils.voidptr_t), [offset])
        return builder.bitcast(address, parts.data.type)

    return types.CPointer(array.dtype), emit


@instruction
def record_at(memory: Any, index: Any) -> Any:
    """`memory[index]` for a pointer to records, which Numba cannot index by itself."""

    def emit(context: Any, builder: Any, base: Any, offset: Any) -> Any:
        return element_address(context, builder, memory, base, index, offset)

    return memory.dtype, emit


@instruction
def pointer_as(memory: Any, dtype: Any) -> Any:
    """The same address, read as another type."""
    result = types.CPointer(dtype.instance_type)
    return result, lambda context, b, base, _: b.bitcast(base, context.get_value_type(result))


@instruction
def stack_array(dtype: Any, size: Any) -> Any:
    """A pointer to `size` (a constant) uninitialised elements that live until the return."""
    count = size.literal_value

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(context.get_data_type(dtype.instance_type), count)
        memory.align = 64
        return memory

    return types.CPointer(dtype.instance_type), emit


@instruction
def prefetch(memory: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, base: Any, offset: Any) -> None:
        address = element_address(context, builder, memory, base, index, offset)
        read, keep_close, data = _INT32(0), _INT32(3), _INT32(1)
        byte = builder.bitcast(address, cgutils.voidptr_t)
        call_llvm(builder, "prefetch", ir.VoidType(), byte, read, keep_close, data)

    return types.none, emit


@instruction
def count_bits(word: Any) -> Any:
    return types.int64, lambda _, builder, bits: call_llvm(builder, "ctpop", bits.type, bits)


@instruction
def lowest_bit(word: Any) -> Any:
    """The position of an int64's lowest set bit; 64 for zero."""
    return types.int64, lambda _, b, bits: call_llvm(b, "cttz", bits.type, bits, cgutils.false_bit)


@instruction
def atomic_read(address: Any) -> Any:
    return types.int64, lambda _, builder, at: builder.load_atomic(at, "acquire", 8)


@instruction
def atomic_add(address: Any, amount: Any) -> Any:
    """Add to an int64, and return its former value."""
    return types.int64, lambda _, builder, at, value: builder.atomic_rmw(
        "add", at, value, "acq_rel"
    )


@instruction
def atomic_replace(address: Any, expected: Any, new: Any) -> Any:
    """Write `new` if the int64 still holds `expected`, and say whether it did."""

    def emit(_: Any, builder: Any, at: Any, old: Any, value: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(at, old, value, "acq_rel", "acquire"), 1)

    return types.boolean, emit


@instruction
def yield_core() -> Any:
    """Let another thread that is ready run on this core."""

    def emit(_: Any, builder: Any) -> None:
        if os.name == "posix":
            prototype = ir.FunctionType(_INT32, [])
            builder.call(
                cgutils.get_or_insert_function(builder.module, prototype, "sched_yield"), []
            )

    return types.none, emit


@instruction
def pause() -> Any:
    """Tell the core that this is a waiting loop, so that its sibling thread runs faster."""

    def emit(_: Any, builder: Any) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            prototype = ir.FunctionType(ir.VoidType(), [])
            name = "llvm.x86.sse2.pause"
            builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), [])

    return types.none, emit
