"""How numba links a kernel with its parts."""

from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):
    """Numba copies a callee into its caller and optimises it there, so once is enough.

    Copies can differ in their rounding. Each kernel keeps its own, not the first to be loaded.
    """

    is_part, unrolls = False, True

    def _optimize_final_module(self) -> None:
        if not self.is_part:
            _relink(self._final_module, "linkonce_odr", "internal")
            if self.unrolls:
                super()._optimize_final_module()
            else:
                _optimise_rolled(self._final_module, self._codegen._tm)
            return
        self._shared_module = self._final_module.clone()
        _relink(self._shared_module, "external", "linkonce_odr")
        for linkage in "external", "linkonce_odr":
            _relink(self._final_module, linkage, "available_externally")  # so no machine code


def _optimise_rolled(module: Any, machine: Any) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.loop_unrolling = True, False
    builder = llvm.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    passes.add_refprune_pass()
    passes.run(module, builder)


def _relink(module: Any, old: str, new: str) -> None:
    for function in module.functions:
        mangled = function.name.startswith("_ZN")  # not numba's own reference counting
        if mangled and not function.is_declaration and function.linkage.name == old:
            function.linkage = new


class OncePerCaller(Compiler):
    unrolls = True

    def compile_extra(self, func: Any) -> Any:
        self.state.library = library = _Library(self.state.targetctx.codegen(), func.__qualname__)
        library.is_part = self.state.flags.no_cpython_wrapper
        library.unrolls = self.unrolls
        library.enable_object_caching()
        return super().compile_extra(func)


class Rolled(OncePerCaller):
    """Unrolls no loops. A large kernel whose loops are over lanes compiles a fifth sooner."""

    unrolls = False
