"""Keeps later rows from a user's unmarked function, which says nothing of the rows that it reads.

To call it once for each cutoff would take quadratic time. So it is called on all rows, and its
result stands only if it comes out the same without the later ones.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from features._core.times import instants
from features.source import Source
from features.steps import has_index
from pipeline.errors import UserError, listing

_SAMPLED_ROWS = 5000
_MOST_MOMENTS = 8

Keep = Callable[[np.ndarray], np.ndarray]  # From when a source's rows were known, to a mask.


def without_later_rows(
    function: Callable[..., Any],
    table: pd.DataFrame,
    arguments: Mapping[str, Any],
    cutoff: pd.Series | None,
) -> Any:
    """The function's result. With no `cutoff` the rows' order in time is unknown."""
    moments = None if cutoff is None else instants(cutoff=cutoff)[0]
    if moments is not None:
        last = moments.max()
        arguments = _with_sources(arguments, lambda known: known < last)
    result = function(table.copy(deep=False), **_with_sources(arguments))
    is_frame = has_index(result, table.index) and result.columns.is_unique
    if is_frame and (moments is None or moments.min() < last):
        _LookaheadTest(function, table, arguments, result).check(moments)
    return result


@dataclass(frozen=True, eq=False)
class _LookaheadTest:
    function: Callable[..., Any]
    table: pd.DataFrame
    arguments: Mapping[str, Any]
    result: pd.DataFrame

    def check(self, moments: np.ndarray | None) -> None:
        if not len(suspects := self._suspects(moments)):
            return  # It is row-wise.
        if moments is None:
            raise _refusal("looks across rows, whose order in time is not known")
        is_cleared = False
        for moment in _telling_cutoffs(suspects, moments):
            moved = self._moved(np.flatnonzero(moments <= moment), _before(moment))
            if moved is not None and len(moved):
                raise _refusal(f"gives other values of {listing(moved, 3)} without later rows")
            is_cleared |= moved is not None
        if not is_cleared:
            raise _refusal("fails without later rows")

    def _suspects(self, moments: np.ndarray | None) -> dict[str, np.ndarray]:
        """By column, rows that depend on others. A small sample parts most rows from theirs."""
        random, count = np.random.default_rng(0), len(self.table)
        size = min(_SAMPLED_ROWS, -(-count // 3))
        order = np.arange(count) if moments is None else np.argsort(moments, kind="stable")
        # The earliest rows too, since a sample may well hold the largest value, or every label.
        early = np.sort(order[:size])
        trials: list[tuple[np.ndarray, Keep | None]] = [
            (early, None if moments is None else _before(moments[early].max())),
            (np.sort(random.choice(count, size, False)), lambda t: random.random(len(t)) < 0.5),
        ]
        suspects: dict[str, np.ndarray] = {}
        for rows, keep in trials:
            moved = self._moved(rows, keep)
            for name, own in ({"": rows} if moved is None else moved).items():
                suspects[name] = np.union1d(suspects.get(name, own), own)
        return suspects

    def _moved(self, rows: np.ndarray, keep: Keep | None) -> dict[str, np.ndarray] | None:
        """By column, those of `rows` that come out otherwise on their own. None if that fails."""
        part, narrowed = take_rows(self.table, rows), _with_sources(self.arguments, keep)
        arguments = {name: take_rows(value, rows) for name, value in narrowed.items()}
        try:
            again = self.function(part.copy(deep=False), **arguments)
        except Exception:  # such as too few rows for its quantiles
            return None
        if not has_index(again, part.index):
            return None
        moved = {}
        for name, column in self.result.items():
            before = column.take(rows)
            if name in again:
                differs = _differs(before, again[name])
            else:  # The column of a category that these rows lack is blank or zero in them.
                differs = ~(before.isna() | before.isin([0, False])).to_numpy()
            if differs.any():
                moved[str(name)] = rows[differs]
        return moved


def _telling_cutoffs(suspects: Mapping[str, np.ndarray], moments: np.ndarray) -> list[float]:
    """Cutoffs of suspects, so that each loses all its later rows. Rare suspects come first."""
    last = moments.max()
    own = [times[times < last] for rows in suspects.values() for times in [np.sort(moments[rows])]]
    own = sorted((times for times in own if len(times)), key=len) or [moments[moments < last]]
    shares = (0.5, 0.1, 0.9, 0.3, 0.7, 0.2, 0.6, 0.0)
    spread = (float(times[int(share * len(times))]) for share in shares for times in own)
    return sorted(list(dict.fromkeys(spread))[:_MOST_MOMENTS])


def _before(moment: float) -> Keep:
    return lambda known: known < moment


def _with_sources(arguments: Mapping[str, Any], keep: Keep | None = None) -> dict[str, Any]:
    """Each source is a copy on write, so that no call can change it for the next."""
    return {name: _narrowed(each, keep) for name, each in arguments.items()}


def _narrowed(source: Any, keep: Keep | None) -> Any:
    if not isinstance(source, Source):
        return source
    if keep is None or source.known is None:
        return replace(source, table=source.table.copy(deep=False))
    rows = np.flatnonzero(keep(instants(known=source.evaluate(source.known))[0]))
    table, known, time = (take_rows(v, rows) for v in (source.table, source.known, source.time))
    return replace(source, table=table, known=known, time=time)


def take_rows(value: Any, rows: np.ndarray) -> Any:
    """Of what has a value for each row. Anything else stays as it is."""
    has_rows = isinstance(value, pd.Series | pd.DataFrame)
    return value.take(rows).reset_index(drop=True) if has_rows else value


def _differs(before: pd.Series, after: pd.Series) -> np.ndarray:
    """Beyond rounding: a matrix product may round a row differently once it has moved up."""
    if before.dtype.kind not in "biuf" or after.dtype.kind not in "biuf":
        old, new = (
            each.astype(object).where(each.notna(), None).to_numpy() for each in (before, after)
        )
        try:
            return np.asarray(old != new)
        except ValueError:  # Each cell holds an array, for a later step.
            return ~np.array(list(map(np.array_equal, old, new)))
    old, new = (each.to_numpy(np.float64, na_value=np.nan) for each in (before, after))
    finite = old[np.isfinite(old)]
    spread = np.ptp(np.quantile(finite, [0.25, 0.75])) if len(finite) else 0
    tolerance = 1e-6 if before.dtype.itemsize < 8 else 1e-12
    return ~np.isclose(old, new, tolerance, 1e-5 * spread, equal_nan=True)


def _refusal(reason: str) -> UserError:
    return UserError(
        f"rows are predicted at a cutoff, but the function {reason}. For the past, use aggregate "
        "or lag with `source: main`. If test rows may use later rows too, give the step "
        "`scope: all`; if it reads no other row, mark it @features.rowwise."
    )
