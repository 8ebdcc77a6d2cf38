"""What a run-time loop carries. It is guessed from the loop's text, and corrected by each trace of its body."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from flydsl._mlir import ir
from flydsl.compiler.control.aliases import Aliases, Copy, part_of
from flydsl.compiler.control.branches import photograph
from flydsl.compiler.control.losses import pad
from flydsl.compiler.control.slots import (
    UNBOUND,
    Contents,
    Slot,
    changed_keys,
    container_of,
    contents_of,
    elements_of,
    variables_of,
)
from flydsl.compiler.control.variables import State
from flydsl.expr.values.lost import Lost
from flydsl.expr.values.numeric import Numeric, literal_dtype
from flydsl.expr.values.skeleton import Mismatch, Node, Same, Skeleton, describe, unify

Position = tuple[Hashable, ...]
Loss = tuple[Mismatch | None, bool]  # why, and whether the slot may be a memo


@dataclass(frozen=True)
class Names:
    """What the text of a loop's body tells about its variables."""

    carried: Sequence[str]  # assigned, and maybe read before that
    fresh: Sequence[str]  # assigned on every path, before any read
    stored_into: Sequence[str]  # the subject of `name[...] = `
    has_state: bool = False  # the loop has `init=`, and carries what else it changes too
    # Not None if the loop carries nothing of the program's but its `init`. It then holds what `fresh` would have.
    uncarried: Sequence[str] | None = None


def _at(nodes: Mapping[Slot, Node | None], position: Position) -> object:
    slot, *indices = position
    node = nodes.get(slot) if isinstance(slot, Slot) else None
    for index in indices:
        node = part_of(node, index) if isinstance(index, int) else None
    return node and node.value


def _depends_on_pass(node: Node, block: ir.Block) -> bool:
    nodes, values = [node], []
    for each in nodes:
        nodes += each.children or ()
        values.append(getattr(each.value, "value", each.value) if each.children is None and each.is_run_time else None)
    waiting, seen = [value for value in values if isinstance(value, ir.Value)], set()
    while waiting:
        owner = (value := waiting.pop()).owner
        if isinstance(owner, ir.Block) and owner == block:
            return True
        if not isinstance(owner, ir.Block) and hash(value) not in seen:
            seen.add(hash(value))
            waiting += owner.operands
    return False


