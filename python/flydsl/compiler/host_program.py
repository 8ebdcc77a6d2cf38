"""Translates a launcher from MLIR into the bytecode that the runtime executes.

Every value becomes a tuple of registers, one for each lane. The bits of a register above its value's width mean
nothing, so truncating and reinterpreting need no instruction.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import PureWindowsPath

from flydsl._mlir import ir
from flydsl.errors import CompileError
from flydsl.runtime import abi
from flydsl.runtime.bytecode import FLOAT_FUNCTIONS, FLOAT_TYPES, Assembler, Relation

__all__ = ["UnsupportedHostOperation", "emit_launch", "translate"]

_LAUNCH = "flydsl.launch"
_CLUSTER = "flydsl.cluster"  # three sizes of 64 bits, for the launch that follows
_SETTINGS = 8  # the launch's leading operands: grid, block, dynamic LDS and stream
_POINTER_WIDTHS = {"!llvm.ptr": 64, "!llvm.ptr<1>": 64, "!llvm.ptr<4>": 64, "!llvm.ptr<3>": 32, "!llvm.ptr<5>": 32}
_DYNAMIC_INDEX = -(2**31)  # in a getelementptr's list of constant indices

_LT, _EQ, _GT, _NAN = Relation.LESS, Relation.EQUAL, Relation.GREATER, Relation.UNORDERED
# By the number of MLIR's predicate.
_ORDERS = (_LT, _LT | _EQ, _GT, _GT | _EQ)
_INTEGER_PREDICATES = [
    *(("CompareSigned", relation) for relation in (_EQ, _LT | _GT, *_ORDERS)),
    *(("CompareUnsigned", relation) for relation in _ORDERS),
]
_ORDERED = (_EQ, _GT, _GT | _EQ, _LT, _LT | _EQ, _LT | _GT)
_FLOAT_PREDICATES = [0, *_ORDERED, _LT | _EQ | _GT, *(each | _NAN for each in _ORDERED), _NAN, _LT | _EQ | _GT | _NAN]

# Operations that are one instruction on the type of their first operand.
_DIRECT = {
    "arith.addi": "Add",
    "arith.subi": "Subtract",
    "arith.muli": "Multiply",
    "arith.andi": "And",
    "arith.ori": "Or",
    "arith.xori": "Xor",
    "arith.shli": "ShiftLeft",
    "arith.shrsi": "ShiftRightSigned",
    "arith.shrui": "ShiftRightUnsigned",
    "arith.minsi": "MinSigned",
    "arith.minui": "MinUnsigned",
    "arith.maxsi": "MaxSigned",
    "arith.maxui": "MaxUnsigned",
    "arith.extsi": "SignExtend",
    "arith.extui": "ZeroExtend",
    "arith.trunci": "ZeroExtend",
    "arith.index_cast": "SignExtend",
    "arith.index_castui": "ZeroExtend",
    "arith.addf": "FloatAdd",
    "arith.subf": "FloatSubtract",
    "arith.mulf": "FloatMultiply",
    "arith.divf": "FloatDivide",
    "arith.remf": "FloatRemainder",
    "arith.minimumf": "FloatMinimum",
    "arith.maximumf": "FloatMaximum",
    "arith.minnumf": "FloatMinimumNumber",
    "arith.maxnumf": "FloatMaximumNumber",
    "arith.flush_denormals": "FloatFlushDenormal",
    "math.fma": "FloatMultiplyAdd",
    "math.ctlz": "CountLeadingZeros",
    "math.cttz": "CountTrailingZeros",
    "math.ctpop": "CountOnes",
    "llvm.ptrtoint": "ZeroExtend",
    "llvm.inttoptr": "ZeroExtend",
}
_DIVISIONS = {
    "arith.divsi": "DivideSigned",
    "arith.divui": "DivideUnsigned",
    "arith.floordivsi": "FloorDivideSigned",
    "arith.ceildivsi": "CeilDivideSigned",
    "arith.ceildivui": "CeilDivideUnsigned",
    "arith.remsi": "RemainderSigned",
    "arith.remui": "RemainderUnsigned",
}
_CONVERSIONS = {
    "arith.sitofp": "SignedToFloat",
    "arith.uitofp": "UnsignedToFloat",
    "arith.fptosi": "FloatToSigned",
    "arith.fptoui": "FloatToUnsigned",
    "arith.extf": "FloatToFloat",
    "arith.truncf": "FloatToFloat",
    "arith.convertf": "FloatToFloat",
}
# How the magnitude of such a number compares with infinity.
_CLASSES = {"math.isnan": _NAN, "math.isinf": _EQ, "math.isfinite": _LT}

Lanes = tuple[int, ...]


class UnsupportedHostOperation(CompileError):
    """Something that only a kernel can do, found in a launcher."""

    def __init__(self, message: str, location: ir.Location) -> None:
        super().__init__(message)
        self.location = location


class _Unsupported(Exception):
    """Says what the host cannot do. The translator adds where."""


def emit_launch(
    kernel_name: str,
    grid: Sequence[ir.Value],
    block: Sequence[ir.Value],
    shared_bytes: ir.Value,
    stream: ir.Value | None,
    operands: Sequence[ir.Value],
    loc: ir.Location | None = None,
    cluster: Sequence[ir.Value] = (),
) -> ir.Operation:
    """Append a launch at the insertion point. `stream` is an i64 or a pointer; None is the null stream."""
    assert len(grid) == len(block) == 3
    if stream is None:
        i64 = ir.IntegerType.get_signless(64)
        stream = ir.Operation.create("arith.constant", [i64], [], {"value": ir.IntegerAttr.get(i64, 0)}, loc=loc).result
    if cluster:
        ir.Operation.create(_CLUSTER, [], list(cluster), loc=loc)
    values = [*grid, *block, shared_bytes, stream, *operands]
    return ir.Operation.create(_LAUNCH, [], values, {"kernel": ir.StringAttr.get(kernel_name)}, loc=loc).operation


def translate(func_op: ir.Operation | ir.OpView) -> bytes:
    """Return the host program for a `func.func` of scalars and pointers, which the caller has canonicalized."""
    function = func_op.operation
    entry = function.regions[0].blocks[0]
    translator = _Translator(len(entry.arguments))
    for index, argument in enumerate(entry.arguments):
        if isinstance(argument.type, ir.VectorType):
            raise UnsupportedHostOperation(f"a launcher cannot take a {argument.type}", function.location)
        translator.bind([argument], [index])
    translator.block(entry)
    return translator.code.to_bytes()


def _element(kind: ir.Type) -> ir.Type:
    return kind.element_type if isinstance(kind, ir.VectorType) else kind


def _lane_count(kind: ir.Type) -> int:
    if isinstance(kind, ir.VectorType) and kind.rank != 1:
        raise _Unsupported(f"has no values of type {kind}")
    return kind.shape[0] if isinstance(kind, ir.VectorType) else 1


def _width(kind: ir.Type) -> int:
    """The bits in one lane of a type."""
    element = _element(kind)
    if isinstance(element, ir.IndexType):
        return 64
    sized = isinstance(element, (ir.IntegerType, ir.FloatType))
    width = element.width if sized else _POINTER_WIDTHS.get(str(element), 0)
    if not 1 <= width <= 64:
        raise _Unsupported(f"has no values of type {kind}")
    return width


def _code(kind: ir.Type) -> int:
    """The bytecode's type for computing with one lane. Floats of 8 bits and fewer can only be passed along."""
    element = _element(kind)
    if not isinstance(element, ir.FloatType):
        return _width(kind)
    if str(element) not in FLOAT_TYPES:
        raise _Unsupported(f"cannot compute with {element}")
    return FLOAT_TYPES[str(element)]


