"""AMD's copy instructions: through buffers, straight into LDS, and out of LDS transposed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from flydsl._mlir import ir
from flydsl.expr._copy_atoms import CopyAtom, CopyOperation, ValueType, lanes_of
from flydsl.expr._pointer import BUFFER, Access, Pointer
from flydsl.expr._tensor import Span
from flydsl.expr.enum import AddressSpace, AtomicOp, Space
from flydsl.expr.numeric import Numeric
from flydsl.expr.rocdl._buffers import buffer_pointer
from flydsl.expr.rocdl._targets import require
from flydsl.expr.values.entries import as_entry
from flydsl.expr.values.vector import Vector, bits_type, reinterpret
from flydsl.layout import integers, tiling
from flydsl.targets import (
    CDNA1,
    CDNA2,
    CDNA3,
    CDNA4,
    CDNA5,
    GCN5,
    GCN5_1,
    RDNA1,
    RDNA1_DOT,
    RDNA2,
    RDNA3,
    RDNA3_5,
    RDNA4,
    RDNA4M,
)  # fmt: skip
from flydsl.trace.builder import i32, int_type, intrinsic, vector_type


class _ThroughBuffer(CopyOperation):
    fields: ClassVar[Mapping[str, int]] = {"soffset": 0}  # elements, added to every lane's offset
    cache_modifier = 0

    def access(self, atom: CopyAtom, pointer: Pointer) -> Access:
        """How an access through this pointer is issued, with the atom's `soffset`."""
        if pointer.address_space is not BUFFER:
            return Access(aligned=True)
        elements, bits = as_entry(atom.values["soffset"]), pointer.dtype.width
        offset = integers.mul(elements, bits // 8) if bits % 8 == 0 else integers.div(integers.mul(elements, bits), 8)
        return Access(True, offset, self.cache_modifier)


def _whole(op: CopyOperation, span: Span, space: Space) -> Pointer:
    """The address of a span that one instruction moves, and that therefore cannot be cut."""
    if space is BUFFER:
        buffer_pointer(span.tensor.pointer, op)
    if span.tensor.address_space is not space:
        raise TypeError(f"{op} needs a tensor in {space} memory here, not {span.tensor}.")
    if span.run(Access(aligned=True)) != span.count:
        raise ValueError(
            f"{op} moves {span.count} neighbouring elements, but those of {span.tensor} are not neighbours."
        )
    return span.pointer


@dataclass(frozen=True, eq=False, repr=False)
class CopyOpCDNA3BufferCopyType(_ThroughBuffer):
    """The operation that `BufferCopy` gives."""

    bit_size: int
    cache_modifier: int = 0

    @staticmethod
    def get(bit_size: int, cache_modifier: int = 0, *, context: ir.Context | None = None) -> CopyOpCDNA3BufferCopyType:
        """The same as `BufferCopy`."""
        return CopyOpCDNA3BufferCopyType(_one_of("BufferCopy", bit_size, 8, 16, 32, 64, 96, 128), int(cache_modifier))

    def load(self, atom: CopyAtom, src: Span) -> ir.Value:
        """Issue the read, through a buffer if the source is in one."""
        return src.read(self.access(atom, src.tensor.pointer))

    def store(self, atom: CopyAtom, vector: ir.Value, dst: Span) -> None:
        """Issue the write, through a buffer if the destination is in one."""
        dst.write(vector, self.access(atom, dst.tensor.pointer))

    def issue(self, atom: CopyAtom, src: Span, dst: Span) -> None:
        """Issue one copy, of which one side must be a buffer."""
        sides = sorted(
            (src.tensor.pointer, dst.tensor.pointer), key=lambda side: side.address_space is not AddressSpace.Global
        )
        if BUFFER not in (side.address_space for side in sides):
            buffer_pointer(sides[0], self)
        super().issue(atom, src, dst)

    def __str__(self) -> str:
        cache = f", cache = {self.cache_modifier}" if self.cache_modifier else ""
        return f"!fly_rocdl.cdna3.buffer_copy<{self.bit_size}{cache}>"


def _one_of(name: str, bits: int, *allowed: int) -> int:
    if bits not in allowed:
        raise ValueError(f"{name} moves {', '.join(map(str, allowed))} bits at a time, not {bits}.")
    return bits


_EARLY_RDNA, _LATE_RDNA = (RDNA1, RDNA1_DOT, RDNA2), (RDNA3, RDNA3_5, RDNA4M, RDNA4)
_LOAD_INTO_LDS = (GCN5, GCN5_1, CDNA1, CDNA2, CDNA3, CDNA4, *_EARLY_RDNA)


@dataclass(frozen=True, eq=False, repr=False)
class CopyOpCDNA3BufferCopyLDSType(_ThroughBuffer):
    """The operation that `BufferCopyLDS` and CDNA 4's asynchronous loads give."""

    fields: ClassVar[Mapping[str, int]] = {"soffset": 0, "imm_offset": 0}
    bit_size: int
    intrinsic_name: str = "raw.ptr.buffer.load.lds"

    @staticmethod
    def get(bit_size: int) -> CopyOpCDNA3BufferCopyLDSType:
        """The same as `BufferCopyLDS`."""
        return BufferCopyLDS(bit_size)

    def require(self) -> None:
        """Raise unless the target loads so many bits straight into LDS."""
        is_old = self.bit_size <= 32 and "async" not in self.intrinsic_name
        families = () if self.bit_size == 64 else _LOAD_INTO_LDS if is_old else (CDNA4,)
        if not families:
            raise ValueError("no GPU loads 64 bits straight into LDS. Use 32 bits, or 128 on gfx950.")
        require(f"{self.bit_size}-bit load straight into LDS", families, "Copy through registers.")

    def issue(self, atom: CopyAtom, src: Span, dst: Span) -> None:
        """Issue one load."""
        target, size = _whole(self, dst, AddressSpace.Shared).llvm_ptr, i32(self.bit_size // 8)
        immediate = i32(int(atom.values["imm_offset"]))
        if self.intrinsic_name.startswith("global"):
            source = _whole(self, src, AddressSpace.Global) + atom.values["soffset"]
            operands = [source.llvm_ptr, target, size, immediate]
        else:
            source = _whole(self, src, BUFFER)
            descriptor, *offsets = source.buffer_operands(self.access(atom, source))
            operands = [descriptor, target, size, *offsets, immediate]
        intrinsic(f"llvm.amdgcn.{self.intrinsic_name}", [*operands, i32(0)])

    def __str__(self) -> str:
        name = self.intrinsic_name.removeprefix("raw.ptr.").replace(".", "_")
        return f"!fly_rocdl.{'cdna4.' + name if 'async' in name else 'cdna3.buffer_copy_lds'}<{self.bit_size}>"


# For signed, unsigned and float values.
_BUFFER_ATOMICS = {
    AtomicOp.Add: ("add", "add", "fadd"), AtomicOp.Max: ("smax", "umax", "fmax"),
    AtomicOp.Min: ("smin", "umin", "fmin"), AtomicOp.And: ("and", "and", None), AtomicOp.Or: ("or", "or", None),
    AtomicOp.Inc: ("inc", "inc", None), AtomicOp.Dec: ("dec", "dec", None),
}  # fmt: skip

_LATE_CDNA = (CDNA2, CDNA3, CDNA4, CDNA5)
# Who has the atomics on floats, by whether it is an addition and by the type.
_FLOAT_ATOMICS = {
    (True, "f32"): (CDNA1, *_LATE_CDNA, *_LATE_RDNA),
    (True, "f64"): _LATE_CDNA,
    (True, "vector<2xf16>"): (CDNA1, *_LATE_CDNA, RDNA4),
    (True, "vector<2xbf16>"): (CDNA4, CDNA5, RDNA4),
    (False, "f32"): (CDNA5, *_EARLY_RDNA, *_LATE_RDNA),
    (False, "f64"): (*_LATE_CDNA, *_EARLY_RDNA),
}


@dataclass(frozen=True, eq=False, repr=False)
class CopyOpCDNA3BufferAtomicType(_ThroughBuffer):
    """The operation that `BufferAtomic` gives."""

    atomic_op: AtomicOp
    dtype: type[Numeric]
    lanes: int

    @staticmethod
    def get(atomic_op: AtomicOp | int, val_type: ValueType) -> CopyOpCDNA3BufferAtomicType:
        """The same as `BufferAtomic`."""
        return BufferAtomic(atomic_op, val_type)

    @property
    def bit_size(self) -> int:  # type: ignore[override]
        """How many bits one thread changes."""
        return self.dtype.width * self.lanes

    @property
    def _name(self) -> str | None:
        return _BUFFER_ATOMICS[self.atomic_op][2 if self.dtype.is_float else 0 if self.dtype.signed else 1]

    @property
    def _operand(self) -> str:
        return self.dtype.mlir_name if self.lanes == 1 else f"vector<{self.lanes}x{self.dtype.mlir_name}>"

    def require(self) -> None:
        """Raise unless the target has this atomic for this type."""
        families = _FLOAT_ATOMICS.get((self.atomic_op is AtomicOp.Add, self._operand))
        if self._name is None or not (families or self._operand in ("i32", "i64")):
            raise ValueError(f"there is no {self}. Use 32 or 64 bits; BufferAtomicPkAdd adds pairs of 16-bit floats.")
        if families:
            what = f"buffer atomic {self.atomic_op} of {self._operand}"
            require(what, families, "Use fx.UniversalAtomic on the plain tensor: it works on every target.")

    def store(self, atom: CopyAtom, vector: ir.Value, dst: Span) -> None:
        """Issue the atomic."""
        target = _whole(self, dst, BUFFER)
        value = reinterpret(vector, self.dtype.ir_type if self.lanes == 1 else Vector.make_type(self.lanes, self.dtype))
        operands = [value, *target.buffer_operands(self.access(atom, target)), i32(0)]
        intrinsic(f"llvm.amdgcn.raw.ptr.buffer.atomic.{self._name}", operands, value.type)

    def __str__(self) -> str:
        return f"!fly_rocdl.cdna3.buffer_atomic<{self.atomic_op}, {self._operand}>"


@dataclass(frozen=True, eq=False, repr=False)
class CopyOpCDNA4LdsReadTransposeType(CopyOperation):
    """The operation that `cdna4.LDSReadTrans` gives."""

    trans_granularity: int
    bit_size: int

    @staticmethod
    def get(trans_granularity: int, bit_size: int) -> CopyOpCDNA4LdsReadTransposeType:
        """The same as `cdna4.LDSReadTrans`."""
        return CopyOpCDNA4LdsReadTransposeType(trans_granularity, bit_size)

    def require(self) -> None:
        """Raise unless the target has a transposing read of these widths."""
        if (self.trans_granularity, self.bit_size) not in ((4, 64), (6, 96), (8, 64), (16, 64)):
            raise ValueError(f"there is no {self}. Units of 4, 8 and 16 bits go with 64 bits, and units of 6 with 96.")
        require("transposing LDS read", (CDNA4,), "Transpose while writing to LDS.")

    def plan(self, val_bits: int) -> tiling.CopyAtomLayout:
        """Which of the 16 lanes reads each element, and which receives it."""
        return tiling.transposing_copy_atom_layout(self.trans_granularity, self.bit_size, val_bits)

    def load(self, atom: CopyAtom, src: Span) -> ir.Value:
        """Issue the read."""
        kind = vector_type(4, int_type(16)) if self.trans_granularity == 16 else bits_type(self.bit_size)
        address = _whole(self, src, AddressSpace.Shared).llvm_ptr
        return intrinsic(f"llvm.amdgcn.ds.read.tr{self.trans_granularity}.b{self.bit_size}", [address], kind)

    def __str__(self) -> str:
        return f"!fly_rocdl.cdna4.lds_read_trans<trans = {self.trans_granularity}b, {self.bit_size}>"


def BufferCopy(bit_size: int, cache_modifier: int = 0) -> CopyOpCDNA3BufferCopyType:
    """A load from or a store to a buffer tensor, on every target.

    `cache_modifier` holds the instruction's cache bits. The atom's field `soffset` is a number of elements, the same
    in every lane, that is added to each address.
    """
    return CopyOpCDNA3BufferCopyType.get(bit_size, cache_modifier)


def BufferCopyLDS(bit_size: int) -> CopyOpCDNA3BufferCopyLDSType:
    """A load from a buffer tensor straight into LDS.

    Each lane reads its own address. The wave writes the results side by side, from its first lane's address on.
    """
    return CopyOpCDNA3BufferCopyLDSType(_one_of("BufferCopyLDS", bit_size, 8, 16, 32, 64, 96, 128))


def BufferAtomic(atomic_op: AtomicOp | int, val_type: ValueType) -> CopyOpCDNA3BufferAtomicType:
    """A copy that atomically combines each value with its destination in a buffer tensor."""
    return CopyOpCDNA3BufferAtomicType(AtomicOp(int(atomic_op)), *lanes_of(val_type))


def BufferAtomicPkAdd(val_type: ValueType) -> CopyOpCDNA3BufferAtomicType:
    """A `BufferAtomic` that adds two 16-bit floats at once."""
    return CopyOpCDNA3BufferAtomicType(AtomicOp.Add, lanes_of(val_type)[0], 2)


def BufferCopy8b(cache_modifier: int = 0) -> CopyOpCDNA3BufferCopyType:
    """A `BufferCopy` of 8 bits."""
    return BufferCopy(8, cache_modifier)


def BufferCopy16b(cache_modifier: int = 0) -> CopyOpCDNA3BufferCopyType:
    """A `BufferCopy` of 16 bits."""
    return BufferCopy(16, cache_modifier)


def BufferCopy32b(cache_modifier: int = 0) -> CopyOpCDNA3BufferCopyType:
    """A `BufferCopy` of 32 bits."""
    return BufferCopy(32, cache_modifier)


def BufferCopy64b(cache_modifier: int = 0) -> CopyOpCDNA3BufferCopyType:
    """A `BufferCopy` of 64 bits."""
    return BufferCopy(64, cache_modifier)


def BufferCopy128b(cache_modifier: int = 0) -> CopyOpCDNA3BufferCopyType:
    """A `BufferCopy` of 128 bits."""
    return BufferCopy(128, cache_modifier)


def BufferCopyLDS32b() -> CopyOpCDNA3BufferCopyLDSType:
    """A `BufferCopyLDS` of 32 bits for each lane."""
    return BufferCopyLDS(32)


def BufferCopyLDS64b() -> CopyOpCDNA3BufferCopyLDSType:
    """A `BufferCopyLDS` of 64 bits for each lane. No GPU has one, so its atom is refused."""
    return BufferCopyLDS(64)


def BufferCopyLDS128b() -> CopyOpCDNA3BufferCopyLDSType:
    """A `BufferCopyLDS` of 128 bits for each lane, which needs gfx950."""
    return BufferCopyLDS(128)


def BufferAtomicAdd(val_type: ValueType) -> CopyOpCDNA3BufferAtomicType:
    """A `BufferAtomic` that adds each value to its destination."""
    return BufferAtomic(AtomicOp.Add, val_type)


def BufferAtomicMax(val_type: ValueType) -> CopyOpCDNA3BufferAtomicType:
    """A `BufferAtomic` that keeps the larger of each value and its destination."""
    return BufferAtomic(AtomicOp.Max, val_type)


def BufferAtomicMin(val_type: ValueType) -> CopyOpCDNA3BufferAtomicType:
    """A `BufferAtomic` that keeps the smaller of each value and its destination."""
    return BufferAtomic(AtomicOp.Min, val_type)
