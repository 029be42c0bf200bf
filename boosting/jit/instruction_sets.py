"""What differs between instruction sets. Each primitive gives the same result on all of them."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, config

from boosting.jit.compiler import inline
from boosting.jit.intrinsics import call_llvm, instruction
from boosting.jit.vectors import Vector, concatenated, load, selected

_given = config.CPU_FEATURES
FEATURES = set((codegen.get_host_cpu_features() if _given is None else _given).split(","))
HAS_MASKS = "+avx512bw" in FEATURES  # A blend by a mask of bits is one instruction ...
CAN_COMPRESS = "+avx512vbmi2" in FEATURES  # ... and so is `compress` of 64 bytes.
INT32_LANES = 16 if "+avx512f" in FEATURES else 8  # For a loop that needs most of the registers.

# The instruction that looks bytes up in a table of 16, and how many it takes at once.
_BYTE_SHUFFLES = {
    "+avx512bw": ("x86.avx512.pshuf.b.512", 64),
    "+avx2": ("x86.avx2.pshuf.b", 32),
    "+ssse3": ("x86.ssse3.pshuf.b.128", 16),
    "+neon": ("aarch64.neon.tbl1.v16i8", 16),
}


@instruction
def look_up(table: Any, indices: Any) -> Any:
    """Lane `i` takes `table[indices[i]]`, for a table of 16 bytes and 64 indices below 16."""
    name, width = next((v for k, v in _BYTE_SHUFFLES.items() if k in FEATURES), ("", 1))

    def emit(_: Any, builder: Any, entries: Any, places: Any) -> Any:
        def shuffle(repeated: Any, part: Any) -> Any:
            if not name:
                entry = builder.extract_element(entries, builder.bitcast(part, cgutils.int8_t))
                return builder.bitcast(entry, part.type)
            prototype = ir.FunctionType(part.type, [part.type] * 2)
            function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}")
            return builder.call(function, [repeated, part])

        repeated = selected(builder, entries, [place % 16 for place in range(width)])
        spans = (range(first, first + width) for first in range(0, indices.lanes, width))
        return concatenated(
            builder, [shuffle(repeated, selected(builder, places, s)) for s in spans]
        )

    return indices, emit


_SET_BITS = np.argsort(np.arange(256)[:, None] >> np.arange(8) & 1 ^ 1, kind="stable").astype("u1")


@inline
def set_bits(byte: int) -> Vector:
    """The positions of a byte's set bits, in the first of eight lanes."""
    return load(_SET_BITS, 8 * byte, 8)


@instruction
def compress(vector: Any, mask: Any) -> Any:
    """The lanes where `mask` holds, moved to the front."""

    def emit(_: Any, builder: Any, value: Any, chosen: Any) -> Any:
        return call_llvm(builder, "experimental.vector.compress", value.type, value, chosen, value)

    return vector, emit
