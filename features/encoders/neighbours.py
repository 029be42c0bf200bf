"""How far each row lies from the nearest labelled rows of each class."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from features._core.arguments import Columns, one_of
from features._core.compiler import kernel
from features._core.results import block_frame, check_size
from features._core.threads import in_parallel
from features.encoders.matrices import Space, matrix_for, rescale, unit_rows
from features.encoders.neighbour_search import QUERY_BLOCK, Nearest, NeighbourIndex, Points
from features.labels import Labels
from features.steps import supervised, traits

_MOST_NEIGHBOURS = 1024
_SAMPLED = 128
_FEWEST_FOR_FOLDS = 50  # labels; of fewer, an inner fold cannot be spared
_SURROUNDING = 30  # the neighbours by which a row's surroundings count as dense or sparse
_CROWDED = 0.3  # the distance to the nearest row, over that to the last of the neighbours


class _Options(NamedTuple):
    sizes: np.ndarray  # ascending
    space: str
    metric: str
    classes: int  # 0 for a numeric target
    width: int
    leave_out: str
    detrend: bool
    hubness: float


@traits(options=["space", "metric", "prefix"])
@supervised
def class_distances(
    table: pd.DataFrame,
    labels: Sequence[Labels],
    columns: Columns = None,
    neighbours: int | Sequence[int] = (1, 2, 4, 8),
    space: Space = "log",
    metric: Literal["euclidean", "cosine"] = "euclidean",
    shares: bool = False,
    prefix: str | None = None,
    leave_out: Literal["auto", "row", "part"] = "auto",
    detrend: bool = True,
    hubness: float = 0,
) -> Iterator[pd.DataFrame]:
    """Nearest-neighbour features: each row's mean distance to the k nearest rows of each class.

    A numeric target counts as one class. The search is exact, and a fixed shuffle breaks ties. Its
    time grows with rows x labelled rows x columns, and undated folds share one search.

    Args:
        table: The rows that get the new columns.
        labels: The target, missing in the rows to predict, or a `Labels`.
        columns: By default, every numeric column.
        neighbours: Each k, at most 1,024. A class with fewer rows gives the mean over all of them.
        space: How values are scaled first, as in `svd`, by the statistics of the labelled rows.
        metric: `euclidean` or `cosine`.
        shares: Whether to add the mean target, or each class's share, of the k nearest of all rows.
        prefix: The start of the new columns' names. By default `SPACE`, or `SPACE_cosine`.
        leave_out: With undated labels, a labelled row ignores its own `row` (or group), or its
            inner fold, `part`. `auto` takes the fold where rows share most of their neighbours, as
            among ties, since they would then differ by little but their own labels.
        detrend: With dated labels, whether to divide distances by their mean among the rows known
            by then, which grow denser with time, and to give `shares` as standard scores.
        hubness: From 0 to 1, how much to handicap the labelled rows that are near to many others.
            A row's radius is its mean squared distance to its 30 nearest labelled rows. This share
            of what it lacks of the largest radius is added to every squared distance to it.

    Returns:
        float32 columns `PREFIX_distance_K_CLASS`, and with `shares` `PREFIX_near_K_target`.

    Examples:
        >>> table = pd.DataFrame({"x": [0, 1, 5, 7]})
        >>> class_distances(table, ["a", "a", "b", None], neighbours=1, space="raw")
           raw_distance_1_a  raw_distance_1_b
        0               1.0               5.0
        1               1.0               4.0
        2               4.0               NaN
        3               6.0               2.0
    """
    one_of("metric", metric, ["euclidean", "cosine"])
    one_of("leave_out", leave_out, ["auto", "row", "part"])
    sizes = np.unique(neighbours)
    if sizes.dtype.kind != "i" or not 1 <= sizes[0] <= sizes[-1] <= _MOST_NEIGHBOURS:
        raise ValueError(f"neighbours must be whole numbers from 1 to {_MOST_NEIGHBOURS}")
    if not 0 <= hubness <= 1:
        raise ValueError(f"hubness must lie between 0 and 1, not {hubness}")
    values, _ = matrix_for(table, columns, space)
    sizes, classes = sizes.astype(np.int64), labels[0].classes or ()
    prefix = prefix or (space if metric == "euclidean" else f"{space}_{metric}")
    suffixes = [f"_{name}" for name in classes] or [""]
    names = [f"{prefix}_distance_{size}{suffix}" for size in sizes for suffix in suffixes]
    if shares:
        names += [f"{prefix}_near_{size}_{end}" for size in sizes for end in labels[0].output_names]
    options = _Options(sizes, space, metric, len(classes), len(names), leave_out, detrend, hubness)
    for batch in [labels] if _alike(labels) else [[fold] for fold in labels]:
        check_size("class_distances", len(table), len(batch) * len(names), "list fewer neighbours")
        for block in (_undated if batch[0].known is None else _dated)(values, batch, options):
            yield block_frame(block, names, table.index)


def _alike(folds: Sequence[Labels]) -> bool:
    """Whether one search can serve every fold: they differ only in which labels are hidden."""
    merged = np.fmax.reduce([labels.values for labels in folds])
    return all(
        labels.known is None
        and np.array_equal(labels.inner_folds, folds[0].inner_folds)
        and np.array_equal(labels.groups, folds[0].groups)  # type: ignore[arg-type]
        and (labels.classes is None or (labels.values == merged)[labels.visible].all())
        for labels in folds
    )


def _undated(values: np.ndarray, folds: Sequence[Labels], options: _Options) -> list[np.ndarray]:
    targets = np.column_stack([labels.values for labels in folds])
    if np.isnan(targets).all():
        raise ValueError("no row has labels that it may learn from")
    rows = np.arange(len(values))
    units = rows if folds[0].groups is None else folds[0].groups
    references = np.flatnonzero(~np.isnan(targets).all(axis=1))
    values = _placed(values, references, options)
    is_crowded = options.leave_out == "auto" and _is_crowded(values, references, units, options)
    if is_crowded or options.leave_out == "part":
        units = folds[0].inner_folds
    return _measure(values, targets, units, rows, options)


def _is_crowded(
    values: np.ndarray, references: np.ndarray, units: np.ndarray, options: _Options
) -> bool:
    """Whether many rows have much the same neighbours as the row next to them, as among ties or
    in few dimensions. Two such rows' features differ by little else than their own labels."""
    if len(references) < _FEWEST_FOR_FOLDS:
        return False
    depth = min(max(int(options.sizes[-1]) * max(options.classes, 1), 8), len(references) // 2)
    visible = np.isin(np.arange(len(values)), references)[:, None]
    points = Points(values, units.astype(np.int64), visible)
    search = NeighbourIndex(points, references)
    with threadpool_limits(1):
        sample = np.random.default_rng(0).permutation(references)[:_SAMPLED]
        squares = search.nearest(sample, depth).squares[0, :, 0]
    return bool(np.mean(squares[:, 0] <= _CROWDED**2 * squares[:, -1]) > 1 / 3)


def _dated(values: np.ndarray, folds: Sequence[Labels], options: _Options) -> list[np.ndarray]:
    [labels] = folds
    block = np.full((len(values), options.width), np.nan, np.float32)
    for fit, rows in labels.splits():
        both = np.concatenate([fit, rows])
        targets = np.concatenate([labels.values[fit], np.full(len(rows), np.nan)])[:, None]
        usual = np.arange(0, len(fit) * options.detrend, max(1, len(fit) // (2 * _SAMPLED)))
        queries = np.r_[usual, len(fit) : len(both)]
        placed = _placed(values[both], np.arange(len(fit)), options)
        [found] = _measure(placed, targets, both, queries, options)
        sample, found = np.split(found, [len(usual)])
        block[rows] = _against(found, sample, labels.values[fit], options) if len(usual) else found
    return [block]


def _against(
    found: np.ndarray, sample: np.ndarray, labels: np.ndarray, options: _Options
) -> np.ndarray:
    """Distances as multiples of the sample's mean, and shares as standard scores among `labels`."""
    distances = len(options.sizes) * max(options.classes, 1)
    usual = pd.DataFrame(sample[:, :distances]).mean().to_numpy()
    found[:, :distances] /= np.where(usual > 0, usual, 1)
    if options.width > distances:
        wide = options.classes > 2
        outputs = labels[:, None] == np.arange(options.classes) if wide else labels[:, None]
        mean, spread = (
            np.tile(each(outputs, axis=0), len(options.sizes)) for each in (np.mean, np.std)
        )
        found[:, distances:] = (found[:, distances:] - mean) / np.where(spread > 0, spread, 1)
    return found


def _placed(values: np.ndarray, references: np.ndarray, options: _Options) -> np.ndarray:
    """In the space in which distances are Euclidean."""
    values = rescale(values, options.space, references)
    if options.metric == "euclidean":
        return values
    # Rows of zeros get an axis of their own, at a right angle to every other row.
    return np.column_stack([unit_rows(values), ~values.any(axis=1)])


def _measure(
    values: np.ndarray, targets: np.ndarray, units: np.ndarray, rows: np.ndarray, options: _Options
) -> list[np.ndarray]:
    """The features of `rows` under each column of `targets`, which is NaN where hidden."""
    visible = ~np.isnan(targets)
    references = np.flatnonzero(visible.any(axis=1))
    # Shuffled, so that ties do not follow the order of the rows, and sorted data is no slower.
    draws = np.random.default_rng(0).random(len(values))
    references = references[np.argsort(draws[references], kind="stable")]
    targets = np.ascontiguousarray(targets[references])
    classes = np.fmax.reduce(targets, axis=1)
    cells = [np.flatnonzero(classes == code) for code in range(options.classes)]
    points = Points(values, units.astype(np.int64), visible)
    penalties = options.hubness * _centrality(points, references) if options.hubness else None
    search = NeighbourIndex(points, references, cells, penalties)
    result = np.empty((visible.shape[1], len(rows), options.width), np.float32)
    distances = len(options.sizes) * max(options.classes, 1)

    def measure(start: int) -> None:
        chosen = slice(start, start + QUERY_BLOCK)
        found = search.nearest(rows[chosen], int(options.sizes[-1]))
        cosine = options.metric == "cosine"
        result[:, chosen, :distances] = _mean_distances(found.squares, options.sizes, cosine)
        if options.width > distances:
            result[:, chosen, distances:] = _mean_targets(found, options.sizes, targets)

    with threadpool_limits(1):
        in_parallel(measure, range(0, len(rows), QUERY_BLOCK))
    return list(result)


def _centrality(points: Points, references: np.ndarray) -> np.ndarray:
    """(references, folds): by how much a row's radius falls short of the fold's largest."""
    search = NeighbourIndex(points, references)
    radii = np.empty((len(references), points.visible.shape[1]))

    def measure(start: int) -> None:
        chosen = slice(start, start + QUERY_BLOCK)
        [squares] = search.nearest(references[chosen], _SURROUNDING).squares
        found = np.isfinite(squares)
        radii[chosen] = squares.sum(axis=2, where=found) / np.maximum(found.sum(axis=2), 1)

    with threadpool_limits(1):
        in_parallel(measure, range(0, len(references), QUERY_BLOCK))
    largest = radii.max(axis=0, where=points.visible[references], initial=0)
    return np.maximum(largest - radii, 0)


@kernel
def _mean_distances(squares: np.ndarray, sizes: np.ndarray, cosine: bool) -> np.ndarray:
    cells, queries, folds, _ = squares.shape
    result = np.empty((folds, queries, len(sizes) * cells), np.float32)
    for cell, query, fold in np.ndindex(cells, queries, folds):
        total, taken = 0.0, 0
        for place, size in enumerate(sizes):
            while taken < size and squares[cell, query, fold, taken] < np.inf:
                square = squares[cell, query, fold, taken]
                total += square / 2 if cosine else np.sqrt(square)
                taken += 1
            result[fold, query, place * cells + cell] = total / taken
    return result


@kernel
def _mean_targets(found: Nearest, sizes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Merge the cells' lists into the nearest rows of all, and average their targets."""
    squares, ranks = found
    cells, queries, folds, _ = squares.shape
    outputs = cells if cells > 2 else 1
    result = np.empty((folds, queries, len(sizes) * outputs), np.float32)
    heads, totals = np.empty(cells, np.int64), np.empty(outputs)
    for query, fold in np.ndindex(queries, folds):
        heads[:], totals[:], taken = 0, 0, 0
        for place, size in enumerate(sizes):
            while taken < size:
                best, least = -1, (np.inf, np.int32(0))
                for cell in range(cells):
                    at = (cell, query, fold, heads[cell])
                    if (squares[at], ranks[at]) < least:
                        best, least = cell, (squares[at], ranks[at])
                if best < 0:
                    break
                output, amount = (0, targets[least[1], fold]) if outputs == 1 else (best, 1.0)
                totals[output] += amount
                heads[best] += 1
                taken += 1
            for output in range(outputs):
                result[fold, query, place * outputs + output] = totals[output] / taken
    return result