class Carried:
    """The values that each slot was seen to have at the top of the loop."""

    def __init__(self, function: object, names: Names, forced: Sequence[Slot], aliases: Aliases) -> None:
        named = variables_of(function)
        self.fresh = {named[name] for name in names.fresh if name in named}
        self.lost: set[Slot] = set()
        self._losses: dict[Slot, Loss] = {}
        slots = [*forced, *(named[name] for name in names.carried if name in named)]
        self._numbers = {slot for slot in slots if literal_dtype(slot.get())}
        for name in set(names.stored_into).difference(names.carried, names.fresh).intersection(named):
            slots += elements_of(named[name].get(), name)
        self.seen = {slot: [node] for slot, node in photograph(slots).items() if node is not None}

        self._aliases, self._clock, self._uses = aliases, aliases.clock, 0
        self._pinned: dict[int, object] = {}  # the objects that stay themselves, while their contents are carried
        self._copies: list[tuple[Copy, Contents]] = []  # of the other objects, as the top of the body has them
        self._objects: dict[Position, list[object]] = defaultdict(list)  # from before, that a later pass finds there
        self._pairs: list[tuple[Position, Position]] = []  # that a later pass may find one object at

    @property
    def has_python_number(self) -> bool:
        """Whether the loop makes a run-time value of a Python number of the program's."""
        return any(literal_dtype(nodes[0].value) for slot, nodes in self.seen.items() if not slot.name.startswith("$"))

    def _may_vary(self, node: Node) -> bool:
        if id(node.value) in self._pinned:
            return False
        if isinstance(node.value, (list, tuple, dict)) or hasattr(node.value, "__dsl_field_defs__"):
            return any(map(self._may_vary, node.children or ()))
        return isinstance(node.value, Numeric) or node.is_run_time

    def skeleton(self, slot: Slot, *more: Node) -> Skeleton:
        return unify([*self.seen[slot], *more], varies=(lambda node: True) if slot in self._numbers else self._may_vary)

    def begin(self, skeletons: Mapping[Slot, Skeleton], arguments: Iterator[ir.Value]) -> None:
        """Give the slots their values for the top of the body."""
        for slot in self.fresh:
            if not slot.name.startswith("$"):
                slot.set(UNBOUND)  # so that a read which the text does not show is an error
        copies: list[Copy] = []
        for slot, skeleton in skeletons.items():
            slot.set(self._aliases.rebuild(skeleton, arguments, self.seen[slot][:1], (slot,), copies))
        self._aliases.enter(copies)
        tops = {copy.position: copy.value for copy in copies}
        for position, value in tops.items():
            for other in self._objects[position]:
                self._aliases.link(value, other)
        for one, other in self._pairs:
            if one in tops and other in tops:
                self._aliases.link(tops[one], tops[other])
        self._copies = [(copy, contents_of(container_of(copy.value))) for copy in copies]
        self._uses = self._aliases.uses

    def pin(self, skeletons: Mapping[Slot, Skeleton]) -> bool:
        """Whether the body has changed an object and handed it on, as `total += x` may. It must then be no copy."""
        written = [copy for copy, before in self._copies if changed_keys(container_of(copy.value), before) != []]
        ends = photograph(list(skeletons)) if written else {}
        kept = [
            copy
            for copy in written
            if _at(ends, copy.position) is copy.value and id(copy.sources[0]) not in self._pinned
        ]
        for copy in kept:
            self._pinned[id(copy.sources[0])] = copy.sources[0]
        return bool(kept)

    def learn(
        self, ends: Mapping[Slot, Node | None], assumed: Mapping[Slot, Skeleton], state: State, block: ir.Block
    ) -> bool:
        """Take note of the values at the bottom. Return whether the body has to be traced again."""
        misjudged = [slot for slot, end in ends.items() if self._learn(slot, end, assumed.get(slot), block)]
        has_written = self._aliases.uses > self._uses or not all(slot.is_variable for slot in ends)
        has_objects, has_pairs = self._learn_objects(ends, state), self._learn_pairs(ends)
        return bool(misjudged) or has_pairs or (has_objects and has_written)

    def _learn(self, slot: Slot, end: Node | None, assumed: Skeleton | None, block: ir.Block) -> bool:
        if end is not None and not slot.is_variable and pad(slot):
            return True
        start, mismatch = slot.get(), None
        if slot in self.fresh or slot in self.lost or (start is UNBOUND and slot.is_variable):
            return False
        if end is not None and isinstance(assumed, Same) and end.value is assumed.value:
            return False  # it stays one object, whose contents are slots of their own
        if end is not None and start is not UNBOUND:
            self.seen.setdefault(slot, [describe(start)])
            try:
                before = assumed or unify(self.seen[slot])
                if before.fits_like(self.skeleton(slot, end) if assumed else unify([*self.seen[slot], end])):
                    return False
                self.seen[slot].append(end)
                return True
            except Mismatch as error:
                mismatch = error.with_traceback(None)
        self.lost.add(slot)
        self._losses[slot] = (mismatch, not slot.is_variable and end is not None and not _depends_on_pass(end, block))
        self.seen.pop(slot, None)
        return True

    def take_losses(self) -> list[tuple[Slot, Loss]]:
        losses, self._losses = self._losses, {}
        return list(losses.items())

    def _learn_objects(self, ends: Mapping[Slot, Node | None], state: State) -> bool:
        """Link each copy with the objects from before the loop that any number of passes can bring to its place."""
        aliases, tops, found = self._aliases, {id(copy.value) for copy, _ in self._copies}, 0
        while True:
            earlier = found
            for copy, _ in self._copies:
                end = _at(ends, copy.position)
                near = [end, *aliases.partners(end)]
                for other in near + [far for each in near if id(each) in tops for far in aliases.partners(each)]:
                    is_old = state.follows(other) or aliases.is_older(other, self._clock)
                    if is_old and not isinstance(other, tuple) and not aliases.are_partners(copy.value, other):
                        aliases.link(copy.value, other)
                        self._objects[copy.position].append(other)
                        found += 1
            if found == earlier:
                return found > 0

    def _learn_pairs(self, ends: Mapping[Slot, Node | None]) -> bool:
        known = len(self._pairs)
        earlier: dict[int, list[Copy]] = defaultdict(list)
        for copy, _ in self._copies:
            end = _at(ends, copy.position)
            if end is not None and type(end) is not Lost and (end in self._aliases or not isinstance(end, tuple)):
                for other in (each for near in (end, *self._aliases.partners(end)) for each in earlier[id(near)]):
                    if not self._aliases.are_partners(copy.value, other.value):
                        self._pairs.append((copy.position, other.position))
                earlier[id(end)].append(copy)
        return len(self._pairs) > known
