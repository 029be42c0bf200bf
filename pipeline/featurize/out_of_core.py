"""Side tables of which some are larger than memory. Each piece is prepared as a small table is."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from features._core.keys import key_pairs
from features.relational.partitions import by_partition
from features.source import Source
from features.steps import rowwise
from pipeline.data.out_of_core.source import KNOWN, LargeSource
from pipeline.data.out_of_core.table import LargeTable
from pipeline.errors import blaming
from pipeline.featurize.calls import StepCall
from pipeline.featurize.side_tables import SideTables, with_parent
from pipeline.featurize.usage import KEYED, Usage
from pipeline.settings.features import Table


class OutOfCoreSideTables(SideTables):
    """A table is large if its file or its parent is."""

    def __init__(
        self, settings: Mapping[str, Table], raw: Mapping[str, Any], has_cutoff: bool
    ) -> None:
        self._large = {name: each for name, each in raw.items() if isinstance(each, LargeTable)}
        digests = {name: table.digest for name, table in self._large.items()}
        super().__init__(settings, {**raw, **digests}, has_cutoff)
        self.used_by = [call for calls in self._calls.values() for call in calls]  # and features'
        self._usage = Usage(settings, self._calls, self.used_by)

    def _prepare(self, name: str, settings: Table, table: pd.DataFrame) -> Source:
        parent = self.base(settings.parent.table) if settings.parent else None
        if name in self._large:
            source = self._read(name, self._large[name])
        elif isinstance(parent, LargeSource):
            source = self._in_one_piece(Source(table, name=name), parent)
        else:
            return super()._prepare(name, settings, table)
        static, is_dated = settings.static, bool(settings.known)
        if parent and settings.parent:
            self._check_dated(parent)
            source = self._below(source, parent, settings.parent.by)
            static = parent.known is None and (static or (parent.static and not is_dated))
            is_dated = is_dated or parent.known is not None
        # One at a time, so that each column's type is settled before the next one reads it.
        for column, expression in settings.columns.items():
            one = Table(read=settings.read, columns={column: expression})
            source = source.mapped(partial(self._prepared, one))
        rest = Table(where=settings.where, known=settings.known, time=settings.time, static=static)
        source = source.mapped(partial(self._prepared, replace(rest, read=settings.read)))
        return replace(source, known=KNOWN if is_dated else None, static=static)

    def _prepared(self, settings: Table, piece: Source) -> Source:
        with blaming(f"tables.{piece.name}"):
            table = self._derived(settings, piece.table)
            if settings.columns:
                return replace(piece, table=table)
            return self._dated(piece.name, settings, table, settings.static)

    def _below(self, source: LargeSource, parent: Source, by: Any) -> LargeSource:
        def inherit(piece: Source, parent: Source) -> Source:
            with blaming(f"tables.{piece.name}"):
                return replace(piece, table=with_parent(piece.table, parent, by))

        if isinstance(parent, LargeSource):
            offered = replace(parent, is_used=self._usage.by_children(parent.name))
            if key_pairs(by):
                return source.joined(offered, by, inherit, once=True)
            parent = offered.whole
        return source.mapped(partial(inherit, parent=parent))

    def _enriched(self, source: Source, call: StepCall, others: dict[str, Source]) -> Source:
        enrich, (argument, others) = super()._enriched, _keyed_argument(call, others)
        if argument is None:
            if isinstance(source, LargeSource):
                return source.mapped(lambda piece: enrich(piece, call, others))
            return enrich(source, call, others)
        other = others[argument]
        assert isinstance(other, LargeSource)
        pieces = source if isinstance(source, LargeSource) else self._in_one_piece(source, other)
        return pieces.joined(
            other,
            call.step.args["by"],
            lambda piece, part: enrich(piece, call, others | {argument: part}),
            once=False,
        )

    def _read(self, name: str, table: LargeTable) -> LargeSource:
        is_read = self._usage.at_all(name)
        return LargeSource(
            pd.DataFrame(),
            name=name,
            pieces=lambda: (Source(chunk, name=name) for chunk in table.chunks(is_read)),
            rows=table.rows,
            budget=table.budget,
            has_cutoff=self._has_cutoff,
            is_used=self._usage.by_steps(name),
        )

    def _in_one_piece(self, source: Source, like: LargeSource) -> LargeSource:
        return replace(
            like,
            known=None if source.known is None else KNOWN,
            static=source.static,
            name=source.name,
            pieces=lambda: iter([source]),
            rows=len(source.table),
            is_used=self._usage.by_steps(source.name),
        )


def partitioned(call: StepCall, arguments: dict[str, Any]) -> tuple[StepCall, dict[str, Any]]:
    """A feature step's call and arguments, made fit for any large source among them."""
    argument, arguments = _keyed_argument(call, arguments)
    if argument and call.kind == "rowwise":  # The others go through the parts themselves.
        call = replace(call, function=rowwise(by_partition(call.function, argument)))
    return call, arguments


def _keyed_argument(call: StepCall, arguments: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The large source that the step can take in parts, if any. Any other is gathered."""
    keyed = "through" if "through" in call.tables else "source"
    can_split = call.function in KEYED and key_pairs(call.step.args.get("by"))
    found = keyed if can_split and isinstance(arguments.get(keyed), LargeSource) else None
    return found, {
        name: value.whole if isinstance(value, LargeSource) and name != found else value
        for name, value in arguments.items()
    }
