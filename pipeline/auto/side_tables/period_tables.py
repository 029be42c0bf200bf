"""A table keyed by the rows' period, as two: what is known in advance, and earlier periods."""

from copy import deepcopy
from dataclasses import replace

from pipeline.auto.frequency import WEEK
from pipeline.auto.main_table import MainTable
from pipeline.auto.side_tables.joins import Keyed, Link
from pipeline.auto.side_tables.periods import Period, find_period
from pipeline.auto.side_tables.side_table import SideTable
from pipeline.data.periods import is_plain, known_in_advance
from pipeline.errors import listing


def split_by_period(rows: MainTable, sides: list[SideTable]) -> list[SideTable]:
    """Each after its parent, as given."""
    result = []
    for side in sides:
        given = rows.draft.asked(f"tables.{side.name}", {})
        period = None if given.get("static") else find_period(rows, side)
        if period is None:
            result.append(side)
        elif not period.is_current:
            side.config["known"] = period.known
            result.append(side)
        else:
            result += _split(rows, side, period, sides)
    return result


def _split(
    rows: MainTable, side: SideTable, period: Period, sides: list[SideTable]
) -> list[SideTable]:
    frame, link = side.table.frame, side.links[0]
    entity = {ours: theirs for ours, theirs in link.by.items() if ours not in period.by}
    keys = list(dict.fromkeys([*entity.values(), *period.by.values()]))
    values = frame.drop(columns=keys)
    is_daily = period.pace.is_dated and period.pace.size <= WEEK
    is_daily |= not side.is_lookup and any(map(side.table.is_date, keys))
    has_weather = not rows.draft.is_given("competition.cutoff")
    ahead = known_in_advance(side.name, values, not entity, is_daily, has_weather)
    is_open = set(period.by) <= set(link.by) and not rows.draft.asked(f"tables.{side.name}.known")
    if not is_open or side.is_lopsided(rows, link.by):
        ahead = []
    elif values.columns.empty and not entity and is_plain(side.name):
        side.config["static"] = True  # a bare list of dates, such as holidays
        return [side]
    later = [name for name in values if name not in ahead]
    parts = []
    if ahead:
        side.table = Keyed(side.name, frame[[*keys, *ahead]], share=side.table.share)
        side.date = None
        parts.append(side)
    if later or not ahead:
        taken = {other.name for other in sides}
        name = side.name if not ahead else f"{side.name}_past"
        name += "_" * (bool(ahead) and name in taken)
        table = Keyed(name, frame[[*keys, *later]], share=side.table.share)
        config = deepcopy(side.config) | deepcopy(rows.draft.asked(f"tables.{side.name}", {}))
        past = replace(side, table=table, config=config | {"known": period.known}, lookups=[])
        past.links, past.date, past.pace = [Link(entity, False)], None, period.pace
        for child in sides:
            if child.parent is side and not (ahead and set(child.links[0].by) <= {*keys, *ahead}):
                child.parent = past
        use = "only earlier periods are used" if side.parent is None else "they are left out"
        rows.draft.notes.append(
            f"{side.label} has rows for each {listing(period.by)}, and {listing(later or keys)} "
            f"may be known only when that is over, so {use}. If all of the table is known "
            f"beforehand, set tables.{side.name}.static=true."
        )
        parts += [past] * (side.parent is None)
    if ahead:
        side.config["static"] = True
    return parts
