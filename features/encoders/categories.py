"""Categories and their crosses, and the encoders of them that look at no label."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from features._core.arguments import Columns, existing, fit_mask
from features._core.keys import as_list, crossed_codes, group_codes
from features._core.results import block_frame, check_size, unique_names
from features.steps import pooled, rowwise, traits

Categories = str | Sequence[str | Sequence[str]] | None  # An entry that is a list is a cross.

_MISSING = "(missing)"
_LABEL_BYTES = 32  # a cell of text, roughly


@traits(options=["order"])
@rowwise
def ordinal(
    table: pd.DataFrame,
    order: Sequence[Any] | Mapping[str, Sequence[Any]],
    columns: Columns = None,
    missing: float | None = None,
) -> pd.DataFrame:
    """Number categories in an order that you give. A value that the order lacks is an error.

    Args:
        table: The rows that get the new columns.
        order: A list for each column, as a mapping, or one list for all of `columns`.
        columns: Those that share one order. By default, every text or category column.
        missing: The number for a missing value. By default it stays missing, unless the order
            lists None.

    Returns:
        Columns `COLUMN_ordinal` with each value's position, from 0.

    Examples:
        >>> ordinal(pd.DataFrame({"size": ["L", "S", None]}), {"size": ["S", "M", "L"]}, missing=-1)
           size_ordinal
        0           2.0
        1           0.0
        2          -1.0
    """
    if not isinstance(order, Mapping):
        names = list(category_sets(table, None)) if columns is None else columns
        order = dict.fromkeys(existing(table, names), order)
    elif columns is not None:
        raise ValueError("give an order for each column, or one order and `columns`; not both")
    ranks = {
        f"{name}_ordinal": _ranks(table[name], order[name], missing)
        for name in existing(table, list(order))
    }
    return pd.DataFrame(ranks, index=table.index)


def _ranks(column: pd.Series, order: Sequence[Any], missing: float | None) -> np.ndarray:
    if isinstance(order, str) or not np.iterable(order):
        raise ValueError(f"the order of {column.name!r} must be a list, not {order!r}")
    places = {_spell(value): float(place) for place, value in enumerate(order)}
    if len(places) < len(order):
        raise ValueError(f"the order of {column.name!r} lists a value twice")
    places.setdefault(_MISSING, np.nan if missing is None else float(missing))
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    if unlisted := [level for level in levels.tolist() if _spell(level) not in places]:
        raise ValueError(f"column {column.name!r} holds {unlisted[:10]}, which its order lacks")
    return np.array([places[_spell(level)] for level in levels.tolist()])[codes]


@pooled
def one_hot(
    table: pd.DataFrame,
    columns: Categories = None,
    min_count: int = 1,
    crosses: int = 1,
    fit: np.ndarray | None = None,
) -> pd.DataFrame:
    """One-hot encode categories. A missing value is a category like any other.

    Args:
        table: The rows that get the new columns.
        columns: By default, every text or category column. An entry that is a list is a cross.
        min_count: A category gets a column if this many `fit` rows hold it.
        crosses: 2 adds every pair of the single columns, and 3 the triples as well.
        fit: A boolean mask of the rows to learn from. By default, all of them.

    Returns:
        float32 columns `COLUMN=CATEGORY` of 0 and 1.

    Examples:
        >>> one_hot(pd.DataFrame({"shop": ["b", None, "b"]}))
           shop=(missing)  shop=b
        0             0.0     1.0
        1             1.0     0.0
        2             0.0     1.0
    """
    fit = fit_mask(table, fit)
    names: list[str] = []
    places = []
    for name, codes, labels in _labelled(table, category_sets(table, columns, crosses)):
        kept = np.bincount(codes[fit], minlength=len(labels)) >= max(min_count, 1)
        places.append(np.where(kept, len(names) + kept.cumsum() - 1, -1).astype(np.int32)[codes])
        names += [f"{name}={label}" for label in labels[kept]]
        check_size(f"one_hot of {name!r}", len(table), len(names), "raise `min_count`")
    block = np.zeros((len(names), len(table)), np.float32)
    for place in places:
        rows = np.flatnonzero(place >= 0)
        block[place[rows], rows] = 1
    return block_frame(block.T, names, table.index)


@pooled
def count(
    table: pd.DataFrame,
    columns: Categories = None,
    share: bool = False,
    crosses: int = 1,
    fit: np.ndarray | None = None,
) -> pd.DataFrame:
    """Count encoding: how many of the `fit` rows hold each row's category.

    Every row counts itself, in `fit` or not, so that a category seen nowhere else reads 1 in
    training and test rows alike.

    Args:
        table: The rows that get the new columns.
        columns: By default, every text or category column. An entry that is a list is a cross.
        share: Whether to divide by the number of rows.
        crosses: 2 adds every pair of the single columns, and 3 the triples as well.
        fit: A boolean mask of the rows to learn from. By default, all of them.

    Returns:
        float32 columns `COLUMN_count`, or `COLUMN_share`.

    Examples:
        >>> count(pd.DataFrame({"shop": ["a", "a", "b", "c"]}), fit=np.arange(4) < 3)
           shop_count
        0         2.0
        1         2.0
        2         1.0
        3         1.0
    """
    fit = fit_mask(table, fit)
    sets = category_sets(table, columns, crosses)
    block = np.empty((len(sets), len(table)), np.float32)
    total = fit.sum() + ~fit if share else 1
    for result, (_, codes, size) in zip(block, codes_of(table, sets), strict=True):
        result[:] = (np.bincount(codes[fit], minlength=size)[codes] + ~fit) / total
    names = (f"{name}_{'share' if share else 'count'}" for name in sets)
    return block_frame(block.T, names, table.index)


@rowwise
def hashed(
    table: pd.DataFrame,
    columns: Categories = None,
    buckets: int = 64,
    indicators: bool = False,
    crosses: int = 1,
    seed: int = 0,
) -> pd.DataFrame:
    """The hashing trick: put each category in a bucket, by the XXH64 hash of its text.

    The bucket is the same on every machine, and for `1`, `1.0`, `True` and `"1"`.

    Args:
        table: The rows that get the new columns.
        columns: By default, every text or category column. An entry that is a list is a cross.
        buckets: How many there are.
        indicators: Whether to give a column for each bucket, which all of `columns` then share.
        crosses: 2 adds every pair of the single columns, and 3 the triples as well.
        seed: The seed of the hash.

    Returns:
        Bucket numbers in `COLUMN_hash`. With `indicators`, float32 columns `hash_0`, `hash_1`, ...
        that count the row's values in each bucket.
    """
    if not 1 <= buckets < 2**31:
        raise ValueError(f"buckets must lie between 1 and {2**31 - 1}, not {buckets}")
    if indicators:
        check_size("hashed", len(table), buckets, "lower `buckets`")
    found = {}
    for name, codes, labels in _labelled(table, category_sets(table, columns, crosses)):
        # In shared buckets, the 1 of one column must not always meet the 1 of another.
        keys = (f"{name}={label}" if indicators else label for label in labels)
        hashes = [xxhash.xxh64_intdigest(key.encode(), seed) % buckets for key in keys]
        found[f"{name}_hash"] = np.array(hashes, np.int32)[codes]
    if not indicators:
        return pd.DataFrame(found, index=table.index)
    block = np.zeros((buckets, len(table)), np.float32)
    for bucket in found.values():
        block[bucket, np.arange(len(table))] += 1
    return block_frame(block.T, (f"hash_{bucket}" for bucket in range(buckets)), table.index)


@rowwise
def cross(table: pd.DataFrame, columns: Categories = None, crosses: int = 2) -> pd.DataFrame:
    """Combine several categories into one, for models that take categorical features.

    Args:
        table: The rows that get the new columns.
        columns: By default, every text or category column. An entry that is a list is a cross.
        crosses: 2 adds every pair of the single columns, and 3 the triples as well.

    Returns:
        A text column `A_x_B` for each cross.

    Examples:
        >>> cross(pd.DataFrame({"shop": ["a", "b"], "day": [1.0, None]}), ["shop", "day"])
            shop_x_day
        0          a|1
        1  b|(missing)
    """
    listed = category_sets(table, columns, crosses)
    if not (sets := {name: names for name, names in listed.items() if len(names) > 1}):
        raise ValueError("a cross needs at least two columns")
    check_size("cross", len(table), len(sets), "cross fewer columns", _LABEL_BYTES)
    crossed = {name: labels.array.take(codes) for name, codes, labels in _labelled(table, sets)}
    return pd.DataFrame(crossed, index=table.index)


def category_sets(
    table: pd.DataFrame, columns: Categories, crosses: int = 1
) -> dict[str, list[str]]:
    """The name and the columns of each category or cross. By default, every text column."""
    if crosses < 1:
        raise ValueError(f"crosses must be at least 1, not {crosses}")
    texts = [name for name, dtype in table.dtypes.items() if dtype.kind in "OU"]  # and categories
    if columns is None and not (columns := texts):
        raise ValueError("there are no text or category columns; list the columns to encode")
    if not (sets := [existing(table, entry) for entry in as_list(columns)]):
        raise ValueError("the list of columns is empty")
    singles = list(dict.fromkeys(names[0] for names in sets if len(names) == 1))
    sizes = range(2, min(crosses, len(singles)) + 1)
    total = len(sets) + sum(comb(len(singles), size) for size in sizes)
    check_size("the crosses", len(table), total, "list fewer columns or lower `crosses`")
    sets += [list(names) for size in sizes for names in combinations(singles, size)]
    distinct: dict[frozenset[str], list[str]] = {}
    for names in sets:
        distinct.setdefault(frozenset(names), names)
    titles = unique_names("_x_".join(map(str, names)) for names in distinct.values())
    return dict(zip(titles, distinct.values(), strict=True))


def codes_of(
    table: pd.DataFrame, sets: dict[str, list[str]]
) -> Iterator[tuple[str, np.ndarray, int]]:
    """The name and the `group_codes` of each set, reading each column's text only once."""
    known: dict[str, tuple[np.ndarray, int]] = {}
    for title, names in sets.items():
        known |= {name: group_codes(table, [name]) for name in names if name not in known}
        if len(names) == 1:
            yield title, *known[names[0]]
        else:
            yield title, *crossed_codes((known[name] for name in names), len(table))


def _labelled(
    table: pd.DataFrame, sets: dict[str, list[str]]
) -> Iterator[tuple[str, np.ndarray, pd.Index]]:
    """Each set's name, its rows' codes, and the sorted labels that these stand for."""
    for name, codes, count in codes_of(table, sets):
        example = np.full(count, -1)
        example[codes] = np.arange(len(table))
        used = example >= 0
        first, *others = (_spellings(table[column].iloc[example[used]]) for column in sets[name])
        places, labels = pd.factorize(first.str.cat(others, "|") if others else first, sort=True)
        yield name, places[used.cumsum() - 1][codes], labels


def _spellings(column: pd.Series) -> pd.Series:
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    return pd.Series(pd.array([_spell(level) for level in levels.tolist()], "str").take(codes))


def _spell(value: Any) -> str:
    """The same text for 1, 1.0 and True. Text is escaped, so that crosses stay distinct."""
    if isinstance(value, str):
        text = value.replace("\\", "\\\\").replace("|", "\\|")
        return f"\\{text}" if text == _MISSING else text
    if pd.isna(value):
        return _MISSING
    if isinstance(value, bool | np.bool_ | float | np.floating):
        return str(int(value)) if float(value).is_integer() else repr(float(value))
    return str(value)
