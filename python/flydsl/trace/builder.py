"""Writing MLIR operations, each marked with the user's line."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from types import CodeType

from flydsl._mlir import ir
from flydsl.errors import user_frame
from flydsl.trace.state import FASTMATH, FUNCTION, TRACE, Function, Trace

_NEAR_END = 8


class _Lines(dict[int, ir.Location]):
    """A function's locations by bytecode offset. `frame.f_lineno` would read its whole table each time."""

    def __init__(self, code: CodeType) -> None:
        self.code = code  # which keeps its id taken
        _, self.ends, self.numbers = zip(*code.co_lines(), strict=True)

    def __missing__(self, offset: int) -> ir.Location:
        line = self.numbers[bisect_right(self.ends, offset)] or self.code.co_firstlineno
        return self.setdefault(offset, ir.Location.file(self.code.co_filename, line, 0))


def location() -> ir.Location:
    """The user's line that is running."""
    frame = user_frame()
    if frame is None:
        return ir.Location.unknown()
    trace = TRACE.get()
    known = {} if trace is None else trace.locations
    code = frame.f_code
    lines = known.get(id(code)) or known.setdefault(id(code), _Lines(code))
    return lines[frame.f_lasti]


def place_of(where: ir.Location) -> tuple[str, int] | None:
    """The file and line that a location names, if any."""
    try:
        place = ir.FileLineColLoc(where)
    except ValueError:
        return None
    return place.filename, place.start_line


def attribute(text: str) -> ir.Attribute:
    """The attribute that a text spells. A trace parses each text once."""
    trace = TRACE.get()
    known = {} if trace is None else trace.attributes
    found = known.get(text)
    if found is None:
        found = known[text] = ir.Attribute.parse(text)
    return found


def create(
    name: str,
    operands: Sequence[ir.Value] = (),
    results: Sequence[ir.Type] = (),
    regions: int = 0,
    **attributes: ir.Attribute | str | None,
) -> ir.Operation:
    """Append an operation. An attribute is an `ir.Attribute`, its text, or None to leave it out."""
    if ir.Context.current is None:
        raise RuntimeError(
            "run-time values exist only inside @flyc.jit and @flyc.kernel functions. Move this into one."
        )
    present = {}
    for key, value in attributes.items():
        if value is not None:
            present[key] = attribute(value) if isinstance(value, str) else value
    return ir.Operation.create(name, results, operands, present, None, regions, location()).operation


def emit(name: str, operands: Sequence[ir.Value], result: ir.Type, **attributes: ir.Attribute | str | None) -> ir.Value:
    """Append an operation with one result, and return that."""
    return create(name, operands, (result,), 0, **attributes).result


def pure(name: str, operands: Sequence[ir.Value], result: ir.Type, **attributes: str) -> ir.Value:
    """Like `emit`, but reuse an earlier result of the same operation where it is in scope."""
    key = (name, result, *map(hash, operands), *attributes.values())
    return shared(key, lambda: emit(name, operands, result, **attributes))


def shared(key: Hashable, build: Callable[[], ir.Value]) -> ir.Value:
    """Return the value that was built for `key`, if it dominates the insertion point; else build it here."""
    function = FUNCTION.get()
    if function is None:
        return build()
    point = ir.InsertionPoint.current
    value, last_used_at = function.shared_values.get(key, (None, None))
    if last_used_at is not point:  # an insertion point only moves on, so what dominated it still does
        if value is None or not _dominates(value.owner.operation, point):
            value = build()
        function.shared_values[key] = (value, point)
    return value


def _dominates(definition: ir.Operation, point: ir.InsertionPoint) -> bool:
    home, block, anchor = definition.block, point.block, point.ref_operation
    while block != home:
        anchor = block.owner.operation
        if anchor.name.endswith((".func", ".module")):
            return False
        block = anchor.block
    # MLIR numbers a whole block anew to compare two of its operations. Nearly always, the anchor is about the last.
    later = anchor
    for _ in range(_NEAR_END):
        if later is None or later == definition:
            return later is None
        later = ir.InsertionPoint.after(later).ref_operation
    return definition.is_before_in_block(anchor)


def new_kernel(trace: Trace, symbol: str, types: list[ir.Type]) -> tuple[ir.Operation, ir.Block]:
    """Add an empty `gpu.func` to the trace's module. Return it and its entry block."""
    with ir.InsertionPoint(trace.gpu_module_body):
        signature = ir.TypeAttr.get(ir.FunctionType.get(types, []))
        kernel = create("gpu.func", regions=1, sym_name=f'"{symbol}"', function_type=signature, kernel="unit")
    return kernel, ir.Block.create_at_start(kernel.regions[0], types, [kernel.location] * len(types))


