"""A Sphinx extension that links code such as `fx.copy` to its entry in the reference."""

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode

# What the pages put before a name, and what the reference does.
_PREFIXES = {
    "fl.": "flydsl.layout.",
    "flydsl.compiler.": "flyc.",
    "flydsl.expr.": "fx.",
    "timing.": "flydsl.runtime.timing.",
    "": "flydsl.",
}


def _link(app: Sphinx, page: str, names: list[str], text: nodes.Element) -> nodes.reference | None:
    """A link to the first of the names that has an entry."""
    objects = app.env.domains.python_domain.objects
    name = next((each for each in names if each in objects), None)
    return make_refnode(app.builder, page, objects[name].docname, objects[name].node_id, text, name) if name else None


def _link_code(app: Sphinx, tree: nodes.document, page: str) -> None:
    for code in list(tree.findall(nodes.literal)):
        name = code.astext().removeprefix("@").partition("(")[0]
        if "." in name and isinstance(code.parent, nodes.paragraph):
            others = [new + name.removeprefix(old) for old, new in _PREFIXES.items() if name.startswith(old)]
            if link := _link(app, page, [name, *others], code.deepcopy()):
                code.replace_self(link)


def _take_types_exactly(app: Sphinx, tree: nodes.document) -> None:
    """Ours come with their full names. If Sphinx searched, it would take the builtin `type` for `fx.Tensor.type`."""
    for node in tree.findall(addnodes.pending_xref):
        for hint in ("refspecific", "py:module", "py:class"):
            node.attributes.pop(hint, None)


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", _take_types_exactly)
    app.connect("doctree-resolved", _link_code)
