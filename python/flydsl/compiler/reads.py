"""What a piece of Python may read from outside itself, as its bytecode tells."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from opcode import EXTENDED_ARG, opmap
from types import CodeType
from typing import NamedTuple

from flydsl.compiler.control.source import nested_code

Path = tuple[str, ...]  # a variable, and the attributes that are read from it in a row


def _codes(*names: str) -> frozenset[int]:
    return frozenset(opmap[name] for name in names if name in opmap)


_FILLER = _codes("CACHE")
_VARIABLE = _codes("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_GLOBAL = _codes("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE = _codes("LOAD_ATTR", "LOAD_METHOD")
_NAMING = _ATTRIBUTE | _codes("LOAD_SUPER_ATTR", "IMPORT_FROM")
_IMPORT, _MATCH = _codes("IMPORT_NAME"), _codes("MATCH_CLASS")
_CONSTANT, _SMALL_INT = _codes("LOAD_CONST"), _codes("LOAD_SMALL_INT")
# The low bits of these instructions' arguments are flags.
_FLAG_BITS = {
    opmap[name]: bits
    for name, bits, since in (("LOAD_GLOBAL", 1, (3, 11)), ("LOAD_ATTR", 1, (3, 12)), ("LOAD_SUPER_ATTR", 2, (3, 12)))
    if sys.version_info >= since
}


class Reads(NamedTuple):
    globals: frozenset[Path]
    variables: frozenset[Path]  # of enclosing functions
    imports: frozenset[tuple[str, Path]]  # a module as it is written, dots in front, and what is taken from it
    attributes: frozenset[str]  # the name of every attribute that is read, of whatever object
    texts: frozenset[str]  # the strings that could be such a name


def _instructions(code: CodeType) -> Iterator[tuple[int, int]]:
    raw, high = code.co_code, 0
    for operation, low in zip(raw[::2], raw[1::2], strict=True):
        if operation == EXTENDED_ARG:
            high = (high | low) << 8
        elif operation not in _FILLER:
            yield operation, (high | low) >> _FLAG_BITS.get(operation, 0)
            high = 0


def _variable_names(code: CodeType) -> tuple[str, ...]:
    local = code.co_varnames if sys.version_info >= (3, 11) else ()
    return (*local, *(name for name in code.co_cellvars if name not in local), *code.co_freevars)


@functools.lru_cache(maxsize=4096)
def reads_of(outermost: CodeType) -> Reads:
    """The reads of a function's code, and of the functions in it.

    >>> sorted(reads_of((lambda x: math.inf + TILE * x.size).__code__).globals)
    [('TILE',), ('math', 'inf')]
    """
    globals_: list[list[str]] = []
    variables: list[list[str]] = []
    imports, attributes = set(), set()
    for code in nested_code(outermost):
        names, cells = code.co_names, _variable_names(code)
        path: list[str] = []
        constants: list = [0, None]
        for operation, argument in _instructions(code):
            if operation in _NAMING:
                attributes.add(names[argument])
                if operation in _ATTRIBUTE:
                    path.append(names[argument])
                    continue
            path = []
            if operation in _GLOBAL:
                globals_.append(path := [names[argument]])
            elif operation in _VARIABLE:
                variables.append(path := [cells[argument]])
            elif operation in _CONSTANT:
                constants.append(code.co_consts[argument])
            elif operation in _SMALL_INT:
                constants.append(argument)
            elif operation in _IMPORT:
                level, taken = constants[-2:]
                imports.add(("." * level + names[argument], taken or ()))
            elif operation in _MATCH:
                attributes.add("__dict__")
    outside = frozenset(tuple(path) for path in variables if path[0] in outermost.co_freevars)
    strings = (each for code in nested_code(outermost) for each in code.co_consts if type(each) is str)
    texts = frozenset(filter(str.isidentifier, strings))
    return Reads(frozenset(map(tuple, globals_)), outside, frozenset(imports), frozenset(attributes), texts)
