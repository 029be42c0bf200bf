"""Feature steps: a data frame in, a data frame of new columns with the same index out."""

from features.calendar import calendar_parts
from features.rows import row_statistics

__all__ = ["calendar_parts", "row_statistics"]
