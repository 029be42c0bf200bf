"""Which side tables are used, how each is reached, and which are refused for holding answers."""

import numpy as np
import pandas as pd

from pipeline.auto.inputs.folder import Folder
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.cutoffs import choose_cutoff, date_of, place_in_time
from pipeline.auto.side_tables.joins import Join, Joinable, find_joins
from pipeline.auto.side_tables.periods import find_period, split_by_period
from pipeline.auto.side_tables.reading import read_side_tables
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_names import name_key
from pipeline.data.key_matching import is_among, matched_rows
from pipeline.data.sql import quoted
from pipeline.data.values import are_days, at_random, is_whole, naive

_MOST_HOPS = 3

_PROBES = 2000
_FEWEST_MISSES = 20  # that chance must give, before their absence means anything


def select_tables(
    folder: Folder, files: list[str], main: MainTable, sample: pd.DataFrame | None
) -> list[SideTable]:
    """Each after its parent."""
    read = read_side_tables(folder, files, main)
    if not (tables := [table for table in read if _is_admitted(table, sample)]):
        return []
    # The folds' key may be no feature, and still leads to what is known of each group.
    keys = (main.id, *main.kinds, main.config.cv.group.value, *_whole_day(main, tables))
    columns = [name for name in dict.fromkeys(keys) if name in main.both]
    top = Joinable(
        str(main.config.competition.files.train.value),
        main.both[columns],
        main.id,
        series=main.series,
    )
    tables = _reachable(top, tables)
    for table in tables:
        table.date = date_of(table)
    choose_cutoff(main, tables)
    tables = [part for table in tables for part in split_by_period(table, tables)]
    kept: list[SideTable] = []
    for table in tables:
        parent = table.parent
        if parent and (parent not in kept or (parent.is_bridge and table.is_lookup)):
            table.leave_out(f"it is reached only through {parent.label}.")
        elif place_in_time(table, tables):
            _match_types(table, parent or top)
            kept.append(table)
    return kept


def _is_admitted(table: SideTable, sample: pd.DataFrame | None) -> bool:
    main = table.main
    if table.keys.given:  # The user vouches for it.
        table.keys.decide(table.settings, "as given")
    elif _named_as_answer(main, table.frame, sample):
        table.leave_out("it has the target's column, as a solution or a submission does.")
        return False
    elif column := _copied_target(main.train, main.targets, table.frame):
        table.leave_out(f"its column {column!r} reproduces the target.")
        return False
    return True


def _whole_day(main: MainTable, tables: list[SideTable]) -> list[str]:
    """A new column, by which rows with a time of day can join a daily table."""
    times = [name for name in main.of_kind("date") if not are_days(main.both[name])]
    dates = (table.frame[n] for table in tables for n in table.key_values if table.is_date(n))
    if not times or not any(map(are_days, dates)):
        return []
    time = next((name for name in times if name == main.cutoff), times[0])
    day = main.derive(main.free_name(f"{time}_date"), f"{quoted(time)}::DATE")
    main.leave_out(day, "used only as a join key")
    return [day]


def _reachable(top: Joinable, waiting: list[SideTable]) -> list[SideTable]:
    """Those that keys lead to from the main table, the nearest first. Sets their joins."""
    found: list[SideTable] = []
    parents: list[SideTable | None] = [None]
    for _ in range(_MOST_HOPS):
        reached = []
        for parent in parents:
            for table in list(waiting):
                joins = find_joins(parent or top, table)
                if joins and (not parent or joins[0].is_lookup or _owns(parent, table, joins[0])):
                    table.joins, table.parent = joins, parent
                    waiting.remove(table)
                    if why := not table.keys.is_given and _objection(table):
                        table.leave_out(why)
                    else:
                        reached.append(table)
        found, parents = found + reached, list(reached)
    for table in waiting:
        table.leave_out("no key joins it to the other tables.")
    return found


def _owns(parent: SideTable, child: SideTable, join: Join) -> bool:
    """Whether each child has one parent row, from which it can inherit the main table's key."""
    taken = set(child.frame.columns) - {b for a, b in join.by.items() if a == b}
    is_free = not taken & set(parent.root.by.values())
    has_key = parent.parent is None or not parent.is_lookup
    return is_free and has_key and parent.is_unique(list(join.by))


def _objection(table: SideTable) -> str | None:
    """Why a table that can be joined should not be."""
    main, by = table.main, table.by
    # Test needs no rows of its own period, as it gets those of earlier ones.
    if (why := table.uneven_coverage(by)) and (period := find_period(table)):
        why = table.uneven_coverage({a: b for a, b in by.items() if a not in period.by})
    if why:
        return f"{why} To use it all the same, set tables.{table.name}.file."
    if table.parent is not None:
        return None
    is_split = isinstance(table.settings.file, list) and list(by) == [main.id]
    if is_split and is_among(main.test[main.id], main.train[main.id]).any():
        return "train and test use the same ids, so their rows would be mixed up."
    column = _recoded_target(main, table.frame, by) if table.is_lookup else None
    if column is None and table.share < 1:  # A sample lacks some rows.
        train = main.train[matched_rows(main.train, table.frame, by) >= 0]
        column = _copied_target(train, main.targets, table.frame) if len(train) else None
    return column and f"its column {column!r} reproduces the target."


