"""Which side tables are used, and how each is reached."""

import re
from dataclasses import replace

import pandas as pd

from pipeline.auto.inputs.folder import Folder
from pipeline.auto.inputs.related_files import side_files
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.cutoffs import choose_cutoff, date_of, place_in_time
from pipeline.auto.side_tables.joins import Keyed, Link, find_links
from pipeline.auto.side_tables.leaks import copied_target, named_as_answer, recoded_target
from pipeline.auto.side_tables.period_tables import split_by_period
from pipeline.auto.side_tables.periods import cutoff_of, find_period
from pipeline.auto.side_tables.reading import open_side
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.column_kinds import is_whole, numeric_dates
from pipeline.data.column_names import quoted
from pipeline.data.key_matching import matched_rows
from pipeline.data.readers.columns import name_key
from pipeline.data.readers.read import find_file
from pipeline.data.tables import is_among
from pipeline.errors import UserError
from pipeline.settings.features import RESERVED_TABLES, Table

_MOST_HOPS = 3


def find_sides(
    folder: Folder, files: list[str], rows: MainTable, sample: pd.DataFrame | None
) -> list[SideTable]:
    """Each after its parent."""
    tables = _with_given(folder, named_tables(files))
    read = [_read(folder, own, name, rows, sample) for name, own in tables.items()]
    if not (waiting := [side for side in read if side is not None]):
        return []
    # The folds' key may be no feature, and still leads to what is known of each group.
    keys = (rows.id, *rows.kinds, rows.draft.get("cv.group"), *_whole_day(rows, waiting))
    columns = [name for name in dict.fromkeys(keys) if name in rows.both]
    main = Keyed(str(rows.draft.get("competition.files.train")), rows.both[columns], rows.id)
    found: list[SideTable] = []
    parents: list[SideTable | None] = [None]
    for _ in range(_MOST_HOPS):
        reached = []
        for parent in parents:
            for side in list(waiting):
                above = main if parent is None else parent.table
                links = find_links(above, side.table)
                if links and (
                    parent is None or links[0].is_lookup or _owns(parent, side, links[0])
                ):
                    side.links, side.parent = links, parent
                    waiting.remove(side)
                    if _covers_both(rows, side) and (parent is not None or _is_sound(rows, side)):
                        reached.append(side)
        found, parents = found + reached, list(reached)
    for side in waiting:
        side.leave_out(rows, "no key joins it to the other tables.")
    for side in found:
        side.date = date_of(rows, side)
    choose_cutoff(rows, found)
    found = split_by_period(rows, found)
    kept: list[SideTable] = []
    for side in found:
        if side.parent and (side.parent not in kept or (side.parent.is_bridge and side.is_lookup)):
            side.leave_out(rows, f"it is reached only through {side.parent.label}.")
        elif place_in_time(rows, side, found):
            _match_types(side, main if side.parent is None else side.parent.table)
            kept.append(side)
    return kept


def named_tables(files: list[str]) -> dict[str, list[str]]:
    """The files of each side table, by its name under `tables`."""
    tables: dict[str, list[str]] = {}
    for place, (label, own) in enumerate(side_files(files).items()):
        name = re.sub(r"\W+", "_", label.rpartition(".")[0]).strip("_") or "table"
        tables[f"{name}_{place}" if name in (*RESERVED_TABLES, *tables) else name] = own
    return tables


def _with_given(folder: Folder, tables: dict[str, list[str]]) -> dict[str, list[str]]:
    """The user's own names and lists of files replace those of the same files."""
    for name, table in (folder.draft.asked("tables") or {}).items():
        if table and table.get("file"):
            files = Table(table["file"]).files(name)
            if all(find_file(folder.location, file) for file in files):
                own = [folder.known_as(f"tables.{name}.file", file) for file in files]
                tables = {n: each for n, each in tables.items() if not set(each) & set(own)}
                tables[name] = own
    return tables


