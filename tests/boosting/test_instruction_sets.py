"""Models are the same bits on every instruction set, and ARM's code is vectorised too."""

import hashlib
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import llvmlite.binding as llvm
import pytest

from boosting.boosters.fused import make_rounds
from boosting.jit import compiler, instruction_sets
from tests.boosting.test_shortcuts import OBJECTIVES, grown, table

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it compiles for x86")


def digest():
    X, found = table(0, 9000)[0], hashlib.sha256()
    for objective in OBJECTIVES:
        model = grown(objective, 0, 9000, max_depth=7, subsample=0.8)
        found.update(model.dump().encode() + model.predict(X, output_margin=True).tobytes())
    return found.hexdigest()


def linked(library):
    module, libraries = llvm.parse_assembly(""), [library]
    for each in libraries:
        helpers = {other for other in each._linking_libraries if type(other) is type(library)}
        libraries += helpers - set(libraries)
        part = llvm.parse_assembly(str(each._final_module))
        for function in part.functions:
            if not function.is_declaration and not function.name.startswith("entry."):
                function.linkage = "weak_odr"  # So that each is kept, even where it is inlined.
        module.link_in(part)
    return module


def arm_functions():
    """The assembly of the kernel that grows trees."""
    grown(OBJECTIVES[0], 0, 100)
    compiler.compile_helper.cache_clear()
    with (
        mock.patch.object(instruction_sets, "FEATURES", {"+neon"}),
        mock.patch.object(platform, "machine", lambda: "aarch64"),
    ):
        compiled = compiler.compile_helper(make_rounds.py_func, make_rounds.signatures[0], False)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module = linked(compiled.library)
    module.triple = "aarch64-unknown-linux-gnu"
    machine = llvm.Target.from_triple(module.triple).create_target_machine(features="+neon", opt=2)
    module.data_layout = str(machine.target_data)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
    builder.getModulePassManager().run(module, builder)
    return machine.emit_assembly(module)


def in_new_process(function, cpu, features):
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    code = f"from tests.boosting.test_instruction_sets import *; print({function.__name__}())"
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, cwd=ROOT, env=environment, text=True).strip()


def test_a_model_is_the_same_bits_without_vector_extensions():
    assert in_new_process(digest, "generic", "") == digest()


@pytest.mark.skipif("+avx512f" not in instruction_sets.FEATURES, reason="this is AVX2 at best")
def test_a_model_is_the_same_bits_with_avx2():
    assert in_new_process(digest, "x86-64-v3", "+avx2,+fma,+bmi,+bmi2") == digest()


def test_arm_code_uses_neon():
    functions = re.split(r"(?m)^(?=_ZN\w+:)", in_new_process(arm_functions, "generic", ""))
    wanted = {
        "search_numeric": r"fdiv\s+v\d+\.4s",
        "_partition_levels": r"tbl\s+v\d+\.16b",
        "9partition": r"cmh[is]\s+v\d+\.16b",
        "round_rows": r"frintz\s+v\d+\.4s",
        "compact_group": r"umin\s+v\d+\.8b",
    }
    for name, instruction in wanted.items():
        own = [text for text in functions if name in text.partition(":")[0]]
        assert any(re.search(instruction, text) for text in own), name
