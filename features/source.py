"""A table that steps draw on, with the time at which each of its rows became known."""

from dataclasses import dataclass

import pandas as pd

from features._core.columns import column_of
from features.expressions import Expression, evaluate


@dataclass(frozen=True, eq=False)
class Source:
    """A side table, with the time at which each of its rows became known.

    Under a cutoff, a row counts only if it was known strictly before, and neither time is missing.
    Times are dates or numbers. Between numbers a duration is a number. Between dates it is written
    as `30s`, `90min`, `3h`, `7d`, `52w`, `1mo` or `1y`, and from days up it follows the wall clock.

    In a join a missing key matches nothing, integers and booleans come back as floats where that is
    exact, and `result.attrs["match_rate"]` is the share of rows that found a match.

    Args:
        table: The rows.
        known: A column or SQL expression for when each row became known. Windows go by it.
        static: Whether all of it was known before any cutoff, as a holiday calendar is. Under a
            cutoff, a source that is neither static nor has a `known` is refused.
        time: When each row's event happened, if that is not `known`. Lags go by it.
        name: What error messages call it.
    """

    table: pd.DataFrame
    known: Expression | None = None
    static: bool = False
    time: Expression | None = None
    name: str = "the source"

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
