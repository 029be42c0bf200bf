"""A side table, and its place among the others."""

from dataclasses import dataclass, field
from typing import Any

from pipeline.auto.links import Keyed, Link
from pipeline.auto.rows import Rows
from pipeline.settings.features import Table
from pipeline.tables import evaluated


@dataclass(eq=False)
class Side:
    table: Keyed
    config: dict[str, Any]  # its entry under `tables`
    links: list[Link] = field(default_factory=list)
    parent: "Side | None" = None  # None for the main table
    lookups: list["Side"] = field(default_factory=list)  # that add columns to its rows
    date: str | None = None  # that dates its rows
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
    def root(self) -> "Side":
        return self if self.parent is None else self.parent.root

    @property
    def is_dated(self) -> bool:
        inherits = "parent" in self.config and self.parent is not None and self.parent.is_dated
        return bool(self.config.get("known")) or inherits

    def derive(self, name: str, expression: str) -> None:
        self.config.setdefault("columns", {})[name] = expression
        self.table.frame[name] = evaluated(f"tables.{self.name}", self.table.frame, expression)

    def leave_out(self, rows: Rows, why: str) -> None:
        rows.draft.notes.append(f"Left out {self.label}: {why}")
