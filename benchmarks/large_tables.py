"""The claims competition on child tables larger than memory, under a cap.

python -m benchmarks.large_tables --rows 20 200 --cap-gb 8
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_ROOT = Path(__file__).parents[1]
_DISK_BYTES_A_ROW = 120  # for the files and their spills
_WARM_UP_ROWS = 100_000


class Measure(NamedTuple):
    seconds: float
    feature_seconds: float  # until the first model starts
    peak_bytes: int
    score: float


def generate(folder: Path, rows: int) -> None:
    command = [sys.executable, "-m", "competitions.claims", str(folder), f"--rows={rows}"]
    subprocess.run(command, cwd=_ROOT, check=True, stdout=subprocess.DEVNULL)


def measure(folder: Path, memory_gb: float, cap_gb: float, rounds: int) -> Measure:
    """Runs the command line on a cold cache, and kills it if it passes the cap."""
    command = [sys.executable, "-u", "run.py", "competition=claims", "competition.loader=null"]
    command += ["model=gbt", f"gbt.num_round={rounds}", f"memory_gb={memory_gb}"]
    command += [f"data_dir={folder}", f"runs_dir={folder}/runs", f"output_dir={folder}/run"]
    start, peak, to_features, log = time.perf_counter(), 0, 0.0, folder / "log"
    with log.open("w") as file, psutil.Popen(command, cwd=_ROOT, stdout=file, stderr=file) as run:
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [run, *run.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
                if peak > cap_gb * 1e9:
                    for each in family:
                        each.kill()
                    sys.exit(f"Killed at {peak / 1e9:.2f} GB, after:\n{log.read_text()}")
            if "model gbt" not in log.read_text():
                to_features = time.perf_counter() - start
            time.sleep(0.05)
    seconds = time.perf_counter() - start
    if not (metrics := folder / "run" / "metrics.json").exists():
        sys.exit(log.read_text())
    return Measure(seconds, to_features, peak, json.loads(metrics.read_text())["cv_score"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, nargs="+", default=[20, 200], help="in millions")
    parser.add_argument("--cap-gb", type=float, default=8, help="of resident memory")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--folder", default=tempfile.gettempdir(), help="for data and spills")
    given = parser.parse_args()
    largest = max(given.rows)
    if shutil.disk_usage(given.folder).free < (needed := largest * 1e6 * _DISK_BYTES_A_ROW):
        sys.exit(f"{given.folder} needs {needed / 1e9:.0f} GB free.")
    print("million rows  memory_gb  seconds  to features  a million  peak GB  CV AUC")
    for millions in [_WARM_UP_ROWS / 1e6, *given.rows]:  # The first run compiles the kernels.
        # In proportion, so that the smaller tables are read in parts too.
        memory_gb = given.cap_gb * 1e9 / 2**30 * millions / largest
        with tempfile.TemporaryDirectory(dir=given.folder) as name:
            generate(Path(name), int(millions * 1e6))
            found = measure(Path(name).absolute(), memory_gb, given.cap_gb, given.rounds)
        if millions in given.rows:
            print(
                f"{millions:12g}  {memory_gb:9.2f}  {found.seconds:7.1f}  "
                f"{found.feature_seconds:11.1f}  {found.seconds / millions:9.2f}  "
                f"{found.peak_bytes / 1e9:7.2f}  {found.score:6.4f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
