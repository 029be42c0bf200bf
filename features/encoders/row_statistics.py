"""Statistics across the columns of each row."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from features._core.arguments import Columns, by_blocks, number_columns, some_of
from features.steps import rowwise, traits


def _present(values: np.ndarray) -> np.ndarray:
    return (~np.isnan(values)).sum(axis=1)


def _sum(values: np.ndarray) -> np.ndarray:
    return values.sum(axis=1, where=~np.isnan(values))


def _mean(values: np.ndarray) -> np.ndarray:
    return _sum(values) / _present(values)


def _std(values: np.ndarray) -> np.ndarray:
    squares = np.square(values - _mean(values)[:, None]).sum(axis=1, where=~np.isnan(values))
    return np.sqrt(squares / np.maximum(_present(values) - 1, 0))


def _median(values: np.ndarray) -> np.ndarray:
    present = _present(values)[:, None]
    middles = np.hstack([(present - 1) // 2, present // 2])
    return np.take_along_axis(np.sort(values), middles, axis=1).mean(axis=1)


def _distinct(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)  # Missing values go last.
    return (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1) + ~np.isnan(ordered[:, 0])


def _position(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(wanted), np.nan, (values == wanted[:, None]).argmax(axis=1))


# fmin and fmax skip missing values and, unlike nanmin and nanmax, do not warn about an empty row.
_STATISTICS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sum": _sum,
    "mean": _mean,
    "std": _std,
    "median": _median,
    "min": lambda values: np.fmin.reduce(values, axis=1),
    "max": lambda values: np.fmax.reduce(values, axis=1),
    "argmin": lambda values: _position(values, np.fmin.reduce(values, axis=1)),
    "argmax": lambda values: _position(values, np.fmax.reduce(values, axis=1)),
    "distinct": _distinct,
    "nonzero": lambda values: ((values > 0) | (values < 0)).sum(axis=1),
    "missing": lambda values: np.isnan(values).sum(axis=1),
}


@traits(options=["statistics", "prefix"])
@rowwise
def row_statistics(
    table: pd.DataFrame,
    statistics: str | Sequence[str] = (),
    columns: Columns = None,
    equal_to: Sequence[float] = (),
    prefix: str = "row",
) -> pd.DataFrame:
    """Statistics across the columns of each row. Missing values are skipped.

    Args:
        table: The rows that get the new columns.
        statistics: Any of `sum`, `mean`, `std`, `median`, `min`, `max`, `distinct`, `nonzero`,
            `missing`, and `argmin` and `argmax`, which give the first such column's position.
        columns: By default, every numeric column.
        equal_to: For each of these numbers, count the columns that hold it.
        prefix: The start of the new columns' names.

    Returns:
        Columns `PREFIX_STATISTIC` and `PREFIX_equal_NUMBER`.

    Examples:
        >>> table = pd.DataFrame({"a": [1, 0], "b": [2, 5]})
        >>> row_statistics(table, ["sum", "nonzero"], equal_to=[5])
           row_sum  row_nonzero  row_equal_5
        0      3.0            2            0
        1      5.0            1            1
    """
    statistics = some_of("statistic", statistics, _STATISTICS)
    if np.ndim(equal_to) != 1 or np.asarray(equal_to).dtype.kind not in "iuf":
        raise ValueError(f"equal_to must be a list of numbers, not {equal_to!r}")

    def summarise(values: np.ndarray) -> dict[str, np.ndarray]:
        with np.errstate(invalid="ignore"):  # Too few values give 0 / 0, which is the answer.
            found = {name: _STATISTICS[name](values) for name in statistics}
        return found | {f"equal_{value}": (values == value).sum(axis=1) for value in equal_to}

    parts = by_blocks(number_columns(table, columns), summarise)
    result = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pd.DataFrame(result, index=table.index).add_prefix(f"{prefix}_")
