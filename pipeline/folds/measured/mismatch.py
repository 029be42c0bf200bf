"""What a run's own folds fail to mirror, and the settings that would."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.data.timeline import Timeline
from pipeline.errors import UserError
from pipeline.folds.groups import key_codes
from pipeline.folds.measured.choice import choose_scheme
from pipeline.folds.measured.keys import Key
from pipeline.folds.measured.partial_cv import PartialCV
from pipeline.folds.measured.probes import Probe, key_probe, later_probe
from pipeline.folds.measured.shift import SampleFolds, TrainTestShift
from pipeline.folds.measured.times import Time
from pipeline.folds.plan import Fold, FoldPlan
from pipeline.settings import Settings
from pipeline.settings.validation import SHUFFLED

_MOST_FOLDS, _MOST_LISTED = 5, 8
_HARDER = 0.5  # the share of rows by which folds must be harder than test, to be reported


class Mismatch(NamedTuple):
    cause: str
    remedy: str
    is_of_copies: bool = False

    def __str__(self) -> str:
        advice = f"A closer match: {self.remedy}" if self.remedy else "No scheme comes much closer."
        return f"Fold mismatch: {self.cause} {advice}"


def find_mismatches(
    shift: TrainTestShift, settings: Settings, plan: FoldPlan, timeline: Timeline
) -> list[Mismatch]:
    """The gravest in time and keys, and that of copies."""
    is_shuffled = settings.cv.scheme in SHUFFLED
    if not len(shift.sample.test) and settings.competition.time is not None and is_shuffled:
        return [Mismatch("Rows have a time, and shuffled folds train on the future.", "cv=forward")]
    splits = SampleFolds(_in_sample(shift, plan, timeline), is_shuffled)
    if not splits.folds:
        return []
    causes: dict[bool, str] = {}
    with threadpool_limits(1):
        # A forecast stands in for new series by rows that do without their past.
        in_time = [*shift.later.values(), *shift.apart_in_time.values()]
        for probe in shift.probes if plan.origins is None else in_time:
            if (gap := shift.gaps(probe, splits)[0]).size >= probe.notable:
                cause = f"{gap.describe(probe)}, so the CV score is likely too good."
                causes.setdefault(probe in shift.copies.values(), cause)
        strictness = [(probe, shift.gaps(probe, splits)[1]) for probe in _own(shift, settings)]
        for probe, gap in strictness:
            if -gap.size >= _HARDER:
                cause = f"{gap.describe(probe)}, so the CV score is likely too poor."
                causes.setdefault(False, cause)
        if not causes:
            return []
        best = choose_scheme(shift, {}, settings.competition.query)
        now = shift.mismatch(splits) - sum(gap.size for _, gap in strictness)
    is_other = any(getattr(settings.cv, key) != value for key, value in best.keys.items())
    remedy = _as_overrides(best.keys) if is_other and best.mismatch < 0.7 * now else ""
    return [Mismatch(cause, remedy, is_of_copies) for is_of_copies, cause in causes.items()]


def _as_overrides(keys: PartialCV) -> str:
    """For a command line, where long lists of columns and joins are better left to `cv=auto`."""
    if "joins" in keys or len(keys.get("alike", [])) > _MOST_LISTED:
        return "cv=auto"

    def written(value: Any) -> str:
        if isinstance(value, list):
            return f"[{','.join(map(written, value))}]"
        is_plain = not isinstance(value, str) or (re.fullmatch(r"\w+", value, re.ASCII))
        return str(value) if is_plain else '"' + value.replace('"', '\\"') + '"'

    details = (f"cv.{key}={written(value)}" for key, value in keys.items() if key != "scheme")
    return shlex.join([f"cv={keys['scheme']}", *details])


def _own(shift: TrainTestShift, settings: Settings) -> Iterator[Probe]:
    """Of what the scheme holds out on purpose, where test has it too."""
    cv, sample = settings.cv, shift.sample
    time = cv.time or settings.competition.time
    if len(sample.test):
        with suppress(UserError):
            if cv.group is not None:
                key = Key.of(cv.group, key_codes(sample.column(cv.group)), sample.n_train)
                yield key_probe(key, 1)
        if cv.scheme == "forward" and cv.within is None and time in sample.table:
            yield later_probe(Time.of(str(time), sample))


def _in_sample(shift: TrainTestShift, plan: FoldPlan, timeline: Timeline) -> list[Fold]:
    folds = plan.folds[-_MOST_FOLDS:]
    if plan.origins is not None:  # A forecast knows all rows up to its origin.
        pasts = [timeline.train_time <= plan.origins.iloc[fold.valid].max() for fold in folds]
        pairs = zip(pasts, folds, strict=True)
        folds = [Fold(np.flatnonzero(past), plan.rows[fold.valid]) for past, fold in pairs]
    folds = [Fold(*map(shift.sample.places, fold)) for fold in folds]
    return [fold for fold in folds if len(fold.train) and len(fold.valid)]
