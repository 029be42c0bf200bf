"""The range primitive: a source sorted once by key and time, and a slice of it for each row."""

from typing import NamedTuple

import numpy as np

from features._core.compiler import inline, kernel
from features._core.results import check_size
from features._core.threads import in_chunks, in_parallel
from features._ranges.matching import Keys

POSITION = np.int32  # Most steps are bound by memory traffic, which narrow positions halve.
_SHORT_RUN = 16  # Sorted by insertion.


class Ranges(NamedTuple):
    rows: np.ndarray  # The source's rows, by key and then by time.
    times: np.ndarray  # Those rows' times; empty if they are sorted by key alone.
    starts: np.ndarray  # Where each key's rows begin, and at last where they all end.
    keys: np.ndarray  # For each range: its key, its first position, and the one past its last.
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(
        cls, keys: Keys, times: np.ndarray | None = None, ties: np.ndarray | None = None
    ) -> "Ranges":
        """Each table row's whole key. A source row whose time is missing is left out."""
        if len(keys.source) >= (most := np.iinfo(POSITION).max):
            raise ValueError(f"a source in memory must have fewer than {most:,} rows")
        rows, starts = _sort_by_key(keys.source, keys.size, np.empty(0) if times is None else times)
        ordered = np.empty(0)
        for order in (ties, times):
            if order is not None and times is not None:
                ordered = _sort_each_key(rows, starts, order)
        low, high = in_parallel(lambda ends: _gather(ends, keys.table), [starts[:-1], starts[1:]])
        return cls(rows, ordered, starts, keys.table, low, high)

    @property
    def sizes(self) -> np.ndarray:
        return np.asarray(np.subtract(self.high, self.low, dtype=np.int64))

    def before(self, ends: np.ndarray) -> "Ranges":
        """Only the rows strictly before each range's end; none where that is missing."""
        return self._replace(high=self._search(ends, 0.0, self.low))

    def since(self, beginnings: np.ndarray, shift: float) -> "Ranges":
        """Only the rows at or after `beginnings - shift`."""
        return self._replace(low=self._search(beginnings, shift, self.high))

    def keeping(self, kept: np.ndarray) -> "Ranges":
        """Only the rows in a mask over `rows`."""
        moved = np.concatenate([[0], np.cumsum(kept)], dtype=POSITION)
        times = self.times[kept] if len(self.times) else self.times
        return Ranges(
            self.rows[kept], times, moved[self.starts], self.keys, moved[self.low], moved[self.high]
        )

    def rows_at(self, positions: np.ndarray) -> np.ndarray:
        """A source row for each range, or -1 if the range is empty."""
        rows = self.rows.take(positions, mode="clip") if len(self.rows) else positions.copy()
        rows[self.high == self.low] = -1
        return rows

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Every (range, source row in it), range by range."""
        sizes = self.sizes
        total = int(sizes.sum())
        check_size("pairing each row with its children", total, 3, "narrow them with `where`", 8)
        positions = np.arange(total) + np.repeat(self.high - np.cumsum(sizes), sizes)
        return np.repeat(np.arange(len(sizes)), sizes), self.rows[positions]

    def _search(self, bounds: np.ndarray, shift: float, if_missing: np.ndarray) -> np.ndarray:
        found = np.empty_like(if_missing)

        def work(chunk: slice) -> None:
            own = self._replace(keys=self.keys[chunk], low=self.low[chunk], high=self.high[chunk])
            _search(own, bounds[chunk], shift, if_missing[chunk], found[chunk])

        in_chunks(work, len(found))
        return found


@inline
def _first_from(times: np.ndarray, low: int, high: int, bound: float, guess: int) -> int:
    """The first position in [low, high) whose time is at least `bound`, or else `high`.

    Tables mostly run forward in time, so a key's last answer is a good `guess` at its next.
    Unsigned positions spare Numba its check for negative ones.
    """
    if low <= guess < high and times[np.uint64(guess)] < bound:
        low = guess + 1
        if low == high or times[np.uint64(low)] >= bound:
            return low
    elif low <= guess < high and (guess == low or times[np.uint64(guess - 1)] < bound):
        return guess
    while low < high:
        middle = (low + high) >> 1
        below = times[np.uint64(middle)] < bound
        low, high = (middle + 1 if below else low), (high if below else middle)
    return low


@kernel
def _search(
    ranges: Ranges, bounds: np.ndarray, shift: float, if_missing: np.ndarray, found: np.ndarray
) -> None:
    _, times, starts, keys, low, high = ranges
    recent = starts.copy()
    for row in range(len(keys)):
        key, bound = np.uint32(keys[row]), bounds[row] - shift
        if np.isnan(bound):
            found[row] = if_missing[row]
        else:
            found[row] = recent[key] = _first_from(times, low[row], high[row], bound, recent[key])


@kernel
def find_exactly(
    events: Ranges,
    known: np.ndarray,
    wanted: np.ndarray,
    shift: float,
    cutoffs: np.ndarray,
    rows: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> int:
    """Fill in the first source row at each `wanted - shift`, and its range if there is room.

    Returns a source row that shares its time with another, or -1.
    """
    order, times, starts, keys = events.rows, events.times, events.starts, events.keys
    recent, several = starts.copy(), -1
    for row in range(len(keys)):
        key, time = np.uint32(keys[row]), wanted[row] - shift
        last = starts[key + 1]
        begin = end = recent[key] = _first_from(times, starts[key], last, time, recent[key])
        if begin < last and times[np.uint64(begin)] == time:
            end += 1
            if end < last and times[np.uint64(end)] == time:
                end = _first_from(times, end, last, np.nextafter(time, np.inf), end)
            if len(cutoffs) and not known[np.uint64(end - 1)] < cutoffs[row]:
                end = _first_from(known, begin, end, cutoffs[row], begin)
            if end - begin > 1:
                several = order[begin]
        rows[row] = order[np.uint64(begin)] if end > begin else -1
        if len(low):
            low[row], high[row] = begin, end
    return several


@kernel
def _sort_by_key(codes: np.ndarray, size: int, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort of the rows that have a key, and a time if there are times."""
    # A run of one key is counted in a register, or each row would wait for the last one's store.
    starts, key, count = np.zeros(size + 2, POSITION), 0, 0
    for row in range(len(codes)):
        if codes[row] >= 0 and not (len(times) and np.isnan(times[row])):
            if codes[row] != key:
                starts[key + 2] += count
                key, count = codes[row], 0
            count += 1
    starts[key + 2] += count
    for key in range(size):
        starts[key + 2] += starts[key + 1]
    rows, key, place = np.empty(starts[-1], POSITION), 0, 0
    for row in range(len(codes)):
        if codes[row] >= 0 and not (len(times) and np.isnan(times[row])):
            if codes[row] != key:
                starts[key + 1] = place
                key, place = codes[row], starts[codes[row] + 1]
            rows[np.uint64(place)] = row
            place += 1
    starts[key + 1] = place
    return rows, starts[:-1]