def _read(
    folder: Folder, files: list[str], name: str, rows: MainTable, sample: pd.DataFrame | None
) -> SideTable | None:
    draft = rows.draft
    given = draft.asked(f"tables.{name}", {})
    if given is None:
        return None
    try:
        side = open_side(folder, files, name, rows, given)
    except UserError as error:
        if given:
            raise
        label = " and ".join(files)
        draft.notes.append(f"Left out {label}, whose settings go under tables.{name}: {error}")
        return None
    frame = side.table.frame
    for column, expression in (numeric_dates(frame) | given.get("columns", {})).items():
        side.derive(column, expression)
    side.table = replace(side.table) if "columns" in side.config else side.table
    if given:  # The user vouches for it.
        draft.decide(f"tables.{name}", side.config, "as given")
    elif named_as_answer(rows, frame, sample):
        side.leave_out(rows, "it has the target's column, as a solution or a submission does.")
        return None
    elif column := copied_target(rows, frame):
        side.leave_out(rows, f"its column {column!r} reproduces the target.")
        return None
    return side


def _whole_day(rows: MainTable, sides: list[SideTable]) -> list[str]:
    """A new column, by which rows with a time of day can join a daily table."""

    def are_days(times: pd.Series) -> bool:
        return bool((times.dropna() == times.dropna().dt.normalize()).all())

    times = [name for name in rows.named("date") if not are_days(rows.both[name])]
    tables = [side.table for side in sides]
    if not times or not any(
        t.is_date(n) and are_days(t.frame[n]) for t in tables for n in t.levels
    ):
        return []
    time = next((name for name in times if name == cutoff_of(rows)), times[0])
    day = rows.derive(rows.free_name(f"{time}_date"), f"{quoted(time)}::DATE")
    del rows.kinds[day]
    rows.unused[day] = "only a key"
    return [day]


def _owns(parent: SideTable, child: SideTable, link: Link) -> bool:
    """Whether each child has one parent row, from which it can inherit the main table's key."""
    taken = set(child.table.frame.columns) - {b for a, b in link.by.items() if a == b}
    is_free = not taken & set(parent.root.links[0].by.values())
    has_key = parent.parent is None or not parent.is_lookup
    return is_free and has_key and parent.table.is_unique(list(link.by))


def _covers_both(rows: MainTable, side: SideTable) -> bool:
    """Test needs no rows of its own period, as it gets those of earlier ones."""
    if rows.draft.is_given(f"tables.{side.name}"):
        return True
    by = side.links[0].by
    if side.is_lopsided(rows, by) and (period := find_period(rows, side)):
        by = {ours: theirs for ours, theirs in by.items() if ours not in period.by}
    if how := side.is_lopsided(rows, by):
        side.leave_out(rows, f"{how} To use it all the same, set tables.{side.name}.file.")
    return not how


def _is_sound(rows: MainTable, side: SideTable) -> bool:
    if rows.draft.is_given(f"tables.{side.name}"):
        return True
    link, frame = side.links[0], side.table.frame
    is_split = isinstance(side.config["file"], list) and list(link.by) == [rows.id]
    if is_split and is_among(rows.test[rows.id], rows.train[rows.id]).any():
        side.leave_out(rows, "train and test use the same ids, so their rows would be mixed up.")
        return False
    found = matched_rows(rows.train, frame, link.by) >= 0
    column = recoded_target(rows, frame, link) if link.is_lookup else None
    if column is None and side.table.share < 1 and found.any():  # A sample lacks some rows.
        column = copied_target(replace(rows, train=rows.train[found]), frame)
    if column:
        side.leave_out(rows, f"its column {column!r} reproduces the target.")
        return False
    return True


def _match_types(side: SideTable, parent: Keyed) -> None:
    """A column with the id's name is read as text, and its partner may be a number."""
    for link in side.links:
        for ours, theirs in link.by.items():
            left, right = parent.frame[ours], side.table.frame[theirs]
            if ours == parent.id or left.dtype.kind == "M" or is_whole(left) == is_whole(right):
                continue
            cast = "TRY_CAST({} AS BIGINT)" if is_whole(left) else "{}::BIGINT::TEXT"
            if name_key(theirs) not in map(name_key, side.config.get("columns", {})):
                side.derive(theirs, cast.format(quoted(theirs)))
