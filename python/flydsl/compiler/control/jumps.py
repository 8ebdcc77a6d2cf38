"""Replaces `return`, `break` and `continue` by flags, since MLIR's regions run to their end.

The function's body is level 0, and each loop is a level. `$skipN` says that the rest of the level's body is not to run,
and `$stopN` that its loop is over. The form `for i, state in range(..., init=...)` becomes a loop over `$carryN`.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeGuard

from flydsl.compiler.control.syntax import LOOPS, SCOPES, ByKind, assign, at, called_name, flow_call, literal, name_at

_JUMPS = (ast.Return, ast.Break, ast.Continue)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


@dataclass
class LoopFacts:
    """What `rewrite` needs to know of a loop. It rides on the node, as `facts`."""

    stop: str | None = None
    carry: str | None = None


def facts_of(loop: ast.For | ast.While) -> LoopFacts:
    """Those of a loop whose jumps have been lowered."""
    facts: LoopFacts = vars(loop)["facts"]
    return facts


def is_range(node: ast.expr) -> TypeGuard[ast.Call]:
    return (
        isinstance(node, ast.Call) and called_name(node) == "range" and ast.unparse(node.func) in ("range", "fx.range")
    )


def initial_state(loop: ast.AST) -> ast.expr | None:
    if not isinstance(loop, ast.For) or not is_range(loop.iter):
        return None
    call = loop.iter
    given = [*call.args[3:], *(keyword.value for keyword in call.keywords if keyword.arg == "init")]
    return given[0] if given and not (isinstance(given[0], ast.Constant) and given[0].value is None) else None


def _always_jumps(block: Sequence[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _always_jumps(last.body) and _always_jumps(last.orelse)
    return isinstance(last, _JUMPS)


def _statements(block: Sequence[ast.AST], stop: tuple[type, ...] = ()) -> list[ast.AST]:
    """The statements of a function in a block, at any depth. Those of the `stop` kinds are not entered."""
    found, stop = list(block), (*SCOPES, *stop)
    for node in found:
        if not isinstance(node, stop):
            for field in _BLOCKS:
                found += getattr(node, field, ())
    return found


def _jumps(block: Sequence[ast.stmt]) -> set[type]:
    """The kinds of jump that leave a block."""
    kinds: set[type] = set()
    for node in _statements(block, LOOPS):
        if isinstance(node, LOOPS):
            kinds |= _jumps(node.body) & {ast.Return} | _jumps(node.orelse)
        elif isinstance(node, _JUMPS):
            kinds.add(type(node))
    return kinds


def can_lower(nodes: ByKind) -> bool:
    """A true generator stays as it is, and so does a function that jumps out of a `finally`."""
    yields: set[ast.expr] = {*nodes[ast.Yield], *nodes[ast.YieldFrom]}
    for node in nodes[ast.For] if yields else ():
        if initial_state(node) is not None:
            yields -= {each.value for each in _statements(node.body) if isinstance(each, (ast.Expr, ast.Assign))}
    return not yields and not any(_jumps(node.finalbody) for node in nodes[ast.Try])


class _Lowering:
    def __init__(self) -> None:
        self.count = 0
        self.levels = [0]
        self.carries: list[tuple[str, list[ast.expr]]] = []

    def block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        done: list[ast.stmt] = []
        for index, node in enumerate(block):
            if isinstance(node, _JUMPS):
                return done + self.jump(node)
            if not isinstance(node, (ast.Expr, ast.Assign)) and _jumps([node]) and (rest := block[index + 1 :]):
                if isinstance(node, ast.If) and _always_jumps(node.body) != _always_jumps(node.orelse):
                    (node.orelse if _always_jumps(node.body) else node.body).extend(rest)
                    return done + self.statement(node)
                return done + self.statement(node) + self.unless(f"$skip{self.levels[-1]}", rest)
            done += self.statement(node)
        return done

    def unless(self, flag: str, block: list[ast.stmt]) -> list[ast.stmt]:
        """Each arm restates the flag, so that the code in it sees a known value."""
        place = block[0]
        body = [assign(place, flag, False), *self.block(block)]
        return [at(place, ast.If(name_at(place, flag), [assign(place, flag, True)], body))]

    def jump(self, node: ast.stmt) -> list[ast.stmt]:
        levels = self.levels if isinstance(node, ast.Return) else self.levels[-1:]
        flags = [f"$skip{level}" for level in levels]
        if not isinstance(node, ast.Continue):
            flags += [f"$stop{level}" for level in levels if level]
        result = [assign(node, "$result", node.value or literal(node, None))] if isinstance(node, ast.Return) else []
        return [*result, *(assign(node, flag, True) for flag in flags)]

    def statement(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, LOOPS):
            return self.loop(node)
        if isinstance(node, (ast.Expr, ast.Assign)) and isinstance(node.value, ast.Yield):
            carry, targets = self.carries[-1]
            targets += getattr(node, "targets", ())
            values = node.value.value or literal(node, None)
            return [assign(node, carry, flow_call(node, "next_state", values, name_at(node, carry)))]
        if isinstance(node, ast.Try) and node.orelse and _jumps(node.body):
            node.orelse = [
                at(node, ast.If(name_at(node, f"$skip{self.levels[-1]}"), [at(node, ast.Pass())], node.orelse))
            ]
        if not isinstance(node, SCOPES):
            for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                for field in ("body", "orelse", "finalbody"):
                    if getattr(part, field, None):
                        setattr(part, field, self.block(getattr(part, field)))
        return [node]

    def loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        self.count += 1
        level, jumps, init = self.count, _jumps(node.body), initial_state(node)
        vars(node)["facts"] = facts = LoopFacts()
        before: list[ast.stmt] = []
        opening: list[ast.stmt] = [assign(node, f"$skip{level}", False)] if jumps else []
        if jumps - {ast.Continue}:
            facts.stop = f"$stop{level}"
            before.append(assign(node, facts.stop, False))
        if init is not None:
            facts.carry = f"$carry{level}"
            before.append(assign(node, facts.carry, flow_call(node, "initial_state", init)))
            self.carries.append((facts.carry, []))
        self.levels.append(level)
        node.body = opening + self.block(node.body)
        self.levels.pop()

        after: list[ast.stmt] = []
        if facts.carry is not None:
            for target in {ast.dump(target): target for target in self.carries.pop()[1]}.values():
                after.append(assign(node, target, flow_call(node, "final_state", name_at(node, facts.carry))))
        orelse, node.orelse = node.orelse, []
        if orelse:
            after += self.unless(facts.stop, orelse) if facts.stop else self.block(orelse)
        return [*before, node, *after]


def lower_jumps(function: ast.FunctionDef) -> None:
    body, last = function.body, function.body[-1]
    if not any(isinstance(node, ast.Return) and node is not last for node in _statements(body)):
        ending = [body.pop()] if isinstance(last, ast.Return) else []
        function.body = _Lowering().block(body) + ending
        return
    if not _always_jumps(body):
        body.append(at(last, ast.Return(None)))
    lowered = _Lowering().block(body)
    function.body = [assign(function, "$skip0", False), *lowered, at(last, ast.Return(name_at(last, "$result")))]