@kernel
def _gather(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """NumPy would first copy the keys to a wider type."""
    found = np.empty(len(keys), values.dtype)
    for row in range(len(keys)):
        found[row] = values[np.uint32(keys[row])]
    return found


def _sort_each_key(rows: np.ndarray, starts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Sort `rows` in place, stably and with missing times last, and give their times."""
    ordered = np.empty(len(rows))

    def work(chunk: slice) -> None:
        first, last = np.searchsorted(starts, [chunk.start, chunk.stop])
        _sort_by_time(rows, starts[first : last + 1], times, ordered)

    in_chunks(work, len(rows))
    return ordered


@kernel
def _sort_by_time(
    rows: np.ndarray, starts: np.ndarray, times: np.ndarray, ordered: np.ndarray
) -> None:
    spare_rows, spare_times = np.empty(0, POSITION), np.empty(0)
    for key in range(len(starts) - 1):
        start, end, in_order = starts[key], starts[key + 1], True
        for position in range(start, end):
            time = times[rows[position]]
            ordered[position] = np.inf if np.isnan(time) else time
        for position in range(start + 1, end):
            in_order &= ordered[position - 1] <= ordered[position]
        if not in_order:
            if end - start > len(spare_rows):
                spare_rows, spare_times = np.empty(end - start, POSITION), np.empty(end - start)
            _merge_sort(rows[start:end], ordered[start:end], spare_rows, spare_times)


@inline
def _merge_sort(
    rows: np.ndarray, times: np.ndarray, spare_rows: np.ndarray, spare_times: np.ndarray
) -> None:
    """Numba's own stable sort takes over a second to compile, and allocates for each key."""
    for at in range(len(rows)):
        row, time, place = rows[at], times[at], at
        while place % _SHORT_RUN and time < times[place - 1]:
            rows[place], times[place] = rows[place - 1], times[place - 1]
            place -= 1
        rows[place], times[place] = row, time
    width = _SHORT_RUN
    while width < len(rows):
        for first in range(0, len(rows) - width, 2 * width):
            for at in range(width):
                spare_rows[at], spare_times[at] = rows[first + at], times[first + at]
            left, right, end = 0, first + width, min(first + 2 * width, len(rows))
            while left < width:
                place = left + right - width
                if right < end and times[right] < spare_times[left]:
                    rows[place], times[place] = rows[right], times[right]
                    right += 1
                else:
                    rows[place], times[place] = spare_rows[left], spare_times[left]
                    left += 1
        width *= 2
