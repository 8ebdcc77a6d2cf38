"""What only a type checker reads must agree with what exists at run time."""

import ast
import inspect
from pathlib import Path

import pytest

import flydsl.expr as fx
from flydsl.expr.values import vector_aliases

SIGNATURES = ast.parse(Path(vector_aliases.__file__).with_name("signatures.pyi").read_text(encoding="utf-8"))


def for_checkers(module):
    tree = ast.parse(inspect.getsource(module))
    blocks = [each for each in tree.body if isinstance(each, ast.If) and ast.unparse(each.test).endswith("CHECKING")]
    return [statement for block in blocks for statement in block.body]


def members(name):
    return next(each for each in SIGNATURES.body if getattr(each, "name", None) == name).body


def assigned(statements):
    return {name.id: each.value for each in statements if isinstance(each, ast.Assign) for name in each.targets}


@pytest.mark.parametrize("name", ["FastMathFlags", "RoundingMode", "CmpIPredicate", "CmpFPredicate"])
def test_the_enumerations_are_mlirs(name):
    declared = {member: value.value for member, value in assigned(members(name)).items()}
    assert declared == {member: int(value) for member, value in getattr(fx.arith, name).__members__.items()}


def test_every_vector_alias_is_declared():
    assert set(assigned(for_checkers(vector_aliases))) == set(vector_aliases.__all__) == set(vector_aliases._ALIASES)


def test_the_declared_builders_take_their_operands():
    operands = {"BinaryBuilder": ["lhs", "rhs"], "CastBuilder": ["out", "in_"], "UnaryBuilder": ["operand"]}
    declared = [each for each in for_checkers(fx.arith) if isinstance(each, ast.AnnAssign) and not each.value]
    assert declared
    for each in declared:
        parameters = inspect.signature(getattr(fx.arith, each.target.id)).parameters.values()
        assert [one.name for one in parameters if one.default is one.empty] == operands[each.annotation.id]


@pytest.mark.parametrize(
    ("declaration", "kind"), [("NumericOperators", fx.Int32), ("RawOperators", fx.Vector), ("MlirValue", fx.ArithValue)]
)
def test_the_declared_methods_exist(declaration, kind):
    body = members(declaration)
    names = {*assigned(body), *(each.name for each in body if isinstance(each, ast.FunctionDef))}
    public = {name for name in names if name.endswith("__") or not name.startswith("_")}
    assert public
    assert public <= set(dir(kind))


def test_the_names_that_load_on_demand_are_declared():
    declared = {name.asname for each in for_checkers(fx) if isinstance(each, ast.ImportFrom) for name in each.names}
    assert declared >= set(fx._ON_DEMAND)
    assert [name for name in declared if not name.startswith("_") and not hasattr(fx, name)] == []
