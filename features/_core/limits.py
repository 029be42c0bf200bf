"""The limit on the size of one step's result, checked before any of it is allocated."""

import os

_SETTING = "FOLDWISE_STEP_GIB"
_DEFAULT_GIB = 4


def check_size(what: str, rows: int, columns: int, advice: str, cell_bytes: int = 4) -> None:
    """Refuse a result of `rows` by `columns` cells that is over the limit."""
    limit = float(os.environ.get(_SETTING, _DEFAULT_GIB))
    if (size := int(rows) * int(columns) * cell_bytes / 2**30) > limit:
        raise ValueError(
            f"{what} would take {size:,.1f} GiB ({rows:,} rows by {columns:,} columns), over the "
            f"limit of {limit:g} GiB; {advice}, or set {_SETTING} to a higher limit"
        )
