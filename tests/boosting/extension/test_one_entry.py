"""A metric or an objective is one entry. A copy of the project gets those of CONTRIBUTING.md."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.test_docs import blocks

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
HAS_CUDA = bool(find_spec("numba_cuda"))

MORE_METRICS = """
def _asinh(y: Values, p: Values, _: float) -> Values:
    return abs(np.arcsinh(y - p))  # Not among the functions that a GPU has.


METRICS += (
    _metric("asinh", RowMean(_asinh)),
    _metric("correlation", lambda truth, p: np.corrcoef(truth.y, p)[0, 1], maximize=True),
)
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
    examples = [(title, text) for _, title, text, _ in blocks(ROOT / "CONTRIBUTING.md") if title]
    for path, entry in *examples, ("boosting/metrics/regression.py", MORE_METRICS):
        with (project / path).open("a") as file:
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
