"""The main table's columns that models do without."""

import pandas as pd

from pipeline.auto.columns.calendars import own_calendar
from pipeline.auto.main_table import MainTable
from pipeline.data.tables import is_among
from pipeline.errors import listing
from pipeline.settings.validation import ORDERED

_FEWEST_TWIN_LEVELS = 8


def find_unused(rows: MainTable) -> None:
    spared = {rows.draft.get(f"competition.{key}") for key in ("time", "query")}
    twins: dict[tuple[int, bytes], str] = {}
    calendar = own_calendar(rows) if rows.draft.get("cv.scheme") in ORDERED else []
    for name, kind in list(rows.kinds.items()):
        train, test, why = rows.train[name], rows.test[name].dropna(), None
        if name in spared:
            continue
        if kind.name == "constant" or train.nunique(dropna=False) == 1:
            why = "constant"
        elif kind.name == "id":
            why = "different in nearly every row"
        elif kind.name in ("category", "code") and len(test) and not is_among(test, train).any():
            why = "test has other values"
        elif kind.name in ("number", "code") and _is_outside(test, train):
            why = "test lies outside train's range"
        elif name in calendar:
            why = "a part of the time, of which models get only those that recur"
        elif kind.name in ("category", "code") and kind.levels >= _FEWEST_TWIN_LEVELS:
            codes = pd.factorize(rows.both[name])[0]
            if (twin := twins.setdefault((kind.levels, codes.tobytes()), name)) != name:
                why = f"another name for {twin!r}"
        if why:
            rows.unused[name] = why
            del rows.kinds[name]
    rows.kinds.pop(rows.draft.get("competition.query"), None)


def _is_outside(test: pd.Series, train: pd.Series) -> bool:
    return bool(len(test) and test.between(train.min(), train.max()).mean() < 0.05)


def drop_unused(rows: MainTable) -> None:
    draft, by_reason = rows.draft, dict[str, list[str]]()
    rows.unused.pop(draft.get("competition.time"), None)
    for name, why in rows.unused.items():
        by_reason.setdefault(why, []).append(name)
    if by_reason:
        why = "; ".join(f"{listing(names)}: {why}" for why, names in by_reason.items())
        draft.decide("competition.drop", list(rows.unused), why)
