"""python -m benchmarks.features [CASE ...] [--rows N ...] [--peers-python PATH]

Feature steps beside their peers, whose results they must agree with.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import features
from benchmarks.feature_peers import LAGS, WINDOWS, warm
from benchmarks.harness import THREADS, arguments, duration, header, row

CHILDREN_EACH = 100
DAYS = 500
FEATURETOOLS_ROWS = 100_000  # It takes a pass over the children for each cutoff.
ORIGIN = np.datetime64("2020-01-01", "us")


class Setting(NamedTuple):
    rows: int
    text: bool
    python: str

    def keys(self, numbers: np.ndarray) -> Any:
        if not self.text:
            return numbers
        return pd.array([f"id{number:07}" for number in range(numbers.max() + 1)], "str")[numbers]


class Race(NamedTuple):
    ours: float
    peer: str | None = None
    theirs: float = 0.0


def family(setting: Setting) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Parents with a cutoff each, and their children in no order."""
    random, rows, count = np.random.default_rng(0), setting.rows, setting.rows // CHILDREN_EACH

    def times(size: int) -> np.ndarray:
        return ORIGIN + random.integers(DAYS * 86_400, size=size).astype("timedelta64[s]")

    parents = {"key": setting.keys(random.permutation(count)), "cutoff": times(count)}
    children = {"key": setting.keys(random.integers(count, size=rows)), "at": times(rows)}
    amounts = {"amount": random.lognormal(size=rows), "balance": random.normal(size=rows)}
    return pd.DataFrame(parents), pd.DataFrame(children | amounts)


def elsewhere(setting: Setting, peer: str, **tables: pd.DataFrame) -> tuple[float, pd.DataFrame]:
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            plain = table.astype({"key": object}) if setting.text else table
            plain.to_parquet(Path(folder, f"{name}.parquet"), compression=None)
        command = [setting.python, "-W", "ignore", "-m", "benchmarks.feature_peers", peer, folder]
        seconds = float(subprocess.check_output(command))
        return seconds, pd.read_parquet(Path(folder, "result.parquet"))


def agree(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), 1e-5, 1e-6)


def cutoffs(setting: Setting) -> Iterator[Race]:
    parents, children = family(setting)
    source = features.Source(children, known="at")
    statistics = {"*": "count", "amount": ["sum", "mean", "min", "max"]}
    seconds, ours = warm(features.aggregate, parents, source, "key", statistics, cutoff="cutoff")
    if setting.rows > FEATURETOOLS_ROWS:
        yield Race(seconds)
        return
    their_seconds, theirs = elsewhere(setting, "featuretools", parents=parents, children=children)
    agree(ours, theirs)
    yield Race(seconds, "featuretools", their_seconds)


def plain(setting: Setting) -> Iterator[Race]:
    import polars as pl

    parents, children = family(setting)
    names = ["count", "sum", "mean", "std", "min", "max"]
    statistics = dict.fromkeys(["amount", "balance"], names)
    seconds, ours = warm(features.aggregate, parents, children, "key", statistics)
    left, right = pl.from_pandas(parents[["key"]]), pl.from_pandas(children)
    wanted = [getattr(pl.col(*statistics), name)().name.suffix(f"_{name}") for name in names]
    peers: dict[str, Callable[[], Any]] = {
        "pandas": lambda: (
            children.groupby("key", sort=False).agg(statistics).reindex(parents["key"])
        ),
        "Polars": lambda: left.join(
            right.group_by("key").agg(wanted), "key", "left", maintain_order="left"
        )[list(ours)],
    }
    for peer, run in peers.items():
        their_seconds, theirs = warm(run)
        agree(ours, theirs.to_numpy())
        yield Race(seconds, peer, their_seconds)


def lags(setting: Setting) -> Iterator[Race]:
    """Daily series with no gaps, where mlforecast's lags by row equal lags by the calendar."""
    series, day = np.divmod(np.arange(setting.rows), DAYS)
    sales = pd.DataFrame(
        {"key": setting.keys(series), "day": ORIGIN + day.astype("timedelta64[D]")}
    )
    sales["sold"] = np.random.default_rng(0).lognormal(size=setting.rows)
    source, shifts, windows = (
        features.Source(sales, known="day"),
        *([f"{days}d" for days in each] for each in (LAGS, WINDOWS)),
    )

    def run() -> pd.DataFrame:
        lagged = features.lag(sales, source, "key", "sold", shifts, time="day")
        means = features.aggregate(sales, source, "key", {"sold": "mean"}, windows, cutoff="day")
        return pd.concat([lagged, means], axis=1)

    seconds, ours = warm(run)
    their_seconds, theirs = elsewhere(setting, "mlforecast", sales=sales)
    agree(ours, theirs)
    yield Race(seconds, "mlforecast", their_seconds)


def target(setting: Setting) -> Iterator[Race]:
    from sklearn.model_selection import PredefinedSplit
    from sklearn.preprocessing import TargetEncoder

    children = family(setting)[1]
    keys, amounts = children[["key"]], children["amount"]
    seconds, ours = warm(features.target_encode, keys, amounts, "key", smoothing=10)
    same_parts = PredefinedSplit(features.Labels.of(amounts).inner_folds)
    encoder = TargetEncoder(target_type="continuous", smooth=10, cv=same_parts)
    their_seconds, theirs = warm(encoder.fit_transform, keys, amounts)
    agree(ours, theirs)
    yield Race(seconds, "scikit-learn", their_seconds)


CASES = {case.__name__: case for case in (cutoffs, plain, lags, target)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 10_000_000])
    parser.add_argument(
        "--peers-python", default=sys.executable, help="a Python with featuretools and mlforecast"
    )
    given = arguments(parser, CASES)
    print(f"{THREADS} threads")
    header("case", "rows", "keys", "Foldwise", "peer", "its time", "speed-up")
    for name in given.names:
        for setting in (
            Setting(n, text, given.peers_python) for n in given.rows for text in (False, True)
        ):
            for ours, peer, theirs in CASES[name](setting):
                versus = [peer, duration(theirs), f"{theirs / ours:.1f}x"] if peer else [""] * 3
                keys = "text" if setting.text else "integer"
                row(name, f"{setting.rows:,}", keys, duration(ours), *versus)


if __name__ == "__main__":
    main()
