"""What training needs to know of the whole table, found without bringing the table together."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from distributed import Client, Future

from boosting.arrays import Array
from boosting.data.binning import CutFinder, Cuts, sample_rows
from boosting.distributed.partitions import Partitions, gather, join_labels, run
from boosting.distributed.reading import Piece
from boosting.objectives.objective import Objective, Units
from boosting.table.labels import Labels


def find_cuts(pieces: Partitions, levels: Array, max_bin: int) -> Cuts:
    """From the same sample as on one machine. Each worker cuts some of its columns."""
    samples = _sample(pieces, lambda piece, rows: piece.X[rows])
    workers, found = sorted(Client.current().nthreads())[: len(levels)], []
    bounds = [len(levels) * share // len(workers) for share in range(len(workers) + 1)]
    for worker, (start, stop) in zip(workers, pairwise(bounds), strict=True):
        runs = [run(_take_columns, sample, start, stop) for sample in samples]
        cut = partial(_cut, levels[start:stop], max_bin)
        found.append(run(cut, runs, workers=worker, allow_other_workers=True))
    return reduce(Cuts.joined, gather(found))


def find_units(pieces: Partitions, loss: Objective) -> Units:
    if not loss.has_units:
        return Units()
    samples = _sample(pieces, lambda piece, rows: piece.labels.take(rows))
    return loss.units(join_labels(gather(samples)))


def find_start(pieces: Partitions, loss: Objective, outputs: int) -> Array:
    if loss.base_score is not None:
        return loss.start(np.empty(0), None, outputs)
    if not loss.starts_from_sums:
        labels = gather_labels(pieces)
        return loss.start(labels.y, loss.training_weight(labels.y, labels.weight), outputs)
    sums = pieces.gather(partial(_label_sums, loss, outputs))
    return loss.start_from_sums(np.concatenate(sums))


def gather_labels(pieces: Partitions) -> Labels:
    return join_labels(pieces.gather(lambda piece: Labels(piece.labels.y, piece.labels.weight)))


def _sample(pieces: Partitions, take: Callable[[Piece, Array], Any]) -> list[Future]:
    """What `take` makes of each piece's rows among `sample_rows`."""
    rows = sample_rows(pieces.rows)
    shares = np.split(rows, rows.searchsorted(pieces.bounds[1:-1]))
    return [
        run(take, piece, (own - start).astype(np.int32))
        for piece, start, own in zip(pieces.futures, pieces.bounds, shares, strict=False)
    ]


def _take_columns(table: Array, start: int, stop: int) -> Array:
    return table[:, start:stop].copy()


def _cut(levels: Array, max_bin: int, runs: list[Array]) -> Cuts:
    sample = np.concatenate(runs)
    return CutFinder(sample, np.arange(len(sample)), levels, max_bin, 1).find()


def _label_sums(loss: Objective, outputs: int, piece: Piece) -> Array:
    y, weight = piece.labels.y, piece.labels.weight
    return loss.label_sums(y, loss.training_weight(y, weight), outputs)
