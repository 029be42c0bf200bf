"""Target encoding of child rows, such as a patient's diagnosis codes."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from features._core.keys import as_list
from features._core.results import check_size, new_columns
from features._core.threads import in_parallel
from features._ranges.matching import By, Keys
from features._ranges.windows import summarise_groups
from features.encoders.target_encoding import Items, encode_items
from features.expressions import Expression
from features.labels import Labels
from features.relational.partitions import CategoryCodes, PartitionedJoin
from features.relational.pivots import first_occurrences
from features.source import Source, named_values
from features.steps import supervised, traits

_EXTREMES = re.compile(r"(top|bottom)([1-9]\d*)")


class _ChildCodes(NamedTuple):
    """The distinct (parent, code) pairs of one column: by partition, and then by parent."""

    name: str
    items: Items
    partitions: list[tuple[np.ndarray | slice, slice]]  # Each one's parents, and its items.
    encoded: np.ndarray  # Room for their encodings, which each fold uses in turn.


@traits(by_key=True, options=["statistics"])
@supervised
def target_encode_children(
    table: pd.DataFrame,
    labels: Sequence[Labels],
    source: Source | pd.DataFrame,
    by: By,
    columns: str | Sequence[str | Sequence[str]],
    statistics: str | Sequence[str] = ("mean", "max", "min", "excess"),
    smoothing: float = 20.0,
    where: Expression | None = None,
    cutoff: Expression | None = None,
    detrend: bool = True,
) -> Iterator[pd.DataFrame]:
    """Target-encode the categories of the child rows, and summarise each parent's encodings.

    Each distinct category among a parent's children inherits the parent's label once. It is
    encoded from the other parents whose labels the row may learn from.

    Args:
        table: The parent rows, which get the new columns.
        labels: The target, missing in the rows to predict, or a `Labels`.
        source: The side table: a `Source`, or a data frame if there is no cutoff.
        by: The key: a column, a list of them, or a mapping from `table`'s columns to `source`'s.
        columns: The source's columns or SQL expressions. An entry that is a list is a cross.
        statistics: Any of `aggregate` that needs no time; `excess`, the sum of the encodings, each
            less the prior; or `top3`, `bottom3` and so on, the mean of the highest or lowest.
        smoothing: The weight, in parents, of the prior: the mean over all inherited labels.
        where: An SQL condition that the source's rows must meet.
        cutoff: When each row is predicted, as a column or SQL. Only rows known before then count.
        detrend: Whether dated labels are measured against their era, as in `target_encode`.

    Returns:
        float32 columns such as `code_target_mean`; for more than two classes, a set for each.

    Examples:
        >>> claims = pd.DataFrame({"patient": [1, 1, 2, 3, 3], "code": list("aabab")})
        >>> patients = pd.DataFrame({"patient": [1, 2, 3]})
        >>> target_encode_children(patients, [1, 0, None], claims, "patient", "code",
        ...                        ["mean", "max"], smoothing=2).round(2).tail(1)
           code_target_mean  code_target_max
        2               0.5             0.67
    """
    partitions = PartitionedJoin(table, source, by, where, cutoff)
    if not columns or not statistics:
        raise ValueError("give at least one column and one statistic")
    matched, outputs = np.zeros(len(table), bool), len(labels[0].output_names)
    bags = [_bag(partitions, as_list(cross), outputs, matched) for cross in as_list(columns)]
    for fold in labels:
        found = in_parallel(partial(_encode, fold, as_list(statistics), smoothing, detrend), bags)
        yield new_columns(table, (column for own in found for column in own.items()), matched)


def _bag(
    partitions: PartitionedJoin, cross: list[str], outputs: int, matched: np.ndarray
) -> _ChildCodes:
    """The only pass over the source. It marks the parents that have any child in `matched`."""
    levels, spans = CategoryCodes(), []
    low, high = np.zeros((2, len(matched)), np.int64)

    def codes_by_partition() -> Iterator[np.ndarray]:
        start = 0
        for rows, join in partitions:
            values = dict(named_values(join.source, column) for column in cross)
            codes = levels.codes(pd.DataFrame(values, copy=False))
            firsts = first_occurrences(join, codes, len(levels.values))[0]
            codes = codes[firsts.pairs()[1]]
            check_size("target encoding", len(codes), outputs, "encode fewer rows or classes")
            high[rows] = start + np.cumsum(firsts.sizes)
            low[rows], matched[rows] = high[rows] - firsts.sizes, join.eligible.sizes > 0
            spans.append((rows, slice(start, start := start + len(codes))))
            yield codes

    codes = partitions.stored(codes_by_partition())
    room = partitions.stored(np.zeros(outputs * len(codes[span]), np.float32) for _, span in spans)
    items = Items(codes, max(len(levels.values), 1), low, high)
    return _ChildCodes("_x_".join(levels.values), items, spans, room.reshape(outputs, len(codes)))


def _encode(
    labels: Labels, statistics: list[str], smoothing: float, detrend: bool, bag: _ChildCodes
) -> dict[str, np.ndarray]:
    # Labels are summed in the parents' order, so that partitions change no bit.
    prior = encode_items(bag.items, labels, smoothing, bag.encoded, detrend)
    sizes = bag.items.high - bag.items.low
    columns: dict[str, np.ndarray] = {}
    for output, suffix in enumerate(labels.output_names):
        own = {name: np.empty(len(sizes), np.float32) for name in statistics}
        for rows, span in bag.partitions:
            values = bag.encoded[output, span].astype(np.float64)
            for name, found in _summarise(values, sizes[rows], prior[output, rows], statistics):
                own[name][rows] = found
        columns |= {f"{bag.name}_{suffix}_{name}": column for name, column in own.items()}
    return columns


def _summarise(
    values: np.ndarray, sizes: np.ndarray, prior: np.ndarray, statistics: list[str]
) -> Iterator[tuple[str, np.ndarray]]:
    """`values` come parent by parent, and each parent has a size and a prior."""
    parents = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    keys = Keys.of_parents(parents, len(sizes))

    def per_parent(values: np.ndarray, names: list[str]) -> list[np.ndarray]:
        return [column for _, column in summarise_groups(keys, [("", values)], names).columns]

    usual = [name for name in statistics if name != "excess" and not _EXTREMES.fullmatch(name)]
    yield from zip(usual, per_parent(values, usual), strict=True)
    for name in statistics:
        if name == "excess":
            yield name, per_parent(values - np.repeat(prior, sizes), ["sum"])[0]
        elif match := _EXTREMES.fullmatch(name):
            yield name, per_parent(_extremes(values, parents, match), ["mean"])[0]


def _extremes(values: np.ndarray, parents: np.ndarray, which: re.Match[str]) -> np.ndarray:
    """Each parent's few highest or lowest values, then NaN in place of the rest."""
    ordered = values[np.lexsort((-values if which[1] == "top" else values, parents))]
    places = np.arange(len(parents)) - np.searchsorted(parents, parents)
    return np.where(places < int(which[2]), ordered, np.nan)
