"""Side tables, with their derived columns and with the time at which each row became known."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

import features
from features._core.arguments import without_infinities
from features.expressions import holds
from features.relational.partitions import PartitionedSource
from features.source import Source
from pipeline.cache.fingerprints import digest, is_knowable
from pipeline.data.tables import evaluated
from pipeline.data.timeline import just_after
from pipeline.errors import UserError, blaming, check_choice
from pipeline.featurize.calls import StepCall
from pipeline.settings.features import Table, read_steps

_INHERITED = "\tknown"  # a name that no file gives a column


class SideTables:
    """Each is prepared when a step first needs it."""

    def __init__(
        self, settings: Mapping[str, Table], raw: Mapping[str, pd.DataFrame], has_cutoff: bool
    ) -> None:
        self.settings, self._raw, self._has_cutoff = settings, raw, has_cutoff
        self._bases: dict[str, Source] = {}
        self._sources: dict[str, Source] = {}
        self._digests: dict[str, str] = {}
        self._calls = {
            name: [
                StepCall.of(f"tables.{name}", step, list(settings))
                for step in read_steps(f"tables.{name}", table.steps)
            ]
            for name, table in settings.items()
        }
        for name in settings:
            self._check(name, [], [])

    def __getitem__(self, name: str) -> Source:
        if name not in self._sources:
            source = self.base(name)
            self._check_dated(source)
            for call in self._calls[name]:
                others = {argument: self[other] for argument, other in call.tables.items()}
                source = self._enriched(source, call, others)
            self._sources[name] = source
        return self._sources[name]

    def digest(self, name: str) -> str:
        """Of all that the prepared table depends on; or of itself, where that cannot be known."""
        calls = self._calls[name]
        steps = [call.code for call in calls]
        if not is_knowable(steps) and not isinstance(source := self[name], PartitionedSource):
            return digest(source)
        used = [self.digest(other) for call in calls for other in call.tables.values()]
        return digest(self._base_digest(name), steps, used, self._has_cutoff)

    def _base_digest(self, name: str) -> str:
        if name not in self._digests:
            table = self.settings[name]
            parent = table.parent and self._base_digest(table.parent.table)
            self._digests[name] = digest(table, self._raw[name], parent)
        return self._digests[name]

    def _check(self, name: str, children: list[str], users: list[str]) -> None:
        table = self.settings[name]
        if name in children or name in users:
            raise UserError(f"tables.{name} depends on itself.")
        if table.static and table.known:
            raise UserError(f"tables.{name} cannot be both static and dated by `known`.")
        if table.parent:
            check_choice(f"tables.{name}.parent.table", table.parent.table, self.settings)
            self._check(table.parent.table, [*children, name], [])
        for call in [] if children else self._calls[name]:
            if call.kind != "rowwise":
                raise UserError(f"tables.{name}: a side table takes only row-wise steps.")
            for other in call.tables.values():
                self._check(other, [], [*users, name])

    def _check_dated(self, source: Source) -> None:
        if self._has_cutoff and source.known is None and not source.static:
            raise UserError(
                f"tables.{source.name} has no date, but rows are predicted at a cutoff. Give "
                "`known`, the time at which each of its rows became known; or `static: true`, if "
                "all of it was known before any cutoff."
            )

    def base(self, name: str) -> Source:
        """The table before its steps, which may draw on its own children."""
        if name not in self._bases:
            with blaming(f"tables.{name}"):
                self._bases[name] = self._prepare(name, self.settings[name], self._raw[name])
        return self._bases[name]

    def _prepare(self, name: str, settings: Table, table: pd.DataFrame) -> Source:
        static = settings.static
        if settings.parent:
            parent = self.base(settings.parent.table)
            self._check_dated(parent)  # Its columns come along, whatever the child's own date.
            table = with_parent(table, parent, settings.parent.by)
            static = static or (parent.static and settings.known is None)
        table = self._derived(settings, table).reset_index(drop=True)
        return self._dated(name, settings, table, static)

    def _derived(self, settings: Table, table: pd.DataFrame) -> pd.DataFrame:
        table = table.copy(deep=False)
        for column, expression in settings.columns.items():
            table[column] = evaluated(f"columns.{column}", table, expression)
        table = table if settings.where is None else table[holds(table, settings.where)]
        return table if settings.read.literal else without_infinities(table)

    def _dated(self, name: str, settings: Table, table: pd.DataFrame, static: bool) -> Source:
        known = evaluated("known", table, settings.known) if settings.known else None
        if _INHERITED in table:
            inherited = table.pop(_INHERITED)
            is_later = known is not None and (known.isna() | (known > inherited))
            known, static = inherited if known is None else known.where(is_later, inherited), False
        time = evaluated("time", table, settings.time) if settings.time else None
        return Source(table, known, static, time, name)

    def _enriched(self, source: Source, call: StepCall, others: dict[str, Source]) -> Source:
        """A row may take in what was known by the time that it was itself."""
        cutoff = None
        if self._has_cutoff and source.known is not None:
            cutoff = just_after(source.known)
        elif self._has_cutoff and not all(other.static for other in others.values()):
            raise UserError(f"tables.{source.name} is static, so its steps need static sources.")
        time = source.known if source.time is None else source.time
        arguments = call.timed(cutoff, time) | others
        with call.blamed(source.table, {}):
            result = call.function(source.table.copy(deep=False), **arguments)
        result = call.checked(result, source.table, self.settings[source.name].read)
        return replace(source, table=source.table.assign(**dict(result.items())))


def with_parent(table: pd.DataFrame, parent: Source, by: Any) -> pd.DataFrame:
    """With the parent's columns, where the names are free, and its availability."""
    offered = parent.table
    if parent.known is not None:
        offered = offered.assign(**{_INHERITED: parent.known})
    columns = [name for name in offered if name not in table]
    inherited = features.lookup(table, Source(offered, name=parent.name), by, columns)
    return pd.concat([table, inherited], axis=1)
