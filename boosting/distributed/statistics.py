"""What training needs to know of the whole table, found without bringing the table together."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from distributed import Client, Future

from boosting.arrays import Array
from boosting.data.binning import Cuts, cuts_from, sample_rows
from boosting.distributed.partitions import Partitions, join_labels, run
from boosting.distributed.reading import Piece
from boosting.objectives.objective import Objective, Units
from boosting.table.labels import Labels


def find_cuts(client: Client, pieces: Partitions, levels: Array, max_bin: int) -> Cuts:
    """From the same sample as on one machine. Each worker cuts some of its columns."""
    samples = _sample(client, pieces, _take_rows)
    workers, found = sorted(client.nthreads())[: len(levels)], []
    bounds = [len(levels) * share // len(workers) for share in range(len(workers) + 1)]
    for worker, (start, stop) in zip(workers, pairwise(bounds), strict=True):
        runs = [run(client, _take_columns, sample, start, stop) for sample in samples]
        cut = partial(_cut, levels[start:stop], max_bin)
        found.append(run(client, cut, runs, workers=worker, allow_other_workers=True))
    cuts: list[Cuts] = client.gather(found)
    return reduce(Cuts.joined, cuts)


def find_units(client: Client, pieces: Partitions, loss: Objective) -> Units:
    if not loss.has_units:
        return Units()
    return loss.units(join_labels(client.gather(_sample(client, pieces, _take_labels))))


def find_start(client: Client, pieces: Partitions, loss: Objective, outputs: int) -> Array:
    if loss.base_score is not None:
        return loss.start(np.empty(0), None, outputs)
    if not loss.starts_from_sums:
        labels = gather_labels(client, pieces)
        return loss.start(labels.y, loss.training_weight(labels.y, labels.weight), outputs)
    sums = [run(client, partial(_label_sums, loss, outputs), piece) for piece in pieces.futures]
    return loss.start_from_sums(np.concatenate(client.gather(sums)))


def gather_labels(client: Client, pieces: Partitions) -> Labels:
    return join_labels(client.gather([run(client, _labels, piece) for piece in pieces.futures]))


def _sample(
    client: Client, pieces: Partitions, take: Callable[[Piece, Array], Any]
) -> list[Future]:
    """What `take` makes of each piece's rows among `sample_rows`."""
    rows = sample_rows(pieces.rows)
    shares = np.split(rows, rows.searchsorted(pieces.bounds[1:-1]))
    return [
        run(client, take, piece, (own - start).astype(np.int32))
        for piece, start, own in zip(pieces.futures, pieces.bounds, shares, strict=False)
    ]


def _take_labels(piece: Piece, rows: Array) -> Labels:
    return piece.labels.take(rows)


def _take_rows(piece: Piece, rows: Array) -> Array:
    return np.asarray(piece.X[rows])


def _take_columns(table: Array, start: int, stop: int) -> Array:
    return table[:, start:stop].copy()


def _cut(levels: Array, max_bin: int, runs: list[Array]) -> Cuts:
    sample = np.concatenate(runs)
    return cuts_from(sample, np.arange(len(sample)), levels, max_bin, 1)


def _label_sums(loss: Objective, outputs: int, piece: Piece) -> Array:
    y, weight = piece.labels.y, piece.labels.weight
    return loss.label_sums(y, loss.training_weight(y, weight), outputs)


def _labels(piece: Piece) -> Labels:
    return Labels(piece.labels.y, piece.labels.weight)
