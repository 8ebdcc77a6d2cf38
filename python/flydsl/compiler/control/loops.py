"""Run-time loops. The body is traced again until what `carried` assumed at its top holds at its bottom."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from flydsl._mlir import ir
from flydsl.compiler.control.aliases import Copy
from flydsl.compiler.control.branches import applied, flatten, pending_block, photograph, unify_alone
from flydsl.compiler.control.carried import Carried, Names
from flydsl.compiler.control.limits import nested, refusing
from flydsl.compiler.control.losses import lose
from flydsl.compiler.control.paths import current_paths
from flydsl.compiler.control.registers import keep_apart
from flydsl.compiler.control.slots import UNBOUND, Slot
from flydsl.compiler.control.variables import State
from flydsl.errors import CompileError
from flydsl.expr.values.numeric import literal_dtype
from flydsl.expr.values.skeleton import Mismatch, Node, Skeleton, describe, unify
from flydsl.trace.builder import create
from flydsl.trace.state import current_function, current_trace

_MOST_ATTEMPTS = 16
_BARRIER = re.compile(r"gpu\.barrier|rocdl\.barrier|amdgpu\.lds_barrier|\bs[._]barrier")
_SPELLED_OUT = {"llvm.call_intrinsic": "intrin", "llvm.inline_asm": "asm_string"}
# Passes that a barrier parts cannot overlap. Unrolling them for an unknown count only triples the code.
_NO_RUN_TIME_UNROLLING = {"llvm.loop_annotation": "#llvm.loop_annotation<unroll = <runtimeDisable = true>>"}


@dataclass
class Body:
    """A traced body whose block still lacks its terminator."""

    block: ir.Block
    skeletons: dict[Slot, Skeleton]
    nodes: dict[Slot, tuple[Node | None, Node | None]]  # before the loop, and at the bottom
    initial: list[ir.Value]
    final: list[ir.Value]
    registers: Sequence[ir.Value] = ()  # the storage of the tensors that it makes
    questions: Sequence[Exception] = ()  # its part of `Joined.questions`
    uncarried: dict[Slot, Node | None] = field(default_factory=dict)  # what else the one trace of the body has left

    def position(self, wanted: Slot) -> int:
        slots = list(self.skeletons)
        return sum(len(self.skeletons[slot].types()) for slot in slots[: slots.index(wanted)])

    def _leave_uncarried(self) -> None:
        """Each keeps its last value, unless that was computed in the loop."""
        for slot, end in self.uncarried.items():
            if end is None or _is_made_in(end, self.block):
                why = f"`{slot.name}` is computed in a loop whose `init` does not hold it. Add it there, and yield it."
                lose(slot, "loop", None, may_be_memo=False, why=why)
            else:
                slot.set(end.value)

    def finish(self, region: ir.Region, loop: ir.Operation) -> None:
        with ir.InsertionPoint(self.block):
            create("scf.yield", self.final)
        self._leave_uncarried()
        self.block.append_to(region)
        keep_apart(current_function("a run-time loop"), self.registers, region.blocks[0])
        results, aliases = iter(loop.results), current_paths().aliases
        copies: list[Copy] = []
        half_booleans = aliases.joined.half_booleans
        for slot, skeleton in self.skeletons.items():
            slot.set(aliases.rebuild(skeleton, results, self.nodes[slot], (slot,), copies))
        if self.questions and aliases.joined.half_booleans > half_booleans:
            raise self.questions[0]
        aliases.enter(copies)
        self.skeletons, self.nodes, copies = {}, {}, []
        aliases.sweep()


def _is_made_in(node: Node, block: ir.Block) -> bool:
    if node.children is not None or not node.is_run_time:
        return any(_is_made_in(child, block) for child in node.children or ())
    owner = getattr(node.value, "value", node.value).owner
    home = owner if isinstance(owner, ir.Block) else owner.operation.block
    while home != block and not home.owner.operation.name.endswith(".func"):
        home = home.owner.operation.block
    return bool(home == block)


def _moves_on(start: object, end: Node | None) -> bool:
    """Whether a pass leaves something other than it found. What it fills in on first use, the next pass fills again."""
    if end is None or start is None or start is UNBOUND:
        return False
    try:
        return bool(unify([describe(start), end]).types())
    except Mismatch:
        return True


def _take_uncarried(ends: dict[Slot, Node | None], names: Names, released: Sequence[str]) -> dict[Slot, Node | None]:
    """Remove the program's own slots from `ends`, and return them. `released` names the other objects that changed."""
    taken = {slot: ends.pop(slot) for slot in list(ends) if not slot.name.startswith("$")}
    starts = {slot: slot.get() for slot in taken if not (slot.is_variable and slot.name in (names.uncarried or ()))}
    dropped = [
        f"`{slot.name}` = {start}" if literal_dtype(start) else f"`{slot.name}` as it was"
        for slot, start in starts.items()
        if _moves_on(start, taken[slot])
    ] + [f"`{name}` as it was" for name in released]
    if dropped:
        current_paths().warn_of_reading(
            f"this loop carries only its `init`, so every pass starts with {', '.join(dropped)}, whatever the pass "
            "before has left there. That is harmless if no later pass needs the change. Otherwise, put it in `init`. "
            f"With everything carried: {current_function('a run-time loop').attempt.why}"
        )
    return taken