def _match_types(table: SideTable, parent: Joinable) -> None:
    """A column with the id's name is read as text, and its partner may be a number."""
    for join in table.joins:
        for ours, theirs in join.by.items():
            left, right = parent.frame[ours], table.frame[theirs]
            if ours == parent.id or left.dtype.kind == "M" or is_whole(left) == is_whole(right):
                continue
            cast = "TRY_CAST({} AS BIGINT)" if is_whole(left) else "{}::BIGINT::TEXT"
            if name_key(theirs) not in map(name_key, table.settings.columns):
                table.derive(theirs, cast.format(quoted(theirs)))


def _copied_target(train: pd.DataFrame, targets: list[str], table: pd.DataFrame) -> str | None:
    """The column that holds train's targets beside another of its columns, under any names.

    Pairs of the two must all be in the table, and no longer be once the targets are shuffled.
    """
    train = at_random(train, _PROBES)
    theirs = {name: _hashes(column) for name, column in table.items()}
    distinct = {name: pd.Index(pd.unique(values)) for name, values in theirs.items()}

    def holders(values: np.ndarray) -> list[str]:
        return [n for n, own in distinct.items() if (own.get_indexer(values) >= 0).mean() > 0.98]

    others = train.drop(columns=targets)
    finest = others.nunique().sort_values(ascending=False, kind="stable").index[:6]
    anchors = [_hashes(others[name]) for name in finest]
    anchors += [_hashes(others[n].dt.floor("D")) for n in finest if others[n].dtype.kind == "M"]
    anchored = [(anchor, name) for anchor in anchors for name in holders(anchor)[:2]]
    for target in targets if anchored else []:
        labels = _hashes(train[target])
        shuffled = np.random.default_rng(0).permutation(labels)
        for name in holders(labels):
            for anchor, other in anchored:
                pairs = pd.Index(pd.unique(theirs[name] * np.uint64(31) + theirs[other]))
                real, chance = (
                    (pairs.get_indexer(each * np.uint64(31) + anchor) < 0).sum()
                    for each in (labels, shuffled)
                )
                if chance >= _FEWEST_MISSES and real <= 0.02 * chance:
                    return name
    return None


def _recoded_target(main: MainTable, table: pd.DataFrame, by: dict[str, str]) -> str | None:
    """The column of a looked-up row that is the target in other words or units."""
    found = matched_rows(main.train, table, by)  # of all rows, as `table` may be a sample
    probes = np.random.default_rng(0).permutation(np.flatnonzero(found >= 0))[:_PROBES]
    train, table = main.train.iloc[probes], table.iloc[found[probes]]
    if len(train) < 5 * _FEWEST_MISSES:
        return None
    for target in main.targets:
        labels = train[target].reset_index(drop=True)
        chance = len(labels) - labels.value_counts().max()
        for name in table.columns.difference(list(by.values()), sort=False):
            column = table[name].reset_index(drop=True)
            if chance >= _FEWEST_MISSES and 1 < column.nunique(dropna=False) <= len(labels) / 20:
                cells = labels.groupby(pd.factorize(column)[0]).value_counts()
                if len(labels) - cells.groupby(level=0).max().sum() <= 0.02 * chance:
                    return str(name)
            elif {column.dtype.kind, labels.dtype.kind} <= set("iuf") and column.notna().all():
                is_varied = column.nunique() > 1 and labels.nunique() > 1
                if is_varied and abs(column.rank().corr(labels.rank())) > 0.999:
                    return str(name)
    return None


def _named_as_answer(main: MainTable, table: pd.DataFrame, sample: pd.DataFrame | None) -> bool:
    """A solution or an old submission has the target's column, or all of the sample's."""
    names = set(map(name_key, table.columns))
    is_submission = sample is not None and set(map(name_key, sample.columns)) <= names
    return is_submission or any(name_key(target) in names for target in main.targets)


def _hashes(column: pd.Series) -> np.ndarray:
    """Alike for a number and its spelling, as ids are text."""
    if column.dtype.kind == "M":
        column = naive(column).dt.as_unit("s").astype("int64", errors="ignore")
    elif column.dtype.kind not in "biuf":
        is_spelled = column.iloc[:100].astype("str").str.isdecimal().all()
        if not is_spelled:
            return np.asarray(pd.util.hash_pandas_object(column.astype("str"), index=False))
        column = pd.to_numeric(column, errors="coerce")
    return np.asarray(pd.util.hash_array(column.to_numpy(np.float64, na_value=np.nan)))
