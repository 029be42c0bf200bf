"""Side tables, with their derived columns and with the time at which each row became known.

A table is large if its file or its parent is. Each piece of it is then prepared as a small one is.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

import features
from features._core.arguments import without_infinities
from features._core.keys import key_pairs
from features._ranges.matching import By
from features.expressions import holds
from features.source import Source
from features.steps import StepKind
from pipeline.cache.fingerprints import digest, is_knowable
from pipeline.data.out_of_core.source import KNOWN, LargeSource
from pipeline.data.out_of_core.table import LargeTable
from pipeline.data.sql import evaluated
from pipeline.data.timeline import just_after
from pipeline.errors import UserError, blaming, check_choice
from pipeline.featurize.calls import StepCall, mentions, texts_in
from pipeline.settings.features import Table, read_steps

_INHERITED = "\tknown"  # a name that no file gives a column


class SideTables:
    """Each is prepared when a step first needs it."""

    def __init__(
        self,
        settings: Mapping[str, Table],
        raw: Mapping[str, pd.DataFrame | LargeTable],
        has_cutoff: bool,
        readers: Sequence[StepCall] = (),  # A large table keeps only the columns that they read.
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
        self.calls = [*readers, *(call for calls in self._calls.values() for call in calls)]
        for name in settings:
            self._check(name, [], [])

    def __getitem__(self, name: str) -> Source:
        if name not in self._sources:
            source = self._checked(self.base(name))
            for call in self._calls[name]:
                source = self._with_step(source, call)
            self._sources[name] = source
        return self._sources[name]

    def base(self, name: str) -> Source:
        """The table before its steps, which may draw on its own children."""
        if name not in self._bases:
            self._bases[name] = self._prepare(name, self.settings[name])
        return self._bases[name]

    def digest(self, name: str) -> str:
        """Of all that the prepared table depends on; or of itself, where that cannot be known."""
        calls = self._calls[name]
        steps = [call.code for call in calls]
        if not is_knowable(steps) and not isinstance(source := self[name], LargeSource):
            return digest(source)
        used = [self.digest(other) for call in calls for other in call.tables.values()]
        return digest(self._base_digest(name), steps, used, self._has_cutoff)

    def read_at_all(self, name: str) -> list[str | None]:
        """The texts by which the config reads the table's columns, as `StepCall.reads` gives."""
        own = self.settings[name]
        keys = texts_in([own.columns, own.where, own.known, own.time, own.parent and own.parent.by])
        steps = (text for call in self._calls[name] for text in call.reads(of_source=False))
        return [*keys, *steps, *self._read_by_steps(name), *self._read_by_children(name)]

    def _read_by_steps(self, name: str) -> list[str | None]:
        readers = [call for call in self.calls if name in call.tables.values()]
        return [text for call in readers for text in call.reads(of_source=True)]

    def _read_by_children(self, name: str) -> list[str | None]:
        children = [n for n, t in self.settings.items() if t.parent and t.parent.table == name]
        return [text for child in children for text in self.read_at_all(child)]

    def _base_digest(self, name: str) -> str:
        if name not in self._digests:
            table, raw = self.settings[name], self._raw[name]
            parent = table.parent and self._base_digest(table.parent.table)
            content = raw.digest if isinstance(raw, LargeTable) else raw
            self._digests[name] = digest(table, content, parent)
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
            if call.kind != StepKind.ROWWISE:
                raise UserError("a side table takes only row-wise steps.", key=call.key)
            for other in call.tables.values():
                self._check(other, [], [*users, name])

    def _checked(self, source: Source) -> Source:
        if self._has_cutoff and source.known is None and not source.static:
            raise UserError(
                f"tables.{source.name} has no date, but rows are predicted at a cutoff. Give "
                "`known`, the time at which each of its rows became known; or `static: true`, if "
                "all of it was known before any cutoff."
            )
        return source

    def _prepare(self, name: str, settings: Table) -> Source:
        source, static, is_dated = self._read(name), settings.static, bool(settings.known)
        if settings.parent:
            # Its columns come along, whatever the child's own date.
            parent = self._checked(self.base(settings.parent.table))
            source = self._with_parent(source, parent, settings.parent.by)
            static = parent.known is None and (static or (parent.static and not is_dated))
            is_dated = is_dated or parent.known is not None
        # One at a time, so that each column's type is settled before the next one reads it.
        for column, expression in settings.columns.items():
            source = _each_piece(source, partial(_with_column, column, expression))
        if not isinstance(source, LargeSource):
            return _each_piece(source, partial(_finished, settings, static, True))
        source = _each_piece(source, partial(_finished, settings, static, False))
        return replace(source, known=KNOWN if is_dated else None, static=static)

    def _read(self, name: str) -> Source:
        if not isinstance(table := self._raw[name], LargeTable):
            return Source(table, name=name)
        is_read = partial(mentions, self.read_at_all(name))
        return LargeSource(
            pd.DataFrame(),
            name=name,
            pieces=lambda: (Source(chunk, name=name) for chunk in table.chunks(is_read)),
            rows=table.rows,
            budget=table.budget,
            has_cutoff=self._has_cutoff,
            is_used=partial(mentions, self._read_by_steps(name)),
        )

    def _as_large(self, source: Source, like: LargeSource) -> LargeSource:
        if isinstance(source, LargeSource):
            return source
        return replace(
            like,
            known=None if source.known is None else KNOWN,
            static=source.static,
            name=source.name,
            pieces=lambda: iter([source]),
            rows=len(source.table),
            is_used=partial(mentions, self._read_by_steps(source.name)),
        )

    def _with_parent(self, source: Source, parent: Source, by: By) -> Source:
        if isinstance(parent, LargeSource):
            source = self._as_large(source, parent)
            is_inherited = partial(mentions, self._read_by_children(parent.name))
            offered = replace(parent, is_used=is_inherited)
            if key_pairs(by):
                inherit = blaming(f"tables.{source.name}")(partial(_inherited, by))
                return source.joined(offered, by, inherit, once=True)
            parent = offered.whole
        return _each_piece(source, partial(_inherited, by, parent=parent))

    def _with_step(self, source: Source, call: StepCall) -> Source:
        large, others = split_large(call, {key: self[name] for key, name in call.tables.items()})

        def run(piece: Source, partition: Source | None = None) -> Source:
            return self._run(piece, call, others | {call.joined: partition} if large else others)

        if large:
            return self._as_large(source, large).joined(large, call.join_keys, run, once=False)
        return source.mapped(run) if isinstance(source, LargeSource) else run(source)

    def _run(self, source: Source, call: StepCall, others: dict[str, Any]) -> Source:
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


