"""The work of a call, for some layouts: the memory that it needs, and its launches in order. No address is in here."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from flydsl.kernels.calling.operands import Layout, Operand, Shape, take
from flydsl.kernels.calling.operation import Variant
from flydsl.runtime.abi import DTYPES
from flydsl.runtime.arrays import row_major_strides
from flydsl.targets import Target

Value = Operand | float | None


class Step(NamedTuple):
    variant: Variant
    arguments: dict[str, Value]  # all but the stream; an array that is None has no elements


@dataclass
class Plan:
    target: Target
    compute_units: int
    workspaces: list[Layout] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def workspace(self, purpose: str, dtype: str, shape: Shape) -> Operand:
        """A contiguous array that lives for the call. At first it holds anything."""
        name = f"workspace {len(self.workspaces)}, for {purpose}"
        self.workspaces.append(Layout(name, DTYPES[dtype].name, shape, row_major_strides(shape), 0))
        return take(self.workspaces[-1])

    def launch(self, variant: Variant, /, **arguments: Value) -> None:
        self.steps.append(Step(variant, arguments))
