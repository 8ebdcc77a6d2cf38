"""Finds the operation behind a failure whose message names none."""

from __future__ import annotations

import re

from flydsl._mlir import ir
from flydsl.toolchain.wire import UNEXPANDED
from flydsl.toolchain.worker.building import Refusal, body, find
from flydsl.toolchain.worker.locations import Place, place

LOWERED = ("builtin.", "hal.", "llvm.", "rocdl.")

_INTRINSIC = re.compile(r"\bllvm\.[\w.]+")
_ASSEMBLER_ECHO = re.compile(r"<inline asm>:.*\n\s*(\S+)")  # the first word of the line that it quotes
_UNRESOLVED = re.compile(r"unresolved external function '([^']+)'")
_CONSTRAINT = re.compile(r"constraint '([^']+)'")


def _is_meant(operation: ir.Operation, complaint: str) -> bool:
    if operation.name == "llvm.inline_asm":
        text, constraints = (operation.attributes[name].value for name in ("asm_string", "constraints"))
        return (
            f"'{text}'" in complaint
            or not set(_ASSEMBLER_ECHO.findall(complaint)).isdisjoint(text.split())
            or any(each.lstrip("=&") in _CONSTRAINT.findall(complaint) for each in constraints.split(","))
        )
    if operation.name == "llvm.call_intrinsic":
        name = operation.attributes["intrin"].value
    elif operation.name.startswith("rocdl."):
        name = operation.name.replace("rocdl.", "llvm.amdgcn.")
    else:
        return False
    if UNEXPANDED in complaint:
        return "buffer" in name and name.endswith(".lds")
    return name.replace("_", ".") in (each.replace("_", ".") for each in _INTRINSIC.findall(complaint))


def suspects(gpu_module: ir.Operation, complaint: str) -> list[tuple[Place | None, str, str]]:
    """Return the place, description and function of the intrinsics and inline assembly that LLVM complains of."""
    found = [
        (place(operation.location), f"`{operation.name}` is used here", symbol.attributes["sym_name"].value)
        for symbol in body(gpu_module)
        for operation in find(symbol.operation, lambda operation: _is_meant(operation, complaint))
    ]
    return list(dict.fromkeys(found))


def refuse_unresolved(module: ir.Operation, complaint: str) -> None:
    """If the complaint is about an external function that a kernel calls, name the call."""
    for symbol in _UNRESOLVED.findall(complaint):
        for call in find(module, lambda operation: operation.name == "llvm.call" and "callee" in operation.attributes):
            if call.attributes["callee"].value == symbol:
                raise Refusal(call, f"`{symbol}` is called here, but no bitcode defines it.")


def refuse_unlowered(module: ir.Operation) -> None:
    """The translation to LLVM stops at the cast in front of an operation that was not lowered. Name that one."""
    for operation in find(module, lambda operation: not operation.name.startswith(LOWERED)):
        raise Refusal(operation, f"`{operation.name}` is not supported in a kernel, or not with these types.")
