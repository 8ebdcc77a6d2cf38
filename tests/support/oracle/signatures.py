"""Tells which of upstream's names we lack, and which of its calls we would not take."""

import importlib
import inspect
import re

from support.oracle.surface import parameters

# The names that may differ, by the reason. docs/compatibility.md tells users of them.
EXPLAINED = {
    "has upstream's form too, as tests/compat/test_call_forms.py shows": r"mfma_\w+|raw_(ptr_)?buffer_atomic_\w+",
    "has a constructor with other parameters": "Numeric|Boolean|NumericMeta|Array|Storage|CompiledFunction",
    "is a hook for a back end of one's own": r"BaseBackend\.\w+",
    "serves upstream's own implementation": (
        r"(BuiltinDslType|CompositeKind|CompositeMeta|FieldDef)(\.\w+)?|dsl_math_wrap_result|coerce_int_tuple_args"
        "|normalize_s_waitcnt_field|require_lds_dma_support"
    ),
    "is for gfx1250, in a form that only 0.2.4 has": (
        r"cluster_load_async_to_lds_b\d+|wmma_\w+_|advance_tdm_atom|CopyOpGFX1250TDMType(\.get)?"
    ),
    "lacks 0.2.4's `some_args`": "kernel",
}


def _look_up(name):
    """A member must be declared: libraries look some up without running them."""
    path, _, attribute = name.partition(":")
    outer, _, member = attribute.partition(".")
    value = getattr(importlib.import_module(f"flydsl.{path}"), outer)
    if not member:
        return value
    declared = inspect.getattr_static(value, member)
    is_method = inspect.isfunction(getattr(declared, "__func__", declared))
    return getattr(value, member) if is_method else declared


def _misfits(ours, theirs):
    kinds, by_name = {kind for _, kind, _ in ours}, {name: (kind, has_default) for name, kind, has_default in ours}
    in_place = [name for name, kind, _ in ours if kind.startswith("POSITIONAL")]
    for position, (name, kind, has_default) in enumerate(theirs):
        if kind.startswith("VAR") or name == "self":
            continue
        if kind == "POSITIONAL_OR_KEYWORD" and in_place[position : position + 1] != [name]:
            if position < len(in_place) or "VAR_POSITIONAL" not in kinds:
                yield f"`{name}` is not parameter {position}"
        elif name not in by_name:
            if "VAR_KEYWORD" not in kinds:
                yield f"no `{name}`"
        elif has_default and not by_name[name][1]:
            yield f"`{name}` has no default"
    names = {name for name, *_ in theirs}
    if not any(kind.startswith("VAR") for _, kind, _ in theirs):
        for position, (name, kind, has_default) in enumerate(ours):
            if position >= len(theirs) and name not in names and not has_default and not kind.startswith("VAR"):
                yield f"`{name}` is needed"


def differences(upstream):
    """By each name of upstream's `surface()` that differs, how."""
    found = {}
    for name, theirs in upstream.items():
        try:
            value = _look_up(name)
        except (AttributeError, ImportError):
            found[name] = "missing"
            continue
        if theirs is None or (ours := parameters(value)) is None:
            continue
        aliases = getattr(value, "aliases", {})
        if misfits := list(_misfits(ours, [[aliases.get(each, each), *rest] for each, *rest in theirs])):
            found[name] = "; ".join(misfits)
    return found


def unexplained(found):
    pattern = "|".join(EXPLAINED.values())
    return {name: how for name, how in found.items() if not re.fullmatch(pattern, name.partition(":")[2])}
