"""Changes to a scheme, each of which might close one gap between validation and test."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.data.values import is_whole
from pipeline.folds.measured.keys import Key, unmatched_keys
from pipeline.folds.measured.partial_cv import PartialCV
from pipeline.folds.measured.periods import FORWARD_FOLDS, forward_keys, period_keys
from pipeline.folds.measured.probes import Probe, later_probe, lead_probe
from pipeline.folds.measured.shift import SampleFolds, TrainTestShift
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


def forward(shift: TrainTestShift, time: Time, given: PartialCV) -> Iterator[Proposal]:
    n_folds = given.get("n_folds", FORWARD_FOLDS)
    probe = shift.later.get(time) or later_probe(time)
    handicap = 0 if shift.is_wholly_later else _GUESS
    for keys in forward_keys(shift.sample, time, given.get("period"), n_folds):
        yield Proposal({"scheme": "forward", **keys}, probe, time, handicap)


def forward_in_time(shift: TrainTestShift, given: PartialCV) -> Iterator[Proposal]:
    if (time := latest_time(shift)) is not None:
        yield from forward(shift, time, given)
    sample = shift.sample
    for (time, key), probe in shift.later_in_key.items():
        past = np.median(sample.whole_train[key.expression].value_counts())
        ahead = np.median(np.unique(key.codes[sample.test], return_counts=True)[1])
        period = max(round(min(ahead, past / 4)), 1)
        n_folds = int(np.clip(past // (2 * period), 2, FORWARD_FOLDS))
        keys = PartialCV(time=time.expression, within=key.expression, period=period)
        yield Proposal({"scheme": "forward", **keys, "n_folds": n_folds}, probe)


def latest_time(shift: TrainTestShift) -> Time | None:
    """The likeliest of the times in which test is furthest ahead."""
    gaps = {time: shift.gaps(probe, shift.shuffled)[0].size for time, probe in shift.later.items()}
    least = max(max(gaps.values(), default=0) - 0.15, _SOME_LATER)
    return next((time for time in gaps if gaps[time] >= least), None)


def by_period(shift: TrainTestShift, time: Time) -> Iterator[Proposal]:
    sample, probe = shift.sample, shift.apart_in_time.get(time) or lead_probe(time)
    leads = probe.novelty(sample.test, np.arange(sample.n_train))
    lead = float(np.median(leads[leads > 0])) if leads.any() else np.inf
    for keys in period_keys(sample, time, lead):
        yield Proposal(keys, probe, time) if time.is_date else Proposal(keys, probe, None, _GUESS)


def by_key(shift: TrainTestShift, keys: PartialCV, splits: SampleFolds) -> Iterator[Proposal]:
    """Labels first; then periods and copies, which also explain why other values recur."""
    found: dict[Key, Probe] = {} if "group" in keys or keys["scheme"] == "column" else shift.keys
    labels = [key for key in found if _is_label(shift, key)]
    for key in labels:
        yield from _grouped(shift, {"group": key.expression}, found[key], splits)
    if keys == {"scheme": "plain"}:
        for time in list(shift.apart_in_time)[:2]:
            yield from by_period(shift, time)
    for probe in shift.copies.values() if keys["scheme"] != "column" else []:
        yield from _grouped(shift, {"alike": shift.copied_columns}, probe, splits)
    for key in (key for key in found if key not in labels):
        yield from _grouped(shift, {"group": key.expression}, found[key], splits)


def without_key(shift: TrainTestShift, given: PartialCV, splits: SampleFolds) -> Iterator[Proposal]:
    """Rows that look alike, by a key that only train can tell or by none; or that are adjacent."""
    for names, probe in shift.lookalikes.items():
        for key in [] if "group" in given else unmatched_keys(shift.sample):
            for proposal in _grouped(shift, {"group": key}, probe, splits, is_guess=True):
                yield proposal._replace(handicap=0)
        reach = shift.gaps(probe, splits)[0].novelty
        for radius in dict.fromkeys(float(f"{reach * f:.2g}") for f in (2, 1.4, 1, 3)):
            keys = PartialCV(alike=list(names), radius=min(radius, 0.5))
            yield from _grouped(shift, keys, probe, splits, is_guess=True)
    sample, outcomes = shift.sample, pd.Series(shift.sample.outcomes)
    for probe in sorted(shift.probes, key=lambda probe: shift.gaps(probe, splits)[0])[-1:]:
        for count in _BLOCKS:
            size = -(-len(sample.whole_train) // count)
            # In a file that is sorted by class, a few large blocks would hide whole classes.
            if count == _BLOCKS[0] or outcomes.groupby(sample.rows // size).nunique().min() > 1:
                yield Proposal({"block": size}, probe, None, _GUESS)


def _grouped(
    shift: TrainTestShift,
    keys: PartialCV,
    probe: Probe,
    splits: SampleFolds,
    is_guess: bool = False,
) -> Iterator[Proposal]:
    """Where distances overlap, a stranger can pass for known, so groups then stay whole."""
    gap = shift.gaps(probe, splits)[0]
    known = gap.test / gap.valid if gap.size else 1
    is_sharp = not is_guess or gap.valid > 0.9
    if known < _FEW_KNOWN or (is_guess and known < _MOSTLY_KNOWN):
        yield Proposal(keys, probe, None, _GUESS * is_guess)
    if _FEW_KNOWN <= known < _MOSTLY_KNOWN and splits.is_shuffled and is_sharp:
        yield Proposal(keys | {"loose": round(known, 2)}, probe, None, _GUESS * is_guess)


def _is_label(shift: TrainTestShift, key: Key) -> bool:
    column = shift.sample.table.get(key.expression)
    return column is None or column.dtype.kind not in "Mf" or is_whole(column)
