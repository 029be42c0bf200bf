"""The few of Numba's passes that kernels need, from bytecode to machine code.

Left out are those for closures, `with`, `raise`, array expressions and reference counts, and the
pruning of dead branches: both sides of an `if` must be valid for the types at hand.
"""

from typing import Any

from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import PassManager

from boosting.jit.contexts import quick_contexts

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Library(codegen.JITCodeLibrary):
    """Optimised once, as a whole. Numba's two earlier rounds serve to remove reference counts."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        builder = self._codegen._pass_builder(opt=2)  # Level 3 takes longer, and gains nothing.
        builder.getModulePassManager().run(self._final_module, builder)


class _HelperLibrary(_Library):
    """IR for a kernel to link. Numba would link, optimise and assemble at each level of calls."""

    def finalize(self) -> None:
        self._finalized = True


class _KernelLibrary(_Library):
    def finalize(self) -> None:
        # The linker takes only what is already called, so each caller precedes its callees.
        self._linking_libraries = list(reversed(_callees_first(self, {})))
        super().finalize()


def _callees_first(caller: Any, found: dict[Any, None]) -> dict[Any, None]:
    for callee in caller._linking_libraries:
        if callee not in found and isinstance(callee, _HelperLibrary):
            _callees_first(callee, found)
        found[callee] = None
    return found


class LeanCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> Any:
        state = self.state
        state.typingctx, state.targetctx = quick_contexts(state.typingctx, state.targetctx)
        kind = _HelperLibrary if state.flags.no_compile else _KernelLibrary
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        passes = PassManager("lean")
        for each in _PASSES:
            passes.add_pass(each, each.name())
        passes.finalize()
        return [passes]
