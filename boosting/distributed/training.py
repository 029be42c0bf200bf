"""Training one model on Dask collections."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from distributed import Client, get_client

from boosting.arrays import BLOCK_ROWS, Array
from boosting.data.binned_columns import bin_columns
from boosting.data.binned_rows import HistogramLayout, plan_layout
from boosting.data.binning import Cuts
from boosting.data.dataset import Labels
from boosting.distributed import reading, statistics
from boosting.distributed.partitions import Partitions, block_numbers, run, share_out
from boosting.distributed.reading import Piece
from boosting.distributed.scores import LabelFacts, Scorer, needs_all_rows
from boosting.distributed.shard import BinnedPiece, Shard, TrainingSetup
from boosting.distributed.state import ClusterFit, without_rows
from boosting.distributed.workers import ShardHandle, Workers
from boosting.metrics.truth import MEAN_ROWS
from boosting.model.model import Model, initial_margins
from boosting.objectives import derivatives
from boosting.objectives.base import OBJECTIVES
from boosting.params import Params
from boosting.table.encoding import Schema
from boosting.training.loop import Callback, boost, checked_callbacks
from boosting.training.single_fit import (
    EvalSet,
    check_model_to_continue,
    continuing,
    named_eval_sets,
)
from boosting.training.state import metrics_of


def train_distributed(
    params: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    weight: Any = None,
    base_margin: Any = None,
    eval_set: Any = (),
    callbacks: Sequence[Callback] = (),
    init_model: Model | None = None,
    client: Client | None = None,
    **overrides: Any,
) -> Model:
    """`boosting.train` for a Dask array or data frame: the same model, with the rows left apart.

    `client` defaults to the current one.
    """
    given = EvalSet(X, y, weight, overrides.pop("group", None), overrides.pop("qid", None))
    settings, eval_sets = Params.parse(params, **overrides), named_eval_sets(eval_set)
    _check_settings(settings)
    check_model_to_continue(init_model)
    callbacks = checked_callbacks(callbacks or ())
    if settings.early_stopping_rounds and not eval_sets:
        raise ValueError("early_stopping_rounds needs an eval_set")
    if init_model:
        settings = continuing(settings, init_model)
    client, given = client or get_client(), given._replace(base_margin=base_margin)
    with client.as_current():
        crew, fit = _set_up(client, settings, given, eval_sets, init_model)
        try:
            referee = boost([fit], settings, callbacks)
            return fit.model(referee.kept_rounds, len(referee.history), referee.best_score)
        finally:
            crew.dismiss()


def _check_settings(params: Params) -> None:
    objective, name = OBJECTIVES[params.objective], f"objective={params.objective}"
    for is_refused, setting, reason in (
        (not params.grows_trees, f"booster={params.booster}", "it grows no trees from histograms"),
        (
            params.tree_method not in ("hist", "auto"),
            f"tree_method={params.tree_method}",
            "it needs the sorted values of all rows; use hist",
        ),
        (params.device == "cuda", "device=cuda", "it trains on one machine's GPU"),
        (params.obj is not None, "A function as objective", "it expects all rows at once"),
        (objective.is_ranking, name, "a query may span partitions"),
        (
            objective.loss in (derivatives.ABSOLUTE, derivatives.QUANTILE),
            name,
            "each leaf needs a quantile of all its rows; reg:pseudohubererror does not",
        ),
    ):
        if is_refused:
            raise ValueError(f"{setting} cannot be distributed: {reason}")


def _set_up(
    client: Client,
    params: Params,
    given: EvalSet,
    eval_sets: dict[str, EvalSet],
    earlier: Model | None,
) -> tuple[Workers, ClusterFit]:
    """Once this returns, the workers keep only the shards: all that led to them is released."""
    client.wait_for_workers(1)
    pieces = reading.read_pieces(client, given)
    outputs = reading.count_outputs(client, pieces, params)
    schema = reading.learn_schema(client, pieces, params, earlier.schema if earlier else None)
    directions = without_rows(schema, params).directions
    pieces = reading.encode_in_blocks(client, pieces, schema, BLOCK_ROWS)
    watched, facts = {}, []
    for name, each in eval_sets.items():
        try:
            if given.base_margin is not None and each.base_margin is None:
                raise ValueError("the training rows have a base_margin, so these need one too")
            watched[name] = _read_eval_set(client, each, schema, params, outputs)
            own = client.gather([run(client, _facts, piece) for piece in watched[name].futures])
        except ValueError as error:
            raise ValueError(f"eval_set {name}: {error}") from None
        facts.append(LabelFacts.join(own))

    cuts = statistics.find_cuts(client, pieces, schema.level_counts, params.max_bin)
    params, loss_weight, _ = statistics.find_calibration(client, pieces, params)
    if earlier or (given.base_margin is not None and params.base_score is None):
        start = earlier.start if earlier else np.zeros(outputs)
    else:
        start = statistics.find_start(client, pieces, params, outputs)
    shared = [reading.share(client, each) for each in (cuts, start, earlier)]
    tables = [
        table._replace(futures=[run(client, _bin, *shared, piece) for piece in table.futures])
        for table in (pieces, *watched.values())
    ]
    largest = tables[0].futures[np.diff(pieces.bounds).argmax()]
    layout = run(client, _plan_layout, shared[0], directions, largest).result()
    first_round = earlier.num_round if earlier else 0
    plan = TrainingSetup(
        params, schema, cuts, layout, pieces.rows, outputs, loss_weight, first_round, facts
    )

    gathers = any(map(needs_all_rows, metrics_of(params)))
    labels = [statistics.gather_labels(client, p) if gathers else None for p in watched.values()]
    del pieces, watched
    crew, blocks = _hire(client, plan, tables)
    scorers = dict(zip(eval_sets, map(Scorer, facts, blocks, labels), strict=True))
    return crew, ClusterFit(crew, plan, start, scorers, earlier)


def _read_eval_set(
    client: Client, given: EvalSet, schema: Schema, params: Params, outputs: int
) -> Partitions:
    pieces = reading.read_pieces(client, given)
    reading.count_outputs(client, pieces, params, outputs)
    return reading.encode_in_blocks(client, pieces, schema, MEAN_ROWS)


def _hire(
    client: Client, plan: TrainingSetup, tables: list[Partitions]
) -> tuple[Workers, list[list[Array]]]:
    """A shard on each worker that gets training rows; and by eval set, each shard's blocks."""
    training = share_out(client, tables[0], sorted(client.nthreads()))
    workers = [worker for worker, share in training.items() if share]
    shares = [training, *(share_out(client, table, workers) for table in tables[1:])]
    shared, members = reading.share(client, plan), []
    for worker in workers:
        blocks = block_numbers(tables[0], training[worker], BLOCK_ROWS)
        own = [[t.futures[n] for n in s[worker]] for t, s in zip(tables, shares, strict=True)]
        shard = run(client, Shard, shared, blocks, *own, workers=worker, actor=True)
        members.append(ShardHandle(worker, shard, blocks))
    return Workers(members), [
        [block_numbers(table, share[worker], MEAN_ROWS) for worker in workers]
        for table, share in zip(tables[1:], shares[1:], strict=True)
    ]


def _facts(piece: Piece) -> LabelFacts:
    return LabelFacts.of(piece.labels)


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
