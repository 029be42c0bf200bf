"""SQL expressions over the columns of one row, evaluated by DuckDB."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from features.steps import rowwise

# SQL, a column's name, or values that are already computed
Expression: TypeAlias = str | pd.Series

_BEYOND_THE_ROW = {
    "SUBQUERY": "a subquery",
    "WINDOW": "a window function",
    "STAR": "* or COLUMNS",
    "POSITIONAL_REFERENCE": "a column's position in place of its name",
}
# These differ from run to run, which would make cached features and replays wrong.
_UNREPEATABLE = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "now", "today"}
_UNREPEATABLE |= {"current_date", "current_time", "current_timestamp", "get_current_timestamp"}


@rowwise
def derive(table: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """A new column for each expression. Later ones may use earlier ones.

    >>> derive(pd.DataFrame({"a": [1, 6], "b": [2, 4]}), {"ratio": "a / b", "big": "ratio > 1"})
       ratio    big
    0    0.5  False
    1    1.5   True
    """
    if not isinstance(columns, Mapping):
        raise ValueError("columns must map names to expressions, such as {ratio: a / b}")
    table = table.copy(deep=False)
    for name, expression in columns.items():
        table[name] = evaluate(table, expression)
    return table[list(columns)]


def evaluate(table: pd.DataFrame, expression: Expression) -> pd.Series:
    if isinstance(expression, pd.Series):
        if not expression.index.equals(table.index):
            raise ValueError(f"the values of {expression.name!r} must have their table's index")
        return expression
    if (expression := str(expression)) in table:
        return table[expression]
    import duckdb

    used = table[columns_in(expression, table.columns)]
    rows = pa.Table.from_pandas(used, preserve_index=False)
    if not used.shape[1]:  # a constant; DuckDB takes no table without columns
        rows = pa.table({"\t": pa.nulls(len(table))})
    with _database().cursor() as cursor:
        # So that the hour or day of a time is that of its own wall clock, on any machine.
        zones = [str(dtype.tz) for dtype in used.dtypes if isinstance(dtype, pd.DatetimeTZDtype)]
        try:
            cursor.execute("SET TimeZone = ?", [_zone_name(zones[0]) if zones else "UTC"])
            query = cursor.from_arrow(rows).select(duckdb.SQLExpression(expression))
            values = query.to_arrow_table().column(0)
        except duckdb.Error as error:
            raise ValueError(_explain(expression, error, table.columns)) from error
    if len(values) != len(table):
        raise ValueError(f"{expression!r} must give one value for each row")
    return _to_series(values, expression).set_axis(table.index)


def holds(table: pd.DataFrame, condition: Expression) -> np.ndarray:
    """A mask of the rows for which a condition is true; not those for which it is unknown."""
    values = evaluate(table, condition)
    if values.dtype.kind not in "biuf" or not (values.isin([0, 1]) | values.isna()).all():
        raise ValueError(f"{values.name!r} must be a condition, such as amount > 0")
    return values.to_numpy(np.float64, na_value=np.nan) == 1


def columns_in(expression: str, columns: Iterable[str]) -> list[str]:
    """Those of `columns` that an expression reads. As in SQL, letter case does not matter."""
    if (expression := str(expression)) in (columns := list(columns)):
        return [expression]
    used = []
    for name in _names(expression):
        alike = [column for column in columns if str(column).casefold() == name.casefold()]
        if not alike and name.casefold() in _UNREPEATABLE:
            raise ValueError(f"{expression!r} must give the same values in every run")
        used += [name] if name in alike else alike
    used = [column for column in columns if column in used]
    if len({str(column).casefold() for column in used}) < len(used):
        raise ValueError(f"in {expression!r}: SQL cannot tell apart some of {used}; rename one")
    return used


@cache
def _database() -> Any:
    import duckdb  # slow to import, and a bare column name does without it

    closed = [
        "enable_external_access",
        "autoinstall_known_extensions",
        "python_enable_replacements",
    ]
    return duckdb.connect(config=dict.fromkeys(closed, False))


@cache
def _names(expression: str) -> frozenset[str]:
    with _database().cursor() as cursor:
        query = cursor.execute("SELECT json_serialize_sql(?)", [f"SELECT ({expression}\n)"])
        tree = json.loads(query.fetchone()[0])
    if tree["error"]:
        raise ValueError(
            f"cannot read the expression {expression!r}: {tree['error_message']}. A column whose "
            'name has spaces or is a word of SQL goes in double quotes, as in "end".'
        )
    nodes = list(_nodes(tree))
    for node in nodes:
        if what := _BEYOND_THE_ROW.get(node.get("class", "")):
            raise ValueError(f"an expression sees only its own row, but {expression!r} has {what}")
        if str(node.get("function_name")).casefold() in _UNREPEATABLE:
            raise ValueError(f"{expression!r} must give the same values in every run")
    return frozenset(name for node in nodes for name in node.get("column_names", []))


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(branch)


def _zone_name(zone: str) -> str:
    """pandas writes a fixed offset as UTC+02:00, and ICU as GMT+02:00."""
    return re.sub(r"^UTC(?=[+-])", "GMT", zone)


def _explain(expression: str, error: Exception, columns: pd.Index) -> str:
    reason = str(error).splitlines()[0]
    if missing := re.search(r'Referenced column "(.+?)" (?:was )?not found', reason):
        nearest = get_close_matches(missing[1], list(map(str, columns)), n=1)
        hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
        reason = f"there is no column {missing[1]!r}{hint}"
    return f"in {expression!r}: {reason}"


def _to_series(values: pa.ChunkedArray, name: str) -> pd.Series:
    """In one of the types that steps and models know: number, flag, time or text."""
    kind = values.type
    if pa.types.is_interval(kind) or pa.types.is_nested(kind):
        raise ValueError(f"{name!r} gives {kind}, not a number, a time or text; try epoch(...)")
    unknown_flags = pa.types.is_boolean(kind) and values.null_count
    if pa.types.is_decimal(kind) or pa.types.is_null(kind) or unknown_flags:
        values = values.cast(pa.float64())
    elif pa.types.is_date(kind):
        values = values.cast(pa.timestamp("s"))
    elif pa.types.is_time(kind):
        values = values.cast(pa.string())
    return values.to_pandas().rename(name)
