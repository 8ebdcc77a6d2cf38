"""A launcher's arguments as text, such as `x=f16[?,64], p=*f32@16, n=i32`."""

from __future__ import annotations

import math
import re

from flydsl.runtime import abi
from flydsl.runtime.abi import DTYPES, Open
from flydsl.runtime.arrays import row_major_strides

_FORMS = "i32, *f16, *f16@16, f16[?,64], f16[?,?/8]@16, f16[?,?]:[1,?] or stream"
_TYPE = re.compile(r"(\*?)(\w+)(?:\[([^\]]*)\](?::\[([^\]]*)\])?)?(?:@(\d+))?")
_ENTRY = re.compile(r"(\?\??)(?:/(\d+))?|-?\d+")


class SignatureError(ValueError):
    """A signature that cannot be read, or that does not fit its launcher."""


def _entries(text: str, whole: str, dtype: abi.DType) -> abi.Entries:
    found: list[int | Open] = []
    for word in text.split(",") if text else ():
        if not (match := _ENTRY.fullmatch(word)) or (match[2] and not int(match[2])):
            raise SignatureError(f"cannot read `{word}` in `{whole}`. Write a number, `?`, `?/8` or `??`.")
        found.append(Open(dtype, int(match[2] or 1)) if match[1] else int(word))
    return tuple(found)


def _array(text: str, dtype: abi.DType, alignment: int, extents: str, steps: str | None) -> abi.Array:
    is_long, i64 = "??" in extents, DTYPES["i64"]
    shape = _entries(extents, text, i64 if is_long else DTYPES["i32"])
    known = tuple(each for each in shape if isinstance(each, int))
    if steps is not None:
        strides = _entries(steps, text, i64)
    else:
        strides = row_major_strides(known) if known == shape else (*[Open(i64)] * (len(shape) - 1), 1)
    if len(strides) != len(shape) or min(known, default=0) < 0:
        raise SignatureError(f"`{text}` needs extents of 0 or more, and one stride for each.")
    is_huge = math.prod(known) * dtype.size >= 2**31 if known == shape else is_long
    return abi.Array(dtype, alignment, shape, strides, is_huge)


def compact(text: str) -> str:
    """A type as a pack stores it."""
    return "".join(text.split())


def parse_type(text: str) -> abi.Scalar | abi.Queue | abi.Address | abi.Array:
    """The parameter that an item of a signature stands for.

    >>> parse_type("f16[8, 64]").strides, [each.role for each in parse_type("f16[?, 64]").slots]
    ((64, 1), ['tensor_data', 'shape', 'stride'])
    """
    if (text := compact(text)) == "stream":
        return abi.Queue()
    match = _TYPE.fullmatch(text)
    if not match or (match[1] and match[3] is not None) or (match[5] and not match[1] and match[3] is None):
        raise SignatureError(f"cannot read the type `{text}`. Write it like one of: {_FORMS}.")
    star, short, extents, steps, promise = match.groups()
    if (dtype := DTYPES.get(short)) is None:
        raise SignatureError(f"`{text}` has the unknown dtype `{short}`. Use one of: {', '.join(DTYPES)}.")
    alignment = int(promise or dtype.size)
    if alignment < dtype.size or alignment & (alignment - 1):
        raise SignatureError(f"the alignment in `{text}` must be a power of two, and at least {dtype.size}.")
    if extents is not None:
        return _array(text, dtype, alignment, extents, steps)
    if not star and dtype.kind == "float" and dtype.size == 1:
        raise SignatureError(f"a launcher cannot take a scalar {short}. Pass an f32, and convert it in the kernel.")
    return abi.Address(dtype, alignment) if star else abi.Scalar(dtype)


def split(signature: str) -> list[tuple[str | None, str]]:
    """Cut a signature into its items, each with its name if it has one.

    >>> split("f32[?, 4], TILE=(8, 8), mode='a,b'")
    [(None, 'f32[?, 4]'), ('TILE', '(8, 8)'), ('mode', "'a,b'")]
    """
    items, depth = [""], 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|.""", signature, re.DOTALL):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == "," and not depth:
            items.append("")
        else:
            items[-1] += token
    matches = [re.fullmatch(r"\s*(?:(\w+)\s*[=:])?\s*(.*?)\s*", item, re.DOTALL) for item in items if item.strip()]
    return [(match[1], match[2]) for match in matches if match]
