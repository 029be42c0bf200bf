"""OpenFE's side of benchmarks.discover, run by its own Python: FOLDER METRIC FEATURES THREADS.

It adds its best features to train.csv and test.csv. Its environment is that of
pip install openfe matplotlib "scikit-learn<1.6" "pandas<3".
"""

import sys
from pathlib import Path

import pandas as pd
from openfe import OpenFE, transform


def main(folder: str, metric: str, count: str, threads: str) -> None:
    paths = [Path(folder, f"{name}.csv") for name in ("train", "test")]
    train, test = (pd.read_csv(path, index_col="id") for path in paths)
    target, task = train.pop("target"), "regression" if metric == "rmse" else "classification"
    # LightGBM refuses some characters in a name.
    plain = {name: f"column_{place}" for place, name in enumerate(train.columns)}
    train, test = train.rename(columns=plain), test.rename(columns=plain)
    found = OpenFE().fit(train.copy(), target.to_frame(), task, n_jobs=int(threads), verbose=False)
    train, test = transform(train, test, found[: int(count)], n_jobs=int(threads))
    for path, table in zip(paths, (train.assign(target=target), test), strict=True):
        for name in table.select_dtypes("category"):  # so that they are read as categories again
            table[name] = "level " + table[name].astype(str)
        table.rename_axis("id").to_csv(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
