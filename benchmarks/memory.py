"""Peak memory of a fresh process that loads a table, imports one library and fits. Linux only."""

import pickle
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks.contenders import Foldwise, XGBoost

if TYPE_CHECKING:
    from benchmarks.training import Tasks


def memory(tasks: "Tasks") -> None:
    from benchmarks.harness import THREADS, header, row
    from benchmarks.training import warm_up

    header("case", "Foldwise", "XGBoost", "ratio")
    for name, task in tasks:
        warm_up(task)
        with tempfile.NamedTemporaryFile() as file:
            pickle.dump(task.split()[0], file, protocol=5)
            file.flush()
            ours, theirs = (
                int(
                    subprocess.check_output(
                        [sys.executable, "-m", __name__, file.name, who, str(THREADS)]
                    )
                )
                for who in (Foldwise.name, XGBoost.name)
            )
        row(name, f"{ours >> 10} MiB", f"{theirs >> 10} MiB", f"{ours / theirs:.2f}")


def _fit_and_report(path: str, who: str, threads: str) -> None:
    with open(path, "rb") as file:
        task = pickle.load(file)
    (Foldwise() if who == Foldwise.name else XGBoost()).fit(task, int(threads))
    # Not getrusage, whose maximum is inherited from the parent process.
    print(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


if __name__ == "__main__":
    _fit_and_report(*sys.argv[1:])
