"""A side table, and its place among the others."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pipeline.auto.frequency import Frequency
from pipeline.auto.keys import TableKeys
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.joins import Join, Joinable
from pipeline.data.key_matching import matched_rows
from pipeline.data.sql import evaluated
from pipeline.data.values import is_halved
from pipeline.settings.features import Table


@dataclass(eq=False, kw_only=True)
class SideTable(Joinable):
    main: MainTable
    settings: Table  # its entry under `tables`
    joins: list[Join] = field(default_factory=list)
    parent: "SideTable | None" = None  # None for the main table
    lookups: list["SideTable"] = field(default_factory=list)  # that add columns to its rows
    date: str | None = None  # that dates its rows
    frequency: Frequency | None = None  # of its periods, if rows get only the earlier ones
    is_bridge: bool = False  # It only leads to its children.

    @property
    def keys(self) -> TableKeys:
        """For what the user set under its name."""
        return self.main.config.table(self.name)

    @property
    def label(self) -> str:
        """Its files, for a message."""
        return " and ".join(self.settings.files(self.name))

    @property
    def by(self) -> dict[str, str]:
        """From the parent's key columns to its own."""
        return self.joins[0].by

    @property
    def is_lookup(self) -> bool:
        return self.joins[0].is_lookup

    @property
    def has_events(self) -> bool:
        """Whether it holds dated child rows."""
        return bool(self.date) and not self.is_lookup

    @property
    def has_date_key(self) -> bool:
        return any(map(self.is_date, self.by.values()))

    @property
    def root(self) -> "SideTable":
        return self if self.parent is None else self.parent.root

    @property
    def is_dated(self) -> bool:
        inherits = self.settings.parent and self.parent and self.parent.is_dated
        return bool(self.settings.known or inherits)

    def parent_rows(self) -> pd.DataFrame | None:
        """The parent's row for each of train and test, where lookups alone lead to it."""
        if (parent := self.parent) is None:
            return self.main.both
        if not parent.is_lookup or (above := parent.parent_rows()) is None:
            return None
        frame = parent.frame.reset_index(drop=True)
        return frame.reindex(matched_rows(above, frame, parent.by)).reset_index(drop=True)

    def uneven_coverage(self, by: dict[str, str]) -> str | None:
        """A reason, if models would learn from matches that test lacks, or the reverse."""
        if not len(self.main.test) or not by or (above := self.parent_rows()) is None:
            return None
        found = matched_rows(above, self.frame, by) >= 0
        train, test = (part.mean() for part in np.split(found, [len(self.main.train)]))
        if is_halved(train, test, self.share) or min(train, test) < 0.2 * max(train, test):
            return f"it covers {train:.0%} of train's rows, {test:.0%} of test's."
        return None

    def source_args(self, by: dict[str, str]) -> dict[str, Any]:
        """Those of a step that reads it by these keys."""
        is_alike = list(by) == list(by.values())
        return {"source": self.name, "by": (list(by) or None) if is_alike else by}

    def derive(self, name: str, expression: str) -> None:
        self.settings.columns = self.settings.columns | {name: expression}
        self.frame[name] = evaluated(f"tables.{self.name}", self.frame, expression)

    def leave_out(self, why: str) -> None:
        self.main.config.notes.append(f"Left out {self.label}: {why}")
