"""The scheme that mirrors test best, of those that are proposed."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.data.timeline import Timeline
from pipeline.errors import UserError
from pipeline.folds.groups import find_groups
from pipeline.folds.joins import used_joins
from pipeline.folds.measured import proposals
from pipeline.folds.measured.partial_cv import PartialCV, only
from pipeline.folds.measured.proposals import Proposal
from pipeline.folds.measured.shift import SampleFolds, TrainTestShift
from pipeline.folds.measured.times import Time
from pipeline.folds.schemes import fold_timeline, unshuffled_plan
from pipeline.settings.validation import ORDERED, USUAL_FOLDS, Validation

_GROUP_KEYS = ("group", "alike", "radius", "block", "loose")
_IMPLIED = {"column": "column", "horizon": "origin", "origin": "origin", "stride": "origin"}
_IMPLIED |= dict.fromkeys(("gap", "rolling", "within", "time", "period"), "forward")
_LARGEST_GROUP = 0.35  # as a share of the rows. Found groups beyond it have run into each other.
_TIE = 0.05  # Within this, the earlier proposal wins, as the plainer one.
_MOST_STRATIFIED_GROUPS = 5000  # Beyond these, chance balances the classes, and far sooner.


@dataclass(frozen=True)
class SchemeChoice:
    keys: PartialCV  # of `cv`
    findings: list[str] = field(default_factory=list)  # that led to them
    time: Time | None = None  # that the folds follow
    mismatch: float = 0.0  # that remains

    def why(self, has_test: bool) -> str:
        if self.findings:
            return "; ".join(self.findings)
        if self.keys["scheme"] not in ("plain", "stratified"):
            return "it follows from the settings given"
        if not has_test:
            return "shuffled folds, as there is no test to measure them against"
        return "shuffled folds: no other scheme matched the train/test split better"


def choose_scheme(
    shift: TrainTestShift,
    given: PartialCV,  # the keys of `cv` that are set
    query: str | None = None,
    time: str | None = None,  # the competition's
    is_forward: bool = False,  # unless another scheme is given
) -> SchemeChoice:
    """What is given stays. Of a given scheme, only the missing details are measured."""
    scheme = given.get("scheme") or next((_IMPLIED[k] for k in _IMPLIED if k in given), None)
    grouping = only(given, _GROUP_KEYS)
    search, time = _SchemeSearch(shift, query), given.get("time", time)
    best = SchemeChoice({"scheme": "plain", **grouping})
    if scheme in ("plain", "stratified", "column"):
        return SchemeChoice({**given, "scheme": scheme})
    with threadpool_limits(1):  # Its products are small.
        if scheme in (*ORDERED, "period") or (scheme is None and is_forward):
            best = search.in_time(best, scheme or "forward", time, given)
        if not grouping and (scheme is None or "group" in scheme):
            best = search.refined(best, given, may_follow_time=scheme is None)
        best = search.finished(best, given.get("n_folds", USUAL_FOLDS))
    keys = given | best.keys | only(given, ("gap", "period"))
    keys["scheme"] = scheme or keys["scheme"]
    if joins := used_joins(keys, shift.sample.joins):
        keys["joins"] = joins | given.get("joins", {})
    return replace(best, keys=keys)


@dataclass(frozen=True)
class _SchemeSearch:
    shift: TrainTestShift
    query: str | None
    _drawn: dict[str, SampleFolds | None] = field(default_factory=dict)

    def in_time(
        self, start: SchemeChoice, scheme: str, name: str | None, given: PartialCV
    ) -> SchemeChoice:
        shift = self.shift
        if name is not None:
            times = [time for time in shift.times if time.expression == name]
            times = times or [Time.of(name, shift.sample)]
        elif scheme == "period":
            times = [*shift.apart_in_time, *shift.times]
        else:
            times = [*filter(None, [proposals.latest_time(shift)]), *shift.times]
        if not times:
            raise UserError("Cannot tell which column holds the time. Set competition.time.")
        if scheme == "period":
            found = [p for p in proposals.by_period(shift, times[0]) if p.keys["scheme"] == scheme]
        else:
            found = list(proposals.forward(shift, times[0], given))
        if best := self._closest(start, found):
            return best
        # The plan will say what is wrong with these.
        time = times[0]
        keys = PartialCV(scheme=scheme, time=time.expression, period="year" if time.is_date else 1)
        return SchemeChoice(start.keys | keys, time=time)

    def refined(self, best: SchemeChoice, given: PartialCV, may_follow_time: bool) -> SchemeChoice:
        """Step by step, as test may be later, of other groups and without copies, all at once."""
        shift = self.shift
        forward = list(proposals.forward_in_time(shift, given)) if may_follow_time else []
        if shift.is_wholly_later:
            best = self.improved(best, forward)
        for _ in range(3):
            splits, is_shuffled = self._splits(best), best.keys["scheme"] == "plain"
            found = chain(forward, proposals.by_key(shift, best.keys, splits))
            if is_shuffled:
                found = chain(found, proposals.without_key(shift, best.keys, splits))
            is_free = is_shuffled and may_follow_time
            better = self.improved(best, (p for p in found if is_free or "scheme" not in p.keys))
            if better is best:
                break
            best = better
        return best

    def improved(self, current: SchemeChoice, found: Iterable[Proposal]) -> SchemeChoice:
        """A proposal must close most of the gap that it answers, and leave less mismatch in all."""
        best = self._closest(current, found, must_close_gap=True)
        is_better = best and best.mismatch < self.shift.mismatch(self._splits(current))
        return best if best and is_better else current

    def finished(self, choice: SchemeChoice, n_folds: int) -> SchemeChoice:
        """Shuffled folds are stratified where they can be, and no more than the groups allow."""
        if choice.keys["scheme"] != "plain":
            return choice
        sample, cv = self.shift.sample, Validation(**choice.keys)
        is_cheap = not (cv.alike or cv.block)  # to find in all of train
        train = sample.whole_train if is_cheap else sample.train
        if (groups := find_groups(cv, train, self.query, 0)) is None:
            return replace(choice, keys={"scheme": "stratified" if sample.has_classes else "plain"})
        most = count = int(groups.max() + 1)
        if sample.has_classes and is_cheap and sample.whole_outcomes.max() == 1:
            holders = (np.unique(groups[sample.whole_outcomes == label]) for label in (0, 1))
            most = min(map(len, holders))  # so that each fold can be scored
        is_stratified = sample.has_classes and (count <= _MOST_STRATIFIED_GROUPS or most < 50)
        keys = choice.keys | {"scheme": "stratified_group" if is_stratified else "group"}
        return replace(choice, keys=keys | {"n_folds": max(most, 2)} if most < n_folds else keys)

    def _closest(
        self, current: SchemeChoice, found: Iterable[Proposal], must_close_gap: bool = False
    ) -> SchemeChoice | None:
        shift, best, to_beat = self.shift, None, np.inf
        for keys, answers, time, handicap in found:
            if handicap >= to_beat or (splits := self._draw(keys := current.keys | keys)) is None:
                continue
            outcomes = (shift.sample.outcomes[fold.valid] for fold in splits.folds)
            if time and not time.is_certain and not any(map(np.ptp, outcomes)):
                continue  # The classes were sorted along it.
            gap = shift.gaps(answers, self._splits(current))[0]
            if must_close_gap and shift.gaps(answers, splits)[0].size >= gap.size / 2:
                continue
            if (mismatch := shift.mismatch(splits)) + handicap < to_beat:
                finding = [f"{gap.describe(answers)} otherwise"] * bool(gap.size)
                findings = current.findings + finding
                best = SchemeChoice(keys, findings, time or current.time, mismatch)
                to_beat = mismatch + handicap - _TIE
        return best

    def _splits(self, choice: SchemeChoice) -> SampleFolds:
        return self._draw(choice.keys) or self.shift.shuffled

    def _draw(self, keys: PartialCV) -> SampleFolds | None:
        """None where these keys give no usable folds."""
        if (name := repr(keys)) not in self._drawn:
            self._drawn[name] = self._folds_of(Validation(**keys))
        return self._drawn[name]

    def _folds_of(self, cv: Validation) -> SampleFolds | None:
        train = self.shift.sample.train
        groups = find_groups(cv, train, self.query, 0)
        if cv.scheme == "plain":
            if groups is None:
                return self.shift.shuffled
            is_one_key = not (cv.alike or cv.block)
            if np.bincount(groups).max() > len(groups) * (0.95 if is_one_key else _LARGEST_GROUP):
                return None
            splits = self.shift.shuffle(groups)
        else:
            try:
                timeline = fold_timeline(cv, train, Timeline(None, None, None, len(train)))
                splits = SampleFolds(unshuffled_plan(cv, train, timeline, groups).folds)
            except UserError:
                return None
        return splits if all(len(rows) for fold in splits.folds for rows in fold) else None
