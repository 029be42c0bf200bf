"""Training one model on Dask collections."""

from __future__ import annotations  # Keeps the signatures short in `help`.

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from dask.typing import DaskCollection
from distributed import Client, get_client
from numpy.typing import ArrayLike

from boosting.arrays import BLOCK_ROWS, Array
from boosting.backends.factory import check_backend
from boosting.data.binned_columns import bin_columns
from boosting.data.binned_rows import HistogramLayout, plan_layout
from boosting.data.binning import Cuts
from boosting.data.dataset import Features
from boosting.distributed import reading, statistics
from boosting.distributed.driver import Driver
from boosting.distributed.partitions import Partitions, block_numbers, run, share, share_out
from boosting.distributed.reading import Piece
from boosting.distributed.scores import LabelFacts, Scorer, needs_all_rows
from boosting.distributed.shard import BinnedPiece, Shard, TrainingSetup
from boosting.distributed.workers import ShardHandle, Workers
from boosting.metrics.truth import MEAN_ROWS
from boosting.model.model import Model, initial_margins
from boosting.params import Params
from boosting.problem import EvalRows, Problem
from boosting.table.encoding import Schema
from boosting.table.labels import Labels
from boosting.training.callbacks import Callback, checked_callbacks
from boosting.training.setup import fixed_start
from boosting.training.single_fit import EvalSet, EvalSets, read_settings, train_on


def train_distributed(
    params: Mapping[str, object],
    X: DaskCollection,
    y: DaskCollection | ArrayLike,
    *,
    weight: DaskCollection | ArrayLike | None = None,
    base_margin: DaskCollection | ArrayLike | None = None,
    eval_set: EvalSets = (),
    callbacks: Sequence[Callback] = (),
    init_model: Model | None = None,
    client: Client | None = None,
    **overrides: object,
) -> Model:
    """`boosting.train` on a Dask cluster, where the rows stay on their workers.

    Args:
        params, callbacks, init_model: As in `boosting.train`.
        X: The features: a Dask array or data frame.
        y, weight, base_margin: As in `boosting.train`, in Dask collections or in memory.
        eval_set: As in `boosting.train`, with a Dask array or data frame for each `X`.
        client: The cluster's client. The default is the current one.
        **overrides: Parameters that replace those of `params`.

    Returns:
        The model that `boosting.train` would make of the same rows.
    """
    rows: Any = X, y, weight, overrides.pop("group", None), overrides.pop("qid", None), base_margin
    settings, eval_sets = read_settings(Params.parse(params, **overrides), eval_set, init_model)
    check_backend(settings, is_distributed=True)
    callbacks, client = checked_callbacks(callbacks or ()), client or get_client()
    client.wait_for_workers(1)
    with client.as_current():
        driver = _set_up(settings, EvalSet(*rows), eval_sets, init_model)
        with closing(driver.workers):
            return train_on(driver, callbacks)


def _set_up(
    params: Params, given: EvalSet, eval_sets: dict[str, EvalSet], earlier: Model | None
) -> Driver:
    """Once this returns, the workers keep only the shards: all that led to them is released."""
    pieces = reading.read_pieces(given)
    outputs = reading.count_outputs(pieces, params)
    schema = reading.learn_schema(pieces, params, earlier.schema if earlier else None)
    no_rows = Features(schema, np.empty((0, len(schema))), params)
    directions = no_rows.directions
    pieces = reading.encode_in_blocks(pieces, schema, BLOCK_ROWS)
    eval_pieces, facts = {}, []
    for name, each in eval_sets.items():
        try:
            if given.base_margin is not None and each.base_margin is None:
                raise ValueError("the training rows have a base_margin, so these need one too")
            eval_pieces[name] = _read_eval_set(each, schema, params, outputs)
            found = eval_pieces[name].gather(lambda piece: LabelFacts.of(piece.labels))
            facts.append(LabelFacts.join(found))
        except ValueError as error:
            raise ValueError(f"eval_set {name}: {error}") from None

    cuts = statistics.find_cuts(pieces, schema.level_counts, params.max_bin)
    units = statistics.find_units(pieces, params.loss)
    params = replace(params, **units.parameters)  # type: ignore[arg-type]
    if (start := fixed_start(params, given.base_margin is not None, outputs, earlier)) is None:
        start = statistics.find_start(pieces, params.loss, outputs)
    shared = [share(each) for each in (cuts, start, earlier)]
    tables = [table.map(_bin, *shared) for table in (pieces, *eval_pieces.values())]
    largest = tables[0].futures[np.diff(pieces.bounds).argmax()]
    layout = run(_plan_layout, shared[0], directions, largest).result()
    first_round, body = (earlier.num_round, earlier.body) if earlier else (0, None)
    setup = TrainingSetup(
        params, schema, cuts, layout, pieces.rows, start, units, first_round, facts
    )

    gathers = any(map(needs_all_rows, params.metrics))
    labels = [statistics.gather_labels(p) if gathers else None for p in eval_pieces.values()]
    del pieces, eval_pieces
    workers, blocks = _start_shards(setup, tables)
    # The driver has labels only if a metric needs them all, as one of unknown direction does.
    none = Labels(np.empty(0))
    scored = [EvalRows(n, 0, slice(0), y or none) for n, y in zip(eval_sets, labels, strict=True)]
    problem = Problem(params, [no_rows], none, none.y, start, [], scored, first_round, body)
    return Driver(problem, workers, setup, list(map(Scorer, facts, blocks, labels)))


def _read_eval_set(given: EvalSet, schema: Schema, params: Params, outputs: int) -> Partitions:
    pieces = reading.read_pieces(given)
    reading.count_outputs(pieces, params, outputs)
    return reading.encode_in_blocks(pieces, schema, MEAN_ROWS)


def _start_shards(
    setup: TrainingSetup, tables: list[Partitions]
) -> tuple[Workers, list[list[Array]]]:
    """A shard on each worker that gets training rows; and by eval set, each shard's blocks."""
    training = share_out(tables[0], sorted(Client.current().nthreads()))
    workers = [worker for worker, numbers in training.items() if numbers]
    shares = [training, *(share_out(table, workers) for table in tables[1:])]
    shared, shards = share(setup), []
    for worker in workers:
        blocks = block_numbers(tables[0], training[worker], BLOCK_ROWS)
        own = [[t.futures[n] for n in s[worker]] for t, s in zip(tables, shares, strict=True)]
        shard = run(Shard, shared, blocks, *own, workers=worker, actor=True)
        shards.append(ShardHandle(worker, shard, blocks))
    return Workers(shards), [
        [block_numbers(table, own[worker], MEAN_ROWS) for worker in workers]
        for table, own in zip(tables[1:], shares[1:], strict=True)
    ]


def _bin(cuts: Cuts, start: Array, earlier: Model | None, piece: Piece) -> BinnedPiece:
    table, given = piece.X, piece.labels.base_margin
    margins = (
        earlier.margins(table, given) if earlier else initial_margins(start, len(table), given)
    )
    labels = Labels(piece.labels.y, piece.labels.weight)
    return BinnedPiece(bin_columns(table, cuts, 1), labels, margins)


def _plan_layout(cuts: Cuts, directions: Array, piece: BinnedPiece) -> HistogramLayout:
    """One piece decides for all, which can only affect speed."""
    return plan_layout(piece.columns, cuts, directions)
