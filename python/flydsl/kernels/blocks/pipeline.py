"""The loops that bring tiles from global memory into LDS, and use them there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import flydsl.expr as fx
from flydsl.kernels.blocks.lanes import Int, lds_barrier

State = TypeVar("State")
Loads = list[list[fx.Vector]]  # for each tile, what `Tile.fetch` gave


class Stage(Protocol):
    """A place in LDS."""

    def write(self, loads: list[fx.Vector]) -> None: ...


def count_down(
    tiles: Sequence[Stage],
    loads: Loads,
    last: fx.Int32,
    step: Int,
    fetch: Callable[[fx.Int32], Loads],
    use: Callable[[fx.Int32, State], State],
    state: State,
) -> State:
    """Call `use(at, state)` for `at` from `last` down to 0, with the tiles of `fetch(at)` in LDS.

    The next tiles are loaded while the present ones are used. `loads` are those for `last`. Only these can stick out,
    so `fetch` may do without a mask.
    """
    for done in range(0, last + 1, step):
        for tile, own in zip(tiles, loads, strict=True):
            tile.write(own)
        if done < last:
            loads = fetch(last - done - step)
        lds_barrier()
        state = use(last - done, state)
        lds_barrier()
    return state


def count_up(
    tiles: Sequence[Stage],
    last: fx.Int32,
    step: Int,
    fetch: Callable[[Int], Loads],
    use: Callable[[Int, State], State],
    state: State,
) -> State:
    """The same from 0 up to `last`, for a `use` that leaves no registers for loads on their way."""
    for at in range(0, last + 1, step):
        loads = fetch(at)
        lds_barrier()
        for tile, own in zip(tiles, loads, strict=True):
            tile.write(own)
        lds_barrier()
        state = use(at, state)
    return state
