"""Copies between tensors: cutting both into the pieces that one instruction moves."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

from flydsl import layout as algebra
from flydsl._mlir import ir
from flydsl.expr._copy_atoms import CopyAtom, TiledCopy, TileOperation, copy_atom_of
from flydsl.expr._pointer import Pointer, storage_bits
from flydsl.expr._tensor import Span, Tensor
from flydsl.expr.enum import AddressSpace
from flydsl.expr.numeric import Boolean
from flydsl.expr.values.aliases import BoolLike, ScalarLike
from flydsl.expr.values.handles import behind, expect
from flydsl.layout.values import outermost
from flydsl.trace.builder import create


@contextmanager
def only_if(condition: Boolean) -> Iterator[None]:
    """Put what is traced in the block under a run-time condition."""
    branch = create("scf.if", (condition.ir_value(),), regions=2)
    with ir.InsertionPoint(ir.Block.create_at_start(branch.regions[0])):
        yield
        create("scf.yield")


def _bits(tensor: Tensor) -> int | None:
    count = algebra.size(tensor._plain)
    return count * storage_bits(tensor.dtype) if isinstance(count, int) else None


def _repeats(tensor: Tensor) -> int | algebra.Dynamic:
    """The size of all modes but the first."""
    shape = outermost(tensor._plain, "copy").shape
    return algebra.size(shape[1:]) if isinstance(shape, tuple) and len(shape) > 1 else 1


def _count_calls(atom: CopyAtom, src: Tensor, dst: Tensor) -> int:
    """Registers hold just what is moved. A tensor in memory may name only the first element of each instruction."""
    width = atom.op.bit_size
    sizes = [_bits(side) for side in (src, dst) if side.address_space is AddressSpace.Register] or [
        _bits(src),
        _bits(dst),
    ]
    if len(set(sizes)) == 1 and sizes[0] is not None and sizes[0] % width == 0:
        return sizes[0] // width
    if AddressSpace.Register not in (src.address_space, dst.address_space):
        repeats = _repeats(src)
        if isinstance(repeats, int) and repeats == _repeats(dst):
            return repeats
    raise _misfit(atom, src, dst)


def _misfit(atom: CopyAtom, src: Tensor, dst: Tensor) -> ValueError:
    return ValueError(
        f"cannot copy {src} to {dst} with {atom}. Both need the same size, known at compile time, and a multiple of "
        f"{atom.op.bit_size} bits. Partition both with the same tiled copy, or use a narrower atom."
    )


def contiguous(pointer: Pointer, bits: int) -> Span:
    """The elements that one instruction reaches from an address on."""
    count, rest = divmod(bits, storage_bits(pointer.dtype))
    if rest:
        raise ValueError(f"a copy of {bits} bits does not move whole {pointer.dtype} elements. Use a wider atom.")
    return Span(pointer.view(algebra.Layout(count, 1)), 0, count)


def _spans(atom: CopyAtom, tensor: Tensor, calls: int) -> Iterator[Span] | None:
    width, bits = atom.op.bit_size, _bits(tensor)
    size = cast("int", algebra.size(tensor._plain))  # used only where `bits` shows that it is known
    if bits == calls * width and size % calls == 0:
        return (Span(tensor, call * size // calls, size // calls) for call in range(calls))
    if calls == 1:
        return iter([contiguous(Span(tensor, 0, 1).pointer, width)])
    if calls != _repeats(tensor) or bits is None or bits > calls * width:
        return None
    return (contiguous(Span(tensor, call * size // calls, 1).pointer, width) for call in range(calls))


def _conditions(pred: Tensor | BoolLike | None, calls: int) -> Iterator[Boolean]:
    pred = behind(pred)
    if not isinstance(pred, Tensor):
        return iter([Boolean(True if pred is None else pred)] * calls)
    count = pred.size("a predicate")
    if count % calls and calls % count:
        raise ValueError(
            f"the predicate {pred} has {count} elements, but the copy has {calls} instructions. Give one for each."
        )
    return (Boolean(pred[call * count // calls]) for call in range(calls))


def _issue_if(condition: Boolean, issue: Callable[[], None]) -> None:
    if not condition.is_static():
        with only_if(condition):
            issue()
    elif condition:
        issue()


def _issue(atom: CopyAtom, src: Span, dst: Span, condition: Boolean) -> None:
    _issue_if(condition, partial(atom.op.issue, atom, src, dst))


def copy(
    copy_atom: CopyAtom | TiledCopy,
    src: Tensor,
    dst: Tensor,
    *,
    pred: Tensor | BoolLike | None = None,
    **kwargs: ScalarLike,
) -> None:
    """Copy a tensor, one atom at a time. It moves bits, and converts nothing.

    `src` and `dst` are this thread's parts, and have the same size, which is known at compile time. `pred` is one
    condition, or a tensor with one for each atom: where it is false, an atom reads and writes nothing. Keywords set
    fields of the atom, as `set_value` does.
    """
    atom = copy_atom_of(copy_atom)
    atom = atom.set_value(kwargs) if kwargs else atom
    src, dst = expect(src, Tensor, "the source of a copy"), expect(dst, Tensor, "the destination of a copy")
    if isinstance(atom.op, TileOperation):
        (condition,) = _conditions(pred, 1)
        _issue_if(condition, partial(atom.op.copy_tile, atom, src, dst))
        return
    calls = _count_calls(atom, src, dst)
    sources, destinations = _spans(atom, src, calls), _spans(atom, dst, calls)
    if sources is None or destinations is None:
        raise _misfit(atom, src, dst)
    for piece in zip(sources, destinations, _conditions(pred, calls), strict=True):
        _issue(atom, *piece)


def copy_atom_call(
    copy_atom: CopyAtom | TiledCopy, src: Tensor, dst: Tensor, *, pred: Tensor | BoolLike | None = None
) -> None:
    """Like `copy`, for tensors that one instruction moves."""
    copy(copy_atom, src, dst, pred=pred)


def _indexed(
    atom: CopyAtom, base: Pointer, offsets: Tensor, data: Tensor, pred: Tensor | BoolLike | None
) -> Iterator[tuple[Span, Span, Boolean]]:
    base, data = expect(base, Pointer, "the base of a gather or scatter"), expect(data, Tensor, "the data")
    offsets = expect(offsets, Tensor, "the offsets of a gather or scatter")
    calls = offsets.size("a gather or scatter")
    spans = _spans(atom, data, calls)
    if spans is None or _bits(data) != calls * atom.op.bit_size:
        raise ValueError(f"{offsets} holds {calls} offsets, but {data} is not {calls} times {atom.op.bit_size} bits.")
    for call, (span, condition) in enumerate(zip(spans, _conditions(pred, calls), strict=True)):
        yield contiguous(base + offsets[call], atom.op.bit_size), span, condition


def gather(
    copy_atom: CopyAtom | TiledCopy,
    base_iter: Pointer,
    offset_tensor: Tensor,
    dst_tensor: Tensor,
    *,
    pred: Tensor | BoolLike | None = None,
) -> None:
    """Fill each atom's part of `dst_tensor` from `base_iter` plus its offset, in elements. `pred` is as in `copy`."""
    atom = copy_atom_of(copy_atom)
    for memory, data, condition in _indexed(atom, base_iter, offset_tensor, dst_tensor, pred):
        _issue(atom, memory, data, condition)


def scatter(
    copy_atom: CopyAtom | TiledCopy,
    src_tensor: Tensor,
    base_iter: Pointer,
    offset_tensor: Tensor,
    *,
    pred: Tensor | BoolLike | None = None,
) -> None:
    """Write each atom's part of `src_tensor` to `base_iter` plus its offset, in elements. `pred` is as in `copy`."""
    atom = copy_atom_of(copy_atom)
    for memory, data, condition in _indexed(atom, base_iter, offset_tensor, src_tensor, pred):
        _issue(atom, data, memory, condition)
