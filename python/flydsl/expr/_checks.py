"""Marks in a kernel that tell the sanitizer what machine code does not show. Without it, nothing is added.

src/emulator/checks/marks.h says what each means. On a GPU they change no result.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence

from flydsl import layout as algebra
from flydsl._mlir import ir
from flydsl.expr._pointer import BUFFER, Pointer
from flydsl.expr.values.entries import entry_value
from flydsl.layout import ComposedLayout, Dynamic, Layout, inttuple
from flydsl.trace.builder import constant, create, emit, int_type, intrinsic, pure, shared
from flydsl.trace.state import FUNCTION, Trace, current_target
from flydsl.utils import env


class Mark(enum.IntEnum):
    BARRIER = 9
    ATOMIC = 10
    INDEX = 11
    SOURCE = 12
    GROUP = 13
    FULL_GROUP = 14


_UNSIGNED_LESS = "6 : i64"
_BARRIERS = ("gpu.barrier", "rocdl.barrier", "rocdl.s.barrier")
_SHUFFLE_SOURCES = {"xor": "arith.xori", "up": "arith.subi", "down": "arith.addi"}


def _is_wanted() -> bool:
    return bool(env.runtime.sanitize and env.runtime.sanitize_marks)


def _is_on() -> bool:
    function = FUNCTION.get()
    return function is not None and function.is_kernel and _is_wanted()


def _assembly(text: str, constraints: str, *operands: ir.Value, results: Sequence[ir.Type] = ()) -> ir.Operation:
    facts = {"asm_string": ir.StringAttr.get(text), "constraints": f'"{constraints}"', "has_side_effects": "unit"}
    return create("llvm.inline_asm", operands, results, **facts)


def _ask(question: Mark, first: ir.Value, second: ir.Value) -> ir.Operation:
    lane_mask = int_type(current_target().family.wave_size)
    text = f"v_cmp_lt_u{first.type.width}_e64 $0, $1, $2\ns_incperflevel {question.value}"
    return _assembly(text, "=s,v,v", first, second, results=[lane_mask])


def _ask_of_lanes(question: Mark, subject: ir.Value) -> ir.Operation:
    """LLVM may copy assembly into both arms of a branch. It may not copy a ballot, which so tells who is here."""
    present = intrinsic("llvm.amdgcn.ballot", [constant(1, int_type(1))], int_type(64))
    return _ask(question, present, subject)


def _is_in_buffer(element: Pointer) -> ir.Value:
    descriptor = pure("llvm.ptrtoint", (element._base,), int_type(128))
    shifted = pure("arith.shrui", (descriptor, constant(64, int_type(128))), int_type(128))
    size = pure("arith.trunci", (shifted,), int_type(32))
    return pure("arith.cmpi", (entry_value(element._byte_offset(), 32), size), int_type(1), predicate=_UNSIGNED_LESS)


def _check_entry(entry: int | Dynamic, size: int | Dynamic, element: Pointer) -> None:
    is_narrow = all(each.width == 32 if isinstance(each, Dynamic) else abs(each) < 2**31 for each in (entry, size))
    width = 32 if is_narrow else 64
    index, extent = entry_value(entry, width), entry_value(size, width)
    if element.address_space is BUFFER:  # where an index that leaves the buffer is a way to mask an access
        counts, kind = _is_in_buffer(element), int_type(width)
        index = pure("arith.select", (counts, index, constant(0, kind)), kind)
        extent = pure("arith.select", (counts, extent, constant(1, kind)), kind)
    shared((Mark.INDEX, hash(index), hash(extent)), lambda: _ask(Mark.INDEX, index, extent).result)


def check_coordinate(coord: inttuple.IntTuple, layout: Layout | ComposedLayout, element: Pointer) -> None:
    """Each entry of `coord` must be within its mode. `element` is where it leads."""
    if not _is_on():
        return
    for entry, shape in inttuple.match(coord, layout.shape, "coordinate", layout):
        size = algebra.size(shape)
        if not (isinstance(entry, int) and isinstance(size, int) and 0 <= entry < size):
            _check_entry(entry, size, element)


def check_group(width: int, *, is_full: bool = False) -> None:
    """In each group of `width` lanes, all threads or none must be here. `is_full` also refuses a short group."""
    if _is_on():
        _ask_of_lanes(Mark.FULL_GROUP if is_full else Mark.GROUP, constant(width, int_type(64)))


def _mark_shuffle(shuffle: ir.Operation) -> None:
    _, offset, width = shuffle.operands
    word, mode = int_type(32), str(shuffle.attributes["mode"])
    lane = emit("arith.index_cast", (emit("gpu.lane_id", (), ir.IndexType.get()),), word)
    combine = next((name for key, name in _SHUFFLE_SOURCES.items() if f"<{key}>" in mode), None)
    source = offset if combine is None else emit(combine, (lane, offset), word)
    # A lane whose partner is past the end of its group keeps its own value.
    step = emit("arith.subi", (constant(0, word), width), word)
    end = emit("arith.andi", (emit("arith.addi", (lane, width), word), step), word)
    is_taken = emit("arith.cmpi", (source, end), int_type(1), predicate=_UNSIGNED_LESS)
    source = emit("arith.select", (is_taken, source, lane), word)
    _ask_of_lanes(Mark.SOURCE, emit("arith.extui", (source,), int_type(64))).location = shuffle.location


def _is_atomic(operation: ir.Operation) -> bool:
    """LLVM may make a load of an atomic that changes nothing, and a loop with a plain load of one that a chip lacks."""
    if operation.name not in ("llvm.load", "llvm.store"):
        return operation.name in ("llvm.atomicrmw", "llvm.cmpxchg", "memref.atomic_rmw")
    facts = operation.attributes
    return "volatile_" in facts or ("ordering" in facts and ir.IntegerAttr(facts["ordering"]).value != 0)


def _mark_atomic(operation: ir.Operation, number: int) -> None:
    """The number makes each mark unlike the others, so that LLVM does not merge those of two branches."""
    _assembly(f"s_incperflevel {Mark.ATOMIC.value} ; {number}", "~{memory}").location = operation.location
    with ir.InsertionPoint.after(operation):
        _assembly(f"s_decperflevel {Mark.ATOMIC.value} ; {number}", "~{memory}").location = operation.location


def mark_kernels(trace: Trace) -> None:
    """Mark the atomics, barriers and shuffles of a finished trace, however they were written."""
    if not _is_wanted():
        return
    found: list[ir.Operation] = []

    def find(operation: ir.Operation) -> ir.WalkResult:
        if operation.name in ("gpu.shuffle", *_BARRIERS) or _is_atomic(operation):
            found.append(operation)
        return ir.WalkResult.ADVANCE

    trace.gpu_module.walk(find)
    for number, operation in enumerate(found):
        with ir.InsertionPoint(operation):
            if operation.name == "gpu.shuffle":
                _mark_shuffle(operation)
            elif operation.name in _BARRIERS:
                _assembly(f"s_incperflevel {Mark.BARRIER.value}", "~{memory}").location = operation.location
            else:
                _mark_atomic(operation, number)
