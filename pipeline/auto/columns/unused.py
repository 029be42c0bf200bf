"""The main table's columns that models do without."""

import pandas as pd

from pipeline.auto.columns.calendars import calendar_columns
from pipeline.auto.main_table import MainTable
from pipeline.data.tables import is_among
from pipeline.errors import listing

_FEWEST_TWIN_VALUES = 8


def find_unused(main: MainTable) -> None:
    time, query = main.config.competition.time.value, main.config.competition.query.value
    twins: dict[tuple[int, bytes], str] = {}
    calendar = calendar_columns(main) if main.has_ordered_folds else []
    for name, kind in list(main.kinds.items()):
        train, test, why = main.train[name], main.test[name].dropna(), None
        if name in (time, query):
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
        elif kind.name in ("category", "code") and kind.n_unique >= _FEWEST_TWIN_VALUES:
            codes = pd.factorize(main.both[name])[0]
            if (twin := twins.setdefault((kind.n_unique, codes.tobytes()), name)) != name:
                why = f"another name for {twin!r}"
        if why:
            main.leave_out(name, why)
    main.kinds.pop(query or "", None)


def _is_outside(test: pd.Series, train: pd.Series) -> bool:
    return bool(len(test) and test.between(train.min(), train.max()).mean() < 0.05)


def drop_unused(main: MainTable) -> None:
    config, by_reason = main.config, dict[str, list[str]]()
    main.unused.pop(config.competition.time.value or "", None)
    for name, why in main.unused.items():
        by_reason.setdefault(why, []).append(name)
    if by_reason:
        why = "; ".join(f"{listing(names)}: {why}" for why, names in by_reason.items())
        config.competition.drop.decide(list(main.unused), why)
