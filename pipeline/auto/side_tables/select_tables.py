"""Which side tables are used, and how each is reached."""

import pandas as pd

from pipeline.auto.inputs.folder import Folder
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.cutoffs import choose_cutoff, date_of, place_in_time
from pipeline.auto.side_tables.joins import Join, Joinable, find_joins
from pipeline.auto.side_tables.leaks import copied_target, named_as_answer, recoded_target
from pipeline.auto.side_tables.periods import find_period, split_by_period
from pipeline.auto.side_tables.reading import read_side_tables
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_names import name_key
from pipeline.data.key_matching import is_among, matched_rows
from pipeline.data.sql import quoted
from pipeline.data.values import are_days, is_whole

_MOST_HOPS = 3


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
    top = Joinable(str(main.config.competition.files.train.value), main.both[columns], main.id)
    tables = _reachable(top, tables)
    for table in tables:
        table.date = date_of(table)
    choose_cutoff(main, tables)
    tables = [part for table in tables for part in split_by_period(table, tables)]
    kept: list[SideTable] = []
    for table in tables:
        if (parent := table.parent) and (
            parent not in kept or (parent.is_bridge and table.is_lookup)
        ):
            table.leave_out(f"it is reached only through {parent.label}.")
        elif place_in_time(table, tables):
            _match_types(table, parent or top)
            kept.append(table)
    return kept


def _is_admitted(table: SideTable, sample: pd.DataFrame | None) -> bool:
    main = table.main
    if table.keys.given:  # The user vouches for it.
        main.config.add_table(table.name, table.settings, "as given")
    elif named_as_answer(main, table.frame, sample):
        table.leave_out("it has the target's column, as a solution or a submission does.")
        return False
    elif column := copied_target(main.train, main.targets, table.frame):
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
    main.leave_out(day, "only a key")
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
    column = recoded_target(main, table.frame, by) if table.is_lookup else None
    if column is None and table.share < 1:  # A sample lacks some rows.
        train = main.train[matched_rows(main.train, table.frame, by) >= 0]
        column = copied_target(train, main.targets, table.frame) if len(train) else None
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