def split_large(
    call: StepCall, arguments: dict[str, Any]
) -> tuple[LargeSource | None, dict[str, Any]]:
    """The large source that the step can take by partitions, if any. Any other is gathered."""
    large = {name: each for name, each in arguments.items() if isinstance(each, LargeSource)}
    split = large.pop(call.joined, None) if call.traits.by_key and call.join_keys else None
    return split, arguments | {name: each.whole for name, each in large.items()}


def _each_piece(source: Source, change: Callable[[Source], Source]) -> Source:
    change = blaming(f"tables.{source.name}")(change)
    return source.mapped(change) if isinstance(source, LargeSource) else change(source)


def _inherited(by: By, child: Source, parent: Source) -> Source:
    """With the parent's columns, where the names are free, and its known time."""
    offered = parent.table
    if parent.known is not None:
        offered = offered.assign(**{_INHERITED: parent.known})
    columns = [name for name in offered if name not in child.table]
    inherited = features.lookup(child.table, Source(offered, name=parent.name), by, columns)
    return replace(child, table=pd.concat([child.table, inherited], axis=1))


def _with_column(name: str, expression: str, source: Source) -> Source:
    table = source.table.copy(deep=False)
    table[name] = evaluated(f"columns.{name}", table, expression)
    return replace(source, table=table)


def _finished(settings: Table, static: bool, renumbers: bool, source: Source) -> Source:
    """Filtered and dated. The pieces of a large table must keep their rows' numbers."""
    table = source.table.copy(deep=False)
    table = table if settings.where is None else table[holds(table, settings.where)]
    table = table if settings.read.literal else without_infinities(table)
    table = table.reset_index(drop=True) if renumbers else table
    known = evaluated("known", table, settings.known) if settings.known else None
    if _INHERITED in table:
        inherited = table.pop(_INHERITED)
        is_later = known is not None and (known.isna() | (known > inherited))
        known = inherited if known is None else known.where(is_later, inherited)
    time = evaluated("time", table, settings.time) if settings.time else None
    return Source(table, known, static, time, source.name)
