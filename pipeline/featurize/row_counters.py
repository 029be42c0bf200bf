"""Row counters count as dropped columns, so that no model learns the order of a file."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

from pipeline.data.key_matching import matched_rows
from pipeline.data.row_counters import find_counters
from pipeline.data.tables import Tables
from pipeline.errors import listing
from pipeline.featurize.main_rows import MainRows
from pipeline.folds.joins import joins_of
from pipeline.settings import Settings

logger = logging.getLogger(__name__)


def without_counters(rows: MainRows) -> MainRows:
    """They are settled once, so that no change by the audit moves them."""
    settings, competition = rows.settings, rows.settings.competition
    if competition.counters == []:
        return rows
    tables = replace(rows.tables, test=rows.original_test)
    train = tables.train.drop(columns=list(rows.hidden), errors="ignore")
    found = find_counters(competition, train, tables.test, settings.cv.group)
    found = found if competition.counters else [*found, *_in_side_tables(settings, tables)]
    constrained = settings.gbt.get("monotone_constraints")
    meant = [*competition.drop, *(constrained if isinstance(constrained, Mapping) else [])]
    found = [name for name in dict.fromkeys(found) if name not in meant]
    if found and not competition.counters:
        message = "Left out, because they only number the rows: %s. See competition.counters."
        logger.warning(message, listing(found))
    competition = replace(competition, drop=[*competition.drop, *found], counters=[])
    return replace(rows, settings=replace(settings, competition=competition))


def _in_side_tables(settings: Settings, tables: Tables) -> list[str]:
    """Those that undated tables would bring to the rows through a join on the id."""
    competition, found = settings.competition, []
    if competition.id not in tables.train or competition.id not in tables.test:
        return []
    steps = chain.from_iterable(settings.steps.values())
    for name, by in joins_of(steps, tables.side, tables.train[[competition.id]]).items():
        if name in settings.tables and settings.tables[name].known is None:
            side = tables.side[name]
            matches = (matched_rows(table, side, by) for table in (tables.train, tables.test))
            own = side.drop(columns=[*by.values(), *tables.train], errors="ignore")
            found += find_counters(competition, *(own.take(each[each >= 0]) for each in matches))
    return found
