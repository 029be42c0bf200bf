"""python -m benchmarks.corners [PART ...]

Everything that a user calls, on a small table and on large ones. It finds what is slow, and what
grows faster than its input.
"""

import argparse
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import boosting
import features
import pipeline
from benchmarks.harness import arguments, duration, header, once, row, scratch_folder
from pipeline.data.readers.cells import Roles
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.read import read_tables
from pipeline.settings.reading import Reading

Jobs = dict[str, Callable[[], Any]]

NUMBERS = [f"x{number}" for number in range(10)]
CONFIG = """\
# @package _global_
competition: {name: shops, task: binary, target: y, id: id, metric: logloss, drop: [day, words]}
data_dir: .
features:
  counts: {step: count, args: {columns: shop}}
  means: {step: target_encode, args: {columns: shop}}
gbt: {num_round: 30, eta: 0.3, max_depth: 5}
"""


def sales(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.lognormal(size=(rows, len(NUMBERS))).round(3), columns=NUMBERS)
    vocabulary = pd.array([f"word{number}" for number in range(1000)], "str")
    return table.assign(
        id=range(rows),
        shop="shop " + pd.Series(np.arange(rows) // 100).astype("str"),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(rows) % 100, "D"),
        size=random.choice(["S", "M", "L"], rows),
        words=vocabulary[random.integers(1000, size=rows)] + " and more",
        y=(table["x0"] * table["x1"] > random.lognormal(size=rows)).astype(int),
    )


def steps(table: pd.DataFrame) -> Jobs:
    shops = table.drop_duplicates("shop")
    past: dict[str, Any] = {"source": features.Source(table, "day"), "by": "shop", "cutoff": "day"}
    children, labels = {"source": table, "by": "shop"}, {"labels": table["y"]}
    numbers = {"columns": NUMBERS}
    arguments: dict[str, dict[str, Any]] = {
        "aggregate": past | {"statistics": {"x0": ["mean", "max", "median"]}, "windows": "28d"},
        "as_of": past | {"columns": "x0"},
        "calendar_parts": {"column": "day", "parts": ["month", "week", "weekday"]},
        "count": {"columns": ["shop", "size"], "crosses": 2},
        "cross": {"columns": ["shop", "size"]},
        "derive": {"columns": {"ratio": "x0 / x1"}},
        "event_table": past | {"numbers": ["x0", "x1"], "windows": ["7d", "all"]},
        "group_statistics": numbers | {"by": "shop"},
        "hashed": {"columns": "shop"},
        "lag": past | {"columns": "x0", "lags": ["1d", "7d"]},
        "lag_table": past
        | {"column": "x0", "step": "1d", "windows": ["7d", "28d"], "cycles": "7d"},
        "log": numbers,
        "lookup": numbers | {"source": shops, "by": "shop"},
        "nearby": {"by": "shop", "time": "day", "columns": "x0", "windows": "7d", "leads": "1d"},
        "nearest": {"source": shops, "coordinates": ["x0", "x1"], "metric": "euclidean"},
        "one_hot": {"columns": "size"},
        "ordinal": {"columns": "size", "order": ["S", "M", "L"]},
        "row_statistics": numbers | {"statistics": ["sum", "max", "std"]},
        "svd": numbers | {"components": 3},
        "target_encode": labels | {"columns": ["shop", "size"], "crosses": 2},
        "tfidf": {"text": "words", "max_features": 50},
        "transform": numbers | {"transformer": "sklearn.decomposition.PCA"},
        "transform_with_target": numbers | labels | {"transformer": "sklearn.svm.LinearSVC"},
    }
    jobs: Jobs = {
        name: partial(getattr(features, name), table, **a) for name, a in arguments.items()
    }
    tenth = table[: len(table) // 10]
    return jobs | {
        "pivot": lambda: features.pivot(shops, column="size", **children),
        "target_encode_children": lambda: features.target_encode_children(
            shops, shops["y"], columns="words", **children
        ),
        "class_distances, a tenth of the rows": lambda: features.class_distances(
            tenth, tenth["y"], NUMBERS
        ),
    }


def readers(table: pd.DataFrame) -> Jobs:
    table.to_csv("plain.csv", index=False)
    table.to_csv("packed.csv.gz", index=False, compression={"method": "gzip", "compresslevel": 1})
    table.to_csv("european.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    Path("utf16.csv").write_text(Path("plain.csv").read_text(), encoding="utf-16")
    table.to_parquet("typed.parquet")
    table.to_feather("typed.feather")
    table[: len(table) // 20].to_excel("a_twentieth.xlsx", index=False)
    pairs = [f" {place + 1}:" + table[name].astype("str") for place, name in enumerate(NUMBERS)]
    Path("libsvm.txt").write_text("\n".join(sum(pairs, table["y"].astype("str"))))
    return {
        path.name: partial(read_tables, [DataFile(path)], Roles(["id"]), Reading())
        for path in sorted(Path().iterdir())
    }


def estimators(table: pd.DataFrame) -> Jobs:
    X, y = table[[*NUMBERS, "size"]], table["y"]
    jobs: Jobs = {}
    for kind in (boosting.GBTClassifier, boosting.GBTRegressor, boosting.DecisionTreeClassifier):
        model = kind(max_depth=6).fit(X, y)
        jobs[f"{kind.__name__}.fit"] = partial(kind(max_depth=6).fit, X, y)
        jobs[f"{kind.__name__}.predict"] = partial(model.predict, X)
    trees = boosting.train({"num_round": 100}, X, y)
    return {
        **jobs,
        "GBTRanker.fit": partial(boosting.GBTRanker().fit, X, y, qid=table["id"] // 100),
        "Model.contributions, a tenth of the rows": lambda: trees.contributions(X[: len(X) // 10]),
        "Model.save": partial(trees.save, "model"),
        "load": partial(boosting.load, "model"),
    }


def commands(table: pd.DataFrame) -> Jobs:
    Path("configs/competition").mkdir(parents=True)
    Path("configs/competition/shops.yaml").write_text(CONFIG)
    is_test = table["id"] % 5 == 0
    table[~is_test].to_parquet("train.parquet")
    table[is_test].drop(columns="y").to_parquet("test.parquet")
    table[is_test][["id", "y"]].to_parquet("sample_submission.parquet")
    run = partial(pipeline.run, "shops")
    members = "model=[gbt,gbt_shallow,gblinear]"
    stored = run(members, "blend=mean").output_dir
    blends = ["geometric", "rank", "weights", "hill_climb", "stack"]
    return {
        "run, model=gbt": partial(run, "model=gbt", cache_gb=0),
        "run of three cached models": partial(run, members, "blend=mean"),
        **{f"the same, blend={name}": partial(run, members, blend=name) for name in blends},
        "leaderboard": partial(run, command="leaderboard"),
        "replay of three models": partial(run, command="replay", run=stored),
        "predict": partial(run, command="predict", run=stored, data_dir="."),
        "ablate": partial(run, command="ablate"),
        "tune, 3 trials": partial(run, command="tune", tune={"trials": 3, "max_rounds": 30}),
        "audit": partial(run, command="audit"),
        "init": partial(pipeline.run, command="init", data_dir=".", competition={"name": "new"}),
    }


PARTS = {part.__name__: part for part in (steps, readers, estimators, commands)}


def _times(part: Callable[[pd.DataFrame], Jobs], rows: int) -> dict[str, float]:
    with scratch_folder():
        return {name: once(job)[0] for name, job in part(sales(rows)).items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.corners")
    parser.add_argument("--rows", type=int, default=100_000, help="a usual table's")
    given = arguments(parser, PARTS)
    logging.disable()
    sizes = [2_000, given.rows, 10 * given.rows]
    for name in given.names:
        _times(PARTS[name], sizes[0])  # imports and compiles
        small, usual, large = (_times(PARTS[name], rows) for rows in sizes)
        header(name, *(f"{rows:,} rows" for rows in sizes), "growth")
        for job in small:
            times = map(duration, (small[job], usual[job], large[job]))
            row(job, *times, f"{large[job] / usual[job]:.1f}x")


if __name__ == "__main__":
    main()
