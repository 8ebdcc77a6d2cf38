"""Flattens vectors of any rank to rank 1, in row-major order. The provider lowers no others, and can die of them."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from flydsl._mlir import ir
from flydsl.toolchain.worker.building import Refusal, Replacement, emit, find, lane, rewrite, types_of

Shape = Sequence[int]
Index = Sequence[int]

IN_TEXT = re.compile(r"vector(?:<\d+x\d+x|<[a-z]|\.multi_reduction)")

# What these do does not depend on the shape.
SHAPELESS = (
    *("arith.", "math.", "scf.", "cf.", "ub."),
    *("vector.bitcast", "vector.fma", "vector.from_elements", "vector.to_elements"),
)


def _is_shaped(kind: ir.Type) -> bool:
    return isinstance(kind, ir.VectorType) and kind.rank != 1


def _shape(kind: ir.Type) -> Shape:
    return kind.shape if isinstance(kind, ir.VectorType) else ()


def _indices(shape: Shape) -> Iterable[Index]:
    return itertools.product(*map(range, shape))


def _offset(index: Index, shape: Shape) -> int:
    return sum(each * math.prod(shape[axis + 1 :]) for axis, each in enumerate(index))


def _numbers(operation: ir.Operation, name: str) -> list[int]:
    numbers = [getattr(each, "value", each) for each in operation.attributes[name]]
    if any(number < 0 for number in numbers):
        raise Refusal(operation, f"`{operation.name}` on a vector of several dimensions needs constant indices.")
    return numbers


def _shuffle(first: ir.Value, second: ir.Value, offsets: Iterable[int]) -> ir.Value:
    mask = list(offsets)
    kind = ir.VectorType.get([len(mask)], first.type.element_type)
    return emit("vector.shuffle", kind, first, second, mask=ir.DenseI64ArrayAttr.get(mask))


def _gather(source: ir.Value, shape: Shape, indices: Iterable[Index]) -> ir.Value:
    return _shuffle(source, source, (_offset(index, shape) for index in indices))


def _scatter(part: ir.Value, whole: ir.Value, shape: Shape, indices: Iterable[Index]) -> ir.Value:
    if not isinstance(part.type, ir.VectorType):
        part = emit("vector.broadcast", ir.VectorType.get([1], part.type), part)
    offsets = list(range(size := math.prod(shape)))
    for number, index in enumerate(indices):
        offsets[_offset(index, shape)] = size + number
    return _shuffle(whole, part, offsets)


def _moved(index: Index, start: Index) -> Index:
    return [a + b for a, b in itertools.zip_longest(index, start, fillvalue=0)]


# Each rule gets an operation whose types are flat already, and the shapes that its operands and results had.


def _constant(operation: ir.Operation, shape: Shape) -> None:
    elements = str(operation.attributes["value"]).removeprefix("dense<").rpartition("> :")[0]
    if elements.startswith("["):
        elements = f"[{elements.replace('[', '').replace(']', '')}]"
    operation.attributes["value"] = ir.Attribute.parse(f"dense<{elements}> : {operation.result.type}")


def _shape_cast(operation: ir.Operation, *shapes: Shape) -> ir.Value:
    return operation.operands[0]


def _broadcast(operation: ir.Operation, source: Shape, result: Shape) -> Replacement:
    if not isinstance(operation.operands[0].type, ir.VectorType):
        return None
    added = len(result) - len(source)
    indices = ([i % size for i, size in zip(index[added:], source, strict=True)] for index in _indices(result))
    return _gather(operation.operands[0], source, indices)


def _transpose(operation: ir.Operation, source: Shape, result: Shape) -> ir.Value:
    order = _numbers(operation, "permutation")
    indices = ([index[order.index(axis)] for axis in range(len(source))] for index in _indices(result))
    return _gather(operation.operands[0], source, indices)


def _extract(operation: ir.Operation, source: Shape, *shapes: Shape) -> ir.Value:
    position = _numbers(operation, "static_position")
    if not isinstance(operation.result.type, ir.VectorType):
        return lane(operation.operands[0], _offset(position, source))
    return _gather(operation.operands[0], source, ([*position, *index] for index in _indices(shapes[-1])))


def _insert(operation: ir.Operation, part: Shape, whole: Shape, *shapes: Shape) -> ir.Value:
    position = _numbers(operation, "static_position")
    indices = ([*position, *index] for index in _indices(part))
    return _scatter(operation.operands[0], operation.operands[1], whole, indices)


def _extract_slice(operation: ir.Operation, source: Shape, result: Shape) -> ir.Value:
    start = _numbers(operation, "offsets")
    return _gather(operation.operands[0], source, (_moved(index, start) for index in _indices(result)))


def _insert_slice(operation: ir.Operation, part: Shape, whole: Shape, result: Shape) -> ir.Value:
    start = _numbers(operation, "offsets")
    indices = (_moved(index, start) for index in _indices([1] * (len(whole) - len(part)) + list(part)))
    return _scatter(operation.operands[0], operation.operands[1], whole, indices)


def _multi_reduction(operation: ir.Operation, source: Shape, *shapes: Shape) -> ir.Value:
    vector, start = operation.operands
    reduced = _numbers(operation, "reduction_dims")
    groups: dict[Index, list[Index]] = {}
    for index in _indices(source):
        groups.setdefault(tuple(i for axis, i in enumerate(index) if axis not in reduced), []).append(index)

    def reduce(group: list[Index], first: ir.Value) -> ir.Value:
        kind = operation.attributes["kind"]
        return emit("vector.reduction", first.type, _gather(vector, source, group), first, kind=kind)

    if not isinstance(start.type, ir.VectorType):
        return reduce(groups[()], start)
    results = [reduce(group, lane(start, number)) for number, group in enumerate(groups.values())]
    return emit("vector.from_elements", start.type, *results)


RULES: dict[str, Callable[..., Replacement]] = {
    "arith.constant": _constant,
    "vector.broadcast": _broadcast,
    "vector.extract": _extract,
    "vector.extract_strided_slice": _extract_slice,
    "vector.insert": _insert,
    "vector.insert_strided_slice": _insert_slice,
    "vector.multi_reduction": _multi_reduction,
    "vector.shape_cast": _shape_cast,
    "vector.transpose": _transpose,
}


def _defined(operation: ir.Operation) -> list[ir.Value]:
    arguments = (value for region in operation.regions for block in region for value in block.arguments)
    return [*operation.results, *arguments]


def _needs_flattening(operation: ir.Operation) -> bool:
    values = (*operation.operands, *_defined(operation))
    return operation.name == "vector.multi_reduction" or any(_is_shaped(value.type) for value in values)


def _apply(shapes: list[Shape], operation: ir.Operation) -> Replacement:
    return RULES[operation.name](operation, *shapes)


def flatten(root: ir.Operation) -> None:
    """Give each vector below `root` one dimension, and rewrite the operations that depend on its shape."""
    pending = []
    operations = find(root, _needs_flattening)
    for operation in operations:
        if operation.name in RULES:
            pending.append((operation, [_shape(kind) for kind in types_of(operation)]))
        elif not operation.name.startswith(SHAPELESS):
            raise Refusal(operation, f"`{operation.name}` takes only 1-D vectors here. Use `vector.shape_cast`.")
    for value in itertools.chain.from_iterable(map(_defined, operations)):
        if _is_shaped(value.type):
            value.set_type(ir.VectorType.get([math.prod(value.type.shape)], value.type.element_type))
    for operation, shapes in pending:
        rewrite(operation, partial(_apply, shapes))
