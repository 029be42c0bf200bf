"""Where a table has a file for each of the main table's entities, the key that their names hold."""

import pandas as pd

from pipeline.data.column_names import is_name_among, is_named_as_key
from pipeline.data.key_matching import is_among, spelled
from pipeline.data.readers.folders import PATH_COLUMNS
from pipeline.data.sql import evaluated
from pipeline.data.values import is_whole

# Shares of the names that are keys, and of the keys that are names. Files may be merely numbered.
_LEAST_KNOWN, _LEAST_COVERED = 0.5, 0.3


def key_in_paths(main: pd.DataFrame, sure: list[str], table: pd.DataFrame) -> dict[str, str]:
    """The main column that the files are named after, if any, and the expression that gives it.
    The columns in `sure` are known to be keys."""
    names = [name for name in main if name in sure or _may_be_key(name, main[name])]
    keys = {n: spelled(main[n].dropna().drop_duplicates()) for n in names}
    best, found = 0, {}
    for column in filter(table.__contains__, PATH_COLUMNS):
        paths = table[[column]].drop_duplicates()
        for name, values in keys.items():
            expression = f"TRY_CAST({column} AS BIGINT)" if is_whole(main[name]) else column
            shared = is_among(spelled(evaluated(column, paths, expression)), values).sum()
            if shared > max(best, 1, _LEAST_KNOWN * len(paths), _LEAST_COVERED * len(values)):
                best, found = shared, {name: expression}
    return {name: each for name, each in found.items() if not is_name_among(name, table.columns)}


def _may_be_key(name: str, column: pd.Series) -> bool:
    return column.dtype == "str" or (is_named_as_key(name) and is_whole(column))
