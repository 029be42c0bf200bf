"""The peers that need pandas 2, run by another Python: feature_peers PEER FOLDER

It reads its inputs from the folder, writes result.parquet there, and prints its seconds.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.harness import THREADS, timed

LAGS, WINDOWS = [1, 7, 14, 28], [7, 28]


def warm(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    """`timed`, after a first call that compiles or imports whatever it needs.

    The best of three counts, since fresh memory can cost more than the work itself.
    """
    call(*arguments, **keywords)
    return min((timed(call, *arguments, **keywords) for _ in range(3)), key=lambda each: each[0])


def featuretools(parents: pd.DataFrame, children: pd.DataFrame) -> tuple[float, pd.DataFrame]:
    import featuretools as ft

    def run() -> pd.DataFrame:
        tables = ft.EntitySet()
        tables.add_dataframe(parents[["key"]].copy(), "parents", index="key")
        rows = children[["key", "at", "amount"]].copy()
        tables.add_dataframe(rows, "children", index="row", make_index=True, time_index="at")
        tables.add_relationship("parents", "key", "children", "key")
        return ft.dfs(
            entityset=tables,
            target_dataframe_name="parents",
            agg_primitives=["count", "sum", "mean", "min", "max"],
            trans_primitives=[],
            cutoff_time=parents.rename(columns={"cutoff": "time"}),
            include_cutoff_time=False,
        )[0]

    seconds, result = warm(run)
    names = [f"{name}(children.amount)" for name in ("SUM", "MEAN", "MIN", "MAX")]
    return seconds, result.loc[parents["key"], ["COUNT(children)", *names]].astype(float)


def mlforecast(sales: pd.DataFrame) -> tuple[float, pd.DataFrame]:
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean

    means = {1: [RollingMean(days, min_samples=1) for days in WINDOWS]}
    forecast = MLForecast([], "D", lags=LAGS, lag_transforms=means, num_threads=THREADS)
    seconds, result = warm(forecast.preprocess, sales, "key", "day", "sold", dropna=False)
    return seconds, result.drop(columns=list(sales))


if __name__ == "__main__":
    peer, folder = sys.argv[1], Path(sys.argv[2])
    tables = {path.stem: pd.read_parquet(path) for path in folder.glob("*.parquet")}
    seconds, result = globals()[peer](**tables)
    result.to_parquet(folder / "result.parquet", compression=None)
    print(seconds)
