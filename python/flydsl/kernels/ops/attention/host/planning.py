"""What the plans of the forward and of the backward pass share."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from flydsl.kernels.calling.operands import GRID_LIMIT, LONGEST_AXIS, MOST_ROWS, REACH, Operand, batches, parts
from flydsl.kernels.calling.operation import Variant
from flydsl.kernels.calling.plan import Plan, Value
from flydsl.kernels.ops.attention.host import variants
from flydsl.kernels.ops.attention.host.arguments import Arguments
from flydsl.kernels.ops.attention.tiles import FORMS, TILES, Form, Tile

_NO_LIMIT = 2**31 - 1


def scale_of(given: Arguments) -> float:
    return 1 / math.sqrt(given.q.shape[-1]) if given.scale is None else given.scale


def form_of(given: Arguments, kernel: str, is_full: bool = False) -> Form:
    """The leanest that can take the call."""
    is_full = is_full or any((given.softcap, given.alibi_slopes, given.mask, given.dropout))
    is_full = is_full or not 1e-30 < scale_of(given) < 1e30
    dim = max(given.q.shape[-1], given.v.shape[-1])
    suited = (form for form in FORMS if form.kernel == kernel and form.dim >= dim and form.is_full >= is_full)
    return min(suited, key=lambda form: (form.dim, form.is_full))


def tile_of(plan: Plan, form: Form) -> Tile:
    return TILES[plan.target.family.name][form]


def by_rows(plan: Plan, variant: Variant, **operands: Operand | None) -> None:
    """Launch a kernel that works on each row by itself. The last operand is one that it writes."""
    present = {name: each for name, each in operands.items() if each}
    for part in batches([*present.values()], 1, (GRID_LIMIT, GRID_LIMIT, MOST_ROWS)):
        plan.launch(variant, **{**operands, **dict(zip(present, part, strict=True))})


def parts_of_grid(count: int, heads: int) -> Iterator[dict[str, int]]:
    for batch, head in itertools.product(parts(count, GRID_LIMIT), parts(heads, GRID_LIMIT)):
        sizes = {"batches": min(count - batch, GRID_LIMIT), "heads": min(heads - head, GRID_LIMIT)}
        yield {"first_batch": batch, "first_head": head, **sizes}


class Staging:
    """Stands workspaces in for the operands that 128-bit loads cannot reach, such as those with heads of 59."""

    def __init__(self, plan: Plan, tiles: Sequence[Tile]) -> None:
        self.plan, self.rows = plan, max(max(tile.rows, tile.step) for tile in tiles)
        self.unwritten: list[tuple[Operand, Operand]] = []

    def reaches(self, operand: Operand, members: int = 1) -> bool:
        """Whether 32-bit offsets span a tile of so many heads."""
        _, head, row, last = operand.strides
        span = (members - 1) * head + self.rows * (row + last) + operand.shape[3] * (last == 1 and operand.is_aligned())
        return min(row, last, head * (members > 1)) >= 0 and span * operand.size <= REACH

    def workspace_like(self, operand: Operand) -> Operand:
        shape = (*operand.shape[:3], -(-operand.shape[3] // 8) * 8)
        return self.plan.workspace(f"`{operand.name}`", operand.dtype, shape)

    def _stand_in(self, operand: Operand) -> Operand | None:
        is_fit = 0 in operand.shape or (operand.is_aligned() and self.reaches(operand))
        return None if is_fit and operand.shape[3] % 8 == 0 else self.workspace_like(operand)

    def reading(self, operand: Operand) -> Operand:
        if workspace := self._stand_in(operand):
            by_rows(self.plan, variants.COPY, source=operand, target=workspace)
        return workspace or operand

    def writing(self, operand: Operand) -> Operand:
        if workspace := self._stand_in(operand):
            self.unwritten.append((workspace, operand))
        return workspace or operand

    def finish(self) -> None:
        for workspace, operand in self.unwritten:
            by_rows(self.plan, variants.COPY, source=workspace, target=operand)

    def members(self, q: Operand, k: Operand, *others: Operand | None) -> int:
        """How many heads go into one tile: all of a group, unless they lie too far apart."""
        group = q.shape[1] // max(k.shape[1], 1)
        are_near = all(self.reaches(each, group) for each in (q, *others) if each)
        return group if are_near and 0 < group * q.shape[2] <= LONGEST_AXIS else 1


def mask_of(given: Arguments, staging: Staging) -> Operand | None:
    if not given.mask:
        return None
    mask = given.mask.broadcast((*given.canonical(given.q).shape[:3], given.capacity))
    if not staging.reaches(mask):
        raise mask.refuse(f"a mask must not run backwards, and {staging.rows} rows of it must span under 2 GiB")
    return mask


def problem_of(given: Arguments, q: Operand, k: Operand, v: Operand, mask: Operand | None) -> dict[str, Value]:
    """The launcher's arguments that both passes have."""
    slopes = given.alibi_slopes and given.alibi_slopes.broadcast((given.sequences, q.shape[1]))
    before, after = (
        _NO_LIMIT if each < 0 else min(each, _NO_LIMIT) for each in (given.window_left, given.window_right)
    )
    return {
        "q": q,
        "k": k,
        "v": v,
        "scale": scale_of(given),
        "offsets_q": given.offsets_q,
        "offsets_k": given.offsets_k,
        "key_rows": LONGEST_AXIS if given.pages else k.shape[2],
        "before": before,
        "after": 0 if given.causal else after,
        "is_bottom_right": given.align == "bottom_right",
        "softcap": given.softcap,
        "slopes": slopes,
        "mask": mask and mask.reshaped(mask.shape, [stride * mask.size for stride in mask.strides]),
        "mask_bytes": mask.size if mask else 0,
        "threshold": min(round(given.dropout * 2**32), 2**32 - 1),
        "boost": 1 / (1 - given.dropout) if given.dropout < 1 else 0.0,
        "seeds": given.seed and given.seed.reshaped((1,), (1,)),
        "seed": given.seed_value,
    }


def per_query(lse: Operand) -> Operand:
    """As (batch, heads, length, 1)."""
    return (lse if len(lse.shape) == 3 else lse.with_axis(0)).with_axis(3)