def prologue(function: Function) -> ir.InsertionPoint:
    """The place for what has to stand at the top of a function."""
    if function.prologue is None:
        with ir.InsertionPoint.at_block_begin(function.entry):
            function.prologue = ir.Block.create_at_start(create("flydsl.pending", regions=1).regions[0])
    return ir.InsertionPoint(function.prologue)


def place_prologue(function: Function) -> None:
    """Move what was written at `prologue` to the top of the finished function."""
    if function.prologue is not None:
        holder = function.prologue.owner
        for operation in list(function.prologue.operations):
            operation.move_before(holder)
        holder.erase()


def is_building() -> bool:
    """Whether there is a place to write operations to."""
    try:
        ir.InsertionPoint.current  # noqa: B018 (it raises when there is none)
    except ValueError:
        return False
    return True


def int_type(width: int) -> ir.Type:
    """MLIR's integer type of this width, which has no sign."""
    return ir.IntegerType.get_signless(width)


def vector_type(count: int, element: ir.Type) -> ir.Type:
    """The type of a vector of `count` elements."""
    trace = TRACE.get()
    known = {} if trace is None else trace.vector_types
    found = known.get((count, element))
    if found is None:
        found = known[count, element] = ir.VectorType.get([count], element, loc=ir.Location.unknown())
    return found


def element_of(kind: ir.Type) -> ir.Type:
    """A scalar type itself, or that of a vector's elements."""
    return kind.element_type if isinstance(kind, ir.VectorType) else kind


def with_element(kind: ir.Type, element: ir.Type) -> ir.Type:
    """The scalar or vector type of the same shape as `kind`, over another element type."""
    return ir.VectorType.get(kind.shape, element) if isinstance(kind, ir.VectorType) else element


def constant(number: float, kind: ir.Type) -> ir.Value:
    """A scalar, or a vector with `number` in every lane. Integers wrap to the type's width."""

    def build() -> ir.Value:
        element = element_of(kind)
        if isinstance(element, ir.FloatType):
            value = ir.FloatAttr.get(element, float(number))
        else:
            width = 64 if isinstance(element, ir.IndexType) else element.width
            half = 1 << (width - 1)
            wrapped = (int(number) + half) % (2 * half) - half
            value = ir.IntegerAttr.get(element, wrapped) if width <= 64 else attribute(f"{wrapped} : {element}")
        if element != kind:
            value = ir.DenseElementsAttr.get_splat(kind, value)
        return emit("arith.constant", (), kind, value=value)

    return shared((repr(number), kind), build)  # repr keeps 0.0 and -0.0 apart


def i32(number: int) -> ir.Value:
    """A constant of 32 bits."""
    return constant(number, int_type(32))


def intrinsic(name: str, operands: Sequence[ir.Value], result: ir.Type | None = None) -> ir.Value:
    """Call an LLVM intrinsic. With no `result` type, it gives None."""
    call = create(
        "llvm.call_intrinsic",
        operands,
        () if result is None else (result,),
        intrin=f'"{name}"',
        op_bundle_sizes="array<i32>",
        operandSegmentSizes=f"array<i32: {len(operands)}, 0>",
    )
    return None if result is None else call.result


_FASTMATH_BITS = {"reassoc": 1, "nnan": 2, "ninf": 4, "nsz": 8, "arcp": 16, "contract": 32, "afn": 64}
_FASTMATH_NAMES = {**_FASTMATH_BITS, "none": 0, "fast": 127}


def fastmath_text(flags: object) -> str | None:
    """The comma-separated form of flags given as an enum, a string, an attribute, or a collection of those."""
    if flags is None:
        return None
    if isinstance(flags, ir.Attribute):
        flags = str(flags).partition("<")[2].rstrip(">")
    if isinstance(flags, str):
        flags = flags.split(",")
    bits = 0
    for flag in flags if isinstance(flags, (list, tuple, set, frozenset)) else (flags,):
        value = _FASTMATH_NAMES.get(flag.strip()) if isinstance(flag, str) else flag
        if not isinstance(value, int):
            raise ValueError(f"unknown fastmath flag {flag!r}. Use any of: {', '.join(_FASTMATH_NAMES)}.")
        bits |= int(value)
    return "fast" if bits == 127 else ",".join(name for name, bit in _FASTMATH_BITS.items() if bits & bit) or "none"


def fastmath_attribute(flags: object = None) -> str | None:
    """The attribute for a floating-point operation: the given flags, else those of the enclosing context."""
    text = FASTMATH.get() if flags is None else fastmath_text(flags)
    return None if text is None else f"#arith.fastmath<{text}>"


def own_fastmath(flags: object) -> str | None:
    """The attribute for an operation that no context reaches: a conversion, or one of MLIR's builders."""
    return None if flags is None else fastmath_attribute(flags)
