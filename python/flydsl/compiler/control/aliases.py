"""Where paths that name different objects meet, the name gets a copy. This remembers what a copy may stand for.

A write to one of two such objects takes the value from the same place in the other, so that no read misses it.
"""

from __future__ import annotations

import sys
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from flydsl._mlir import ir
from flydsl.compiler.control.joined import Joined
from flydsl.compiler.control.kinds import Kind, kind_of
from flydsl.compiler.control.slots import Contents, Damage, Slot, changed_keys, container_of, contents_of, slot_in
from flydsl.errors import locate
from flydsl.expr.values.arith_value import ArithValue
from flydsl.expr.values.lost import Lost
from flydsl.expr.values.numeric import dtype_of_value
from flydsl.expr.values.skeleton import Composite, Node, Same, Skeleton
from flydsl.trace.state import refusal

_CURE = "Assign a new object in place of writing into it, or write in the arms of the branch."


@dataclass(frozen=True)
class Copy:
    value: object
    position: tuple[Hashable, ...]  # a slot, and the way down from its value
    sources: Sequence[object]  # one for each path; None where it had no value


def _is_mutable(value: object) -> bool:
    return kind_of(type(value)) in (Kind.CONTAINER, Kind.RECORD) and not hasattr(type(value), "__parts__")


def part_of(node: Node | None, index: int) -> Node | None:
    return node.children[index] if node and node.children and index < len(node.children) else None


@dataclass(eq=False)
class _Entry:
    value: object
    age: int
    is_copy: bool = False
    contents: Contents = field(default_factory=list)
    partners: dict[int, _Entry] = field(default_factory=dict)  # those that may be the same object, by id

    def refresh(self) -> None:
        self.contents = [] if isinstance(self.value, tuple) else contents_of(container_of(self.value))

    def changes(self) -> list[Hashable] | None:
        return [] if isinstance(self.value, tuple) else changed_keys(container_of(self.value), self.contents)

    def references(self) -> int:
        return sys.getrefcount(self.value)


_UNNAMED = _Entry([], 0).references()


def _with_sign(value: object, slot: Hashable) -> object:
    """A raw integer gains the sign of the `Numeric` that upstream makes of it here, unless `init` holds it."""
    is_state = isinstance(slot, Slot) and slot.name.startswith("$carry")
    if type(value) is ArithValue and value.signed is None and not is_state:
        return value.with_signedness(dtype_of_value(value).signed)
    return value


