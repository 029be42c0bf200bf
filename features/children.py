"""Target encoding of child rows, such as a patient's diagnosis codes."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from features.aggregates import by_owner
from features.expressions import Expression
from features.keys import as_list, group_codes
from features.labels import Labels
from features.link import Link
from features.matching import By
from features.pivots import first_occurrences
from features.series import named, new_columns
from features.source import Source
from features.steps import Supervised
from features.target_encoding import encode_items, output_names
from features.threads import in_parallel

_EXTREMES = re.compile(r"(top|bottom)([1-9]\d*)")


class _Items(NamedTuple):
    """The distinct (parent, code) pairs of one column, parent by parent."""

    name: str
    owners: np.ndarray
    codes: np.ndarray
    size: int


@Supervised
def target_encode_children(
    table: pd.DataFrame,
    views: Sequence[Labels],
    source: Source | pd.DataFrame,
    by: By,
    columns: str | Sequence[str | Sequence[str]],
    statistics: str | Sequence[str] = ("mean", "max", "min", "excess"),
    smoothing: float = 20.0,
    where: Expression | None = None,
    cutoff: Expression | None = None,
) -> Iterator[pd.DataFrame]:
    """Encode each code by the labels of other parents that have it, and summarise each parent's.

    Beside the statistics of `aggregate` there are `excess`, the sum of the encodings less their
    prior, and `top3`, `bottom3` and so on: the mean of that many of the highest or lowest.

    >>> claims = pd.DataFrame({"patient": [1, 1, 2, 3, 3], "code": list("aabab")})
    >>> patients = pd.DataFrame({"patient": [1, 2, 3]})
    >>> target_encode_children(patients, [1, 0, None], claims, "patient", "code",
    ...                        ["mean", "max"], smoothing=2).round(2).tail(1)
       code_target_mean  code_target_max
    2               0.5             0.67
    """
    link = Link.of(table, source, by, where, cutoff)
    wanted = [columns] if isinstance(columns, str) else columns
    if not wanted or not statistics:
        raise ValueError("give at least one column and one statistic")
    bags = [_items(link, as_list(cross)) for cross in wanted]
    for labels in views:

        def work(items: _Items, labels: Labels = labels) -> list[tuple[str, np.ndarray]]:
            return list(_summarise(items, labels, as_list(statistics), smoothing))

        found = [column for own in in_parallel(work, bags) for column in own]
        yield new_columns(table, found, link.eligible.sizes)


def _items(link: Link, cross: list[str]) -> _Items:
    parts = [named(column, link.source.table.columns) for column in cross]
    values = pd.DataFrame({name: link.source.evaluate(expression) for expression, name in parts})
    codes, size = group_codes(values, list(values))
    codes[values.isna().all(axis=1)] = -1
    owners, rows = first_occurrences(link, codes, size)[0].pairs()
    return _Items("_x_".join(values), owners, codes[rows], max(size, 1))


def _summarise(
    items: _Items, labels: Labels, statistics: list[str], smoothing: float
) -> Iterator[tuple[str, np.ndarray]]:
    encoded, prior = encode_items(items.codes, items.size, items.owners, labels, smoothing)

    def per_parent(values: np.ndarray, names: list[str]) -> list[np.ndarray]:
        found = by_owner(items.owners, len(labels.values), [("", values)], names)
        return [column for _, column in found.columns]

    usual = [name for name in statistics if name != "excess" and not _EXTREMES.fullmatch(name)]
    for output, suffix in enumerate(output_names(labels)):
        values = encoded[:, output].astype(np.float64)
        found = dict(zip(usual, per_parent(values, usual), strict=True))
        for name in statistics:
            if name == "excess":
                (found[name],) = per_parent(values - prior[:, output], ["sum"])
            elif match := _EXTREMES.fullmatch(name):
                (found[name],) = per_parent(_extremes(values, items.owners, match), ["mean"])
            yield f"{items.name}_{suffix}_{name}", found[name].astype(np.float32)


def _extremes(values: np.ndarray, owners: np.ndarray, which: re.Match[str]) -> np.ndarray:
    """Each owner's few highest or lowest values, then NaN in place of the rest."""
    ordered = values[np.lexsort((-values if which[1] == "top" else values, owners))]
    places = np.arange(len(owners)) - np.searchsorted(owners, owners)
    return np.where(places < int(which[2]), ordered, np.nan)
