"""A run's use of the measurements: its folds, where the config names none, and their check."""

import logging
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain
from typing import cast

from features._core.keys import key_pairs
from pipeline.cache.fingerprints import digest, own_code
from pipeline.cache.stage_cache import Cache
from pipeline.data.tables import Tables
from pipeline.data.target import Target
from pipeline.data.timeline import read_timeline
from pipeline.errors import listing
from pipeline.folds.joins import Joins, in_memory, joins_of
from pipeline.folds.measured.choice import choose_scheme
from pipeline.folds.measured.mismatch import Mismatch, find_mismatches
from pipeline.folds.measured.partial_cv import PartialCV, only
from pipeline.folds.measured.sample import Sample
from pipeline.folds.measured.shift import TrainTestShift
from pipeline.folds.plan import FoldPlan
from pipeline.settings import Settings
from pipeline.settings.validation import MEASURED, ORDERED, SHUFFLED, Validation

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Measurements:
    settings: Settings
    tables: Tables
    target: Target
    cache: Cache

    def settled(self) -> Settings:
        """With a scheme in place of `cv=auto`."""
        if self.settings.cv.scheme != MEASURED:
            return self.settings
        keys, why = self.cache.get("folds", self._key, self._choose)
        if keys["scheme"] not in ("plain", "stratified"):
            details = (
                f"{key}={listing(value, 4) if isinstance(value, list | dict) else value}"
                for key, value in keys.items()
            )
            logger.warning("Measured folds (%s): %s.", ", ".join(details), why)
        return replace(self.settings, cv=Validation(**keys))

    def mismatches(self, settled: Settings, plan: FoldPlan) -> list[Mismatch]:
        def find() -> list[Mismatch]:
            timeline = read_timeline(self.tables, settled.competition)
            return find_mismatches(self._shift, settled, plan, timeline)

        return self.cache.get("mismatches", [self._key, plan], find)

    def _choose(self) -> tuple[PartialCV, str]:
        competition, unset = self.settings.competition, asdict(Validation(MEASURED))
        cv = asdict(self.settings.cv)
        given = only(cast(PartialCV, cv), [key for key in cv if cv[key] != unset[key]])
        time = competition.time
        choice = choose_scheme(self._shift, given, competition.query, time, time is not None)
        keys = choice.keys.copy()
        if keys["scheme"] not in SHUFFLED:
            keys.pop("repeats", None)
        if keys["scheme"] in ORDERED:
            keys.setdefault("refit", True)
        if keys.get("time") == time or keys["scheme"] == "origin":
            keys.pop("time", None)
        why = choice.why(len(self.tables.test) > 0)
        return keys, "competition.time is set" if time and not choice.findings else why

    @cached_property
    def _shift(self) -> TrainTestShift:
        competition, target = self.settings.competition, self.target
        unused = [competition.id, competition.query, competition.weight, competition.train_weight]
        unused += [*competition.drop, *competition.margin_columns, self.settings.cv.column]
        outcomes, has_classes = target.values, target.classes is not None
        targets, unseen = [competition.target, *competition.targets], set(filter(None, unused))
        sample = Sample.of(self.tables, self._joins, outcomes, has_classes, targets, unseen)
        return TrainTestShift(sample)

    @cached_property
    def _joins(self) -> Joins:
        settings, tables = self.settings, self.tables
        steps = chain.from_iterable(settings.steps.values())
        shared = tables.train.columns.intersection(tables.test.columns)
        loaded = in_memory(tables.side)
        given = {name: key_pairs(by) for name, by in settings.cv.joins.items() if name in loaded}
        return joins_of(steps, tables.side, tables.train[shared]) | given

    @cached_property
    def _key(self) -> str:
        settings, tables = self.settings, self.tables
        read = [tables.train, tables.test, *(tables.side[name] for name in self._joins)]
        return digest(own_code(), settings.competition, settings.cv, self._joins, read)
