"""The suite: real and generated tables, each with the parameters that all contenders get."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_files

from benchmarks.task import Task

BINARY = {"objective": "binary:logistic", "eta": 0.1, "max_depth": 6, "num_round": 100}


@dataclass(frozen=True)
class Case:
    load: Callable[[Path], Task]
    params: dict[str, Any]

    def task(self, folder: Path) -> Task:
        task = self.load(folder)
        params = BINARY | self.params
        if params["objective"] == "multi:softprob":
            params["num_class"] = int(task.y.max()) + 1
        return replace(task, params=params)


def _table(frame: pd.DataFrame, y: Any) -> Task:
    text = frame.select_dtypes(exclude="number").columns
    X = frame.astype(dict.fromkeys(text, "category"))
    return Task(X if len(text) else np.ascontiguousarray(X, np.float32), np.asarray(y, np.float64))


def _classes(labels: pd.Series) -> Any:
    return pd.factorize(labels, sort=True)[0]


def otto(folder: Path) -> Task:
    frame = pd.read_csv(folder / "otto/train.csv.gz")
    return _table(frame.drop(columns=["id", "target"]), _classes(frame["target"]))


def _headless(name: str, target: int, folder: Path, separator: str = ",") -> Task:
    frame = pd.read_csv(folder / name, header=None, sep=separator).rename(columns=str)
    y = frame.pop(frame.columns[target])
    return _table(frame, _classes(y))


def flight_delays(folder: Path) -> Task:
    frame = pd.read_csv(folder / "flight_delays/flight_delays_train.csv.gz")
    return _table(frame, frame.pop("dep_delayed_15min") == "Y")


def amazon_access(folder: Path) -> Task:
    frame = pd.read_csv(folder / "amazon_access/train.csv.gz")
    y = frame.pop("ACTION")
    return _table(frame.astype(str), y)


def house_prices(folder: Path) -> Task:
    frame = pd.read_csv(folder / "house_prices/train.csv.gz", index_col="Id")
    return _table(frame, np.log(frame.pop("SalePrice")))


def mq2008(folder: Path) -> Task:
    files = [str(folder / f"mq2008/S{part}.txt.gz") for part in range(1, 6)]
    parts = load_svmlight_files(files, query_id=True, dtype=np.float32)
    qid = pd.factorize(np.concatenate(parts[2::3]))[0]
    return Task(sparse.vstack(parts[0::3]).toarray(), np.concatenate(parts[1::3]), qid)


def _narrow(name: str, depth: int, rounds: int, objective: str = "binary:logistic") -> Case:
    def load(folder: Path) -> Task:
        frame = pd.read_parquet(folder / f"suite/{name}.parquet")
        return _table(frame, frame.pop("target"))

    return Case(
        load, {"objective": objective, "max_depth": depth, "num_round": rounds, "eta": 0.05}
    )


def _labels(random: np.random.Generator, columns: Any) -> Any:
    """Linear, smooth and paired effects of the given columns, plus logistic noise."""
    count = columns.shape[1]
    margin = columns @ random.normal(size=count).astype(np.float32) / np.sqrt(count)
    for _ in range(8):
        first, second = random.integers(count, size=2)
        margin += 0.5 * np.sin(2 * columns[:, first]) + 0.4 * columns[:, first] * columns[:, second]
    return (margin - np.median(margin) + random.logistic(size=len(margin)) > 0).astype(np.float64)


def dense(rows: int, columns: int, missing: float, _: Path) -> Task:
    """`rows` are left for training once a fifth is held out."""
    random = np.random.default_rng(0)
    X = random.standard_normal((rows * 5 // 4, columns), np.float32)
    y = _labels(random, X[:, :50])
    if missing:
        X[random.random(X.shape, np.float32) < missing] = np.nan
    return Task(X, y)


def bag_of_words(rows: int, columns: int, _: Path) -> Task:
    """About 50 real values in a row, in columns whose frequencies follow Zipf's law."""
    random, size = np.random.default_rng(0), rows * 5 // 4
    odds = 1 / (np.arange(columns) + 20)
    places = np.repeat(np.arange(size), 50), random.choice(columns, 50 * size, p=odds / odds.sum())
    X = sparse.csr_matrix(
        (random.lognormal(0, 0.5, 50 * size), places), (size, columns), np.float32
    )
    return Task(X, _labels(random, 3 * X[:, :300].toarray()))


_MULTICLASS = {"objective": "multi:softprob"}
_DEEP = {"max_depth": 30, "colsample_bylevel": 0.03, "min_child_weight": 2, "num_round": 60}

CASES = {
    "otto": Case(otto, _MULTICLASS | {"max_depth": 8}),
    "otto_deep": Case(otto, _MULTICLASS | _DEEP),
    "covertype": Case(partial(_headless, "covertype/covertype_binary.csv.gz", 0), {"max_depth": 8}),
    "kddcup99": Case(
        partial(_headless, "kddcup99/kddcup.data_10_percent_corrected.csv.gz", -1),
        _MULTICLASS | {"num_round": 30},
    ),
    "flight_delays": Case(flight_delays, {}),
    "amazon_access": Case(amazon_access, {}),
    "mq2008": Case(mq2008, {"objective": "rank:ndcg"}),
    "house_prices": Case(house_prices, {"objective": "reg:squarederror"}),
    "higgs_small": Case(partial(_headless, "higgs_small/binary.train.gz", 0, separator="\t"), {}),
    "adult": _narrow("adult", 6, 300),
    "bank": _narrow("bank", 8, 200),
    "california": _narrow("california", 7, 500, "reg:squarederror"),
    "credit_default": _narrow("credit_default", 4, 400),
    "electrical_grid": _narrow("electrical_grid", 3, 1000),
    "telescope": _narrow("telescope", 10, 150),
    "traffic": _narrow("traffic", 9, 300, "reg:squarederror"),
    "work_hours": _narrow("work_hours", 5, 250, "reg:squarederror"),
    "dense_1m": Case(partial(dense, 1_000_000, 28, 0), {}),
    "dense_1m_depth_8": Case(partial(dense, 1_000_000, 28, 0), {"max_depth": 8}),
    "dense_10m": Case(partial(dense, 10_000_000, 28, 0), {"num_round": 50}),
    "wide": Case(partial(dense, 20_000, 1_000, 0), {"num_round": 50}),
    "sparse": Case(partial(bag_of_words, 100_000, 10_000), {"num_round": 50}),
    "missing": Case(partial(dense, 200_000, 28, 0.3), {}),
}