class Aliases:
    def __init__(self, damage: Damage) -> None:
        self._entries: dict[int, _Entry] = {}
        self._damage = damage
        self.joined = Joined()
        self.clock = 0  # counts the objects that were entered
        self.uses = 0  # counts the writes and the questions that depended on what is entered

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __contains__(self, value: object) -> bool:
        return id(value) in self._entries

    def partners(self, value: object) -> list[object]:
        entry = self._entries.get(id(value))
        return [each.value for each in entry.partners.values()] if entry else []

    def are_partners(self, a: object, b: object) -> bool:
        return id(a) in self._entries and id(b) in self._entries[id(a)].partners

    def is_older(self, value: object, clock: int) -> bool:
        return id(value) in self._entries and self._entries[id(value)].age < clock

    def _entry(self, value: object) -> _Entry:
        if id(value) not in self._entries:
            self._entries[id(value)] = entry = _Entry(value, self.clock)
            self.clock += 1
            entry.refresh()
        return self._entries[id(value)]

    def link(self, a: object, b: object) -> None:
        if a is not b:
            one, other = self._entry(a), self._entry(b)
            one.partners[id(b)], other.partners[id(a)] = other, one

    def rebuild(
        self,
        skeleton: Skeleton,
        values: Iterator[ir.Value],
        nodes: Sequence[Node | None],
        position: tuple[Hashable, ...],
        copies: list[Copy],
    ) -> object:
        """As `skeleton.rebuild`, and add the mutable objects that it makes to `copies`. It was unified from `nodes`."""
        if isinstance(skeleton, Same):
            return skeleton.value
        sources = [node and node.value for node in nodes]
        if not isinstance(skeleton, Composite) or kind_of(type(skeleton.example.value)) is Kind.VALUE:
            self.joined.note(built := _with_sign(skeleton.rebuild(values), position[0]), sources)
            return built
        parts = [
            self.rebuild(child, values, [part_of(node, index) for node in nodes], (*position, index), copies)
            for index, child in enumerate(skeleton.children)
        ]
        built = skeleton.example.assemble(parts)
        if skeleton.classes:
            self.joined.note(built, sources, skeleton.classes)
        if skeleton.is_unordered or any(id(source) in self.joined.unordered for source in sources):
            self.joined.unordered[id(built)] = built
        if any(map(_is_mutable, sources)):
            copies.append(Copy(built, position, sources))
        return built

    def enter(self, copies: Sequence[Copy]) -> None:
        """Link the copies of one join with their sources, and with each other where one path gave them one object."""
        links: list[tuple[object, object]] = []
        made: dict[tuple[int, int], list[object]] = defaultdict(list)
        for copy in copies:
            for path, source in enumerate(copy.sources):
                if _is_mutable(source) or source in self:
                    for other in (source, *self.partners(source)):
                        links += [(copy.value, each) for each in (other, *made.get((path, id(other)), ()))]
                    made[path, id(source)].append(copy.value)
        for link in links:
            self.link(*link)
        for copy in copies:
            if copy.value in self:
                self._entries[id(copy.value)].is_copy = True

    @contextmanager
    def without_copies_since(self, clock: int) -> Iterator[None]:
        """The copies that one arm has made do not exist in the other."""
        hidden = {key: entry for key, entry in self._entries.items() if entry.is_copy and entry.age >= clock}
        for key, entry in hidden.items():
            del self._entries[key]
            for partner in entry.partners.values():
                if id(partner.value) not in hidden:
                    del partner.partners[key]
        links = [(entry.value, partner.value) for entry in hidden.values() for partner in entry.partners.values()]
        yield
        for entry in hidden.values():
            entry.partners = {}
        self._entries |= hidden
        for link in links:
            self.link(*link)

    def sweep(self) -> None:
        """Forget the objects that nothing names. Parents come later than their parts, so they go first."""
        for key in reversed(list(self._entries)):
            if self._entries[key].references() <= _UNNAMED:
                for partner in self._entries.pop(key).partners.values():
                    del partner.partners[key]
        self._entries = {key: entry for key, entry in self._entries.items() if entry.partners}
        self.refresh()

    def refresh(self) -> None:
        """Accept what control flow itself has changed."""
        for entry in self._entries.values():
            entry.refresh()

    def check(self) -> None:
        """Refuse a write that did not pass `spread`, since a read may have missed it already."""
        for entry in self._entries.values():
            if entry.changes() != []:
                error = TypeError(
                    f"a {type(entry.value).__name__} that is one of several, depending on a run-time branch or loop, "
                    f"was changed before this by an operator, a property or a callback. {_CURE}"
                )
                raise refusal(error)

    def spread(self) -> None:
        """Call this right after a write."""
        written = [(entry, keys) for entry in self._entries.values() if (keys := entry.changes()) != []]
        for entry, keys in written:
            self.uses += 1
            error = TypeError(
                f"this writes to a {type(entry.value).__name__} that has another name on only some paths through a "
                f"run-time branch or loop, and that name is read afterwards. {_CURE}"
            )
            locate(error)
            for partner in entry.partners.values():
                self._spoil(partner, entry, keys, error)
        if written:
            self.refresh()

    def _spoil(self, partner: _Entry, written: _Entry, keys: list[Hashable] | None, error: Exception) -> None:
        if isinstance(partner.value, tuple) or (keys is None and not partner.contents):
            if partner.references() > _UNNAMED:
                raise refusal(error)
            return
        holder = container_of(partner.value)
        places = range(len(holder)) if isinstance(holder, (list, deque)) else None
        for key in (places or list(holder)) if keys is None else keys:
            if places is None or key in places:
                is_kept = places is not None or all(key in each for each in (holder, written.contents))
                is_kept = is_kept and (places is not None or key in container_of(written.value))
                self._damage.inflict(slot_in(holder, key, ""), Lost(error, keys is None or not is_kept))
