"""Row counters count as dropped columns, so that no model learns the order of a file."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain

from pipeline.data.key_matching import matched_rows
from pipeline.data.row_counters import find_counters as find_counters
from pipeline.data.row_counters import is_counter as is_counter
from pipeline.data.row_counters import is_measured as is_measured
from pipeline.data.tables import Tables
from pipeline.errors import listing
from pipeline.folds.joins import joins_of
from pipeline.settings import Settings

logger = logging.getLogger(__name__)


def find_side_counters(settings: Settings, tables: Tables) -> list[str]:
    """Those that undated tables would bring to the rows through a join on the id."""
    competition, found = settings.competition, []
    if competition.id not in tables.train or competition.id not in tables.test:
        return []
    steps = chain.from_iterable(settings.steps.values())
    for name, by in joins_of(steps, tables.side, tables.train[[competition.id]]).items():
        if name in settings.tables and settings.tables[name].known is None:
            side = tables.side[name]
            places = (matched_rows(table, side, by) for table in (tables.train, tables.test))
            own = side.drop(columns=[*by.values(), *tables.train], errors="ignore")
            found += find_counters(competition, *(own.take(each[each >= 0]) for each in places))
    return found


def with_counters_dropped(settings: Settings, tables: Tables, hidden: Collection[str]) -> Settings:
    """Models then do without them, and so does any step that does not name them."""
    competition, constrained = settings.competition, settings.gbt.get("monotone_constraints")
    meant = [*competition.drop, *(constrained if isinstance(constrained, Mapping) else [])]
    train = tables.train.drop(columns=list(hidden), errors="ignore")
    found = find_counters(competition, train, tables.test, settings.cv.group)
    if competition.counters is None:
        found += find_side_counters(settings, tables)
    if not (found := [name for name in dict.fromkeys(found) if name not in meant]):
        return settings
    if competition.counters is None:
        message = "Left out, because they only number the rows: %s. See competition.counters."
        logger.warning(message, listing(found))
    return replace(settings, competition=replace(competition, drop=[*competition.drop, *found]))
