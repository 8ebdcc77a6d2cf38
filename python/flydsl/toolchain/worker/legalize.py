"""Rewrites the operations that the provider would compile wrongly, or die of, into ones that it compiles well.

Visiting an operation from Python is slow, so the module's text decides first which rules can apply at all.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flydsl._mlir import ir
from flydsl.toolchain.wire import Chip
from flydsl.toolchain.worker import arithmetic, floats, launch, memory, vectors
from flydsl.toolchain.worker.building import Refusal, Replacement, find, rewrite

NARROW_FLOAT = r"f[468]E\d"
ROUNDING_MODE = "|".join(("roundingmode", *floats.ROUNDING_MODES))
NAN_KEEPING = "maximumf|minimumf"

# What to do in place of the operations that have no lowering.
CURES = {
    "cf.assert": "Use Python's `assert` statement.",
    "gpu.cluster_block_id": "Use the `rocdl.cluster` operations.",
    "gpu.cluster_dim": "Use the `rocdl.cluster` operations.",
    "gpu.cluster_id": "Use the `rocdl.cluster` operations.",
    "gpu.rotate": "Use `gpu.shuffle`.",
    "gpu.subgroup_reduce": "Combine the lanes with `gpu.shuffle`.",
    "memref.alloc": "A kernel has no heap. Use `memref.alloca`, or a global in LDS.",
    "vector.contract": "Use a matrix instruction, or `vector.fma` and `vector.reduction`.",
}


class Rule(NamedTuple):
    """How some operations are rewritten."""

    operations: Sequence[str]  # a name that ends in a dot stands for a whole dialect
    apply: Callable[[ir.Operation, Chip], Replacement]
    only_with: str = ""  # patterns, parted by `|`; the rule changes nothing in a module whose text has none


def _refuse(operation: ir.Operation, chip: Chip) -> None:
    raise Refusal(operation, f"`{operation.name}` is not supported. {CURES[operation.name]}")


_ROUNDED = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf", "math.fma")
_ACCESSES = (
    "memref.load",
    "memref.store",
    "vector.load",
    "vector.store",
    "vector.transfer_read",
    "vector.transfer_write",
)

# A stage may build operations that a later one rewrites. Each stage that can apply costs one walk.
STAGES = (
    (
        Rule(("arith.", "math.", "vector.fma", "vector.reduction"), arithmetic.narrow_arithmetic, NARROW_FLOAT),
        Rule(("llvm.alloca", "llvm.getelementptr", "llvm.mlir.global"), memory.element_type, NARROW_FLOAT),
    ),
    (
        Rule(tuple(CURES), _refuse),
        Rule(("gpu.all_reduce",), launch.block_reduction, NAN_KEEPING),
        Rule(("gpu.shuffle",), launch.shuffle),
        Rule(("gpu.num_subgroups",), launch.wave_count),
        Rule(tuple(launch.HIDDEN_SIZES), launch.size),
        Rule(arithmetic.CONVERSIONS, arithmetic.conversion, f"{NARROW_FLOAT}|{ROUNDING_MODE}"),
        Rule(("arith.fptosi", "arith.fptoui"), arithmetic.to_integer),
        Rule(arithmetic.SCALED_CONVERSIONS, arithmetic.scaled_conversion),
        Rule(_ROUNDED, arithmetic.rounded_arithmetic, ROUNDING_MODE),
        Rule(("arith.maximumf", "arith.minimumf"), arithmetic.extremum),
        Rule(("vector.reduction",), arithmetic.extremum_reduction, NAN_KEEPING),
        Rule(("math.exp", "math.log"), arithmetic.bf16_function, "bf16"),
        Rule(arithmetic.ON_SIGN_BITS, arithmetic.pair_of_words, arithmetic.SIGN_MASKS),
        Rule(("math.clampf",), arithmetic.clamp),
        Rule(("math.ipowi",), arithmetic.integer_power),
        Rule(("math.sincos",), arithmetic.sine_and_cosine),
        Rule(tuple(arithmetic.FLOAT_CLASSES), arithmetic.float_class),
        Rule(arithmetic.SIMPLE_FUNCTIONS, arithmetic.simple_function),
        Rule(("llvm.load",), memory.narrow_load, NARROW_FLOAT),
        Rule(("llvm.store",), memory.narrow_store, NARROW_FLOAT),
        Rule(("llvm.alloca",), memory.stack_pointer, memory.OTHER_STACK_POINTER),
        Rule(("memref.alloca",), memory.stack_memref),
        Rule(_ACCESSES, memory.sub_byte_access, memory.SUB_BYTE_MEMREF),
        Rule(("llvm.atomicrmw",), memory.unsafe_atomic, memory.UNSAFE_ATOMICS),
    ),
)


def applicable(text: str) -> list[dict[str, Rule]]:
    """Return the stages that a module needs, each as its rules by operation."""

    @functools.cache
    def holds(patterns: str) -> bool:
        return any(re.search(pattern, text) for pattern in patterns.split("|"))  # many times faster than one search

    words = set(re.findall(r"\.([a-z]\w*)", text))  # one pass, which rules most names out

    def mentions(name: str) -> bool:
        if name.endswith("."):
            return name in text
        return name.rpartition(".")[2] in words and holds(re.escape(name) + r"(?![\w.])")

    stages = [
        {name: rule for rule in stage for name in rule.operations if mentions(name) and holds(rule.only_with)}
        for stage in STAGES
    ]
    return [rules for rules in stages if rules]


def _run_stage(gpu_module: ir.Operation, rules: dict[str, Rule], chip: Chip) -> None:
    @functools.cache
    def rule_for(name: str) -> Rule | None:
        return rules.get(name) or rules.get(name[: name.index(".") + 1])

    for operation in find(gpu_module, lambda operation: rule_for(operation.name)):
        if rule := rule_for(operation.name):
            rewrite(operation, lambda operation: rule.apply(operation, chip))


def legalize(gpu_module: ir.Operation, text: str, chip: Chip) -> None:
    """Apply the rules to a module, whose source is `text`."""
    if vectors.IN_TEXT.search(text):
        vectors.flatten(gpu_module)
        text = str(gpu_module)
    for rules in applicable(text):
        _run_stage(gpu_module, rules, chip)
