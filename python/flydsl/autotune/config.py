"""One candidate of a search."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any


class Config:
    """Keyword arguments for the tuned function. `waves_per_eu` and `maxnreg` become compile hints instead.

    >>> Config(BLOCK=128, num_warps=4, waves_per_eu=2).all_kwargs()
    {'BLOCK': 128, 'num_warps': 4}
    """

    def __init__(
        self,
        *,
        num_warps: int | None = None,
        waves_per_eu: int | None = None,
        maxnreg: int | None = None,
        pre_hook: Callable[[dict[str, Any]], object] | None = None,
        **kwargs: object,
    ) -> None:
        self.kwargs: dict[str, Any] = kwargs
        """The tuned function's keyword arguments, but for `num_warps`."""
        self.pre_hook = pre_hook
        """Called with the keyword arguments before each trial of this candidate."""
        self.num_warps = num_warps
        """A keyword argument like the others, unless it is None."""
        self.waves_per_eu = waves_per_eu
        """The compile hint for how many waves should fit on a SIMD."""
        self.maxnreg = maxnreg
        """The compile hint for the most vector registers that a lane may take."""

    def _given(self, *names: str) -> dict[str, int]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def all_kwargs(self) -> dict[str, Any]:
        """The keyword arguments that the tuned function gets."""
        return self.kwargs | self._given("num_warps")

    def compiler_opts(self) -> dict[str, int]:
        """The compile hints."""
        return self._given("waves_per_eu", "maxnreg")

    def to_dict(self) -> dict[str, Any]:
        """All of it but `pre_hook`."""
        return self.all_kwargs() | self.compiler_opts()

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Config:
        """The reverse of `to_dict`."""
        return cls(**values)

    def __repr__(self) -> str:
        return f"Config({', '.join(f'{name}={value!r}' for name, value in self.to_dict().items())})"
