"""Pieces of the SQL in which a config's expressions are written."""

from numbers import Real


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
