"""Ask upstream and our algebra the same questions, and compare the printed answers."""

from functools import partial
from operator import attrgetter
from pathlib import Path

import flydsl.layout as fl
from flydsl.layout import Basis, ComposedLayout, Dynamic, Layout, Swizzle, Tile
from support.layouts.generate import run_time
from support.peer import run_peer

_KINDS = {Layout: "layout", ComposedLayout: "composed_layout", Tile: "tile", Swizzle: "swizzle"}
_PARTS = {
    Layout: attrgetter("shape", "stride"),
    ComposedLayout: attrgetter("inner", "offset", "outer"),
    Basis: attrgetter("value", "modes"),
}


def typed(value):
    """Pass a value as one of upstream's, and not as plain Python."""
    return {"type": f"!fly.{_KINDS.get(type(value), 'int_tuple')}<{fl.format_int_tuple(value)}>"}


def ask_upstream(calls):
    return run_peer(Path(__file__).with_name("upstream.py"), calls)


def show(*parts):
    """Print results as `upstream.py` does."""
    return " ; ".join(fl.format_int_tuple(int(part) if isinstance(part, bool) else part) for part in parts)


def read(text):
    """Read upstream's answer. Its run-time integers have no value."""
    return tuple(fl.parse(part, lambda *facts: run_time(None, *facts)) for part in text.split(" ; ") if part)


def refines(ours, theirs, *, narrower=False):
    """Tell whether two results are the same, except that ours may know more about a run-time integer."""
    if isinstance(theirs, Dynamic):
        if isinstance(ours, Dynamic):
            return ours.width in (theirs.width, 32 * narrower) and ours.divisor % theirs.divisor == 0
        return isinstance(ours, int) and ours % theirs.divisor == 0
    if type(ours) is not type(theirs):
        return False
    if type(theirs) in _PARTS:
        ours, theirs = map(_PARTS[type(theirs)], (ours, theirs))
    if isinstance(theirs, tuple):
        return len(ours) == len(theirs) and all(map(partial(refines, narrower=narrower), ours, theirs))
    return ours == theirs
