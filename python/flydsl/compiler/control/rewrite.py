"""Turns the branches and loops of a function into nested functions, which `flow` calls or traces.

The new names start with `$`, so that they cannot meet the user's.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TypeVar, overload

from flydsl.compiler.control import syntax
from flydsl.compiler.control.advice import backwards
from flydsl.compiler.control.jumps import can_lower, facts_of, is_range, lower_jumps
from flydsl.compiler.control.memos import mark_memos
from flydsl.compiler.control.patterns import KnownSingletons, lower_match
from flydsl.compiler.control.syntax import (
    ByKind,
    assign,
    at,
    called_name,
    define,
    flow_call,
    literal,
    name_at,
    own_nodes,
)

_N = TypeVar("_N", bound=ast.AST)
_Rewritten = ast.AST | list[ast.stmt]  # a statement may become several

# Calls that need no conversion, and are common enough to save the look-up.
_DIRECT = {"super", "range", "range_constexpr", "const_expr", "int", "float"}
_IN_PLACE = {
    ast.Add: "iadd", ast.Sub: "isub", ast.Mult: "imul", ast.MatMult: "imatmul", ast.Div: "itruediv", ast.Mod: "imod",
    ast.FloorDiv: "ifloordiv", ast.Pow: "ipow", ast.LShift: "ilshift", ast.RShift: "irshift", ast.BitAnd: "iand",
    ast.BitOr: "ior", ast.BitXor: "ixor",
}  # fmt: skip
_SPECIAL = ("__class__", "__dict__", "__bases__", "__code__", "__defaults__", "__kwdefaults__")
_NO_NUMBERS = (ast.Constant, ast.Slice, ast.Tuple)  # as a subscript, none of these is one run-time number
_SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr)


def _binds(*nodes: ast.expr) -> bool:
    """Whether an expression would change its meaning inside a lambda."""
    return any(isinstance(node, (ast.NamedExpr, ast.Yield, ast.YieldFrom)) for node in own_nodes(nodes, (ast.Lambda,)))


def _is_constant(test: ast.expr) -> bool:
    return called_name(test) == "const_expr"


def _thunk(node: ast.expr) -> ast.expr:
    return at(node, ast.Lambda(syntax.parameters(node), node))


def _in_order(node: ast.expr) -> ast.expr:
    is_call = isinstance(node, ast.Call) and not syntax.is_flow_call(node) and called_name(node) not in _DIRECT
    may_be_old = is_call or isinstance(node, (ast.Name, ast.Attribute, ast.Subscript))
    return flow_call(node, "in_order", node) if may_be_old else node


def _way_to(target: ast.Attribute | ast.Subscript) -> list[ast.Subscript]:
    """The subscripts that lead to an element which is assigned: `a[i]` and `a[i][j]` in `a[i][j][k] = b`."""
    way: list[ast.Subscript] = []
    holder = target.value if isinstance(target, ast.Subscript) and type(target.ctx) is ast.Store else None
    while isinstance(holder, ast.Subscript):
        way.append(holder)
        holder = holder.value
    return way


class _Rewriter:
    """Rewrites the body of one function, as an `ast.NodeTransformer` would in twice the time."""

    def __init__(self, function: ast.FunctionDef, nodes: ByKind, in_sequence: bool) -> None:
        self.globals = {name for node in nodes[ast.Global] for name in node.names}
        self.nonlocals = {name for node in nodes[ast.Nonlocal] for name in node.names}
        has_loops = nodes[ast.While] or any(is_range(node.iter) for node in nodes[ast.For])
        self.captured = syntax.read(node for kind in syntax.SCOPES for node in nodes[kind]) if has_loops else set()
        self.captured |= self.nonlocals  # which any function of the enclosing scope may read
        self.is_constant = False  # inside `const_expr`
        self.is_tried = False  # where the program handles exceptions
        self.in_sequence = in_sequence  # inside a loop over something other than a range, or a function defined there
        self.visitors = _VISITORS
        self.shared: set[str] = set()
        self.on_the_way: set[ast.AST] = set()
        self.reversed: set[ast.AST] = set()
        positional = [*function.args.posonlyargs, *function.args.args]
        self.first_parameter = positional[0].arg if positional else None

    @overload
    def visit(self, node: ast.expr) -> ast.expr: ...
    @overload
    def visit(self, node: ast.AST) -> _Rewritten: ...
    def visit(self, node: ast.AST) -> _Rewritten:
        return self.visitors.get(type(node), _Rewriter.generic_visit)(self, node)

    def generic_visit(self, node: _N) -> _N:
        kind: type = node.__class__
        for name in syntax.child_fields(kind):
            child = getattr(node, name, None)
            if child and type(child) not in (ast.Name, ast.Constant):
                setattr(node, name, self.block(child) if type(child) is list else self.visit(child))
        return node

    @overload
    def block(self, block: Sequence[ast.expr]) -> list[ast.expr]: ...
    @overload
    def block(self, block: Sequence[ast.stmt]) -> list[ast.stmt]: ...
    def block(self, block: Sequence[ast.AST]) -> Sequence[ast.AST]:
        done: list[ast.AST] = []
        for node in block:
            notes = self.outer_assignments(node) if (self.globals or self.nonlocals) and type(node) in _SIMPLE else ()
            new = self.visit(node)
            done += new if isinstance(new, list) else [new]
            done += notes
        return done

    def outer_assignments(self, node: ast.AST) -> list[ast.stmt]:
        notes: list[ast.stmt] = []
        for name in sorted(syntax.assigned([node]) & (self.globals | self.nonlocals)):
            reader = literal(node, None) if name in self.globals else _thunk(name_at(node, name))
            notes.append(at(node, ast.Expr(flow_call(node, "assigned", literal(node, name), reader))))
        return notes

    def declarations(self, place: ast.AST, nonlocals: set[str], globals_: set[str]) -> list[ast.stmt]:
        kinds = ((ast.Nonlocal, nonlocals), (ast.Global, globals_))
        return [at(place, kind(sorted(names))) for kind, names in kinds if names]

    def outline(self, place: ast.AST, name: str, block: Sequence[ast.stmt], *parameters: str) -> ast.FunctionDef:
        names = syntax.assigned(block) - self.globals
        self.shared |= names
        body = [*self.declarations(place, names, self.globals), *self.block(block)]
        return define(place, name, body, *parameters)

    def test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp) and not _binds(node):
            return self.chain(node, [flow_call(each, "truth", self.test(each)) for each in node.values])
        return self.visit(node)

    def chain(self, node: ast.BoolOp, operands: list[ast.expr]) -> ast.expr:
        result = operands.pop()
        for operand in reversed(operands):
            result = flow_call(node, "both" if isinstance(node.op, ast.And) else "either", operand, _thunk(result))
        return result

    def loop_names(self, node: ast.For | ast.While, body: Sequence[ast.stmt], *tests: ast.expr) -> ast.expr:
        names, surely_assigned = syntax.assigned(body), set[str]()
        exposed = syntax.read_first(body, surely_assigned) | syntax.read(tests) | self.captured
        # Once a jump has set one of these, no pass follows.
        flags = {name for name in names if name.startswith(("$skip", "$stop", "$result"))}
        fresh = surely_assigned - exposed | flags
        groups = (names - fresh, fresh, syntax.stored_into(body))
        return literal(node, tuple(tuple(sorted(group)) for group in groups))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        rewrite_function(node, self.in_sequence)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        for member in node.body:
            if isinstance(member, ast.FunctionDef):
                rewrite_function(member)
        return node

    def visit_AsyncFunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_Name = visit_Constant = visit_AsyncFunctionDef

    def visit_Global(self, node: ast.AST) -> ast.AST:
        return at(node, ast.Pass())

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> _Rewritten:
        return at(node, ast.Pass()) if node.value is None else self.visit(assign(node, node.target, node.value))

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> ast.AST:
        way = _way_to(node)
        self.on_the_way.update(way)
        if isinstance(node, ast.Subscript) and is_range(node.value) and ast.unparse(node.slice) == "::-1":
            self.reversed.add(node.value)
        self.generic_visit(node)
        may_look_up = isinstance(node, ast.Subscript) and not isinstance(node.slice, _NO_NUMBERS)
        if type(node.ctx) is ast.Load:
            if may_look_up or node in self.on_the_way:
                node.value = flow_call(node, "on_the_way" if node in self.on_the_way else "table", node.value)
            return flow_call(node, "present", node) if self.is_tried else node
        if may_look_up or way:
            node.value = flow_call(node, "into_table", node.value)
        elif isinstance(node, ast.Attribute) and node.attr in _SPECIAL:
            node.value = flow_call(node, "into_special", node.value, literal(node, node.attr))
        else:
            node.value = flow_call(node, "into", node.value)
        return node

    visit_Subscript = visit_Attribute

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if not isinstance(node.target, ast.Name):
            self.generic_visit(node)
            node.target.value.args[1:] = node.target.value.args[1:] or [literal(node, True)]  # type: ignore[attr-defined]
            return node
        operands = (name_at(node, node.target.id), literal(node, _IN_PLACE[type(node.op)]), self.visit(node.value))
        return assign(node, node.target, flow_call(node, "augment", *operands))

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        """It stays an `assert`, so a known condition raises what Python raises, and `python -O` removes it."""
        source, binds = literal(node, ast.unparse(node.test)), _binds(node.test)
        test, node.msg = self.test(node.test), node.msg and self.visit(node.msg)
        shown = node.msg if node.msg and not _binds(node.msg) else source
        match shown:
            case ast.BinOp(ast.Constant(str()) as text, ast.Mod(), operands):
                shown = flow_call(shown, "interpolate", text, operands)
        message = _thunk(shown)
        method, subject = ("holds", test) if binds else ("holds_or_vanishes", _thunk(test))
        node.test = flow_call(node, method, subject, message)
        return node

    def visit_Try(self, node: ast.Try | ast.With) -> ast.AST:
        """A handler must not take what only some paths lack for something that is missing."""
        managers = [called_name(item.context_expr) for item in getattr(node, "items", ())]
        if not getattr(node, "handlers", ()) and not managers:
            return self.generic_visit(node)
        was_tried = self.is_tried
        self.is_tried |= not managers or "suppress" in managers
        body, node.body = self.block(node.body), []
        self.is_tried = was_tried
        self.generic_visit(node)
        noting = [at(node, ast.Expr(flow_call(node, "before_handler"))), at(node, ast.Raise())]
        node.body = [at(node, ast.Try(body, [at(node, ast.ExceptHandler(None, None, noting))], [], []))]
        return node

    visit_With = visit_Try

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        """Only a few kinds of expression may stand in a pattern."""
        node.pattern = KnownSingletons().visit(node.pattern)
        node.guard, node.body = node.guard and self.visit(node.guard), self.block(node.body)
        return node

    def visit_Set(self, node: ast.Set) -> ast.AST:
        members = self.block(node.elts)
        are_plain = (ast.Constant, ast.Starred)
        node.elts = [each if isinstance(each, are_plain) else flow_call(node, "hashed", each) for each in members]
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _in_order(node.iter)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        node.value = _in_order(node.value) if type(node.ctx) is ast.Load else node.value
        return node

    def visit_If(self, node: ast.If) -> _Rewritten:
        if _is_constant(node.test):
            return self.generic_visit(node)
        test = self.test(node.test)
        arms = [self.outline(node, name, arm) for name, arm in (("$then", node.body), ("$else", node.orelse)) if arm]
        otherwise = name_at(node, "$else") if node.orelse else literal(node, None)
        return [*arms, at(node, ast.Expr(flow_call(node, "branch", test, name_at(node, "$then"), otherwise)))]

    def visit_While(self, node: ast.While) -> _Rewritten:
        names, constant = self.loop_names(node, node.body, node.test), literal(node, _is_constant(node.test))
        assigned, stop = syntax.assigned([node.test]), facts_of(node).stop
        self.shared |= assigned
        checking = [*self.declarations(node, assigned, set()), at(node, ast.Return(self.test(node.test)))]
        functions = [define(node, "$test", checking), self.outline(node, "$body", node.body)]
        arguments = (name_at(node, "$test"), name_at(node, "$body"), names, literal(node, stop), constant)
        return [*functions, at(node, ast.Expr(flow_call(node, "repeat", *arguments)))]

    def visit_For(self, node: ast.For) -> _Rewritten:
        stop, carry = facts_of(node).stop, facts_of(node).carry
        if not is_range(node.iter):
            return self.unrolled_loop(node, stop)
        item: ast.expr = name_at(node, "$item")
        if carry is not None:
            state = at(node, ast.List([at(node, ast.Starred(name_at(node, carry), ast.Load()))], ast.Load()))
            item = at(node, ast.Tuple([item, state], ast.Load()))
        body = [assign(node, node.target, item), *node.body]
        names = self.loop_names(node, body)
        named = {keyword.arg: keyword.value for keyword in node.iter.keywords}
        given = [*node.iter.args[:3], *(named[key] for key in ("start", "stop", "step") if key in named)]
        bounds = at(node, ast.Tuple([self.visit(each) for each in given], ast.Load()))
        facts = (names, literal(node, stop), literal(node, carry is not None), literal(node, self.in_sequence))
        call = flow_call(node, "count", node.iter.func, bounds, name_at(node, "$body"), *facts)
        return [self.outline(node, "$body", body, "$item"), at(node, ast.Expr(call))]

    def unrolled_loop(self, node: ast.For, stop: str | None) -> ast.AST:
        was_in_sequence = self.in_sequence
        if called_name(node.iter) != "range_constexpr":
            self.in_sequence = True
        elif stop is None:
            node.iter = flow_call(node, "unrolled", node.iter)
        node.iter = _in_order(node.iter)
        rewritten: ast.AST = self.generic_visit(node) if stop is None else self.python_loop(node, stop)
        self.in_sequence = was_in_sequence
        return rewritten

    def python_loop(self, node: ast.For, stop: str) -> ast.AST:
        """An unrolled loop that may be left at run time: each pass is guarded."""
        item = stop.replace("stop", "item")
        body = [assign(node, stop, False), assign(node, node.target, name_at(node, item)), *node.body]
        guarded = self.block([at(node, ast.If(name_at(node, stop), [assign(node, stop, True)], body))])
        items = flow_call(node, "guarded_items", self.visit(node.iter), _thunk(name_at(node, stop)))
        return at(node, ast.For(at(node, ast.Name(item, ast.Store())), items, guarded, []))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if _is_constant(node.test) or _binds(node.body, node.orelse):
            return self.generic_visit(node)
        arms = [_thunk(self.visit(arm)) for arm in (node.body, node.orelse)]
        return flow_call(node, "choose", self.test(node.test), *arms)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        return self.generic_visit(node) if _binds(node) else self.chain(node, list(map(self.visit, node.values)))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        is_not = isinstance(node.op, ast.Not)
        return flow_call(node, "negate", self.test(node.operand)) if is_not else self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        first, right = type(node.ops[0]), node.comparators[0]
        is_plain = first in (ast.Lt, ast.LtE, ast.Gt, ast.GtE) or (
            first in (ast.Eq, ast.NotEq) and isinstance(right, ast.Constant)
        )
        if (len(node.ops) == 1 and is_plain) or _binds(*node.comparators[1:]):
            return self.generic_visit(node)
        if first in (ast.In, ast.NotIn) and isinstance(right, ast.Set):  # which would hash its members
            node.comparators[0] = at(right, ast.Tuple(right.elts, ast.Load()))
        arguments = [self.visit(node.left)]
        for index, (op, operand) in enumerate(zip(node.ops, map(self.visit, node.comparators), strict=True)):
            name = type(op).__name__ + "Now" * (self.is_constant and isinstance(op, (ast.Is, ast.IsNot)))
            arguments += [literal(node, name), _thunk(operand) if index else operand]
        return flow_call(node, "compare", *arguments)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        was_constant = self.is_constant
        self.is_constant |= _is_constant(node)
        if syntax.is_flow_call(node):
            node.args = self.block(node.args)
            return node
        if called_name(node) == "reversed":
            self.reversed.update(node.args)
        is_counted = node in self.reversed and 1 <= len(node.args) <= 3 and is_range(node)
        reverse = backwards(node.args) if is_counted else None
        self.generic_visit(node)
        self.is_constant = was_constant
        if is_range(node) and not node.keywords:
            return flow_call(node, "known_range", node.func, literal(node, reverse), *node.args)
        name = node.func.id if isinstance(node.func, ast.Name) else None
        if name == "super" and not node.args and self.first_parameter:
            node.args = [name_at(node, "__class__"), name_at(node, self.first_parameter)]
        if name == "type" and len(node.args) == 1 and not isinstance(node.args[0], ast.Starred):
            node.args = [flow_call(node, "classed", node.args[0])]
        if name not in _DIRECT:
            node.func = flow_call(node.func, "callee", node.func)
        return node


_VISITORS: dict[type, Callable[..., _Rewritten]] = {
    getattr(ast, name[6:]): method for name, method in vars(_Rewriter).items() if name.startswith("visit_")
}
_IN_GENERATORS: dict[type, Callable[..., _Rewritten]] = {
    kind: _VISITORS[kind]
    for kind in (
        *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Attribute, ast.Subscript, ast.AugAssign, ast.Call),
        *(ast.Compare, ast.Set, ast.Starred, ast.comprehension, ast.match_case, ast.Assert),
    )
}


def _reads_frame(call: ast.Call) -> bool:
    return getattr(call.func, "id", None) in ("locals", "eval", "exec") and len(call.args) < 2


def _prepare(function: ast.FunctionDef, nodes: ByKind) -> None:
    """Lower `match`, and mark the memos."""
    kinds = (ast.If, ast.For, ast.While, ast.With, ast.Try, ast.ExceptHandler, ast.match_case)
    owners = [function, *(node for kind in kinds for node in nodes[kind])]
    blocks = [getattr(node, name, []) for node in owners for name in ("body", "orelse", "finalbody")]
    for block in blocks:
        mark_memos(block)
    for block in blocks if nodes[ast.Match] else ():
        block[:] = [new for node in block for new in (lower_match(node) if isinstance(node, ast.Match) else [node])]


def rewrite_function(function: ast.FunctionDef, in_sequence: bool = False) -> bool:
    """Rewrite a function, and those nested in it, in place. Of a generator, only the expressions change."""
    nodes = ByKind(own_nodes(function.body))
    if any(map(_reads_frame, nodes[ast.Call])):
        return False
    rewriter = _Rewriter(function, nodes, in_sequence)
    if not can_lower(nodes):
        rewriter.visitors = _IN_GENERATORS
        function.body = rewriter.block(function.body)
        return True
    _prepare(function, nodes)
    lower_jumps(function)
    body = rewriter.block(function.body)
    # An annotation without a value makes a name local, so that the nested functions can share it.
    local = sorted(rewriter.shared - rewriter.nonlocals)
    bindings = [
        at(function, ast.AnnAssign(at(function, ast.Name(name, ast.Store())), literal(function, 0), None, 1))
        for name in local
    ]
    function.body = [*rewriter.declarations(function, rewriter.nonlocals, rewriter.globals), *bindings, *body]
    return True
