"""SQL expressions over the columns of one row, evaluated by DuckDB."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from features._core.arguments import no_such_column
from features._core.threads import thread_count
from features._core.times import offset_name, wall_clock
from features.steps import rowwise

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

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
_OF_THE_CLOCK = {"year", "isoyear", "quarter", "month", "monthname", "week", "weekofyear", "day"}
_OF_THE_CLOCK |= {"yearweek", "dayofmonth", "dayofyear", "dayofweek", "isodow", "weekday", "hour"}
_OF_THE_CLOCK |= {"dayname", "minute", "last_day", "strftime", "date_part", "datepart"}


@rowwise
def derive(table: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """Compute columns from DuckDB SQL expressions.

    An expression sees only its own row and must be repeatable, so aggregates, windows, subqueries,
    `random()` and `now()` are errors. A date is read by its own wall clock.

    Args:
        table: The rows that get the new columns.
        columns: From new names to expressions. Later ones may use earlier ones. Put a column's
            name in double quotes if it has spaces, and text in single quotes.

    Returns:
        A column for each expression.

    Examples:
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
    sql, renamed = _for_database(expression, used, table)
    rows = pa.Table.from_pandas(renamed, preserve_index=False)
    if not used.shape[1]:  # a constant; DuckDB takes no table without columns
        rows = pa.table({"\t": pa.nulls(len(table))})
    with _database(thread_count()).cursor() as cursor:
        # So that the hour or day of a time is that of its own wall clock, on any machine.
        zones = [str(dtype.tz) for dtype in used.dtypes if isinstance(dtype, pd.DatetimeTZDtype)]
        # pandas writes a fixed offset as UTC+02:00, and ICU as GMT+02:00.
        zone = re.sub(r"^UTC(?=[+-])", "GMT", zones[0]) if zones else "UTC"
        try:
            cursor.execute("SET TimeZone = ?", [zone])
            query = cursor.from_arrow(rows).select(duckdb.SQLExpression(sql))
            values = query.to_arrow_table().column(0)
        except duckdb.Error as error:
            if unknown := _unknown_names(expression, table.columns):
                raise no_such_column(unknown[0], table.columns, f"in {expression!r}: ") from error
            raise ValueError(f"in {expression!r}: {str(error).splitlines()[0]}") from error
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
    """Those of `columns` that an expression reads. Letter case matters only to tell two apart."""
    if (expression := str(expression)) in (columns := list(columns)):
        return [expression]
    used = []
    for name in _names(expression):
        alike = [column for column in columns if str(column).casefold() == name.casefold()]
        if not alike and name.casefold() in _UNREPEATABLE:
            raise ValueError(f"{expression!r} must give the same values in every run")
        if len(alike) > 1 and name not in alike:
            raise ValueError(f"in {expression!r}: {name!r} may be any of {alike}; spell it exactly")
        used += [name] if name in alike else alike
    return [column for column in columns if column in used]


def _for_database(
    expression: str, used: pd.DataFrame, table: pd.DataFrame
) -> tuple[str, pd.DataFrame]:
    """The SQL and its columns. DuckDB takes `t` for `T`, and has one clock for all rows."""
    counts = Counter(str(name).casefold() for name in used)
    twins = {n: f"\t{at}" for at, n in enumerate(used) if counts[str(n).casefold()] > 1}
    local = [name for name in used.select_dtypes("datetimetz") if offset_name(name) in table]
    if not twins and not local:
        return expression, used
    tree, columns = _parsed(expression), used.rename(columns=twins)
    spelled = {name.casefold(): name for name in local}
    for reference in _read_on_the_clock(tree):
        name = reference["column_names"][0]
        if (name := name if name in used else spelled.get(name.casefold(), "")) in local:
            reference["column_names"] = [alias := f"\tclock {local.index(name)}"]
            columns[alias] = wall_clock(table, name)
    for node in _nodes(tree):
        if "column_names" in node:
            node["column_names"] = [twins.get(name, name) for name in node["column_names"]]
    return _call("json_deserialize_sql", json.dumps(tree)).removeprefix("SELECT "), columns


def _read_on_the_clock(tree: Any) -> Iterator[dict[str, Any]]:
    """The columns whose hour, day or date is taken. Their differences and order are not."""
    for node in _nodes(tree):
        arguments = []
        is_cast = node.get("class") == "CAST"
        if is_cast and node["type_expr"]["type_name"].upper() in ("DATE", "TIME"):
            arguments = [node["child"]]
        elif str(node.get("function_name")).casefold() in _OF_THE_CLOCK:
            arguments = [each["expression"] for each in node["arguments"]]
            constants = [each["literal"] for each in arguments if "literal" in each]
            is_instant = re.search("epoch|timezone|%z", str(constants), re.IGNORECASE)
            arguments = [] if is_instant else arguments
        yield from (each for each in arguments if len(each.get("column_names", [])) == 1)


@cache
def _database(threads: int) -> "DuckDBPyConnection":
    import duckdb  # slow to import, and a bare column name does without it

    closed = "enable_external_access", "autoinstall_known_extensions", "python_enable_replacements"
    return duckdb.connect(config={**dict.fromkeys(closed, False), "threads": threads})


def _call(function: str, text: str) -> str:
    with _database(thread_count()).cursor() as cursor:
        return cursor.execute(f"SELECT {function}(?)", [text]).fetchall()[0][0]


def _parsed(expression: str) -> Any:
    tree = json.loads(_call("json_serialize_sql", f"SELECT ({expression}\n)"))
    if tree["error"]:
        raise ValueError(
            f"cannot read the expression {expression!r}: {tree['error_message']}. A column whose "
            'name has spaces or is a word of SQL goes in double quotes, as in "end".'
        )
    return tree


@cache
def _names(expression: str) -> frozenset[str]:
    nodes = list(_nodes(_parsed(expression)))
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


def _unknown_names(expression: str, columns: pd.Index) -> list[str]:
    nodes = list(_nodes(_parsed(expression)))
    if any(node.get("class") == "LAMBDA" for node in nodes):  # Its parameters look like columns.
        return []
    names = [node["column_names"][0] for node in nodes if len(node.get("column_names", [])) == 1]
    return [name for name in names if name.casefold() not in {str(c).casefold() for c in columns}]


def _to_series(values: pa.ChunkedArray, name: str) -> pd.Series:
    """In one of the types that steps and models know: number, boolean, time or text."""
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
