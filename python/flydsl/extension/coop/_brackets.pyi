"""What `Collective.__class_getitem__` gives, for checkers of types. They look for that on a metaclass.

The first type in the brackets is passed on to the classes whose results have it.
"""

# A number is also a `_T`, so some overloads overlap. The first that fits counts.
# pyright: reportOverlappingOverload=false

import enum
from collections.abc import Sequence
from typing import TypeAlias, TypeVar, overload

from typing_extensions import Unpack

from flydsl.expr.values.numeric import Numeric
from flydsl.expr.values.vector import Vector
from flydsl.extension.coop.block import BlockLoad, BlockReduce, BlockRunLengthDecode, BlockScan
from flydsl.extension.coop.warp import WarpLoad, WarpReduce, WarpReduceBatched, WarpScan

_T = TypeVar("_T")
_Rest: TypeAlias = tuple[int | Sequence[int] | enum.Enum | None, ...]  # the threads, a count, an algorithm
_Of: TypeAlias = type[_T] | tuple[type[_T] | tuple[type[_T], type], Unpack[_Rest]]

# fmt: off
class Brackets(type):
    @overload
    def __getitem__(cls: type[WarpReduce], of: _Of[_T]) -> type[WarpReduce[_T]]: ...  # type: ignore[misc]
    @overload
    def __getitem__(cls: type[WarpReduceBatched], of: _Of[_T]) -> type[WarpReduceBatched[_T]]: ...  # type: ignore[misc]
    @overload
    def __getitem__(cls: type[WarpScan], of: _Of[_T]) -> type[WarpScan[_T]]: ...  # type: ignore[misc]
    @overload
    def __getitem__(cls: type[BlockReduce], of: _Of[_T]) -> type[BlockReduce[_T]]: ...  # type: ignore[misc]
    @overload
    def __getitem__(cls: type[BlockScan], of: _Of[_T]) -> type[BlockScan[_T]]: ...  # type: ignore[misc]
    @overload
    def __getitem__(cls: type[WarpLoad], of: _Of[Numeric]) -> type[WarpLoad[Vector]]: ...  # type: ignore[misc]
    @overload
    def __getitem__(cls: type[WarpLoad], of: _Of[_T]) -> type[WarpLoad[tuple[_T, ...]]]: ...  # type: ignore[misc]
    @overload
    def __getitem__(cls: type[BlockLoad], of: _Of[Numeric]) -> type[BlockLoad[Vector]]: ...  # type: ignore[misc]
    @overload
    def __getitem__(cls: type[BlockLoad], of: _Of[_T]) -> type[BlockLoad[tuple[_T, ...]]]: ...  # type: ignore[misc]
    @overload
    def __getitem__(cls: type[BlockRunLengthDecode], of: _Of[Numeric]) -> type[BlockRunLengthDecode[Vector]]: ...  # type: ignore[misc]
    @overload
    def __getitem__(cls: type[BlockRunLengthDecode], of: _Of[_T]) -> type[BlockRunLengthDecode[tuple[_T, ...]]]: ...  # type: ignore[misc]
    @overload
    def __getitem__(cls: type[_T], of: _Of[object]) -> type[_T]: ...
