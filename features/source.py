"""A table that steps draw on, with the time at which each of its rows became known."""

import re
from dataclasses import dataclass

import pandas as pd

from features.expressions import Expression, evaluate

_ALIAS = re.compile(r"(.+)\s+AS\s+(\w+)\s*", re.IGNORECASE | re.DOTALL)
_WORDS = {">=": "ge", "<=": "le", "!=": "ne", "<>": "ne", "==": "eq", "=": "eq", ">": "gt"}
_WORDS |= {"<": "lt", "+": "plus", "-": "minus", "*": "times", "/": "per", "%": "mod"}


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

    def evaluate(self, expression: Expression) -> pd.Series:
        """The values of a column or an expression.

        Args:
            expression: A column's name, or DuckDB SQL over one row.
        """
        try:
            return evaluate(self.table, expression)
        except ValueError as error:
            error.args = (f"{self.name}: {error}",)
            raise


def as_source(source: Source | pd.DataFrame) -> Source:
    if not isinstance(source, Source | pd.DataFrame):
        raise ValueError(f"a source is a Source or a data frame, not {source!r}")
    return source if isinstance(source, Source) else Source(source)


def named_values(source: Source, expression: str) -> tuple[str, pd.Series]:
    """With the name that a closing `AS name` gives, or else one such as `amount_ge_0_5`."""
    if expression in source.table:
        return expression, source.table[expression]
    if alias := _ALIAS.fullmatch(expression):
        return alias[2], source.evaluate(alias[1])
    spelled = re.sub("|".join(map(re.escape, _WORDS)), lambda s: f" {_WORDS[s[0]]} ", expression)
    return "_".join(re.findall(r"\w+", spelled)), source.evaluate(expression)
