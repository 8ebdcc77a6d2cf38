"""What an operation declares. Its way to the launches, its torch operator and its part of a pack follow from that."""

from __future__ import annotations

import importlib
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, Protocol, TypeVar

from flydsl.aot.building import specialise
from flydsl.kernels.calling.operands import Operand, Shape
from flydsl.runtime.abi import DTYPES

if TYPE_CHECKING:
    from flydsl.aot.specialised import Specialised


class AnyArray(Protocol):
    """A NumPy array, a torch tensor, a `DeviceArray`, or another object that speaks DLPack."""

    def __dlpack__(self) -> object: ...


Array = TypeVar("Array", bound=AnyArray)  # a function's first argument, of whose kind its results are
Arguments = TypeVar("Arguments", bound=tuple)
Sizes = TypeVar("Sizes")
HALVES, FLOATS = ("f16", "bf16"), ("f32", "f16", "bf16")
REQUIRED = object()


@dataclass(frozen=True, eq=False)
class Variant:
    """One way in which a launcher is compiled."""

    name: str
    launcher: str  # "module:function", below flydsl.kernels.ops
    signature: Mapping[str, object]
    is_auxiliary: bool = False  # it prepares or finishes the work of another, which `describe` then tells of

    @property
    def group(self) -> str:
        """What `--only` calls it when packs are built: its name, up to the dtype."""
        words = self.name.split("_")
        return "_".join(words[: next(at for at, word in enumerate(words) if word in DTYPES)])

    def specialised(self) -> Specialised:
        module, function = self.launcher.split(":")
        return specialise(getattr(importlib.import_module(f"flydsl.kernels.ops.{module}"), function), self.signature)


class Parameter(NamedTuple):
    name: str
    kind: type  # Operand for an array, and else bool, int, float or str
    is_optional: bool
    default: object


class Result(NamedTuple):
    shape: Shape
    dtype: str  # as NumPy and torch call it

    @staticmethod
    def like(operand: Operand, shape: Shape | None = None) -> Result:
        return Result(operand.shape if shape is None else shape, operand.given.dtype)


@dataclass(frozen=True, eq=False)
class Operation(Generic[Arguments]):
    """`arguments` is a named tuple, whose annotations tell the arrays from the options. The first is an array.

    Under torch.compile `results` meets sizes that are symbols, so it should compare as few of them as it can.
    """

    name: str
    arguments: type[Arguments]
    check: Callable[[Arguments], None]
    results: Callable[[Arguments], Sequence[Result]]
    plan: Callable[..., None]  # takes a `Plan` to fill, the arguments, and an operand for each result
    variants: Sequence[Variant]
    result_names: tuple[str, ...] = ("out",)
    mutated: tuple[str, ...] = ()
    in_place: bool = False  # whether `out` may be the first argument
    autocast: Literal["lower", "float32", "widest"] | None = None  # see `torch_calls.py`
    tables: tuple[str, ...] = ()  # arrays that may be f32 whatever the first is, and that autocast never narrows
    part_of: Operation | None = None  # one that has the same arguments and first result, and more results

    def __post_init__(self) -> None:
        OPERATIONS[self.name] = self
        VARIANTS.update((variant.name, variant) for variant in self.variants)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        defaults = vars(self.arguments)["_field_defaults"]
        found = []
        for name, annotation in typing.get_type_hints(self.arguments).items():
            kind, *rest = typing.get_args(annotation) or [annotation]
            found.append(Parameter(name, kind, bool(rest), defaults.get(name, REQUIRED)))
        return tuple(found)


# Importing flydsl.kernels fills these.
OPERATIONS: dict[str, Operation] = {}
VARIANTS: dict[str, Variant] = {}


def by_family(rows: Mapping[str, Sizes]) -> dict[str, Sizes]:
    """A table of tiles, from one whose rows may each serve several families."""
    return {family: row for families, row in rows.items() for family in families.split()}
