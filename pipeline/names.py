"""What the names of columns suggest, and how SQL spells them."""

from numbers import Real

PERIODS = {"year": "Y", "quarter": "Q", "month": "M", "week": "W", "day": "D"}  # pandas' codes
TIME_WORDS = {*PERIODS, "time", "timestamp", "date", "dt", "period", "era", "hour", "step"}


def quoted(column: str) -> str:
    """A column's name in SQL."""
    return '"' + column.replace('"', '""') + '"'


def literal(value: object) -> str:
    """A number, a time or a text in SQL."""
    return str(value) if isinstance(value, Real) else "'" + str(value).replace("'", "''") + "'"
