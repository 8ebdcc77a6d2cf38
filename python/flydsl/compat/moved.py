"""Names that upstream has, or had, in other modules than ours."""

from __future__ import annotations

import functools
import importlib
import sys

_ARITH = "_to_raw andi constant index int_to_fp shli sitofp trunc_f unwrap xori"
_CONVERSIONS = "arith_const element_type fp_to_fp fp_to_int int_to_fp int_to_int is_float_type"
_PROMOTION = (
    "DTYPES as_dtype common_type converted dtype_of_value holding_dtype known_integer literal_dtype operand_type "
    "scalar_dtype screened"
)

# By the module that is asked: the modules that answer, each with its names. `theirs=ours` is a name that differs.
_MOVED: dict[str, dict[str, str]] = {
    "expr": {
        "expr.arith": _ARITH,
        "expr.gpu": "block_id lds_space smem_space thread_id",
        "compat.arith": "default_f8_type",
        "compat.moved": "range=_range",
    },
    "expr.typing": {
        "compat.arith": f"_to_raw default_f8_type {_CONVERSIONS}",
        "expr.enum": "address_space_from_attr",
        "compat.device": "get_rocm_arch",
        "_mlir": "ir",
    },
    "expr.numeric": {"compat.arith": f"_to_raw {_CONVERSIONS}", "expr.values.numeric": _PROMOTION},
    "expr.derived": {},
    "expr.gpu": {},
    "expr.primitive": {},
    "expr.struct": {},
    "compiler.jit_argument": {
        "compiler.jit_argument": (
            "DLTensorJitArg=DynamicTensorArgument MemRefJitArg=TensorArgument PointerJitArg=TypedPointerArgument "
            "TorchTensorJitArg=DynamicTensorArgument"
        ),
        "compat.jit_internals": "resolve_signature torch_dtype_to_mlir_type",
        "compiler.protocol": "DslType JitArgument",
    },
    "compiler.jit_function": {
        "compat.jit_internals": "EXTRA_SOURCE_DIRS MlirCompiler _infer_kernel_names_from_asm",
        "compiler.kernel_function": "CompilationContext KernelFunction",
    },
}
_range = range


def find(module: str, name: str) -> object:
    """Act as a module's `__getattr__`. Upstream's modules import each other, so those of `fx` have all of its names."""
    for home, names in _MOVED[module.removeprefix("flydsl.")].items():
        for theirs, _, ours in (each.partition("=") for each in names.split()):
            if theirs == name:
                return getattr(importlib.import_module(f"flydsl.{home}"), ours or theirs)
    language = vars(sys.modules["flydsl.expr"]) if module.startswith("flydsl.expr.") else {}
    if name.startswith("_") or name not in language:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return language[name]


def offer_in(package: str) -> None:
    """Let the modules of a package, which must be loaded, answer for their names above."""
    for module in (f"flydsl.{each}" for each in _MOVED):
        if module.startswith(f"{package}."):
            vars(sys.modules[module])["__getattr__"] = functools.partial(find, module)
