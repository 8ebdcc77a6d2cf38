"""Kernels and launchers. By convention it is imported as `flyc`."""

from flydsl.compat import moved as _moved
from flydsl.utils.collector import collector_paused as _collector_paused

with _collector_paused():
    from flydsl.compiler import head_start as _head_start

    _head_start.for_importer()

    from flydsl.compiler import protocol as protocol
    from flydsl.compiler.backends import BaseBackend, GPUTarget, compile_backend_name, get_backend, register_backend
    from flydsl.compiler.jit_argument import JitArgumentRegistry, from_c_void_p, from_dlpack, from_torch_tensor
    from flydsl.compiler.jit_function import CompiledFunction, compile, jit
    from flydsl.compiler.kernel_function import kernel

_moved.offer_in(__name__)

__all__ = [
    "BaseBackend", "CompiledFunction", "GPUTarget", "JitArgumentRegistry", "compile", "compile_backend_name",
    "from_c_void_p", "from_dlpack", "from_torch_tensor", "get_backend", "jit", "kernel", "register_backend",
]  # fmt: skip
