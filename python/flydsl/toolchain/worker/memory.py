"""Rules for memory: types that LLVM lacks, the address space of the stack, and atomics."""

from __future__ import annotations

import re

from flydsl._mlir import ir
from flydsl.toolchain.wire import Chip
from flydsl.toolchain.worker import floats
from flydsl.toolchain.worker.building import (
    Refusal,
    Replacement,
    attribute,
    attributes_of,
    cast,
    element,
    emit,
    enclosing_function,
    find,
    types_of,
)

PRIVATE_SPACE = 5
OTHER_STACK_POINTER = rf"llvm\.alloca(?![^\n]*-> !llvm\.ptr<{PRIVATE_SPACE}>)"
SUB_BYTE_MEMREF = r"memref<[\d?x]*f[46]E|memref<[\d?x]*[su]?i[2-7]\b"
UNSAFE_ATOMICS = r"unsafe.fp.atomics"
NATIVE_ATOMIC_PROMISES = ("rocdl.no_fine_grained_memory", "rocdl.no_remote_memory", "rocdl.ignore_denormal_mode")

_ADDRESS_OPERANDS = {"llvm.load": 0, "llvm.store": 1, "llvm.atomicrmw": 0, "llvm.cmpxchg": 0}
_NARROW_TYPE = re.compile(r"f([468])E\d\w+")


def _refuse_sub_byte(operation: ir.Operation, name: str) -> Refusal:
    return Refusal(operation, f"elements of {name} have no address. Load and store whole bytes, and bitcast them.")


def element_type(operation: ir.Operation, chip: Chip) -> None:
    """The lowering leaves fp8 in the attributes of `llvm` operations, where it has no size."""
    name = "global_type" if operation.name == "llvm.mlir.global" else "elem_type"
    kind = operation.attributes[name].value
    if operation.name == "llvm.getelementptr" and floats.NARROW_WIDTHS.get(str(kind), 8) < 8:
        raise _refuse_sub_byte(operation, str(kind))
    text, count = _NARROW_TYPE.subn(r"i\1", str(kind))
    if count and attribute(operation, "value") is not None:
        raise Refusal(operation, f"a global of {kind} cannot have a value. Give its bytes, as {text}.")
    if count:
        operation.attributes[name] = ir.TypeAttr.get(ir.Type.parse(text))


def _integer_twin(kind: ir.Type) -> str | None:
    width = floats.NARROW_WIDTHS.get(element(kind))
    return None if width is None else f"i{width}"


def narrow_load(operation: ir.Operation, chip: Chip) -> Replacement:
    """Load a float that LLVM lacks as an integer."""
    kind = operation.result.type
    if (twin := _integer_twin(kind)) is None:
        return None
    bits = emit("llvm.load", _NARROW_TYPE.sub(twin, str(kind)), *operation.operands, **attributes_of(operation))
    return cast("bitcast", bits, element(kind))


def narrow_store(operation: ir.Operation, chip: Chip) -> None:
    """Store a float that LLVM lacks as an integer."""
    value = operation.operands[0]
    if (twin := _integer_twin(value.type)) is not None:
        operation.operands[0] = cast("bitcast", value, twin)


def sub_byte_access(operation: ir.Operation, chip: Chip) -> None:
    """The provider would step through such a `memref` by whole bytes, but pack the elements of a vector."""
    for kind in types_of(operation):
        if re.match(SUB_BYTE_MEMREF, str(kind)):
            raise _refuse_sub_byte(operation, str(kind.element_type))


def stack_pointer(operation: ir.Operation, chip: Chip) -> Replacement:
    """LLVM aborts on an `alloca` outside the private address space."""
    kind = str(operation.result.type)
    if kind == f"!llvm.ptr<{PRIVATE_SPACE}>":
        return None
    if kind != "!llvm.ptr":
        raise Refusal(operation, f"`llvm.alloca` gives private memory, `!llvm.ptr<{PRIVATE_SPACE}>`, not `{kind}`.")
    private = emit("llvm.alloca", f"!llvm.ptr<{PRIVATE_SPACE}>", *operation.operands, **attributes_of(operation))
    return emit("llvm.addrspacecast", kind, private)


def stack_memref(operation: ir.Operation, chip: Chip) -> Replacement:
    """As `stack_pointer`, for a `memref`."""
    kind = operation.result.type
    if kind.memory_space is not None:
        if not re.search(rf"^{PRIVATE_SPACE}\b|<private>", str(kind.memory_space)):
            raise Refusal(operation, f"`memref.alloca` gives private memory, not `{kind}`. For LDS, use a global.")
        return None
    space = ir.Attribute.parse(str(PRIVATE_SPACE))
    private_kind = ir.MemRefType.get(kind.shape, kind.element_type, kind.layout, space)
    private = emit("memref.alloca", private_kind, *operation.operands, **attributes_of(operation))
    return emit("memref.memory_space_cast", kind, private)


def unsafe_atomic(operation: ir.Operation, chip: Chip) -> None:
    """LLVM no longer reads the function's permission to use the float atomics. It wants promises on each one."""
    function = enclosing_function(operation)
    flag = attribute(function, "rocdl.unsafe_fp_atomics")
    listed = '"amdgpu-unsafe-fp-atomics", "true"' in str(attribute(function, "llvm.passthrough"))
    if (listed or (flag is not None and str(flag) != "false")) and element(operation.result.type) in floats.KNOWN:
        for promise in NATIVE_ATOMIC_PROMISES:
            operation.attributes[promise] = ir.UnitAttr.get()


def hide_addresses(module: ir.Operation) -> None:
    """Pass each global or flat address through empty assembly, so that LLVM sees no base and index in it."""
    for operation in find(module, lambda operation: operation.name in _ADDRESS_OPERANDS):
        index = _ADDRESS_OPERANDS[operation.name]
        address = operation.operands[index]
        if str(address.type) in ("!llvm.ptr", "!llvm.ptr<1>"):
            with ir.InsertionPoint(operation), operation.location:
                copy = emit("llvm.inline_asm", address.type, address, asm_string='""', constraints='"=v,0"')
            operation.operands[index] = copy
