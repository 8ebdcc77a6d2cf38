"""Sends calls with "cuda" tensors to the kernels that `torch.library` has for CUDA.

The kernels stay where they were registered, and torch's dispatcher chooses among them by its own rules. But it reads
the backend from the tensors, which are the CPU's. So an operator that has a kernel in Python gets two more, which
correct the dispatch keys: one above autocast and autograd, and one just above the backends.
"""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch._library.utils import lookup_op

from flydsl.emulate import products, tensors
from flydsl.emulate.tensors import Tensor, call

_TOP_NAME = "TESTING_ONLY_GenericMode"  # a key that torch leaves to others
_TOP = torch._C._dispatch_key_parse(_TOP_NAME)
_CUDA_KEYS = ("CUDA", "AutogradCUDA", "AutocastCUDA")
_BACKEND_KEYS = ("CUDA", "CPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd", "")
_ANY_DEVICE_KEYS = ("Autograd", *_BACKEND_KEYS[2:])
# A GPU build of torch replaces some of its own CUDA kernels from this module. Those need a real GPU, so they are taken
# off the books, where they would pass for the program's.
_ROUTERS = "torch._native.registry"

_impl = torch.library.Library.impl
_fallbacks = torch.library.Library("_", "IMPL")
_libraries: dict[tuple[str, str], torch.library.Library] = {}  # of our kernels, by operator and key


def _entry(name: str, key: str) -> str:
    return f"{name.replace('::', '/')}/{key}"


def _has_python_kernel(name: str, *keys: str) -> bool:
    return any(_entry(name, key) in torch.library._impls for key in keys)


