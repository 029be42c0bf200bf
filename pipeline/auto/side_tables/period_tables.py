"""A table keyed by the rows' period, as two: what is known in advance, and earlier periods."""

from copy import deepcopy
from dataclasses import replace

from pipeline.auto.frequency import WEEK
from pipeline.auto.side_tables.joins import Join
from pipeline.auto.side_tables.periods import find_period
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.periods import is_neutral_name, known_in_advance
from pipeline.errors import listing


def split_by_period(table: SideTable, tables: list[SideTable]) -> list[SideTable]:
    """The tables that take its place among `tables`."""
    if table.keys.static.given or (period := find_period(table)) is None:
        return [table]
    if not period.is_current:
        table.settings.known = period.known
        return [table]
    config, frame = table.main.config, table.frame
    entity = {ours: theirs for ours, theirs in table.by.items() if ours not in period.by}
    keys = list(dict.fromkeys([*entity.values(), *period.by.values()]))
    values = frame.drop(columns=keys)
    is_daily = period.frequency.is_dated and period.frequency.size <= WEEK
    is_daily |= not table.is_lookup and any(map(table.is_date, keys))
    has_weather = not config.competition.cutoff.is_given
    ahead = known_in_advance(table.name, values, not entity, is_daily, has_weather)
    is_open = set(period.by) <= set(table.by) and not table.keys.known.given
    if not is_open or table.uneven_coverage(table.by):
        ahead = []
    elif values.columns.empty and not entity and is_neutral_name(table.name):
        table.settings.static = True  # a bare list of dates, such as holidays
        return [table]
    later, parts = [name for name in values if name not in ahead], [table] * bool(ahead)
    if later or not ahead:
        name = f"{table.name}_past" if ahead else table.name
        name += "_" * any(ahead and name == other.name for other in tables)
        settings = deepcopy(table.settings)
        for key, value in (table.keys.given or {}).items():
            setattr(settings, key, value)
        past = replace(table, name=name, frame=frame[[*keys, *later]], settings=settings, date=None)
        past.joins, past.lookups, past.frequency = [Join(entity, False)], [], period.frequency
        settings.known = period.known
        for child in tables:
            if child.parent is table and not (ahead and set(child.by) <= {*keys, *ahead}):
                child.parent = past
        use = "only earlier periods are used" if table.parent is None else "they are left out"
        config.notes.append(
            f"{table.label} has rows for each {listing(period.by)}, and {listing(later or keys)} "
            f"may be known only when that is over, so {use}. If all of the table is known "
            f"beforehand, set tables.{table.name}.static=true."
        )
        parts += [past] * (table.parent is None)
    if ahead:
        table.frame, table.date, table.settings.static = frame[[*keys, *ahead]], None, True
    return parts
