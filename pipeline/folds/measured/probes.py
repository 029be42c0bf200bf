"""The ways in which a row can be new, given the rows that were trained on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from pipeline.errors import listing
from pipeline.folds import lookalikes
from pipeline.folds.measured.keys import Key
from pipeline.folds.measured.sample import SIGMAS
from pipeline.folds.measured.times import Time, end_of

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of some rows, given the trained ones

_QUERIES = 1000


@dataclass(frozen=True, eq=False)
class Probe:
    novelty: Measure
    what: Callable[[float], str]  # Says what holds for the rows beyond some novelty.
    notable: float  # the least difference between two shares of rows that is worth reporting
    tolerance: float = 1  # Novelties within this factor count as equal.
    weight: float = 1  # from a share of the sample to one of all rows
    most_rows: int | None = None
    sigmas: float = SIGMAS  # that a difference must exceed


def key_probe(key: Key, share: float) -> Probe:
    what = f"have a {key.expression!r} that training lacks"
    weight = 1 / max(share, key.in_train)  # A sample holds only some of the rows with a value.
    return Probe(partial(_is_unseen, key.codes), lambda _: what, 0.1, weight=weight)


def copy_probe(key: Key) -> Probe:
    """Keeping copies together costs nothing, so it takes no proof that test lacks them."""
    what = "have no copy in training"
    return Probe(partial(_is_unseen, key.codes), lambda _: what, 0.02, sigmas=0)


def later_probe(time: Time) -> Probe:
    """A test that lies wholly after train in a real time needs no proof, however few its rows."""

    def is_later(rows: np.ndarray, trained: np.ndarray) -> np.ndarray:
        return time.values[rows] > end_of(time.values[trained])

    is_plain = time.is_certain and (time.test > np.nanmax(time.train, initial=-np.inf)).all()
    what = f"lie after all training rows in {time.expression!r}"
    return Probe(is_later, lambda _: what, 0.3, sigmas=0 if is_plain else SIGMAS)


def later_in_key_probe(time: Time, key: Key) -> Probe:
    def is_later(rows: np.ndarray, trained: np.ndarray) -> np.ndarray:
        ends = np.full(key.codes.max() + 1, -np.inf)
        np.fmax.at(ends, key.codes[trained], time.values[trained])
        known = rows[np.isfinite(ends[key.codes[rows]])]
        return time.values[known] > ends[key.codes[known]]

    what = f"lie after all training rows of their {key.expression!r} in {time.expression!r}"
    return Probe(is_later, lambda _: what, 0.3)


def lead_probe(time: Time) -> Probe:
    def lead(rows: np.ndarray, trained: np.ndarray) -> np.ndarray:
        known = np.r_[-np.inf, np.sort(time.values[trained]), np.inf]
        known, values = known[~np.isnan(known)], time.values[rows]
        values = values[np.isfinite(values)]
        after = known.searchsorted(values)
        return np.minimum(known[after] - values, values - known[after - 1])

    def what(length: float) -> str:
        span = pd.Timedelta(seconds=round(length)) if time.is_date else f"{length:g}"
        far = f"over {span}".removesuffix(" 00:00:00").replace(" 0 days", "") if length else "apart"
        return f"lie {far} from all training rows in {time.expression!r}"

    return Probe(lead, what, 0.5, tolerance=1.5)


class Neighbours:
    """Remembers each search, as both the distances and the columns behind them are asked for."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._found: dict[tuple[bytes, bytes], np.ndarray] = {}

    def distances(self, rows: np.ndarray, trained: np.ndarray) -> np.ndarray:
        return lookalikes.distances(*self._pairs(rows, trained))

    def differences(self, rows: np.ndarray, trained: np.ndarray) -> np.ndarray:
        return abs(np.subtract(*self._pairs(rows, trained)))

    def _pairs(self, rows: np.ndarray, trained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points of `rows`, and those of their nearest training rows."""
        if (key := (rows.tobytes(), trained.tobytes())) not in self._found:
            self._found[key] = lookalikes.nearest(self.points, rows, trained)
        return self.points[rows], self.points[self._found[key]]


def distance_probe(neighbours: Neighbours, names: list[str]) -> Probe:
    what = f"have no look-alike in training, going by {listing(names, 4)}"
    return Probe(neighbours.distances, lambda _: what, 0.2, tolerance=1.02, most_rows=_QUERIES)


def _is_unseen(codes: np.ndarray, rows: np.ndarray, trained: np.ndarray) -> np.ndarray:
    is_seen = np.zeros(codes.max() + 2, bool)
    is_seen[codes[trained]] = True
    is_seen[-1] = False  # a missing value
    return ~is_seen[codes[rows]]
