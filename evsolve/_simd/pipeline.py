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
    """The code of a kernel, which is linked with all its routines and then optimised once."""

    def finalize(self) -> None:
        """Link the routines into the kernel alone, not at each level of calls."""
        reached = []
        for library in self._linking_libraries:
            reached.append(library)
            reached.extend(getattr(library, "called", ()))
        # Keep the last mention of each: a routine must come after all its callers, or LLVM drops it.
        self.called: list[Any] = list(dict.fromkeys(reached[::-1]))[::-1]
        self._linking_libraries: list[Any] = [] if isinstance(self, _RoutineLibrary) else self.called
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        """Skip numba's optimisation of single functions."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Loops are vectorised by hand, and unrolling short ones only swells them.
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = False
        options.slp_vectorization = False
        options.loop_unrolling = False
        builder = binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _RoutineLibrary(_KernelLibrary):
    """The code of a routine, which is neither optimised nor turned into machine code."""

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
        """Return a dummy once the code is complete: numba would write into machine code that is not there."""
        if self._finalized:
            return SimpleNamespace(set_env=lambda *_: None)
        return self._codegen


class KernelCompiler(Compiler):
    """numba's compiler without its idle passes, building a `_KernelLibrary`."""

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
    """The same compiler, building a `_RoutineLibrary`."""

    library_class = _RoutineLibrary