def _float_bits(value: float, kind: ir.Type) -> int:
    """The bit pattern of a value that `kind` holds exactly."""
    _code(kind)
    return abi.float_bits(value, str(_element(kind)))


def _constant_bits(attribute: ir.Attribute) -> int:
    if isinstance(attribute, (ir.IntegerAttr, ir.BoolAttr)):
        return int(attribute.value)
    if not isinstance(attribute, ir.FloatAttr):
        raise _Unsupported(f"has no constants like {attribute}")
    text = str(attribute).partition(" ")[0]  # a NaN is printed as its bits, which a Python float would not keep
    return int(text, 16) if text.startswith("0x") else _float_bits(attribute.value, attribute.type)


def _dense_lanes(attribute: ir.DenseElementsAttr) -> list[ir.Attribute]:
    """The bindings cannot index every element type, but they can parse what they print."""
    kind = attribute.type
    if attribute.is_splat:
        return [attribute.get_splat_value()] * _lane_count(kind)
    listed = str(attribute).partition("dense<[")[2].partition("]>")[0]
    if not listed:
        raise _Unsupported(f"has no constants as long as {kind}")
    suffix = "" if _width(kind) == 1 else f" : {kind.element_type}"
    return [ir.Attribute.parse(text + suffix, kind.context) for text in listed.split(", ")]


