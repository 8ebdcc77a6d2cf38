"""Hands external bitcode to the provider, which links what the kernels call and then optimises the whole."""

from __future__ import annotations

from collections.abc import Sequence

from flydsl._mlir import ir

# The numbers of LLVM's bitcode format: its blocks, and the records of each.
_MODULE, _CONSTANTS, _METADATA, _TYPES = 8, 11, 15, 17
_VERSION = _TYPE_COUNT = _SET_TYPE = _STRING = 1
_INTEGER_TYPE, _INTEGER, _VALUE, _NODE, _NAME, _NAMED_NODE = 7, 4, 2, 3, 4, 10
_OVERRIDE = 4  # a module flag's way of merging
_END, _ENTER, _RECORD = "00", "10", "11"  # bits are written lowest first


def _fixed(number: int, width: int) -> str:
    return f"{number:0{width}b}"[::-1]


def _variable(number: int, width: int = 6) -> str:
    rest, low = divmod(number, 1 << width - 1)
    return _fixed(low, width - 1) + ("1" + _variable(rest, width) if rest else "0")


def _aligned(bits: str) -> str:
    return bits + "0" * (-len(bits) % 32)


def _record(code: int, *operands: int) -> str:
    return _RECORD + "".join(map(_variable, (code, len(operands), *operands)))


def _with_block(bits: str, kind: int, *contents: str) -> str:
    body = _aligned("".join(contents) + _END)
    return _aligned(bits + _ENTER + _variable(kind, 8) + _variable(len(_END), 4)) + _fixed(len(body) // 32, 32) + body


def _overriding_flag(name: bytes, value: int) -> bytes:
    """The bitcode of a module that has nothing but `!llvm.module.flags = !{!{i32 4, !"name", i32 value}}`."""
    module = _with_block(_record(_VERSION, 1), _TYPES, _record(_TYPE_COUNT, 1), _record(_INTEGER_TYPE, 32))
    numbers = (_record(_INTEGER, number << 1) for number in (_OVERRIDE, value))
    module = _with_block(module, _CONSTANTS, _record(_SET_TYPE, 0), *numbers)
    flag = (_record(_VALUE, 0, 0), _record(_STRING, *name), _record(_VALUE, 0, 1), _record(_NODE, 1, 2, 3))
    module = _with_block(module, _METADATA, *flag, _record(_NAME, *b"llvm.module.flags"), _record(_NAMED_NODE, 3))
    bits = _with_block("", _MODULE, module)
    return b"BC\xc0\xde" + int(bits[::-1], 2).to_bytes(len(bits) // 8, "little")


def attach(variant: ir.Operation, bitcode: Sequence[tuple[str, bytes]]) -> None:
    """Put each module into the executable's variant, under a name that the provider takes for bitcode."""
    if not bitcode:
        return
    # The provider's module says version 5, and LLVM would refuse to link version 6, whose functions are no different.
    version = ("version", _overriding_flag(b"amdhsa_code_object_version", 500))
    objects = [
        f"#hal.executable.object<{{path = {ir.StringAttr.get(name.removesuffix('.bc') + '.bc')}, "
        f'data = dense<"0x{data.hex()}"> : vector<{len(data)}xi8>}}>'
        for name, data in (version, *bitcode)
    ]
    variant.attributes["objects"] = ir.Attribute.parse(f"[{', '.join(objects)}]")
