"""Follows an argument's address through a launcher and its kernels, to find what they must not do with it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator

from flydsl._mlir import ir
from flydsl.errors import locate
from flydsl.runtime.abi import Array
from flydsl.trace.builder import place_of
from flydsl.trace.state import Trace

_LAUNCH_SETTINGS = 8  # the operands of a launch that come before the kernel's own
_DESCRIPTOR = "make.buffer.rsrc"
_DERIVING = ("llvm.getelementptr", "llvm.addrspacecast", "llvm.ptrtoint", "llvm.inttoptr", "arith.select", "arith.addi")


def _name(operation: ir.Operation) -> str:
    is_call = operation.name == "llvm.call_intrinsic"
    return operation.attributes["intrin"].value if is_call else operation.name


def _uses(address: ir.Value, trace: Trace, *, moves: bool) -> Iterator[tuple[ir.Operation, int]]:
    """The operations that take an address, or with `moves` one derived from it, and as which operand."""
    for use in address.uses:
        operation, position = use.owner.operation, use.operand_number
        yield operation, position
        if operation.name == "flydsl.launch" and position >= _LAUNCH_SETTINGS:
            symbol = operation.attributes["kernel"].value
            kernel = ir.SymbolTable(trace.gpu_module)[symbol]
            yield from _uses(kernel.regions[0].blocks[0].arguments[position - _LAUNCH_SETTINGS], trace, moves=moves)
        elif moves and (operation.name in _DERIVING or _name(operation).endswith(_DESCRIPTOR)):
            yield from _uses(operation.result, trace, moves=moves)


def is_atomic(operation: ir.Operation) -> bool:
    """Whether an operation is an atomic access to memory."""
    return any(word in _name(operation) for word in ("atomic", "cmpxchg"))


def _writes(operation: ir.Operation, position: int) -> bool:
    name = _name(operation)
    if name in ("llvm.atomicrmw", "llvm.cmpxchg"):
        return position == 0
    return position > 0 and (name == "llvm.store" or "buffer.store" in name or "buffer.atomic" in name)


def _descriptors(address: ir.Value, trace: Trace, *, moves: bool) -> list[ir.Operation]:
    return [operation for operation, _ in _uses(address, trace, moves=moves) if _name(operation).endswith(_DESCRIPTOR)]


def _warn(message: str, operation: ir.Operation) -> None:
    warnings.warn_explicit(message, RuntimeWarning, *(place_of(operation.location) or ("<kernel>", 0)))


def _check_reversed(name: str, address: ir.Value, trace: Trace) -> None:
    """A buffer over a part of the array is right if that part runs forwards, which only the call will tell."""
    problem = f"argument `{name}` has a negative stride, but a buffer reaches nothing before its first element."
    for operation in _descriptors(address, trace, moves=False):
        error = ValueError(f"{problem} Pass a copy, or index the tensor without a buffer.")
        locate(error, place_of(operation.location))
        raise error
    for operation in _descriptors(address, trace, moves=True):
        _warn(f"{problem} Pass a copy, unless this buffer leaves out the reversed axis.", operation)


def check(name: str, array: Array, address: ir.Value, trace: Trace) -> None:
    """Raise or warn if the traced code does to the argument `name` what its parameter does not allow."""
    if array.is_reversed:
        _check_reversed(name, address, trace)
    for operation, position in _uses(address, trace, moves=True) if array.read_only else ():
        if _writes(operation, position):
            error = ValueError(f"argument `{name}` is read-only, but this writes to it. Pass a writable array.")
            locate(error, place_of(operation.location))
            raise error
    for operation in _descriptors(address, trace, moves=False) if array.is_huge else ():
        message = (
            f"argument `{name}` spans 4 GiB or more, but a buffer reaches only the first 4 GiB, and offsets "
            "past that wrap. Make the buffer from a block's own tile."
        )
        _warn(message, operation)
