"""The CPU's samples of columns, drawn by a whole block.

The CPU shuffles by one swap after another. But each swap's partner is a hash, so a thread can
follow any one place back through the few swaps that led to it, without making the others.
"""

from typing import NamedTuple

from boosting.arrays import Array
from boosting.cuda import simt
from boosting.cuda.formulas import kept_count, swap_partner
from boosting.cuda.simt import device
from boosting.jit.intrinsics import widen

_END = -1


class Shuffle(NamedTuple):
    """What `growers.sampling.keep_fraction` does to `items` items."""

    links: Array  # Lists of the swaps with each partner: the heads, then each swap's successor.
    key: int
    items: int
    kept: int
    moves: bool


@device
def shuffle(links: Array, items: int, fraction: float, key: int) -> Shuffle:
    """All threads must call. `links` has room for twice the items, and is not in use."""
    kept = kept_count(items, fraction) if fraction < 1 else items
    if fraction < 1:
        for place in simt.thread_range(0, items):
            links[place] = _END
        simt.barrier()
        for swap in simt.thread_range(0, kept):
            partner, head = swap_partner(key, swap, items), widen(_END)
            found = simt.compare_and_swap(links, partner, head, swap)
            while found != head:
                head = found
                found = simt.compare_and_swap(links, partner, head, swap)
            links[items + swap] = head
        simt.barrier()
    return Shuffle(links, key, items, kept, fraction < 1)


@device
def origin(shuffled: Shuffle, place: int) -> int:
    """Where the item that is kept at `place` was before. For one thread alone."""
    if not shuffled.moves:
        return place
    source = swap_partner(shuffled.key, place, shuffled.items)
    while True:
        latest, swap = _END, shuffled.links[source]
        while swap != _END:
            if swap < place:
                latest = max(latest, swap)
            swap = shuffled.links[shuffled.items + swap]
        if latest == _END:
            return source
        source = place = latest  # That swap brought the item from its own place.
