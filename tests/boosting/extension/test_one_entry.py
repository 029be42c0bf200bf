"""A metric or an objective is one entry. A copy of the project gets some, for `extended.py`."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
HAS_CUDA = bool(find_spec("numba_cuda"))

METRICS = """

def _fair(y: Values, p: Values, scale: float) -> Values:
    size = abs(y - p) / scale
    return scale**2 * (size - np.log1p(size))


def _asinh(y: Values, p: Values, _: float) -> Values:
    return abs(np.arcsinh(y - p))  # Not among the functions that a GPU has.


METRICS += (
    _metric("fair", RowMean(_fair), argument=POSITIVE, settings=(1.0,)),
    _metric("asinh", RowMean(_asinh)),
    _metric("correlation", lambda truth, p: np.corrcoef(truth.y, p)[0, 1], maximize=True),
)
"""
OBJECTIVE = """

class Fair(Objective):
    name, metric = "reg:fair", "fair"

    @staticmethod
    @inline
    def derivatives(margin: Vector, y: Vector, setting: float, kink_width: float) -> Pair:
        hessian = 1.0 / (abs(margin - y) + 1.0)
        return (margin - y) * hessian, hessian
"""


def python(project, *arguments, simulated=False):
    environment = os.environ | {
        "PYTHONPATH": str(project),
        "NUMBA_CACHE_DIR": str(project / "cache"),
        "NUMBA_ENABLE_CUDASIM": str(int(simulated)),
        "FOLDWISE_LAUNCHES": str(project / "launches"),
    }
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = tmp_path_factory.mktemp("extended")
    for folder in "boosting", "competitions", "conf", "features", "pipeline", "tests/boosting":
        shutil.copytree(ROOT / folder, project / folder, ignore=shutil.ignore_patterns("__pyc*"))
    shutil.copy(ROOT / "pyproject.toml", project)
    shutil.copy(HERE / "extended.py", project / "tests/boosting/cuda")  # For its conftest.py.
    for package, entry in ("metrics", METRICS), ("objectives", OBJECTIVE):
        with (project / "boosting" / package / "regression.py").open("a") as file:
            file.write(entry)
    return project


def test_new_entries_work_everywhere(project, tmp_path):
    chosen = [] if HAS_CUDA else ["-k", "not gpu"]
    python(project, "-m", "pytest", "tests/boosting/cuda/extended.py", *chosen, simulated=HAS_CUDA)
    if HAS_CUDA:
        script, kernels = (
            "tests/boosting/cuda/compile_launches.py",
            ["fill_gradients", "score_rows"],
        )
        python(project, script, project / "launches", tmp_path, *kernels)
        assert {path.name.partition(".")[0] for path in tmp_path.glob("*.ptx")} == set(kernels)
