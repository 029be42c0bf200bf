"""Stored kernels follow every source file, in a small copy of the package."""

import os
import shutil
import subprocess
import sys

from boosting.jit import compiler

PLAIN = """
from collections import namedtuple

{name} = Box = namedtuple("{name}", "x")
STEP = {step}
"""
KERNEL = """
from boosting.jit.compiler import kernel
from boosting.plain import STEP, Box

@kernel
def advance(box):
    return box.x + STEP

print(advance(Box(10)), "compiled" if advance.stats.cache_misses else "loaded")
"""


def test_an_edit_to_a_plain_module_renews_the_kernels(tmp_path):
    package = tmp_path / "boosting"
    shutil.copytree(os.path.dirname(compiler.__file__), package / "jit")
    (package / "__init__.py").touch()
    (package / "main.py").write_text(KERNEL)

    def run(name, step):
        (package / "plain.py").write_text(PLAIN.format(name=name, step=step))
        environment = os.environ | {"PYTHONPATH": tmp_path, "NUMBA_CACHE_DIR": tmp_path / "cache"}
        command = [sys.executable, "-B", "-c", "import boosting.main"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert run("Old", 1) == "11 compiled"
    assert run("Old", 1) == "11 loaded"
    assert run("Old", 2) == "12 compiled"
    assert run("New", 2) == "12 compiled"  # The stored index names a class that is gone.
