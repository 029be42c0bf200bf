"""Columns of side tables that folds may go by, as where a scan's patient is in another file."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from features._core.keys import key_pairs
from pipeline.data.key_matching import matched_rows
from pipeline.errors import blaming, check_choice
from pipeline.settings.features import Step

Joins = dict[str, dict[str, str]]  # By side table: from each column of the main table to its own.

_MOST_COLUMNS = 40  # of one table, that are measured


def with_joined(
    table: pd.DataFrame,
    side: Mapping[str, Any],
    joins: Mapping[str, Any],
    is_wanted: Callable[[str], bool],
) -> pd.DataFrame:
    """A column is named `table.column`. Where several rows match, the last one counts."""
    parts, loaded = [table], in_memory(side)
    for name, by in joins.items():
        check_choice("cv.joins (a side table in memory)", name, loaded)
        source = loaded[name].reset_index(drop=True)
        with blaming(f"cv.joins.{name}"):
            rows = matched_rows(table, source, key_pairs(by))
        source = source.add_prefix(f"{name}.")
        parts.append(source[list(filter(is_wanted, source))].reindex(rows).set_axis(table.index))
    return pd.concat(parts, axis=1) if joins else table


def joins_of(steps: Iterable[Step], side: Mapping[str, Any], columns: pd.DataFrame) -> Joins:
    """Those that the steps make directly, but for joins by time, which tell no more than it."""
    joins: Joins = {}
    loaded = in_memory(side)
    for step in (step for step in steps if step.is_built_in and "through" not in step.args):
        name, by = step.args.get("source"), step.args.get("by")
        if isinstance(name, str) and name in loaded and isinstance(by, str | list | dict):
            pairs = key_pairs(by)
            is_raw = all(own in columns and other in loaded[name] for own, other in pairs.items())
            if pairs and is_raw and all(columns[own].dtype.kind != "M" for own in pairs):
                joins.setdefault(name, pairs)
    return joins


def offered_columns(side: Mapping[str, Any], joins: Joins) -> dict[str, bool]:
    """Of each, whether it describes the main row as a whole, as a child row's column does not."""
    offered: dict[str, bool] = {}
    for name, by in joins.items():
        source = side[name]
        names = [column for column in source if column not in by.values()]
        names.sort(key=lambda column: source[column].dtype.kind == "f")
        is_lookup = not source.iloc[:100_000].duplicated(list(by.values())).any()
        offered |= {f"{name}.{column}": is_lookup for column in names[:_MOST_COLUMNS]}
    return offered


def used_joins(keys: Mapping[str, Any], joins: Mapping[str, Any]) -> dict[str, Any]:
    """Those whose columns these keys of `cv` name."""
    text = named_columns(keys)
    return {name: by for name, by in joins.items() if f"{name}." in text}


def named_columns(keys: Mapping[str, Any]) -> str:
    """The text in which `cv` may name a column."""
    texts = [keys.get(key) or "" for key in ("group", "column", "time", "within")]
    return "\n".join([*texts, *keys.get("alike", [])]).replace('""', '"')


def in_memory(side: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    return {name: table for name, table in side.items() if isinstance(table, pd.DataFrame)}
