"""Giving up on a trial whose learning curve will not reach the best so far."""

import math
from collections.abc import Sequence

_DOUBLINGS = 4
_FIRST_CHECK = 2**_DOUBLINGS  # rounds


def is_hopeless(losses: Sequence[float], num_round: int, to_beat: float) -> bool:
    """`losses` is the lowest loss of the folds' mean curve up to each round.

    The curve is continued a doubling of the rounds at a time. Each doubling gains at least as
    much as the last did, which flatters a curve that is levelling off. Where the gains are still
    growing, as under a small eta, they go on growing, up to a straight line. A metric of ranks
    often pauses before it improves again, so the last few doublings' mean gain is a floor.
    """
    done = len(losses)
    if done < _FIRST_CHECK or done % 4:
        return False
    quarter, half, loss = losses[done // 4 - 1], losses[done // 2 - 1], losses[-1]
    earlier, gain = quarter - half, half - loss
    growth = min(max(gain / earlier, 1.0), 2.0) if earlier > 0 else 2.0
    if (usual := (losses[done // _FIRST_CHECK - 1] - loss) / _DOUBLINGS) > gain:
        gain, growth = usual, 1.0
    while done < num_round:
        gain *= growth
        loss -= gain * min(1.0, math.log2(num_round / done))
        done *= 2
    return loss > to_beat
