"""The SQL of a config's expressions: pieces to write it from, and its evaluation."""

from numbers import Real

import pandas as pd

from features.expressions import evaluate
from pipeline.errors import blaming


def quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def literal(value: object) -> str:
    """A number, a time or a text."""
    return str(value) if isinstance(value, Real) else "'" + str(value).replace("'", "''") + "'"


def number_in(column: str) -> str:
    """The number that ends a text."""
    return f"TRY_CAST(regexp_extract({quoted(column)}, '[0-9]+$') AS INT)"


def in_days(column: str) -> str:
    """A time, counted from 1970."""
    return f"epoch({quoted(column)}) / 86400"


def evaluated(key: str, table: pd.DataFrame, expression: str) -> pd.Series:
    """The column or expression that the config gives under `key`."""
    with blaming(key):
        return evaluate(table, expression)
