"""What stands in an attribute, an element or an entry when run-time control flow has left it without a value."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

from flydsl.expr.values.semantics import OPERATORS
from flydsl.trace.state import refusal

_USES = (
    "bool call contains delitem float format getitem hash index int iter len setitem str abs invert neg pos enter "
    "matmul divmod next round"
)


class Lost:
    """It may be moved and overwritten. Any other use raises the error that says how it was lost."""

    __slots__ = ("lost_by", "may_be_absent", "memo")
    lost_by: Exception
    may_be_absent: bool  # then the size and the keys of what holds it are in doubt too
    memo: tuple[object, object] | None  # the code that fills it on first use, and what it held before

    def __init__(
        self, lost_by: Exception, may_be_absent: bool = False, memo: tuple[object, object] | None = None
    ) -> None:
        for name, value in zip(self.__slots__, (lost_by, may_be_absent, memo), strict=True):
            object.__setattr__(self, name, value)

    def refuse(self, *operands: object, **keywords: object) -> NoReturn:
        raise refusal(type(self.lost_by)(f"this reads something that has no value here.\n{self.lost_by}"))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("__"):
                raise AttributeError(name)
            self.refuse()

    def __repr__(self) -> str:
        return "<no value>"


for _name in (*OPERATORS, *(f"r{name}" for name in OPERATORS), *_USES.split(), "setattr", "delattr"):
    setattr(Lost, f"__{_name}__", Lost.refuse)
