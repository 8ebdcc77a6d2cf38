"""How C passes each parameter of a launcher, and how that fills the host program's slots."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from flydsl.runtime import abi

_FLOATS = {32: "float", 64: "double"}


@dataclass(frozen=True)
class Argument:
    """One argument of the C function."""

    name: str
    c_type: str
    slot_bytes: Sequence[int]  # it holds these slots, with no gaps
    facts: dict[str, object] = field(default_factory=dict)  # for the metadata
    typedef: str = ""  # of a struct, which is passed by its address

    @property
    def declaration(self) -> str:
        """As it stands in the function's head."""
        return f"const {self.c_type} *{self.name}" if self.typedef else f"{self.c_type} {self.name}"

    @property
    def address(self) -> str:
        """An expression for where its bytes are."""
        return f"(void *){'' if self.typedef else '&'}{self.name}"


def _c_type(dtype: abi.DType) -> str:
    """As the metadata calls it. A float that C lacks is passed as its bits."""
    if dtype.kind in ("bool", "pointer"):
        return dtype.kind
    bits = f"{'int' if dtype.kind == 'int' else 'uint'}{8 * dtype.size}"
    return _FLOATS.get(dtype.bits, bits) if dtype.kind == "float" else bits


def _plain(name: str, slot: abi.Slot) -> Argument:
    ctype, size = _c_type(slot.dtype), slot.dtype.size
    declared = "void *" if ctype == "pointer" else f"{ctype}_t" if "int" in ctype else ctype
    return Argument(name, declared, [size], _facts(slot.role, ctype, size, size))


def _facts(kind: str, ctype: str, size: int, alignment: int) -> dict[str, object]:
    return {"kind": kind, "ctype": ctype, "size": size, "alignment": alignment}


def _layout(c_type: str, name: str, slots: Sequence[abi.Slot]) -> Argument:
    """An array's open extents and strides, as a packed struct."""
    sizes, fields = [slot.dtype.size for slot in slots], ""
    facts = _facts("tensor_layout", "bytes", sum(sizes), 1)
    for role in ("shape", "stride"):
        own = [slot for slot in slots if slot.role == role]
        facts[f"{role}_dims"] = axes = [slot.axis for slot in own]
        if own:
            facts[f"{role}_bits"] = own[0].dtype.bits
            fields += f"  {_c_type(own[0].dtype)}_t {role}[{len(own)}]; /* of the axes {axes} */\n"
    return Argument(name, c_type, sizes, facts, f"typedef struct {{\n{fields}}} {c_type};\n")


def _passed(function: str, name: str, parameter: abi.Parameter) -> Iterator[Argument]:
    if isinstance(parameter, abi.Group):
        for index, member in enumerate(parameter.members):
            yield from _passed(function, f"{name}_{index}", member)
    elif isinstance(parameter, abi.Array):
        address, *rest = parameter.slots
        yield _plain(f"{name}_data", address)
        if rest:
            yield _layout(f"{function}_{name}_layout_t", f"{name}_layout", rest)
    else:
        for index, slot in enumerate(parameter.slots):
            yield _plain(f"{name}_{index}" if isinstance(parameter, abi.Custom) else name, slot)


def of(function: str, given: Mapping[str, abi.Parameter]) -> list[Argument]:
    """The arguments of the C function."""
    # A bare name could be a keyword, a type, or a macro of whatever the user includes first, such as `errno`.
    prefix = "in_" if f"{function}_".startswith("arg_") else "arg_"
    found = []
    for index, (name, parameter) in enumerate(given.items()):
        for argument in _passed(function, re.sub(r"\W", "_", name, flags=re.ASCII), parameter):
            argument.facts.update(arg_index=index, arg_name=name)
            found.append(replace(argument, name=prefix + argument.name))
    names = [argument.name for argument in found]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two arguments would be named `{twice}` in C. Rename one of the launcher's parameters.")
    return found


def reads(passed: Sequence[Argument]) -> Iterator[str]:
    """Statements that copy `args` into the first registers."""
    slot = 0
    for index, argument in enumerate(passed):
        for position, size in enumerate(argument.slot_bytes):
            yield f"memcpy(&r[{slot}], (const char *)args[{index}] + {sum(argument.slot_bytes[:position])}, {size});"
            slot += 1
