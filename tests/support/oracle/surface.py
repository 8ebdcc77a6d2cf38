"""Lists the public names of whichever FlyDSL is installed, with their parameters. As a script, it prints upstream's.

Its standard input is the JSON of a folder to import FlyDSL from, or `null`.
"""

import enum
import importlib
import inspect
import json
import sys

MODULES = (
    "expr", "expr.arith", "expr.math", "expr.gpu", "expr.numeric", "expr.typing", "expr.primitive", "expr.derived",
    "expr.struct", "expr.llvm", "expr.enum", "expr.vector", "expr.buffer_ops", "expr.rocdl", "expr.rocdl.cdna3",
    "expr.rocdl.cdna4", "expr.rocdl.rdna3", "expr.rocdl.rdna4", "expr.rocdl.universal", "expr.utils.arith", "compiler",
    "utils.smem_allocator", "runtime.device",
)  # fmt: skip


def parameters(function):
    """Each as its name, its kind, and whether it has a default. None if Python cannot tell."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[each.name, each.kind.name, each.default is not each.empty] for each in found]


def _is_offered(module, name, value):
    """Leave out the classes of MLIR's operations, and what a module has imported only for its own use."""
    home = getattr(value, "__module__", None) or ""
    if name.startswith("_") or inspect.ismodule(value) or not home.startswith("flydsl"):
        return False
    if "._mlir." in home and "Fly" not in home:
        return inspect.isfunction(value) and ("_ops_gen" in home or ".dialects.rocdl" in home)
    is_own = home.startswith(module.__name__) or ("ROCDL" in home and module.__name__.endswith(("rocdl", "cdna4")))
    return is_own or name in getattr(module, "__all__", ()) or module.__name__ == "flydsl.expr"


def _members(owner):
    """What a class declares, short of what it has as a value or a type of MLIR's."""
    ir = importlib.import_module("flydsl._mlir.ir")
    own = {name for each in owner.__mro__ if each.__module__.startswith("flydsl") for name in vars(each)}
    return sorted(name for name in own - {*dir(ir.Value), *dir(ir.Type), "static_typeid"} if name[0] != "_")


def _is_method(owner, name):
    declared = inspect.getattr_static(owner, name)
    return inspect.isfunction(getattr(declared, "__func__", declared))


def surface():
    found, seen = {}, set()
    for path in MODULES:
        try:
            module = importlib.import_module(f"flydsl.{path}")
        except ImportError:
            continue
        for name, value in vars(module).copy().items():
            if not _is_offered(module, name, value):
                continue
            is_plain = inspect.isclass(value) and not issubclass(value, enum.Enum)
            found[f"{path}:{name}"] = parameters(value) if inspect.isfunction(value) or is_plain else None
            owner = value if inspect.isclass(value) or inspect.isfunction(value) else type(value)
            for member in _members(owner) if inspect.isclass(owner) and owner not in seen else ():
                found[f"{path}:{name}.{member}"] = (
                    parameters(getattr(value, member)) if _is_method(owner, member) else None
                )
            seen.add(owner)
    return found


if __name__ == "__main__":
    sys.path[:0] = filter(None, [json.load(sys.stdin)])
    print(json.dumps(surface()))