def _redispatch(name: str, keys: DispatchKeySet, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    operator = lookup_op(name)
    if torch._C._should_allow_numbers_as_tensors(operator._opname) and len(args) == 2:
        args = _numbers_as_tensors(operator, *args)
    return operator.redispatch(keys, *args, **kwargs)


def _numbers_as_tensors(operator: torch._ops.OpOverload, *args: object) -> tuple[object, ...]:
    """In `x + 2`, a Python kernel is given 2, which the dispatcher does not take back."""

    def convert(value: object, other: object, parameter: torch.Argument) -> object:
        if isinstance(value, Tensor) or not isinstance(parameter.type, torch.TensorType):
            return value
        exact = torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
        dtype = torch.result_type(value, other)
        return exact if torch.result_type(exact, other) == dtype else exact.to(dtype)

    with tensors.unpretended():
        return tuple(map(convert, args, args[::-1], operator._schema.arguments))


def _run_as_the_program(
    name: str, keys: DispatchKeySet, gpu: torch.device | None, args: tuple[object, ...], kwargs: dict[str, object]
) -> object:
    if gpu and call.gpu:
        tensors.adopt((args, kwargs), gpu)
    with tensors.as_the_program():
        return _redispatch(name, keys, args, kwargs)


def _gpu(keys: DispatchKeySet, args: object) -> torch.device | None:
    return (tensors.gpu_of(args) or call.gpu) if keys.has(DispatchKey.CPU) else None


def _at_the_top(name: str, keys: DispatchKeySet, /, *args: object, **kwargs: object) -> object:
    keys, gpu = keys.remove(_TOP), _gpu(keys, (args, kwargs))
    if not gpu:
        keys = keys.remove(DispatchKey.AutocastCUDA)
    elif _has_python_kernel(name, "CUDA", "AutogradCUDA"):
        keys = keys.add(DispatchKey.CUDA)  # of two backends, the dispatcher takes this one
    if name.startswith("aten::") and not (gpu and _has_python_kernel(name, *_CUDA_KEYS)):
        return _redispatch(name, keys, args, kwargs)
    return _run_as_the_program(name, keys, gpu, args, kwargs)


def _at_the_backend(name: str, keys: DispatchKeySet, /, *args: object, **kwargs: object) -> object:
    keys, gpu = keys.remove(DispatchKey.BackendSelect), _gpu(keys, (args, kwargs))
    is_dense = keys.highestPriorityTypeId() in (DispatchKey.CPU, DispatchKey.CUDA)
    if gpu and is_dense:
        keys = DispatchKeySet(DispatchKey.CUDA if _has_python_kernel(name, "CUDA") else DispatchKey.CPU)
    if _has_python_kernel(name, *_BACKEND_KEYS):
        return _run_as_the_program(name, keys, gpu, args, kwargs)
    with tensors.unpretended():
        if gpu and is_dense and products.is_narrow(name, args):
            result = products.run_widened(lookup_op(name), args, kwargs)
        else:
            result = _redispatch(name, keys, args, kwargs)
    if gpu and not call.gpu:  # the program's kernel has redispatched, which no mode sees
        tensors.adopt(result, gpu)
    return result


def runs_python(operator: torch._ops.OpOverload) -> bool:
    """Whether Python code is what runs for "cuda" tensors, below autograd."""
    name = operator.name()
    return (name, "BackendSelect") in _libraries and _has_python_kernel(name, *_BACKEND_KEYS)


def run_kernel(operator: torch._ops.OpOverload, /, *args: object, **kwargs: object) -> object:
    """Run that code."""
    return _at_the_backend(operator.name(), DispatchKeySet(DispatchKey.CPU), *args, **kwargs)


def register_ours(name: str, key: str, kernel: Callable[..., object]) -> None:
    """Register `kernel(name, keys, ...)` once, and off torch's books: the program may register one of its own."""
    if (name, key) not in _libraries:
        library = _libraries[name, key] = torch.library.Library(name.partition("::")[0], "IMPL")
        _impl(library, name, functools.partial(kernel, name), key, with_keyset=True)
        torch.library._impls.discard(_entry(name, key))


def _notice(name: str, key: str) -> None:
    is_torchs = name.startswith(("aten::", "prims::"))
    if key not in _CUDA_KEYS and (is_torchs or key not in _ANY_DEVICE_KEYS):
        return
    # The dispatcher finds the backend of a factory, such as `empty`, by a kernel of its own in our lower place.
    is_factory = (name, "BackendSelect") not in _libraries and _selects_its_backend(name)
    if is_factory and is_torchs:
        warnings.warn(f"`flydsl emulate` cannot replace a factory: {name} will not use its {key} kernel.", stacklevel=3)
        return
    register_ours(name, _TOP_NAME, _at_the_top)
    if not is_factory:
        register_ours(name, "BackendSelect", _at_the_backend)


def _selects_its_backend(name: str) -> bool:
    try:
        schema = lookup_op(name)._schema
    except AttributeError:  # a kernel may come before its operator's definition
        return False
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key(name, "BackendSelect")
    return bool(has_kernel or not any("Tensor" in str(each.type) for each in schema.arguments))


def _register(
    library: torch.library.Library,
    op_name: str | torch._ops.OpOverload,
    fn: Callable[..., object],
    dispatch_key: str = "",
    **options: bool,
) -> None:
    _impl(library, op_name, fn, dispatch_key, **options)
    if getattr(fn, "__module__", None) == _ROUTERS:
        torch.library._impls.difference_update(library._op_impls)
    elif fn is not torch.library.fallthrough_kernel:
        name = op_name if isinstance(op_name, str) else op_name.name()
        _notice(f"{library.ns}::{name.rpartition('::')[2]}", dispatch_key or library.dispatch_key)


def _decomposing_unseen(decompose: Callable[..., object]) -> Callable[..., object]:
    """Through a mode, `decompose` turns into a plain call, and a kernel that falls back on it would call itself."""

    def run(operator: torch._ops.OpOverload, /, *args: object, **kwargs: object) -> object:
        with tensors.unpretended():
            return tensors.run(functools.partial(decompose, operator), args, kwargs)

    return run


def enter_thread() -> None:
    """Give this thread's calls the keys that a GPU's tensors would bring."""
    for key in (_TOP, DispatchKey.AutocastCUDA):
        torch._C._dispatch_tls_set_dispatch_key_included(key, True)


def install() -> None:
    """Register our kernels with torch's dispatcher."""
    _fallbacks.fallback(torch.library.fallthrough_kernel, _TOP_NAME)
    for library in getattr(sys.modules.get(_ROUTERS), "_aten_override_libs", {}).values():
        torch.library._impls.difference_update(library._op_impls)
    for name in products.NAMES:
        register_ours(name, "BackendSelect", _at_the_backend)
    torch.library.Library.impl = _register
    torch._ops.OpOverload.decompose = _decomposing_unseen(torch._ops.OpOverload.decompose)
    enter_thread()
