"""A run-time `if`: trace both arms, then make what they changed the results of an `scf.if`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from flydsl._mlir import ir
from flydsl.compiler.control.aliases import Copy
from flydsl.compiler.control.limits import nested, refusing
from flydsl.compiler.control.losses import lose, pad, was_lost
from flydsl.compiler.control.paths import Paths, current_paths
from flydsl.compiler.control.slots import UNBOUND, Slot
from flydsl.compiler.control.variables import State
from flydsl.expr.values.skeleton import Mismatch, Node, Skeleton, describe, unify
from flydsl.trace.builder import constant, create, element_of, emit
from flydsl.trace.state import current_trace

Arm = Callable[[], object] | None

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
    holder = create("flydsl.pending", regions=2)  # with just one, MLIR would look for a call's symbol no further out
    current_trace().abandoned.append(holder)
    return ir.Block.create_at_start(holder.regions[0], list(types), [holder.location] * len(types))


def anything(kind: ir.Type) -> ir.Value:
    """A value for a path on which nobody reads it."""
    is_number = isinstance(element_of(kind), (ir.IntegerType, ir.IndexType, ir.FloatType))
    return constant(0, kind) if is_number else emit("llvm.mlir.zero", (), kind)


def flatten(skeleton: Skeleton, node: Node | None) -> list[ir.Value]:
    return list(map(anything, skeleton.types())) if node is None else skeleton.flatten(node)


@contextmanager
def applied(changes: Mapping[Slot, object]) -> Iterator[None]:
    before = {slot: slot.get() for slot in changes}
    for slot, value in changes.items():
        slot.set(value)
    yield
    for slot, value in before.items():
        slot.set(value)


def photograph(slots: Sequence[Slot]) -> dict[Slot, Node | None]:
    return {slot: None if (value := slot.get()) is UNBOUND else describe(value) for slot in slots}


def _has_left(changes: Mapping[Slot, object]) -> bool:
    """Whether an arm ended in `return`, `break` or `continue`."""
    return any(slot.name.startswith("$skip") and value is True for slot, value in changes.items())


def _filled_in_other_orders(one: Mapping[Slot, object], other: Mapping[Slot, object]) -> dict[int, object]:
    """The dicts to which two arms add the same keys, but not in the same order. By id."""
    added = [slot for slot in one if isinstance(slot.holder, dict) and slot in other and slot.get() is UNBOUND]
    theirs = [slot for slot in other if slot in added] if added[1:] else added
    return {slot.identity: slot.holder for slot, mate in zip(added, theirs, strict=True) if slot != mate}


def _join(slot: Slot, nodes: Sequence[Node | None], left: Sequence[bool], state: State) -> Skeleton | Mismatch | None:
    present = [node for node in nodes if node is not None]
    try:
        if len(present) == len(nodes):
            return unify(present)
    except Mismatch as mismatch:
        return mismatch
    is_unread = slot.name.startswith("$") or (slot.is_variable and left[nodes.index(None)] and not was_lost(slot))
    return unify_alone(present[0], state) if present and is_unread else None


def unify_alone(node: Node, state: State) -> Skeleton:
    """The skeleton of a value that only one path has. An object from before stays itself: its slots are carried."""
    return unify([node], varies=lambda each: each.is_run_time and not state.follows(each.value))


def trace_branch(condition: ir.Value, arms: Sequence[Arm], extra: Sequence[Slot] = ()) -> None:
    paths = current_paths()
    paths.aliases.check()
    with refusing():
        _trace_branch(paths, condition, arms, extra)
    paths.aliases.sweep()  # now that nothing here holds the objects of the arms


def _trace_branch(paths: Paths, condition: ir.Value, arms: Sequence[Arm], extra: Sequence[Slot]) -> None:
    state, blocks, changes, clock = State(arms, extra), [], [], paths.aliases.clock
    for arm in arms:
        blocks.append(pending_block())
        if arm is not None:
            with (
                ir.InsertionPoint(blocks[-1]),
                nested(),
                paths.aliases.without_copies_since(clock),
                paths.inside(state),
            ):
                arm()
                paths.aliases.check()
        changes.append({} if arm is None else state.take_changes("`if`"))
    paths.aliases.joined.unordered |= state.reordered | _filled_in_other_orders(*changes)
    slots = list({**changes[0], **changes[1]})
    for slot in slots:
        if not slot.is_variable and (slot not in changes[0] or slot not in changes[1]):
            pad(slot)
    ends = []
    for block, changed in zip(blocks, changes, strict=True):
        with ir.InsertionPoint(block), applied(changed):
            ends.append(photograph(slots))

    left = list(map(_has_left, changes))
    joined: dict[Slot, Skeleton] = {}
    for slot in slots:
        skeleton = _join(slot, [end[slot] for end in ends], left, state)
        if isinstance(skeleton, Skeleton):
            joined[slot] = skeleton
        else:
            lose(slot, "`if`", skeleton)

    yielded = []
    for block, end in zip(blocks, ends, strict=True):
        with ir.InsertionPoint(block):
            yielded.append([value for slot, skeleton in joined.items() for value in flatten(skeleton, end[slot])])
    results = iter(_choose(condition, blocks, yielded))
    copies: list[Copy] = []
    for slot, skeleton in joined.items():
        slot.set(paths.aliases.rebuild(skeleton, results, [end[slot] for end in ends], (slot,), copies))
    paths.aliases.enter(copies)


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
