"""Makes the types in signatures into links, and gives an entry to each that has no public name."""

import ast

from manual.names import Entry
from manual.source import Assignment, definition_of, source_of


class Glossary(ast.NodeTransformer):
    def __init__(self, public: dict[tuple[str, str], str]) -> None:
        """`public` has the reference's name for each definition, which is a module and a name in it."""
        self.public = public
        self.entries: dict[tuple[str, str], Entry] = {}
        self._home = ""

    def annotation(self, text: str, home: str) -> str:
        """Write each type of ours as `~fx.Tensor`, which Sphinx shows as a link with the text `Tensor`."""
        return ast.unparse(self._linked(ast.parse(text, mode="eval").body, home))

    def signature(self, text: str, home: str) -> str:
        if not text:
            return text
        (function,) = ast.parse(f"def f{text}: ...").body
        assert isinstance(function, ast.FunctionDef)
        for node in ast.walk(function.args):
            if isinstance(node, ast.arg) and node.annotation:
                node.annotation = self._linked(node.annotation, home)
        result = f" -> {ast.unparse(self._linked(function.returns, home))}" if function.returns else ""
        return f"({ast.unparse(function.args)}){result}"

    def _linked(self, node: ast.expr, home: str) -> ast.expr:
        outer, self._home = self._home, home
        linked: ast.expr = self.visit(node)
        self._home = outer
        return linked

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        """A string is a type in quotes."""
        return self.visit(ast.parse(node.value, mode="eval").body) if isinstance(node.value, str) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        return node if ast.unparse(node.value).endswith("Literal") else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        """As in `fx.Tensor`, or `numeric.Int32`."""
        origin, name = source_of(self._home).imports.get(ast.unparse(node.value), ("", ""))
        module = f"{origin}.{name}"
        return self._link(node, definition_of(module, node.attr)) if module.startswith("flydsl.") else node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._link(node, definition_of(self._home, node.id))

    def _link(self, node: ast.expr, definition: tuple[str, str] | None) -> ast.expr:
        if not definition:
            return node
        if definition not in self.public and definition not in self.entries:
            self._add(*definition)
        return ast.Name(f"~{self.public.get(definition) or '.'.join(definition)}")

    def _add(self, home: str, name: str) -> None:
        source = source_of(home)
        assignment = source.assignments.get(name, Assignment())
        doc = source.classes.get(name) or assignment.docstring or assignment.comment
        self.entries[home, name] = entry = Entry(name, "type" if assignment.value else "class", doc, home)
        self.explain(entry, assignment.value)
        for qualified, each in source.assignments.items():
            owner, _, member = qualified.rpartition(".")
            if owner == name and member[0] != "_":
                options = {"type": each.annotation and self.annotation(each.annotation, home)}
                entry.members.append(Entry(member, "attribute", each.docstring or each.comment, home, options=options))

    def explain(self, entry: Entry, value: str) -> None:
        """Show what a type alias or a type variable stands for."""
        match ast.parse(value).body:
            case [ast.Expr(ast.Call(args=[_, *choices], keywords=keywords))]:
                limits = [ast.unparse(each) for each in [*choices, *(k.value for k in keywords if k.arg == "bound")]]
                value = " | ".join(limits)
                entry.doc = f"A type variable: it is one type throughout a signature. {entry.doc}"
        entry.options["canonical"] = self.annotation(value, entry.home) if value else ""
