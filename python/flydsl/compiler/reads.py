"""What a piece of Python may read from outside itself, as its bytecode tells."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from opcode import EXTENDED_ARG, opmap, opname
from types import CodeType
from typing import NamedTuple

from flydsl.compiler.control.source import nested_code

Path = tuple[str, ...]  # a variable, and the attributes that are read from it in a row
# How these are listed when they are read of `type(x)` or `x.__class__`. That is common, and reads no function's name.
CLASS_NAMES = {"__name__": "type().__name__", "__qualname__": "type().__qualname__"}


def _codes(*names: str) -> frozenset[int]:
    return frozenset(opmap[name] for name in names if name in opmap)


_FILLER = _codes("CACHE", "PRECALL")
_VARIABLE = _codes("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_GLOBAL = _codes("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE = _codes("LOAD_ATTR", "LOAD_METHOD")
_NAMING = _ATTRIBUTE | _codes("LOAD_SUPER_ATTR", "IMPORT_FROM")
_IMPORT, _MATCH = _codes("IMPORT_NAME"), _codes("MATCH_CLASS")
_CONSTANT, _SMALL_INT = _codes("LOAD_CONST"), _codes("LOAD_SMALL_INT")
_CALL = _codes("CALL", "CALL_FUNCTION")
_ONE_VALUE = _GLOBAL | _VARIABLE | _codes("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW")
_STORE = _codes("STORE_FAST")
_LOCAL = frozenset(number for name, number in opmap.items() if "LOAD_FAST" in name)
_LOOKUPS = ("getattr", "hasattr")
_DOTTED = re.compile(r"[^\W\d]\w*(?:\.\w+)*")
# The low bits of these instructions' arguments are flags.
_FLAG_BITS = {
    opmap[name]: bits
    for name, bits, since in (("LOAD_GLOBAL", 1, (3, 11)), ("LOAD_ATTR", 1, (3, 12)), ("LOAD_SUPER_ATTR", 2, (3, 12)))
    if sys.version_info >= since
}


class Reads(NamedTuple):
    """What a function's bytecode may read from outside itself."""

    globals: frozenset[Path]
    variables: frozenset[Path]  # of enclosing functions
    imports: frozenset[tuple[str, Path]]  # a module as it is written, dots in front, and what is taken from it
    modules: frozenset[Path]  # from a module that is imported into a local variable
    attributes: frozenset[str]  # the name of every attribute that is read, of whatever object
    lookups: frozenset[str]  # `getattr`, `hasattr` and `type`, where a call was counted as a plain read of an attribute
    texts: frozenset[str]  # the strings that could be annotations


def is_special(name: object) -> bool:
    """Whether it is a name such as `__call__`."""
    return isinstance(name, str) and name.startswith("__") and name.endswith("__")


def paths_in(text: str) -> list[Path]:
    """The variables that an expression may read, and some more.

    >>> paths_in("fx.Array[T, 4]")
    [('fx', 'Array'), ('T',)]
    """
    return [tuple(each.split(".")) for each in _DOTTED.findall(text)]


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


def _literal_name(steps: Sequence[tuple[int, int]], start: int, code: CodeType) -> int | None:
    """Where the name is, if what `start` loads is called with `(variable.attributes, "name")` and perhaps a default."""
    at = start + 2
    if at >= len(steps) or steps[start + 1][0] not in _ONE_VALUE:
        return None
    while steps[at][0] in _ATTRIBUTE:
        at += 1
    if steps[at][0] not in _CONSTANT or type(code.co_consts[steps[at][1]]) is not str:
        return None
    has_default = steps[at + 1][0] in _ONE_VALUE | _CONSTANT | _SMALL_INT if at + 2 < len(steps) else False
    operation, count = steps[min(at + 1 + has_default, len(steps) - 1)]
    return at if operation in _CALL and count == 2 + has_default else None


