"""python -m benchmarks.distributed: bytes and overhead of a round on Dask, and an estimate."""

import logging
import tempfile
import time
from collections.abc import Callable
from functools import partial
from logging.handlers import BufferingHandler
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import boosting
from benchmarks.harness import duration, header, row
from boosting.arrays import BLOCK_ROWS
from boosting.growers.fixed_point import TOTALS

COLUMNS, ROUNDS, WORKERS = 28, 20, (1, 2, 4)
LARGE, SMALL = 2**21, 4 * BLOCK_ROWS  # The small table's rows cost next to nothing.
PARAMS = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.1, "nthread": 1}
_BURST_SECONDS = 2e-3
# The cluster of the estimate.
TABLE_ROWS, CORES, LINK_BYTES_A_SECOND, ROUND_TRIP_SECONDS = 10**9, 8, 10e9 / 8, 0.2e-3


class Round(NamedTuple):
    seconds: float
    driver_seconds: float  # Of this process's CPU.
    exchanges: float = 0
    sent: float = 0
    received: float = 0


def table(rows: int) -> tuple[Any, Any]:
    random = da.random.default_rng(0)
    X = random.standard_normal((rows, COLUMNS), chunks=(rows // 4, -1), dtype=np.float32)
    noise = random.standard_normal(rows, chunks=rows // 4)
    return X, X[:, :8].sum(axis=1) + X[:, 8] * X[:, 9] + 2 * noise > 0


def one_round(train: Callable[..., boosting.Model]) -> tuple[Round, boosting.Model]:
    """The mean of the rounds that follow the first report, so that setting up is left out."""
    clock: list[tuple[float, float]] = []
    logger, log = logging.getLogger("boosting.distributed"), BufferingHandler(10)
    logger.setLevel(logging.DEBUG)
    logger.addHandler(log)
    model = train(
        num_round=ROUNDS + 1,
        callbacks=lambda _: clock.append((time.perf_counter(), time.process_time())),
    )
    logger.removeHandler(log)
    traffic: Any = log.buffer[0].args if log.buffer else {}
    counts = (traffic.get(name, 0) / (ROUNDS + 1) for name in ("exchanges", "sent", "received"))
    # Rounds are reported in bursts, at the end of each turn.
    later = sum(moment - clock[0][0] > _BURST_SECONDS for moment, _ in clock)
    return Round(*np.subtract(clock[-1], clock[0]) / max(later, 1), *counts), model


def measure(client: Client) -> dict[tuple[int, int], Round]:
    """By (rows, workers)."""
    found, alone = {}, {}
    for rows in SMALL, LARGE:
        X, y = (each.compute(scheduler="threads") for each in table(rows))
        boosting.train(PARAMS, X[:100], y[:100], num_round=1)  # Loads the kernels.
        alone[rows] = one_round(partial(boosting.train, PARAMS, X, y))
    header(
        "rows", "workers", "round", "driver's CPU", "exchanges", "bytes out", "bytes in", "model"
    )
    row(f"{LARGE:,}", "no Dask", duration(alone[LARGE][0].seconds), *[""] * 5)
    for workers in WORKERS:
        client.cluster.scale(workers)
        client.wait_for_workers(workers)
        for rows, (_, expected) in alone.items():
            own, model = one_round(partial(boosting.train_distributed, PARAMS, *table(rows)))
            found[rows, workers] = own
            row(
                f"{rows:,}",
                workers,
                *map(duration, own[:2]),
                *(f"{count:,.0f}" for count in own[2:]),
                "same" if model.dump() == expected.dump() else "DIFFERS",
            )
    return found


def estimate(found: dict[tuple[int, int], Round]) -> None:
    small, large, most = found[SMALL, 1], found[LARGE, 1], WORKERS[-1]
    per_row = (large.seconds - small.seconds) / (LARGE - SMALL)
    per_worker = (found[SMALL, most].driver_seconds - small.driver_seconds) / (most - 1)
    fixed = small.seconds - SMALL * per_row - per_worker
    print(f"\nc = {per_row * 1e9:.3g} ns, a = {duration(fixed)}, b = {duration(per_worker)}")
    print(f"An estimate, not a measurement: {TABLE_ROWS:,} rows, {CORES} cores a machine.")
    header("machines", "bytes", "rows' time", "overhead", "transfer", "round", "speed-up")
    one_machine = per_row * TABLE_ROWS / CORES
    totals = TOTALS.itemsize / BLOCK_ROWS  # Bytes a row; all else is the same for any rows.
    per_machine = large.sent + large.received - totals * LARGE
    for machines in 10, 100:
        moved = machines * per_machine + totals * TABLE_ROWS
        times = (
            one_machine / machines,
            fixed + machines * per_worker + large.exchanges * ROUND_TRIP_SECONDS,
            moved / LINK_BYTES_A_SECOND,
        )
        row(
            machines,
            f"{moved / 1e6:.0f} MB",
            *map(duration, (*times, sum(times))),
            f"{one_machine / sum(times):.1f}x",
        )


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=folder,
        ) as cluster,
        Client(cluster, direct_to_workers=True) as client,
    ):
        estimate(measure(client))


if __name__ == "__main__":
    main()
