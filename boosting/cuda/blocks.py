"""What a block's threads do together. All of them must make each call, and all get its result.

`shared` is int64, two for each thread. It must not be in use on entry, and is free on return.
"""

from typing import Any

import numpy as np

from boosting.arrays import Array
from boosting.cuda.simt import atomic_add, barrier, device, thread, threads
from boosting.jit.intrinsics import widen

LARGEST = 2**63 - 1


@device
def bits_of(value: float) -> Any:
    return np.float64(value).view(np.int64)


@device
def float_of(bits: int) -> Any:
    return widen(bits).view(np.float64)


@device
def in_order(bits: int) -> int:
    """From a float's bits to an integer that sorts as the float does, and back."""
    # Not `bits >> 63 & LARGEST`: for sm_60, NVVM 12.8 and 12.9 extract those bits without the sign.
    return bits ^ LARGEST if bits < 0 else bits


@device
def add_in_halves(halves: Array, low: Any, high: Any, amount: Any) -> None:
    """Add an int64 as two int32, for which shared memory has an instruction. For one thread."""
    before = atomic_add(halves, np.uint32(low), np.int32(amount))
    carry = (widen(np.uint32(before)) + widen(np.uint32(amount))) >> 32
    atomic_add(halves, np.uint32(high), np.int32((amount >> 32) + carry))


@device
def joined_halves(halves: Array, low: int, high: int) -> Any:
    return (widen(halves[np.uint32(high)]) << 32) + widen(np.uint32(halves[np.uint32(low)]))


@device
def scan(shared: Array, value: int) -> tuple[int, int]:
    """The sum over the threads before this one, and over all."""
    me, source, total, step = thread(), widen(0), widen(value), 1
    shared[me] = total
    barrier()
    while step < threads():
        if me >= step:
            total += shared[source + me - step]
        source = threads() - source
        shared[source + me] = total
        barrier()
        step *= 2
    whole = shared[source + threads() - 1]
    barrier()
    return total - value, whole


@device
def float_sum(shared: Array, value: float) -> Any:
    """Added in a fixed order."""
    me, half = thread(), threads() >> 1
    shared[me] = bits_of(value)
    barrier()
    while half:
        if me < half:
            shared[me] = bits_of(float_of(shared[me]) + float_of(shared[me + half]))
        barrier()
        half >>= 1
    total = float_of(shared[0])
    barrier()
    return total


@device
def beats(score: float, rank: int, other_score: float, other_rank: int) -> bool:
    return score > other_score or (score == other_score and rank < other_rank)


@device
def best(shared: Array, score: float, rank: int) -> tuple[float, int]:
    """The highest score, and the lowest rank that has it."""
    me, ranks, half = thread(), threads(), threads() >> 1
    shared[me], shared[ranks + me] = bits_of(score), rank
    barrier()
    while half:
        if me < half:
            rival, rival_rank = shared[me + half], shared[ranks + me + half]
            if beats(float_of(rival), rival_rank, float_of(shared[me]), shared[ranks + me]):
                shared[me], shared[ranks + me] = rival, rival_rank
        barrier()
        half >>= 1
    winner = float_of(shared[0]), shared[ranks]
    barrier()
    return winner


@device
def broadcast(shared: Array, value: int) -> Any:
    """Thread 0's value."""
    if thread() == 0:
        shared[0] = value
    barrier()
    result = shared[0]
    barrier()
    return result


@device
def sort(keys: Array, count: int) -> None:
    """Upward, by a bitonic network. Every exchange moves the larger key up, so those with a
    partner past the end can be left out."""
    barrier()
    run = 1
    while run < count:
        stride = run
        while stride:
            for low in range(thread(), count, threads()):
                high = low ^ (2 * run - 1 if stride == run else stride)
                if low < high and high < count and keys[low] > keys[high]:
                    keys[low], keys[high] = keys[high], keys[low]
            barrier()
            stride >>= 1
        run *= 2


@device
def count_up_to(values: Array, start: int, stop: int, limit: Any) -> int:
    """How many of the rising `values[start:stop]` are at most `limit`. For one thread alone."""
    low, high = widen(start), widen(stop)
    while low < high:
        middle = (low + high) >> 1
        if values[middle] <= limit:
            low = middle + 1
        else:
            high = middle
    return low - start
