"""Which side tables are used, and how each is reached."""

import re

import pandas as pd

from pipeline.auto.cutoffs import choose_cutoff, cutoff_of, date_of, place_in_time
from pipeline.auto.draft import quoted
from pipeline.auto.folder import Folder
from pipeline.auto.kinds import is_whole, numeric_dates
from pipeline.auto.leaks import copied_target, named_as_answer, recoded_target
from pipeline.auto.links import Keyed, Link, find_links, matched_rows
from pipeline.auto.rows import Rows
from pipeline.auto.side import Side
from pipeline.errors import UserError
from pipeline.reading import Roles, read_tables
from pipeline.reading.columns import name_key, respell
from pipeline.settings.features import RESERVED_TABLES
from pipeline.settings.reading import Reading

_MOST_HOPS = 3


def find_sides(
    folder: Folder, files: list[str], rows: Rows, sample: pd.DataFrame | None
) -> list[Side]:
    """Each after its parent."""
    read = [_read(folder, file, table_name(file, files), rows, sample) for file in files]
    if not (waiting := [side for side in read if side is not None]):
        return []
    columns = [
        name for name in (rows.id, *rows.kinds, *_whole_day(rows, waiting)) if name in rows.both
    ]
    main = Keyed(str(rows.draft.get("competition.files.train")), rows.both[columns], rows.id)
    found: list[Side] = []
    parents: list[Side | None] = [None]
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
                    if parent is not None or _is_sound(rows, side):
                        reached.append(side)
        found, parents = found + reached, list(reached)
    for side in waiting:
        side.leave_out(rows, "no key joins it to the other tables.")
    for side in found:
        side.date = date_of(rows, side)
    choose_cutoff(rows, found)
    kept: list[Side] = []
    for side in found:
        if side.parent and (side.parent not in kept or (side.parent.is_bridge and side.is_lookup)):
            side.leave_out(rows, f"it is reached only through {side.parent.config['file']}.")
        elif place_in_time(rows, side, found):
            _match_types(side, main if side.parent is None else side.parent.table)
            kept.append(side)
    return kept


def table_name(file: str, files: list[str]) -> str:
    names = [re.sub(r"\W+", "_", each.rpartition(".")[0]).strip("_") or "table" for each in files]
    place = files.index(file)
    name = names[place]
    return f"{name}_{place}" if name in (*RESERVED_TABLES, *names[:place]) else name


def _read(
    folder: Folder, file: str, name: str, rows: Rows, sample: pd.DataFrame | None
) -> Side | None:
    draft = rows.draft
    for own, table in (draft.asked("tables") or {}).items():
        if table and str(table.get("file")).lower() == file.lower():
            name = own
    given = draft.asked(f"tables.{name}", {})
    if given is None:
        return None
    labels = [*(draft.asked("competition.categorical") or []), *given.get("categorical", [])]
    try:
        roles, options = Roles([rows.id], labels), Reading(**given.get("read", {}))
        frame = respell(read_tables([folder.files[file]], roles, options)[0], rows.train.columns)
    except UserError as error:
        if given:
            raise
        draft.notes.append(f"Left out {file}, whose settings go under tables.{name}: {error}")
        return None
    side = Side(Keyed(name, frame), {"file": file})
    for column, expression in (numeric_dates(frame) | given.get("columns", {})).items():
        side.derive(column, expression)
    side.table = Keyed(name, frame) if "columns" in side.config else side.table
    if given:  # The user vouches for it.
        draft.decide(f"tables.{name}", side.config, "as given")
    elif named_as_answer(rows, frame, sample):
        side.leave_out(rows, "it has the target's column, as a solution or a submission does.")
        return None
    elif column := copied_target(rows, frame):
        side.leave_out(rows, f"its column {column!r} reproduces the target.")
        return None
    return side


def _whole_day(rows: Rows, sides: list[Side]) -> list[str]:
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


def _owns(parent: Side, child: Side, link: Link) -> bool:
    """Whether each child has one parent row, from which it can inherit the main table's key."""
    taken = set(child.table.frame.columns) - {b for a, b in link.by.items() if a == b}
    is_free = not taken & set(parent.root.links[0].by.values())
    has_key = parent.parent is None or not parent.is_lookup
    return is_free and has_key and parent.table.is_unique(list(link.by))


def _is_sound(rows: Rows, side: Side) -> bool:
    if rows.draft.is_given(f"tables.{side.name}"):
        return True
    link, frame = side.links[0], side.table.frame
    found = matched_rows(rows.both, frame, link.by) >= 0
    train, test = found[: len(rows.train)].mean(), found[len(rows.train) :]
    if len(test) and min(train, test.mean()) < 0.2 * max(train, test.mean()):
        side.leave_out(rows, f"it covers {train:.0%} of train's rows, {test.mean():.0%} of test's.")
        return False
    if link.is_lookup and (column := recoded_target(rows, frame, link)):
        side.leave_out(rows, f"its column {column!r} reproduces the target.")
        return False
    return True


def _match_types(side: Side, parent: Keyed) -> None:
    """A column with the id's name is read as text, and its partner may be a number."""
    for link in side.links:
        for ours, theirs in link.by.items():
            left, right = parent.frame[ours], side.table.frame[theirs]
            if ours == parent.id or left.dtype.kind == "M" or is_whole(left) == is_whole(right):
                continue
            cast = "TRY_CAST({} AS BIGINT)" if is_whole(left) else "{}::BIGINT::TEXT"
            if name_key(theirs) not in map(name_key, side.config.get("columns", {})):
                side.derive(theirs, cast.format(quoted(theirs)))