def trace_body(
    run: Callable[..., None],
    functions: Sequence[object],
    names: Names,
    leading: Sequence[ir.Type],
    own: Sequence[Slot],
) -> Body:
    """Trace `run`, which takes the block's `leading` arguments. `own` are slots that the loop itself needs."""
    trace, paths, function = current_trace(), current_paths(), current_function("a run-time loop")
    registers = function.registers
    paths.aliases.check()
    carried = Carried(functions[0], names, own, paths.aliases)
    asked = len(paths.aliases.joined.questions)
    for _ in range(_MOST_ATTEMPTS):
        state, kernels, made = State(functions, own), len(trace.kernel_calls), len(registers)
        function.attempt.changes_number |= names.has_state and carried.has_python_number
        skeletons = {slot: carried.skeleton(slot) for slot in carried.seen}
        block = pending_block([*leading, *(kind for each in skeletons.values() for kind in each.types())])
        arguments = iter(block.arguments)
        counters = [next(arguments) for _ in leading]
        with ir.InsertionPoint(block), nested():
            carried.begin(skeletons, arguments)
            with paths.inside(state):
                run(*counters)
            is_pinned = carried.pin(skeletons)
            if not is_pinned:
                paths.aliases.check()
            released = [] if names.uncarried is None else state.release()
            changes = state.take_changes("loop")
            with applied(changes):
                ends = photograph(list({**skeletons, **changes}))
        uncarried = {} if names.uncarried is None else _take_uncarried(ends, names, released)
        is_reordered = not state.reordered.keys() <= paths.aliases.joined.unordered.keys()
        paths.aliases.joined.unordered |= state.reordered
        misjudged = is_pinned or carried.learn(ends, skeletons, state, block) or is_reordered
        if not misjudged:
            body = _close(block, skeletons, ends, carried, state)
            body.registers, body.questions = registers[made:], paths.aliases.joined.questions[asked:]
            body.uncarried = uncarried
            return body
        if released:
            break
        for slot, (mismatch, may_be_memo) in carried.take_losses():
            lose(slot, "loop", mismatch, may_be_memo=may_be_memo)
        for call in trace.kernel_calls[kernels:]:
            call.abandon()
    raise CompileError("the variables of this loop change their types on every pass. Give each one type before it.")


def _close(
    block: ir.Block, skeletons: dict[Slot, Skeleton], ends: dict[Slot, Node | None], carried: Carried, state: State
) -> Body:
    """Also carry what the body only writes, for the code after the loop."""
    starts = {slot: carried.seen[slot][0] if slot in skeletons else None for slot in ends}
    starts |= photograph([slot for slot in ends if slot not in skeletons])
    for slot, end in ends.items():
        if slot in skeletons or slot in carried.lost:
            continue
        start = starts[slot]
        try:
            if end is None or (start is None and slot.name != "$result"):
                lose(slot, "loop", None)
                continue
            skeletons[slot] = unify_alone(end, state) if start is None else unify([start, end])
        except Mismatch as mismatch:
            lose(slot, "loop", mismatch)
            continue
        for kind in skeletons[slot].types():
            block.add_argument(kind, block.owner.location)
    initial = [value for slot, skeleton in skeletons.items() for value in flatten(skeleton, starts[slot])]
    with ir.InsertionPoint(block):
        final = [value for slot, skeleton in skeletons.items() for value in flatten(skeleton, ends[slot])]
    return Body(block, skeletons, {slot: (starts[slot], ends[slot]) for slot in skeletons}, initial, final)


def _notes(body: Body) -> dict[str, str]:
    """A barrier counts however it is spelled."""
    found = False

    def look(operation: ir.Operation) -> ir.WalkResult:
        nonlocal found
        name = operation.name
        text = str(operation.attributes[_SPELLED_OUT[name]]) if name in _SPELLED_OUT else name
        found = "barrier" in text and _BARRIER.search(text.replace("\\0A", " ").replace("\\09", " ")) is not None
        return ir.WalkResult.INTERRUPT if found else ir.WalkResult.ADVANCE

    body.block.owner.operation.walk(look)
    return _NO_RUN_TIME_UNROLLING if found else {}


@refusing()
def trace_for(
    bounds: Sequence[ir.Value], unsigned: bool, run: Callable[[ir.Value], None], function: object, names: Names
) -> None:
    """Count from the first bound up to the second, in steps of the third."""
    body = trace_body(run, [function], names, [bounds[0].type], ())
    loop = create(
        "scf.for",
        (*bounds, *body.initial),
        [value.type for value in body.initial],
        1,
        unsignedCmp="unit" if unsigned else None,
        **_notes(body),
    )
    body.finish(loop.regions[0], loop)


@refusing()
def trace_while(run: Callable[[], None], functions: Sequence[object], names: Names, own: Sequence[Slot]) -> None:
    """Repeat `run` as long as the first of the `own` slots holds a true Boolean."""
    body = trace_body(run, functions, names, (), own)
    types = [value.type for value in body.initial]
    loop = create("scf.while", body.initial, types, 2, **_notes(body))
    test = ir.Block.create_at_start(loop.regions[0], types, [loop.location] * len(types))
    with ir.InsertionPoint(test):
        create("scf.condition", (test.arguments[body.position(own[0])], *test.arguments))
    body.finish(loop.regions[1], loop)