def _place(location: ir.Location) -> str:
    """The start of a message. It has no folder, so that a program is the same bytes wherever it was compiled."""
    known = isinstance(location, ir.FileLineColLoc)
    return f"{PureWindowsPath(location.filename).name}:{location.start_line}: " if known else ""


class _Translator:
    def __init__(self, argument_count: int) -> None:
        self.code = Assembler(argument_count)
        self.values: dict[ir.Value, Lanes] = {}  # keys are plain `ir.Value`s: a subclass may trace its `==`

    def lanes(self, value: ir.Value) -> Lanes:
        found = self.values.get(ir.Value(value))
        if found is None:
            raise _Unsupported("cannot use a value that was made inside a kernel or another launcher")
        return found

    def flat(self, values: Iterable[ir.Value]) -> list[int]:
        return [lane for value in values for lane in self.lanes(value)]

    def bind(self, values: Iterable[ir.Value], registers: Iterable[int]) -> None:
        """Deal registers out to the lanes of values."""
        rest = iter(registers)
        for value in values:
            self.values[ir.Value(value)] = tuple(next(rest) for _ in range(_lane_count(value.type)))

    def variables(self, values: Iterable[ir.Value]) -> list[int]:
        """Give values registers of their own, which control flow may assign to."""
        registers = [self.code.register() for value in values for _ in range(_lane_count(value.type))]
        self.bind(values, registers)
        return registers

    def block(self, block: ir.Block) -> list[int]:
        """Translate a block, and return the registers of its terminator's operands."""
        for view in block.operations:
            op = view.operation
            try:
                if op.name in ("scf.yield", "scf.condition", "func.return"):
                    return self.flat(op.operands)
                if op.name not in _RULES:
                    raise _Unsupported(f"cannot run `{op.name}`")
                if (registers := _RULES[op.name](self, op)) is not None:
                    self.bind(op.results, registers)
            except _Unsupported as problem:
                message = f"a launcher runs on the host, which {problem}. Move this into a @flyc.kernel function."
                raise UnsupportedHostOperation(message, op.location) from None
        return []

    def each_lane(self, op: ir.Operation, compute: Callable[..., int]) -> list[int]:
        count = _lane_count(op.results[0].type)
        operands = [lanes if len(lanes) == count else lanes * count for lanes in map(self.lanes, op.operands)]
        return [compute(*registers) for registers in zip(*operands, strict=True)]

    def instruction(self, op: ir.Operation, opcode: str, **fields: int) -> list[int]:
        _width(op.results[0].type)
        if any(name in op.attributes for name in ("roundingmode", "rounding_mode")):
            raise _Unsupported("only rounds to nearest")
        return self.each_lane(op, partial(self.code.compute, opcode, _code(op.operands[0].type), **fields))

    def message(self, op: ir.Operation, text: str) -> int:
        return self.code.string(f"{_place(op.location)}{text}. Nothing was launched.")

    def require(self, op: ir.Operation, condition: int, text: str) -> None:
        self.code.compute("Require", 1, condition, condition, self.message(op, text))

    # Arithmetic.

    def constant(self, op: ir.Operation) -> list[int]:
        _width(op.result.type)
        value = op.attributes["value"]
        lanes = _dense_lanes(value) if isinstance(value, ir.DenseElementsAttr) else [value]
        return [self.code.constant(_constant_bits(lane)) for lane in lanes]

    def zero(self, op: ir.Operation) -> list[int]:
        _width(op.result.type)
        return [self.code.constant(0)] * _lane_count(op.result.type)

    def reinterpret(self, op: ir.Operation) -> Lanes:
        source, result = op.operands[0].type, op.result.type
        if _width(source) != _width(result):
            raise _Unsupported(f"cannot turn {source} into {result}")
        return self.lanes(op.operands[0])

    def division(self, op: ir.Operation) -> list[int]:
        return self.instruction(op, _DIVISIONS[op.name], c=self.message(op, "the launcher divides by zero"))

    def conversion(self, op: ir.Operation) -> list[int]:
        return self.instruction(op, _CONVERSIONS[op.name], detail=_code(op.result.type))

    def compare_integers(self, op: ir.Operation) -> list[int]:
        opcode, relation = _INTEGER_PREDICATES[op.attributes["predicate"].value]
        return self.instruction(op, opcode, detail=relation)

    def compare_floats(self, op: ir.Operation) -> list[int]:
        return self.instruction(op, "FloatCompare", detail=_FLOAT_PREDICATES[op.attributes["predicate"].value])

    def select(self, op: ir.Operation) -> list[int]:
        return self.each_lane(op, partial(self.code.compute, "Select", 64))

    def multiply_extended(self, op: ir.Operation, high: str) -> list[int]:
        return self.instruction(op, "Multiply") + self.instruction(op, high)

    def add_extended(self, op: ir.Operation) -> list[int]:
        sums = self.instruction(op, "Add")
        wrapped = partial(self.code.compute, "CompareUnsigned", _width(op.operands[0].type), detail=_LT)
        return sums + list(map(wrapped, sums, self.lanes(op.operands[0])))

    def absolute_integer(self, op: ir.Operation) -> list[int]:
        width, compute = _width(op.result.type), self.code.compute
        zero = self.code.constant(0)
        return self.each_lane(op, lambda a: compute("MaxSigned", width, a, compute("Subtract", width, zero, a)))

    def masked(self, opcode: str, register: int, mask: int) -> int:
        return self.code.compute(opcode, 64, register, self.code.constant(mask))

    @staticmethod
    def sign_bit(op: ir.Operation) -> int:
        _code(op.operands[0].type)
        return 1 << _width(op.operands[0].type) - 1

    def negate(self, op: ir.Operation) -> list[int]:
        return self.each_lane(op, lambda a: self.masked("Xor", a, self.sign_bit(op)))

    def magnitude(self, op: ir.Operation) -> list[int]:
        return [self.masked("And", a, self.sign_bit(op) - 1) for a in self.lanes(op.operands[0])]

    def copy_sign(self, op: ir.Operation) -> list[int]:
        signs = [self.masked("And", b, self.sign_bit(op)) for b in self.lanes(op.operands[1])]
        return list(map(partial(self.code.compute, "Or", 64), self.magnitude(op), signs))

    def classify(self, op: ir.Operation) -> list[int]:
        kind = op.operands[0].type
        infinity = self.code.constant(_float_bits(math.inf, kind))
        compare = partial(self.code.compute, "FloatCompare", _code(kind), b=infinity, detail=_CLASSES[op.name])
        return list(map(compare, self.magnitude(op)))

    def integer_power(self, op: ir.Operation) -> list[int]:
        kind, f64, compute = _code(op.result.type), FLOAT_TYPES["f64"], self.code.compute

        def power(base: int, exponent: int) -> int:
            base = compute("FloatToFloat", kind, base, detail=f64)
            exponent = compute("SignedToFloat", _width(op.operands[1].type), exponent, detail=f64)
            result = compute("FloatFunction", f64, base, exponent, detail=FLOAT_FUNCTIONS.index("powf"))
            return compute("FloatToFloat", f64, result, detail=kind)

        return self.each_lane(op, power)

    def element_pointer(self, op: ir.Operation) -> list[int]:
        indices, element = list(op.attributes["rawConstantIndices"]), op.attributes["elem_type"].value
        if len(indices) != 1 or isinstance(op.result.type, ir.VectorType):
            raise _Unsupported("can move one pointer by one index only")
        base, *dynamic = self.flat(op.operands)
        if indices[0] == _DYNAMIC_INDEX:
            index = self.code.compute("SignExtend", _width(op.operands[1].type), dynamic[0])
        else:
            index = self.code.constant(indices[0])
        size = 1 << ((_width(element) * _lane_count(element) + 7) // 8 - 1).bit_length()
        return [self.code.compute("Add", 64, base, self.masked("Multiply", index, size))]

    # Vectors.

    def position(self, op: ir.Operation, vector: ir.Value) -> int:
        positions = list(op.attributes["static_position"])
        if len(positions) != 1 or not 0 <= positions[0] < _lane_count(vector.type):
            raise _Unsupported("can index a vector only by a constant")
        return positions[0]

    def extract(self, op: ir.Operation) -> list[int]:
        return [self.lanes(op.operands[0])[self.position(op, op.operands[0])]]

    def insert(self, op: ir.Operation) -> list[int]:
        lanes = list(self.lanes(op.operands[1]))
        lanes[self.position(op, op.operands[1])] = self.lanes(op.operands[0])[0]
        return lanes

    def shuffle(self, op: ir.Operation) -> list[int]:
        lanes = self.flat(op.operands)
        return [lanes[index] for index in op.attributes["mask"]]

    # Control flow.

    def branch(self, op: ir.Operation) -> None:
        (condition,) = self.lanes(op.operands[0])
        results = self.variables(op.results)
        for region, taken in zip(op.regions, (condition, self.masked("Xor", condition, 1)), strict=True):
            for block in region.blocks:
                with self.code.only_if(taken):
                    self.code.assign(results, self.block(block))

    def for_loop(self, op: ir.Operation) -> list[int]:
        code, body, width = self.code, op.regions[0].blocks[0], _width(op.operands[0].type)
        compare = "CompareUnsigned" if "unsignedCmp" in op.attributes else "CompareSigned"
        start, stop, step, *initial = self.flat(op.operands)
        positive = code.compute(compare, width, step, code.constant(0), detail=_GT)
        self.require(op, positive, "the step of a loop in the launcher must be positive")
        counter, *carried = self.variables(body.arguments)
        code.assign([counter, *carried], [start, *initial])
        with code.only_if(code.compute(compare, width, start, stop, detail=_LT)):
            top = code.here()
            code.assign(carried, self.block(body))
            # Compare the distance that is left, since the counter could wrap past `stop`.
            left = code.compute("Subtract", width, stop, counter)
            with code.only_if(code.compute("CompareUnsigned", width, left, step, detail=_GT)):
                code.assign([counter], [code.compute("Add", width, counter, step)])
                code.jump(top)
        return carried

    def while_loop(self, op: ir.Operation) -> list[int]:
        before, after = (region.blocks[0] for region in op.regions)
        carried = self.variables(before.arguments)
        self.code.assign(carried, self.flat(op.operands))
        top = self.code.here()
        condition, *forwarded = self.block(before)
        with self.code.only_if(condition):
            self.bind(after.arguments, forwarded)
            self.code.assign(carried, self.block(after))
            self.code.jump(top)
        return forwarded

    def assertion(self, op: ir.Operation) -> None:
        self.require(op, self.lanes(op.operands[0])[0], op.attributes["msg"].value.rstrip("."))

    def cluster(self, op: ir.Operation) -> None:
        self.code.cluster(*(self.lanes(size)[0] for size in op.operands))

    def launch(self, op: ir.Operation) -> None:
        values = [(_width(value.type), self.lanes(value)) for value in op.operands]
        for (width, lanes), value in zip(values, op.operands, strict=True):
            if len(lanes) > 1 and 64 % width:
                raise _Unsupported(f"cannot pass a {value.type}")
        settings = [(width, register) for width, (register,) in values[:_SETTINGS]]
        self.code.launch(op.attributes["kernel"].value, settings, values[_SETTINGS:])


_T = _Translator
# Each rule returns the registers of all the lanes of the operation's results, unless it has bound them itself.
_RULES: dict[str, Callable[[_Translator, ir.Operation], Sequence[int] | None]] = {
    **{name: partial(_T.instruction, opcode=opcode) for name, opcode in _DIRECT.items()},
    **{
        f"math.{name}": partial(_T.instruction, opcode="FloatFunction", detail=number)
        for number, name in enumerate(FLOAT_FUNCTIONS)
    },
    **dict.fromkeys(_DIVISIONS, _T.division),
    **dict.fromkeys(_CONVERSIONS, _T.conversion),
    **dict.fromkeys(_CLASSES, _T.classify),
    **dict.fromkeys(("arith.constant", "llvm.mlir.constant"), _T.constant),
    **dict.fromkeys(("llvm.mlir.zero", "llvm.mlir.undef", "llvm.mlir.poison", "ub.poison"), _T.zero),
    **dict.fromkeys(("arith.bitcast", "llvm.bitcast", "llvm.addrspacecast", "vector.bitcast"), _T.reinterpret),
    **dict.fromkeys(("vector.from_elements", "vector.to_elements"), lambda self, op: self.flat(op.operands)),
    "arith.cmpi": _T.compare_integers,
    "arith.cmpf": _T.compare_floats,
    "arith.select": _T.select,
    "arith.negf": _T.negate,
    "arith.addui_extended": _T.add_extended,
    "arith.mulsi_extended": partial(_T.multiply_extended, high="MultiplyHighSigned"),
    "arith.mului_extended": partial(_T.multiply_extended, high="MultiplyHighUnsigned"),
    "math.absi": _T.absolute_integer,
    "math.absf": _T.magnitude,
    "math.copysign": _T.copy_sign,
    "math.fpowi": _T.integer_power,
    "llvm.getelementptr": _T.element_pointer,
    "vector.broadcast": lambda self, op: self.each_lane(op, lambda lane: lane),
    "vector.extract": _T.extract,
    "vector.insert": _T.insert,
    "vector.shuffle": _T.shuffle,
    "scf.if": _T.branch,
    "scf.for": _T.for_loop,
    "scf.while": _T.while_loop,
    "cf.assert": _T.assertion,
    _CLUSTER: _T.cluster,
    _LAUNCH: _T.launch,
}
