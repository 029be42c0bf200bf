"""A counter-based hash, for scalars and vectors alike."""

from boosting.jit.compiler import inline
from boosting.jit.vectors import Vector

# The constants of the SplitMix64 generator, as signed integers.
_STEP, _FIRST, _SECOND = (
    constant - 2**64 for constant in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


@inline
def derive(key: int, counter: Vector) -> Vector:
    """The 64 random bits at position `counter` of the stream `key`; also a key for a new stream."""
    bits = (counter + 1) * _STEP + key
    bits = (bits ^ ((bits >> 30) & (2**34 - 1))) * _FIRST
    bits = (bits ^ ((bits >> 27) & (2**37 - 1))) * _SECOND
    return bits ^ ((bits >> 31) & (2**33 - 1))
