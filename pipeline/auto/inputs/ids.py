"""The column that names each test row, or the columns that its name is made of."""

from itertools import product

import pandas as pd

from pipeline.auto.keys import ConfigBuilder
from pipeline.data.column_names import is_row_id_name, name_key, spelling_of, words
from pipeline.data.derived_columns import joined
from pipeline.data.key_matching import is_among
from pipeline.data.row_counters import is_measured
from pipeline.data.tables import Tables
from pipeline.data.values import at_random
from pipeline.errors import UserError, check_choice

_SEPARATORS = "_|-:/. "
_MOST_PARTS = 5
_PROBES = 2000


def choose_id(config: ConfigBuilder, tables: Tables) -> str:
    keys, sample, test = config.competition, tables.sample, tables.test
    if sample is not None and _has_only_answers(sample, tables):
        sample = None
    if name := keys.id.given:
        why, is_made = "", keys.id_parts.given or keys.id_start.is_given
        if sample is None and not is_made and len(test):
            check_choice("competition.id (a column of test)", _spelled(name, test), test.columns)
    elif sample is not None and (parts := _key_columns(config, sample, tables)):
        keys.id_parts.decide(parts, "together they identify the sample submission's rows")
        return keys.id.decide("_".join(parts), "made by joining competition.id_parts")
    elif sample is not None:
        name, why = _in_sample(sample, test), "the sample submission's id column"
    else:
        name, why = _without_sample(config, tables)
    name = keys.id.decide(_spelled(name, tables.train, test), why)
    if sample is None or keys.id_parts.is_given:
        return name
    check_choice("competition.id (a column of the sample)", _spelled(name, sample), sample.columns)
    ids = sample[_spelled(name, sample)]
    if keys.files.is_sample_test and _spelled(name, tables.train) not in tables.train:
        _decide_parts(config, ids, tables.train, None)
    elif _spelled(name, test) not in test and not keys.id_start.is_given:
        if ids.dtype.kind in "iu" and len(ids) == len(test) and (ids.diff()[1:] == 1).all():
            why = "test has no id, and the sample numbers its rows"
            keys.id_start.decide(int(ids.iloc[0]), why)
        else:
            _decide_parts(config, ids, tables.train, test)
    return name


def _spelled(name: str, *tables: pd.DataFrame) -> str:
    return next(filter(None, (spelling_of(name, table.columns) for table in tables)), name)


def _key_columns(config: ConfigBuilder, sample: pd.DataFrame, tables: Tables) -> list[str]:
    """Those of a sample that has no id, but a column for each part of one."""
    names = [_spelled(name, tables.train) for name in sample]
    keys = sample.set_axis(names, axis=1).iloc[:, :-1]
    keys = keys[[name for name in keys if name in tables.train and name in tables.test]]
    is_needed = not any(_can_name_rows(sample[name]) for name in sample.columns[:-1])
    if is_needed and not config.competition.id_parts.is_given:
        for count in range(2, keys.shape[1] + 1):
            if not keys.iloc[:, :count].duplicated().any():
                return list(keys.columns[:count])
    return []


def _has_only_answers(sample: pd.DataFrame, tables: Tables) -> bool:
    name = _spelled(sample.columns[0], tables.train)
    return sample.shape[1] == 1 and name in tables.train and name not in tables.test


def _in_sample(sample: pd.DataFrame, test: pd.DataFrame) -> str:
    shared = [name for name in sample if _spelled(name, test) in test]
    unique = [name for name in (*shared, *sample) if _can_name_rows(sample[name])]
    return str((unique or shared or list(sample))[0])


def _can_name_rows(column: pd.Series) -> bool:
    return column.dtype.kind != "f" and column.is_unique


def _without_sample(config: ConfigBuilder, tables: Tables) -> tuple[str, str]:
    train, rows = tables.train, tables.test if len(tables.test) else tables.train
    names = [name for name in rows if name != config.competition.target.given]
    unique = [name for name in names if _can_name_rows(rows[name])]
    both = [name for name in unique if name not in train or train[name].is_unique]
    counted = [n for n in both[:1] if n == names[0] and _counts_rows(rows[n], tables)]
    choices = {
        "by its name": [name for name in names if words(name) == ["id"]],
        "only test has it, with a different value in each row": [n for n in both if n not in train],
        "by its name and its different value in each row": [n for n in both if is_row_id_name(n)],
        "the first column, with a different value in each row": counted,
    }
    for why, found in choices.items():
        if found:
            return found[0], why
    if len(tables.test):
        config.competition.id_start.decide(0, "test has no id, so its rows are numbered")
    name = "row_id" if "id" in map(name_key, train.columns) else "id"
    return name, "no column identifies the rows"


def _counts_rows(column: pd.Series, tables: Tables) -> bool:
    if column.dtype.kind in "iu":
        train, test = (table.get(column.name, column) for table in (tables.train, tables.test))
        return bool(column.is_monotonic_increasing) and not is_measured(train, test)
    return column.dtype.kind != "M" and not column.str.contains(" ").any()


def _decide_parts(
    config: ConfigBuilder, ids: pd.Series, train: pd.DataFrame, test: pd.DataFrame | None
) -> None:
    """Test's own columns must spell every id. Without a test file, train's must resemble them."""
    ids = ids.astype("str")
    probes = at_random(ids, _PROBES)
    table = train if test is None else test
    distinct = {n: table[n].drop_duplicates() for n in table if table[n].dtype.kind != "f"}
    spellings = {name: set(values.astype("str")) for name, values in distinct.items()}
    given = config.competition.id_separator.given
    for separator, count in product([given] if given else _SEPARATORS, range(_MOST_PARTS)):
        pieces = probes.str.rsplit(separator, n=count, expand=True) if count else probes.to_frame()
        if pieces.shape[1] != count + 1 or pieces.isna().any(axis=None):
            continue
        options = []
        for _, piece in pieces.items():
            likeness = {n: _likeness(piece, distinct[n], spellings[n]) for n in distinct}
            options.append(sorted(filter(likeness.get, distinct), key=lambda n: -likeness[n])[:3])
        for parts in product(*options):
            if len(set(parts)) < len(parts):
                continue
            if test is None or is_among(joined(test[list(parts)], separator), ids).all():
                config.competition.id_parts.decide(list(parts), "the id joins these columns")
                if separator != "_":
                    config.competition.id_separator.decide(separator, "it joins the id's parts")
                return
    raise UserError(
        f"Cannot tell which columns make the sample's ids, such as {ids.iloc[0]!r}. "
        "Set competition.id_parts, or competition.files.test."
    )


def _likeness(piece: pd.Series, distinct: pd.Series, spellings: set[str]) -> float:
    """From 0 to 1. A piece may also carry on from where a column of times ends."""
    found = set(piece)
    if len(found & spellings) >= len(found) / 2:
        return len(found & spellings) / len(found | spellings)
    if distinct.dtype.kind == "M":
        return 0.5 * pd.to_datetime(piece, format="ISO8601", errors="coerce").notna().all()
    if distinct.dtype.kind in "iu" and piece.str.isdecimal().all():
        return 0.5 * (piece.astype(float).min() == distinct.max() + 1)
    return 0.0
