"""A side table, and its place among the others."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pipeline.auto.frequency import Pace
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.joins import Keyed, Link
from pipeline.data.key_matching import matched_rows
from pipeline.data.tables import evaluated
from pipeline.settings.features import Table

_LEAST_GAP = 0.25


@dataclass(eq=False)
class SideTable:
    table: Keyed
    config: dict[str, Any]  # its entry under `tables`
    links: list[Link] = field(default_factory=list)
    parent: "SideTable | None" = None  # None for the main table
    lookups: list["SideTable"] = field(default_factory=list)  # that add columns to its rows
    date: str | None = None  # that dates its rows
    pace: Pace | None = None  # of its periods, if rows get only the earlier ones
    is_bridge: bool = False  # It only leads to its children.

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def label(self) -> str:
        """Its files, for a message."""
        return " and ".join(Table(self.config["file"]).files(self.name))

    @property
    def is_lookup(self) -> bool:
        return self.links[0].is_lookup

    @property
    def root(self) -> "SideTable":
        return self if self.parent is None else self.parent.root

    @property
    def is_dated(self) -> bool:
        inherits = "parent" in self.config and self.parent is not None and self.parent.is_dated
        return bool(self.config.get("known")) or inherits

    def rows_above(self, rows: MainTable) -> pd.DataFrame | None:
        """The parent's row for each of train and test, where lookups alone lead to it."""
        if (parent := self.parent) is None:
            return rows.both
        if not parent.is_lookup or (above := parent.rows_above(rows)) is None:
            return None
        frame = parent.table.frame.reset_index(drop=True)
        return frame.reindex(matched_rows(above, frame, parent.links[0].by)).reset_index(drop=True)

    def is_lopsided(self, rows: MainTable, by: dict[str, str]) -> str | None:
        """How, if models would learn from matches that test lacks, or the reverse."""
        if not len(rows.test) or not by or (above := self.rows_above(rows)) is None:
            return None
        found = matched_rows(above, self.table.frame, by) >= 0
        train, test = found[: len(rows.train)].mean(), found[len(rows.train) :].mean()
        # The few dates of a holiday may happen to be scarcer in test.
        is_halved = test < train / 2 and train - test > _LEAST_GAP * self.table.share
        if is_halved or min(train, test) < 0.2 * max(train, test):
            return f"it covers {train:.0%} of train's rows, {test:.0%} of test's."
        return None

    def derive(self, name: str, expression: str) -> None:
        self.config.setdefault("columns", {})[name] = expression
        self.table.frame[name] = evaluated(f"tables.{self.name}", self.table.frame, expression)

    def leave_out(self, rows: MainTable, why: str) -> None:
        rows.draft.notes.append(f"Left out {self.label}: {why}")
