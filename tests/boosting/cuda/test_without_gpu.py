"""The simulator runs the kernels but checks no types; the compiler does the opposite."""

import logging
import os
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import boosting
import boosting.cuda

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
X, y = np.arange(20.0).reshape(10, 2), np.arange(10.0)
needs_extra = pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs the cuda extra")


def python(*arguments, **variables):
    environment = os.environ | {"PYTHONPATH": ROOT, "NUMBA_ENABLE_CUDASIM": "0"} | variables
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    launches = tmp_path_factory.mktemp("simulation") / "launches"
    variables = {"NUMBA_ENABLE_CUDASIM": "1", "FOLDWISE_LAUNCHES": launches}
    return *python("-m", "pytest", "-q", HERE / "on_device.py", **variables), launches


@needs_extra
def test_simulated_kernels_grow_the_trees_of_the_cpu(simulation):
    status, output, _ = simulation
    assert status == 0, output


@needs_extra
def test_every_kernel_compiles_as_it_is_launched(simulation, tmp_path):
    from boosting.cuda.simt import Kernel

    script = HERE / "compile_launches.py"
    status, output = python(script, simulation[2], tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache")
    assert status == 0, output
    modules = pkgutil.iter_modules(boosting.cuda.__path__, "boosting.cuda.")
    members = [each for module in modules for each in vars(import_module(module.name)).values()]
    for kernel in {each for each in members if isinstance(each, Kernel)}:
        name = kernel.function.__name__
        assert kernel.shared_bytes <= 48 * 1024 and kernel.threads <= 1024
        for target in "sm_60", "sm_75", "sm_90":
            codes = [path.read_text() for path in tmp_path.glob(f"{name}.*.{target}.ptx")]
            assert codes, f"No simulated test launches {name}"
            for code in codes:
                assert f".target {target}" in code
                assert "mul.f64" not in code and "mul.f32" not in code  # These two may be fused.
                # For sm_60, NVVM makes this of a signed shift and a mask, and so loses the sign.
                for width, start, length in re.findall(r"bfe\.u(\d+).*, (\d+), (\d+);", code):
                    assert int(start) + int(length) <= int(width), f"{name} reads past the sign"
                # Only the exponentials and logarithms of NVIDIA's library are, on purpose.
                assert "fma." not in code or name in ("score_rows", "count_beaten", "pair_rows")
                assert "atom.shared.add.u32" in code or name != "build_histograms"


@needs_extra
def test_no_gpu_is_an_error():
    code = "import boosting; boosting.train({'device': 'cuda'}, [[0], [1]], [0, 1])"
    _, output = python("-c", code, CUDA_VISIBLE_DEVICES="")
    assert "ValueError: device=cuda found no NVIDIA GPU" in output


def test_no_extra_is_an_error(monkeypatch):
    model = boosting.train({}, X, y)
    monkeypatch.setattr("boosting.cuda.availability.find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"\.\[cuda\]"):
        boosting.train({"device": "cuda"}, X, y)
    with pytest.raises(ValueError, match=r"\.\[cuda\]"):
        model.predict(X, device="cuda")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("booster", "gblinear"),
        ("tree_method", "approx"),
        ("grow_policy", "lossguide"),
        ("grow_policy", "symmetric"),
        ("extra_trees", True),
        ("min_child_samples", 5),
        ("cat_smooth", 5),
        ("max_leaves", 8),
        ("max_depth", 0),
        ("objective", lambda y, margin: (margin - y, np.ones(len(y)))),
    ],
)
def test_a_setting_of_the_cpu_is_an_error(key, value):
    with pytest.raises(ValueError, match=f"device=cuda cannot train with .*{key}"):
        boosting.cv({"device": "cuda", key: value}, X, y)


def test_auto_says_that_it_chose_the_cpu(caplog):
    with caplog.at_level(logging.INFO, "boosting"):
        boosting.train({}, X, y)
    assert "device=auto chose the CPU" in caplog.text
