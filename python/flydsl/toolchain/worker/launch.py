"""Rules for the operations that ask about the launch, or combine its threads."""

from __future__ import annotations

import re

from flydsl._mlir import ir
from flydsl.toolchain.wire import Chip
from flydsl.toolchain.worker.building import Refusal, attribute, binary, emit, enclosing_function, find, intrinsic

AXES = "xyz"

# Where code object v5 keeps each size among the hidden arguments: the type, and the index of x in elements of it.
HIDDEN_SIZES = {"gpu.grid_dim": ("i32", 0, "known_grid_size"), "gpu.block_dim": ("i16", 6, "known_block_size")}


def _size(name: str, axis: int, function: ir.Operation) -> ir.Value:
    kind, first, known_as = HIDDEN_SIZES[name]
    if (known := attribute(function, known_as)) is not None:
        return emit("arith.constant", "index", value=f"{known[axis]} : index")
    hidden = intrinsic("llvm.amdgcn.implicitarg.ptr", "!llvm.ptr<4>")
    address = emit(
        "llvm.getelementptr", hidden.type, hidden, elem_type=kind, rawConstantIndices=f"array<i32: {first + axis}>"
    )
    return emit("arith.index_castui", "index", emit("llvm.load", kind, address))


def size(operation: ir.Operation, chip: Chip) -> ir.Value:
    """The provider would link a device library for this one load, which takes longer than a small kernel does."""
    axis = AXES.index(str(operation.attributes["dimension"])[-2])
    return _size(operation.name, axis, enclosing_function(operation))


def wave_count(operation: ir.Operation, chip: Chip) -> ir.Value:
    """The waves of a block, from its sizes."""
    x, y, z = (_size("gpu.block_dim", axis, enclosing_function(operation)) for axis in range(3))
    return binary("divui", binary("addi", binary("muli", binary("muli", x, y), z), chip.wave_size - 1), chip.wave_size)


def block_reduction(operation: ir.Operation, chip: Chip) -> None:
    """Refuse the reductions that the provider gets wrong."""
    if re.search("maximumf|minimumf", str(attribute(operation, "op"))):
        raise Refusal(operation, "`gpu.all_reduce` would drop a NaN. Use `maxnumf` or `minnumf`, or `gpu.shuffle`.")


def _known(value: ir.Value) -> int:
    """The value of a constant, or 0 for one that only the run will tell."""
    owner = getattr(value.owner, "operation", None)
    return owner.attributes["value"].value if owner and owner.name in ("arith.constant", "llvm.mlir.constant") else 0


def shuffle(operation: ir.Operation, chip: Chip) -> None:
    """The hardware would take the lane's number modulo the wave's size."""
    offset, width = map(_known, operation.operands[1:])
    if chip.wave_size <= offset < width:
        raise Refusal(
            operation,
            f"this shuffle by {offset} in a group of {width} lanes leaves the wave, which has {chip.wave_size}. Call "
            "`get_warp_size()` inside the kernel: on import it answers for the first GPU, not for the one of the call.",
        )


def correct_lane_range(module: ir.Operation, text: str) -> None:
    """The lowering promises that the low half of a lane's number is under 32. In a wave of 64 it reaches 32, and
    LLVM would conclude that there is no lane 63."""
    if any(name in text for name in ("gpu.lane_id", "gpu.shuffle", "gpu.all_reduce", "amdgpu.")):
        for operation in find(module, lambda operation: operation.name == "rocdl.mbcnt.lo"):
            if "res_attrs" in operation.attributes:
                del operation.attributes["res_attrs"]
