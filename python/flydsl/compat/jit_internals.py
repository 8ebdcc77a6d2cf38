"""The parts of upstream's JIT that programs call, or wrap so as to hear of each compile."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import cast

from flydsl._mlir import ir
from flydsl.compiler.artifact import MlirCompiler  # noqa: F401
from flydsl.compiler.context import CompilationContext
from flydsl.compiler.parameters import LANGUAGE_DTYPES
from flydsl.errors import CompileError as DSLCompileError  # noqa: F401
from flydsl.runtime.abi import ELEMENTS

# Upstream hashes the files in these folders. Here the key is the traced code itself, so the list is never read.
EXTRA_SOURCE_DIRS: list[str] = []


def _infer_kernel_names_from_asm(asm: str) -> list[str]:
    return re.findall(r'gpu\.func @"?([^\s"(]+)', asm)


@contextmanager
def llvm_options(opts: Mapping[str, object]) -> Iterator[None]:
    """Add to the hint `llvm_options` of the launchers that are called in the block."""
    outer = cast("Mapping[str, object]", CompilationContext.get_compile_hints().get("llvm_options", {}))
    with CompilationContext.compile_hints({"llvm_options": {**outer, **opts}}):
        yield


def resolve_signature(func: Callable[..., object]) -> inspect.Signature:
    """A function's signature, with annotations that are text evaluated if they can be."""
    try:
        return inspect.signature(func, eval_str=True)
    except NameError:
        return inspect.signature(func)


def torch_dtype_to_mlir_type(dtype: object) -> ir.Type:
    """The type of the elements that a launcher sees in a tensor of this dtype."""
    if (name := str(dtype).removeprefix("torch.")) not in ELEMENTS:
        raise TypeError(f"the dtype {dtype} is not supported. Use one of: {', '.join(ELEMENTS)}.")
    return LANGUAGE_DTYPES[ELEMENTS[name]].ir_type
