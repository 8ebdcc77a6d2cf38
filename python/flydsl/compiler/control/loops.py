"""Run-time loops. What a loop carries is guessed from its text, and the body is traced again if that was too little."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from flydsl._mlir import ir
from flydsl.compiler.control.branches import applied, flatten, pending_block, photograph
from flydsl.compiler.control.limits import nested
from flydsl.compiler.control.variables import UNBOUND, Slot, State, elements_of, variables_of
from flydsl.errors import CompileError
from flydsl.expr._skeleton import Mismatch, Node, Skeleton, describe, is_run_time, unify
from flydsl.expr.numeric import Numeric, literal_dtype
from flydsl.trace.builder import create
from flydsl.trace.state import current_function, current_trace

_MOST_ATTEMPTS = 12
# Passes that a barrier parts cannot overlap. Unrolling them for an unknown count only triples the code.
_NO_RUN_TIME_UNROLLING = {"llvm.loop_annotation": "#llvm.loop_annotation<unroll = <runtimeDisable = true>>"}


@dataclass(frozen=True)
class Names:
    """What the text of a loop's body tells about its variables."""

    carried: Sequence[str]  # assigned, and maybe read before that
    fresh: Sequence[str]  # assigned on every path, before any read
    stored_into: Sequence[str]  # the subject of `name[...] = `


@dataclass
class Body:
    """A traced body whose block still lacks its terminator."""

    block: ir.Block
    skeletons: dict[Slot, Skeleton]
    initial: list[ir.Value]
    final: list[ir.Value]

    def position(self, wanted: Slot) -> int:
        slots = list(self.skeletons)
        return sum(len(self.skeletons[slot].types()) for slot in slots[: slots.index(wanted)])

    def finish(self, region: ir.Region, loop: ir.Operation) -> None:
        with ir.InsertionPoint(self.block):
            create("scf.yield", self.final)
        self.block.append_to(region)
        results = iter(loop.results)
        for slot, skeleton in self.skeletons.items():
            slot.set(skeleton.rebuild(results))


def _may_vary(node: Node) -> bool:
    if isinstance(node.value, (list, tuple, dict)) or hasattr(node.value, "__dsl_field_defs__"):
        return any(map(_may_vary, node.children or ()))
    return isinstance(node.value, Numeric) or node.is_run_time


class _Carried:
    """The values that each slot was seen to have at the top of the loop."""

    def __init__(self, function: Any, names: Names, forced: Sequence[Slot]) -> None:
        named = variables_of(function)
        self.fresh = {named[name] for name in names.fresh if name in named}
        self.lost: dict[Slot, Mismatch | None] = {}
        slots = [*forced, *(named[name] for name in names.carried if name in named)]
        self.numbers = {slot for slot in slots if literal_dtype(slot.get())}
        for name in set(names.stored_into).difference(names.carried, names.fresh).intersection(named):
            slots += elements_of(named[name].get(), name)
        self.seen = {slot: [node] for slot, node in photograph(slots).items() if node is not None}

    def skeleton(self, slot: Slot, *more: Node) -> Skeleton:
        return unify([*self.seen[slot], *more], varies=(lambda node: True) if slot in self.numbers else _may_vary)

    def learn(self, slot: Slot, end: Node | None, assumed: Skeleton | None) -> bool:
        """Take note of a slot's value at the bottom. Return whether the body has to be traced again."""
        if slot in self.fresh or slot in self.lost or slot.get() is UNBOUND:
            return False
        self.seen.setdefault(slot, [describe(slot.get())])
        try:
            if end is None:
                self.lost[slot] = None
            elif (assumed or unify(self.seen[slot])).fits_like(
                self.skeleton(slot, end) if assumed else unify([*self.seen[slot], end])
            ):
                return False
            else:
                self.seen[slot].append(end)
                return True
        except Mismatch as mismatch:
            self.lost[slot] = mismatch
        del self.seen[slot]
        return True


def trace_body(
    run: Callable[..., None], functions: Sequence[Any], names: Names, leading: Sequence[ir.Type], own: Sequence[Slot]
) -> Body:
    """Trace `run`, which takes the block's `leading` arguments. `own` are slots that the loop itself needs."""
    trace = current_trace()
    carried = _Carried(functions[0], names, own)
    for _ in range(_MOST_ATTEMPTS):
        state, kernels = State(functions, own), len(trace.kernel_calls)
        skeletons = {slot: carried.skeleton(slot) for slot in carried.seen}
        block = pending_block([*leading, *(kind for each in skeletons.values() for kind in each.types())])
        arguments = iter(block.arguments)
        counters = [next(arguments) for _ in leading]
        with ir.InsertionPoint(block), nested():
            for slot, skeleton in skeletons.items():
                slot.set(skeleton.rebuild(arguments))
            run(*counters)
            changes = state.take_changes("loop")
            with applied(changes):
                ends = photograph(list({**skeletons, **changes}))
        misjudged = [slot for slot, end in ends.items() if carried.learn(slot, end, skeletons.get(slot))]
        if not misjudged:
            return _close(block, skeletons, ends, carried)
        for slot, mismatch in carried.lost.items():
            slot.lose("loop", mismatch)
        for call in trace.kernel_calls[kernels:]:
            call.abandon()
    raise CompileError("the variables of this loop change their types on every pass. Give each one type before it.")


def _close(block: ir.Block, skeletons: dict[Slot, Skeleton], ends: dict[Slot, Node | None], carried: _Carried) -> Body:
    """Also carry what the body only writes, for the code after the loop."""
    starts = {slot: carried.seen[slot][0] if slot in skeletons else None for slot in ends}
    starts |= photograph([slot for slot in ends if slot not in skeletons])
    for slot, end in ends.items():
        if slot in skeletons or slot in carried.lost:
            continue
        start = starts[slot]
        try:
            if end is None or (start is None and slot.name != "$result"):
                slot.lose("loop", None)
                continue
            skeletons[slot] = unify([end], varies=is_run_time) if start is None else unify([start, end])
        except Mismatch as mismatch:
            slot.lose("loop", mismatch)
            continue
        for kind in skeletons[slot].types():
            block.add_argument(kind, block.owner.location)
    initial = [value for slot, skeleton in skeletons.items() for value in flatten(skeleton, starts[slot])]
    with ir.InsertionPoint(block):
        final = [value for slot, skeleton in skeletons.items() for value in flatten(skeleton, ends[slot])]
    return Body(block, skeletons, initial, final)


def trace_for(bounds: Sequence[ir.Value], run: Callable[[Any], None], function: Any, names: Names) -> None:
    """Count from the first bound up to the second, in steps of the third."""
    owner = current_function("a run-time loop")
    barriers = owner.barriers
    body = trace_body(run, [function], names, [bounds[0].type], ())
    notes = _NO_RUN_TIME_UNROLLING if owner.barriers > barriers else {}
    loop = create("scf.for", (*bounds, *body.initial), [value.type for value in body.initial], 1, **notes)
    body.finish(loop.regions[0], loop)


def trace_while(run: Callable[[], None], functions: Sequence[Any], names: Names, own: Sequence[Slot]) -> None:
    """Repeat `run` as long as the first of the `own` slots holds a true Boolean."""
    body = trace_body(run, functions, names, (), own)
    types = [value.type for value in body.initial]
    loop = create("scf.while", body.initial, types, regions=2)
    test = ir.Block.create_at_start(loop.regions[0], types, [loop.location] * len(types))
    with ir.InsertionPoint(test):
        create("scf.condition", (test.arguments[body.position(own[0])], *test.arguments))
    body.finish(loop.regions[1], loop)
