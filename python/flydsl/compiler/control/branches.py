"""A run-time `if`: trace both arms, then make what they changed the results of an `scf.if`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from flydsl._mlir import ir
from flydsl.compiler.control.limits import nested
from flydsl.compiler.control.variables import UNBOUND, Slot, State
from flydsl.expr._skeleton import Mismatch, Node, Skeleton, describe, is_run_time, unify
from flydsl.trace.builder import constant, create, element_of, emit
from flydsl.trace.state import current_trace

Arm = Callable[[], None] | None

# Operations that cost less than a branch and can do no harm where the program would have skipped them.
_HARMLESS = frozenset(
    f"arith.{name}"
    for name in [
        "constant",
        "cmpi",
        "cmpf",
        "addi",
        "subi",
        "andi",
        "ori",
        "xori",
        "shli",
        "shrui",
        "shrsi",
        "select",
        "index_cast",
        "extui",
        "extsi",
        "trunci",
    ]
)


def pending_block(types: Sequence[ir.Type] = ()) -> ir.Block:
    """A block to trace into while the results of its operation are not known. It then moves to the real one."""
    holder = create("flydsl.pending", regions=1)
    current_trace().abandoned.append(holder)
    return ir.Block.create_at_start(holder.regions[0], list(types), [holder.location] * len(types))


def anything(kind: ir.Type) -> Any:
    """A value for a path on which nobody reads it."""
    is_number = isinstance(element_of(kind), (ir.IntegerType, ir.IndexType, ir.FloatType))
    return constant(0, kind) if is_number else emit("llvm.mlir.zero", (), kind)


def flatten(skeleton: Skeleton, node: Node | None) -> list[ir.Value]:
    return list(map(anything, skeleton.types())) if node is None else skeleton.flatten(node)


@contextmanager
def applied(changes: Mapping[Slot, Any]) -> Iterator[None]:
    before = {slot: slot.get() for slot in changes}
    for slot, value in changes.items():
        slot.set(value)
    yield
    for slot, value in before.items():
        slot.set(value)


def photograph(slots: Sequence[Slot]) -> dict[Slot, Node | None]:
    return {slot: None if (value := slot.get()) is UNBOUND else describe(value) for slot in slots}


def _has_left(changes: Mapping[Slot, Any]) -> bool:
    """Whether an arm ended in `return`, `break` or `continue`."""
    return any(slot.name.startswith("$skip") and value is True for slot, value in changes.items())


def _join(slot: Slot, nodes: Sequence[Node | None], left: Sequence[bool]) -> Skeleton | Mismatch | None:
    present = [node for node in nodes if node is not None]
    try:
        if len(present) == len(nodes):
            return unify(present)
    except Mismatch as mismatch:
        return mismatch
    is_unread = slot.name.startswith("$") or (slot.is_variable and left[nodes.index(None)] and not slot.was_lost)
    return unify(present, varies=is_run_time) if present and is_unread else None


def trace_branch(condition: ir.Value, arms: Sequence[Arm], extra: Sequence[Slot] = ()) -> None:
    state, blocks, changes = State(arms, extra), [], []
    for arm in arms:
        blocks.append(pending_block())
        if arm is not None:
            with ir.InsertionPoint(blocks[-1]), nested():
                arm()
        changes.append({} if arm is None else state.take_changes("`if`"))
    slots = list({**changes[0], **changes[1]})
    ends = []
    for block, changed in zip(blocks, changes, strict=True):
        with ir.InsertionPoint(block), applied(changed):
            ends.append(photograph(slots))

    left = list(map(_has_left, changes))
    joined: dict[Slot, Skeleton] = {}
    for slot in slots:
        skeleton = _join(slot, [end[slot] for end in ends], left)
        if isinstance(skeleton, Skeleton):
            joined[slot] = skeleton
        else:
            slot.lose("`if`", skeleton)

    yielded = []
    for block, end in zip(blocks, ends, strict=True):
        with ir.InsertionPoint(block):
            yielded.append([value for slot, skeleton in joined.items() for value in flatten(skeleton, end[slot])])
    results = iter(_choose(condition, blocks, yielded))
    for slot, skeleton in joined.items():
        slot.set(skeleton.rebuild(results))


def _is_harmless(block: ir.Block) -> bool:
    operations = block.operations
    return len(operations) <= 12 and all(operation.name in _HARMLESS for operation in operations)


def _choose(condition: ir.Value, blocks: Sequence[ir.Block], yielded: Sequence[list[ir.Value]]) -> list[ir.Value]:
    if all(map(_is_harmless, blocks)):
        here = create("flydsl.pending")
        for block in blocks:
            for operation in list(block.operations):
                operation.move_before(here)
        here.erase()
        return [emit("arith.select", (condition, *pair), pair[0].type) for pair in zip(*yielded, strict=True)]
    branch = create("scf.if", (condition,), [value.type for value in yielded[0]], regions=2)
    for block, values, region in zip(blocks, yielded, branch.regions, strict=True):
        with ir.InsertionPoint(block):
            create("scf.yield", values)
        block.append_to(region)
    return list(branch.results)
