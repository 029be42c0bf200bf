"""Changes to a scheme, each of which might close one gap between validation and test."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.folds.measured.keys import Key, unmatched_keys
from pipeline.folds.measured.mirror import Gap, Mirror, Splits
from pipeline.folds.measured.partial_cv import PartialCV
from pipeline.folds.measured.periods import FORWARD_FOLDS, forward_keys, period_keys
from pipeline.folds.measured.probes import Probe, later_probe, lead_probe
from pipeline.folds.measured.times import Time

# Test's share of known rows over validation's. Below the first, groups are whole; above the
# second, test holds more rows of known entities and folds stay shuffled; between, they are mixed.
_FEW_KNOWN, _MOSTLY_KNOWN = 1 / 3, 0.8
_SOME_LATER = 0.3  # the share of test that must be later, for forward folds to be tried
_BLOCKS = (25, 10, 5)
_GUESS = 0.2  # the handicap of what no column or type vouches for


class Proposal(NamedTuple):
    keys: PartialCV  # of `cv`
    answers: Probe
    time: Time | None = None  # that the folds follow
    handicap: float = 0  # by which its mismatch must be less than that of others


def forward(mirror: Mirror, time: Time, given: PartialCV) -> Iterator[Proposal]:
    n_folds, probe = (
        given.get("n_folds", FORWARD_FOLDS),
        mirror.later.get(time) or later_probe(time, mirror.sample.n_train),
    )
    handicap = 0 if mirror.is_wholly_later else _GUESS
    for keys in forward_keys(mirror.sample, time, given.get("period"), n_folds):
        yield Proposal({"scheme": "forward", **keys}, probe, time, handicap)


def forward_in_time(mirror: Mirror, given: PartialCV) -> Iterator[Proposal]:
    if (time := latest_time(mirror)) is not None:
        yield from forward(mirror, time, given)
    sample = mirror.sample
    for (time, key), probe in mirror.later_in_key.items():
        past = np.median(sample.whole_train[key.expression].value_counts())
        ahead = np.median(np.unique(key.codes[sample.test], return_counts=True)[1])
        period = max(round(min(ahead, past / 4)), 1)
        n_folds = int(np.clip(past // (2 * period), 2, FORWARD_FOLDS))
        keys = PartialCV(time=time.expression, within=key.expression, period=period)
        yield Proposal({"scheme": "forward", **keys, "n_folds": n_folds}, probe)


def latest_time(mirror: Mirror) -> Time | None:
    """The likeliest of the times in which test is furthest ahead."""
    gaps = {
        time: mirror.gaps(probe, mirror.shuffled)[0].size for time, probe in mirror.later.items()
    }
    least = max(max(gaps.values(), default=0) - 0.15, _SOME_LATER)
    return next((time for time in gaps if gaps[time] >= least), None)


def by_period(mirror: Mirror, time: Time) -> Iterator[Proposal]:
    sample, probe = mirror.sample, mirror.apart_in_time.get(time) or lead_probe(time)
    leads = probe.novelty(sample.test, np.arange(sample.n_train))
    lead = float(np.median(leads[leads > 0])) if leads.any() else np.inf
    for keys in period_keys(sample, time, lead):
        yield Proposal(keys, probe, time) if time.is_date else Proposal(keys, probe, None, _GUESS)


def by_key(mirror: Mirror, keys: PartialCV, splits: Splits) -> Iterator[Proposal]:
    """Labels first; then periods and copies, which also explain why other values recur."""
    found: dict[Key, Probe] = {} if "group" in keys or keys["scheme"] == "column" else mirror.keys
    labels = [key for key in found if _is_label(mirror, key)]
    for key in labels:
        yield from _grouped(mirror, {"group": key.expression}, found[key], splits)
    if keys == {"scheme": "plain"}:
        for time in list(mirror.apart_in_time)[:2]:
            yield from by_period(mirror, time)
    for probe in mirror.copies.values() if keys["scheme"] != "column" else []:
        yield from _grouped(mirror, {"alike": mirror.copied_columns}, probe, splits)
    for key in (key for key in found if key not in labels):
        yield from _grouped(mirror, {"group": key.expression}, found[key], splits)


def without_key(mirror: Mirror, given: PartialCV, splits: Splits) -> Iterator[Proposal]:
    """Rows that look alike, by a key that only train can tell or by none; or that are adjacent."""
    for names, probe in mirror.lookalikes.items():
        for key in [] if "group" in given else unmatched_keys(mirror.sample):
            for proposal in _grouped(mirror, {"group": key}, probe, splits, is_guess=True):
                yield proposal._replace(handicap=0)
        reach = mirror.gaps(probe, splits)[0].novelty
        for radius in dict.fromkeys(float(f"{reach * f:.2g}") for f in (2, 1.4, 1, 3)):
            keys = PartialCV(alike=list(names), radius=min(radius, 0.5))
            yield from _grouped(mirror, keys, probe, splits, is_guess=True)
    sample, outcomes = mirror.sample, pd.Series(mirror.sample.outcomes)
    for probe in sorted(mirror.probes, key=lambda probe: mirror.gaps(probe, splits)[0])[-1:]:
        for count in _BLOCKS:
            size = -(-len(sample.whole_train) // count)
            # In a file that is sorted by class, a few large blocks would hide whole classes.
            if count == _BLOCKS[0] or outcomes.groupby(sample.rows // size).nunique().min() > 1:
                yield Proposal({"block": size}, probe, None, _GUESS)


def _grouped(
    mirror: Mirror, keys: PartialCV, probe: Probe, splits: Splits, is_guess: bool = False
) -> Iterator[Proposal]:
    """Where distances overlap, a stranger can pass for known, so groups then stay whole."""
    gap: Gap = mirror.gaps(probe, splits)[0]
    known = gap.test / gap.valid if gap.size else 1
    is_sharp = not is_guess or gap.valid > 0.9
    if known < _FEW_KNOWN or (is_guess and known < _MOSTLY_KNOWN):
        yield Proposal(keys, probe, None, _GUESS * is_guess)
    if _FEW_KNOWN <= known < _MOSTLY_KNOWN and splits.is_shuffled and is_sharp:
        yield Proposal(keys | {"loose": round(known, 2)}, probe, None, _GUESS * is_guess)


def _is_label(mirror: Mirror, key: Key) -> bool:
    table = mirror.sample.table
    if key.expression not in table:
        return True
    column = table[key.expression]
    return column.dtype.kind != "M" and not (column.dtype.kind == "f" and (column % 1).any())
