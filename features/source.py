"""A table that steps draw on, with the time at which each of its rows became known."""

from dataclasses import dataclass

import pandas as pd

from features.expressions import Expression


@dataclass(frozen=True, eq=False)
class Source:
    """Under a cutoff, a row may be used only if it was `known` strictly before, or is `static`."""

    table: pd.DataFrame
    known: Expression | None = None
    static: bool = False  # All of it was known before any cutoff.
    time: Expression | None = None  # When the event happened, for lags. By default, `known`.
    name: str = "the source"  # for messages
