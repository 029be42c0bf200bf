"""What `competition=auto` costs around one short model, on a long and on a wide folder of CSVs."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import RUN, arguments, duration, header, row, timed
from pipeline.data.readers.cells import Roles
from pipeline.data.readers.data_file import DataFile
from pipeline.data.readers.read import read_tables
from pipeline.settings.reading import Reading

SHAPES = {"long": (1_000_000, 50), "wide": (5_000, 5_000)}
_MODEL = ["model=gbt", "gbt.num_round=20"]
_WORDS = np.array([f"{a}{b}" for a in ("north", "south", "east", "west") for b in "abcde"])
# Runs the command line, and prints the CPU seconds that have passed when training begins.
_WATCHED = """
import runpy, sys, time
import pipeline.models.stage as stage
def train_model(*arguments, train=stage.train_model):
    print("training", time.process_time())
    return train(*arguments)
stage.train_model, sys.argv = train_model, sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def write_folder(folder: Path, n_rows: int, n_columns: int) -> None:
    """Of ten columns, seven hold fractions, two counts and one words. Some cells are empty."""
    rng, n_all = np.random.default_rng(0), n_rows + n_rows // 4
    columns, signal = {"id": pa.array(np.arange(n_all))}, rng.normal(size=n_all)
    for number in range(n_columns):
        values: np.ndarray = rng.normal(size=n_all).round(5)
        signal += values * (number < 10)
        if number % 10 == 9:
            values = _WORDS[rng.integers(len(_WORDS), size=n_all)]
        elif number % 10 >= 7:
            values = rng.poisson(3 + number % 40, n_all)
        empty = rng.random(n_all) < 0.05 if number % 3 == 0 else None
        columns[f"f{number}"] = pa.array(values, mask=empty)
    table = pa.table(columns | {"target": (signal > 0).astype(int)})
    files = {
        "train": table[:n_rows],
        "test": table[n_rows:].drop_columns("target"),
        "sample_submission": pa.table(
            {"id": table["id"][n_rows:], "target": [0.5] * (n_rows // 4)}
        ),
    }
    folder.mkdir(parents=True)
    for name, part in files.items():
        pa.csv.write_csv(part, folder / f"{name}.csv", pa.csv.WriteOptions(quoting_style="none"))


def run(script: Path, folder: Path) -> tuple[float, float, float, float]:
    """(seconds, CPU seconds, CPU seconds before training, peak GB) of a process without a cache."""
    words = [sys.executable, "-c", _WATCHED, str(script), "competition=auto", f"data_dir={folder}"]
    variables, start = os.environ | {"PYTHONPATH": str(script.parent)}, time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(words + _MODEL, cwd=scratch, env=variables, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        log.seek(0)
        printed = log.read()
    if status:
        sys.exit(printed)
    before = next(line.split()[1] for line in printed.splitlines() if line.startswith("training "))
    seconds, cpu_seconds = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return seconds, cpu_seconds, float(before), usage.ru_maxrss / 1e6


def read(path: Path) -> tuple[float, float]:
    """The seconds to a data frame: ours, and pyarrow's."""
    ours = timed(read_tables, [DataFile(path)], Roles(), Reading())[0]
    return ours, timed(lambda: pa.csv.read_csv(path).to_pandas())[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, default=Path(RUN), help="another checkout's run.py")
    parser.add_argument("--share", type=float, default=1, help="of the long rows or wide columns")
    parser.add_argument("--data", type=Path, help="keep the generated folders here")
    given = arguments(parser, SHAPES)
    header("table", "seconds", "CPU seconds", "before training", "peak GB", "read", "pyarrow")
    # A child's peak memory starts from its parent's, so this process never holds a table.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as worker:
        for name in given.names:
            n_rows, n_columns = SHAPES[name]
            n_rows = round(n_rows * given.share) if name == "long" else n_rows
            n_columns = round(n_columns * given.share) if name == "wide" else n_columns
            folder = (given.data or Path(scratch)).resolve() / f"{name}_{n_rows}_{n_columns}"
            if not folder.exists():
                worker.submit(write_folder, folder, n_rows, n_columns).result()
            costs = run(given.run.resolve(), folder)
            readings = worker.submit(read, folder / "train.csv").result()
            shape = f"{n_rows:,} x {n_columns:,}"
            row(shape, *(f"{cost:.2f}" for cost in costs), *map(duration, readings))


if __name__ == "__main__":
    main()