def _name_of_type(steps: Sequence[tuple[int, int]], start: int, code: CodeType) -> int | None:
    """Where one of `CLASS_NAMES` is, if it is read of what `start` loads, called with one variable."""
    if len(steps) < start + 4 or steps[start + 1][0] not in _ONE_VALUE:
        return None
    (call, count), (read, name) = steps[start + 2 : start + 4]
    is_match = call in _CALL and count == 1 and read in _ATTRIBUTE and code.co_names[name] in CLASS_NAMES
    return start + 3 if is_match else None


def _locals_read(operation: int, argument: int) -> tuple[int, ...]:
    """From Python 3.13, one instruction may name two variables."""
    if opname[operation].count("FAST") == 1:
        return (argument,)
    return (argument >> 4, argument & 15) if opname[operation].startswith("LOAD") else (argument & 15,)


def _imported_locals(steps: Sequence[tuple[int, int]], code: CodeType) -> dict[int, int]:
    """For each plain `import module`, the local variable that gets it, unless that can be read by name."""
    if "locals" in code.co_names or "vars" in code.co_names:
        return {}
    return {at: steps[at + 1][1] for at, step in enumerate(steps) if step[0] in _IMPORT and steps[at + 1][0] in _STORE}


def _strings(constants: Iterable[object]) -> Iterator[str]:
    for each in constants:
        if isinstance(each, str):
            yield each
        elif isinstance(each, tuple):
            yield from _strings(each)


@functools.lru_cache(maxsize=4096)
def reads_of(outermost: CodeType) -> Reads:
    """The reads of a function's code, and of the functions in it.

    >>> sorted(reads_of((lambda x: math.inf + TILE * x.size).__code__).globals)
    [('TILE',), ('math', 'inf')]
    """
    globals_: list[list[str]] = []
    variables: list[list[str]] = []
    modules: list[tuple[str, list[str]]] = []
    imports: set[tuple[str, Path]] = set()
    attributes, lookups = set(), set()
    for code in nested_code(outermost):
        names, cells = code.co_names, _variable_names(code)
        path: list[str] = []
        constants: list = [0, None]
        steps, literal, class_name = list(_instructions(code)), None, None
        imported = _imported_locals(steps, code)
        for at, (operation, argument) in enumerate(steps):
            if at == literal:
                attributes.add(code.co_consts[argument])
                path.append(code.co_consts[argument])
            if operation in _NAMING:
                name = names[argument]
                attributes.add(CLASS_NAMES.get(name, name) if at == class_name else name)
                class_name = at + 1 if name == "__class__" else class_name
                if operation in _ATTRIBUTE:
                    path.append(name)
                    continue
            path = []
            if operation in _GLOBAL and names[argument] in _LOOKUPS and (found := _literal_name(steps, at, code)):
                literal = found
                lookups.add(names[argument])
            elif operation in _GLOBAL and names[argument] == "type" and (found := _name_of_type(steps, at, code)):
                class_name = found
                lookups.add("type")
            elif operation in _GLOBAL:
                globals_.append(path := [names[argument]])
            elif operation in _VARIABLE:
                variables.append(path := [cells[argument]])
            elif operation in _CONSTANT:
                constants.append(code.co_consts[argument])
            elif operation in _SMALL_INT:
                constants.append(argument)
            elif operation in _LOCAL and imported:
                for variable in _locals_read(operation, argument):
                    path = []
                    modules += [(names[steps[step][1]], path) for step, each in imported.items() if each == variable]
            elif operation in _IMPORT and at in imported:  # whether it is there may be all that the code asks
                imports.add((names[argument], ("__name__",)))
            elif operation in _IMPORT:
                level, taken = constants[-2:]
                imports.add(("." * level + names[argument], taken or ()))
            elif operation in _MATCH:
                attributes.add("__dict__")
    outside = frozenset(tuple(path) for path in variables if path[0] in outermost.co_freevars)
    texts = frozenset(each for code in nested_code(outermost) for each in _strings(code.co_consts))
    attributes.update(filter(is_special, texts))  # `getattr` may be given them
    paths = frozenset(map(tuple, globals_))
    through = frozenset((module.partition(".")[0], *path) for module, path in modules)
    return Reads(paths, outside, frozenset(imports), through, frozenset(attributes), frozenset(lookups), texts)
