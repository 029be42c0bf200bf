"""Which rows of a source each row of a table may use."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from features._core.times import Times, check_comparable
from features._ranges.matching import By, Keys, match_keys
from features._ranges.ranges import Ranges
from features.expressions import Expression, evaluate, holds
from features.source import Source, as_source


def table_times(table: pd.DataFrame, expression: Expression | None, name: str) -> Times | None:
    return None if expression is None else Times.of(evaluate(table, expression), name)


@dataclass(frozen=True, eq=False)
class Join:
    source: Source
    keys: Keys
    cutoff: Times | None
    wanted: np.ndarray | None = None  # The source rows that pass the filter.

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        source: Source | pd.DataFrame,
        by: By,
        where: Expression | None,
        cutoff: Expression | Times | None,
    ) -> "Join":
        source = as_source(source)
        if cutoff is not None and source.known is None and not source.static:
            raise ValueError(
                f"{source.name} is undated, so it may hold facts from after the cutoff: "
                "give `known`, the time at which each row became known, or declare it `static`"
            )
        times = cutoff if isinstance(cutoff, Times) else table_times(table, cutoff, "the cutoff")
        keys, wanted = match_keys(table, source, by), None
        if where is not None:
            wanted = holds(source.table, source.evaluate(where))
            keys = keys._replace(source=np.where(wanted, keys.source, np.int32(-1)))
        return cls(source, keys, times, wanted)

    @property
    def limit(self) -> Times | None:
        """The cutoff, if it hides rows of this source."""
        return None if self.source.static else self.cutoff

    @cached_property
    def known(self) -> Times | None:
        return self._source_times(self.source.known, "`known`")

    @cached_property
    def event_time(self) -> Times | None:
        return self._source_times(self.source.time, "`time`") or self.known

    @property
    def window_time(self) -> Times:
        """The time by which windows run: when a row became known, if that matters."""
        if times := (self.event_time if self.source.static else self.known or self.event_time):
            return times
        raise ValueError(f"this needs a time, but {self.source.name} has no `known` or `time`")

    @cached_property
    def by_time(self) -> Ranges:
        """Each row's whole key, in time. Rows known at once are in order of their events."""
        times, events = self.window_time, self.event_time
        ties = events.values if events and events is not times else None
        return Ranges.of(self.keys, times.values, ties)

    @cached_property
    def eligible(self) -> Ranges:
        return self.by_time.before(self.limit.values) if self.limit else Ranges.of(self.keys)

    def regrouped(self, keys: Keys, parents: np.ndarray) -> "Join":
        """For another table, each of whose rows has the cutoff of its parent in this one."""
        return replace(self, keys=keys, cutoff=self.cutoff and self.cutoff.take(parents))

    def _source_times(self, expression: Expression | None, role: str) -> Times | None:
        if expression is None:
            return None
        times = Times.of(self.source.evaluate(expression), f"{role} of {self.source.name}")
        check_comparable(self.cutoff, times)
        return times
