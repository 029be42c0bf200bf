"""A binary heap of numbered items. The lowest key comes out first; of equals, the lowest item."""

from typing import NamedTuple

from boosting.jit.compiler import helper, inline
from boosting.jit.intrinsics import Pointer


class Heap(NamedTuple):
    keys: Pointer  # float64
    items: Pointer  # int64


@inline
def _precedes(key: float, item: int, other_key: float, other_item: int) -> bool:
    return key < other_key or (key == other_key and item < other_item)


@helper
def push(heap: Heap, count: int, key: float, item: int) -> None:
    """Add to a heap of `count` items."""
    keys, items = heap
    place = count
    while place:
        parent = (place - 1) >> 1
        if not _precedes(key, item, keys[parent], items[parent]):
            break
        keys[place], items[place], place = keys[parent], items[parent], parent
    keys[place], items[place] = key, item


@helper
def pop(heap: Heap, count: int) -> int:
    """Remove the first of `count` items."""
    keys, items = heap
    first, last, place = items[0], count - 1, 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        if child + 1 < last:
            child += _precedes(keys[child + 1], items[child + 1], keys[child], items[child])
        if not _precedes(keys[child], items[child], keys[last], items[last]):
            break
        keys[place], items[place], place = keys[child], items[child], child
    keys[place], items[place] = keys[last], items[last]
    return first
