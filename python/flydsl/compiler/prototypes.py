"""Compares the external functions that a trace has declared with the bitcode that defines them."""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Iterable

from flydsl._mlir import ir
from flydsl._mlir._provider import device_library
from flydsl.compiler.bitstream import Signature, definitions
from flydsl.errors import locate
from flydsl.trace.bitcode import Bitcode
from flydsl.trace.builder import place_of
from flydsl.trace.state import Trace

_IN_DEVICE_LIBRARY = re.compile(r"__(ockl|ocml)_")
_WORD = re.compile(r"i(1|8|16)$")  # each of these is passed in a whole register
_FFI_NAMES = {"i32": "int32", "i64": "int64", "f32": "float32", "f64": "float64", "void": "void"}


@functools.cache
def _device_library(name: str) -> Bitcode:
    return Bitcode.read(str(device_library(name)))


def _registers(types: Iterable[str]) -> int:
    """How many registers values of these types take at the least."""
    return sum(0 if each in ("void", "?") else 2 if each in ("i64", "f64") else 1 for each in types)


def _compare(symbol: str, declared: str, defined: Signature, file: Bitcode, place: tuple[str, int] | None) -> None:
    result, *arguments = re.findall(r"\w+", declared.partition("<")[2])
    gives, *takes = (_WORD.sub("i32", each) for each in (defined.result, *defined.arguments))
    if arguments == takes and result in (gives, "void"):
        return
    message = f"`{symbol}` is declared as ({', '.join(arguments)}) -> {result}, but {file.path} defines it as "
    message += f"({', '.join(defined.arguments)}) -> {defined.result}. "
    if _FFI_NAMES.keys() >= {gives, *takes}:
        message += f"Declare it as ffi({symbol!r}, {[_FFI_NAMES[each] for each in takes]}, {_FFI_NAMES[gives]!r})."
    else:
        message += "`ffi` has no such types: call it from a function that takes and gives numbers of 32 or 64 bits."
    # Otherwise each side finds the bits that the other has left, which a program may mean.
    if _registers(takes) > _registers(arguments) or (gives != "?" and _registers([result]) > _registers([gives])):
        locate(error := TypeError(message), place)
        raise error
    warnings.warn_explicit(message, UserWarning, *(place or ("<kernel>", 0)))


def check_prototypes(trace: Trace) -> None:
    """Refuse a call of a variable, and a prototype with which one side would read what the other has not written."""
    if not (trace.externals or trace.bitcode):
        return
    for function in (each.operation for each in trace.gpu_module_body):
        if function.name != "llvm.func" or function.regions[0].blocks:
            continue
        symbol, place = ir.StringAttr(function.attributes["sym_name"]).value, place_of(function.location)
        files = list(trace.bitcode.values())
        if symbol in trace.externals and (library := _IN_DEVICE_LIBRARY.match(symbol)):
            files.append(_device_library(library[1]))
        file = next((each for each in files if symbol in definitions(each.data)), None)
        if file is None:
            continue
        if (defined := definitions(file.data)[symbol]) is None:
            error = TypeError(
                f"`{symbol}` is called here, but in {file.path} it is a variable. Add a function that returns it to "
                "that file, and call that."
            )
            locate(error, place)
            raise error
        if symbol in trace.externals:
            _compare(symbol, trace.externals[symbol], defined, file, place)
