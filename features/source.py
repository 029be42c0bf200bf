"""A table that steps draw on, with the time at which each of its rows became known."""

from dataclasses import dataclass

import pandas as pd

from features._core.columns import column_of
from features.expressions import Expression, evaluate


@dataclass(frozen=True, eq=False)
class Source:
    """Under a cutoff, a row may be used only if it was `known` strictly before, or is `static`."""

    table: pd.DataFrame
    known: Expression | None = None
    static: bool = False  # All of it was known before any cutoff.
    time: Expression | None = None  # When the event happened, for lags. By default, `known`.
    name: str = "the source"  # for messages

    @classmethod
    def of(cls, source: "Source | pd.DataFrame") -> "Source":
        if not isinstance(source, Source | pd.DataFrame):
            raise ValueError(f"a source is a Source or a data frame, not {source!r}")
        return source if isinstance(source, Source) else cls(source)

    def column(self, name: str) -> pd.Series:
        return column_of(self.table, name, self.name)

    def evaluate(self, expression: Expression) -> pd.Series:
        try:
            return evaluate(self.table, expression)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from error
