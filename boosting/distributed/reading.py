"""From users' Dask collections to one schema, and to encoded pieces that hold whole blocks."""

from collections import Counter, defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from boosting.arrays import Array, offsets
from boosting.distributed.partitions import (
    Partitions,
    at_whole_blocks,
    check_table,
    gather,
    join_labels,
    partitions_of,
    recut,
    run,
    share,
)
from boosting.params import Params
from boosting.table.encoding import (
    MAX_ROWS,
    Schema,
    column_names,
    is_frame,
    is_sparse,
    read_table,
    take_rows,
)
from boosting.table.frames import frequent_levels, survey_frame
from boosting.table.kinds import CATEGORY, NUMBER
from boosting.table.labels import Labels, finite_numbers, read_labels
from boosting.training.single_fit import EvalSet


class Piece(NamedTuple):
    X: Any  # As given at first, and later an encoded table.
    labels: Labels


def read_pieces(given: EvalSet) -> Partitions:
    """X's partitions with their checked labels, and without the rows of zero weight."""
    check_table(given.X)
    if given.qid is not None or given.group is not None:
        raise ValueError("qid and group cannot be distributed, since a query may span partitions")
    named: dict[str, Any] = {"y": given.y, "weight": given.weight, "base_margin": given.base_margin}
    named = {name: each for name, each in named.items() if name == "y" or each is not None}
    for name, each in named.items():
        if not np.ndim(each):
            raise ValueError(f"{name} must hold a value for each row, not {each!r:.60}")
    X, *others = partitions_of([given.X, *named.values()])
    for name, parts in zip(named, others, strict=True):
        if parts.rows != X.rows:
            raise ValueError(f"{name} has {parts.rows:,} rows, but X has {X.rows:,}")
    bounds, filled = np.unique(X.bounds), np.flatnonzero(np.diff(X.bounds)).tolist()
    columns = [recut(parts, bounds, _take_values, _join_values).futures for parts in others]
    pieces = [
        run(partial(_read, number), X.futures[number], dict(zip(named, own, strict=True)))
        for number, *own in zip(filled, *columns, strict=True)
    ]
    sizes = np.array(gather([run(lambda p: len(p.labels.y), each) for each in pieces]), np.int64)
    if sizes.sum() > MAX_ROWS:
        raise ValueError(f"X has {sizes.sum():,} rows; the limit is {MAX_ROWS:,}")
    if not sizes.any():
        raise ValueError("All weights are zero" if X.rows else "X is empty: it has 0 rows")
    return Partitions([pieces[place] for place in np.flatnonzero(sizes)], offsets(sizes[sizes > 0]))


def count_outputs(pieces: Partitions, params: Params, known: int | None = None) -> int:
    """Check the labels against the objective, and against the number of outputs if it is known."""
    checks = [
        run(partial(_count_outputs, params, known, start), piece)
        for start, piece in zip(pieces.bounds.tolist(), pieces.futures, strict=False)
    ]
    return int(max(gather(checks)))


def learn_schema(pieces: Partitions, params: Params, earlier: Schema | None) -> Schema:
    """The schema of all pieces together, or the earlier one with their new levels."""
    surveys = pieces.gather(partial(_survey, earlier))
    names, width = surveys[0][:2]
    if any(survey[:2] != (names, width) for survey in surveys):
        raise ValueError("The partitions of X differ in their columns")
    kinds: dict[int, str] = {}
    counts: dict[int, Counter[Any]] = defaultdict(Counter)
    for _, _, found in surveys:
        for place, (kind, own) in found.items():
            if kinds.setdefault(place, kind) != kind and not earlier:
                raise ValueError(
                    f"Column {names[place]!r} holds a {kinds[place]} in one partition, "
                    f"but a {kind} in another"
                )
            counts[place].update(own)
    levels = {n: frequent_levels(counts[n]) for n in sorted(kinds) if kinds[n] == CATEGORY}
    if earlier:
        return earlier.with_levels(levels)
    return Schema(names, tuple(kinds.get(n, NUMBER) for n in range(width)), levels, params.missing)


def encode_in_blocks(pieces: Partitions, schema: Schema, block: int) -> Partitions:
    """Fewer than `block` rows cross each border, after which every piece holds whole blocks."""
    encoded = pieces.map(_encode, share(schema))
    return recut(encoded, at_whole_blocks(pieces.bounds, block), _take_piece, _join_pieces)


def _read(number: int, X: Any, columns: dict[str, Any]) -> Piece:
    if is_sparse(X):
        raise ValueError("Sparse partitions cannot be distributed; make them dense")
    rows, weight = len(X), columns.get("weight")
    try:
        if weight is not None and not finite_numbers(weight, "weight", rows).any():
            return Piece(None, Labels(np.empty(0)))
        labels = read_labels(rows, **columns)
    except ValueError as error:
        raise ValueError(f"Partition {number}: {error}") from None
    if labels.weight is None or labels.weight.all():
        return Piece(X, labels)
    kept = np.flatnonzero(labels.weight)
    return Piece(take_rows(X, kept), labels.take(kept))


def _count_outputs(params: Params, known: int | None, start: int, piece: Piece) -> int:
    try:
        if known:
            params.loss.check_labels(piece.labels.y, known)
        return known or params.loss.output_count(piece.labels.y)
    except ValueError as error:
        raise ValueError(f"In the partition that starts at row {start:,}: {error}") from None


def _survey(earlier: Schema | None, piece: Piece) -> tuple[Any, int, dict[int, Any]]:
    """(names, width, what `survey_frame` finds)."""
    if not is_frame(piece.X):
        return None, piece.X.shape[1], {}
    frame = earlier.select(piece.X) if earlier else piece.X
    found = survey_frame(frame, earlier.levels if earlier else ())
    return column_names(frame), frame.shape[1], found


def _encode(schema: Schema, piece: Piece) -> Piece:
    return Piece(read_table(piece.X, schema)[1], piece.labels)


def _take_values(values: Any, rows: slice) -> Array:
    return np.asanyarray(values)[rows]


def _join_values(parts: list[Any]) -> Array:
    is_masked = any(map(np.ma.isMaskedArray, parts))
    return np.ma.concatenate(parts) if is_masked else np.concatenate(parts)


def _take_piece(piece: Piece, rows: slice) -> Piece:
    return Piece(piece.X[rows], piece.labels.take(rows))


def _join_pieces(pieces: list[Piece]) -> Piece:
    tables, labels = zip(*pieces, strict=True)
    return Piece(np.concatenate(tables), join_labels(labels))
