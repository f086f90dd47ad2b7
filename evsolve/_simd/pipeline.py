"""A shorter way through LLVM, which spares most of the first run's compilation.

numba optimises every function and emits its machine code, then does both again inside each caller. Here
routines stay intermediate code, and a kernel is optimised once. This rests on numba's internals, which is
why jit.py imports it only for the releases that it was tested with.
"""

import gc
from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# They serve array expressions and closures, of which kernels have none.
_IDLE_PASSES = {"NopythonRewrites", "InlineClosureLikes", "InlineOverloads"}


class _KernelLibrary(JITCodeLibrary):
    def finalize(self) -> None:
        """Routines are linked here alone, not at each level of calls; callers first, or LLVM drops them."""
        self.called: list[Any] = []
        for library in self._linking_libraries:
            self.called += [library, *getattr(library, "called", ())]
        self.called = list(dict.fromkeys(self.called[::-1]))[::-1]
        self._linking_libraries: list[Any] = [] if isinstance(self, _RoutineLibrary) else self.called
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Loops are vectorised by hand, and unrolling short ones only swells them.
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.loop_unrolling = options.slp_vectorization = False
        builder = binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _RoutineLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """Once the code is complete, numba would write into its machine code, of which there is none."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class KernelCompiler(Compiler):
    library_class = _KernelLibrary

    def define_pipelines(self) -> Any:
        (passes,) = super().define_pipelines()
        passes.passes = [each for each in passes.passes if each[0].__name__ not in _IDLE_PASSES]
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # the compiler makes millions of objects, and scanning them is a fifth of its time
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class RoutineCompiler(KernelCompiler):
    library_class = _RoutineLibrary
